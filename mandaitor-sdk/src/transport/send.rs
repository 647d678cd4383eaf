//! [`Transport`] sends every API call, and has the SDK's retry loop.
//!
//! The loop handles retries, the deadline and the rate limit. Each attempt is made by a [`Sender`],
//! which adds the credentials.

use std::sync::Mutex;
use std::time::Instant;

use jiff::Timestamp;
use reqwest::Method;
use reqwest::header::{self, HeaderMap, HeaderValue};
use serde_json::Value;
use url::Url;

use super::connection::http_client;
use super::rate_limit::RateLimiter;
use super::{Call, CallEffect, Connection, Deadline, Response};
use crate::sync::lock;
use crate::{Clock, Error, ErrorKind, Result};

/// The most retries without a pause. One call can need a new DPoP nonce, a corrected clock and a
/// new session, one after another, and can need one of those twice.
const MAX_IMMEDIATE_RETRIES: u32 = 4;
/// Ends a call that gets a 429 every time, even though the client's other calls succeed.
const MAX_RATE_LIMITED_ATTEMPTS: u32 = 20;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// Makes one attempt of a call, with the credentials of whoever is calling.
///
/// Credentials are added anew for each attempt, so that a DPoP proof does not grow old during a
/// pause.
pub(crate) trait Sender: Send {
    type Output: Send;

    fn attempt(
        &mut self,
        transport: &Transport,
        call: &Call,
    ) -> impl Future<Output = Result<Self::Output, FailedAttempt>> + Send;
}

pub(crate) struct FailedAttempt {
    pub error: Error,
    /// True if the sender has already removed the cause, such as an expired session, so that the
    /// retry needs no pause.
    pub retry_now: bool,
}

impl From<Error> for FailedAttempt {
    fn from(error: Error) -> Self {
        Self { error, retry_now: false }
    }
}

/// A sender without credentials.
pub(crate) struct AnonymousSender;

impl Sender for AnonymousSender {
    type Output = Response;

    async fn attempt(
        &mut self,
        transport: &Transport,
        call: &Call,
    ) -> Result<Response, FailedAttempt> {
        Ok(transport.exchange(call, HeaderMap::new()).await?.error_for_status()?)
    }
}

/// One client's connection and rate limiter.
pub(crate) struct Transport {
    pub connection: Connection,
    limiter: RateLimiter,
    /// The latest `Date` header from the service, and when it arrived.
    latest_date: Mutex<Option<(Timestamp, Instant)>>,
}

impl Transport {
    pub fn new(connection: Connection) -> Self {
        let limiter = RateLimiter::new(connection.clock.clone());
        Self { connection, limiter, latest_date: Mutex::default() }
    }

    pub fn clock(&self) -> &Clock {
        &self.connection.clock
    }

    /// Returns a call to a path under the base URL, with the default deadline.
    pub fn call(&self, method: Method, segments: &[&str]) -> Result<Call> {
        Ok(self.call_url(method, self.connection.base_url.join(segments)?))
    }

    pub fn call_url(&self, method: Method, url: Url) -> Call {
        Call::new(method, url, Deadline::new(self.clock(), None))
    }

    /// Estimates the service's current time from its latest `Date` header and the monotonic clock,
    /// so that a wrong wall clock on this machine has no effect.
    pub fn service_time(&self) -> Option<Timestamp> {
        let (date, arrived) = (*lock(&self.latest_date))?;
        date.checked_add(self.clock().instant().saturating_duration_since(arrived)).ok()
    }

    pub fn has_date_since(&self, instant: Instant) -> bool {
        lock(&self.latest_date).is_some_and(|(_, arrived)| arrived >= instant)
    }

    /// Attempts `call` until it succeeds, fails permanently, or runs out of retries or time.
    ///
    /// A change without an idempotency key is never repeated once the API may have accepted it.
    #[tracing::instrument(level = "debug", skip_all, fields(method = %call.method, path = call.url.path()))]
    pub async fn send<S: Sender>(&self, call: &Call, mut sender: S) -> Result<S::Output> {
        let policy = self.connection.retry;
        let allowance = self.limiter.pause_allowance(policy.retries);
        let mut retries = 0;
        let mut immediate_retries = 0;
        let mut rate_limited = 0;
        let mut may_be_accepted = false;
        let error = loop {
            let permit = match self.limiter.admit(call, allowance).await {
                Ok(permit) => permit,
                Err(error) => break error,
            };
            let started = Instant::now();
            let attempted = sender.attempt(self, call).await;
            call.deadline.spend(started.elapsed());
            let FailedAttempt { error, retry_now } = match attempted {
                Ok(output) => {
                    self.limiter.record_success(call);
                    return Ok(output);
                }
                Err(failed) => failed,
            };
            may_be_accepted |= error.may_have_been_taken();
            let may_repeat = call.effect != CallEffect::Change || !may_be_accepted;
            if retry_now && may_repeat && immediate_retries < MAX_IMMEDIATE_RETRIES {
                immediate_retries += 1;
                log_failed_attempt(call, &error, true);
                continue;
            }

            let pause = error.retry_after().max(policy.pause(retries + rate_limited));
            let too_many_requests = error.api().filter(|refusal| refusal.status == 429);
            let has_tries_and_time = match too_many_requests {
                Some(refusal) => {
                    self.limiter.start_pause(call, refusal, pause);
                    rate_limited += 1;
                    rate_limited < MAX_RATE_LIMITED_ATTEMPTS
                        && call.deadline.allows_rate_limit_pause(pause)
                }
                None => retries < policy.retries && pause <= call.deadline.left(),
            };
            // The permit is released only after a 429 has been recorded, so that no waiting call
            // starts before the pause does.
            drop(permit);
            let will_retry = error.is_transient() && may_repeat && has_tries_and_time;
            log_failed_attempt(call, &error, will_retry);
            if !will_retry {
                break error;
            }
            if too_many_requests.is_none() {
                retries += 1;
                call.deadline.sleep(pause).await;
            } else {
                self.limiter.wait_beyond_shared_pause(call, pause).await;
            }
        };
        Err(error.with_maybe_accepted(may_be_accepted).with_retry_time(self.clock().now()))
    }

    /// Returns a call to any path under the base URL. `path` may include a query.
    pub fn raw_call(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Call> {
        let call = self.call_url(method, self.connection.base_url.below(path)?);
        match body {
            Some(body) => call.json(body),
            None => Ok(call),
        }
    }

    /// Sends one HTTP request, without retries, and returns the response whatever its status.
    pub async fn exchange(&self, call: &Call, headers: HeaderMap) -> Result<Response> {
        let client = http_client(&self.connection, &call.url)?;
        let request = self.build_request(call, headers);
        let no_response = |error: reqwest::Error| {
            let was_sent = !error.is_connect() && !error.is_builder();
            call.no_answer(error.without_url())
                .with_maybe_accepted(was_sent && call.effect != CallEffect::Read)
        };
        let mut incoming = client.execute(request).await.map_err(no_response)?;
        let mut response = Response {
            url: call.url.clone(),
            status: incoming.status(),
            headers: std::mem::take(incoming.headers_mut()),
            body: Vec::new(),
            effect: call.effect,
        };
        if let Some(date) = response.date() {
            *lock(&self.latest_date) = Some((date, self.clock().instant()));
        }
        while let Some(chunk) = incoming.chunk().await.map_err(no_response)? {
            if response.body.len() + chunk.len() > call.max_response_bytes {
                let limit = call.max_response_bytes >> 20;
                return Err(response.unreadable("", format!("it is larger than {limit} MiB")));
            }
            response.body.extend_from_slice(&chunk);
        }
        // RFC 8259 §8.1 lets a JSON parser ignore a byte order mark.
        if response.body.starts_with(BYTE_ORDER_MARK) {
            response.body.drain(..BYTE_ORDER_MARK.len());
        }
        let request_id = response.header("x-request-id");
        tracing::debug!(status = response.status.as_u16(), request_id, "answered");
        Ok(response)
    }

    fn build_request(&self, call: &Call, mut headers: HeaderMap) -> reqwest::Request {
        let mut request = reqwest::Request::new(call.method.clone(), call.url.clone());
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, */*;q=0.5"));
        // Without these headers a gateway may compress a response in any way (RFC 9110 §12.5.3), or
        // serve a stale one from its cache (RFC 9111 §4.2.2).
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        if let Some((content_type, body)) = &call.body {
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
            *request.body_mut() = Some(body.clone().into());
        }
        *request.headers_mut() = headers;
        *request.timeout_mut() = Some(call.deadline.attempt_timeout().min(self.connection.timeout));
        request
    }
}

/// Logs an attempt that is retried or whose result is unknown. A final refusal is not logged,
/// because the caller gets it as an error.
fn log_failed_attempt(call: &Call, error: &Error, will_retry: bool) {
    let was_lost =
        error.may_have_been_taken() || matches!(error.kind(), ErrorKind::NoAnswer { .. });
    let message = match (was_lost, will_retry) {
        (true, true) => "no answer from the API; trying again",
        (true, false) => "no answer from the API",
        (false, true) => "trying again",
        (false, false) => return,
    };
    tracing::warn!(
        execution_id = call.execution_id.as_deref().or(error.execution_id()),
        idempotency_key = error.idempotency_key(),
        error = ?error.kind().to_string(),
        "{message}"
    );
}
