use std::fmt;
use std::time::Duration;

use jiff::Timestamp;

use super::{
    ApiError, BatchError, ConfigError, ErrorKind, JournalError, ReceiptError, TransientSignerError,
};
use crate::model::{ErrorCode, Execution, ExecutionState, ToolRequest};
use crate::{Asked, NextStep, Origin};

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A call that did not end as asked: the cause, and what is known of the request.
///
/// [`next_step`](Self::next_step) says what to do about it. A denial is not an error; see
/// [`Outcome`](crate::Outcome).
///
/// ```
/// use mandaitor_sdk::{NextStep, ToolRequest};
///
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let mock = mandaitor_mock_server::MockServer::start().await?;
/// # use mandaitor_mock_server::{Fault, FaultKind};
/// # mock.arm(Fault::times(FaultKind::DropResponse, 5))?;
/// # let agent = mock.skipping_time().agent();
/// let request = ToolRequest::release("10000123");
/// let outcome = match agent.execute(&request).await {
///     Ok(outcome) => outcome,
///     Err(error) => match (error.next_step(), error.execution_id()) {
///         // In a real program, first wait until `at`, or back off.
///         (NextStep::Retry { .. }, _) => agent.execute(&request).await?,
///         (NextStep::Resume { .. }, Some(id)) => agent.resume(id).await?,
///         _ => return Err(error.into()),
///     },
/// };
/// # assert_eq!((outcome.next_step(), mock.writes()?.len()), (NextStep::Done, 1));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    may_have_been_taken: bool,
    idempotency_key: Option<String>,
    /// The request pinned a version of the tool, so `TOOL_NOT_ENABLED` may be about that.
    pins_version: bool,
    /// An execution that is known to exist.
    execution_id: Option<String>,
    last_state: Option<ExecutionState>,
    execution: Option<Execution>,
    origin: Option<Origin>,
    asked: Option<Asked>,
    retry_at: Option<Timestamp>,
}

impl Error {
    /// What to do now.
    pub fn next_step(&self) -> NextStep {
        let at = self.0.retry_at;
        let is_taken = self.0.execution_id.is_some();
        let is_keyless_change = self.may_have_been_taken() && self.idempotency_key().is_none();
        match self.kind() {
            ErrorKind::Timeout => NextStep::Resume { at },
            ErrorKind::NotSent if is_taken => NextStep::Resume { at },
            ErrorKind::NotSent => NextStep::Retry { at },
            ErrorKind::Receipt(cause) if cause.is_unchecked() => NextStep::Resume { at },
            ErrorKind::Journal(cause) if cause.is_transient() => NextStep::Retry { at },
            ErrorKind::Journal(cause) if cause.name() == "EXPIRED" => NextStep::AskAgain { at },
            ErrorKind::Journal(cause) if cause.name() == "WITHDRAWN" => NextStep::GiveUp,
            ErrorKind::Batch(BatchError::Busy { .. }) => NextStep::Retry { at },
            ErrorKind::Receipt(_) | ErrorKind::Journal(_) | ErrorKind::Batch(_) => {
                NextStep::TellAPerson
            }
            _ if self.is_correctable() => NextStep::Correct,
            _ if !self.may_pass() => NextStep::TellAPerson,
            _ if is_taken => NextStep::Resume { at },
            _ if is_keyless_change => NextStep::TellAPerson,
            _ => NextStep::Retry { at },
        }
    }

    /// What went wrong.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// A code for programs and logs, as the command prints it with `--json`. It is the API's own
    /// where there is one, and otherwise one such as `UNREACHABLE` or `KEY_LAPSED`.
    pub fn name(&self) -> &str {
        match self.kind() {
            ErrorKind::Config(cause) => cause.name(),
            ErrorKind::InvalidRequest(_) => "INVALID_REQUEST",
            ErrorKind::Signing(_) => "ERROR",
            ErrorKind::Api(refusal) => {
                refusal.code.as_ref().map_or("HTTP_ERROR", ErrorCode::as_str)
            }
            ErrorKind::NoAnswer { .. } => "UNREACHABLE",
            ErrorKind::Redirect { .. } => "REDIRECT",
            ErrorKind::Unreadable { .. } => "UNREADABLE_ANSWER",
            ErrorKind::Timeout => "NOT_FINISHED",
            ErrorKind::NotSent => "NOT_SENT",
            ErrorKind::Receipt(cause) => cause.code(),
            ErrorKind::Journal(cause) => cause.name(),
            ErrorKind::Batch(BatchError::Damaged { .. }) => "DAMAGED_FILE",
            ErrorKind::Batch(_) => "OUT_DIR",
        }
    }

    /// The API's refusal, if that is the cause.
    pub fn api(&self) -> Option<&ApiError> {
        match self.kind() {
            ErrorKind::Api(refusal) => Some(refusal),
            _ => None,
        }
    }

    /// The API's error code, if it gave one.
    pub fn code(&self) -> Option<&ErrorCode> {
        self.api()?.code.as_ref()
    }

    /// Whether the request, or the change, was taken or may have been. It is false only when it
    /// is known that it was not.
    ///
    /// That covers what the journal holds of earlier calls for the same intent.
    pub fn may_have_been_taken(&self) -> bool {
        self.0.may_have_been_taken
    }

    /// Whether the same call may succeed later, unchanged.
    pub fn is_transient(&self) -> bool {
        match self.kind() {
            ErrorKind::NoAnswer { .. } => true,
            ErrorKind::Journal(cause) => cause.is_transient(),
            ErrorKind::Signing(cause) => cause.is::<TransientSignerError>(),
            ErrorKind::Api(refusal) => refusal.is_transient(),
            _ => false,
        }
    }

    /// The key that the request was sent under.
    pub fn idempotency_key(&self) -> Option<&str> {
        self.0.idempotency_key.as_deref()
    }

    /// The execution as it was last seen. Its receipt has not been verified.
    pub fn execution(&self) -> Option<&Execution> {
        self.0.execution.as_ref().or_else(|| self.api()?.execution.as_ref())
    }

    /// The id of the execution concerned, if one is known.
    pub fn execution_id(&self) -> Option<&str> {
        let seen = || Some(self.execution()?.execution_id.as_str());
        let named = || self.api()?.execution_id.as_deref();
        self.0.execution_id.as_deref().or_else(seen).or_else(named)
    }

    /// The state in which that execution was last seen, by this call or an earlier one.
    pub fn last_state(&self) -> Option<&ExecutionState> {
        self.execution().map(|execution| &execution.state).or(self.0.last_state.as_ref())
    }

    /// How the call came by [`execution`](Self::execution), where it got that far.
    pub fn origin(&self) -> Option<Origin> {
        self.0.origin
    }

    fn is_correctable(&self) -> bool {
        use ErrorCode::*;
        match self.code() {
            Some(InvalidRequest | InvalidArguments | IdempotencyConflict | ExecutionNotFound) => {
                true
            }
            Some(ToolNotEnabled) => self.0.pins_version,
            _ => matches!(self.kind(), ErrorKind::InvalidRequest(_)),
        }
    }

    /// Whatever a gateway made of a request that may have been taken, asking again finds out.
    fn may_pass(&self) -> bool {
        let is_garbled = match self.kind() {
            ErrorKind::Redirect { .. } | ErrorKind::Unreadable { .. } => true,
            ErrorKind::Api(refusal) => !refusal.is_documented_refusal(),
            _ => false,
        };
        self.is_transient() || is_garbled && self.may_have_been_taken()
    }

    pub(crate) fn asked(&self) -> Option<&Asked> {
        self.0.asked.as_ref()
    }

    /// Zero unless the API asked for a pause.
    pub(crate) fn retry_after(&self) -> Duration {
        self.api().and_then(|refusal| refusal.retry_after).unwrap_or_default()
    }

    /// Whether the API itself says that there is no such object.
    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self.code(), Some(ErrorCode::ExecutionNotFound | ErrorCode::NotFound))
    }

    pub(crate) fn with_retry_time(mut self, now: Timestamp) -> Self {
        let pause = self.api().and_then(|refusal| refusal.retry_after);
        self.0.retry_at = pause.map(|pause| now.checked_add(pause).unwrap_or(Timestamp::MAX));
        self
    }

    pub(crate) fn with_origin(mut self, origin: Origin, asked: Option<Asked>) -> Self {
        self.0.origin = Some(origin);
        self.0.asked = asked;
        self
    }

    pub(crate) fn maybe_taken(mut self, maybe: bool) -> Self {
        self.0.may_have_been_taken |= maybe;
        self
    }

    pub(crate) fn about_request(mut self, request: &ToolRequest) -> Self {
        self.0.pins_version = request.pinned_version().is_some();
        self.with_key(request.key())
    }

    pub(crate) fn with_key(mut self, key: &str) -> Self {
        self.0.idempotency_key = Some(key.to_owned());
        self
    }

    /// What the error holds already is newer, and stays.
    pub(crate) fn with_execution(mut self, execution: Execution) -> Self {
        self.0.execution_id.get_or_insert_with(|| execution.execution_id.clone());
        self.0.execution.get_or_insert(execution);
        self
    }

    pub(crate) fn with_execution_id(mut self, id: &str, state: Option<&ExecutionState>) -> Self {
        self.0.execution_id.get_or_insert_with(|| id.to_owned());
        self.0.last_state = state.cloned();
        self
    }
}

macro_rules! error_from {
    ($($cause:ty),+) => {$(
        impl From<$cause> for Error {
            fn from(cause: $cause) -> Self {
                Self(Box::new(Details {
                    kind: cause.into(),
                    may_have_been_taken: false,
                    idempotency_key: None,
                    pins_version: false,
                    execution_id: None,
                    last_state: None,
                    execution: None,
                    origin: None,
                    asked: None,
                    retry_at: None,
                }))
            }
        }
    )+};
}
error_from!(ErrorKind, ConfigError, ReceiptError, JournalError, BatchError, Box<ApiError>);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(id) = &self.0.execution_id {
            if let Some(state) = self.last_state() {
                write!(f, "{id} was last seen as {state}: ")?;
            }
        } else if self.may_have_been_taken() {
            match (self.kind(), self.idempotency_key()) {
                // These say it themselves.
                (ErrorKind::Journal(_) | ErrorKind::Batch(_), None) => {}
                (ErrorKind::NotSent, None) => f.write_str("the journal could not be read, and ")?,
                (_, None) => f.write_str("the change may have been taken: ")?,
                (_, Some(key)) => {
                    write!(f, "the request may have been taken (idempotency key {key}): ")?;
                }
            }
        }
        self.kind().fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.kind().source()
    }
}
