//! The journal as its users read it.

use jiff::Timestamp;
use serde::Serialize;

use super::intent::{FORMAT, Intent};
use super::stage::SubscriptionStage;
use super::subscription::Subscription;
use crate::JournalError;
use crate::model::{Execution, ExecutionState, ToolRequest};

/// One idempotency key in the journal, and what became of it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Entry {
    /// The version of the journal's format.
    pub format: u32,
    /// The name to [`forget`](super::Journal::forget) it by.
    pub id: String,
    /// The service, as [`BaseUrl::canonical`](crate::BaseUrl::canonical) writes it.
    pub base_url: String,
    /// The DID of the agent that asked.
    pub agent_did: String,
    /// The request that made its execution, or else the latest one sent, with its key.
    pub request: ToolRequest,
    /// When it was first sent, or enqueued if it has not been sent.
    pub asked_at: Timestamp,
    /// How many sends may have been taken, while no execution is known.
    pub unanswered: u32,
    /// Its execution, once the API has named it.
    pub execution_id: Option<String>,
    /// The state last seen.
    pub state: Option<ExecutionState>,
    /// When its final state was first reported, or it was superseded. Until then it is open.
    pub ended_at: Option<Timestamp>,
    /// When a person started the same intent afresh. An open entry stays open all the same.
    pub replaced_at: Option<Timestamp>,
    /// The entry before it, if a person started this one afresh.
    pub replaces: Option<String>,
    /// The same for all the entries of one intent.
    pub intent_id: String,
    /// The execution as it was last seen, with its receipt. Verify that before you rely on it.
    pub execution: Option<Execution>,
    /// The own keys of other requests for the same intent, which joined this one.
    pub joined_keys: Vec<String>,
    /// The entry whose success or rejection closed this one while it was unanswered.
    pub superseded_by: Option<String>,
    /// It was enqueued, and a worker is still to send it.
    pub is_queued: bool,
    /// How many of its keys have a delivery that has not been acknowledged.
    pub undelivered: usize,
    /// The code of the error with which it left the queue, such as `EXPIRED` or `WITHDRAWN`.
    pub given_up: Option<String>,
}

/// A file in the journal that cannot be read. It may stand for a request that was taken.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DamagedEntry {
    /// The name to [`forget_damaged`](super::Journal::forget_damaged) it by.
    pub id: String,
    /// What is wrong with it.
    pub error: JournalError,
}

/// Everything in a journal.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Entries {
    /// The open entries and the history, oldest first.
    pub readable: Vec<Entry>,
    /// What could not be read.
    pub damaged: Vec<DamagedEntry>,
}

impl Entry {
    /// Whether it may still lead to a write, or its outcome has not been reported.
    pub fn is_open(&self) -> bool {
        self.ended_at.is_none()
    }

    /// False if it has only been enqueued, so that the API cannot have taken it.
    pub fn is_sent(&self) -> bool {
        self.execution_id.is_some() || self.unanswered > 0
    }

    /// Its own key, and then those that joined it.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.request.key()).chain(self.joined_keys.iter().map(String::as_str))
    }

    /// Its intent, without what is stored about it.
    pub(crate) fn intent(&self) -> Intent {
        Intent::empty(&self.intent_id, &self.base_url, &self.agent_did)
    }

    /// An entry for each attempt, and for each enqueued request that has none.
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
        let replaced = intent.attempts[..index].last().filter(|_| attempt.is_override);
        let reported_at = attempt.ending().map(|ending| ending.reported_at);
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

    fn with_deliveries(mut self, intent: &Intent) -> Self {
        for subscription in Vec::from_iter(self.keys().filter_map(|key| intent.subscription(key))) {
            match subscription.stage(intent) {
                SubscriptionStage::Queued => self.is_queued = true,
                SubscriptionStage::GivenUp(given_up) => self.given_up = Some(given_up.code.clone()),
                _ => {}
            }
            self.undelivered += usize::from(subscription.undelivered(intent).is_some());
        }
        self
    }
}
