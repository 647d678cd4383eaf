//! One intent's record, and the rules for what asking again does. No I/O happens here.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::model::{Execution, ExecutionState, StateReason, ToolRequest, normalize_arguments};
use crate::{BaseUrl, digest};

pub(super) const FORMAT: u32 = 1;
/// The API keeps a key for at least 24 hours. The margin is for clocks and slow attempts.
const KEY_LIFETIME: SignedDuration = SignedDuration::from_mins(24 * 60 - 10);
const REPLAY_WINDOW: SignedDuration = SignedDuration::from_hours(24);
/// Far past the longest approval and all the read-backs.
const ABANDONED_AFTER: SignedDuration = SignedDuration::from_hours(30 * 24);

/// What the journal holds about one intent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Entry {
    /// The version of the file's format.
    pub format: u32,
    /// The name to [`forget`](super::Journal::forget) it by.
    pub id: String,
    /// The service, as [`BaseUrl::canonical`] writes it.
    pub base_url: String,
    /// The agent.
    pub agent_did: String,
    /// The request as it was first made, with its key.
    pub request: ToolRequest,
    /// When it was first made.
    pub asked_at: Timestamp,
    /// The attempts, from any process, that have begun and have had no answer.
    pub unanswered: u32,
    /// Its execution, once the API has named it.
    pub execution_id: Option<String>,
    /// The state last seen.
    pub state: Option<ExecutionState>,
    /// When its success or rejection was first reported.
    pub ended_at: Option<Timestamp>,
    /// When a fresh request for the same intent took its place.
    pub replaced_at: Option<Timestamp>,
    /// The entry whose place it took.
    pub replaces: Option<String>,
}

impl Entry {
    pub(super) fn new(
        base_url: &BaseUrl,
        agent_did: &str,
        request: &ToolRequest,
        now: Timestamp,
    ) -> Self {
        let base_url = base_url.canonical();
        let arguments = normalize_arguments(request.tool(), request.arguments());
        let intent =
            digest::canonical_json(&json!([base_url, agent_did, request.tool(), arguments]));
        Self {
            format: FORMAT,
            id: file_stem(&intent),
            base_url,
            agent_did: agent_did.to_owned(),
            request: request.clone(),
            asked_at: now,
            unanswered: 0,
            execution_id: None,
            state: None,
            ended_at: None,
            replaced_at: None,
            replaces: None,
        }
    }

    /// How much longer its key is sure to name the same execution.
    pub(super) fn key_time_left(&self, now: Timestamp) -> Option<Duration> {
        (KEY_LIFETIME - now.duration_since(self.asked_at)).try_into().ok()
    }

    pub(super) fn replay_is_over(&self, now: Timestamp) -> bool {
        self.ended_at.is_some_and(|ended| now.duration_since(ended) >= REPLAY_WINDOW)
    }

    /// An entry that may stand for an unaccounted write stays until a person forgets it.
    pub(super) fn is_obsolete(&self, now: Timestamp) -> bool {
        let is_accounted_for =
            self.execution_id.is_some() && self.state != Some(ExecutionState::Unknown);
        let since = self.replaced_at.unwrap_or(self.asked_at);
        self.replay_is_over(now) || is_accounted_for && now.duration_since(since) >= ABANDONED_AFTER
    }

    /// Takes in an outcome that a caller is being told. False if that ends the intent.
    pub(super) fn report(&mut self, execution: &Execution, now: Timestamp) -> bool {
        // A slower process may report an older state.
        if self.ended_at.is_some() {
            return true;
        }
        self.state = Some(execution.state.clone());
        let is_replayed = execution.state == ExecutionState::Succeeded
            || execution.state_reason == StateReason::ApprovalRejected;
        self.ended_at = is_replayed.then_some(now);
        is_replayed || !execution.state.is_final()
    }
}

/// 128 bits of a hash in hex, which any file system takes and none folds.
pub(super) fn file_stem(bytes: &[u8]) -> String {
    let hash = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes);
    hash.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}
