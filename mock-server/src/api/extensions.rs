//! The values that the middleware and the handlers pass to each other in the extensions of a
//! request or a response.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;

use crate::domain::{Refusal, Result};
use crate::service::{Service, TenantCell};
use crate::site::Site;

/// An extractor for the state of the server that received the request.
pub(crate) struct CurrentService(pub Arc<Service>);

/// An extractor for the server's URLs and issuer under the request's `Host` header.
pub(crate) struct CurrentSite(pub Arc<Site>);

/// A response extension that tells the middleware which tenant's log a call belongs in. The token
/// endpoint needs it, because its credential is in the body and not in a header.
#[derive(Clone)]
pub(crate) struct CalledTenant(pub Arc<TenantCell>);

impl<S: Sync> FromRequestParts<S> for CurrentService {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts.extensions.get().cloned().map(Self).ok_or_else(|| Refusal::not_found("server"))
    }
}

impl<S: Sync> FromRequestParts<S> for CurrentSite {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        current_site(parts).map(Self)
    }
}

/// Returns what [`CurrentSite`] extracts, for code that already has the request's parts.
pub(crate) fn current_site(parts: &Parts) -> Result<Arc<Site>> {
    parts.extensions.get().cloned().ok_or_else(|| Refusal::not_found("server"))
}
