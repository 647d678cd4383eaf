//! What a model is told.

use mandaitor_sdk::model::StrictValue;
use mandaitor_sdk::{Error, Execution, ExecutionState, NextStep, Outcome, Progress, StateReason};
use rmcp::model::CallToolResult;
use serde::Serialize;
use serde_json::{Value, json};

use crate::failure::Failure;
use crate::next_step::FOR_A_MODEL;
use crate::report::{Report, origin_note, summary};

const IN_DOUBT: &str = "It is not known whether the request was accepted.";
const UNCHECKED: &str = "Its outcome could not be checked, so do not rely on it.";

#[derive(Default, Serialize)]
pub struct Reply {
    execution_id: Option<String>,
    state: Option<ExecutionState>,
    state_reason: Option<StateReason>,
    /// Only ever one that a receipt signs.
    result: Option<StrictValue>,
    receipt_verified: bool,
    replayed: bool,
    detail: Option<String>,
    error: Option<String>,
    next: String,
    #[serde(skip)]
    is_error: bool,
}

impl Reply {
    pub fn schema() -> Value {
        let text =
            |description: &str| json!({ "type": ["string", "null"], "description": description });
        json!({
            "type": "object",
            "properties": {
                "execution_id": text("Null while the request has not been accepted"),
                "state": text("SUCCEEDED, FAILED and DENIED are final"),
                "state_reason": text("Why it is in that state"),
                "result": { "type": ["object", "null"], "description": "Set only when the receipt signs it" },
                "receipt_verified": { "type": "boolean" },
                "replayed": { "type": "boolean", "description": "An earlier call had asked for this already" },
                "detail": text("The decision's reason, or what went wrong"),
                "error": text("A code, if the call did not end as asked"),
                "next": { "type": "string", "description": "What to do next" },
            },
            "required": ["execution_id", "state", "state_reason", "result", "receipt_verified", "next"],
        })
    }

    pub fn of(asked: mandaitor_sdk::Result<Outcome>) -> Self {
        match Progress::from_result(asked) {
            Ok(progress) => Self::about(progress.into_report()),
            Err(error) => Self::failed(error),
        }
    }

    pub fn invalid_call(problem: &str) -> Self {
        Self {
            error: Some("INVALID_ARGUMENTS".to_owned()),
            detail: Some(problem.to_owned()),
            next: next("This call asked for nothing.", NextStep::Correct),
            is_error: true,
            ..Self::default()
        }
    }

    /// For a call that was cut off, and so has no word from the SDK.
    pub fn cut_off(seen: Option<&Execution>) -> Self {
        let next = match seen {
            Some(_) => next(UNCHECKED, NextStep::Resume { at: None }),
            None => next(IN_DOUBT, NextStep::Retry { at: None }),
        };
        let execution_id = seen.map(|execution| execution.execution_id.clone());
        Self { execution_id, next, ..Self::default() }
    }

    pub fn into_result(self) -> CallToolResult {
        if self.is_error {
            CallToolResult::structured_error(json!(self))
        } else {
            CallToolResult::structured(json!(self))
        }
    }

    fn about(report: Report) -> Self {
        let next = format!("{} {}", summary(&report), FOR_A_MODEL.of(report.next_step));
        let Report { execution, receipt, origin, .. } = report;
        let detail = origin_note(origin).into_iter().chain([execution.decision.reason]);
        Self {
            execution_id: Some(execution.execution_id),
            state: Some(execution.state),
            state_reason: Some(execution.state_reason),
            result: execution.result.filter(|result| receipt.is_some() && result.is_object()),
            receipt_verified: receipt.is_some(),
            replayed: origin.is_repeat(),
            detail: Some(Vec::from_iter(detail).join(" ")),
            next,
            ..Self::default()
        }
    }

    fn failed(error: Error) -> Self {
        let step = error.next_step();
        let known = match (error.last_state(), error.execution_id()) {
            (Some(_), _) => UNCHECKED,
            (None, Some(_)) if matches!(step, NextStep::Resume { .. }) => UNCHECKED,
            _ if error.may_have_been_taken() => IN_DOUBT,
            _ if error.idempotency_key().is_some() => "The request has not been accepted yet.",
            _ => "This call did not go through.",
        };
        let failure = Failure::from(error.clone());
        Self {
            execution_id: failure.execution_id.clone(),
            state: error.last_state().cloned(),
            state_reason: error.execution().map(|execution| execution.state_reason.clone()),
            replayed: error.origin().is_some_and(|origin| origin.is_repeat()),
            error: Some(failure.error.clone()),
            detail: Some(failure.message.clone()),
            next: next(known, step),
            // What passes by itself is a result, so that the model goes on.
            is_error: !matches!(step, NextStep::Resume { .. } | NextStep::Retry { .. }),
            ..Self::default()
        }
    }
}

fn next(what_is_known: &str, step: NextStep) -> String {
    format!("{what_is_known} {}", FOR_A_MODEL.after_error(step))
}
