//! Opening and renewing the agent's session (RFC 7523, RFC 9449).

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use reqwest::Method;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use url::form_urlencoded;
use uuid::Uuid;

use super::AgentCredentials;
use super::dpop::{DPOP, Nonce, Prover, secret_header, signing_failed};
use crate::jws::Unsigned;
use crate::model::ErrorCode;
use crate::transport::{Answer, Authorize, Call, Transport};
use crate::{Error, Result, digest};

/// Well within the five minutes that the API allows, even if the clocks differ by some seconds.
const ASSERTION_SECONDS: i64 = 120;
const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const DEFAULT_LIFETIME_SECONDS: f64 = 900.0;
/// The encoding, a nonce and the clock can each need mending, and the nonce twice.
const MAX_REPAIRS: u32 = 4;

/// What is known of the agent's open session.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SessionInfo {
    /// Whether the token is bound to this client's own key (DPoP), or a plain bearer token.
    pub bound: bool,
    /// The mandates that it was opened for, if the API named them.
    pub mandate_ids: Option<Vec<String>>,
    /// How far the server's clock is ahead of this machine's. Up to 5 s counts as 0.
    pub clock_skew_seconds: i64,
}

pub(super) struct Session {
    pub credentials: AgentCredentials,
    audience: Option<String>,
    mandate_ids: Vec<String>,
    prover: Prover,
    token_nonce: Nonce,
    api_nonce: Nonce,
    /// Counts finished openings, so that callers who waited on one can share its failure.
    openings: AtomicU64,
    state: tokio::sync::Mutex<State>,
}

#[derive(Default)]
struct State {
    latest: Option<Result<Arc<Token>>>,
    /// The encoding that the token endpoint has taken.
    encoding: Option<Encoding>,
}

#[derive(Clone, Copy, PartialEq)]
enum Encoding {
    Form,
    Json,
}

pub(super) struct Token {
    authorization: HeaderValue,
    hash: String,
    renew_at: Instant,
    refused: AtomicBool,
    pub info: SessionInfo,
}

#[derive(Deserialize)]
struct Grant {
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
            credentials,
            audience,
            mandate_ids,
            prover: Prover::new()?,
            token_nonce: Nonce::default(),
            api_nonce: Nonce::default(),
            openings: AtomicU64::new(0),
            state: Default::default(),
        })
    }

    /// A token that is good for a while yet. One request opens it, however many callers wait.
    pub async fn token(&self, transport: &Transport, deadline: Instant) -> Result<Arc<Token>> {
        let openings_before = self.openings.load(Ordering::Acquire);
        let mut state = self.state.lock().await;
        let opened_meanwhile = self.openings.load(Ordering::Acquire) != openings_before;
        let is_good = |token: &Token| {
            !token.refused.load(Ordering::Relaxed) && transport.clock().instant() < token.renew_at
        };
        match &state.latest {
            Some(Ok(token)) if is_good(token) => return Ok(token.clone()),
            Some(Err(error)) if opened_meanwhile => return Err(error.clone()),
            _ => {}
        }
        let opened = self.open(transport, &mut state.encoding, deadline).await.map(Arc::new);
        state.latest = Some(opened.clone());
        self.openings.fetch_add(1, Ordering::Release);
        opened
    }

    #[tracing::instrument(level = "debug", name = "open_session", skip_all)]
    async fn open(
        &self,
        transport: &Transport,
        known_encoding: &mut Option<Encoding>,
        deadline: Instant,
    ) -> Result<Token> {
        let call = transport.call(Method::POST, &["mcp", "token"])?;
        let mut call = Call { changes: false, deadline, ..call };
        let mut encoding = known_encoding.unwrap_or(Encoding::Form);
        let mut repairs = 0;
        loop {
            call.body = Some(self.token_request(&call, encoding).await?);
            let proof = self.prover.prove(&call, None, &self.token_nonce)?;
            let answer = transport.exchange(&call, HeaderMap::from_iter([(DPOP, proof)])).await?;
            let clock_was_off = self.prover.learn(&answer, &self.token_nonce);
            let Some(error) = answer.refusal() else {
                *known_encoding = Some(encoding);
                return self.token_from(answer.json()?, transport);
            };
            let try_json =
                known_encoding.is_none() && encoding == Encoding::Form && is_malformed(&error);
            if try_json {
                encoding = Encoding::Json;
            }
            let mended = try_json
                || error.code() == Some(&ErrorCode::UseDpopNonce)
                || (clock_was_off && matches!(answer.status.as_u16(), 400 | 401));
            if !mended || repairs == MAX_REPAIRS {
                return Err(error);
            }
            repairs += 1;
        }
    }

    async fn token_request(
        &self,
        call: &Call,
        encoding: Encoding,
    ) -> Result<(&'static str, bytes::Bytes)> {
        let assertion = self.assertion(call).await?;
        let fields = [
            ("grant_type", "client_credentials"),
            ("client_id", &self.credentials.did),
            ("client_assertion_type", ASSERTION_TYPE),
            ("client_assertion", &assertion),
        ];
        let mandate_ids = (!self.mandate_ids.is_empty()).then_some(&self.mandate_ids);
        Ok(match encoding {
            Encoding::Form => {
                let form = form_urlencoded::Serializer::new(String::new())
                    .extend_pairs(fields)
                    .extend_pairs(mandate_ids.map(|ids| ("mandate_ids", ids.join(" "))))
                    .finish();
                ("application/x-www-form-urlencoded", form.into())
            }
            Encoding::Json => {
                let mut object = Value::from_iter(fields);
                if let Some(ids) = mandate_ids {
                    object["mandate_ids"] = json!(ids);
                }
                ("application/json", object.to_string().into())
            }
        })
    }

    async fn assertion(&self, call: &Call) -> Result<String> {
        let AgentCredentials { did, key_id, signer } = &self.credentials;
        let now = self.prover.server_time();
        let header = json!({ "alg": "ES256", "typ": "JWT", "kid": key_id });
        let claims = json!({
            "iss": did,
            "sub": did,
            "aud": self.audience.as_deref().unwrap_or(call.url.as_str()),
            "jti": Uuid::new_v4().to_string(),
            "iat": now,
            "exp": now + ASSERTION_SECONDS,
        });
        let unsigned = Unsigned::new(&header, &claims).map_err(signing_failed)?;
        let signature = signer.sign(unsigned.signing_input()).await.map_err(signing_failed)?;
        Ok(unsigned.with_signature(&signature.0))
    }

    fn token_from(&self, grant: Grant, transport: &Transport) -> Result<Token> {
        let secret = grant.access_token.expose_secret();
        let bound = grant.token_type.eq_ignore_ascii_case("DPoP");
        let scheme = if bound { "DPoP" } else { "Bearer" };
        let lifetime = grant.expires_in.as_f64().unwrap_or(DEFAULT_LIFETIME_SECONDS);
        let usable = lifetime - (lifetime / 5.0).min(60.0);
        let usable = Duration::try_from_secs_f64(usable).unwrap_or_default();
        Ok(Token {
            authorization: secret_header(format!("{scheme} {secret}"))?,
            hash: digest::sha256_base64url(secret.as_bytes()),
            renew_at: transport.clock().after(usable),
            refused: AtomicBool::new(false),
            info: SessionInfo {
                bound,
                mandate_ids: Vec::deserialize(grant.mandate_ids).ok(),
                clock_skew_seconds: self.prover.skew_seconds(),
            },
        })
    }
}

impl Authorize for Session {
    type Ticket = Arc<Token>;

    async fn authorize(
        &self,
        transport: &Transport,
        call: &Call,
    ) -> Result<(HeaderMap, Arc<Token>)> {
        let token = self.token(transport, call.deadline).await?;
        let proof = self.prover.prove(call, Some(&token.hash), &self.api_nonce)?;
        let headers = [(AUTHORIZATION, token.authorization.clone()), (DPOP, proof)];
        Ok((HeaderMap::from_iter(headers), token))
    }

    fn observe(&self, token: Arc<Token>, answer: &Answer, refusal: Option<&Error>) -> bool {
        self.prover.learn(answer, &self.api_nonce);
        match refusal.and_then(Error::code) {
            // The session is sound: the next proof has the new nonce and time.
            Some(ErrorCode::UseDpopNonce | ErrorCode::InvalidDpopProof) => true,
            // Only the token that was refused is dropped; another task may have renewed it.
            _ if answer.status == 401 => {
                token.refused.store(true, Ordering::Relaxed);
                true
            }
            _ => false,
        }
    }
}

/// Whether the token endpoint refused the body's encoding, rather than what it said.
fn is_malformed(error: &Error) -> bool {
    use ErrorCode::{InvalidClient, InvalidDpopProof, InvalidGrant, UseDpopNonce};
    let understood = matches!(
        error.code(),
        Some(InvalidClient | InvalidGrant | InvalidDpopProof | UseDpopNonce)
    );
    error.api().is_some_and(|refusal| refusal.status == 415 || refusal.status == 400 && !understood)
}
