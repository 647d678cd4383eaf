//! Finds out whether a write happened by reading the record back. A write is never sent again.

use jiff::SignedDuration;
use mandaitor_sdk::model::{ExecutionState, Subject};
use serde_json::json;

use crate::domain::Tenant;
use crate::domain::audit::{PROOF_TOKEN, system_actor};
use crate::domain::rows::{Dispatch, ExecutionRow, Phase, SettledBy};
use crate::sandbox::{ReadBack, WriteAnswer};

/// The delay from each read-back to the next. After the last read-back, a person must resolve the
/// execution.
const READ_BACK_DELAYS_MINUTES: [i64; 7] = [1, 5, 15, 60, 4 * 60, 12 * 60, 24 * 60];

impl Tenant {
    /// Settles the execution if its write was never sent or a read-back shows the outcome.
    /// Otherwise the execution is `UNKNOWN`, and the next read-back is scheduled if one is left.
    pub(super) fn establish_outcome(&mut self, execution: ExecutionRow, mut attempt: Dispatch) {
        if attempt.answer == WriteAnswer::NotSent {
            let ending = SettledBy::NotAttempted;
            self.settle(execution, attempt, ExecutionState::Failed, ending, system_actor());
            return;
        }
        if self.try_settle_by_read_back(&execution, &mut attempt).is_some() {
            return;
        }
        if attempt.read_backs.len() == 1 {
            let payload =
                json!({ "execution_id": execution.execution_id, "answer": attempt.answer });
            self.record_event(
                "EXECUTION_UNKNOWN",
                Some(&attempt.mandate_id),
                system_actor(),
                payload,
            );
        }
        let delay = READ_BACK_DELAYS_MINUTES.get(attempt.read_backs.len() - 1);
        let next_at = delay.map(|&minutes| self.time_after(SignedDuration::from_mins(minutes)));
        self.set_phase(execution, Phase::Unknown { attempt, next_at });
    }

    /// Reads the record back, and adds the result to `attempt`. If that shows the outcome, it
    /// settles the execution with a receipt and returns the final state.
    pub(super) fn try_settle_by_read_back(
        &mut self,
        execution: &ExecutionRow,
        attempt: &mut Dispatch,
    ) -> Option<ExecutionState> {
        let connector = self.unexpired_connector(&execution.connector_id).ok();
        let record = connector.and_then(|connector| {
            self.requisition(&connector.connector_id, &execution.requisition)
        });
        let seen =
            record.map_or(ReadBack::Unclear, |record| record.read_back(&execution.execution_id));
        attempt.read_backs.push((self.now, seen));
        let (state, version) = match seen {
            // The receipt states the version that the write made, even if the record has changed
            // again since.
            ReadBack::Present { .. } => (ExecutionState::Succeeded, attempt.reading.version + 1),
            // If the target applied the write, a record without it proves nothing: the release may
            // not be visible yet, or may have been undone.
            ReadBack::Absent { version } if !attempt.is_logged => (ExecutionState::Failed, version),
            _ => return None,
        };
        let receipt = self.sign_receipt(execution, attempt, &state, version).into();
        self.settle(
            execution.clone(),
            attempt.clone(),
            state.clone(),
            SettledBy::ReadBack { receipt },
            system_actor(),
        );
        Some(state)
    }

    /// Records the outcome of the write in the audit trail, and makes the execution final.
    pub(super) fn settle(
        &mut self,
        execution: ExecutionRow,
        attempt: Dispatch,
        state: ExecutionState,
        ending: SettledBy,
        actor: Subject,
    ) {
        let mut payload = json!({ "execution_id": execution.execution_id, "state": state });
        match &ending {
            SettledBy::ReadBack { receipt } => payload[PROOF_TOKEN] = json!(receipt),
            SettledBy::Operator(resolution) => payload["resolution"] = json!(resolution),
            SettledBy::NotAttempted => {}
        }
        self.record_event(&format!("EXECUTION_{state}"), Some(&attempt.mandate_id), actor, payload);
        self.set_phase(execution, Phase::Settled { attempt, state, ending });
    }
}
