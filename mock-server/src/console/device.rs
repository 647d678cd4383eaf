//! The identity provider's device flow (RFC 8628): the endpoint at which a terminal starts a
//! sign-in, and the page on which a person confirms its code. `device_grants` keeps the state.

use axum::extract::Query;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Form, Json};
use mandaitor_sdk::model::ErrorCode;
use maud::html;
use serde_json::{Value, json};

use super::document::{error_page, standalone_page};
use super::form_data::FormData;
use super::sign_in;
use super::widgets::{hidden, text};
use crate::api::{CurrentService, CurrentSite};
use crate::device_grants::{GrantStatus, LIFETIME};
use crate::domain::people::PersonClaims;
use crate::domain::{Refusal, Result};
use crate::service::Service;

const PAGE: &str = "/oidc/activate";
const TITLE: &str = "Sign in on another device";
const MAX_CLIENT_ID_BYTES: usize = 256;

/// Starts a sign-in, and returns its codes to the terminal.
pub(super) async fn start(
    CurrentService(service): CurrentService,
    CurrentSite(site): CurrentSite,
    Form(form): Form<FormData>,
) -> Result<Json<Value>> {
    let client_id = form.get("client_id").filter(|id| id.len() <= MAX_CLIENT_ID_BYTES);
    let client_id = client_id.ok_or_else(|| {
        Refusal::new(
            400,
            ErrorCode::InvalidTokenRequest,
            "This needs a client_id of up to 256 bytes",
        )
    })?;
    let tenant = service.tenant(form.get("tenant").unwrap_or(&service.default_tenant.id))?;
    let grant = service.device_grants.start(client_id, &tenant.id);
    let page = format!("{}{PAGE}", site.origin);
    Ok(Json(json!({
        "device_code": grant.device_code,
        "verification_uri_complete": format!("{page}?user_code={}", grant.user_code),
        "user_code": grant.user_code,
        "verification_uri": page,
        "expires_in": LIFETIME.as_secs(),
        "interval": 1,
    })))
}

/// Asks for the user code or, if the query has a valid one, for the person to sign in as.
pub(super) async fn page(
    CurrentService(service): CurrentService,
    Query(query): Query<FormData>,
) -> Response {
    let Some(grant) = service.device_grants.find(query.text("user_code")) else {
        return ask_for_code(query.get("user_code"));
    };
    if !matches!(grant.status, GrantStatus::Pending) {
        return result_page(&grant.status);
    }
    let hidden_fields = hidden("user_code", &grant.user_code);
    let body = service.tenant(&grant.tenant_id).and_then(|tenant| {
        tenant.run(|tenant| {
            Ok(html! {
                p { "Go on only if your terminal shows the code " code { (grant.user_code) } "." }
                (sign_in::person_chooser(tenant, tenant.people.iter(), PAGE, hidden_fields.clone()))
                form method="post" action=(PAGE) {
                    (hidden_fields) button .danger name="decline" value="true" { "Decline" }
                }
            })
        })
    });
    body.map_or_else(error_page, |body| standalone_page(TITLE, body).into_response())
}

/// Records that the person signed in or declined. If the form arrives twice, as after a double
/// click, the second response shows the result of the first.
pub(super) async fn decide(
    CurrentService(service): CurrentService,
    Form(form): Form<FormData>,
) -> Response {
    let Some(grant) = service.device_grants.find(form.text("user_code")) else {
        return ask_for_code(form.get("user_code"));
    };
    if !matches!(grant.status, GrantStatus::Pending) {
        return result_page(&grant.status);
    }
    let status = if form.get("decline").is_some() {
        GrantStatus::Declined
    } else {
        // The token endpoint sets the token's lifetime, so none is given here.
        let tenant = service.tenant(&grant.tenant_id);
        match tenant
            .and_then(|tenant| tenant.run(|tenant| sign_in::chosen_person_claims(tenant, &form, 0)))
        {
            Ok(person) => GrantStatus::SignedIn(PersonClaims { aud: grant.client_id, ..person }),
            Err(refusal) => return error_page(refusal),
        }
    };
    match service.device_grants.decide(&grant.device_code, status) {
        Some(first) => result_page(&first),
        None => ask_for_code(form.get("user_code")),
    }
}

fn result_page(status: &GrantStatus) -> Response {
    let message = match status {
        GrantStatus::SignedIn(_) => {
            "The terminal is signed in. You can close this tab and go back to it."
        }
        _ => "You declined, so the terminal is not signed in.",
    };
    standalone_page(TITLE, html! { p { (message) } }).into_response()
}

/// Returns the person who has signed in for this device code. The errors are those of RFC 8628
/// §3.5.
pub(super) fn redeem(service: &Service, device_code: &str) -> Result<PersonClaims> {
    let (code, message) = match service.device_grants.poll(device_code) {
        Some(GrantStatus::SignedIn(person)) => return Ok(person),
        Some(GrantStatus::Pending) => ("authorization_pending", "Nobody has entered the code yet"),
        Some(GrantStatus::Declined) => ("access_denied", "The person declined"),
        None => ("expired_token", "The device code is unknown, used or has expired"),
    };
    Err(Refusal::new(400, ErrorCode::from(code), message))
}

/// Renders the form for the user code, with a warning if the user entered `unknown_code`.
fn ask_for_code(unknown_code: Option<&str>) -> Response {
    let body = html! {
        @if let Some(code) = unknown_code {
            p .notice.warn { "No sign-in waits for " code { (text(code)) } ". Check it against the code in your terminal. If they are the same, it has expired, so sign in again." }
        }
        form .row method="get" action=(PAGE) {
            label { "The code that your terminal shows" input name="user_code" value=[unknown_code] required autofocus autocomplete="off"; }
            button { "Go on" }
        }
    };
    let status = if unknown_code.is_some() { StatusCode::NOT_FOUND } else { StatusCode::OK };
    (status, standalone_page(TITLE, body)).into_response()
}
