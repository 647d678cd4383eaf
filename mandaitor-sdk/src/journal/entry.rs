//! The journal as its users read it.

use jiff::Timestamp;
use serde::Serialize;

use super::intent::{FORMAT, Intent};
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
    /// When it was first sent.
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

    /// Its intent, without the attempts.
    pub(crate) fn intent(&self) -> Intent {
        let intent = Intent::new(&self.base_url, &self.agent_did, &self.request);
        Intent { id: self.intent_id.clone(), ..intent }
    }

    pub(super) fn of(intent: &Intent, index: usize) -> Self {
        let attempt = &intent.attempts[index];
        let replacement = intent.attempts.get(index + 1).filter(|later| later.is_override);
        let replaced = intent.attempts[..index].last().filter(|_| attempt.is_override);
        let reported_at = attempt.ending().map(|ending| ending.reported_at);
        let superseded = attempt.superseded.as_ref();
        Self {
            format: FORMAT,
            id: intent.entry_id(attempt.key()),
            base_url: intent.base_url.clone(),
            agent_did: intent.agent_did.clone(),
            request: attempt.request.clone(),
            asked_at: attempt.asked_at,
            unanswered: attempt.sends_in_doubt().count() as u32,
            execution_id: attempt.execution_id().map(str::to_owned),
            state: attempt.state().cloned(),
            ended_at: reported_at.or(superseded.map(|it| it.at)),
            replaced_at: replacement.map(|later| later.asked_at),
            replaces: replaced.map(|earlier| intent.entry_id(earlier.key())),
            intent_id: intent.id.clone(),
            execution: attempt.execution().cloned(),
            joined_keys: attempt.joined_keys.clone(),
            superseded_by: superseded.map(|it| intent.entry_id(&it.by_key)),
        }
    }

    pub(super) fn all_of(intent: &Intent) -> impl Iterator<Item = Self> {
        (0..intent.attempts.len()).map(|index| Self::of(intent, index))
    }
}
