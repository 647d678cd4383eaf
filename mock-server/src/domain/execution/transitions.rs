//! Moves an execution from one phase to the next, when an operation or its timer requires it.

use mandaitor_sdk::model::{StateReason, Subject};
use serde_json::json;

use crate::domain::Tenant;
use crate::domain::rows::{ExecutionRow, Phase};

impl Tenant {
    /// Stores the execution in `phase`, and returns its position.
    ///
    /// Every change of phase must go through here, which keeps the timer and the indexes up to
    /// date. Rescheduling an authorized execution does not change its `updated_at`.
    pub(super) fn set_phase(&mut self, mut execution: ExecutionRow, phase: Phase) -> u64 {
        let was_rescheduled = matches!(
            (&execution.phase, &phase),
            (Phase::Authorized { .. }, Phase::Authorized { .. })
        );
        if !was_rescheduled {
            execution.updated_at = self.now;
        }
        execution.phase = phase;
        let (position, before) = self.data.executions.put(execution);
        if let Some(execution) = self.data.executions.at(position) {
            self.indexes.update_execution(position, execution, before.as_deref());
        }
        position
    }

    /// Denies an execution that was authorized or awaiting approval, and records that in the audit
    /// trail.
    pub(super) fn deny(
        &mut self,
        execution: ExecutionRow,
        actor: Subject,
        reason: StateReason,
        detail: &str,
    ) {
        let payload = json!({
            "execution_id": execution.execution_id,
            "state_reason": reason,
            "reason": detail,
        });
        self.record_event(
            "EXECUTION_DENIED",
            execution.verdict.mandate_id.as_deref(),
            actor,
            payload,
        );
        self.set_phase(execution, Phase::Denied { reason, detail: detail.to_owned() });
    }

    /// Runs an execution's timer, whose meaning depends on the phase.
    pub(in crate::domain) fn run_due_execution(&mut self, position: u64) {
        let Some(execution) = self.data.executions.at(position).cloned() else { return };
        match execution.phase.clone() {
            Phase::AwaitingApproval { .. } => self.expire_approval(execution),
            Phase::Authorized { since, .. } => self.dispatch(execution, since),
            Phase::Executing { attempt, .. } | Phase::Unknown { attempt, .. } => {
                self.establish_outcome(execution, attempt)
            }
            Phase::Denied { .. } | Phase::Settled { .. } => {}
        }
    }
}
