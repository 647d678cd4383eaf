//! The JSON results that a model gets from its tool calls, and their schemas. Each result has a
//! `next` field that tells the model what to do.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::ToolResult;
use super::explanation::describe_state;
use crate::advice::{StepPhrases, error_with_root_cause, origin_note, outcome_summary};
use crate::model::{StrictValue, Time};
use crate::text::value::format_value;
use crate::{
    Error, ErrorKind, Execution, ExecutionState, NextStep, Outcome, Progress, Report, Result,
    StateReason, ToolRequest, VerifiedReceipt,
};

const MODEL_WORDING: StepPhrases = StepPhrases {
    resume: "call get_execution",
    repeat: "call this tool again with the same arguments",
    ask_again: "call the operation's tool again, which makes a new request",
    get_help: "tell a person",
};
const IN_DOUBT: &str = "It is not known whether the request was accepted.";
const UNCHECKED: &str = "Its outcome could not be checked, so do not rely on it.";

/// The result of a call about one request or execution. [`schema`](Self::schema) describes the
/// fields.
#[derive(Default, Serialize)]
pub struct ModelReply {
    execution_id: Option<String>,
    state: Option<ExecutionState>,
    state_reason: Option<StateReason>,
    record: Option<String>,
    tool: Option<String>,
    arguments: Option<Map<String, Value>>,
    approval_expires_at: Option<Time>,
    /// Set only if a verified receipt signs the result.
    result: Option<StrictValue>,
    receipt_verified: bool,
    replayed: bool,
    detail: Option<String>,
    error: Option<String>,
    next: String,
    #[serde(skip)]
    is_error: bool,
}

/// The result of `list_open_executions`.
#[derive(Serialize)]
pub struct OpenExecutions {
    executions: Vec<ModelReply>,
    /// How many more requests are open, or `None` if the journal could not be read.
    not_listed: Option<usize>,
    next: String,
}

impl ModelReply {
    pub fn schema() -> Value {
        let text = |description| nullable("string", description);
        json!({
            "type": "object",
            "properties": {
                "execution_id": text("Null while the request has not been accepted"),
                "state": text("SUCCEEDED, FAILED and DENIED are final. If error is set, this is only the last state that was seen"),
                "state_reason": text("Why it is in that state"),
                "record": text("The record that it is for, where that is known"),
                "tool": text("The tool that was called"),
                "arguments": nullable("object", "What was asked for, where that is known"),
                "approval_expires_at": text("Until when a person can approve it, while it waits for that"),
                "result": nullable("object", "Set only when the receipt signs it"),
                "receipt_verified": { "type": "boolean" },
                "replayed": { "type": "boolean", "description": "An earlier call had asked for this already" },
                "detail": text("What happened, or what went wrong"),
                "error": text("A code, if the call did not end as asked"),
                "next": { "type": "string", "description": "What to do next" },
            },
            "required": ["execution_id", "state", "state_reason", "result", "receipt_verified", "next"],
        })
    }

    pub fn from_result(result: Result<Outcome>, request: Option<&ToolRequest>) -> Self {
        let reply = match Progress::from_result(result) {
            Ok(progress) => Self::from_report(progress.into_report()),
            Err(error) => Self::from_error(error),
        };
        reply.with_request(request)
    }

    /// Fills in the tool, the arguments and the record where they are still missing.
    fn with_request(mut self, request: Option<&ToolRequest>) -> Self {
        if let Some(request) = request {
            self.tool.get_or_insert_with(|| model_tool_name(request.tool()));
            self.arguments.get_or_insert_with(|| request.arguments().clone());
        }
        if self.record.is_none()
            && let Some(arguments) = &self.arguments
            && arguments.len() == 1
        {
            // A tool's only argument names the record.
            self.record = arguments.values().next().map(format_value);
        }
        self
    }

    /// Returns an item for the list of open executions. An execution stays on that list until a
    /// call returns its outcome, so for a final one the model is told to call `get_execution`.
    pub fn listed(read: Result<Outcome>, request: &ToolRequest) -> Self {
        let is_unanswered = read.as_ref().is_err_and(|error| {
            matches!(error.kind(), ErrorKind::NotSent) && error.execution_id().is_none()
        });
        let mut reply = Self::from_result(read, Some(request));
        if is_unanswered {
            reply.error = Some("UNANSWERED".to_owned());
            reply.detail = Some("The request was sent, and no answer has arrived.".to_owned());
            reply.next = format!(
                "{IN_DOUBT} Call its tool again with these arguments; that cannot write twice."
            );
        } else if reply.error.is_none()
            && reply.state.as_ref().is_some_and(ExecutionState::is_final)
        {
            reply.next = "It has ended. Call get_execution, which takes it off this list and says what to do.".to_owned();
        }
        reply
    }

    /// Tells the model to stop asking. This is for a failure that was replayed because its intent
    /// has failed too often.
    pub fn repeated_too_often(mut self) -> Self {
        self.next =
            "This call asked for nothing, because three requests for this have failed or been \
                     denied within an hour. Do not ask again; tell a person."
                .to_owned();
        self
    }

    /// Returns the reply for a request that has been enqueued, but that no worker has sent yet.
    pub fn queued(request: &ToolRequest) -> Self {
        let next = "It is queued, and a worker will send it. Do nothing for it.".to_owned();
        Self { next, ..Self::default() }.with_request(Some(request))
    }

    pub fn invalid_call(problem: &str) -> Self {
        Self {
            error: Some("INVALID_ARGUMENTS".to_owned()),
            detail: Some(problem.to_owned()),
            next: advice("This call asked for nothing.", NextStep::Correct),
            is_error: true,
            ..Self::default()
        }
    }

    pub fn unavailable() -> Self {
        Self {
            error: Some("TOOL_NOT_AVAILABLE".to_owned()),
            detail: Some("The service does not offer this tool at present.".to_owned()),
            next: "This call asked for nothing, but an earlier one may still be open: call list_open_executions. Tell a person that the tool is not available.".to_owned(),
            is_error: true,
            ..Self::default()
        }
    }

    /// Returns the reply for a call that was cancelled or timed out. `seen` is its execution, if
    /// known.
    pub fn interrupted(seen: Option<&Execution>) -> Self {
        let next = match seen {
            Some(_) => advice(UNCHECKED, NextStep::Resume { at: None }),
            None => advice(IN_DOUBT, NextStep::Retry { at: None }),
        };
        let execution_id = seen.map(|execution| execution.execution_id.clone());
        Self { execution_id, next, ..Self::default() }
    }

    pub fn into_result(self) -> ToolResult {
        ToolResult { content: json!(self), is_error: self.is_error }
    }

    fn from_report(report: Report<Option<VerifiedReceipt>>) -> Self {
        let next = format!(
            "{} {}",
            outcome_summary(&report),
            MODEL_WORDING.after_outcome(report.next_step)
        );
        let Report { execution, receipt, origin, asked, .. } = report;
        let detail = match origin_note(origin) {
            Some(note) => format!("{note} {}", describe_state(&execution)),
            None => describe_state(&execution),
        };
        let approval_expires_at = if execution.state == ExecutionState::AwaitingApproval {
            execution.approval.map(|approval| approval.expires_at)
        } else {
            None
        };
        Self {
            record: receipt.as_ref().and_then(|receipt| receipt.claims().record()),
            tool: Some(model_tool_name(&execution.tool.id)),
            arguments: asked.map(|asked| asked.arguments),
            approval_expires_at,
            execution_id: Some(execution.execution_id),
            state: Some(execution.state),
            state_reason: Some(execution.state_reason),
            result: execution.result.filter(|result| receipt.is_some() && result.is_object()),
            receipt_verified: receipt.is_some(),
            replayed: origin.is_repeat(),
            detail: Some(detail),
            next,
            ..Self::default()
        }
    }

    fn from_error(error: Error) -> Self {
        let step = error.next_step();
        let known = match (error.last_state(), error.execution_id()) {
            (Some(_), _) => UNCHECKED,
            (None, Some(_)) if matches!(step, NextStep::Resume { .. }) => UNCHECKED,
            _ if error.may_have_been_taken() => IN_DOUBT,
            _ if error.idempotency_key().is_some() => "The request has not been accepted yet.",
            _ => "This call did not go through.",
        };
        Self {
            execution_id: error.execution_id().map(str::to_owned),
            state: error.last_state().cloned(),
            state_reason: error.execution().map(|execution| execution.state_reason.clone()),
            replayed: error.origin().is_some_and(|origin| origin.is_repeat()),
            error: Some(error.name().to_owned()),
            detail: Some(error_with_root_cause(&error)),
            next: advice(known, step),
            // A temporary problem is not flagged as an error, so that the model carries on.
            is_error: !matches!(step, NextStep::Resume { .. } | NextStep::Retry { .. }),
            ..Self::default()
        }
    }
}

impl OpenExecutions {
    pub fn schema() -> Value {
        json!({
            "type": "object",
            "properties": {
                "executions": { "type": "array", "items": ModelReply::schema() },
                "not_listed": nullable("integer", "How many more are open, or null if that is not known"),
                "next": { "type": "string", "description": "What to do next" },
            },
            "required": ["executions", "not_listed", "next"],
        })
    }

    pub fn new(mut executions: Vec<ModelReply>, open: usize) -> Self {
        executions.sort_by(|one, other| one.record.cmp(&other.record));
        let not_listed = open - executions.len();
        let next = match (open, not_listed) {
            (0, _) => "No request is open. Those that have ended and were reported are not listed.",
            (_, 0) => "Follow the `next` of each.",
            _ => {
                "Follow the `next` of each. More are open than could be listed; a person sees all with `mandaitor status`."
            }
        };
        Self { executions, not_listed: Some(not_listed), next: next.to_owned() }
    }

    pub fn from_error(error: Error) -> Self {
        let step = MODEL_WORDING.after_error(error.next_step());
        let next =
            format!("It is not known what is open: {}. {step}", error_with_root_cause(&error));
        Self { executions: Vec::new(), not_listed: None, next }
    }

    pub fn into_result(self) -> ToolResult {
        ToolResult { content: json!(self), is_error: self.not_listed.is_none() }
    }
}

/// Returns the name by which a model calls a tool. Hosts accept only letters, digits, `-` and `_`.
pub fn model_tool_name(tool_id: &str) -> String {
    tool_id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_")
}

/// Returns the schema of a value that may be null. It uses `anyOf`, because some hosts refuse a
/// list of types.
fn nullable(kind: &str, description: &str) -> Value {
    json!({ "anyOf": [{ "type": kind }, { "type": "null" }], "description": description })
}

fn advice(what_is_known: &str, step: NextStep) -> String {
    format!("{what_is_known} {}", MODEL_WORDING.after_error(step))
}
