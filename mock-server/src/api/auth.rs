//! Authenticates the callers of the API.
//!
//! A caller presents an agent's session token, a tenant's API key or a person's token. A handler
//! takes an [`AuthorizedCall`] to require a right, or an [`AgentCall`] to require an agent.

use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::HeaderMap;
use axum::http::request::Parts;
use mandaitor_sdk::internal::jws::unverified_claims;
use mandaitor_sdk::model::ErrorCode;

use super::extensions::CurrentService;
use super::headers::{bearer_token, scheme_and_token};
use super::response::Reply;
use crate::domain::caller::{Allowed, Caller, Right};
use crate::domain::people::{PERSON_TOKEN_TYPE, PersonClaims};
use crate::domain::sessions::{Session, tenant_id_in_token};
use crate::domain::{Refusal, Result, Tenant};
use crate::keys::same_secret;
use crate::service::{Service, TenantCell};

/// An extractor that authenticates the caller and checks that they have the right `R`.
///
/// If the path names another tenant than the caller's, the request is refused with a 404.
pub(super) struct AuthorizedCall<R> {
    tenant: Arc<TenantCell>,
    caller_with_right: Allowed<R>,
}

/// An extractor that requires an agent's session token. It refuses any other credential with
/// `invalid_token`.
pub(super) struct AgentCall {
    pub tenant: Arc<TenantCell>,
    pub session: Session,
}

/// The credential in an `Authorization` header, classified by its form alone.
enum UnverifiedCredential<'a> {
    Session { token: &'a str, has_dpop_scheme: bool },
    ApiKey { tenant_id: &'a str, key: &'a str },
    Person(&'a str),
}

impl<R> AuthorizedCall<R> {
    /// Runs `operation` on the caller's tenant, and returns its result as JSON.
    pub fn run<T>(
        &self,
        operation: impl FnOnce(&mut Tenant, &Allowed<R>) -> Result<T>,
    ) -> Reply<T> {
        self.tenant.run(|tenant| operation(tenant, &self.caller_with_right)).map(Json)
    }
}

impl<S: Sync, R: Right> FromRequestParts<S> for AuthorizedCall<R> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let CurrentService(service) = CurrentService::from_request_parts(parts, state).await?;
        let (tenant, caller) = service.authenticate(parts)?;
        let caller_with_right = caller.allowed()?;
        let path_tenant_id =
            parts.uri.path().strip_prefix("/v1/tenants/").and_then(|rest| rest.split('/').next());
        if path_tenant_id.is_some_and(|id| id != tenant.id) {
            return Err(Refusal::not_found("tenant"));
        }
        Ok(Self { tenant, caller_with_right })
    }
}

impl<S: Sync> FromRequestParts<S> for AgentCall {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let CurrentService(service) = CurrentService::from_request_parts(parts, state).await?;
        let Some(UnverifiedCredential::Session { token, has_dpop_scheme }) =
            parse_authorization(&parts.headers)
        else {
            return Err(invalid_token("This route takes only an agent's session token"));
        };
        let (tenant, session) = service.authenticate_session(parts, token, has_dpop_scheme)?;
        Ok(Self { tenant, session })
    }
}

impl Service {
    /// Returns the tenant that the request's credential names, without verifying the credential.
    /// The middleware uses it to find the tenant's faults and call log.
    pub fn claimed_tenant(&self, headers: &HeaderMap) -> Option<Arc<TenantCell>> {
        match parse_authorization(headers)? {
            UnverifiedCredential::Session { token, .. } => {
                self.tenant(tenant_id_in_token(token)?).ok()
            }
            UnverifiedCredential::ApiKey { tenant_id, .. } => self.tenant(tenant_id).ok(),
            UnverifiedCredential::Person(token) => {
                self.tenant(&unverified_claims::<PersonClaims>(token)?.tenant_id).ok()
            }
        }
    }

    /// Verifies a person's token, and returns their tenant and identity.
    pub fn authenticate_person(&self, token: &str) -> Result<(Arc<TenantCell>, Caller)> {
        let refused = |why: &str| unauthorized(&format!("The token is refused: {why}"));
        let claims: PersonClaims = self
            .token_verifier
            .verify_provider_token(token, PERSON_TOKEN_TYPE)
            .map_err(|why| refused(&why))?;
        let tenant =
            self.tenant(&claims.tenant_id).map_err(|_| refused("its tenant is not known"))?;
        let caller = tenant.read(|tenant| tenant.caller_from_claims(&claims))?;
        Ok((tenant, caller.ok_or_else(|| refused("its person is not known"))?))
    }

    fn authenticate(&self, parts: &Parts) -> Result<(Arc<TenantCell>, Caller)> {
        let credential = parse_authorization(&parts.headers)
            .ok_or_else(|| unauthorized("The Authorization header is missing or malformed"))?;
        match credential {
            UnverifiedCredential::Person(token) => self.authenticate_person(token),
            UnverifiedCredential::Session { token, has_dpop_scheme } => {
                let (tenant, session) = self.authenticate_session(parts, token, has_dpop_scheme)?;
                Ok((tenant, Caller::Agent(session)))
            }
            UnverifiedCredential::ApiKey { tenant_id, key } => {
                let refused = || unauthorized("The API key is not known");
                let tenant = self.tenant(tenant_id).map_err(|_| refused())?;
                let is_valid =
                    tenant.read(|tenant| same_secret(key, &tenant.credentials.api_key))?;
                if is_valid { Ok((tenant, Caller::ApiKey)) } else { Err(refused()) }
            }
        }
    }

    /// Looks up an agent's session. If the session is bound to a DPoP key, also checks that the
    /// request has a proof signed with that key (RFC 9449 §7).
    fn authenticate_session(
        &self,
        parts: &Parts,
        token: &str,
        has_dpop_scheme: bool,
    ) -> Result<(Arc<TenantCell>, Session)> {
        let ended = || invalid_token("The session is not known, has expired or has ended");
        let tenant =
            tenant_id_in_token(token).and_then(|id| self.tenant(id).ok()).ok_or_else(ended)?;
        let (session, needs_nonce) = tenant.run(|tenant| {
            let session = tenant.session(token, !parts.method.is_safe()).ok_or_else(ended)?;
            Ok((session, tenant.settings().require_dpop_nonce))
        })?;
        match (&session.key_thumbprint, has_dpop_scheme) {
            (None, false) => {}
            (None, true) => return Err(invalid_token("A bearer token was sent as DPoP")),
            (Some(_), false) => return Err(invalid_token("A DPoP-bound token was sent as Bearer")),
            (Some(bound), true) => {
                match self.token_verifier.verify_dpop_proof(parts, Some(token), needs_nonce)? {
                    Some(thumbprint) if thumbprint == *bound => {}
                    Some(_) => {
                        return Err(invalid_token(
                            "The DPoP proof's key is not the one that the token is bound to",
                        ));
                    }
                    None => {
                        return Err(Refusal::new(
                            401,
                            ErrorCode::InvalidDpopProof,
                            "The DPoP proof is missing",
                        ));
                    }
                }
            }
        }
        Ok((tenant, session))
    }
}

fn parse_authorization(headers: &HeaderMap) -> Option<UnverifiedCredential<'_>> {
    let (scheme, token) = scheme_and_token(headers)?;
    if scheme.eq_ignore_ascii_case("DPoP") {
        return Some(UnverifiedCredential::Session { token, has_dpop_scheme: true });
    }
    let token = bearer_token(headers)?;
    if token.starts_with("mcp_") {
        return Some(UnverifiedCredential::Session { token, has_dpop_scheme: false });
    }
    match token.split_once(':') {
        Some((tenant_id, key)) => Some(UnverifiedCredential::ApiKey { tenant_id, key }),
        None => Some(UnverifiedCredential::Person(token)),
    }
}

fn invalid_token(message: &str) -> Refusal {
    Refusal::new(401, ErrorCode::InvalidToken, message)
}

fn unauthorized(message: &str) -> Refusal {
    Refusal::new(401, ErrorCode::Unauthorized, message)
}
