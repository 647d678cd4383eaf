//! Formats an execution for an administrator, as a table row or as a list of details.

use mandaitor_sdk::internal::format_value;
use mandaitor_sdk::model::{
    ExecutionDetails, ExecutionState, Money, REQUISITION_ARGUMENT, TenantExecution,
};
use serde::Deserialize;
use serde_json::Value;

use crate::execution_text::state_and_reason;
use crate::ui::{self, Details, or_not_known};

pub const HEADINGS: &[&str] =
    &["TIME", "EXECUTION", "RECORD", "AMOUNT", "STATE", "REASON", "AGENT"];

pub fn cells(TenantExecution { execution, details, .. }: &TenantExecution) -> Vec<String> {
    vec![
        or_not_known(ui::time(Some(&execution.created_at))),
        execution.execution_id.clone(),
        or_not_known(record(details)),
        or_not_known(amount(details)),
        execution.state.to_string(),
        execution.state_reason.to_string(),
        or_not_known(agent(details)),
    ]
}

/// Returns the details that a person needs to find the write in the target system.
pub fn details_of_write(TenantExecution { execution, details, .. }: &TenantExecution) -> Details {
    let mut rows = Details::default();
    rows.add("Execution", Some(&execution.execution_id));
    rows.add("State", Some(state_and_reason(execution)));
    rows.add("Record", record(details));
    rows.add("Amount", amount(details));
    rows.add_if_present("Plant", fact(details, "plant").map(format_value));
    rows.add_if_present(
        "Dispatched",
        field_of(&details.dispatch, "dispatched_at").map(format_value),
    );
    let answer = field_of(&details.target, "answer").or(details.target.as_ref()).map(format_value);
    if execution.state == ExecutionState::Unknown {
        rows.add("Target's answer", answer);
    } else {
        rows.add_if_present("Target's answer", answer);
    }
    if let Some(read_backs) = &details.reconciliation {
        rows.add("Read-backs", Some(read_backs.read_backs));
        rows.add_if_present("Next read-back", ui::time(read_backs.next_at.as_ref()));
    }
    rows
}

/// Returns everything that `executions show` prints.
pub fn details(found: &TenantExecution) -> Details {
    let TenantExecution { execution, details, .. } = found;
    let mut rows = details_of_write(found);
    rows.add("Asked", ui::time(Some(&execution.created_at)));
    rows.add("Agent", agent(details));
    rows.add("Tool", Some(&execution.tool.id));
    rows.add("Decision", Some(&execution.decision.reason));
    rows.add_if_present("Mandate", execution.decision.mandate_id.as_ref());
    if let Some(approval) = &execution.approval {
        let approver = details.approver.clone().unwrap_or_default();
        rows.add("Approver", approver.subject_id);
        rows.add_if_present("Approved", ui::time(approval.approved_at.as_ref()));
        rows.add_if_present("Decided by", approver.decided_by);
        rows.add_quoted("Comment", approver.comment.as_ref());
        if execution.state == ExecutionState::AwaitingApproval {
            rows.add("Approval expires", ui::time(Some(&approval.expires_at)));
        }
    }
    if let Some(resolution) = &details.resolution {
        rows.add("Resolved by", resolution.resolved_by.as_ref());
        rows.add_quoted("Evidence", Some(&ui::or_not_known(resolution.evidence.as_ref())));
        rows.add_if_present("Target's reference", resolution.transaction_ref.as_ref());
    }
    let unchecked = "present, and not checked here: pipe --json into `mandaitor verify`";
    rows.add_if_present("Receipt", execution.receipt.is_some().then_some(unchecked));
    rows.add_if_present("Agent's own words", details.purpose.as_ref());
    rows.add_fields("Also", &details.extra);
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
