//! Works out how far a subscription has come, and from that whether its intent is still open.
//!
//! The stage is never stored. It is derived from the attempt that answers the subscription's key,
//! so whoever records an execution's state also brings its delivery up to date.

use jiff::Timestamp;

use super::intent::{Attempt, Intent};
use super::subscription::{IN_DOUBT, PermanentError, Subscription};
use crate::digest;
use crate::model::Execution;

/// How far a key's request has come.
#[derive(Clone, Copy)]
pub(crate) enum SubscriptionStage<'a> {
    /// The request has no known execution. It has not been sent yet, or is in doubt.
    Queued,
    /// The execution with this id is in flight, or its final state has not been verified.
    InFlight(&'a str),
    /// The execution awaits an approval, or is `UNKNOWN`.
    Waiting(&'a Execution),
    /// The execution has ended, and its final state has not been acknowledged.
    Final(&'a Execution),
    GivenUp(&'a PermanentError),
    /// The final state has been acknowledged, or the attempt of a watched key has been forgotten.
    Done,
}

impl Subscription {
    /// Returns the attempt that answers this key. For a superseded attempt, that is the one which
    /// superseded it.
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
        // The error applies only while the attempt has the same execution as when it was given up.
        // So if a request in doubt was given up and its execution turns up later, that execution is
        // followed.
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

    /// Returns the id of the delivery for the current stage, unless that stage has none or it has
    /// been acknowledged. Every worker derives the same id.
    pub fn pending_delivery_id(&self, intent: &Intent) -> Option<String> {
        let subject = match self.stage(intent) {
            SubscriptionStage::Waiting(execution) | SubscriptionStage::Final(execution) => {
                format!("{} {}", execution.execution_id, execution.state)
            }
            SubscriptionStage::GivenUp(given_up) => format!("{} {}", given_up.at, given_up.code),
            SubscriptionStage::Queued
            | SubscriptionStage::InFlight(_)
            | SubscriptionStage::Done => return None,
        };
        let name = format!("{} {} {subject}", intent.id, self.key());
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
            SubscriptionStage::GivenUp(_) => self.pending_delivery_id(intent).is_some(),
            _ => true,
        }
    }

    /// Returns why the request must not be sent, if it has been given up or has expired.
    pub fn reason_not_to_send(&self, intent: &Intent, now: Timestamp) -> Option<PermanentError> {
        if self.given_up.is_none() && self.send_until.is_some_and(|until| until <= now) {
            return Some(self.give_up_error(intent, "EXPIRED", "it was not accepted in time", now));
        }
        self.given_up.clone()
    }

    /// Builds the error with which the request is given up. Its code is `IN_DOUBT` instead of
    /// `code` if the API may have accepted a send.
    pub fn give_up_error(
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

impl Intent {
    pub fn is_open(&self) -> bool {
        self.attempts.iter().any(Attempt::is_open) || self.has_open_subscription()
    }

    pub fn has_open_subscription(&self) -> bool {
        self.subscriptions.iter().any(|subscription| subscription.is_open(self))
    }
}
