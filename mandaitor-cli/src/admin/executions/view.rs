//! Formats an execution for an administrator, as a table row or as a list of details.

use mandaitor_sdk::internal::plain;
use mandaitor_sdk::model::{
    ExecutionDetails, ExecutionState, Money, REQUISITION_ARGUMENT, TenantExecution,
};
use serde::Deserialize;
use serde_json::Value;

use crate::execution_text::state_and_reason;
use crate::ui::{self, Details, known};

pub const HEADINGS: &[&str] =
    &["TIME", "EXECUTION", "RECORD", "AMOUNT", "STATE", "REASON", "AGENT"];

pub fn cells(TenantExecution { execution, details, .. }: &TenantExecution) -> Vec<String> {
    vec![
        known(ui::time(Some(&execution.created_at))),
        execution.execution_id.clone(),
        known(record(details)),
        known(amount(details)),
        execution.state.to_string(),
        execution.state_reason.to_string(),
        known(agent(details)),
    ]
}

/// Returns the details that a person needs to find the write in the target system.
pub fn write_details(TenantExecution { execution, details, .. }: &TenantExecution) -> Details {
    let mut rows = Details::default();
    rows.fact("Execution", Some(&execution.execution_id));
    rows.fact("State", Some(state_and_reason(execution)));
    rows.fact("Record", record(details));
    rows.fact("Amount", amount(details));
    rows.detail("Plant", fact(details, "plant").map(plain));
    rows.detail("Dispatched", field_of(&details.dispatch, "dispatched_at").map(plain));
    let answer = field_of(&details.target, "answer").or(details.target.as_ref()).map(plain);
    if execution.state == ExecutionState::Unknown {
        rows.fact("Target's answer", answer);
    } else {
        rows.detail("Target's answer", answer);
    }
    if let Some(read_backs) = &details.reconciliation {
        rows.fact("Read-backs", Some(read_backs.read_backs));
        rows.detail("Next read-back", ui::time(read_backs.next_at.as_ref()));
    }
    rows
}

/// Returns everything that `executions show` prints.
pub fn details(found: &TenantExecution) -> Details {
    let TenantExecution { execution, details, .. } = found;
    let mut rows = write_details(found);
    rows.fact("Asked", ui::time(Some(&execution.created_at)));
    rows.fact("Agent", agent(details));
    rows.fact("Tool", Some(&execution.tool.id));
    rows.fact("Decision", Some(&execution.decision.reason));
    rows.detail("Mandate", execution.decision.mandate_id.as_ref());
    if let Some(approval) = &execution.approval {
        let approver = details.approver.clone().unwrap_or_default();
        rows.fact("Approver", approver.subject_id);
        rows.detail("Approved", ui::time(approval.approved_at.as_ref()));
        rows.detail("Decided by", approver.decided_by);
        rows.quote("Comment", approver.comment.as_ref());
        if execution.state == ExecutionState::AwaitingApproval {
            rows.fact("Approval expires", ui::time(Some(&approval.expires_at)));
        }
    }
    if let Some(resolution) = &details.resolution {
        rows.fact("Resolved by", resolution.resolved_by.as_ref());
        rows.quote("Evidence", Some(&ui::known(resolution.evidence.as_ref())));
        rows.detail("Target's reference", resolution.transaction_ref.as_ref());
    }
    let unchecked = "present, and not checked here: pipe --json into `mandaitor verify`";
    rows.detail("Receipt", execution.receipt.is_some().then_some(unchecked));
    rows.detail("Agent's own words", details.purpose.as_ref());
    rows.others("Also", &details.extra);
    rows
}

/// Returns the record's id. If the service never read the record, the id comes from the request's
/// arguments.
pub fn record(details: &ExecutionDetails) -> Option<&str> {
    let read = details.record.as_ref().and_then(|record| record.id.as_deref());
    read.or_else(|| field_of(&details.arguments, REQUISITION_ARGUMENT)?.as_str())
}

/// Returns whether the service reports that the target system acknowledged the write.
pub fn was_acknowledged(details: &ExecutionDetails) -> bool {
    field_of(&details.target, "answer").is_some_and(|answer| answer == "APPLIED")
}

fn amount(details: &ExecutionDetails) -> Option<Money> {
    Money::deserialize(fact(details, "amount")?).ok()
}

/// Returns a fact about the record, such as its amount. The value at the time of the write is
/// preferred to the one at the decision, because the record can change in between.
fn fact<'a>(details: &'a ExecutionDetails, name: &str) -> Option<&'a Value> {
    field_of(&details.dispatch, "facts")
        .and_then(|facts| facts.get(name))
        .or(field_of(&details.facts, name))
}

fn agent(details: &ExecutionDetails) -> Option<&String> {
    let agent = details.agent.as_ref()?;
    agent.name.as_ref().or(agent.did.as_ref())
}

fn field_of<'a>(object: &'a Option<Value>, field: &str) -> Option<&'a Value> {
    object.as_ref()?.get(field)
}
