//! What the journal stores about a key whose outcomes are delivered, and what is due for it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{ErrorCode, ToolRequest};
use crate::{ApiError, Error, JournalError};

pub(super) const IN_DOUBT: &str = "IN_DOUBT";

/// One key that was enqueued, or that a worker watches for the call that made it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Subscription {
    /// It carries the key.
    pub request: ToolRequest,
    pub since: Timestamp,
    /// When it is too late to send the request. A key that is only watched has no such time.
    pub send_until: Option<Timestamp>,
    pub given_up: Option<PermanentError>,
    /// The latest delivery that was handed out, until it is acknowledged.
    pub offer: Option<DeliveryOffer>,
    pub acknowledged: Option<Acknowledged>,
}

/// An error that retrying cannot mend.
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DeliveryOffer {
    pub delivery_id: String,
    /// How often this delivery has been handed out.
    pub count: u32,
    /// Someone is working on it, so even a later state must wait.
    pub is_held: bool,
    pub again_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Acknowledged {
    pub delivery_id: String,
    /// It was the execution's final state, after which nothing more is delivered.
    pub is_final: bool,
    pub at: Timestamp,
}

/// Tells other workers that one is sending or reading for this intent. It only saves work: the
/// rules permit a send whoever has the lease.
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
    pub fn because_of(error: &Error, execution_id: Option<&str>, at: Timestamp) -> Self {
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

    pub fn error(&self) -> Error {
        let Some(status) = self.status else {
            return Error::from(self.journal_error()).maybe_taken(self.code == IN_DOUBT);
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
