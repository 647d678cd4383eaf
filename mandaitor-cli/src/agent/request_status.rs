//! The status of one request among many, for a line of `request --from` or of `status`.

use jiff::Timestamp;
use mandaitor_sdk::internal::format_value;
use mandaitor_sdk::{Entry, ErrorKind, NextStep, Origin, Outcome, Progress, ToolRequest};
use serde::Serialize;
use serde_json::{Value, json};

use crate::execution_text;
use crate::failure::{Exit, Failure};
use crate::report::{self, Report};
use crate::ui::Output;

pub struct RequestStatus {
    pub request: ToolRequest,
    pub next_step: NextStep,
    /// Whether the SDK returned `ErrorKind::NotSent`, so that all that is known comes from the
    /// journal. This is false for a status from [`Self::from_unsent_entry`].
    pub was_not_sent: bool,
    pub result: Result<Report, Failure>,
    /// How many of the request's deliveries have not been acknowledged.
    pub undelivered: usize,
}

#[derive(Serialize)]
struct StatusJson<T> {
    #[serde(flatten)]
    result: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    asked: Option<Value>,
    next_step: NextStep,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    undelivered: Option<usize>,
}

impl RequestStatus {
    pub fn new(request: ToolRequest, outcome: mandaitor_sdk::Result<Outcome>) -> Self {
        match Progress::from_result(outcome).map(Progress::into_report) {
            Ok(report) => Self {
                request,
                next_step: report.next_step,
                was_not_sent: false,
                result: Ok(report),
                undelivered: 0,
            },
            Err(error) => Self {
                request,
                next_step: error.next_step(),
                was_not_sent: matches!(error.kind(), ErrorKind::NotSent),
                result: Err(error.into()),
                undelivered: 0,
            },
        }
    }

    /// Returns the status of an enqueued request for which the journal has no execution and no send
    /// in doubt. Either the API has not accepted it, or a person has used `journal forget` on it.
    pub fn from_unsent_entry(entry: Entry) -> Self {
        let key = entry.request.key();
        let (code, message, next_step) = match entry.given_up.as_deref() {
            None => (
                "QUEUED",
                format!("{key} waits for `mandaitor listen`"),
                NextStep::Resume { at: None },
            ),
            Some(code) => (code, format!("{key} is not sent any more"), NextStep::GiveUp),
        };
        let result = Err(Failure::new(Exit::NotFinished, code, message).with_idempotency_key(key));
        let Entry { request, undelivered, .. } = entry;
        Self { request, next_step, was_not_sent: false, result, undelivered }
    }

    pub fn exit(&self) -> Exit {
        match &self.result {
            Ok(report) => Exit::from_execution(&report.execution),
            Err(failure) => failure.exit,
        }
    }

    /// Returns the values of the request's arguments, such as `10000123`.
    pub fn argument_values(&self) -> String {
        Vec::from_iter(self.request.arguments().values().map(format_value)).join(" ")
    }

    /// Returns the execution's state, such as `DENIED (AMOUNT_ABOVE_LIMIT)`, or the code of the
    /// error.
    pub fn state(&self) -> String {
        match &self.result {
            Ok(report) => execution_text::short_state(&report.execution),
            Err(failure) if self.was_not_sent && failure.exit == Exit::InDoubt => {
                "UNANSWERED".to_owned()
            }
            Err(failure) => failure.error.clone(),
        }
    }

    pub fn execution_id(&self) -> Option<&str> {
        match &self.result {
            Ok(report) => Some(&report.execution.execution_id),
            Err(failure) => failure.execution_id.as_deref(),
        }
    }

    /// Returns when the execution is next expected to change, or when the agent may ask again.
    pub fn due(&self) -> Option<Timestamp> {
        match self.next_step {
            NextStep::Resume { at } | NextStep::AskAgain { at } => at,
            _ => None,
        }
    }

    pub fn is_replayed(&self) -> bool {
        self.result.as_ref().is_ok_and(|report| matches!(report.origin, Origin::Replayed { .. }))
    }

    /// Prints the object that `request --json` prints for one execution or error, with the fields
    /// of this status added. `line` is the line of the list that the request is on.
    pub fn print_json(&self, out: Output, line: Option<u64>) {
        let next_step = self.next_step;
        let undelivered = Some(self.undelivered).filter(|count| *count > 0);
        let asked = Some(json!({ "arguments": self.request.arguments() }));
        match &self.result {
            Ok(report) => {
                // The report may have an `asked` field of its own.
                let asked = if report.asked.is_some() { None } else { asked };
                out.json(&StatusJson {
                    result: report::to_json(report, &["next_step", "line", "undelivered"]),
                    asked,
                    next_step,
                    line,
                    undelivered,
                });
            }
            Err(failure) => {
                out.json(&StatusJson { result: failure, asked, next_step, line, undelivered })
            }
        }
    }
}
