//! The command's error type. A [`Failure`] has an exit code, an error code, a message and often a
//! hint for what to do next.
//!
//! `exit` lists the exit codes. `from_sdk` converts the SDK's errors, and uses `refusal` for the
//! API's own.

mod exit;
mod from_sdk;
mod refusal;

use mandaitor_mock_server::MockError;
pub use mandaitor_sdk::internal::advice::error_with_root_cause;
use serde::Serialize;

pub use self::exit::Exit;

/// The error code of every refusal to act on another tenant.
pub const WRONG_TENANT: &str = "WRONG_TENANT";
/// The error code for a change of mandates that did not finish because a person stopped the agent.
pub const AGENT_STOPPED: &str = "AGENT_STOPPED";

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// An error that ends a command. It is boxed to keep `Result` small, and dereferences to its
/// [`FailureDetails`].
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct Failure(Box<FailureDetails>);

/// The fields of a [`Failure`], which are also its JSON form.
#[derive(Debug, Serialize)]
pub struct FailureDetails {
    #[serde(skip)]
    pub exit: Exit,
    /// The error code for scripts, such as `USAGE`.
    pub error: String,
    pub message: String,
    /// What the user can do about the failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub execution_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    /// The execution's state when it was last seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<String>,
    /// The individual mistakes, if the failure is about several, such as the bad lines of a file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,
}

impl std::ops::Deref for Failure {
    type Target = FailureDetails;

    fn deref(&self) -> &FailureDetails {
        &self.0
    }
}

impl Failure {
    pub fn new(exit: Exit, code: &str, message: impl Into<String>) -> Self {
        let error = code.to_owned();
        let message = message.into();
        Self(Box::new(FailureDetails {
            exit,
            error,
            message,
            hint: None,
            idempotency_key: None,
            execution_id: None,
            request_id: None,
            state: None,
            problems: Vec::new(),
        }))
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Exit::Usage, "USAGE", message)
    }

    pub fn no_credential(message: impl Into<String>) -> Self {
        Self::new(Exit::Credential, "NO_CREDENTIAL", message)
    }

    pub fn interrupted() -> Self {
        Self::new(Exit::Interrupted, "INTERRUPTED", "stopped with Ctrl-C")
    }

    /// Returns the failure for an answer that lacks `what`, without which the command cannot safely
    /// go on.
    pub fn unreadable_answer(what: impl std::fmt::Display) -> Self {
        let message =
            format!("could not read {what} in the service's answer, so this went no further");
        Self::new(Exit::Other, "UNREADABLE_ANSWER", message)
            .hint("`mandaitor doctor --compatibility` shows where this service's answers differ.")
    }

    /// Returns the failure for an I/O error. `doing` begins the message, as in "cannot read FILE".
    pub fn io(doing: impl std::fmt::Display, cause: &dyn std::error::Error) -> Self {
        Self::new(Exit::Other, "IO", format!("{doing}: {}", error_with_root_cause(cause)))
    }

    pub fn cannot_write(path: &std::path::Path, cause: &std::io::Error) -> Self {
        Self::io(format_args!("cannot write {}", path.display()), cause)
    }

    /// Sets the hint, in place of any earlier one.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub fn message(mut self, message: impl Into<String>) -> Self {
        self.0.message = message.into();
        self
    }

    pub fn problems(mut self, problems: Vec<String>) -> Self {
        self.0.problems = problems;
        self
    }

    pub fn without_hint(mut self) -> Self {
        self.0.hint = None;
        self
    }

    pub fn exit(mut self, exit: Exit) -> Self {
        self.0.exit = exit;
        self
    }

    /// Names the idempotency key of the request that failed.
    pub fn with_idempotency_key(mut self, idempotency_key: &str) -> Self {
        self.0.idempotency_key = Some(idempotency_key.to_owned());
        self
    }

    /// Names the execution that the failure is about, unless it names one already.
    pub fn with_execution_id(mut self, execution_id: Option<&str>) -> Self {
        self.0.execution_id = self.0.execution_id.or(execution_id.map(str::to_owned));
        self
    }
}

impl From<MockError> for Failure {
    fn from(error: MockError) -> Self {
        let is_usage = matches!(error, MockError::Exposed(_) | MockError::PublicUrl(_));
        Self::new(
            if is_usage { Exit::Usage } else { Exit::Other },
            "MOCK",
            error_with_root_cause(&error),
        )
    }
}
