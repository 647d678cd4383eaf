//! An OpenID Connect provider for the mock's people, so that `mandaitor login` works against the
//! mock. It supports the code flow with PKCE, refresh tokens, and the device flow in `device`.
//!
//! Authorization codes and refresh tokens are signed JWTs, so they are not stored. Until they
//! expire, they also survive a restart that keeps the keys.

use axum::extract::{Query, RawQuery};
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Form, Json};
use jiff::Timestamp;
use mandaitor_sdk::internal::is_loopback;
use mandaitor_sdk::internal::jws::sha256_base64url;
use mandaitor_sdk::model::ErrorCode;
use maud::html;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::document::{error_page, standalone_page};
use super::form_data::FormData;
use super::{device, sign_in};
use crate::api::{CurrentService, CurrentSite};
use crate::domain::people::{PERSON_TOKEN_TYPE, PersonClaims};
use crate::domain::{Refusal, Result, Tenant};
use crate::service::Service;

const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
const CODE_SECONDS: i64 = 60;
const TOKEN_SECONDS: i64 = 3600;
const REFRESH_SECONDS: i64 = 30 * 24 * 3600;

/// The claims of an authorization code.
#[derive(Serialize, Deserialize)]
struct CodeClaims {
    #[serde(flatten)]
    person: PersonClaims,
    code_challenge: String,
    redirect_uri: String,
    jti: String,
}

/// Serves the discovery document.
pub(super) async fn configuration(CurrentSite(site): CurrentSite) -> Json<Value> {
    let origin = &site.origin;
    Json(json!({
        "issuer": site.base_url.to_string(),
        "authorization_endpoint": format!("{origin}/oidc/authorize"),
        "token_endpoint": format!("{origin}/oidc/token"),
        "device_authorization_endpoint": format!("{origin}/oidc/device"),
        "jwks_uri": format!("{origin}/oidc/jwks"),
        "response_types_supported": ["code"],
        "grant_types_supported": ["authorization_code", "refresh_token", DEVICE_GRANT],
        "subject_types_supported": ["public"],
        "scopes_supported": ["openid", "email", "offline_access"],
        "id_token_signing_alg_values_supported": ["ES256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "code_challenge_methods_supported": ["S256"],
    }))
}

/// Serves the JWK set that verifies the provider's tokens.
pub(super) async fn keys(CurrentService(service): CurrentService) -> Json<Value> {
    let mut key = json!(service.site.keys.provider_jwk());
    key["kid"] = crate::keys::PROVIDER_KEY_ID.into();
    Json(json!({ "keys": [key] }))
}

/// Shows the page on which the user chooses a person to sign in as.
pub(super) async fn sign_in_page(
    CurrentService(service): CurrentService,
    RawQuery(raw): RawQuery,
    Query(query): Query<FormData>,
) -> Response {
    let action = format!("/oidc/authorize?{}", raw.unwrap_or_default());
    let body = with_authorization_request(&service, &query, |tenant, _| {
        Ok(sign_in::person_chooser(tenant, tenant.people.iter(), &action, html! {}))
    });
    body.map_or_else(error_page, |body| {
        standalone_page("Sign in to the mock", body).into_response()
    })
}

/// Signs the chosen person in, and redirects to the client with an authorization code.
pub(super) async fn authorize(
    CurrentService(service): CurrentService,
    Query(query): Query<FormData>,
    Form(form): Form<FormData>,
) -> Response {
    let redirect = with_authorization_request(&service, &query, |tenant, mut redirect| {
        let person = sign_in::chosen_person_claims(tenant, &form, CODE_SECONDS)?;
        let code = CodeClaims {
            person: PersonClaims {
                aud: query.text("client_id").to_owned(),
                nonce: query.owned("nonce"),
                ..person
            },
            code_challenge: query.text("code_challenge").to_owned(),
            redirect_uri: query.text("redirect_uri").to_owned(),
            jti: crate::keys::random_secret(),
        };
        redirect
            .query_pairs_mut()
            .append_pair("code", &tenant.site.keys.sign_as_provider("code+jwt", &code))
            .extend_pairs(query.get("state").map(|state| ("state", state)));
        Ok(redirect)
    });
    redirect.map_or_else(error_page, |url| Redirect::to(url.as_str()).into_response())
}

/// Exchanges an authorization code, a device code or a refresh token for new tokens.
pub(super) async fn token(
    CurrentService(service): CurrentService,
    CurrentSite(site): CurrentSite,
    Form(form): Form<FormData>,
) -> Result<Json<Value>> {
    let person = match form.text("grant_type") {
        "authorization_code" => redeem_code(&service, &form)?,
        DEVICE_GRANT => device::redeem(&service, form.text("device_code"))?,
        "refresh_token" => service
            .token_verifier
            .verify_provider_token(form.text("refresh_token"), "refresh+jwt")
            .map_err(|why| invalid_grant(&why))?,
        _ => {
            return Err(Refusal::new(
                400,
                ErrorCode::UnsupportedGrantType,
                "The grant type is not supported",
            ));
        }
    };
    if person.aud != form.text("client_id") {
        return Err(invalid_grant("it is another client's"));
    }
    let person = PersonClaims { iss: site.base_url.to_string(), ..person };
    let keys = &site.keys;
    let now = Timestamp::now().as_second();
    let id_token = keys.sign_as_provider(
        PERSON_TOKEN_TYPE,
        &PersonClaims { iat: now, exp: now + TOKEN_SECONDS, ..person.clone() },
    );
    let refresh = PersonClaims { iat: now, exp: now + REFRESH_SECONDS, nonce: None, ..person };
    Ok(Json(json!({
        "token_type": "Bearer",
        "access_token": id_token,
        "id_token": id_token,
        "expires_in": TOKEN_SECONDS,
        "refresh_token": keys.sign_as_provider("refresh+jwt", &refresh),
    })))
}

/// Verifies an authorization code and its PKCE verifier, and returns the person who signed in. A
/// wrong verifier uses the code up too.
fn redeem_code(service: &Service, form: &FormData) -> Result<PersonClaims> {
    let code: CodeClaims = service
        .token_verifier
        .verify_provider_token(form.text("code"), "code+jwt")
        .map_err(|why| invalid_grant(&why))?;
    let challenge = sha256_base64url(form.text("code_verifier").as_bytes());
    let is_same_client =
        code.code_challenge == challenge && code.redirect_uri == form.text("redirect_uri");
    let is_first_use = service.token_verifier.record_grant_use(&code.jti);
    if !is_first_use || !is_same_client {
        return Err(invalid_grant("the code is used, or the verifier or redirect URI is another"));
    }
    Ok(code.person)
}

fn invalid_grant(why: &str) -> Refusal {
    Refusal::new(400, ErrorCode::InvalidGrant, format!("The grant is refused: {why}"))
}

/// Validates an authorization request, and runs `operation` with its tenant and redirect URI.
///
/// Any client id is accepted, but the redirect URI must be on loopback (RFC 8252 §7.3).
fn with_authorization_request<T>(
    service: &Service,
    query: &FormData,
    operation: impl FnOnce(&Tenant, Url) -> Result<T>,
) -> Result<T> {
    let redirect = Url::parse(query.text("redirect_uri"))
        .ok()
        .filter(|url| url.scheme() == "http" && is_loopback(url));
    let redirect = redirect
        .ok_or_else(|| Refusal::bad_request("redirect_uri must be an http URL on loopback"))?;
    let is_complete = query.text("response_type") == "code"
        && query.text("code_challenge_method") == "S256"
        && query.get("code_challenge").is_some()
        && query.get("client_id").is_some();
    if !is_complete {
        return Err(Refusal::bad_request(
            "This needs response_type=code, a client_id and an S256 code_challenge",
        ));
    }
    service
        .tenant(query.get("tenant").unwrap_or(&service.default_tenant.id))?
        .run(|tenant| operation(tenant, redirect))
}
