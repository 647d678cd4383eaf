//! Describes an execution's state in words, for the commands that share that wording.

pub use mandaitor_sdk::internal::advice::{origin_note, outcome_summary};
use mandaitor_sdk::model::DecisionOutcome;
use mandaitor_sdk::{Execution, Report, VerifiedReceipt};

use crate::failure::Exit;

/// Returns the state and its reason, such as `DENIED (AMOUNT_ABOVE_LIMIT)`.
pub fn state_and_reason(execution: &Execution) -> String {
    with_reason(execution.state.as_str(), execution)
}

/// Returns `text`, followed by the execution's reason code in parentheses.
fn with_reason(text: &str, execution: &Execution) -> String {
    format!("{text} ({})", execution.state_reason)
}

/// Returns the state for a line of a list. It has the reason only where the state alone would leave
/// the reader asking why, as after a denial.
pub fn short_state(execution: &Execution) -> String {
    match Exit::from_execution(execution) {
        Exit::Denied | Exit::Failed | Exit::ResolvedByPerson => state_and_reason(execution),
        _ => execution.state.to_string(),
    }
}

/// Tells an approver whether the write happened, such as `DENIED, so this wrote nothing`.
///
/// This takes a report and not a bare execution, because a report guarantees that the receipt of a
/// success has been verified.
pub fn effect(report: &Report<Option<VerifiedReceipt>>) -> String {
    let execution = &report.execution;
    let state = &execution.state;
    match Exit::from_execution(execution) {
        Exit::Done => "done, receipt verified".to_owned(),
        Exit::Denied | Exit::Failed => format!("{state}, so this wrote nothing"),
        Exit::Unknown => format!("{state}, so the write may have happened"),
        _ => state_and_reason(execution),
    }
}

/// Says why a denied execution was denied.
pub fn denial_reason(execution: &Execution) -> String {
    // An execution can be denied later, after its decision allowed it or asked for an approval.
    // `decision.reason` may then still describe that decision, and not the denial.
    match execution.decision.outcome {
        DecisionOutcome::Deny => with_reason(&execution.decision.reason, execution),
        _ => execution.state_reason.to_string(),
    }
}
