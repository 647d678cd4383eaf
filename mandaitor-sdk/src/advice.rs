//! Turns outcomes, errors and next steps into sentences. The command and the tools for a language
//! model share them, so that both give the same advice.

use jiff::Timestamp;

use crate::model::{ExecutionState, StateReason};
use crate::{EarlierSuccess, NextStep, Origin, Report, VerifiedReceipt};

/// The phrases that tell one kind of reader, such as a person at a shell or a language model, how
/// to carry out each [`NextStep`].
pub struct StepPhrases {
    /// How to read the execution again.
    pub resume: &'static str,
    /// How to make the same call again.
    pub repeat: &'static str,
    /// How to make a new request.
    pub ask_again: &'static str,
    /// How to hand the problem to a person.
    pub get_help: &'static str,
}

impl StepPhrases {
    /// Returns the step after an error, as a sentence.
    ///
    /// Only `Resume` is worded differently from [`after_outcome`](Self::after_outcome). After an
    /// error its time is the earliest at which to call again, and not the time by which to expect
    /// news.
    pub fn after_error(&self, step: NextStep) -> String {
        match step {
            NextStep::Resume { at } => {
                format!(
                    "{}, {}; do not make a new request.",
                    at_time_or(at, "In a moment"),
                    self.resume
                )
            }
            step => self.after_outcome(step),
        }
    }

    /// Returns the step after an outcome, as a sentence.
    pub fn after_outcome(&self, step: NextStep) -> String {
        let Self { resume, repeat, ask_again, get_help } = self;
        match step {
            NextStep::Done => "Nothing more is needed.".to_owned(),
            NextStep::Resume { at: None } => {
                format!("Do not make a new request; {resume} shortly.")
            }
            NextStep::Resume { at: Some(at) } => {
                format!(
                    "Do not make a new request; {resume} later. Expect an update by {}.",
                    format_utc(at)
                )
            }
            NextStep::Retry { at } => {
                format!("{}, {repeat}; that cannot write twice.", at_time_or(at, "In a moment"))
            }
            NextStep::AskAgain { at } => {
                format!("{}, {ask_again}.", at_time_or(at, "If it is still wanted"))
            }
            NextStep::Correct => "Correct the request, and ask again.".to_owned(),
            NextStep::GiveUp => "Do not ask again.".to_owned(),
            _ => format!("Do not ask again as it is; {get_help}."),
        }
    }
}

/// Returns "At TIME or later" to begin a sentence with, or `otherwise` if no time is known.
pub fn at_time_or(at: Option<Timestamp>, otherwise: &str) -> String {
    at.map_or_else(|| otherwise.to_owned(), |at| format!("At {} or later", format_utc(at)))
}

/// Formats a time in UTC. It is rounded up to the second, so that a reader never acts too early.
fn format_utc(time: Timestamp) -> String {
    let rounding = jiff::TimestampRound::new().smallest(jiff::Unit::Second);
    format!("{:.0}", time.round(rounding.mode(jiff::RoundMode::Ceil)).unwrap_or(time))
}

/// Returns a sentence that says what happened.
///
/// The sentence speaks only of this execution, because another may have written to the same record.
pub fn outcome_summary(report: &Report<Option<VerifiedReceipt>>) -> String {
    use ExecutionState::{AwaitingApproval, Denied, Failed, Succeeded, Unknown};
    if let Some(EarlierSuccess { execution_id, asked_at, .. }) = &report.earlier_success {
        return format!(
            "This execution wrote nothing, but this agent's request of {asked_at:.0} had already \
             succeeded, as {execution_id}."
        );
    }
    let sentence = match (&report.execution.state, &report.execution.state_reason) {
        (Succeeded, StateReason::ResolvedByOperator) => {
            "A person declared it done, so there is no receipt."
        }
        (Failed, StateReason::ResolvedByOperator) => {
            "A person declared it not done, so there is no receipt."
        }
        (Succeeded, _) => "It is done, and the receipt is verified.",
        (Denied, StateReason::ApprovalRejected) => {
            "A person rejected it, so this execution wrote nothing."
        }
        (Denied, StateReason::MandateNotYetValid) => {
            "This execution wrote nothing. Asking again helps only once the mandate has started."
        }
        (Denied | Failed, _) => "This execution wrote nothing.",
        (AwaitingApproval, _) => "A person must approve it first.",
        (Unknown, _) => "The write may have happened.",
        _ => "It is still in progress.",
    };
    sentence.to_owned()
}

/// Returns a note that the call found an existing execution, or `None` if it repeated no request.
pub fn origin_note(origin: Origin) -> Option<String> {
    match origin {
        Origin::KnownKey => {
            Some("Replayed: this idempotency key had named the request already.".to_owned())
        }
        Origin::Resumed { asked_at } => {
            Some(format!("Resumed the request from {asked_at:.0}; no second execution was made."))
        }
        Origin::Replayed { ended_at } => Some(format!(
            "Replayed the outcome from {ended_at:.0}, of the request as it was made then; nothing \
             new was asked for."
        )),
        _ => None,
    }
}

/// Formats an error with its root cause. The causes in between add nothing for a reader.
pub fn error_with_root_cause(error: &dyn std::error::Error) -> String {
    match std::iter::successors(error.source(), |cause| cause.source()).last() {
        Some(root) => format!("{error}: {root}"),
        None => error.to_string(),
    }
}
