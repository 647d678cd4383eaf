//! The extractors for a request to a tenant's console, whose paths begin with `/t/{tenant_id}`.
//!
//! `layout` and `forms` add the methods that render pages and forms.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use axum::extract::{FromRequestParts, OriginalUri};
use axum::http::header;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect, Response};
use mandaitor_sdk::model::ErrorCode;
use url::form_urlencoded;

use super::cookies::{NOTICE_COOKIE, PERSON_COOKIE, cookie, set_cookie};
use super::document::error_page;
use super::form_data::FormData;
use super::urls::url_encode;
use crate::api::CurrentService;
use crate::domain::caller::{Allowed, Caller, Right};
use crate::domain::{Refusal, Result};
use crate::service::{Service, TenantCell};
use crate::submissions::Submission;

/// What a handler knows about a request: the tenant, who is signed in, and the URL.
pub(super) struct PageContext {
    pub service: Arc<Service>,
    pub tenant: Arc<TenantCell>,
    /// The person who is signed in to this tenant, if any.
    pub person: Option<Caller>,
    /// The request's `Host` header.
    pub host: Option<axum::http::HeaderValue>,
    /// The path and query, relative to the tenant's console.
    pub path_and_query: String,
    pub query: FormData,
    /// The result of the form that this browser just submitted, if no page has shown it yet.
    pub submission: Option<Arc<Submission>>,
    /// Set during rendering, once a refused form has been filled in again with what was submitted.
    pub has_refilled_form: AtomicBool,
}

/// A [`PageContext`] for pages that require a sign-in. Anyone who is not signed in is redirected to
/// the sign-in page, and from there back.
pub(super) struct SignedInContext {
    context: PageContext,
    pub caller: Caller,
}

impl<S: Sync> FromRequestParts<S> for PageContext {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Response> {
        let CurrentService(service) =
            CurrentService::from_request_parts(parts, state).await.map_err(error_page)?;
        // The nested router has removed `/t/{tenant_id}` from `parts.uri`.
        let full_uri = match parts.extensions.get::<OriginalUri>() {
            Some(OriginalUri(uri)) => uri,
            None => &parts.uri,
        };
        let tenant_id = full_uri.path().split('/').nth(2).unwrap_or_default();
        let tenant = service.tenant(tenant_id).map_err(error_page)?;
        let signed_in = cookie(&parts.headers, PERSON_COOKIE)
            .and_then(|token| service.authenticate_person(&token).ok());
        let person = match signed_in {
            Some((their_tenant, person)) if their_tenant.id == tenant.id => Some(person),
            _ => None,
        };
        // `console.js` refreshes pages in the background. A refresh must not consume the notice
        // that is meant for the page which the user is loading.
        let submission = if parts.headers.contains_key("x-refresh") {
            None
        } else {
            cookie(&parts.headers, NOTICE_COOKIE).and_then(|id| tenant.submissions.get(&id))
        };
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        Ok(Self {
            person,
            host: parts.headers.get(header::HOST).cloned(),
            path_and_query: parts.uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
            service,
            tenant,
            query: FormData(query.into_owned().collect()),
            submission,
            has_refilled_form: AtomicBool::new(false),
        })
    }
}

impl<S: Sync> FromRequestParts<S> for SignedInContext {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Response> {
        let context = PageContext::from_request_parts(parts, state).await?;
        match context.person.clone() {
            Some(caller) => Ok(Self { context, caller }),
            None => {
                // A redirect to a download would leave the browser on the sign-in page, so return
                // to the execution's page instead.
                let page = context
                    .path_and_query
                    .strip_suffix("/receipt")
                    .unwrap_or(&context.path_and_query);
                Err(Redirect::to(&context.sign_in_link(page)).into_response())
            }
        }
    }
}

impl std::ops::Deref for SignedInContext {
    type Target = PageContext;

    fn deref(&self) -> &PageContext {
        &self.context
    }
}

impl PageContext {
    /// Checks that someone is signed in and has the right `R`.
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

    /// Returns the path relative to the tenant's console, without the query.
    pub fn path(&self) -> &str {
        self.path_and_query.split('?').next().unwrap_or_default()
    }

    /// Returns a link to this page with the query parameter `name` set to `value`, or removed.
    pub fn link_with(&self, name: &str, value: Option<&str>) -> String {
        let others = self.query.0.iter().filter(|(other, _)| *other != name);
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs(others);
        if let Some(value) = value {
            query.append_pair(name, value);
        }
        let query = query.finish();
        let link = self.link(self.path());
        if query.is_empty() { link } else { format!("{link}?{query}") }
    }

    /// Returns a link to `path`, which starts with `/` and is relative to the tenant's console.
    pub fn link(&self, path: &str) -> String {
        format!("/t/{}{}", self.tenant.id, path.strip_suffix('/').unwrap_or(path))
    }

    /// Returns a link to the sign-in page, which redirects to `next` afterwards.
    pub fn sign_in_link(&self, next: &str) -> String {
        self.link(&format!("/sign-in?next={}", url_encode(next)))
    }

    /// Returns a `Set-Cookie` header for a cookie that only this tenant's console receives.
    pub fn set_cookie(&self, name: &str, value: &str) -> (header::HeaderName, String) {
        set_cookie(name, value, &self.link("/"))
    }
}
