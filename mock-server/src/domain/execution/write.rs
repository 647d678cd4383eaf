//! The one write, and establishing what became of it: by reading, never by writing again.

use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::digest;
use mandaitor_sdk::internal::build;
use mandaitor_sdk::model::{
    ErrorCode, ExecutionState, Resolution, StateReason, Subject, TenantExecution,
};
use serde::Deserialize;
use serde_json::json;
use utoipa::ToSchema;

use super::{Attempt, Ending, ExecutionRow, Phase};
use crate::domain::audit::{PROOF_TOKEN, mandaitor};
use crate::domain::caller::{Allowed, Resolve};
use crate::domain::decision::Ruling;
use crate::domain::faults::FaultKind;
use crate::domain::refusal::Problems;
use crate::domain::{Result, Tenant};
use crate::sandbox::{ReadBack, Write, WriteAnswer};

const DECISION_LIFETIME: SignedDuration = SignedDuration::from_mins(15);
const PICK_UP_AFTER: SignedDuration = SignedDuration::from_mins(1);
/// Minutes from each read-back to the next.
const READ_BACK_PAUSES: [i64; 7] = [1, 5, 15, 60, 4 * 60, 12 * 60, 24 * 60];

/// What a person found in the target system.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = NewResolution)]
pub(crate) struct ResolutionBody {
    #[schema(value_type = String, pattern = "^(SUCCEEDED|FAILED)$")]
    pub outcome: ExecutionState,
    #[schema(min_length = 1, max_length = 2000)]
    pub evidence: String,
    #[schema(min_length = 1, max_length = 256)]
    pub transaction_ref: Option<String>,
}

impl Tenant {
    /// Reads again, decides again, records the dispatch, and writes.
    pub(super) fn dispatch(&mut self, execution: ExecutionRow, since: Timestamp) {
        let expires_at = since + DECISION_LIFETIME;
        if self.now >= expires_at {
            let detail = "the decision did not lead to a write within 15 minutes";
            return self.deny(execution, mandaitor(), StateReason::DecisionExpired, detail);
        }
        let put_off_until = if self.settings().hold_writes {
            Some(expires_at)
        } else if self.strikes(FaultKind::DispatchAuditUnavailable) {
            Some(self.after(PICK_UP_AFTER))
        } else {
            None
        };
        if let Some(until) = put_off_until {
            self.enter(execution, Phase::Authorized { since, due: until.min(expires_at) });
            return;
        }

        let fresh = self.assess(&execution);
        let is_what_was_authorized = match &execution.approval {
            Some(approval) => approval.digest == self.approval_digest(&fresh),
            None => fresh.verdict.ruling == Ruling::Allow,
        };
        if let Ruling::Deny(reason) = fresh.verdict.ruling {
            return self.deny(execution, mandaitor(), reason, &fresh.verdict.reason);
        }
        let record = self.requisition(&fresh.connector_id, &fresh.requisition).cloned();
        let (true, Some(mut record), Some(proof)) =
            (is_what_was_authorized, record, self.proof_for(&fresh))
        else {
            let detail = "what was decided on has changed, and nobody approved it as it now is";
            return self.deny(execution, mandaitor(), StateReason::RecordChanged, detail);
        };
        let execution = ExecutionRow { connector_id: fresh.connector_id, ..execution };

        let mandate_id = proof.mandate_id.clone();
        let proof = proof.sign(&self.site);
        let pom_digest = digest::of_bytes(proof.as_bytes());
        let reading = record.read();
        let payload = json!({
            "execution_id": execution.execution_id,
            "record_version": reading.version.to_string(),
            "facts": reading.facts(),
            PROOF_TOKEN: proof,
        });
        let event_id = self.record("EXECUTION_DISPATCHED", Some(&mandate_id), mandaitor(), payload);

        let (answer, applied) = record.write(&execution.execution_id);
        self.save_requisition(&execution.connector_id, record);
        if answer != WriteAnswer::NotSent {
            let execution_id = execution.execution_id.clone();
            let purchase_requisition = execution.requisition.clone();
            self.data.writes.put(Write { execution_id, purchase_requisition, applied });
        }
        let read_backs = Vec::new();
        let attempt = Attempt {
            event_id,
            mandate_id,
            pom_digest,
            reading,
            is_logged: applied,
            dispatched_at: self.now,
            answer,
            read_backs,
        };
        let due = self.after(SignedDuration::from_millis(self.settings().write_delay_ms.into()));
        self.enter(execution, Phase::Executing { attempt, due });
    }

    /// Settles the execution if a read-back can, and else sets the time for the next one.
    pub(super) fn establish(&mut self, execution: ExecutionRow, mut attempt: Attempt) {
        if attempt.answer == WriteAnswer::NotSent {
            return self.settle(
                execution,
                attempt,
                ExecutionState::Failed,
                Ending::NotAttempted,
                mandaitor(),
            );
        }
        if self.settle_by_reading(&execution, &mut attempt).is_some() {
            return;
        }
        if attempt.read_backs.len() == 1 {
            let payload =
                json!({ "execution_id": execution.execution_id, "answer": attempt.answer });
            self.record("EXECUTION_UNKNOWN", Some(&attempt.mandate_id), mandaitor(), payload);
        }
        let pause = READ_BACK_PAUSES.get(attempt.read_backs.len() - 1);
        let next_at = pause.map(|&minutes| self.after(SignedDuration::from_mins(minutes)));
        self.enter(execution, Phase::Unknown { attempt, next_at });
    }

    pub fn resolve_execution(
        &mut self,
        by: &Allowed<Resolve>,
        execution_id: &str,
        ResolutionBody { outcome, evidence, transaction_ref }: ResolutionBody,
    ) -> Result<TenantExecution> {
        let mut problems = Problems::default();
        let is_outcome = matches!(outcome, ExecutionState::Succeeded | ExecutionState::Failed);
        problems.require(is_outcome, "/outcome", "must be SUCCEEDED or FAILED");
        problems.text("/evidence", Some(&evidence), 1..=2000);
        problems.text("/transaction_ref", transaction_ref.as_deref(), 1..=256);
        problems.refuse_as(ErrorCode::InvalidRequest)?;

        let execution = self.execution(execution_id)?.clone();
        let Phase::Unknown { mut attempt, .. } = execution.phase.clone() else {
            return Err(self.conflict_on(
                execution_id,
                ErrorCode::NotUnknown,
                "The execution is not UNKNOWN",
            ));
        };
        if self.strikes(FaultKind::ResolutionInProgress) {
            let message = "Another resolution of this execution is under way";
            return Err(self.conflict_on(execution_id, ErrorCode::ResolutionInProgress, message));
        }
        self.reach_audit_trail()?;
        match self.settle_by_reading(&execution, &mut attempt) {
            Some(found) if found != outcome => {
                let message = format!("A read-back found it {found}, and that stands");
                return Err(self.conflict_on(
                    execution_id,
                    ErrorCode::OutcomeContradicted,
                    &message,
                ));
            }
            Some(_) => {}
            None => {
                let resolution = build!(Resolution {
                    outcome: Some(outcome.clone()),
                    evidence: Some(evidence),
                    transaction_ref,
                    resolved_by: Some(by.subject_id().to_owned()),
                    resolved_at: Some(self.now.into()),
                });
                self.settle(
                    execution,
                    attempt,
                    outcome,
                    Ending::Operator(Box::new(resolution)),
                    by.subject(),
                );
            }
        }
        Ok(self.tenant_view(self.execution(execution_id)?))
    }

    pub(in crate::domain) fn release_held_writes(&mut self) {
        for execution in self.executions_under_way() {
            if let Phase::Authorized { since, .. } = execution.phase {
                self.enter(execution, Phase::Authorized { since, due: self.now });
            }
        }
    }

    /// After a restart, nobody is waiting for the answer to a write that was in flight.
    pub(in crate::domain) fn lose_answers_in_flight(&mut self) {
        for execution in self.executions_under_way() {
            if let Phase::Executing { mut attempt, .. } = execution.phase.clone() {
                if attempt.answer != WriteAnswer::NotSent {
                    attempt.answer = WriteAnswer::Lost;
                }
                self.enter(execution, Phase::Executing { attempt, due: self.now });
            }
        }
    }

    /// One read-back. If it shows the outcome, the execution is settled with a receipt.
    fn settle_by_reading(
        &mut self,
        execution: &ExecutionRow,
        attempt: &mut Attempt,
    ) -> Option<ExecutionState> {
        let record = self.live_connector(&execution.connector_id).ok();
        let record =
            record.and_then(|it| self.requisition(&it.connector_id, &execution.requisition));
        let seen =
            record.map_or(ReadBack::Unclear, |record| record.read_back(&execution.execution_id));
        attempt.read_backs.push((self.now, seen));
        let (state, version) = match seen {
            ReadBack::Present { .. } => (ExecutionState::Succeeded, attempt.reading.version + 1),
            // A write that was acknowledged, or undone since, is not proved absent.
            ReadBack::Absent { version } if !attempt.is_logged => (ExecutionState::Failed, version),
            _ => return None,
        };
        let receipt = self.sign_receipt(execution, attempt, &state, version).into();
        self.settle(
            execution.clone(),
            attempt.clone(),
            state.clone(),
            Ending::ReadBack { receipt },
            mandaitor(),
        );
        Some(state)
    }

    fn settle(
        &mut self,
        execution: ExecutionRow,
        attempt: Attempt,
        state: ExecutionState,
        ending: Ending,
        actor: Subject,
    ) {
        let mut payload = json!({ "execution_id": execution.execution_id, "state": state });
        match &ending {
            Ending::ReadBack { receipt } => payload[PROOF_TOKEN] = json!(receipt),
            Ending::Operator(resolution) => payload["resolution"] = json!(resolution),
            Ending::NotAttempted => {}
        }
        self.record(&format!("EXECUTION_{state}"), Some(&attempt.mandate_id), actor, payload);
        self.enter(execution, Phase::Settled { attempt, state, ending });
    }
}
