//! Lets a person declare the outcome of an `UNKNOWN` execution.

use mandaitor_sdk::model::{ErrorCode, ExecutionState, Resolution, TenantExecution};
use serde::Deserialize;
use utoipa::ToSchema;

use crate::domain::caller::{Allowed, Resolve};
use crate::domain::refusal::Problems;
use crate::domain::rows::{FaultKind, Phase, SettledBy};
use crate::domain::{Result, Tenant};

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
    /// Settles an `UNKNOWN` execution with the outcome that a person found.
    ///
    /// One more read-back comes first. If it shows an outcome, that settles the execution, and the
    /// call fails if the person declared the opposite.
    pub fn resolve_execution(
        &mut self,
        by: &Allowed<Resolve>,
        execution_id: &str,
        ResolutionBody { outcome, evidence, transaction_ref }: ResolutionBody,
    ) -> Result<TenantExecution> {
        let mut problems = Problems::default();
        let is_outcome = matches!(outcome, ExecutionState::Succeeded | ExecutionState::Failed);
        problems.require(is_outcome, "/outcome", "must be SUCCEEDED or FAILED");
        problems.check_length("/evidence", Some(&evidence), 1..=2000);
        problems.check_length("/transaction_ref", transaction_ref.as_deref(), 1..=256);
        problems.into_result_with_code(ErrorCode::InvalidRequest)?;

        let execution = self.execution(execution_id)?.clone();
        let Phase::Unknown { mut attempt, .. } = execution.phase.clone() else {
            return Err(self.execution_conflict(
                execution_id,
                ErrorCode::NotUnknown,
                "The execution is not UNKNOWN",
            ));
        };
        if self.consume_fault(FaultKind::ResolutionInProgress) {
            let message = "Another resolution of this execution is in progress";
            return Err(self.execution_conflict(
                execution_id,
                ErrorCode::ResolutionInProgress,
                message,
            ));
        }
        self.check_audit_trail_available()?;
        match self.try_settle_by_read_back(&execution, &mut attempt) {
            Some(found) if found != outcome => {
                let message = format!("A read-back found it {found}, and that stands");
                return Err(self.execution_conflict(
                    execution_id,
                    ErrorCode::OutcomeContradicted,
                    &message,
                ));
            }
            Some(_) => {}
            None => {
                let mut resolution = Resolution::default();
                resolution.outcome = Some(outcome.clone());
                resolution.evidence = Some(evidence);
                resolution.transaction_ref = transaction_ref;
                resolution.resolved_by = Some(by.subject_id().to_owned());
                resolution.resolved_at = Some(self.now.into());
                self.settle(
                    execution,
                    attempt,
                    outcome,
                    SettledBy::Operator(Box::new(resolution)),
                    by.subject(),
                );
            }
        }
        Ok(self.tenant_view(self.execution(execution_id)?))
    }
}
