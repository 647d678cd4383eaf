//! Builds outcomes without a server, so that you can unit-test how your code handles them.
//!
//! This module needs the `testing` feature. Enable that only in `[dev-dependencies]`, because it
//! can make a [`VerifiedReceipt`] that nobody signed.
//!
//! ```
//! use mandaitor_sdk::testing::danger_unverified_outcome;
//! use mandaitor_sdk::{Execution, ExecutionState, NextStep, Outcome, StateReason};
//!
//! let done = Execution::new("exe_1", ExecutionState::Succeeded, StateReason::Confirmed);
//! let outcome = danger_unverified_outcome(done).unwrap();
//! assert!(matches!(outcome, Outcome::Succeeded(_)));
//!
//! let denied = Execution::new("exe_2", ExecutionState::Denied, StateReason::ApprovalRejected);
//! assert_eq!(danger_unverified_outcome(denied).unwrap().next_step(), NextStep::GiveUp);
//!
//! let in_flight = Execution::new("exe_3", ExecutionState::Executing, StateReason::Dispatched);
//! assert!(danger_unverified_outcome(in_flight).is_none());
//! ```

use jiff::Timestamp;

use crate::model::{Execution, StrictObject, StrictValue};
use crate::receipt::ReceiptClaims;
use crate::receipt::claims::RECEIPT_CONTRACT;
use crate::{NextStep, Origin, Outcome, Report, VerifiedReceipt};

/// Returns the outcome that a client would return for `execution`, or `None` if the execution is
/// still in flight.
///
/// If the execution should have a receipt, the outcome gets a made-up one. Nothing is signed or
/// verified, so never use this outside tests.
pub fn danger_unverified_outcome(execution: Execution) -> Option<Outcome> {
    if !execution.is_at_rest() {
        return None;
    }
    let receipt = execution.promises_receipt().then(|| made_up_receipt(&execution));
    Some(Outcome::from_report(Report {
        next_step: NextStep::for_execution(&execution, None, Timestamp::now()),
        execution,
        receipt,
        origin: Origin::New,
        asked: None,
        earlier_success: None,
    }))
}

fn made_up_receipt(execution: &Execution) -> VerifiedReceipt {
    VerifiedReceipt::unsigned_for_tests(ReceiptClaims {
        iss: "did:example:unverified".to_owned(),
        sub: "did:example:agent".to_owned(),
        iat: None,
        jti: None,
        contract: RECEIPT_CONTRACT.to_owned(),
        tenant_id: "tnt_example".to_owned(),
        execution_id: execution.execution_id.clone(),
        state: execution.state.clone(),
        tool: execution.tool.clone(),
        request_digest: execution.request_digest.clone(),
        approval: None,
        authorization: None,
        target: StrictValue::default(),
        timeline: StrictValue::default(),
        result_digest: None,
        extra: StrictObject::default(),
    })
}
