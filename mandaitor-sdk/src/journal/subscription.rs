//! What the journal stores about a key whose outcomes a worker delivers.
//!
//! These types are serialized with their intent, so their field names must not change. `stage`
//! derives from them what is due, and `queue` changes them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{ErrorCode, ToolRequest};
use crate::{ApiError, Error, JournalError};

/// The error code for a request that was given up although the API may have accepted it.
pub(super) const IN_DOUBT: &str = "IN_DOUBT";

/// A key whose outcomes are delivered. Either the key was enqueued, or it is only *watched*:
/// another call sent its request, and left the execution waiting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subscription {
    /// The request, which carries the key.
    pub request: ToolRequest,
    /// When the subscription was created.
    pub since: Timestamp,
    /// The deadline for sending the request. It is `None` for a key that is only watched.
    pub send_until: Option<Timestamp>,
    /// Why the workers stopped sending the request or following its execution.
    pub given_up: Option<PermanentError>,
    /// The latest delivery that was handed out, until it is acknowledged.
    pub offer: Option<DeliveryOffer>,
    /// The latest delivery that was acknowledged.
    pub acknowledged: Option<Acknowledged>,
}

/// An error that retrying cannot fix, in a form that can be stored and delivered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PermanentError {
    pub code: String,
    pub message: String,
    /// The HTTP status, if the API refused the request.
    pub status: Option<u16>,
    /// The execution that could not be read or verified, if there is one.
    pub execution_id: Option<String>,
    pub at: Timestamp,
}

/// A delivery that has been handed out and not yet acknowledged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DeliveryOffer {
    pub delivery_id: String,
    /// How often this delivery has been handed out.
    pub count: u32,
    /// The receiver still has the delivery, so even the delivery of a later state must wait.
    pub is_held: bool,
    /// When the delivery is due again.
    pub again_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Acknowledged {
    pub delivery_id: String,
    /// The delivery was of the execution's final state, so nothing more is delivered.
    pub is_final: bool,
    pub at: Timestamp,
}

/// A worker's temporary claim on an intent, which tells other workers that it is sending or reading
/// for that intent.
///
/// A lease only avoids duplicate work. The rules ignore it when they permit a send.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lease {
    pub worker: String,
    pub until: Timestamp,
}

impl Subscription {
    pub fn new(request: ToolRequest, since: Timestamp) -> Self {
        Self { request, since, send_until: None, given_up: None, offer: None, acknowledged: None }
    }

    pub fn key(&self) -> &str {
        self.request.key()
    }
}

impl PermanentError {
    pub fn from_error(error: &Error, execution_id: Option<&str>, at: Timestamp) -> Self {
        let message = match error.api() {
            Some(refusal) => refusal.message_with_problems(),
            None => error.kind().to_string(),
        };
        Self {
            code: error.name().to_owned(),
            message,
            status: error.api().map(|refusal| refusal.status),
            execution_id: execution_id.map(str::to_owned),
            at,
        }
    }

    /// Returns the error that is delivered when a person has the journal forget an execution.
    pub fn forgotten(execution_id: &str, at: Timestamp) -> Self {
        let message = format!(
            "a person had the journal forget its execution {execution_id}, which may have written \
             and is not followed any more"
        );
        Self { code: IN_DOUBT.to_owned(), message, status: None, execution_id: None, at }
    }

    pub fn journal_error(&self) -> JournalError {
        JournalError::GivenUp { code: self.code.clone(), message: self.message.clone() }
    }

    /// Rebuilds an SDK error from what was stored.
    pub fn error(&self) -> Error {
        let Some(status) = self.status else {
            return Error::from(self.journal_error()).with_maybe_accepted(self.code == IN_DOUBT);
        };
        Error::from(Box::new(ApiError {
            status,
            code: Some(ErrorCode::from(self.code.as_str())),
            message: self.message.clone(),
            problems: Vec::new(),
            execution_id: None,
            execution: None,
            retry_after: None,
            request_id: None,
        }))
    }
}
