//! The one send loop.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use reqwest::Method;
use reqwest::header::{self, HeaderMap, HeaderValue};
use serde::Serialize;
use serde_json::Value;
use url::Url;

use super::gate::Gate;
use super::{Answer, Connection};
use crate::error::Cause;
use crate::model::Problem;
use crate::receipt::MAX_VALUE_BYTES;
use crate::{Clock, Error, ErrorKind, Result};

/// How long a call may take, retries included, unless its caller says otherwise.
pub(crate) const DEFAULT_DEADLINE: Duration = Duration::from_secs(60);
/// An attempt that starts at the deadline still gets this long.
const SHORTEST_ATTEMPT: Duration = Duration::from_secs(1);
/// A nonce, a clock offset and a new session can each be needed in turn, and one of them twice.
const MAX_REPAIRS: u32 = 4;

/// How a call is tried again after a retryable code, a gateway error or no answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RetryPolicy {
    /// Attempts after the first; 4 by default.
    pub retries: u32,
    /// The first pause, 200 ms by default. It doubles each time, less up to half as jitter.
    pub first_pause: Duration,
    /// The longest pause that `Retry-After` did not ask for; 5 s by default.
    pub longest_pause: Duration,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        let (first_pause, longest_pause) = (Duration::from_millis(200), Duration::from_secs(5));
        Self { retries: 4, first_pause, longest_pause }
    }
}

impl RetryPolicy {
    /// The default pauses, with this many retries.
    pub fn retries(retries: u32) -> Self {
        Self { retries, ..Self::default() }
    }

    fn pause(&self, retry: u32) -> Duration {
        let ceiling = self.first_pause.saturating_mul(2_u32.saturating_pow(retry));
        ceiling.min(self.longest_pause).mul_f64(0.5 + fastrand::f64() / 2.0)
    }
}

/// One call, the same on every attempt.
pub(crate) struct Call {
    pub method: Method,
    pub url: Url,
    pub body: Option<(&'static str, Bytes)>,
    /// It may change something.
    pub changes: bool,
    /// Sending it twice does no more than sending it once.
    pub repeatable: bool,
    pub max_answer_bytes: usize,
    pub deadline: Instant,
}

impl Call {
    pub fn json(mut self, body: &impl Serialize) -> Result<Self> {
        let body = serde_json::to_vec(body).map_err(|error| {
            ErrorKind::InvalidRequest(vec![Problem::new("", "invalid_json", error.to_string())])
        })?;
        self.body = Some(("application/json", body.into()));
        Ok(self)
    }
}

/// Puts a caller's credentials on each attempt.
pub(crate) trait Authorize: Sync {
    /// What an attempt was sent with.
    type Ticket: Send;

    fn authorize(
        &self,
        transport: &Transport,
        call: &Call,
    ) -> impl Future<Output = Result<(HeaderMap, Self::Ticket)>> + Send;

    /// Learns from an answer. True if a refusal is thereby mended, so that a new attempt is due.
    fn observe(&self, _ticket: Self::Ticket, _answer: &Answer, _refusal: Option<&Error>) -> bool {
        false
    }
}

pub(crate) struct Anonymous;

impl Authorize for Anonymous {
    type Ticket = ();

    async fn authorize(&self, _: &Transport, _: &Call) -> Result<(HeaderMap, ())> {
        Ok((HeaderMap::new(), ()))
    }
}

pub(crate) struct Transport {
    pub connection: Connection,
    /// Apart, because reads may not count against the limit that stops changes.
    read_gate: Gate,
    change_gate: Gate,
}

struct Miss {
    error: Error,
    mended: bool,
}

impl From<Error> for Miss {
    fn from(error: Error) -> Self {
        Self { error, mended: false }
    }
}

impl Transport {
    pub fn new(connection: Connection) -> Self {
        Self { connection, read_gate: Gate::default(), change_gate: Gate::default() }
    }

    pub fn clock(&self) -> &Clock {
        &self.connection.clock
    }

    pub fn call(&self, method: Method, segments: &[&str]) -> Result<Call> {
        Ok(self.call_url(method, self.connection.base_url.join(segments)?))
    }

    pub fn call_url(&self, method: Method, url: Url) -> Call {
        Call {
            changes: !method.is_safe(),
            repeatable: method.is_safe(),
            method,
            url,
            body: None,
            max_answer_bytes: MAX_VALUE_BYTES,
            deadline: self.clock().after(DEFAULT_DEADLINE),
        }
    }

    /// Sends `call` until it is answered with success, refused for good, or out of tries or time.
    #[tracing::instrument(level = "debug", skip_all, fields(method = %call.method, path = call.url.path()))]
    pub async fn send(&self, call: &Call, caller: &impl Authorize) -> Result<Answer> {
        let (clock, policy) = (self.clock(), self.connection.retry);
        let gate = if call.changes { &self.change_gate } else { &self.read_gate };
        let (mut retries, mut repairs, mut maybe_taken) = (0, 0, false);
        let error = loop {
            if let Err(still_limited) = gate.wait_until_open(clock, call.deadline).await {
                break still_limited;
            }
            let pass = match self.in_time(call, gate.pass(clock)).await {
                Ok(Some(pass)) => pass,
                Ok(None) => continue,
                Err(queued_too_long) => break queued_too_long,
            };
            let Miss { error, mended } = match self.attempt(call, caller).await {
                Ok(answer) => return Ok(answer),
                Err(miss) => miss,
            };
            maybe_taken |= error.may_have_been_taken();
            if mended && repairs < MAX_REPAIRS {
                repairs += 1;
                continue;
            }

            let asked = error.api().and_then(|refusal| refusal.retry_after).unwrap_or_default();
            let resume_at = clock.after(asked.max(policy.pause(retries)));
            if let Some(refusal) = error.api().filter(|refusal| refusal.status == 429) {
                gate.close(resume_at, refusal);
            }
            drop(pass);
            let safe = error.is_transient() && (call.repeatable || !maybe_taken);
            if !safe || retries >= policy.retries || resume_at > call.deadline {
                break error;
            }
            retries += 1;
            tracing::debug!(retries, %error, "trying again");
            clock.sleep_until(resume_at).await;
        };
        Err(error.maybe_taken(maybe_taken))
    }

    pub async fn raw(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
        caller: &impl Authorize,
    ) -> Result<Value> {
        let mut call = self.call_url(method, self.connection.base_url.below(path)?);
        if let Some(body) = body {
            call = call.json(body)?;
        }
        let answer = self.send(&call, caller).await?;
        if answer.body.is_empty() { Ok(Value::Null) } else { answer.json() }
    }

    /// Signs afresh, so that a proof is never older than the pause before it.
    async fn attempt(&self, call: &Call, caller: &impl Authorize) -> Result<Answer, Miss> {
        let (headers, ticket) = self.in_time(call, caller.authorize(self, call)).await??;
        let answer = self.exchange(call, headers).await?;
        let refusal = answer.refusal();
        let mended = caller.observe(ticket, &answer, refusal.as_ref());
        refusal.map_or(Ok(answer), |error| Err(Miss { error, mended }))
    }

    /// One request and its answer, of any status.
    pub async fn exchange(&self, call: &Call, mut headers: HeaderMap) -> Result<Answer> {
        let client = self.connection.http_client(&call.url)?;
        let mut request = reqwest::Request::new(call.method.clone(), call.url.clone());
        headers.insert(header::ACCEPT, HeaderValue::from_static("application/json, */*;q=0.5"));
        if let Some((content_type, body)) = &call.body {
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
            *request.body_mut() = Some(body.clone().into());
        }
        *request.headers_mut() = headers;
        *request.timeout_mut() = Some(self.time_left(call).min(self.connection.timeout));

        let lost = |error: reqwest::Error| {
            let sent = !error.is_connect() && !error.is_builder();
            no_answer(call, Arc::new(error.without_url())).maybe_taken(sent && call.changes)
        };
        let mut response = client.execute(request).await.map_err(lost)?;
        let mut answer = Answer {
            url: call.url.clone(),
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            body: Vec::new(),
            to_change: call.changes,
        };
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            if answer.body.len() + chunk.len() > call.max_answer_bytes {
                let limit = call.max_answer_bytes >> 20;
                return Err(answer.unreadable("", format!("it is larger than {limit} MiB")));
            }
            answer.body.extend_from_slice(&chunk);
        }
        let request_id = answer.header("x-request-id");
        tracing::debug!(status = answer.status.as_u16(), request_id, "answered");
        Ok(answer)
    }

    fn time_left(&self, call: &Call) -> Duration {
        self.clock().until(call.deadline).max(SHORTEST_ATTEMPT)
    }

    /// Bounds a step that waits on other tasks, before anything of `call` is sent.
    async fn in_time<T>(&self, call: &Call, step: impl Future<Output = T>) -> Result<T> {
        let bounded = tokio::time::timeout(self.time_left(call), step).await;
        bounded.map_err(|elapsed| no_answer(call, Arc::new(elapsed)))
    }
}

fn no_answer(call: &Call, source: Cause) -> Error {
    ErrorKind::NoAnswer { url: call.url.to_string(), source }.into()
}
