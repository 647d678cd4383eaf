//! Defines [`Error`], which the clients' calls return, and chooses the next step after one.
//!
//! An error starts as a bare cause. Each layer that it passes through adds what it knows about the
//! request, with the crate-private methods at the end of the `impl` block.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;

use super::{
    ApiError, BatchError, ConfigError, ErrorKind, JournalError, ReceiptError, TransientSignerError,
};
use crate::model::{ErrorCode, Execution, ExecutionState, ToolRequest};
use crate::{Asked, NextStep, Origin};

/// A `Result` whose error is [`Error`] by default.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The error of a client's call: its cause, and what is known about the request.
///
/// An error does not always mean that nothing happened, because a response can be lost after the
/// API has accepted the request. [`next_step`](Self::next_step) says what is safe to do, and
/// [`kind`](Self::kind) returns the cause. A denial is not an error, but an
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
pub struct Error(Box<ErrorInner>);

#[derive(Clone, Debug)]
struct ErrorInner {
    kind: ErrorKind,
    may_have_been_taken: bool,
    idempotency_key: Option<String>,
    /// Whether the request pinned a version of the tool. If so, `TOOL_NOT_ENABLED` may only mean
    /// that the version is wrong.
    pins_version: bool,
    /// The id of the request's execution, if that is known to exist, or the id that the caller
    /// asked to read.
    execution_id: Option<String>,
    /// The execution's state as the journal recorded it, for when `execution` is `None`.
    last_state: Option<ExecutionState>,
    execution: Option<Execution>,
    origin: Option<Origin>,
    asked: Option<Asked>,
    /// When the pause that the API asked for in `Retry-After` ends.
    retry_at: Option<Timestamp>,
}

impl Error {
    /// Returns what the caller should do next.
    ///
    /// The step depends on the cause, on whether an execution is known to exist, and on whether
    /// repeating the call could apply a change twice.
    pub fn next_step(&self) -> NextStep {
        let at = self.0.retry_at;
        let has_execution = self.0.execution_id.is_some();
        // Without an idempotency key, the API cannot tell a repeat from a second change.
        let is_unsafe_to_repeat = self.may_have_been_taken() && self.idempotency_key().is_none();
        match self.kind() {
            ErrorKind::Timeout => NextStep::Resume { at },
            ErrorKind::NotSent if has_execution => NextStep::Resume { at },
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
            _ if !self.may_succeed_on_retry() => NextStep::TellAPerson,
            _ if has_execution => NextStep::Resume { at },
            _ if is_unsafe_to_repeat => NextStep::TellAPerson,
            _ => NextStep::Retry { at },
        }
    }

    /// Returns the cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
    }

    /// Returns a code for programs and logs, which the `mandaitor` command also prints with
    /// `--json`.
    ///
    /// This is the API's own [`code`](Self::code) if there is one, and otherwise one of the SDK's,
    /// such as `UNREACHABLE` or `KEY_LAPSED`.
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

    /// Returns the error response, if the cause is [`ErrorKind::Api`].
    pub fn api(&self) -> Option<&ApiError> {
        match self.kind() {
            ErrorKind::Api(refusal) => Some(refusal),
            _ => None,
        }
    }

    /// Returns the API's error code, if it sent one.
    pub fn code(&self) -> Option<&ErrorCode> {
        self.api()?.code.as_ref()
    }

    /// Returns whether the API accepted the request or change, or may have. After a call that makes
    /// a request or a change, this is `false` only when it is known that the API did not.
    ///
    /// The answer includes what the journal knows of earlier calls for the same operation, so it
    /// can be `true` even if this call sent nothing. If a call that only reads fails, such as
    /// [`get_execution`](crate::AgentClient::get_execution), `false` says nothing about whether the
    /// execution exists.
    pub fn may_have_been_taken(&self) -> bool {
        self.0.may_have_been_taken
    }

    /// Returns whether the cause is temporary, so that the same call may succeed later.
    ///
    /// That does not make the call safe to repeat. [`next_step`](Self::next_step) considers both.
    pub fn is_transient(&self) -> bool {
        match self.kind() {
            ErrorKind::NoAnswer { .. } => true,
            ErrorKind::Journal(cause) => cause.is_transient(),
            ErrorKind::Signing(cause) => cause.is::<TransientSignerError>(),
            ErrorKind::Api(refusal) => refusal.is_transient(),
            _ => false,
        }
    }

    /// Returns the request's idempotency key, if the error concerns a request.
    pub fn idempotency_key(&self) -> Option<&str> {
        self.0.idempotency_key.as_deref()
    }

    /// Returns the execution as this call last saw it. Its receipt has not been verified.
    pub fn execution(&self) -> Option<&Execution> {
        self.0.execution.as_ref().or_else(|| self.api()?.execution.as_ref())
    }

    /// Returns the id of the execution that the error concerns, if one is known.
    pub fn execution_id(&self) -> Option<&str> {
        if let Some(execution_id) = &self.0.execution_id {
            return Some(execution_id);
        }
        if let Some(execution) = self.execution() {
            return Some(&execution.execution_id);
        }
        self.api()?.execution_id.as_deref()
    }

    /// Returns the state in which the execution was last seen, by this call or an earlier one.
    pub fn last_state(&self) -> Option<&ExecutionState> {
        self.execution().map(|execution| &execution.state).or(self.0.last_state.as_ref())
    }

    /// Returns whether the call made its [`execution`](Self::execution) or found one that already
    /// existed. Returns `None` if the call did not get that far.
    pub fn origin(&self) -> Option<Origin> {
        self.0.origin
    }

    /// Returns whether the caller can fix the error by changing the request.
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

    /// Returns whether trying again may help.
    ///
    /// Besides a transient error, that is so for an unexpected response to a request that may have
    /// been accepted. A gateway may have replaced the API's response, and another try finds out.
    fn may_succeed_on_retry(&self) -> bool {
        let is_unexpected_response = match self.kind() {
            ErrorKind::Redirect { .. } | ErrorKind::Unreadable { .. } => true,
            ErrorKind::Api(refusal) => !refusal.is_documented_refusal(),
            _ => false,
        };
        self.is_transient() || (is_unexpected_response && self.may_have_been_taken())
    }

    pub(crate) fn asked(&self) -> Option<&Asked> {
        self.0.asked.as_ref()
    }

    /// Returns the API's `Retry-After`, or zero if it sent none.
    pub(crate) fn retry_after(&self) -> Duration {
        self.api().and_then(|refusal| refusal.retry_after).unwrap_or_default()
    }

    /// Returns whether the API itself says that the object does not exist. A gateway's 404 does not
    /// count.
    pub(crate) fn is_not_found(&self) -> bool {
        matches!(self.code(), Some(ErrorCode::ExecutionNotFound | ErrorCode::NotFound))
    }

    /// Returns the error for a wait that ended too early. `last` is the execution as it was last
    /// read, which shows that its request was accepted.
    pub(crate) fn timeout(last: Execution) -> Self {
        Self::from(ErrorKind::Timeout).with_execution(last).with_maybe_accepted(true)
    }

    /// Records when the API's `Retry-After` ends, counted from `now`.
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

    /// Marks the request as possibly accepted if `maybe` is true. The mark is never cleared.
    pub(crate) fn with_maybe_accepted(mut self, maybe: bool) -> Self {
        self.0.may_have_been_taken |= maybe;
        self
    }

    /// Records the request's idempotency key, and whether it pins a version of its tool.
    pub(crate) fn with_request(mut self, request: &ToolRequest) -> Self {
        self.0.pins_version = request.pinned_version().is_some();
        self.with_key(request.key())
    }

    pub(crate) fn with_key(mut self, key: &str) -> Self {
        self.0.idempotency_key = Some(key.to_owned());
        self
    }

    /// Attaches the execution, unless the error already has one, which is then the more recent.
    pub(crate) fn with_execution(mut self, execution: Execution) -> Self {
        self.0.execution_id.get_or_insert_with(|| execution.execution_id.clone());
        self.0.execution.get_or_insert(execution);
        self
    }

    /// Records that the execution exists, for a caller that has only its id and perhaps its state.
    pub(crate) fn with_execution_id(mut self, id: &str, state: Option<&ExecutionState>) -> Self {
        self.0.execution_id.get_or_insert_with(|| id.to_owned());
        self.0.last_state = state.cloned();
        self
    }
}

/// Implements `From` for each cause, making an error that knows nothing about the request yet.
macro_rules! error_from {
    ($($cause:ty),+) => {$(
        impl From<$cause> for Error {
            fn from(cause: $cause) -> Self {
                Self(Box::new(ErrorInner {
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
                // The messages of these causes already say so.
                (ErrorKind::Journal(_) | ErrorKind::Batch(_), None) => {}
                (ErrorKind::NotSent, None) => f.write_str("the journal could not be read, and ")?,
                (_, None) => f.write_str("the change may have been accepted: ")?,
                (_, Some(key)) => {
                    write!(f, "the request may have been accepted (idempotency key {key}): ")?;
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
