//! Verifies the execution with which a wait has ended, and turns it into an outcome.

use jiff::Timestamp;

use super::Wait;
use crate::model::{Execution, ExecutionState, ToolRequest};
use crate::{
    Asked, Error, NextStep, Origin, Outcome, Progress, ReceiptError, ReceiptVerifier, Report,
    Result, VerifiedReceipt,
};

/// What the caller already knows about an execution. The receipt must match it.
pub(crate) struct ExpectedExecution<'a> {
    pub verifier: &'a ReceiptVerifier,
    pub agent_did: Option<&'a str>,
    pub request: Option<&'a ToolRequest>,
    /// The digest that the execution had when the caller first saw it.
    pub request_digest: String,
    pub origin: Origin,
    pub asked: Option<Asked>,
    pub wait: &'a Wait,
}

impl ExpectedExecution<'_> {
    /// Verifies the receipt of `last`, the result of the wait, and returns the outcome or the state
    /// in flight.
    pub async fn check(self, last: Result<Execution>, now: Timestamp) -> Result<Progress> {
        let (execution, receipt) = match self.verify_last(last).await {
            Ok(checked) => checked,
            Err(error) => return Err(error.with_origin(self.origin, self.asked)),
        };
        let is_outcome = self.wait.counts_as_outcome(&execution);
        let next_step = if is_outcome {
            log_outcome(&execution, self.origin);
            NextStep::for_execution(&execution, self.request, now)
        } else {
            NextStep::Resume { at: None }
        };
        let report = Report {
            execution,
            receipt,
            origin: self.origin,
            next_step,
            asked: self.asked,
            earlier_success: None,
        };
        if is_outcome {
            Ok(Progress::AtRest(Outcome::from_report(report)))
        } else {
            Ok(Progress::InFlight(report.with_receipt(())))
        }
    }

    async fn verify_last(
        &self,
        last: Result<Execution>,
    ) -> Result<(Execution, Option<VerifiedReceipt>)> {
        let execution = last?;
        match self.verify_receipt(&execution).await {
            Ok(receipt) => Ok((execution, receipt)),
            Err(error) => Err(Error::from(error).with_execution(execution)),
        }
    }

    /// Verifies the execution's receipt. Returns `None` only if it has none, and its state requires
    /// none.
    async fn verify_receipt(
        &self,
        execution: &Execution,
    ) -> Result<Option<VerifiedReceipt>, ReceiptError> {
        if !execution.promises_receipt() && execution.receipt.is_none() {
            return Ok(None);
        }
        let receipt = self.verifier.verify_execution(execution).await?;
        receipt.check_matches_request(
            self.agent_did,
            &self.request_digest,
            self.request,
            execution,
        )?;
        Ok(Some(receipt))
    }
}

fn log_outcome(execution: &Execution, origin: Origin) {
    let execution_id = execution.execution_id.as_str();
    let state = execution.state.as_str();
    let reason = execution.state_reason.as_str();
    if execution.state == ExecutionState::Unknown {
        tracing::warn!(execution_id, state, reason, ?origin, "the write may have happened");
    } else {
        tracing::info!(execution_id, state, reason, ?origin, "outcome");
    }
}
