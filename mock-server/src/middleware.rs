//! Handles every request before and after the router.
//!
//! Before routing, it checks the `Host` and `Origin` headers, reads the body within its limits, and
//! applies any armed transport fault. Afterwards, it adds the request id and logs calls to the API.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body as _, Incoming};
use mandaitor_sdk::model::ErrorCode;
use tower::ServiceExt;
use url::Url;

use crate::api::{self, CalledTenant, MAX_BODY_BYTES, header_text};
use crate::domain::faults::FaultKind;
use crate::domain::{Refusal, Result, new_id, wire_name};
use crate::service::{LoggedCall, Service, TenantCell};
use crate::site::Site;
use crate::{console, control, openapi};

/// How long the server keeps reading a body that it has refused as too large.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_LOGGED_PATH_CHARS: usize = 300;
const MAX_LOGGED_REASON_CHARS: usize = 500;
const GATEWAY_PAGE: &str =
    "<html><head><title>502 Bad Gateway</title></head><body><h1>502 Bad Gateway</h1></body></html>";

/// The routes have no state of their own, so all servers in the process share one router. Handlers
/// find their server in the request's extensions.
static ROUTER: LazyLock<Router> = LazyLock::new(|| {
    let documented = Router::from(api::routes()).merge(control::routes());
    documented.merge(openapi::routes()).merge(console::routes())
});

/// An error that makes hyper close the connection without a response.
#[derive(Debug, thiserror::Error)]
#[error("dropped by a fault")]
pub(crate) struct DropConnection;

/// Answers one request. Fails only if an armed fault drops the connection.
pub(crate) async fn handle(
    service: Arc<Service>,
    client_timeout: Duration,
    request: Request<Incoming>,
) -> Result<Response, DropConnection> {
    let (mut parts, body) = request.into_parts();
    let method = parts.method.clone();
    let uri = parts.uri.clone();
    let body_or_refusal = match check_host_and_origin(&service, &parts) {
        Ok(site) => {
            parts.extensions.insert(site);
            read_body(body, client_timeout).await
        }
        Err(refusal) => Err(refusal),
    };
    let is_api = uri.path().starts_with("/v1/");
    let claimed_tenant = if is_api { service.claimed_tenant(&parts.headers) } else { None };
    let fault = match &claimed_tenant {
        Some(tenant) if body_or_refusal.is_ok() => take_transport_fault(tenant, !method.is_safe()),
        _ => None,
    };

    let accept = header_text(&parts.headers, header::ACCEPT).unwrap_or_default();
    let wants_html = !is_api && accept.starts_with("text/html");
    parts.extensions.insert(service.clone());
    let mut response = match (body_or_refusal, fault) {
        (Err(refusal), _) => refusal.into_response(),
        (_, Some(FaultKind::BadGateway | FaultKind::DropRequest)) => {
            (StatusCode::BAD_GATEWAY, Html(GATEWAY_PAGE)).into_response()
        }
        (Ok(body), _) => {
            let Ok(response) = ROUTER.clone().oneshot(Request::from_parts(parts, body)).await;
            reformat_router_error(response, wants_html)
        }
    };
    let is_dropped = matches!(fault, Some(FaultKind::DropRequest | FaultKind::DropResponse));
    let request_id = new_id("req");
    if let Ok(value) = HeaderValue::from_str(&request_id) {
        response.headers_mut().append(header::HeaderName::from_static("x-request-id"), value);
    }
    if is_api {
        let refusal = response.extensions().get::<Refusal>();
        let tenant = match response.extensions().get::<CalledTenant>() {
            Some(CalledTenant(tenant)) => tenant,
            None => claimed_tenant.as_ref().unwrap_or(&service.default_tenant),
        };
        tenant.log_call(LoggedCall {
            at: jiff::Timestamp::now(),
            request_id,
            method: method.to_string(),
            path: uri.path().chars().take(MAX_LOGGED_PATH_CHARS).collect(),
            status: (!is_dropped).then(|| response.status().as_u16()),
            error: logged_error(fault, refusal),
            reason: refusal.map(|refusal| {
                refusal.explanation().chars().take(MAX_LOGGED_REASON_CHARS).collect()
            }),
        });
    }
    if is_dropped { Err(DropConnection) } else { Ok(response) }
}

/// Returns the name of the fault that hit a call, or else the error code of its refusal.
fn logged_error(fault: Option<FaultKind>, refusal: Option<&Refusal>) -> Option<String> {
    match fault {
        Some(fault) => Some(wire_name(&fault)),
        None => Some(refusal?.code()?.to_string()),
    }
}

/// Returns the site that the request addresses.
///
/// Refuses requests that a foreign page in the developer's browser could send, whether by DNS
/// rebinding or with a cross-site form.
fn check_host_and_origin(service: &Service, parts: &Parts) -> Result<Arc<Site>> {
    let forbidden = |message| Err(Refusal::new(403, ErrorCode::Forbidden, message));
    let host = header_text(&parts.headers, header::HOST).unwrap_or_default();
    let Some(site) = service.site.for_host_header(host) else {
        return forbidden(
            "The Host header names another server: start the mock with --public-url to be reached \
             by that name",
        );
    };
    let is_own = |origin: &HeaderValue| {
        let url = origin.to_str().ok().and_then(|origin| Url::parse(origin).ok());
        url.is_some_and(|url| url.authority() == host || service.site.is_own_origin(&url))
    };
    let is_from_other_site =
        matches!(header_text(&parts.headers, "sec-fetch-site"), Some("cross-site" | "same-site"));
    let has_foreign_origin = !parts.headers.get_all(header::ORIGIN).iter().all(is_own);
    if has_foreign_origin || (is_from_other_site && !parts.method.is_safe()) {
        return forbidden("Requests from pages of another origin are refused");
    }
    Ok(site)
}

/// Reads the whole body. Fails if the body is too large, or does not arrive within `timeout`.
async fn read_body(mut body: Incoming, timeout: Duration) -> Result<Body> {
    if body.size_hint().lower() <= MAX_BODY_BYTES as u64 {
        let reading = Limited::new(&mut body, MAX_BODY_BYTES).collect();
        match tokio::time::timeout(timeout, reading).await {
            Ok(Ok(collected)) => return Ok(collected.to_bytes().into()),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {}
            Ok(Err(_)) => return Err(Refusal::bad_request("The body could not be read")),
            Err(_) => {
                return Err(Refusal::new(
                    408,
                    "REQUEST_TIMEOUT".into(),
                    "The body did not arrive in time",
                ));
            }
        }
    }
    // The body is too large. Closing the connection while the client is still sending would reset
    // it and lose the response, so discard the rest for a while.
    tokio::spawn(tokio::time::timeout(DRAIN_TIMEOUT, async move {
        while let Some(Ok(_)) = body.frame().await {}
    }));
    Err(Refusal::new(413, "PAYLOAD_TOO_LARGE".into(), "The body is larger than 1 MiB"))
}

/// Returns the first armed transport fault that applies to this call, and counts it as used once.
fn take_transport_fault(tenant: &TenantCell, is_change: bool) -> Option<FaultKind> {
    let kinds = [FaultKind::DropRequest, FaultKind::BadGateway, FaultKind::DropResponse];
    tenant
        .run(|tenant| {
            Ok(kinds.into_iter().find(|&kind| tenant.consume_fault_for_call(kind, is_change)))
        })
        .ok()?
}

/// Replaces one of axum's own 4xx responses, which are plain text or empty, with the API's JSON
/// error or, if `as_page`, with an error page. Returns any other response unchanged.
fn reformat_router_error(response: Response, as_page: bool) -> Response {
    let content_type = header_text(response.headers(), header::CONTENT_TYPE);
    if !response.status().is_client_error()
        || content_type.is_some_and(|media_type| !media_type.starts_with("text/plain"))
    {
        return response;
    }
    let refusal = match response.status().as_u16() {
        404 => Refusal::not_found(if as_page { "page" } else { "route" }),
        405 => {
            Refusal::new(405, "METHOD_NOT_ALLOWED".into(), "The route does not take this method")
        }
        status => {
            Refusal::new(status, ErrorCode::BadRequest, "The path, query or form is not valid")
        }
    };
    let mut replaced = if as_page { console::error_page(refusal) } else { refusal.into_response() };
    if let Some(allow) = response.headers().get(header::ALLOW) {
        replaced.headers_mut().append(header::ALLOW, allow.clone());
    }
    replaced
}
