//! [`Call`] describes one API call, which the transport may attempt several times.

use std::sync::Arc;

use bytes::Bytes;
use reqwest::Method;
use serde::Serialize;
use url::Url;

use super::Deadline;
use crate::model::Problem;
use crate::{Error, ErrorKind, Result};

/// The largest response that a call reads unless it sets a lower limit: 256 MiB.
const MAX_RESPONSE_BYTES: usize = 256 << 20;

/// The parts of an API call that are the same on every attempt. Credentials are added per attempt.
#[derive(Clone)]
pub(crate) struct Call {
    pub method: Method,
    pub url: Url,
    /// The content type and the bytes.
    pub body: Option<(&'static str, Bytes)>,
    pub effect: CallEffect,
    pub max_response_bytes: usize,
    pub deadline: Deadline,
    /// The execution that the call is about. It is used only for logging.
    pub execution_id: Option<String>,
}

/// What a call does at the service, which decides whether it is safe to send twice.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum CallEffect {
    /// The call changes nothing.
    Read,
    /// Sending the call twice may make the change twice.
    Change,
    /// The call has an idempotency key, so sending it twice is harmless.
    KeyedChange,
}

impl Call {
    pub fn new(method: Method, url: Url, deadline: Deadline) -> Self {
        Self {
            effect: if method.is_safe() { CallEffect::Read } else { CallEffect::Change },
            method,
            url,
            body: None,
            max_response_bytes: MAX_RESPONSE_BYTES,
            deadline,
            execution_id: None,
        }
    }

    /// Sets a JSON body.
    pub fn json(mut self, body: &impl Serialize) -> Result<Self> {
        let body = serde_json::to_vec(body).map_err(|error| {
            ErrorKind::InvalidRequest(vec![Problem::new("", "invalid_json", error.to_string())])
        })?;
        self.body = Some(("application/json", body.into()));
        Ok(self)
    }

    /// Returns the error for an attempt that got no response.
    pub fn no_answer(&self, cause: impl std::error::Error + Send + Sync + 'static) -> Error {
        ErrorKind::NoAnswer { url: self.url.to_string(), source: Arc::new(cause) }.into()
    }
}
