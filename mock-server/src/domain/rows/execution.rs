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
    pub requisition: String,
    pub purpose: Option<String>,
    pub mandate_hint: Option<String>,
    pub session_mandates: Option<Vec<String>>,
    pub connector_id: String,
    /// Its session's. The receipt is signed as the issuer that the agent expects there.
    pub alias_origin: Option<Box<str>>,
    /// What `verdict` rests on. `None` if there is no such record.
    pub reading: Option<RecordSnapshot>,
    /// The decision on the request, or on the approval that replaced its first one.
    pub verdict: Verdict,
    pub decision_event_id: String,
    pub decided_at: Timestamp,
    /// The earlier decisions, whose cards were replaced. Oldest first.
    #[serde(default)]
    pub replaced: Vec<Assessment>,
    /// The decision before the write, if that was not the same again.
    pub before_the_write: Option<Box<Assessment>>,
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

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ApprovalRow {
    pub consent_id: String,
    pub digest: String,
    pub approver: String,
    pub mfa_required: bool,
    pub expires_at: Timestamp,
    pub decided_at: Option<Timestamp>,
    pub approved: bool,
    pub comment: Option<String>,
}

/// A reading and the verdict on it, apart from those that the execution shows.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Assessment {
    pub at: Timestamp,
    pub reading: Option<RecordSnapshot>,
    pub verdict: Verdict,
    /// The card that it raised.
    pub consent_id: Option<String>,
}

/// A state, with what only that state has.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Phase {
    Denied { reason: StateReason, detail: String },
    AwaitingApproval { expires_at: Timestamp },
    Authorized { since: Timestamp, due: Timestamp },
    Executing { attempt: Dispatch, due: Timestamp },
    Unknown { attempt: Dispatch, next_at: Option<Timestamp> },
    Settled { attempt: Dispatch, state: ExecutionState, ending: SettledBy },
}

/// The one write, and what has been heard of it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Dispatch {
    pub event_id: String,
    pub mandate_id: String,
    pub pom_digest: String,
    /// What the second decision rested on.
    pub reading: RecordSnapshot,
    /// The target's change log has the write, whatever the record shows since.
    pub is_logged: bool,
    pub dispatched_at: Timestamp,
    pub answer: WriteAnswer,
    pub read_backs: Vec<(Timestamp, ReadBack)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum SettledBy {
    ReadBack { receipt: Box<str> },
    NotAttempted,
    Operator(Box<Resolution>),
}

impl Phase {
    /// When it next changes by itself.
    pub fn due(&self) -> Option<Timestamp> {
        match self {
            Self::AwaitingApproval { expires_at: due }
            | Self::Authorized { due, .. }
            | Self::Executing { due, .. } => Some(*due),
            Self::Unknown { next_at, .. } => *next_at,
            Self::Denied { .. } | Self::Settled { .. } => None,
        }
    }

    pub fn attempt(&self) -> Option<&Dispatch> {
        match self {
            Self::Executing { attempt, .. }
            | Self::Unknown { attempt, .. }
            | Self::Settled { attempt, .. } => Some(attempt),
            _ => None,
        }
    }
}

impl Dispatch {
    /// Whether the target's answer and the first read-back agreed, so that it was never `UNKNOWN`.
    pub fn was_never_in_doubt(&self) -> bool {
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
            Phase::Settled { attempt, .. } if !attempt.was_never_in_doubt() => {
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

    /// The returnable fields of the record once a read-back has found it released.
    pub fn release_result(&self) -> Value {
        json!({ REQUISITION_ARGUMENT: self.requisition, "release_state": "RELEASED" })
    }
}
