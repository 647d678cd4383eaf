//! Tells a language model why an execution is in its present state.

use crate::model::{DecisionOutcome, Execution, ExecutionState, StateReason};

/// Describes the state in one sentence. The decision's own reason is used only while it still
/// explains the state, because the API does not update it after a later step, such as a rejection
/// or the write.
pub(super) fn describe_state(execution: &Execution) -> String {
    use ExecutionState::{
        AuthorizedNotExecuted, AwaitingApproval, Denied, Executing, Failed, Succeeded, Unknown,
    };
    use StateReason::*;
    let sentence = match (&execution.state, &execution.state_reason) {
        (_, ResolvedByOperator) => "Its outcome was not established, and a person declared it.",
        (Denied, ApprovalRejected) => "The approver rejected it.",
        (Denied, ApprovalExpired) => "Nobody decided before the approval expired.",
        (Denied, RecordChanged) => "The record changed between the decision and the write.",
        (Denied, AuthorityWithdrawn) => "The agent's authority was withdrawn before the write.",
        (Denied, DecisionExpired) => "The write did not follow its decision in time.",
        (Denied, _) if execution.decision.outcome == DecisionOutcome::Deny => {
            &execution.decision.reason
        }
        (AwaitingApproval, _) => &execution.decision.reason,
        (AuthorizedNotExecuted, _) => "It is allowed, and has not been written yet.",
        (Executing, _) => "The write is in progress.",
        (Succeeded, _) => "The target system applied it.",
        (Failed, TargetRefused) => "The target system refused the write.",
        (Failed, NotAttempted) => "The write was never sent to the target system.",
        (Failed, _) => "A read-back shows that the target system did not apply the write.",
        (Unknown, _) => {
            "The write was sent, and no read-back has shown yet whether it was applied."
        }
        (state, reason) => return format!("It is {state}, for the reason {reason}."),
    };
    sentence.to_owned()
}
