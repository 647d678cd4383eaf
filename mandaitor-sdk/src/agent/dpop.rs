//! Signs DPoP proofs (RFC 9449), which tie each HTTP request to the client that opened the session.
//!
//! A proof must carry the server's latest nonce and a time that the server accepts, so both are
//! tracked here.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use reqwest::header::{HeaderName, HeaderValue};
use serde::Serialize;
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};
use url::Position;

use super::AgentKey;
use crate::jws::UnsignedToken;
use crate::random::random_id;
use crate::sync::lock;
use crate::transport::{Call, Response};
use crate::{Error, ErrorKind, Result};

pub(super) const DPOP: HeaderName = HeaderName::from_static("dpop");
/// The `Date` header has only whole seconds and is delayed in transit, so a change in the clock
/// offset up to this size is ignored.
const SKEW_NOISE_SECONDS: i64 = 5;

/// Signs proofs with a key that is generated for this client and never exported.
pub(super) struct ProofSigner {
    key: AgentKey,
    header: Box<RawValue>,
    /// How far the server's clock is ahead of this machine's.
    skew_seconds: AtomicI64,
}

/// The latest nonce of one server. The token endpoint and the API each have their own (§9).
#[derive(Default)]
pub(super) struct Nonce(Mutex<Option<String>>);

#[derive(Serialize)]
struct DpopClaims<'a> {
    jti: String,
    htm: &'a str,
    htu: &'a str,
    iat: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    ath: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    nonce: Option<String>,
}

impl ProofSigner {
    pub fn new() -> Result<Self> {
        let key = AgentKey::generate().map_err(signing_failed)?;
        let header = json!({ "typ": "dpop+jwt", "alg": "ES256", "jwk": key.public_jwk() });
        let header = to_raw_value(&header).map_err(signing_failed)?;
        Ok(Self { key, header, skew_seconds: AtomicI64::new(0) })
    }

    pub fn skew_seconds(&self) -> i64 {
        self.skew_seconds.load(Ordering::Relaxed)
    }

    /// Estimates the server's current time, in Unix seconds.
    pub fn server_time(&self) -> i64 {
        Timestamp::now().as_second() + self.skew_seconds()
    }

    /// Returns the `DPoP` header for one HTTP request. `token_hash` is the hash of the access
    /// token, which a request to the token endpoint does not have.
    pub fn sign_proof(
        &self,
        call: &Call,
        token_hash: Option<&str>,
        nonce: &Nonce,
    ) -> Result<HeaderValue> {
        let proof = DpopClaims {
            jti: random_id(),
            htm: call.method.as_str(),
            // Without query and fragment (§4.2).
            htu: &call.url[..Position::AfterPath],
            iat: self.server_time(),
            ath: token_hash,
            nonce: lock(&nonce.0).clone(),
        };
        let unsigned = UnsignedToken::new(&self.header, &proof).map_err(signing_failed)?;
        let signature = self.key.sign_sync(unsigned.signing_input()).map_err(signing_failed)?;
        secret_header(unsigned.with_signature(&signature.0))
    }

    /// Stores the response's nonce, and the clock offset that its `Date` shows. Returns true if the
    /// offset has changed.
    pub fn update_from(&self, response: &Response, nonce: &Nonce) -> bool {
        if let Some(fresh) = response.header("dpop-nonce") {
            *lock(&nonce.0) = Some(fresh.to_owned());
        }
        let Some(date) = response.date() else { return false };
        let skew = date.as_second() - Timestamp::now().as_second();
        let has_changed = (skew - self.skew_seconds()).abs() > SKEW_NOISE_SECONDS;
        if has_changed {
            tracing::debug!(skew_seconds = skew, "signing with the server's time");
            self.skew_seconds.store(skew, Ordering::Relaxed);
        }
        has_changed
    }
}

/// Returns a header value that is marked as sensitive, so that debug output hides it.
pub(super) fn secret_header(text: String) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(text).map_err(signing_failed)?;
    value.set_sensitive(true);
    Ok(value)
}

pub(super) fn signing_failed(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Error {
    ErrorKind::Signing(Arc::from(cause.into())).into()
}
