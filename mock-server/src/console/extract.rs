//! One request to a tenant's console: who is signed in, and how it is answered.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{AppendHeaders, Html, IntoResponse, Redirect, Response};
use maud::{Markup, html};
use url::form_urlencoded;

use super::layout;
use crate::api::Server;
use crate::domain::caller::{Allowed, Caller, Right};
use crate::domain::{Refusal, Result, Tenant};
use crate::service::{Service, TenantCell};

pub(super) const PERSON_COOKIE: &str = "mandaitor_mock_person";
const NOTICE_COOKIE: &str = "mandaitor_mock_notice";

pub(super) struct Visit {
    pub service: Arc<Service>,
    pub tenant: Arc<TenantCell>,
    pub person: Option<Caller>,
    /// The path below the tenant's, with its query.
    pub here: String,
    /// What the last form did, and whether it worked.
    pub notice: Option<(bool, String)>,
}

/// A visit by someone who is signed in. Anyone else is led through sign-in and back.
pub(super) struct SignedInVisit(pub Visit, pub Caller);

/// A form or query. A field left empty counts as not sent.
#[derive(serde::Deserialize)]
#[serde(transparent)]
pub(super) struct Fields(HashMap<String, String>);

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

    /// The position of a list's first row. Lists run from the newest.
    pub fn page_start(&self) -> Result<u64> {
        Ok(self.parsed("from")?.unwrap_or(u64::MAX))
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
        let Server(service) = Server::from_request_parts(parts, state).await.map_err(refused)?;
        let original =
            parts.extensions.get::<axum::extract::OriginalUri>().map_or(&parts.uri, |uri| &uri.0);
        let tenant = service
            .tenant(original.path().split('/').nth(2).unwrap_or_default())
            .map_err(refused)?;
        let person =
            cookie(&parts.headers, PERSON_COOKIE).and_then(|token| service.person(&token).ok());
        let notice = cookie(&parts.headers, NOTICE_COOKIE).and_then(|notice| {
            notice.split_once(' ').map(|(worked, text)| (worked == "true", text.to_owned()))
        });
        Ok(Self {
            person: person.filter(|(own, _)| own.id == tenant.id).map(|(_, caller)| caller),
            here: parts.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
            service,
            tenant,
            notice,
        })
    }
}

impl<S: Sync> FromRequestParts<S> for SignedInVisit {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Response> {
        let visit = Visit::from_request_parts(parts, state).await?;
        match visit.person.clone() {
            Some(person) => Ok(Self(visit, person)),
            None => Err(Redirect::to(&visit.sign_in_link(if parts.method.is_safe() {
                &visit.here
            } else {
                "/"
            }))
            .into_response()),
        }
    }
}

impl SignedInVisit {
    pub fn allowed<R: Right>(&self) -> Result<Allowed<R>> {
        self.1.clone().allowed()
    }
}

impl std::ops::Deref for SignedInVisit {
    type Target = Visit;

    fn deref(&self) -> &Visit {
        &self.0
    }
}

impl Visit {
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
        let seen = self.notice.as_ref().map(|_| self.set_cookie(NOTICE_COOKIE, ""));
        page.map_or_else(refused, |page| (AppendHeaders(seen), page).into_response())
    }

    /// Goes on to `path`, which says how the form went.
    pub fn done(&self, path: &str, result: Result<impl Into<String>>) -> Response {
        let notice = match result {
            Ok(text) => format!("true {}", text.into()),
            Err(refusal) => {
                format!("false {}.", refusal.explanation().chars().take(300).collect::<String>())
            }
        };
        ([self.set_cookie(NOTICE_COOKIE, &notice)], Redirect::to(&self.link(path))).into_response()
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

pub(super) fn refused(refusal: Refusal) -> Response {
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
