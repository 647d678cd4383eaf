//! The facts that both the trail and the tenant's list state about an execution.
//!
//! Both sources are converted to these types so that they can be compared. Neither is signed.

use serde::Deserialize;
use serde_json::Value;

use crate::digest::Hash;
use crate::model::{DecisionOutcome, ExecutionState, Money, StateReason, normalize_requisition};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ExecutionFacts {
    pub state: ExecutionState,
    /// Why the execution was denied, or why its outcome has no receipt.
    pub state_reason: Option<StateReason>,
    /// The latest decision. An execution is decided again if its record changes after an approval
    /// was requested.
    pub decision: Option<DecisionFacts>,
    /// The latest approval that was requested.
    pub approval: Option<Box<ApprovalFacts>>,
    pub dispatch: Option<DispatchFacts>,
    /// The hash of the token that the source presents as the receipt.
    pub receipt: Option<Hash>,
}

/// Mandaitor's decision to allow a request, to deny it, or to require an approval.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DecisionFacts {
    pub event_id: String,
    pub request_digest: String,
    pub outcome: DecisionOutcome,
    /// The reason, as text.
    pub reason: Option<String>,
    pub mandate_id: Option<String>,
    pub agent: Option<String>,
    pub record: Option<String>,
    pub snapshot: RecordSnapshot,
}

/// A consent request, and the answer to it if there is one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ApprovalFacts {
    pub consent_id: String,
    pub digest: String,
    /// The person who approved or rejected.
    pub decided_by: Option<String>,
    pub is_approved: bool,
    pub comment: Option<String>,
}

/// The sending of the write to SAP.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct DispatchFacts {
    pub event_id: Option<String>,
    pub mandate_id: Option<String>,
    pub snapshot: RecordSnapshot,
}

/// What Mandaitor read from the record in SAP, at a decision or at the dispatch.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RecordSnapshot {
    pub version: Option<String>,
    pub amount: Option<Money>,
    pub plant: Option<String>,
}

impl ExecutionFacts {
    /// Returns facts that consist of the state alone.
    pub fn in_state(state: ExecutionState) -> Self {
        Self {
            state,
            state_reason: None,
            decision: None,
            approval: None,
            dispatch: None,
            receipt: None,
        }
    }

    /// Returns the person who approved. A person who rejected is not returned.
    pub fn approved_by(&self) -> Option<&str> {
        match &self.approval {
            Some(approval) if approval.is_approved => approval.decided_by.as_deref(),
            _ => None,
        }
    }

    /// Whether the state says that a write was sent to SAP, and is no longer in flight.
    pub fn shows_a_write(&self) -> bool {
        match self.state {
            ExecutionState::Failed => self.state_reason != Some(StateReason::NotAttempted),
            ExecutionState::Succeeded | ExecutionState::Unknown => true,
            _ => false,
        }
    }
}

impl RecordSnapshot {
    pub fn from_json(version: &Value, facts: &Value) -> Self {
        Self {
            version: text_of(version),
            amount: Money::deserialize(&facts["amount"]).ok(),
            plant: text_of(&facts["plant"]),
        }
    }
}

/// Returns a JSON string or number as text, because an id may be written as either.
pub(super) fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// Returns a record's id, without leading zeros if it is a requisition number.
pub(super) fn record_of(value: &Value) -> Option<String> {
    let id = text_of(value)?;
    Some(normalize_requisition(&id).unwrap_or(&id).to_owned())
}
