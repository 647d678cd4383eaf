//! [`Response`]: parses an HTTP response's body, or turns its status into an [`Error`].
//!
//! Each error records whether the API may have acted on the call, which decides whether a retry is
//! safe.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use reqwest::StatusCode;
use reqwest::header::{self, AsHeaderName, HeaderMap};
use serde::de::DeserializeOwned;
use url::Url;

use super::CallEffect;
use crate::model::{ErrorBody, ErrorCode, Problem};
use crate::{ApiError, Error, ErrorKind, Result};

/// An HTTP response of any status, with its whole body.
pub(crate) struct Response {
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// The effect of the call that this response answers.
    pub effect: CallEffect,
}

impl Response {
    pub fn header(&self, name: impl AsHeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Returns the time in the `Date` header.
    pub fn date(&self) -> Option<Timestamp> {
        self.date_header()?.try_into().ok()
    }

    fn date_header(&self) -> Option<SystemTime> {
        httpdate::parse_http_date(self.header(header::DATE)?).ok()
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T> {
        serde_json::from_slice(&self.body).map_err(|error| self.explain_json_error::<T>(error))
    }

    fn explain_json_error<T: DeserializeOwned>(&self, error: serde_json::Error) -> Error {
        if let Some(coding) = self.header(header::CONTENT_ENCODING)
            && coding != "identity"
        {
            let why = format!("a gateway compressed it with {coding}, against Accept-Encoding");
            return self.unreadable("", why);
        }
        // Tracking the path is slow, so it is done only to explain a failure.
        let mut reader = serde_json::Deserializer::from_slice(&self.body);
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut reader).err();
        let path = tracked.map(|error| error.path().to_string()).unwrap_or_default();
        self.unreadable(path.trim_start_matches('.'), error.to_string())
    }

    pub fn json_or_null(&self) -> Result<serde_json::Value> {
        if self.body.is_empty() { Ok(serde_json::Value::Null) } else { self.json() }
    }

    /// Returns the error for a body that cannot be read. `path` is the place in the JSON, if any.
    pub fn unreadable(&self, path: &str, message: impl Into<String>) -> Error {
        let problem = Problem::new(path, "unreadable", message);
        let error = Error::from(ErrorKind::Unreadable { url: self.url.to_string(), problem });
        error.with_maybe_accepted(self.effect != CallEffect::Read)
    }

    pub fn error_for_status(self) -> Result<Self> {
        match self.status_error() {
            Some(error) => Err(error),
            None => Ok(self),
        }
    }

    /// Returns the error that this response stands for, or `None` for a 2xx status.
    pub fn status_error(&self) -> Option<Error> {
        if self.status.is_success() {
            return None;
        }
        if self.status.is_redirection() {
            let location = self.header(header::LOCATION).unwrap_or_default().to_owned();
            let redirect = Error::from(ErrorKind::Redirect { url: self.url.to_string(), location });
            return Some(redirect.with_maybe_accepted(self.effect != CallEffect::Read));
        }
        let body: ErrorBody = serde_json::from_slice(&self.body).unwrap_or_default();
        let oauth_message = body.extra.get("error_description").and_then(|text| text.as_str());
        let fallback = oauth_message.or(self.status.canonical_reason()).unwrap_or("Refused");
        let refusal = ApiError {
            status: self.status.as_u16(),
            code: self.dpop_challenge().or(body.error),
            message: body.message.unwrap_or_else(|| fallback.to_owned()),
            problems: body.errors.unwrap_or_default(),
            execution_id: body.execution_id,
            execution: body.execution,
            retry_after: self.retry_after(),
            request_id: self.header("x-request-id").map(str::to_owned),
        };
        let maybe_taken = match self.effect {
            CallEffect::Read => false,
            CallEffect::Change => !refusal.is_refusal(),
            // The test is stricter here, because a request that is wrongly left in doubt costs only
            // a harmless resend under its idempotency key.
            CallEffect::KeyedChange => !refusal.is_documented_refusal(),
        };
        Some(Error::from(Box::new(refusal)).with_maybe_accepted(maybe_taken))
    }

    /// Returns the DPoP error in `WWW-Authenticate`, which is where a resource server reports it
    /// (RFC 9449 §7.1, §9).
    fn dpop_challenge(&self) -> Option<ErrorCode> {
        let challenges = self.headers.get_all(header::WWW_AUTHENTICATE);
        [ErrorCode::UseDpopNonce, ErrorCode::InvalidDpopProof].into_iter().find(|code| {
            challenges.iter().any(|text| text.to_str().is_ok_and(|t| t.contains(code.as_str())))
        })
    }

    /// Parses `Retry-After`, which has seconds or a date (RFC 9110 §10.2.3). A date is compared
    /// with the response's own `Date` if it has one, so that this machine's clock does not matter.
    fn retry_after(&self) -> Option<Duration> {
        let text = self.header(header::RETRY_AFTER)?.trim();
        if let Ok(seconds) = text.parse() {
            return Some(Duration::from_secs(seconds));
        }
        let retry_at = httpdate::parse_http_date(text).ok()?;
        let now = self.date_header().unwrap_or_else(SystemTime::now);
        retry_at.duration_since(now).ok()
    }
}
