//! Exit codes, and errors that name their cause and the next step.

use std::process::ExitCode;

use mandaitor_mock_server::MockError;
use mandaitor_sdk::model::ErrorCode;
use mandaitor_sdk::{ApiError, ConfigError, ErrorKind, JournalError, NextStep, ReceiptError};
use serde::Serialize;

use crate::next_step::{AT_A_SHELL, from_when};
use crate::ui::{self, Out};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Done,
    Other,
    Usage,
    BadReceipt,
    Credential,
    Unreachable,
    Denied,
    Failed,
    NotFinished,
    Unknown,
    NothingDecided,
    MayHaveBeenTaken,
    ResolvedByPerson,
    /// The code of a command that `mock exec` ran.
    Passed(u8),
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(match exit {
            Exit::Done => 0,
            Exit::Other => 1,
            Exit::Usage => 2,
            Exit::BadReceipt => 3,
            Exit::Credential => 4,
            Exit::Unreachable => 5,
            Exit::Denied => 6,
            Exit::Failed => 7,
            Exit::NotFinished => 8,
            Exit::Unknown => 9,
            Exit::NothingDecided => 10,
            Exit::MayHaveBeenTaken => 11,
            Exit::ResolvedByPerson => 12,
            Exit::Passed(code) => code,
        })
    }
}

#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Failure(Box<Details>);

#[derive(Debug, Serialize)]
pub struct Details {
    #[serde(skip)]
    pub exit: Exit,
    pub error: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub execution_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    /// Of the execution, as it was last seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
}

impl std::ops::Deref for Failure {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl Failure {
    pub fn new(exit: Exit, code: &str, message: impl Into<String>) -> Self {
        let (error, message) = (code.to_owned(), message.into());
        Self(Box::new(Details {
            exit,
            error,
            message,
            hint: None,
            idempotency_key: None,
            execution_id: None,
            request_id: None,
            state: None,
        }))
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Exit::Usage, "USAGE", message)
    }

    pub fn no_credential(message: impl Into<String>) -> Self {
        Self::new(Exit::Credential, "NO_CREDENTIAL", message)
    }

    pub fn io(doing: impl std::fmt::Display, cause: &dyn std::error::Error) -> Self {
        Self::new(Exit::Other, "IO", format!("{doing}: {}", explain(cause)))
    }

    pub fn cannot_write(path: &std::path::Path, cause: &std::io::Error) -> Self {
        Self::io(format_args!("cannot write {}", path.display()), cause)
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub fn exit(mut self, exit: Exit) -> Self {
        self.0.exit = exit;
        self
    }

    pub fn about(mut self, execution_id: Option<&str>) -> Self {
        self.0.execution_id = self.0.execution_id.or(execution_id.map(str::to_owned));
        self
    }

    pub fn report(&self, out: Out) -> Exit {
        if out.is_json() {
            out.json(self);
        }
        ui::error(&self.message, self.hint.as_deref());
        self.exit
    }
}

/// An error and its root cause. The layers between add nothing for a reader.
pub fn explain(error: &dyn std::error::Error) -> String {
    match std::iter::successors(error.source(), |cause| cause.source()).last() {
        Some(root) => format!("{error}: {root}"),
        None => error.to_string(),
    }
}

impl From<mandaitor_sdk::Error> for Failure {
    fn from(error: mandaitor_sdk::Error) -> Self {
        let mut failure = cause_of(&error).about(error.execution_id());
        let details = &mut failure.0;
        if is_in_doubt(&error) {
            details.exit = Exit::MayHaveBeenTaken;
        }
        details.message = explain(&error);
        details.hint = hint_for(&error, details.hint.take());
        details.idempotency_key = error.idempotency_key().map(str::to_owned);
        details.state = error.last_state().map(ToString::to_string);
        details.request_id = error.api().and_then(|refusal| refusal.request_id.clone());
        failure
    }
}

/// A change went out and nothing is known of it, not even its execution's id.
fn is_in_doubt(error: &mandaitor_sdk::Error) -> bool {
    let is_unread_journal =
        matches!(error.kind(), ErrorKind::Journal(_)) && error.idempotency_key().is_none();
    // `IDEMPOTENCY_IN_PROGRESS` names an execution that may yet come to nothing.
    let is_named =
        error.execution_id().is_some() && error.code() != Some(&ErrorCode::IdempotencyInProgress);
    error.may_have_been_taken() && !is_named && !is_unread_journal
}

/// The exit code and error code of the cause, and how to remove that cause.
fn cause_of(error: &mandaitor_sdk::Error) -> Failure {
    let (exit, code, remedy) = match error.kind() {
        ErrorKind::Config(cause) => return cause.clone().into(),
        ErrorKind::Journal(cause) => return cause.clone().into(),
        ErrorKind::InvalidRequest(_) => (Exit::Usage, "INVALID_REQUEST", None),
        ErrorKind::Api(refusal) => classify(refusal),
        ErrorKind::NoAnswer { .. } => (
            Exit::Unreachable,
            "UNREACHABLE",
            Some("Check the base URL and the network; `mandaitor doctor` helps."),
        ),
        ErrorKind::Redirect { .. } => (Exit::Other, "REDIRECT", None),
        ErrorKind::Unreadable { .. } => (
            Exit::Other,
            "UNREADABLE_ANSWER",
            Some("Check that the base URL is the API's, with its /v1."),
        ),
        ErrorKind::Timeout => (Exit::NotFinished, "NOT_FINISHED", None),
        ErrorKind::Receipt(cause) => {
            (exit_of_receipt(cause), cause.code(), Some("The write may well have happened."))
        }
        _ => (Exit::Other, "ERROR", None),
    };
    let mut failure = Failure::new(exit, code, "");
    failure.0.hint = remedy.map(str::to_owned);
    failure
}

/// The remedy for the cause, and then the SDK's next step.
fn hint_for(error: &mandaitor_sdk::Error, remedy: Option<String>) -> Option<String> {
    let is_about_an_execution = error.idempotency_key().is_some()
        || error.may_have_been_taken() && error.execution_id().is_some();
    let step = match error.next_step() {
        NextStep::Retry { at } | NextStep::Resume { at } if !is_about_an_execution => {
            Some(format!("{}, try again.", from_when(at, "In a moment")))
        }
        _ if is_in_doubt(error) && !is_about_an_execution => Some(
            "It was not sent again. Look with the matching `list` or `show` command before you \
             repeat it."
                .to_owned(),
        ),
        // The journal's messages say what the person is to do.
        _ if !is_about_an_execution => None,
        NextStep::TellAPerson if matches!(error.kind(), ErrorKind::Journal(_)) => None,
        step => Some(AT_A_SHELL.after_error(step)),
    };
    let sentences = Vec::from_iter(remedy.into_iter().chain(step));
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

pub fn exit_of_receipt(error: &ReceiptError) -> Exit {
    if error.is_unchecked() { Exit::Unreachable } else { Exit::BadReceipt }
}

fn classify(refusal: &ApiError) -> (Exit, &str, Option<&'static str>) {
    use ErrorCode::*;
    use Exit::{Credential, NothingDecided, Other, Unreachable};
    let (exit, hint) = match (&refusal.code, refusal.status) {
        (Some(InvalidClient | InvalidGrant | InvalidToken), _) => {
            (Credential, "`mandaitor doctor` finds out why the agent is refused.")
        }
        (Some(ToolNotEnabled), _) => (
            Other,
            "`mandaitor tools` lists the tools. An administrator enables one with `mandaitor \
             connectors enable`.",
        ),
        (Some(IdempotencyConflict), _) => {
            (Other, "Send the first request unchanged, or give the new one a key of its own.")
        }
        (Some(NotAPerson), _) => {
            (Credential, "An API key cannot do this. Sign in with `mandaitor login`.")
        }
        (Some(NotTheApprover), _) => (
            Credential,
            "The mandate names someone else. Ask them, or compare `mandaitor whoami` with the \
             mandate.",
        ),
        (Some(MfaRequired), _) => {
            (Credential, "Sign in again with your second factor: `mandaitor login`.")
        }
        (Some(DigestMismatch | ApprovalSuperseded), _) => (
            NothingDecided,
            "Nothing was approved. Read the request as it now is, then decide again.",
        ),
        (Some(ApprovalExpired), _) => (
            NothingDecided,
            "This execution wrote nothing. If it is still wanted, the agent must ask again.",
        ),
        (Some(ApprovalInProgress | ResolutionInProgress), _) => (
            NothingDecided,
            "Wait a moment, then look at it again with `mandaitor executions show`.",
        ),
        (Some(ExecutionDenied), _) => (
            NothingDecided,
            "The record or the mandate has changed, so this execution wrote nothing. The agent \
             must ask again.",
        ),
        (Some(NotAwaitingApproval), _) => (
            NothingDecided,
            "It was decided or withdrawn already. `mandaitor executions show` tells what became \
             of it.",
        ),
        (Some(OutcomeContradicted | NotUnknown), _) => (
            NothingDecided,
            "Your outcome was not recorded. `mandaitor executions show` tells how it stands.",
        ),
        (_, 401) => (
            Credential,
            "Sign in again with `mandaitor login`, or check MANDAITOR_TOKEN and MANDAITOR_API_KEY.",
        ),
        (_, 403) => {
            (Credential, "Ask someone whose role allows it. `mandaitor whoami` shows who you are.")
        }
        (_, 408 | 429 | 500..) => (Unreachable, ""),
        _ => (Other, ""),
    };
    (
        exit,
        refusal.code.as_ref().map_or("HTTP_ERROR", ErrorCode::as_str),
        Some(hint).filter(|hint| !hint.is_empty()),
    )
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        match error {
            ConfigError::MissingCredential { .. }
            | ConfigError::MalformedCredential(_)
            | ConfigError::Key(_) => Self::no_credential(explain(&error)),
            ConfigError::PlainHttp(_) => {
                Self::usage(explain(&error)).hint("--allow-http does the same.")
            }
            ConfigError::MissingTenant => {
                Self::usage(explain(&error)).hint("--tenant does the same.")
            }
            ConfigError::Http(_) => Self::new(Exit::Other, "HTTP_SETUP", explain(&error)),
            _ => Self::usage(explain(&error)),
        }
    }
}

impl From<JournalError> for Failure {
    fn from(error: JournalError) -> Self {
        let failure = |exit, code| Self::new(exit, code, explain(&error));
        let forget = |entry: &str| {
            format!(
                "`mandaitor executions list` shows what was taken. Then `mandaitor journal forget \
                 {entry}` lets you ask again."
            )
        };
        match &error {
            JournalError::KeyLapsed { entry, .. } => {
                failure(Exit::MayHaveBeenTaken, "KEY_LAPSED").hint(forget(entry))
            }
            JournalError::KeyConflict { entry } => {
                failure(Exit::MayHaveBeenTaken, "KEY_CONFLICT").hint(forget(entry))
            }
            JournalError::ExecutionGone { entry, .. } => {
                failure(Exit::Other, "EXECUTION_GONE").hint(forget(entry) + " So does --new, once.")
            }
            JournalError::Damaged { path } => {
                let entry = path.file_stem().unwrap_or_default().to_string_lossy();
                failure(Exit::Other, "JOURNAL").hint(forget(&entry))
            }
            _ => failure(Exit::Other, "JOURNAL"),
        }
    }
}

impl From<ReceiptError> for Failure {
    fn from(error: ReceiptError) -> Self {
        Self::new(exit_of_receipt(&error), error.code(), error.to_string())
    }
}

impl From<MockError> for Failure {
    fn from(error: MockError) -> Self {
        let is_usage = matches!(error, MockError::Exposed(_) | MockError::PublicUrl(_));
        Self::new(if is_usage { Exit::Usage } else { Exit::Other }, "MOCK", explain(&error))
    }
}
