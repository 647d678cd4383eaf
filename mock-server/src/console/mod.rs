//! The console: a web dashboard whose pages are rendered on the server. Its forms call the same
//! domain methods as the API, so they require the same rights. The Lab page offers the mock's
//! controls instead, and needs no sign-in.
//!
//! Each page has a file with a `page` handler and, if the page has forms, a handler for them. The
//! handlers take a [`PageContext`], and build on `layout`, `forms` and `widgets`. `provider` and
//! `device` are the identity provider that `mandaitor login` uses.

mod audit;
mod card;
mod connectors;
mod context;
mod cookies;
mod device;
mod document;
mod execution;
mod executions;
mod form_data;
mod forms;
mod governance;
mod inbox;
mod lab;
mod lab_request;
mod layout;
mod outbox;
mod policies;
mod provider;
mod requisitions;
mod rules;
mod sign_in;
mod timeline;
mod urls;
mod widgets;

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::middleware::{from_fn, map_response};
use axum::response::{Redirect, Response};
use axum::routing::{get, post};

use self::context::PageContext;
pub(crate) use self::document::error_page;
use crate::api::CurrentService;

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; \
                      img-src data:; base-uri 'none'; frame-ancestors 'none'";

pub(crate) fn routes() -> Router {
    let tenant_routes = Router::new()
        .route("/", get(inbox::page))
        .route("/inbox", get(inbox::page))
        .route("/inbox/{consent_id}", post(inbox::decide))
        .route("/sign-in", get(sign_in::page).post(sign_in::sign_in))
        .route("/executions", get(executions::page))
        .route("/executions/{execution_id}", get(execution::page))
        .route("/executions/{execution_id}/receipt", get(execution::download_receipt))
        .route("/executions/{execution_id}/resolution", post(execution::resolve))
        .route("/governance", get(governance::page).post(governance::submit))
        .route("/governance/policies", post(policies::submit))
        .route("/connectors", get(connectors::page).post(connectors::submit))
        .route("/audit", get(audit::page))
        .route("/outbox", get(outbox::page))
        .route("/lab", get(lab::page).post(lab::submit));
    let asset = |content_type: &'static str, text: &'static str| {
        get(move || async move { ([(header::CONTENT_TYPE, content_type)], text) })
    };
    Router::new()
        .route("/", get(redirect_to_default_tenant))
        .nest("/t/{tenant_id}", tenant_routes)
        .route("/t/{tenant_id}/", get(remove_trailing_slash))
        .route("/oidc/authorize", get(provider::sign_in_page).post(provider::authorize))
        .route("/oidc/activate", get(device::page).post(device::decide))
        // A layer wraps only the routes above it, so those below need no control token.
        .route_layer(from_fn(sign_in::require_control_token))
        .route("/unlock", post(sign_in::unlock))
        .route("/v1/.well-known/openid-configuration", get(provider::configuration))
        .route("/oidc/jwks", get(provider::keys))
        .route("/oidc/device", post(device::start))
        .route("/oidc/token", post(provider::token))
        .route("/console.css", asset("text/css; charset=utf-8", include_str!("console.css")))
        .route("/console.js", asset("text/javascript; charset=utf-8", include_str!("console.js")))
        .route_layer(map_response(add_security_headers))
}

async fn redirect_to_default_tenant(CurrentService(service): CurrentService) -> Redirect {
    Redirect::to(&format!("/t/{}", service.default_tenant.id))
}

async fn remove_trailing_slash(context: PageContext) -> Redirect {
    Redirect::to(&context.link("/"))
}

async fn add_security_headers(mut response: Response) -> Response {
    response.headers_mut().extend(
        [
            (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
            (header::X_FRAME_OPTIONS, "DENY"),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "same-origin"),
            (header::CACHE_CONTROL, "no-store"),
        ]
        .map(|(name, value)| (name, HeaderValue::from_static(value))),
    );
    response
}
