//! The routes under `/v1`, which imitate Mandaitor's API. There is one file for each group of
//! routes.
//!
//! A handler takes an extractor from `auth` that names the right it needs, parses its `payload`,
//! and calls a method of the domain's `Tenant`. The rules themselves are in `domain`. The doc
//! comments on handlers and on their bodies' types are the text of the OpenAPI document.

mod agents;
mod audit;
mod auth;
mod consents;
mod executions;
mod extensions;
mod headers;
mod lists;
mod mandates;
mod payload;
mod response;
mod token;
mod tools;

use utoipa_axum::router::OpenApiRouter;

pub(crate) use extensions::{CalledTenant, CurrentService, CurrentSite, current_site};
pub(crate) use headers::{bearer_token, header_text};
pub(crate) use lists::Items;
pub(crate) use payload::{MAX_BODY_BYTES, Payload};
pub(crate) use response::{Created, Reply, created};

pub(crate) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .merge(token::routes())
        .merge(executions::routes())
        .merge(tools::routes())
        .merge(agents::routes())
        .merge(mandates::routes())
        .merge(consents::routes())
        .merge(audit::routes())
}
