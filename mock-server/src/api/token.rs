//! The route that opens an agent's session, and the route that serves the issuer's DID document.

use std::sync::Arc;

use axum::http::header::CACHE_CONTROL;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use mandaitor_sdk::internal::jws::unverified_claims;
use mandaitor_sdk::model::ErrorCode;
use serde::Deserialize;
use serde_json::{Map, Value};
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::extensions::{CalledTenant, CurrentService, CurrentSite, current_site};
use super::payload::Payload;
use crate::domain::agents::parse_did;
use crate::domain::sessions::TokenGrant;
use crate::domain::{Refusal, Result};
use crate::service::{Service, TenantCell};

const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new().routes(routes!(open_session)).routes(routes!(get_did_document))
}

/// Unknown parameters are ignored, as RFC 6749 §3.2 asks.
#[derive(Deserialize, ToSchema)]
struct TokenRequest {
    #[schema(pattern = "^client_credentials$", example = "client_credentials")]
    grant_type: String,
    #[schema(example = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")]
    client_assertion_type: Option<String>,
    /// A JWT signed with the agent's key.
    client_assertion: Option<String>,
    /// The agent's DID.
    client_id: Option<String>,
    /// Space-separated in a form.
    mandate_ids: Option<Vec<String>>,
}

/// Open an agent's session
///
/// With a `DPoP` proof the token is bound to the proof's key; without one it is a bearer token.
#[utoipa::path(
    post, path = "/v1/mcp/token", tag = "sessions", security(()),
    // Only the form is declared, because openapi-python-client generates broken code for a body
    // with two media types.
    request_body(content = TokenRequest, content_type = "application/x-www-form-urlencoded", description = "It may also be sent as JSON, with `mandate_ids` as an array."),
    responses((status = OK, body = TokenGrant)),
)]
async fn open_session(
    CurrentService(service): CurrentService,
    parts: Parts,
    payload: Payload,
) -> Result<Response> {
    let request = parse_token_request(payload.with_error_code(ErrorCode::InvalidTokenRequest))?;
    if request.grant_type != "client_credentials" {
        return Err(Refusal::new(
            400,
            ErrorCode::UnsupportedGrantType,
            "grant_type must be client_credentials",
        ));
    }
    // The unverified `iss` only selects the agent. `grant_session` then verifies the assertion with
    // that agent's key.
    let claims: Value = request
        .client_assertion
        .as_deref()
        .and_then(unverified_claims)
        .ok_or_else(|| invalid_assertion("it is missing or not a JWT"))?;
    let did = claims["iss"].as_str().unwrap_or_default();
    let (tenant, agent_id) = parse_did(did)
        .and_then(|(tenant_id, agent_id)| Some((service.tenant(&tenant_id).ok()?, agent_id)))
        .ok_or_else(|| invalid_assertion("its iss is not a registered agent's DID"))?;
    let grant = grant_session(&service, &tenant, &agent_id, request, &parts).map(Json);
    Ok((Extension(CalledTenant(Arc::clone(&tenant))), [(CACHE_CONTROL, "no-store")], grant)
        .into_response())
}

/// Verifies the request's DPoP proof and client assertion, and opens a session for the agent.
fn grant_session(
    service: &Service,
    tenant: &TenantCell,
    agent_id: &str,
    request: TokenRequest,
    parts: &Parts,
) -> Result<TokenGrant> {
    let (agent, needs_nonce) = tenant
        .read(|tenant| (tenant.agent(agent_id).cloned(), tenant.settings().require_dpop_nonce))?;
    let agent = agent.map_err(|_| invalid_assertion("its iss is not a registered agent's DID"))?;
    if request.client_assertion_type.as_deref() != Some(ASSERTION_TYPE) {
        return Err(invalid_assertion("client_assertion_type is not jwt-bearer"));
    }
    if request.client_id.is_some_and(|client_id| client_id != agent.did) {
        return Err(invalid_assertion("client_id is not its iss"));
    }
    let site = current_site(parts)?;
    // The proof is checked first. If it lacks a nonce, the assertion stays unused, and the client
    // can send it again.
    let thumbprint = service.token_verifier.verify_dpop_proof(parts, None, needs_nonce)?;
    service
        .token_verifier
        .verify_assertion(&request.client_assertion.unwrap_or_default(), &agent, &site)
        .map_err(|why| invalid_assertion(&why))?;
    tenant.run(|tenant| {
        // The assertion was verified outside the tenant's lock, so the key may have changed since.
        let current = match tenant.agent(agent_id) {
            Ok(current) if current.key_id == agent.key_id => current.clone(),
            _ => return Err(invalid_assertion("its key has just been replaced")),
        };
        let mandate_ids = request.mandate_ids.filter(|ids| !ids.is_empty());
        tenant.open_session(&current, mandate_ids, thumbprint, site.alias_origin())
    })
}

/// Parses a body that is either a form or JSON.
fn parse_token_request(payload: Payload) -> Result<TokenRequest> {
    let malformed =
        |status, message: String| Refusal::new(status, ErrorCode::InvalidTokenRequest, message);
    match payload.media_type.as_str() {
        "application/json" => payload.parse(),
        "application/x-www-form-urlencoded" => {
            let mut fields = Map::new();
            for (name, text) in url::form_urlencoded::parse(&payload.bytes) {
                let value = if name == "mandate_ids" {
                    Value::from_iter(text.split_whitespace())
                } else {
                    text.into()
                };
                if fields.insert(name.into_owned(), value).is_some() {
                    return Err(malformed(400, "A parameter is repeated".into()));
                }
            }
            TokenRequest::deserialize(fields).map_err(|error| malformed(400, error.to_string()))
        }
        _ => Err(malformed(415, "The body must be a form or JSON".into())),
    }
}

fn invalid_assertion(why: &str) -> Refusal {
    Refusal::new(401, ErrorCode::InvalidClient, format!("The client assertion is refused: {why}"))
}

/// Get the issuer's DID document
#[utoipa::path(
    get, path = "/v1/did.json", tag = "receipts", security(()),
    responses((status = OK, body = Object)),
)]
async fn get_did_document(CurrentSite(site): CurrentSite) -> Json<Value> {
    Json(site.did_document())
}
