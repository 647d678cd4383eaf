//! The stored form of an execution, and the state and reason that the API derives from it.

use jiff::Timestamp;
use mandaitor_sdk::model::{ExecutionState, REQUISITION_ARGUMENT, Resolution, StateReason};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::domain::decision::Verdict;
use crate::sandbox::{ReadBack, RecordSnapshot, WriteAnswer};
use crate::store::Row;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ExecutionRow {
    pub execution_id: String,
    pub agent_id: String,
    pub agent_did: String,
    pub idempotency_key: String,
    pub request_digest: String,
    /// The requisition's number, normalized.
    pub requisition: String,
    pub purpose: Option<String>,
    /// The mandate that the request named, if any.
    pub mandate_hint: Option<String>,
    /// The mandates that the agent's session was limited to, if it was limited.
    pub session_mandates: Option<Vec<String>>,
    pub connector_id: String,
    /// The session's `alias_origin`. The receipt names the issuer at that address, which is the
    /// issuer that the agent expects.
    pub alias_origin: Option<Box<str>>,
    /// The record as it was read for `verdict`. `None` if there is no such record.
    pub reading: Option<RecordSnapshot>,
    /// The decision on the request, or the later decision that replaced it when an approver
    /// answered an outdated card.
    pub verdict: Verdict,
    pub decision_event_id: String,
    pub decided_at: Timestamp,
    /// The earlier decisions, whose cards were replaced. Oldest first.
    #[serde(default)]
    pub replaced: Vec<Assessment>,
    /// The decision just before the write, kept only if its reading or verdict differed from those
    /// above.
    pub before_the_write: Option<Box<Assessment>>,
    /// The latest approval, if one was raised.
    pub approval: Option<Box<ApprovalRow>>,
    pub phase: Phase,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

impl Row for ExecutionRow {
    fn id(&self) -> Option<&str> {
        Some(&self.execution_id)
    }
}

/// An execution's approval. The approver sees it as the consent request `consent_id`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ApprovalRow {
    pub consent_id: String,
    /// The card's digest, which the approver must send back to approve. `Tenant::approval_digest`
    /// lists what it covers.
    pub digest: String,
    /// The subject id of the only person who may decide.
    pub approver: String,
    pub mfa_required: bool,
    pub expires_at: Timestamp,
    pub decided_at: Option<Timestamp>,
    pub approved: bool,
    pub comment: Option<String>,
}

/// A reading of the record and the verdict on it, kept for the execution's history.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Assessment {
    pub at: Timestamp,
    pub reading: Option<RecordSnapshot>,
    pub verdict: Verdict,
    /// The consent request that this verdict raised, if any.
    pub consent_id: Option<String>,
}

/// An execution's state, together with the data that exists only in that state.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Phase {
    /// The execution was denied, and nothing was written.
    Denied { reason: StateReason, detail: String },
    /// The execution waits for its approver.
    AwaitingApproval { expires_at: Timestamp },
    /// The write was allowed or approved at `since`, and will be dispatched at `due`.
    Authorized { since: Timestamp, due: Timestamp },
    /// The write was dispatched, and the first read-back follows at `due`.
    Executing { attempt: Dispatch, due: Timestamp },
    /// No read-back has shown the outcome yet. `next_at` is `None` after the last scheduled one.
    Unknown { attempt: Dispatch, next_at: Option<Timestamp> },
    /// The write ended in `state`, which is `SUCCEEDED` or `FAILED`.
    Settled { attempt: Dispatch, state: ExecutionState, ending: SettledBy },
}

/// An execution's one write, and what is known about its outcome.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Dispatch {
    /// The id of the `EXECUTION_DISPATCHED` event.
    pub event_id: String,
    pub mandate_id: String,
    /// The digest of the Proof-of-Mandate that was signed for the write.
    pub pom_digest: String,
    /// The record as it was read just before the write.
    pub reading: RecordSnapshot,
    /// Whether the target applied the write, as its change log would show even if the record has
    /// changed since.
    pub is_logged: bool,
    pub dispatched_at: Timestamp,
    pub answer: WriteAnswer,
    pub read_backs: Vec<(Timestamp, ReadBack)>,
}

/// How the outcome of a write was established.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum SettledBy {
    /// A read-back showed the outcome. Only this case has a receipt.
    ReadBack { receipt: Box<str> },
    /// The write was never sent.
    NotAttempted,
    /// A person declared the outcome.
    Operator(Box<Resolution>),
}

impl Phase {
    /// Returns when the phase next changes by itself, if it ever does.
    pub fn due(&self) -> Option<Timestamp> {
        match self {
            Self::AwaitingApproval { expires_at: due }
            | Self::Authorized { due, .. }
            | Self::Executing { due, .. } => Some(*due),
            Self::Unknown { next_at, .. } => *next_at,
            Self::Denied { .. } | Self::Settled { .. } => None,
        }
    }

    /// Returns the write, if it has been dispatched.
    pub fn dispatch(&self) -> Option<&Dispatch> {
        match self {
            Self::Executing { attempt, .. }
            | Self::Unknown { attempt, .. }
            | Self::Settled { attempt, .. } => Some(attempt),
            _ => None,
        }
    }
}

impl Dispatch {
    /// Returns whether the first read-back confirmed the target's answer, or there has been no
    /// read-back. For a write that timed out, this is false even if the first read-back settles it.
    pub fn needed_no_reconciliation(&self) -> bool {
        matches!(
            (self.answer, self.read_backs.as_slice()),
            (WriteAnswer::Applied, [(_, ReadBack::Present { .. })])
                | (WriteAnswer::Refused, [(_, ReadBack::Absent { .. })])
                | (_, [])
        )
    }
}

impl ExecutionRow {
    pub fn state(&self) -> ExecutionState {
        match &self.phase {
            Phase::Denied { .. } => ExecutionState::Denied,
            Phase::AwaitingApproval { .. } => ExecutionState::AwaitingApproval,
            Phase::Authorized { .. } => ExecutionState::AuthorizedNotExecuted,
            Phase::Executing { .. } => ExecutionState::Executing,
            Phase::Unknown { .. } => ExecutionState::Unknown,
            Phase::Settled { state, .. } => state.clone(),
        }
    }

    pub fn state_reason(&self) -> StateReason {
        match &self.phase {
            Phase::Denied { reason, .. } => reason.clone(),
            Phase::AwaitingApproval { .. } => StateReason::ApprovalRequired,
            Phase::Authorized { .. } if self.approval.is_some() => StateReason::Approved,
            Phase::Authorized { .. } => StateReason::Allowed,
            Phase::Executing { .. } => StateReason::Dispatched,
            Phase::Unknown { attempt, .. } => match attempt.answer {
                WriteAnswer::TimedOut => StateReason::TargetTimeout,
                WriteAnswer::Lost | WriteAnswer::Unavailable => StateReason::TransportError,
                _ => StateReason::ReadBackInconclusive,
            },
            Phase::Settled { ending: SettledBy::NotAttempted, .. } => StateReason::NotAttempted,
            Phase::Settled { ending: SettledBy::Operator(_), .. } => {
                StateReason::ResolvedByOperator
            }
            Phase::Settled { attempt, .. } if !attempt.needed_no_reconciliation() => {
                StateReason::ResolvedByReadBack
            }
            Phase::Settled { state: ExecutionState::Succeeded, .. } => StateReason::Confirmed,
            Phase::Settled { .. } => StateReason::TargetRefused,
        }
    }

    pub fn receipt(&self) -> Option<&str> {
        match &self.phase {
            Phase::Settled { ending: SettledBy::ReadBack { receipt }, .. } => Some(receipt),
            _ => None,
        }
    }

    /// Returns the `result` of a successful release: the fields that the tool may return.
    pub fn release_result(&self) -> Value {
        json!({ REQUISITION_ARGUMENT: self.requisition, "release_state": "RELEASED" })
    }
}
