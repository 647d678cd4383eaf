//! Extracts the facts from an item of the tenant's list of executions, so that they can be compared
//! with the trail.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::Value;

use super::facts::{
    ApprovalFacts, DecisionFacts, DispatchFacts, ExecutionFacts, RecordSnapshot, record_of, text_of,
};
use super::finding::Finding;
use crate::digest;
use crate::model::{Execution, ExecutionState, REQUISITION_ARGUMENT};

/// What the tenant's list states about one execution.
#[derive(Clone, Debug)]
pub(crate) struct ListedExecution {
    pub facts: Arc<ExecutionFacts>,
    /// The record that the request's arguments name.
    pub asked_record: Option<String>,
    pub created_at: Option<Timestamp>,
    pub updated_at: Option<Timestamp>,
    /// A problem that the item shows by itself, without any other evidence.
    pub problem: Option<Box<Finding>>,
}

impl ListedExecution {
    pub fn from_execution(execution: &Execution) -> Self {
        let detail = |name: &str| execution.extra.get(name).unwrap_or(&Value::Null);
        let decision = DecisionFacts {
            event_id: execution.decision.event_id.clone(),
            request_digest: execution.request_digest.clone(),
            outcome: execution.decision.outcome.clone(),
            reason: Some(execution.decision.reason.clone()),
            mandate_id: execution.decision.mandate_id.clone(),
            agent: text_of(&detail("agent")["did"]),
            record: record_of(&detail("record")["id"]),
            snapshot: RecordSnapshot::from_json(&detail("record")["version"], detail("facts")),
        };
        let approval = execution.approval.as_ref().map(|approval| ApprovalFacts {
            consent_id: approval.consent_id.clone(),
            digest: approval.digest.clone(),
            decided_by: text_of(&detail("approver")["decided_by"]),
            is_approved: approval.approved_at.is_some(),
            comment: text_of(&detail("approver")["comment"]),
        });
        let dispatch = execution.extra.get("dispatch").filter(|dispatch| dispatch.is_object());
        let dispatch = dispatch.map(|dispatch| DispatchFacts {
            event_id: text_of(&dispatch["event_id"]),
            mandate_id: text_of(&dispatch["mandate_id"]),
            snapshot: RecordSnapshot::from_json(&dispatch["record_version"], &dispatch["facts"]),
        });
        let mut facts = ExecutionFacts {
            state: execution.state.clone(),
            state_reason: None,
            decision: Some(decision),
            approval: approval.map(Box::new),
            dispatch,
            receipt: execution.receipt.as_ref().map(|token| digest::hash(token.as_bytes())),
        };
        if execution.state.is_final() && !execution.promises_receipt() {
            facts.state_reason = Some(execution.state_reason.clone());
        }
        Self {
            facts: Arc::new(facts),
            asked_record: record_of(&detail("arguments")[REQUISITION_ARGUMENT]),
            created_at: execution.created_at.timestamp(),
            updated_at: execution.updated_at.timestamp(),
            problem: check_without_receipt(execution).map(Box::new),
        }
    }
}

/// Checks an execution that has no receipt. Returns a finding if its state requires a receipt, or
/// if it has a result although it did not succeed.
fn check_without_receipt(execution: &Execution) -> Option<Finding> {
    if execution.receipt.is_some() {
        return None;
    }
    if execution.promises_receipt() {
        return Some(Finding::NoReceipt { state: execution.state.clone(), reason: None });
    }
    if execution.result.is_some() && execution.state != ExecutionState::Succeeded {
        return Some(Finding::Contradicted("it has a result, and did not succeed".to_owned()));
    }
    None
}
