//! What the journal stores about a key whose outcomes are delivered, and what is due for it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::intent::{Attempt, Intent};
use crate::model::{ErrorCode, Execution, ToolRequest};
use crate::{ApiError, Error, JournalError, digest};

const IN_DOUBT: &str = "IN_DOUBT";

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

/// How far a key's request has come.
#[derive(Clone, Copy)]
pub(crate) enum SubscriptionStage<'a> {
    /// It has no execution, and is still to be sent.
    Queued,
    /// This execution is under way, or its final state has not been verified.
    InFlight(&'a str),
    /// It awaits an approval, or is `UNKNOWN`.
    Waiting(&'a Execution),
    Final(&'a Execution),
    GivenUp(&'a PermanentError),
    /// Its final state has been acknowledged, or the entry that it watched has been forgotten.
    Done,
}

impl Subscription {
    pub fn new(request: ToolRequest, since: Timestamp) -> Self {
        Self { request, since, send_until: None, given_up: None, offer: None, acknowledged: None }
    }

    pub fn key(&self) -> &str {
        self.request.key()
    }

    /// The attempt that answers this key.
    pub fn attempt<'a>(&self, intent: &'a Intent) -> Option<&'a Attempt> {
        let attempt = intent.attempt_known_by(self.key())?;
        match &attempt.superseded {
            Some(superseded) => intent.attempt(&superseded.by_key).or(Some(attempt)),
            None => Some(attempt),
        }
    }

    pub fn stage<'a>(&'a self, intent: &'a Intent) -> SubscriptionStage<'a> {
        if self.acknowledged.as_ref().is_some_and(|it| it.is_final) {
            return SubscriptionStage::Done;
        }
        let attempt = self.attempt(intent);
        let execution_id = attempt.and_then(Attempt::execution_id);
        let execution = attempt.and_then(Attempt::execution);
        if let Some(execution) = execution
            && attempt.is_some_and(Attempt::has_ended)
        {
            return SubscriptionStage::Final(execution);
        }
        // A request that was given up while in doubt is followed if its execution turns up.
        if let Some(given_up) = &self.given_up
            && given_up.execution_id.as_deref() == execution_id
        {
            return SubscriptionStage::GivenUp(given_up);
        }
        match (execution_id, execution) {
            (_, Some(execution)) if execution.is_at_rest() && !execution.state.is_final() => {
                SubscriptionStage::Waiting(execution)
            }
            (Some(execution_id), _) => SubscriptionStage::InFlight(execution_id),
            (None, _) if self.send_until.is_some() && self.given_up.is_none() => {
                SubscriptionStage::Queued
            }
            (None, _) => SubscriptionStage::Done,
        }
    }

    pub fn is_queued(&self, intent: &Intent) -> bool {
        matches!(self.stage(intent), SubscriptionStage::Queued)
    }

    /// The id of the delivery for its present stage, unless that has been acknowledged.
    pub fn undelivered(&self, intent: &Intent) -> Option<String> {
        let about = match self.stage(intent) {
            SubscriptionStage::Waiting(it) | SubscriptionStage::Final(it) => {
                format!("{} {}", it.execution_id, it.state)
            }
            SubscriptionStage::GivenUp(given_up) => format!("{} {}", given_up.at, given_up.code),
            SubscriptionStage::Queued
            | SubscriptionStage::InFlight(_)
            | SubscriptionStage::Done => return None,
        };
        let name = format!("{} {} {about}", intent.id, self.key());
        let id = format!("msg_{}", digest::short_hex(name.as_bytes()));
        match &self.acknowledged {
            Some(acknowledged) if acknowledged.delivery_id == id => None,
            _ => Some(id),
        }
    }

    /// Whether there is still something to send, to read or to deliver.
    pub fn is_open(&self, intent: &Intent) -> bool {
        match self.stage(intent) {
            SubscriptionStage::Done => false,
            SubscriptionStage::GivenUp(_) => self.undelivered(intent).is_some(),
            _ => true,
        }
    }

    /// Why its request must no longer be sent, if that is so.
    pub fn bar_to_sending(&self, intent: &Intent, now: Timestamp) -> Option<PermanentError> {
        if self.given_up.is_none() && self.send_until.is_some_and(|until| until <= now) {
            return Some(self.abandonment(intent, "EXPIRED", "it was not accepted in time", now));
        }
        self.given_up.clone()
    }

    /// Has the code `IN_DOUBT` in place of `code` if a send may have been taken.
    pub fn abandonment(
        &self,
        intent: &Intent,
        code: &str,
        why: &str,
        at: Timestamp,
    ) -> PermanentError {
        let code = if self.attempt(intent).is_some() { IN_DOUBT } else { code };
        let message = format!("{why}, so it is not sent any more");
        PermanentError { code: code.to_owned(), message, status: None, execution_id: None, at }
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
