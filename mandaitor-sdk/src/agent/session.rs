//! Opens and renews the agent's session, and authenticates each request with it.
//!
//! A session is an access token. The agent gets one by sending the token endpoint an assertion that
//! is signed with its registered key (RFC 7523). Each request then carries the token and a new DPoP
//! proof (RFC 9449).

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use reqwest::Method;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;
use url::form_urlencoded;

use super::AgentCredentials;
use super::dpop::{DPOP, Nonce, ProofSigner, secret_header, signing_failed};
use super::signer::RegisteredKey;
use crate::jws::{UnsignedToken, sha256_base64url};
use crate::model::ErrorCode;
use crate::random::random_id;
use crate::sync::lock;
use crate::transport::{Call, CallEffect, Deadline, FailedAttempt, Response, Sender, Transport};
use crate::{Error, Result, TransientSignerError};

/// The lifetime of an assertion. It is well within the five minutes that the API allows, even if
/// the clocks differ by some seconds.
const ASSERTION_SECONDS: i64 = 120;
const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
/// The lifetime to assume for a token whose response has no `expires_in`.
const DEFAULT_LIFETIME_SECONDS: f64 = 900.0;
/// Opening a session can need one retry for the body's encoding, one for the clock, and two for the
/// nonce.
const MAX_IMMEDIATE_RETRIES: u32 = 4;

/// Information about the agent's open session, from
/// [`AgentClient::session`](crate::AgentClient::session).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionInfo {
    /// True if the token is bound to this client by DPoP, and false if it is a plain bearer token.
    pub bound: bool,
    /// The mandates that the session was opened for, if the API named them.
    pub mandate_ids: Option<Vec<String>>,
    /// How far the server's clock is ahead of this machine's. Up to 5 s counts as 0.
    pub clock_skew_seconds: i64,
}

type KeyReloader = dyn Fn() -> Option<RegisteredKey> + Send + Sync;

pub(super) struct Session {
    pub did: String,
    /// Replaced when the key is rotated.
    pub key: Mutex<RegisteredKey>,
    /// Called to get another key when the API refuses the current one.
    pub reload_key: Mutex<Option<Arc<KeyReloader>>>,
    audience: Option<String>,
    mandate_ids: Vec<String>,
    proof_signer: ProofSigner,
    token_nonce: Nonce,
    api_nonce: Nonce,
    /// How many attempts to open a session have finished, successfully or not. A caller that waited
    /// during a failed attempt sees the count change, and returns that error instead of trying
    /// again.
    finished_open_attempts: AtomicU64,
    /// True while the signer is being awaited, so that a timeout is blamed on it and not on the
    /// API.
    is_signing: AtomicBool,
    /// Stays locked while a session is being opened, so that only one caller opens it.
    cache: tokio::sync::Mutex<TokenCache>,
}

#[derive(Default)]
struct TokenCache {
    /// The result of the latest attempt to open a session.
    latest: Option<Result<Arc<SessionToken>>>,
    /// The encoding that the token endpoint has accepted before.
    encoding: Option<BodyEncoding>,
}

/// How the token request's body is encoded. A form is tried first, and JSON if that is refused.
#[derive(Clone, Copy, PartialEq)]
enum BodyEncoding {
    Form,
    Json,
}

pub(super) struct SessionToken {
    authorization: HeaderValue,
    /// The token's hash, for the `ath` claim of a DPoP proof.
    hash: String,
    renew_at: Instant,
    /// Set when the API answers 401 to this token, so that the next call opens a new session.
    refused: AtomicBool,
    pub info: SessionInfo,
}

#[derive(Deserialize)]
struct TokenResponse {
    access_token: SecretString,
    #[serde(default)]
    token_type: String,
    #[serde(default)]
    expires_in: Value,
    #[serde(default)]
    mandate_ids: Value,
}

impl Session {
    pub fn new(
        credentials: AgentCredentials,
        audience: Option<String>,
        mandate_ids: Vec<String>,
    ) -> Result<Self> {
        Ok(Self {
            did: credentials.did,
            key: Mutex::new(credentials.key),
            reload_key: Mutex::default(),
            audience,
            mandate_ids,
            proof_signer: ProofSigner::new()?,
            token_nonce: Nonce::default(),
            api_nonce: Nonce::default(),
            finished_open_attempts: AtomicU64::new(0),
            is_signing: AtomicBool::new(false),
            cache: Default::default(),
        })
    }

    /// Returns a token that is not due for renewal, and opens a session if there is none.
    /// Concurrent callers share one request to the token endpoint.
    pub async fn token(
        &self,
        transport: &Transport,
        deadline: &Deadline,
    ) -> Result<Arc<SessionToken>> {
        match timeout(deadline.attempt_timeout(), self.shared_token(transport, deadline)).await {
            Ok(token) => token,
            Err(_) if self.is_signing.load(Ordering::Relaxed) => Err(signer_timed_out()),
            Err(elapsed) => Err(token_call(transport, deadline)?.no_answer(elapsed)),
        }
    }

    /// Sends `call` once, with `token` and a new proof. A refusal that a new proof or a new session
    /// can fix is marked for an immediate retry.
    pub async fn exchange(
        &self,
        transport: &Transport,
        call: &Call,
        token: &SessionToken,
    ) -> Result<Response, FailedAttempt> {
        let proof = self.proof_signer.sign_proof(call, Some(&token.hash), &self.api_nonce)?;
        let headers = [(AUTHORIZATION, token.authorization.clone()), (DPOP, proof)];
        let response = transport.exchange(call, HeaderMap::from_iter(headers)).await?;
        self.proof_signer.update_from(&response, &self.api_nonce);
        let Some(error) = response.status_error() else { return Ok(response) };
        let retry_now = match error.code() {
            // The token is still valid, and the next proof will have the new nonce and time.
            Some(ErrorCode::UseDpopNonce | ErrorCode::InvalidDpopProof) => true,
            // Only this token is marked as refused. The cache is not cleared, because another task
            // may have put a new token there.
            _ if response.status == 401 => {
                token.refused.store(true, Ordering::Relaxed);
                true
            }
            _ => false,
        };
        Err(FailedAttempt { error, retry_now })
    }

    /// Whether any attempt to open a session has finished, even if it failed.
    pub fn has_tried_to_open(&self) -> bool {
        self.finished_open_attempts.load(Ordering::Acquire) > 0
    }

    /// How far the service's clock is ahead of this machine's.
    pub fn skew_seconds(&self) -> i64 {
        self.proof_signer.skew_seconds()
    }

    /// Returns the cached token if it is usable, and otherwise opens a session. If the API refuses
    /// the agent's key, reloads the key and tries once more.
    async fn shared_token(
        &self,
        transport: &Transport,
        deadline: &Deadline,
    ) -> Result<Arc<SessionToken>> {
        let openings_before = self.finished_open_attempts.load(Ordering::Acquire);
        let mut cache = self.cache.lock().await;
        let opened_meanwhile =
            self.finished_open_attempts.load(Ordering::Acquire) != openings_before;
        let is_usable = |token: &SessionToken| {
            !token.refused.load(Ordering::Relaxed) && transport.clock().instant() < token.renew_at
        };
        match &cache.latest {
            Some(Ok(token)) if is_usable(token) => return Ok(token.clone()),
            Some(Err(error)) if opened_meanwhile => return Err(error.clone()),
            _ => {}
        }
        let mut opened = self.open(transport, &mut cache.encoding, deadline).await;
        if let Err(error) = &opened
            && error.code() == Some(&ErrorCode::InvalidClient)
            && let Some(key) = self.reloaded_key()
        {
            *lock(&self.key) = key;
            opened = self.open(transport, &mut cache.encoding, deadline).await;
        }
        let opened = opened.map(Arc::new);
        cache.latest = Some(opened.clone());
        self.finished_open_attempts.fetch_add(1, Ordering::Release);
        opened
    }

    fn reloaded_key(&self) -> Option<RegisteredKey> {
        let reload = lock(&self.reload_key).clone()?;
        reload()
    }

    /// Requests a token. Retries at once if a refusal shows that the encoding, the nonce or the
    /// time was wrong.
    #[tracing::instrument(level = "debug", name = "open_session", skip_all)]
    async fn open(
        &self,
        transport: &Transport,
        known_encoding: &mut Option<BodyEncoding>,
        deadline: &Deadline,
    ) -> Result<SessionToken> {
        let mut call = token_call(transport, deadline)?;
        let mut encoding = known_encoding.unwrap_or(BodyEncoding::Form);
        let mut retries = 0;
        loop {
            let assertion = self.assertion(&call, transport.connection.timeout).await?;
            call.body = Some(self.token_request(&assertion, encoding));
            let proof = self.proof_signer.sign_proof(&call, None, &self.token_nonce)?;
            let response = transport.exchange(&call, HeaderMap::from_iter([(DPOP, proof)])).await?;
            let clock_was_off = self.proof_signer.update_from(&response, &self.token_nonce);
            let Some(error) = response.status_error() else {
                *known_encoding = Some(encoding);
                return self.build_token(response.json()?, transport);
            };
            let try_json = known_encoding.is_none()
                && encoding == BodyEncoding::Form
                && is_encoding_refused(&error);
            if try_json {
                encoding = BodyEncoding::Json;
            }
            let retry_now = try_json
                || error.code() == Some(&ErrorCode::UseDpopNonce)
                || (clock_was_off && matches!(response.status.as_u16(), 400 | 401));
            if !retry_now || retries == MAX_IMMEDIATE_RETRIES {
                return Err(error);
            }
            retries += 1;
        }
    }

    /// Returns the content type and the body of a token request.
    fn token_request(
        &self,
        assertion: &str,
        encoding: BodyEncoding,
    ) -> (&'static str, bytes::Bytes) {
        let fields = [
            ("grant_type", "client_credentials"),
            ("client_id", &self.did),
            ("client_assertion_type", ASSERTION_TYPE),
            ("client_assertion", assertion),
        ];
        match encoding {
            BodyEncoding::Form => {
                let mut form = form_urlencoded::Serializer::new(String::new());
                form.extend_pairs(fields);
                if !self.mandate_ids.is_empty() {
                    form.append_pair("mandate_ids", &self.mandate_ids.join(" "));
                }
                ("application/x-www-form-urlencoded", form.finish().into())
            }
            BodyEncoding::Json => {
                let mut object = Value::from_iter(fields);
                if !self.mandate_ids.is_empty() {
                    object["mandate_ids"] = json!(self.mandate_ids);
                }
                ("application/json", object.to_string().into())
            }
        }
    }

    /// Returns a JWT, signed with the agent's registered key, that proves the agent's identity.
    async fn assertion(&self, call: &Call, signer_timeout: Duration) -> Result<String> {
        let RegisteredKey { id: key_id, signer } = lock(&self.key).clone();
        let now = self.proof_signer.server_time();
        let header = json!({ "alg": "ES256", "typ": "JWT", "kid": key_id });
        let claims = json!({
            "iss": self.did,
            "sub": self.did,
            "aud": self.audience.as_deref().unwrap_or(call.url.as_str()),
            "jti": random_id(),
            "iat": now,
            "exp": now + ASSERTION_SECONDS,
        });
        let unsigned = UnsignedToken::new(&header, &claims).map_err(signing_failed)?;
        self.is_signing.store(true, Ordering::Relaxed);
        let signed = timeout(signer_timeout, signer.sign(unsigned.signing_input())).await;
        self.is_signing.store(false, Ordering::Relaxed);
        let signature = signed.map_err(|_| signer_timed_out())?.map_err(signing_failed)?;
        Ok(unsigned.with_signature(&signature.0))
    }

    fn build_token(&self, response: TokenResponse, transport: &Transport) -> Result<SessionToken> {
        let secret = response.access_token.expose_secret();
        let bound = response.token_type.eq_ignore_ascii_case("DPoP");
        let scheme = if bound { "DPoP" } else { "Bearer" };
        let lifetime = response.expires_in.as_f64().unwrap_or(DEFAULT_LIFETIME_SECONDS);
        // The token is renewed early, so that it does not expire during a call.
        let margin = (lifetime / 5.0).min(60.0);
        let usable = Duration::try_from_secs_f64(lifetime - margin).unwrap_or_default();
        Ok(SessionToken {
            authorization: secret_header(format!("{scheme} {secret}"))?,
            hash: sha256_base64url(secret.as_bytes()),
            renew_at: transport.clock().instant_after(usable),
            refused: AtomicBool::new(false),
            info: SessionInfo {
                bound,
                mandate_ids: Vec::deserialize(response.mandate_ids).ok(),
                clock_skew_seconds: self.proof_signer.skew_seconds(),
            },
        })
    }
}

impl Sender for &Session {
    type Output = Response;

    async fn attempt(
        &mut self,
        transport: &Transport,
        call: &Call,
    ) -> Result<Response, FailedAttempt> {
        let token = self.token(transport, &call.deadline).await?;
        self.exchange(transport, call, &token).await
    }
}

fn token_call(transport: &Transport, deadline: &Deadline) -> Result<Call> {
    let call = transport.call(Method::POST, &["mcp", "token"])?;
    Ok(Call { effect: CallEffect::Read, deadline: deadline.clone(), ..call })
}

fn signer_timed_out() -> Error {
    signing_failed(TransientSignerError::new("it gave no signature in time"))
}

/// Whether the token endpoint seems to have refused the body's encoding rather than its content.
fn is_encoding_refused(error: &Error) -> bool {
    use ErrorCode::{InvalidClient, InvalidDpopProof, InvalidGrant, UseDpopNonce};
    let understood = matches!(
        error.code(),
        Some(InvalidClient | InvalidGrant | InvalidDpopProof | UseDpopNonce)
    );
    let Some(refusal) = error.api() else { return false };
    refusal.status == 415 || (refusal.status == 400 && !understood)
}
