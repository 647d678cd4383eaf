//! Extractors that find out who calls.

use std::sync::Arc;

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use mandaitor_sdk::internal::jws::unverified_claims;
use mandaitor_sdk::model::ErrorCode;

use super::{Reply, header_text};
use crate::domain::caller::{Allowed, Caller, Right};
use crate::domain::people::{PERSON_TOKEN_TYPE, PersonClaims};
use crate::domain::sessions::{Session, tenant_of_token};
use crate::domain::{Refusal, Result, Tenant};
use crate::keys::same_secret;
use crate::service::{Service, TenantCell};
use crate::site::Site;

/// The server that a request came to.
pub(crate) struct Server(pub Arc<Service>);

/// The server under the host and port that the request names.
pub(crate) struct Reached(pub Arc<Site>);

/// A caller with the right `R`, and their tenant.
pub(super) struct Call<R> {
    tenant: Arc<TenantCell>,
    by: Allowed<R>,
}

/// An agent's session. Any other credential is `invalid_token`.
pub(super) struct AgentCall {
    pub tenant: Arc<TenantCell>,
    pub session: Session,
}

/// Names the tenant, for the log, of a call that had no credential in its header.
#[derive(Clone)]
pub(crate) struct CalledTenant(pub Arc<TenantCell>);

/// What an `Authorization` header looks like, before any check.
enum Presented<'a> {
    Session { token: &'a str, as_dpop: bool },
    ApiKey { tenant_id: &'a str, key: &'a str },
    Person(&'a str),
}

impl<R> Call<R> {
    pub fn run<T>(
        &self,
        operation: impl FnOnce(&mut Tenant, &Allowed<R>) -> Result<T>,
    ) -> Reply<T> {
        self.tenant.run(|tenant| operation(tenant, &self.by)).map(Json)
    }
}

impl<S: Sync> FromRequestParts<S> for Server {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts.extensions.get().cloned().map(Self).ok_or_else(|| Refusal::not_found("server"))
    }
}

impl Reached {
    pub fn of(parts: &Parts) -> Result<Arc<Site>> {
        parts.extensions.get().cloned().ok_or_else(|| Refusal::not_found("server"))
    }
}

impl<S: Sync> FromRequestParts<S> for Reached {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Self::of(parts).map(Self)
    }
}

impl<S: Sync, R: Right> FromRequestParts<S> for Call<R> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Server(service) = Server::from_request_parts(parts, state).await?;
        let (tenant, caller) = service.authenticate(parts)?;
        let by = caller.allowed()?;
        let named =
            parts.uri.path().strip_prefix("/v1/tenants/").and_then(|rest| rest.split('/').next());
        if named.is_some_and(|named| named != tenant.id) {
            return Err(Refusal::not_found("tenant"));
        }
        Ok(Self { tenant, by })
    }
}

impl<S: Sync> FromRequestParts<S> for AgentCall {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Server(service) = Server::from_request_parts(parts, state).await?;
        let Some(Presented::Session { token, as_dpop }) = presented(&parts.headers) else {
            return Err(invalid_token("This route takes only an agent's session token"));
        };
        let (tenant, session) = service.session(parts, token, as_dpop)?;
        Ok(Self { tenant, session })
    }
}

impl Service {
    /// The tenant that a credential says it is from, whether or not it is good.
    pub fn claimed_tenant(&self, headers: &HeaderMap) -> Option<Arc<TenantCell>> {
        match presented(headers)? {
            Presented::Session { token, .. } => self.tenant(tenant_of_token(token)?).ok(),
            Presented::ApiKey { tenant_id, .. } => self.tenant(tenant_id).ok(),
            Presented::Person(token) => {
                self.tenant(&unverified_claims::<PersonClaims>(token)?.tenant_id).ok()
            }
        }
    }

    pub fn person(&self, token: &str) -> Result<(Arc<TenantCell>, Caller)> {
        let refused = |why: &str| unauthorized(&format!("The token is refused: {why}"));
        let claims: PersonClaims = self
            .token_verifier
            .verify_provider_token(token, PERSON_TOKEN_TYPE)
            .map_err(|why| refused(&why))?;
        let tenant =
            self.tenant(&claims.tenant_id).map_err(|_| refused("its tenant is not known"))?;
        let caller = tenant.read(|tenant| tenant.person_calling(&claims))?;
        Ok((tenant, caller.ok_or_else(|| refused("its person is not known"))?))
    }

    fn authenticate(&self, parts: &Parts) -> Result<(Arc<TenantCell>, Caller)> {
        match presented(&parts.headers)
            .ok_or_else(|| unauthorized("The Authorization header is missing or malformed"))?
        {
            Presented::Person(token) => self.person(token),
            Presented::Session { token, as_dpop } => self
                .session(parts, token, as_dpop)
                .map(|(tenant, session)| (tenant, Caller::Agent(session))),
            Presented::ApiKey { tenant_id, key } => {
                let refused = || unauthorized("The API key is not known");
                let tenant = self.tenant(tenant_id).map_err(|_| refused())?;
                let is_theirs =
                    tenant.read(|tenant| same_secret(key, &tenant.credentials.api_key))?;
                if is_theirs { Ok((tenant, Caller::ApiKey)) } else { Err(refused()) }
            }
        }
    }

    /// RFC 9449 §7.
    fn session(
        &self,
        parts: &Parts,
        token: &str,
        as_dpop: bool,
    ) -> Result<(Arc<TenantCell>, Session)> {
        let ended = || invalid_token("The session is not known, has expired or has ended");
        let tenant =
            tenant_of_token(token).and_then(|id| self.tenant(id).ok()).ok_or_else(ended)?;
        let (session, needs_nonce) = tenant.run(|tenant| {
            let session = tenant.session(token, !parts.method.is_safe()).ok_or_else(ended)?;
            Ok((session, tenant.settings().require_dpop_nonce))
        })?;
        match (&session.key_thumbprint, as_dpop) {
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

fn scheme_and_token(headers: &HeaderMap) -> Option<(&str, &str)> {
    let (scheme, token) = header_text(headers, header::AUTHORIZATION)?.split_once(' ')?;
    Some((scheme, token.trim()))
}

pub(crate) fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    scheme_and_token(headers)
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("Bearer"))
        .map(|(_, token)| token)
}

fn presented(headers: &HeaderMap) -> Option<Presented<'_>> {
    let (scheme, token) = scheme_and_token(headers)?;
    if scheme.eq_ignore_ascii_case("DPoP") {
        return Some(Presented::Session { token, as_dpop: true });
    }
    let token = bearer_token(headers)?;
    Some(match token.split_once(':') {
        _ if token.starts_with("mcp_") => Presented::Session { token, as_dpop: false },
        Some((tenant_id, key)) => Presented::ApiKey { tenant_id, key },
        None => Presented::Person(token),
    })
}

/// `WWW-Authenticate` (RFC 9110 §11.6.1, RFC 9449 §7.1) and `DPoP-Nonce`.
pub(super) fn challenge_headers(
    refusal: &Refusal,
) -> impl Iterator<Item = (HeaderName, HeaderValue)> {
    let challenge = match refusal.code() {
        _ if refusal.status != 401 => None,
        Some(ErrorCode::InvalidToken) => Some(
            r#"Bearer error="invalid_token", DPoP error="invalid_token", algs="ES256""#.to_owned(),
        ),
        Some(code @ (ErrorCode::InvalidDpopProof | ErrorCode::UseDpopNonce)) => {
            Some(format!(r#"DPoP error="{code}", algs="ES256""#))
        }
        // The client authenticated in the body, so there is no scheme to name (RFC 6749 §5.2).
        Some(ErrorCode::InvalidClient) => None,
        _ => Some("Bearer".to_owned()),
    };
    [
        (header::WWW_AUTHENTICATE, challenge),
        (HeaderName::from_static("dpop-nonce"), refusal.dpop_nonce.clone()),
    ]
    .into_iter()
    .filter_map(|(name, value)| Some((name, value?.try_into().ok()?)))
}

fn invalid_token(message: &str) -> Refusal {
    Refusal::new(401, ErrorCode::InvalidToken, message)
}

fn unauthorized(message: &str) -> Refusal {
    Refusal::new(401, ErrorCode::Unauthorized, message)
}
