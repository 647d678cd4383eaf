//! One request to a tenant's console: who is signed in, and how it is answered.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use axum::extract::FromRequestParts;
use axum::http::header;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use mandaitor_sdk::model::ErrorCode;
use url::form_urlencoded;

use super::cookies::{NOTICE_COOKIE, PERSON_COOKIE, cookie, set_cookie};
use super::document::refused;
use super::form_data::Fields;
use super::urls::encoded;
use crate::api::CurrentService;
use crate::domain::caller::{Allowed, Caller, Right};
use crate::domain::{Refusal, Result};
use crate::service::{Service, TenantCell};
use crate::submissions::Submission;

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

    pub fn set_cookie(&self, name: &str, value: &str) -> (header::HeaderName, String) {
        set_cookie(name, value, &self.link("/"))
    }
}
