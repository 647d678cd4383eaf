//! An OpenID Connect provider for the mock's people: the code flow with PKCE, the device flow, and
//! refresh.
//!
//! Codes and refresh tokens are signed tokens, so they need no table and outlast a restart.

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

use super::document::{bare, refused};
use super::form_data::Fields;
use super::{device, sign_in};
use crate::api::{CurrentService, CurrentSite};
use crate::domain::people::{PERSON_TOKEN_TYPE, PersonClaims};
use crate::domain::{Refusal, Result, Tenant};
use crate::service::Service;

const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
const CODE_SECONDS: i64 = 60;
const TOKEN_SECONDS: i64 = 3600;
const REFRESH_SECONDS: i64 = 30 * 24 * 3600;

#[derive(Serialize, Deserialize)]
struct Code {
    #[serde(flatten)]
    person: PersonClaims,
    code_challenge: String,
    redirect_uri: String,
    jti: String,
}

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

pub(super) async fn keys(CurrentService(service): CurrentService) -> Json<Value> {
    let mut key = json!(service.site.keys.provider_jwk());
    key["kid"] = crate::keys::PROVIDER_KEY_ID.into();
    Json(json!({ "keys": [key] }))
}

pub(super) async fn choose(
    CurrentService(service): CurrentService,
    RawQuery(raw): RawQuery,
    Query(query): Query<Fields>,
) -> Response {
    let action = format!("/oidc/authorize?{}", raw.unwrap_or_default());
    let body = for_request(&service, &query, |tenant, _| {
        Ok(sign_in::chooser(tenant, tenant.people.iter(), &action, html! {}))
    });
    body.map_or_else(refused, |body| bare("Sign in to the mock", body).into_response())
}

pub(super) async fn authorize(
    CurrentService(service): CurrentService,
    Query(query): Query<Fields>,
    Form(form): Form<Fields>,
) -> Response {
    let back = for_request(&service, &query, |tenant, mut redirect| {
        let person = sign_in::chosen(tenant, &form, CODE_SECONDS)?;
        let code = Code {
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
    back.map_or_else(refused, |url| Redirect::to(url.as_str()).into_response())
}

pub(super) async fn token(
    CurrentService(service): CurrentService,
    CurrentSite(site): CurrentSite,
    Form(form): Form<Fields>,
) -> Result<Json<Value>> {
    let invalid = |why: &str| {
        Refusal::new(400, ErrorCode::InvalidGrant, format!("The grant is refused: {why}"))
    };
    let person = match form.text("grant_type") {
        "authorization_code" => {
            let code: Code = service
                .token_verifier
                .verify_provider_token(form.text("code"), "code+jwt")
                .map_err(|why| invalid(&why))?;
            let is_theirs = code.code_challenge
                == sha256_base64url(form.text("code_verifier").as_bytes())
                && code.redirect_uri == form.text("redirect_uri");
            if !service.token_verifier.record_grant_use(&code.jti) || !is_theirs {
                return Err(invalid(
                    "the code is used, or the verifier or redirect URI is another",
                ));
            }
            code.person
        }
        DEVICE_GRANT => device::redeem(&service, form.text("device_code"))?,
        "refresh_token" => service
            .token_verifier
            .verify_provider_token(form.text("refresh_token"), "refresh+jwt")
            .map_err(|why| invalid(&why))?,
        _ => {
            return Err(Refusal::new(
                400,
                ErrorCode::UnsupportedGrantType,
                "The grant type is not supported",
            ));
        }
    };
    if person.aud != form.text("client_id") {
        return Err(invalid("it is another client's"));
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

/// Checks an authorization request. Any client id will do, but only a loopback redirect (RFC 8252 §7.3).
fn for_request<T>(
    service: &Service,
    query: &Fields,
    then: impl FnOnce(&Tenant, Url) -> Result<T>,
) -> Result<T> {
    let redirect = Url::parse(query.text("redirect_uri"))
        .ok()
        .filter(|url| url.scheme() == "http" && is_loopback(url));
    let redirect = redirect
        .ok_or_else(|| Refusal::bad_request("redirect_uri must be an http URL on loopback"))?;
    let is_complete = query.text("response_type") == "code"
        && query.text("code_challenge_method") == "S256"
        && query.get("code_challenge").and(query.get("client_id")).is_some();
    if !is_complete {
        return Err(Refusal::bad_request(
            "This needs response_type=code, a client_id and an S256 code_challenge",
        ));
    }
    service
        .tenant(query.get("tenant").unwrap_or(&service.default_tenant.id))?
        .run(|tenant| then(tenant, redirect))
}
