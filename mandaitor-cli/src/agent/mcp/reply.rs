//! What a model is told.

use mandaitor_sdk::model::StrictValue;
use mandaitor_sdk::{Error, ErrorKind, Execution, ExecutionState, Origin, Outcome, StateReason};
use rmcp::model::CallToolResult;
use serde::Serialize;
use serde_json::{Value, json};

use crate::agent::outcome::{meaning, origin_note};
use crate::failure::Failure;

const ASK_AGAIN: &str = "It is not known whether the request was accepted, so call this tool \
                         again with the same arguments, which cannot write twice.";
const READ_AGAIN: &str = "Its outcome could not be checked yet, so call get_execution again \
                          shortly, and do not ask anew.";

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
        match asked {
            Ok(outcome) => Self::about(
                outcome.execution(),
                outcome.receipt().is_some(),
                Some(outcome.origin()),
            ),
            Err(error) => match error.execution() {
                Some(execution) if matches!(error.kind(), ErrorKind::Timeout) => {
                    Self::about(execution, false, error.origin())
                }
                _ => Self::failed(error),
            },
        }
    }

    pub fn invalid_call(problem: &str) -> Self {
        let next = "Nothing was asked for; correct the arguments and call again.".to_owned();
        Self {
            error: Some("INVALID_ARGUMENTS".to_owned()),
            detail: Some(problem.to_owned()),
            next,
            is_error: true,
            ..Self::default()
        }
    }

    pub fn out_of_time(seen: Option<&Execution>) -> Self {
        let execution_id = seen.map(|execution| execution.execution_id.clone());
        Self {
            next: if seen.is_some() { READ_AGAIN } else { ASK_AGAIN }.to_owned(),
            execution_id,
            ..Self::default()
        }
    }

    pub fn into_result(self) -> CallToolResult {
        if self.is_error {
            CallToolResult::structured_error(json!(self))
        } else {
            CallToolResult::structured(json!(self))
        }
    }

    fn about(execution: &Execution, receipt_verified: bool, origin: Option<Origin>) -> Self {
        let note = origin.and_then(origin_note);
        Self {
            execution_id: Some(execution.execution_id.clone()),
            state: Some(execution.state.clone()),
            state_reason: Some(execution.state_reason.clone()),
            result: execution
                .result
                .clone()
                .filter(|result| receipt_verified && result.is_object()),
            receipt_verified,
            replayed: note.is_some(),
            detail: Some(
                Vec::from_iter(note.into_iter().chain([execution.decision.reason.clone()]))
                    .join(" "),
            ),
            next: meaning(execution, receipt_verified)
                .1
                .replace("check this execution", "call get_execution"),
            ..Self::default()
        }
    }

    fn failed(error: Error) -> Self {
        let known =
            error.execution().map(|execution| Self::about(execution, false, error.origin()));
        let is_passing = error.is_transient()
            || matches!(error.kind(), ErrorKind::Receipt(cause) if cause.is_unchecked());
        let is_correctable = matches!(error.kind(), ErrorKind::InvalidRequest(_))
            || error.api().is_some_and(|it| !it.problems.is_empty());
        let next = match (&known, is_passing) {
            (Some(_), true) => READ_AGAIN.to_owned(),
            (Some(_), false) => "Its outcome is not verified, so neither rely on it nor ask anew, \
                                 and tell a person."
                .to_owned(),
            (None, _) if error.may_have_been_taken() => ASK_AGAIN.to_owned(),
            (None, true) => {
                let seconds = error
                    .api()
                    .and_then(|refusal| refusal.retry_after)
                    .map_or(5, |pause| pause.as_secs() + 1);
                format!(
                    "The call has not been accepted yet, so make it again with the same arguments \
                     in {seconds} seconds."
                )
            }
            (None, false) if is_correctable => Self::invalid_call("").next,
            (None, false) => {
                "This call cannot go on, so tell a person instead of repeating it.".to_owned()
            }
        };
        let failure = Failure::from(error);
        Self {
            execution_id: failure.execution_id.clone(),
            error: Some(failure.error.clone()),
            detail: Some(failure.message.clone()),
            next,
            is_error: !is_passing,
            ..known.unwrap_or_default()
        }
    }
}
