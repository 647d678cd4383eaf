//! The public, read-only form of the journal's contents.
//!
//! An `Entry` is derived from a stored intent for each attempt, and for each enqueued request that
//! has no attempt.

use jiff::Timestamp;
use serde::Serialize;

use super::intent::{FORMAT, Intent};
use super::stage::SubscriptionStage;
use super::subscription::Subscription;
use crate::JournalError;
use crate::model::{Execution, ExecutionState, ToolRequest};

/// One idempotency key in the journal, and what became of it.
///
/// [`Journal::entries`](super::Journal::entries) lists them.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// The version of the journal's format.
    pub format: u32,
    /// The entry's id, by which a person picks it to [`forget`](super::Journal::forget).
    pub id: String,
    /// The service, as [`BaseUrl::canonical`](crate::BaseUrl::canonical) writes it.
    pub base_url: String,
    /// The DID of the agent that asked.
    pub agent_did: String,
    /// The request that made the execution, or else the latest one sent. It carries the key.
    pub request: ToolRequest,
    /// When the request was first sent, or when it was enqueued if it has not been sent.
    pub asked_at: Timestamp,
    /// How many sends are in doubt, so that the API may have accepted them. It is 0 once the
    /// execution is known.
    pub unanswered: u32,
    /// The id of the execution, once the API has returned it.
    pub execution_id: Option<String>,
    /// The execution's state as last seen.
    pub state: Option<ExecutionState>,
    /// When a caller was first given the final outcome, or the entry was superseded. Until then the
    /// entry is open.
    pub ended_at: Option<Timestamp>,
    /// When a person overrode this entry with
    /// [`execute_afresh`](crate::AgentClient::execute_afresh). That does not close an open entry.
    pub replaced_at: Option<Timestamp>,
    /// The id of the previous entry, if this one is a person's override of it.
    pub replaces: Option<String>,
    /// The id of the intent, which all entries of one intent share.
    pub intent_id: String,
    /// The execution as last seen, with its receipt. Verify the receipt before you rely on it.
    pub execution: Option<Execution>,
    /// The own keys of other requests for the same intent, which joined this entry instead of being
    /// sent.
    pub joined_keys: Vec<String>,
    /// The id of the entry whose success or rejection closed this one while it was in doubt.
    pub superseded_by: Option<String>,
    /// Whether the request was enqueued, and a worker has yet to get it accepted. It may have been
    /// sent already, and be in doubt.
    pub is_queued: bool,
    /// How many of the entry's keys have a delivery that has not been acknowledged.
    pub undelivered: usize,
    /// The code of the error with which the request left the queue, such as `EXPIRED` or
    /// `WITHDRAWN`.
    pub given_up: Option<String>,
}

/// A file or database row of the journal that cannot be read. It may record a request that the API
/// accepted.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DamagedEntry {
    /// The id to pass to [`forget_damaged`](super::Journal::forget_damaged).
    pub id: String,
    /// Why the entry cannot be read.
    pub error: JournalError,
}

/// The entries that were listed from a journal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entries {
    /// The entries that could be read, oldest first.
    pub readable: Vec<Entry>,
    /// The entries that could not be read.
    pub damaged: Vec<DamagedEntry>,
}

impl Entry {
    /// Returns true if the entry may still lead to a write, or its outcome has not been reported.
    pub fn is_open(&self) -> bool {
        self.ended_at.is_none()
    }

    /// Returns false if the request has only been enqueued, and so cannot have been accepted.
    pub fn is_sent(&self) -> bool {
        self.execution_id.is_some() || self.unanswered > 0
    }

    /// Returns the entry's idempotency key, followed by its [`joined_keys`](Self::joined_keys).
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.request.key()).chain(self.joined_keys.iter().map(String::as_str))
    }

    /// Returns an empty intent with this entry's intent id, by which the stored one can be read.
    pub(crate) fn intent(&self) -> Intent {
        Intent::empty(&self.intent_id, &self.base_url, &self.agent_did)
    }

    /// Returns an entry for each attempt, and for each subscription that has no attempt.
    pub(super) fn all_in(intent: &Intent) -> impl Iterator<Item = Self> {
        let attempts = (0..intent.attempts.len()).map(|index| Self::from_attempt(intent, index));
        let unsent = intent.subscriptions.iter().filter(|it| it.attempt(intent).is_none());
        let entries = attempts.chain(unsent.map(|it| Self::from_unsent(intent, it)));
        entries.map(|entry| entry.with_deliveries(intent))
    }

    fn new(intent: &Intent, request: &ToolRequest, asked_at: Timestamp) -> Self {
        Self {
            format: FORMAT,
            id: intent.entry_id(request.key()),
            base_url: intent.base_url.clone(),
            agent_did: intent.agent_did.clone(),
            request: request.clone(),
            asked_at,
            unanswered: 0,
            execution_id: None,
            state: None,
            ended_at: None,
            replaced_at: None,
            replaces: None,
            intent_id: intent.id.clone(),
            execution: None,
            joined_keys: Vec::new(),
            superseded_by: None,
            is_queued: false,
            undelivered: 0,
            given_up: None,
        }
    }

    fn from_attempt(intent: &Intent, index: usize) -> Self {
        let attempt = &intent.attempts[index];
        let replacement = intent.attempts.get(index + 1).filter(|later| later.is_override);
        let replaced = if attempt.is_override { intent.attempts[..index].last() } else { None };
        let reported_at = attempt.reported_outcome().map(|ending| ending.reported_at);
        let superseded = attempt.superseded.as_ref();
        Self {
            unanswered: attempt.sends_in_doubt().count() as u32,
            execution_id: attempt.execution_id().map(str::to_owned),
            state: attempt.state().cloned(),
            ended_at: reported_at.or(superseded.map(|it| it.at)),
            replaced_at: replacement.map(|later| later.asked_at),
            replaces: replaced.map(|earlier| intent.entry_id(earlier.key())),
            execution: attempt.execution().cloned(),
            joined_keys: attempt.joined_keys.clone(),
            superseded_by: superseded.map(|it| intent.entry_id(&it.by_key)),
            ..Self::new(intent, &attempt.request, attempt.asked_at)
        }
    }

    fn from_unsent(intent: &Intent, subscription: &Subscription) -> Self {
        let mut entry = Self::new(intent, &subscription.request, subscription.since);
        if !subscription.is_open(intent) {
            let acknowledged_at = subscription.acknowledged.as_ref().map(|it| it.at);
            entry.ended_at = Some(acknowledged_at.unwrap_or(subscription.since));
        }
        entry
    }

    /// Fills in the fields that come from the subscriptions of the entry's keys.
    fn with_deliveries(mut self, intent: &Intent) -> Self {
        let subscriptions: Vec<_> =
            self.keys().filter_map(|key| intent.subscription(key)).collect();
        for subscription in subscriptions {
            match subscription.stage(intent) {
                SubscriptionStage::Queued => self.is_queued = true,
                SubscriptionStage::GivenUp(given_up) => self.given_up = Some(given_up.code.clone()),
                _ => {}
            }
            if subscription.pending_delivery_id(intent).is_some() {
                self.undelivered += 1;
            }
        }
        self
    }
}
