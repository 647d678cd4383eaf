//! Verifies the JWTs that callers present: agents' client assertions, DPoP proofs, and the tokens
//! of the mock's identity provider.
//!
//! It uses jsonwebtoken, so that the SDK's own JOSE code is tested against another implementation.
//! Each error gives the exact reason, for the caller and the call log. Times are compared with the
//! real time, never with a tenant's clock.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex};

use axum::http::request::Parts;
use jiff::Timestamp;
use jsonwebtoken::crypto::aws_lc::DEFAULT_PROVIDER;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use mandaitor_sdk::internal::jws::sha256_base64url;
use mandaitor_sdk::model::{ErrorCode, PublicJwk};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::MockError;
use crate::domain::agents::{AgentRow, parse_p256_public_key};
use crate::domain::{Refusal, Result};
use crate::keys::random_secret;
use crate::site::Site;
use crate::sync::lock;

const MAX_CLOCK_SKEW_SECONDS: f64 = 60.0;
const MAX_ASSERTION_SECONDS: f64 = 300.0;
const NONCE_PERIOD_SECONDS: i64 = 300;

pub(crate) struct TokenVerifier {
    provider_key: DecodingKey,
    /// Makes jsonwebtoken check only the signature. The claims are checked in this file, because
    /// each kind of token has its own rules.
    signature_only: Validation,
    nonce_secret: String,
    used_proofs: ReplayCache,
    /// The ids of the client assertions and authorization codes that have been used.
    used_grants: ReplayCache,
}

#[derive(Deserialize)]
struct DpopClaims {
    jti: String,
    htm: String,
    htu: String,
    iat: f64,
    ath: Option<String>,
    nonce: Option<String>,
}

#[derive(Deserialize)]
struct AssertionClaims {
    iss: String,
    sub: String,
    aud: Value,
    jti: String,
    iat: f64,
    exp: f64,
    nbf: Option<f64>,
}

impl TokenVerifier {
    pub fn new(site: &Site) -> Result<Self, MockError> {
        // If a user's build enables both of jsonwebtoken's crypto back ends, it panics unless one
        // is installed as the default.
        DEFAULT_PROVIDER.install_default().ok();
        let mut signature_only = Validation::new(Algorithm::ES256);
        signature_only.required_spec_claims.clear();
        signature_only.validate_exp = false;
        signature_only.validate_aud = false;
        Ok(Self {
            provider_key: decoding_key(&site.keys.provider_jwk()).map_err(|_| MockError::Keys)?,
            signature_only,
            nonce_secret: random_secret(),
            used_proofs: ReplayCache::new(2.0 * MAX_CLOCK_SKEW_SECONDS),
            used_grants: ReplayCache::new(MAX_ASSERTION_SECONDS + 2.0 * MAX_CLOCK_SKEW_SECONDS),
        })
    }

    /// Verifies that `token` is an unexpired token of the mock's identity provider with this `typ`,
    /// and returns its claims.
    pub fn verify_provider_token<T: DeserializeOwned>(
        &self,
        token: &str,
        typ: &str,
    ) -> Result<T, String> {
        let token = self.decode::<Value>(token, &self.provider_key)?;
        require(token.header.typ.as_deref() == Some(typ), "it is another kind of token")?;
        let expires_at = token.claims["exp"].as_f64();
        require(expires_at.is_some_and(|exp| exp > now()), "it has expired")?;
        T::deserialize(token.claims).map_err(|error| error.to_string())
    }

    /// Records that the authorization code or client assertion with this id is being used. Returns
    /// `false` if it has been used before.
    pub fn record_grant_use(&self, id: &str) -> bool {
        self.used_grants.record_use(id)
    }

    /// Verifies an agent's client assertion as RFC 7523 §3 describes. Mandaitor also requires that
    /// an assertion lasts at most five minutes and is used only once.
    pub fn verify_assertion(
        &self,
        token: &str,
        agent: &AgentRow,
        site: &Site,
    ) -> Result<(), String> {
        let key_id = jsonwebtoken::decode_header(token).map_err(|error| error.to_string())?.kid;
        require(key_id.as_ref() == Some(&agent.key_id), "its kid is not the agent's active key")?;
        let claims =
            self.decode::<AssertionClaims>(token, &decoding_key(&agent.public_key)?)?.claims;
        require(
            claims.iss == agent.did && claims.sub == agent.did,
            "iss and sub must both be the agent's DID",
        )?;
        let is_token_url =
            |aud: &Value| aud.as_str().is_some_and(|url| site.is_own_url(url, "/v1/mcp/token"));
        let audiences = match &claims.aud {
            Value::Array(audiences) => audiences.as_slice(),
            audience => std::slice::from_ref(audience),
        };
        require(
            audiences.iter().any(is_token_url),
            &format!("its aud is not {}/mcp/token", site.base_url),
        )?;
        require(claims.exp > now() - MAX_CLOCK_SKEW_SECONDS, "it has expired (exp)")?;
        require(
            claims.iat.max(claims.nbf.unwrap_or(0.0)) <= now() + MAX_CLOCK_SKEW_SECONDS,
            "it is from the future (iat or nbf)",
        )?;
        require(
            claims.exp - claims.iat <= MAX_ASSERTION_SECONDS,
            "it lasts more than five minutes (exp)",
        )?;
        require(!claims.jti.is_empty(), "its jti is empty")?;
        require(
            self.record_grant_use(&format!("{} {}", agent.did, claims.jti)),
            "its jti has been used before",
        )
    }

    /// Verifies the request's DPoP proof as RFC 9449 §4.3 describes. Returns the thumbprint of the
    /// proof's key, or `None` if the request has no proof. If the session is bound to a key, the
    /// caller must compare the thumbprint with that key's.
    ///
    /// `token` is the request's session token, and is `None` at the token endpoint. A refusal has
    /// status 400 at the token endpoint (§5, §8), and 401 elsewhere (§7, §9).
    pub fn verify_dpop_proof(
        &self,
        request: &Parts,
        token: Option<&str>,
        needs_nonce: bool,
    ) -> Result<Option<String>> {
        let status = if token.is_some() { 401 } else { 400 };
        let invalid = |why: String| {
            Refusal::new(
                status,
                ErrorCode::InvalidDpopProof,
                format!("The DPoP proof is refused: {why}"),
            )
        };
        let mut proofs = request.headers.get_all("dpop").iter();
        let proof = match (proofs.next(), proofs.next()) {
            (None, _) => return Ok(None),
            (Some(proof), None) => proof.to_str().unwrap_or_default(),
            _ => return Err(invalid("there is more than one DPoP header".into())),
        };
        let (claims, key) = self.decode_dpop_proof(proof, request, token).map_err(invalid)?;
        let period = Timestamp::now().as_second() / NONCE_PERIOD_SECONDS;
        let has_nonce_of = |period| claims.nonce == Some(self.nonce(period));
        if needs_nonce && !has_nonce_of(period) && !has_nonce_of(period - 1) {
            let refusal = Refusal::new(
                status,
                ErrorCode::UseDpopNonce,
                "The DPoP proof needs the nonce in DPoP-Nonce",
            );
            return Err(Refusal { dpop_nonce: Some(self.nonce(period)), ..refusal });
        }
        let thumbprint = key.thumbprint();
        require(
            self.used_proofs.record_use(&format!("{thumbprint} {}", claims.jti)),
            "its jti has been used before",
        )
        .map_err(invalid)?;
        Ok(Some(thumbprint))
    }

    /// Checks everything about a proof but its nonce and its reuse, and returns its claims and key.
    fn decode_dpop_proof(
        &self,
        proof: &str,
        request: &Parts,
        token: Option<&str>,
    ) -> Result<(DpopClaims, PublicJwk), String> {
        // The header is checked here, because jsonwebtoken checks neither `typ` nor that the JWK
        // has no private part (`d`).
        let header: Value =
            mandaitor_sdk::internal::jws::unverified_header(proof).ok_or("it is not a JWT")?;
        require(header["typ"] == "dpop+jwt", "its typ is not dpop+jwt")?;
        require(header["alg"] == "ES256", "its alg is not ES256")?;
        let key = parse_p256_public_key(&header["jwk"])
            .map_err(|problem| format!("its jwk {problem}"))?;
        let claims = self.decode::<DpopClaims>(proof, &decoding_key(&key)?)?.claims;
        require(!claims.jti.is_empty(), "its jti is empty")?;
        let site = request.extensions.get::<Arc<Site>>();
        require(claims.htm == request.method.as_str(), "its htm is not the request's method")?;
        require(
            site.is_some_and(|site| site.is_own_url(&claims.htu, request.uri.path())),
            "its htu is not the request's URL",
        )?;
        require(
            (claims.iat - now()).abs() <= MAX_CLOCK_SKEW_SECONDS,
            "its iat is more than 60 s from the server's time",
        )?;
        let hashes_token =
            token.is_none_or(|token| claims.ath == Some(sha256_base64url(token.as_bytes())));
        require(hashes_token, "its ath is not the hash of the token")?;
        Ok((claims, key))
    }

    fn decode<T: DeserializeOwned>(
        &self,
        token: &str,
        key: &DecodingKey,
    ) -> Result<jsonwebtoken::TokenData<T>, String> {
        use jsonwebtoken::errors::ErrorKind::{InvalidAlgorithm, InvalidSignature};
        jsonwebtoken::decode(token, key, &self.signature_only).map_err(|error| match error.kind() {
            InvalidSignature => "its signature is not valid".to_owned(),
            InvalidAlgorithm => "its alg is not ES256".to_owned(),
            _ => format!("it is malformed ({error})"),
        })
    }

    /// Returns the DPoP nonce for a period. Nonces are derived from a secret, so none is stored.
    fn nonce(&self, period: i64) -> String {
        sha256_base64url(format!("{} {period}", self.nonce_secret).as_bytes())
    }
}

/// The ids of tokens that have been used. Each is kept for as long as its token could be accepted.
struct ReplayCache {
    retention_seconds: f64,
    ids: Mutex<UsedIds>,
}

/// Ids are stored as truncated hashes, so that a long id takes no more memory than a short one.
#[derive(Default)]
struct UsedIds {
    known: HashSet<[u8; 16]>,
    /// Each hash with the time at which it may be forgotten, earliest first.
    by_expiry: VecDeque<(f64, [u8; 16])>,
}

impl ReplayCache {
    fn new(retention_seconds: f64) -> Self {
        Self { retention_seconds, ids: Mutex::default() }
    }

    /// Records `id`, and returns `false` if it was already recorded.
    fn record_use(&self, id: &str) -> bool {
        self.record_use_at(id, now())
    }

    fn record_use_at(&self, id: &str, now: f64) -> bool {
        let hash = Sha256::digest(id);
        let id = std::array::from_fn(|index| hash[index]);
        let UsedIds { known, by_expiry } = &mut *lock(&self.ids);
        let expired = by_expiry.partition_point(|(until, _)| *until < now);
        for (_, old) in by_expiry.drain(..expired) {
            known.remove(&old);
        }
        let is_new = known.insert(id);
        if is_new {
            by_expiry.push_back((now + self.retention_seconds, id));
        }
        is_new
    }
}

fn decoding_key(jwk: &PublicJwk) -> Result<DecodingKey, String> {
    DecodingKey::from_ec_components(&jwk.x, &jwk.y).map_err(|error| error.to_string())
}

fn require(condition: bool, reason: &str) -> Result<(), String> {
    if condition { Ok(()) } else { Err(reason.to_owned()) }
}

/// Returns the real time, in seconds since the Unix epoch.
fn now() -> f64 {
    Timestamp::now().as_duration().as_secs_f64()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_used_id_is_refused_and_later_forgotten() {
        let cache = ReplayCache::new(120.0);
        assert!(cache.record_use_at("a", 0.0));
        assert!(!cache.record_use_at("a", 120.0));
        assert!(cache.record_use_at("b", 121.0));
        assert_eq!(lock(&cache.ids).known.len(), 1);
    }
}
