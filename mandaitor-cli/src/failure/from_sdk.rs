//! Converts the SDK's errors to failures, and chooses the exit code and the hint for each.

use mandaitor_sdk::model::ErrorCode;
use mandaitor_sdk::{BatchError, ConfigError, ErrorKind, JournalError, NextStep, ReceiptError};

use super::refusal::exit_code_and_remedy;
use super::{Exit, Failure, WRONG_TENANT, error_with_root_cause};
use crate::next_step::{AT_A_SHELL, at_time_or};

impl From<mandaitor_sdk::Error> for Failure {
    fn from(error: mandaitor_sdk::Error) -> Self {
        let mut failure = failure_for_cause(&error).with_execution_id(error.execution_id());
        let details = &mut failure.0;
        if is_in_doubt(&error) {
            details.exit = Exit::InDoubt;
        }
        details.message = error_with_root_cause(&error);
        details.hint = hint_for(&error, details.hint.take());
        details.idempotency_key = error.idempotency_key().map(str::to_owned);
        details.state = error.last_state().map(ToString::to_string);
        details.request_id = error.api().and_then(|refusal| refusal.request_id.clone());
        failure
    }
}

/// Returns whether the service may have accepted a change, and the error names no execution by
/// which to follow it up.
fn is_in_doubt(error: &mandaitor_sdk::Error) -> bool {
    // These errors arise on this machine. Without an idempotency key, they are not about a request
    // that was sent.
    let is_local_without_key =
        matches!(error.kind(), ErrorKind::Journal(_) | ErrorKind::Batch(_) | ErrorKind::NotSent)
            && error.idempotency_key().is_none();
    // The execution that `IDEMPOTENCY_IN_PROGRESS` names does not count, because it may yet come to
    // nothing.
    let names_execution =
        error.execution_id().is_some() && error.code() != Some(&ErrorCode::IdempotencyInProgress);
    error.may_have_been_taken() && !names_execution && !is_local_without_key
}

/// Returns a failure with the exit code and the error code of the error's cause. Its hint says how
/// to remove that cause. The caller sets the message.
fn failure_for_cause(error: &mandaitor_sdk::Error) -> Failure {
    let (exit, remedy) = match error.kind() {
        ErrorKind::Config(cause) => return cause.clone().into(),
        ErrorKind::Journal(cause) => return cause.clone().into(),
        ErrorKind::InvalidRequest(_) | ErrorKind::Batch(BatchError::Foreign { .. }) => {
            (Exit::Usage, None)
        }
        ErrorKind::Api(refusal) => exit_code_and_remedy(refusal),
        ErrorKind::NoAnswer { .. } => (
            Exit::Unreachable,
            Some("Check the base URL and the network; `mandaitor doctor` helps."),
        ),
        ErrorKind::Unreadable { .. } => (
            Exit::Other,
            Some(
                "Check that the base URL is the API's, with its /v1. If it is, `mandaitor doctor --compatibility` shows where its answers differ.",
            ),
        ),
        ErrorKind::NotSent | ErrorKind::Timeout => (Exit::NotFinished, None),
        ErrorKind::Receipt(cause) => {
            (exit_of_receipt(cause), Some("The write may well have happened."))
        }
        _ => (Exit::Other, None),
    };
    let mut failure = Failure::new(exit, error.name(), "");
    failure.0.hint = remedy.map(str::to_owned);
    failure
}

/// Joins the `remedy` for the cause and the SDK's next step into one hint.
fn hint_for(error: &mandaitor_sdk::Error, remedy: Option<String>) -> Option<String> {
    let is_about_an_execution = error.idempotency_key().is_some()
        || (error.may_have_been_taken() && error.execution_id().is_some());
    let step = match error.next_step() {
        NextStep::Retry { at } | NextStep::Resume { at } if !is_about_an_execution => {
            Some(format!("{}, try again.", at_time_or(at, "In a moment")))
        }
        _ if is_in_doubt(error) && !is_about_an_execution => Some(
            "It was not sent again. Look with the matching `list` or `show` command before you \
             repeat it."
                .to_owned(),
        ),
        _ if !is_about_an_execution => None,
        // For these journal errors, the message or the remedy already says what to do.
        _ if matches!(error.kind(), ErrorKind::Journal(JournalError::GivenUp { .. })) => None,
        NextStep::TellAPerson if matches!(error.kind(), ErrorKind::Journal(_)) => None,
        step => Some(AT_A_SHELL.after_error(step)),
    };
    let sentences: Vec<_> = remedy.into_iter().chain(step).collect();
    (!sentences.is_empty()).then(|| sentences.join(" "))
}

/// Distinguishes a receipt that could not be checked from one that is invalid.
fn exit_of_receipt(error: &ReceiptError) -> Exit {
    if error.is_unchecked() { Exit::Unreachable } else { Exit::BadReceipt }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        match error {
            ConfigError::MissingCredential { .. }
            | ConfigError::MalformedCredential(_)
            | ConfigError::Key(_) => Self::no_credential(error_with_root_cause(&error)),
            ConfigError::PlainHttp(_) => {
                Self::usage(error_with_root_cause(&error)).hint("--allow-http does the same.")
            }
            ConfigError::MissingTenant => {
                Self::usage(error_with_root_cause(&error)).hint("--tenant does the same.")
            }
            ConfigError::WrongTenant { .. } => {
                Self::new(Exit::Credential, WRONG_TENANT, error_with_root_cause(&error)).hint(
                    "Name your own tenant with --tenant, which goes before MANDAITOR_TENANT_ID, \
                     the API key's and the profile's. To work in both, sign in to each with \
                     `mandaitor login --profile NAME --tenant ID`.",
                )
            }
            ConfigError::ForeignObject { .. } => {
                Self::new(Exit::Credential, WRONG_TENANT, error_with_root_cause(&error))
            }
            ConfigError::Http(_) => {
                Self::new(Exit::Other, "HTTP_SETUP", error_with_root_cause(&error))
            }
            _ => Self::usage(error_with_root_cause(&error)),
        }
    }
}

impl From<JournalError> for Failure {
    fn from(error: JournalError) -> Self {
        let failure = |exit| Self::new(exit, error.name(), error_with_root_cause(&error));
        let forget_hint = |entry: &str| {
            format!(
                "`mandaitor executions list` shows what was accepted. Then `mandaitor journal forget \
                 {entry}` lets you ask again."
            )
        };
        match &error {
            JournalError::KeyLapsed { entry, .. } | JournalError::KeyConflict { entry } => {
                failure(Exit::InDoubt).hint(forget_hint(entry))
            }
            JournalError::TwoInDoubt { entry, other_entry } => {
                failure(Exit::InDoubt).hint(format!(
                    "`mandaitor executions list` shows what was accepted, and `mandaitor journal \
                     list --open` when each was sent. Then run `mandaitor journal forget` with \
                     {entry} or {other_entry}."
                ))
            }
            JournalError::ExecutionGone { entry, .. } => {
                failure(Exit::Other).hint(forget_hint(entry) + " So does --new, once.")
            }
            JournalError::GivenUp { .. } => failure(Exit::Other)
                .hint("If it is still wanted, ask for it under a new idempotency key."),
            JournalError::Damaged { path } => {
                let entry = path.file_stem().unwrap_or_default().to_string_lossy();
                failure(Exit::Other).hint(forget_hint(&entry))
            }
            JournalError::Database { is_transient: true, .. } => failure(Exit::Unreachable)
                .hint("Check that the database in MANDAITOR_JOURNAL can be reached and takes writes."),
            JournalError::Database { .. } => failure(Exit::Other).hint(
                "Check the database and the user in MANDAITOR_JOURNAL, with that user's password and \
                 rights. For TLS, sslrootcert=FILE names the authority to trust.",
            ),
            _ => failure(Exit::Other),
        }
    }
}

impl From<ReceiptError> for Failure {
    fn from(error: ReceiptError) -> Self {
        Self::new(exit_of_receipt(&error), error.code(), error.to_string())
    }
}
