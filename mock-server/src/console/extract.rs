//! One request to a tenant's console: who is signed in, and how it is answered.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{AppendHeaders, Html, IntoResponse, Redirect, Response};
use mandaitor_sdk::model::ErrorCode;
use maud::{Markup, html};
use url::form_urlencoded;

use super::layout;
use crate::api::CurrentService;
use crate::domain::caller::{Allowed, Caller, Right};
use crate::domain::{Refusal, Result, Tenant};
use crate::service::{Service, TenantCell};
use crate::submissions::Submission;

pub(super) const PERSON_COOKIE: &str = "mandaitor_mock_person";
pub(super) const NOTICE_COOKIE: &str = "mandaitor_mock_notice";

pub(super) struct Visit {
    pub service: Arc<Service>,
    pub tenant: Arc<TenantCell>,
    pub person: Option<Caller>,
    /// The name and port that the browser called the mock by.
    pub host: Option<axum::http::HeaderValue>,
    /// The path below the tenant's, with its query.
    pub here: String,
    pub query: Fields,
    /// The last form that this browser sent, until a page has told how it went.
    pub submission: Option<Arc<Submission>>,
    /// Whether this page has the form that was refused, filled in again.
    pub has_refilled: AtomicBool,
}

/// A visit by someone who is signed in. Anyone else is led through sign-in and back.
pub(super) struct SignedInVisit(pub Visit, pub Caller);

/// A form or query. A field left empty counts as not sent.
#[derive(Default, serde::Deserialize)]
#[serde(transparent)]
pub(super) struct Fields(pub BTreeMap<String, String>);

impl Fields {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|text| text.trim()).filter(|text| !text.is_empty())
    }

    pub fn text(&self, name: &str) -> &str {
        self.get(name).unwrap_or_default()
    }

    pub fn owned(&self, name: &str) -> Option<String> {
        self.get(name).map(str::to_owned)
    }

    pub fn parsed<T: std::str::FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |text: &str| {
            text.parse()
                .map_err(|_| Refusal::bad_request(format!("{text:?} is not valid for {name}")))
        };
        self.get(name).map(parse).transpose()
    }

    /// Whether the field differs from what its form showed, so that only that is changed.
    pub fn is_edited(&self, name: &str) -> bool {
        self.get(name) != self.get(&format!("was.{name}"))
    }

    /// One of an enum's variants, by its name in JSON.
    pub fn choice<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<T> {
        T::deserialize(serde_json::Value::from(self.text(name)))
            .map_err(|error| Refusal::bad_request(error.to_string()))
    }
}

impl<S: Sync> FromRequestParts<S> for Visit {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Response> {
        let CurrentService(service) =
            CurrentService::from_request_parts(parts, state).await.map_err(refused)?;
        let original =
            parts.extensions.get::<axum::extract::OriginalUri>().map_or(&parts.uri, |uri| &uri.0);
        let tenant = service
            .tenant(original.path().split('/').nth(2).unwrap_or_default())
            .map_err(refused)?;
        let person = cookie(&parts.headers, PERSON_COOKIE)
            .and_then(|token| service.authenticate_person(&token).ok());
        // A page that refreshes itself must not take the notice that another waits for.
        let submission = cookie(&parts.headers, NOTICE_COOKIE)
            .filter(|_| !parts.headers.contains_key("x-refresh"))
            .and_then(|id| tenant.submissions.get(&id));
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        Ok(Self {
            person: person.filter(|(own, _)| own.id == tenant.id).map(|(_, caller)| caller),
            host: parts.headers.get(header::HOST).cloned(),
            here: parts.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
            service,
            tenant,
            query: Fields(query.into_owned().collect()),
            submission,
            has_refilled: AtomicBool::new(false),
        })
    }
}

impl<S: Sync> FromRequestParts<S> for SignedInVisit {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Response> {
        let visit = Visit::from_request_parts(parts, state).await?;
        match visit.person.clone() {
            Some(person) => Ok(Self(visit, person)),
            None => {
                // After a download the browser would stay on the sign-in page.
                let page = visit.here.strip_suffix("/receipt").unwrap_or(&visit.here);
                Err(Redirect::to(&visit.sign_in_link(page)).into_response())
            }
        }
    }
}

impl std::ops::Deref for SignedInVisit {
    type Target = Visit;

    fn deref(&self) -> &Visit {
        &self.0
    }
}

impl Visit {
    pub fn allowed<R: Right>(&self) -> Result<Allowed<R>> {
        let ended = || {
            Refusal::new(
                401,
                ErrorCode::Unauthorized,
                "Your sign-in had ended, so nothing was done. Send it again once you are signed in",
            )
        };
        self.person.clone().ok_or_else(ended)?.allowed()
    }

    /// The path below the tenant's, with no query.
    pub fn path(&self) -> &str {
        self.here.split('?').next().unwrap_or_default()
    }

    /// This page, with one parameter of its query set or removed.
    pub fn link_with(&self, name: &str, value: Option<&str>) -> String {
        let others = self.query.0.iter().filter(|(other, _)| *other != name);
        let mut query = form_urlencoded::Serializer::new(String::new());
        let query = query.extend_pairs(others).extend_pairs(value.map(|it| (name, it))).finish();
        let link = self.link(self.path());
        if query.is_empty() { link } else { format!("{link}?{query}") }
    }

    /// `path` starts with `/`, and is below this tenant's.
    pub fn link(&self, path: &str) -> String {
        format!("/t/{}{}", self.tenant.id, path.strip_suffix('/').unwrap_or(path))
    }

    pub fn sign_in_link(&self, next: &str) -> String {
        self.link(&format!("/sign-in?next={}", encoded(next)))
    }

    pub fn page(&self, title: &str, body: impl FnOnce(&Tenant) -> Result<Markup>) -> Response {
        let page = self.tenant.run(|tenant| {
            let (status, body) = match body(tenant) {
                Ok(body) => (StatusCode::OK, body),
                Err(refusal) => (status_of(&refusal), html! { p { (refusal.explanation()) } }),
            };
            Ok((status, Html(layout::console(self, tenant, title, body).into_string())))
        });
        // The refused form comes after the sign-in.
        let is_told = self.submission.is_some() && self.path() != "/sign-in";
        let seen = is_told.then(|| self.set_cookie(NOTICE_COOKIE, ""));
        page.map_or_else(refused, |page| (AppendHeaders(seen), page).into_response())
    }

    pub fn set_cookie(&self, name: &str, value: &str) -> (header::HeaderName, String) {
        set_cookie(name, value, &self.link("/"))
    }
}

/// An empty value removes the cookie.
pub(super) fn set_cookie(name: &str, value: &str, path: &str) -> (header::HeaderName, String) {
    let ends = if value.is_empty() { "; Max-Age=0" } else { "" };
    (
        header::SET_COOKIE,
        format!("{name}={}; Path={path}; HttpOnly; SameSite=Lax{ends}", encoded(value)),
    )
}

pub(super) fn cookie(headers: &HeaderMap, name: &str) -> Option<String> {
    let pairs = headers
        .get_all(header::COOKIE)
        .iter()
        .filter_map(|line| line.to_str().ok())
        .flat_map(|line| line.split(';'));
    let mut decoded = pairs.flat_map(|pair| form_urlencoded::parse(pair.trim().as_bytes()));
    decoded.find(|(found, _)| found == name).map(|(_, value)| value.into_owned())
}

pub(crate) fn refused(refusal: Refusal) -> Response {
    let body =
        html! { p { (refusal.explanation()) "." } p { a href="/" { "Back to the console" } } };
    (status_of(&refusal), layout::bare("That did not work", body)).into_response()
}

fn status_of(refusal: &Refusal) -> StatusCode {
    StatusCode::from_u16(refusal.status).unwrap_or(StatusCode::BAD_REQUEST)
}

fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// `next` if it is a path on this server, so that a link cannot send anyone elsewhere.
pub(super) fn local_path(next: &str) -> &str {
    let is_plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if next.starts_with('/') && !next.starts_with("//") && is_plain { next } else { "/" }
}
