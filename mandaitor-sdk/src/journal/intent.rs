//! What the journal stores about one intent: its attempts, and what became of each.
//!
//! These types are serialized, so their field and variant names must not change. This is format 3.
//! Format 2 lacks the fields that have a serde default, so it is read without conversion.

use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::subscription::{Lease, Subscription};
use crate::model::{
    Execution, ExecutionState, StateReason, ToolRequest, large_integer_digits, normalize_arguments,
};
use crate::{JournalError, digest};

pub(super) const FORMAT: u32 = 3;

/// One operation that one agent wants done on one record, with every attempt to have it done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Intent {
    pub format: u32,
    pub id: String,
    /// A new random value at each write, so that no version repeats even after the intent is
    /// forgotten. It is empty while the intent is not stored.
    pub version: String,
    pub base_url: String,
    pub agent_did: String,
    /// Oldest first.
    pub attempts: Vec<Attempt>,
    /// The keys whose outcomes a worker delivers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subscriptions: Vec<Subscription>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lease: Option<Lease>,
}

/// One idempotency key of an intent, and what became of it.
///
/// An attempt is stored only while it has an execution or a send in doubt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    /// The request that made the execution, or else the latest one sent. It carries the key.
    pub request: ToolRequest,
    pub asked_at: Timestamp,
    /// A person started this attempt regardless of the earlier ones, as with `execute_afresh`.
    pub is_override: bool,
    #[serde(rename = "standing")]
    pub acceptance: Acceptance,
    /// The own keys of callers who joined this attempt instead of sending under those keys.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub joined_keys: Vec<String>,
    /// Two different requests were sent under the key, and the API refused one as a conflict.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub had_conflict: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub superseded: Option<Superseded>,
}

/// Whether the API is known to have accepted an attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Acceptance {
    /// Each distinct request that was sent under the key and may have been accepted. There are
    /// several if a caller has corrected the request, for example its purpose.
    InDoubt(Vec<SentRequest>),
    /// The API has accepted the attempt, and made this execution.
    Taken(Box<AcceptedExecution>),
}

/// Records that an attempt in doubt was closed because another attempt succeeded or was rejected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Superseded {
    pub by_key: String,
    pub at: Timestamp,
}

/// One distinct request that was sent under an attempt's key, with its sends that are in doubt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SentRequest {
    pub request: ToolRequest,
    /// Oldest first.
    pub sends: Vec<SendRecord>,
    /// The API has answered that the key belongs to a different request.
    pub conflicts: bool,
}

/// One send of a request, which is recorded before the request leaves.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SendRecord {
    /// The sender removes the record by this id if the API refuses the send. A record without an id
    /// cannot be removed, and stays in doubt.
    pub id: Option<String>,
    pub at: TwoClockTime,
}

/// A time by this machine's clock and, if known, by the service's. Either clock may be wrong.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TwoClockTime {
    pub local: Timestamp,
    pub service: Option<Timestamp>,
}

/// What the journal knows of the execution that the API made for an attempt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct AcceptedExecution {
    pub execution_id: String,
    /// The state last seen. It is separate from `execution`, which format 1 did not keep.
    pub state: Option<ExecutionState>,
    pub execution: Option<Execution>,
    /// The state is final, and its receipt has been verified if it needs one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_verified: bool,
    /// Set once a caller has been given the final outcome, which closes the attempt.
    pub ending: Option<ReportedOutcome>,
}

/// Records that a caller has been given an attempt's final outcome.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ReportedOutcome {
    pub reported_at: Timestamp,
    /// The outcome is a success or a person's rejection, so later requests have it replayed.
    pub is_replayed: bool,
}

/// Returns the `format` field of any JSON that a journal stores. Fails if the field cannot be read,
/// or if the format is newer than this release's. `path` is only for the error.
pub(super) fn parse_format(json: &[u8], path: &Path) -> Result<u32, JournalError> {
    #[derive(Deserialize)]
    struct FormatField {
        format: u32,
    }
    match serde_json::from_slice(json) {
        Ok(FormatField { format: format @ ..=FORMAT }) => Ok(format),
        Ok(FormatField { format }) => {
            Err(JournalError::NewerFormat { path: path.to_owned(), format })
        }
        Err(_) => Err(JournalError::Damaged { path: path.to_owned() }),
    }
}

impl Intent {
    /// Parses the JSON that is stored under `id`. `path` is only for the error.
    pub fn parse(id: &str, json: &[u8], path: &Path) -> Result<Self, JournalError> {
        match serde_json::from_slice::<Self>(json) {
            Ok(intent) if intent.id == id && intent.format <= FORMAT => Ok(intent),
            _ => {
                // A newer format has its own error, and must not be reported as damage.
                parse_format(json, path)?;
                Err(JournalError::Damaged { path: path.to_owned() })
            }
        }
    }

    /// Returns the intent of `request`, with no attempts. Its id depends only on the base URL, the
    /// agent, the tool and the normalized arguments.
    pub fn new(base_url: &str, agent_did: &str, request: &ToolRequest) -> Self {
        let mut intent = Self::with_format_2_id(base_url, agent_did, request);
        // Canonical JSON rounds an integer above 2^53, which would give two records one id.
        let integers = large_integer_digits(request.arguments());
        if !integers.is_empty() {
            intent.id = digest::short_hex(format!("{} {integers}", intent.id).as_bytes());
        }
        intent
    }

    /// Works like [`new`](Self::new), but uses the id of format 2, which differs only if an
    /// argument has an integer above 2^53.
    pub fn with_format_2_id(base_url: &str, agent_did: &str, request: &ToolRequest) -> Self {
        let arguments = normalize_arguments(request.tool(), request.arguments());
        let identity = json!([base_url, agent_did, request.tool(), arguments]);
        Self::empty(&digest::short_hex(&digest::canonical_json(&identity)), base_url, agent_did)
    }

    pub fn empty(id: &str, base_url: &str, agent_did: &str) -> Self {
        Self {
            format: FORMAT,
            id: id.to_owned(),
            version: String::new(),
            base_url: base_url.to_owned(),
            agent_did: agent_did.to_owned(),
            attempts: Vec::new(),
            subscriptions: Vec::new(),
            lease: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.attempts.is_empty() && self.subscriptions.is_empty()
    }

    /// Returns when each closed attempt was closed, and when each subscription was last
    /// acknowledged. Pruning counts from these times.
    pub fn closing_times(&self) -> impl Iterator<Item = Timestamp> {
        let acknowledged = self.subscriptions.iter().filter_map(|it| it.acknowledged.as_ref());
        let attempts = self.attempts.iter().filter_map(Attempt::closed_at);
        attempts.chain(acknowledged.map(|acknowledged| acknowledged.at))
    }

    pub fn subscription(&self, key: &str) -> Option<&Subscription> {
        self.subscriptions.iter().find(|subscription| subscription.key() == key)
    }

    pub fn subscription_mut(&mut self, key: &str) -> Option<&mut Subscription> {
        self.subscriptions.iter_mut().find(|subscription| subscription.key() == key)
    }

    pub fn attempt(&self, key: &str) -> Option<&Attempt> {
        self.attempts.iter().find(|attempt| attempt.key() == key)
    }

    pub fn attempt_mut(&mut self, key: &str) -> Option<&mut Attempt> {
        self.attempts.iter_mut().find(|attempt| attempt.key() == key)
    }

    /// Returns the attempt that was sent under `key`, or that a caller with this key has joined.
    pub fn attempt_known_by(&self, key: &str) -> Option<&Attempt> {
        self.attempts.iter().find(|attempt| attempt.keys().any(|known| known == key))
    }

    pub fn attempt_with_execution(&self, execution_id: &str) -> Option<&Attempt> {
        self.attempts.iter().find(|attempt| attempt.execution_id() == Some(execution_id))
    }

    pub fn execution_ids(&self) -> impl Iterator<Item = &str> {
        self.attempts.iter().filter_map(Attempt::execution_id)
    }

    /// Returns the id under which users see, and forget, the attempt with this key.
    pub fn entry_id(&self, key: &str) -> String {
        digest::short_hex(format!("{} {key}", self.id).as_bytes())
    }
}

impl Attempt {
    pub fn new(request: ToolRequest, asked_at: Timestamp, acceptance: Acceptance) -> Self {
        Self {
            request,
            asked_at,
            is_override: false,
            acceptance,
            joined_keys: Vec::new(),
            had_conflict: false,
            superseded: None,
        }
    }

    pub fn key(&self) -> &str {
        self.request.key()
    }

    /// Returns the attempt's key, followed by the own keys that joined it.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.key()).chain(self.joined_keys.iter().map(String::as_str))
    }

    pub fn is_open(&self) -> bool {
        self.reported_outcome().is_none() && self.superseded.is_none()
    }

    pub fn is_in_doubt(&self) -> bool {
        self.accepted().is_none() && self.superseded.is_none()
    }

    /// Whether the execution is known to have ended, even if no caller has been given the outcome.
    pub fn has_ended(&self) -> bool {
        self.accepted().is_some_and(|accepted| accepted.is_verified || accepted.ending.is_some())
    }

    /// Whether the attempt ended in a success or a person's rejection, which also answers later
    /// requests for the intent.
    pub fn is_conclusive(&self) -> bool {
        match (self.reported_outcome(), self.execution()) {
            (Some(ending), _) => ending.is_replayed,
            (None, Some(execution)) => self.has_ended() && is_conclusive(execution),
            (None, None) => false,
        }
    }

    /// Whether the execution was denied for any reason but a person's rejection.
    pub fn is_denied_by_rule(&self) -> bool {
        let is_by_rule = self.execution().is_some_and(|execution| !is_conclusive(execution));
        self.state() == Some(&ExecutionState::Denied) && is_by_rule
    }

    pub fn accepted(&self) -> Option<&AcceptedExecution> {
        match &self.acceptance {
            Acceptance::Taken(accepted) => Some(accepted),
            Acceptance::InDoubt(_) => None,
        }
    }

    pub fn execution_id(&self) -> Option<&str> {
        Some(&self.accepted()?.execution_id)
    }

    pub fn execution(&self) -> Option<&Execution> {
        self.accepted()?.execution.as_ref()
    }

    pub fn state(&self) -> Option<&ExecutionState> {
        self.accepted()?.state.as_ref()
    }

    pub fn reported_outcome(&self) -> Option<ReportedOutcome> {
        self.accepted()?.ending
    }

    pub fn sends_in_doubt(&self) -> impl Iterator<Item = &SendRecord> {
        let sent_requests = match &self.acceptance {
            Acceptance::InDoubt(sent_requests) => sent_requests.as_slice(),
            Acceptance::Taken(_) => &[],
        };
        sent_requests.iter().flat_map(|sent_request| &sent_request.sends)
    }

    /// Returns when the attempt closed. It uses the later of the local time and the service's, so
    /// that a slow clock does not shorten the history.
    pub fn closed_at(&self) -> Option<Timestamp> {
        if let Some(superseded) = &self.superseded {
            return Some(superseded.at);
        }
        let reported_at = self.reported_outcome()?.reported_at;
        let ended_at = self.execution().and_then(|execution| execution.updated_at.timestamp());
        Some(reported_at.max(ended_at.unwrap_or(reported_at)))
    }
}

/// Whether the execution succeeded or was rejected by a person.
pub(super) fn is_conclusive(execution: &Execution) -> bool {
    execution.state == ExecutionState::Succeeded
        || execution.state_reason == StateReason::ApprovalRejected
}
