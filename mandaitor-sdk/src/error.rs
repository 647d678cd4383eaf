use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::model::{ErrorCode, Execution, Problem};
use crate::receipt::DidError;
use crate::{JournalError, KeyError, Origin, ReceiptError};

/// The result of a call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

pub(crate) type Cause = Arc<dyn std::error::Error + Send + Sync>;

/// A call that did not end as asked: the cause, and what is known of the request.
///
/// A denial is not an error; see [`Outcome`](crate::Outcome).
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    may_have_been_taken: bool,
    idempotency_key: Option<String>,
    execution: Option<Execution>,
    origin: Option<Origin>,
}

/// The cause of an [`Error`].
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting is missing or wrong. Nothing was sent.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The request failed the local checks. Nothing was sent.
    #[error("the request is not valid: {}", listed(.0))]
    InvalidRequest(Vec<Problem>),
    /// The agent's signer failed.
    #[error("could not sign as the agent")]
    Signing(#[source] Cause),
    /// The API, or a gateway before it, answered with an error status.
    #[error(transparent)]
    Api(#[from] Box<ApiError>),
    /// No connection, or no answer on it in time.
    #[error("no answer from {url}")]
    NoAnswer {
        /// What was called.
        url: String,
        /// What the connection did.
        source: Cause,
    },
    /// Redirects are not followed, because credentials would go with them.
    #[error("{url} redirects to {location:?}, which is not followed: check the base URL")]
    Redirect {
        /// What was called.
        url: String,
        /// Where it points.
        location: String,
    },
    /// The answer is not what the API documents.
    #[error("could not read the answer from {url}: {problem}")]
    Unreadable {
        /// What was called.
        url: String,
        /// What is wrong, and where in the answer.
        problem: Problem,
    },
    /// The wait ended first. [`Error::execution`] is the last state read; resume it by its id.
    #[error("the execution has not finished yet")]
    Timeout,
    /// The receipt is bad, missing or could not be checked. This is never a reason to ask again:
    /// the write may well have happened.
    #[error(transparent)]
    Receipt(#[from] ReceiptError),
    /// The journal stopped the request.
    #[error(transparent)]
    Journal(#[from] JournalError),
}

impl Error {
    /// The cause.
    pub fn kind(&self) -> &ErrorKind {
        &self.0.kind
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

    /// Whether the change may have been made all the same, because an attempt went unanswered.
    /// Send a [`ToolRequest`](crate::ToolRequest) again only under the same key; for any other
    /// change, read what happened first.
    pub fn may_have_been_taken(&self) -> bool {
        self.0.may_have_been_taken
    }

    /// Whether the same call may succeed later, unchanged.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind(), ErrorKind::NoAnswer { .. })
            || self.api().is_some_and(ApiError::is_transient)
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
        let named = || self.api()?.execution_id.as_deref();
        self.execution().map(|execution| execution.execution_id.as_str()).or_else(named)
    }

    /// How the call came by [`execution`](Self::execution), where it got that far.
    pub fn origin(&self) -> Option<Origin> {
        self.0.origin
    }

    pub(crate) fn with_origin(mut self, origin: Origin) -> Self {
        self.0.origin = Some(origin);
        self
    }

    pub(crate) fn maybe_taken(mut self, maybe: bool) -> Self {
        self.0.may_have_been_taken |= maybe;
        self
    }

    pub(crate) fn with_key(mut self, key: &str) -> Self {
        self.0.idempotency_key = Some(key.to_owned());
        self
    }

    pub(crate) fn with_execution(mut self, execution: Option<Execution>) -> Self {
        self.0.execution = self.0.execution.or(execution);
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
                    execution: None,
                    origin: None,
                }))
            }
        }
    )+};
}
error_from!(ErrorKind, ConfigError, ReceiptError, JournalError, Box<ApiError>);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.may_have_been_taken(), self.idempotency_key(), &self.0.execution) {
            (true, Some(key), _) => {
                write!(f, "the request may have been taken (idempotency key {key}): ")?;
            }
            (true, None, _) => f.write_str("the change may have been taken: ")?,
            (false, _, Some(last)) => write!(f, "{} is {}: ", last.execution_id, last.state)?,
            (false, _, None) => {}
        }
        self.kind().fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.kind().source()
    }
}

/// An answer with an error status.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ApiError {
    /// The HTTP status.
    pub status: u16,
    /// The code to act on. A gateway's answer has none.
    pub code: Option<ErrorCode>,
    /// For people to read.
    pub message: String,
    /// Each problem of an invalid request.
    pub problems: Vec<Problem>,
    /// The execution that the idempotency key already names.
    pub execution_id: Option<String>,
    /// With a 409 on an approval or resolution: the execution as it is now.
    pub execution: Option<Execution>,
    /// How long the API asked to wait.
    pub retry_after: Option<Duration>,
    /// The API's id for the request, for its support.
    pub request_id: Option<String>,
}

impl ApiError {
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.status, 408 | 429 | 500 | 502..=504 | 520..=524)
            || self.code == Some(ErrorCode::IdempotencyInProgress)
    }

    /// Whether this answer leaves open what became of the call.
    pub(crate) fn is_inconclusive(&self) -> bool {
        match self.code {
            Some(ErrorCode::TargetUnavailable | ErrorCode::AuditUnavailable) => false,
            Some(ErrorCode::IdempotencyInProgress) => true,
            _ => self.status >= 500,
        }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}", self.message, self.status)?;
        if let Some(code) = &self.code {
            write!(f, " {code}")?;
        }
        f.write_str(")")?;
        if !self.problems.is_empty() {
            write!(f, ": {}", listed(&self.problems))?;
        }
        match self.retry_after {
            Some(pause) => write!(f, "; try again in {} s", pause.as_secs_f64().ceil()),
            None => Ok(()),
        }
    }
}

impl std::error::Error for ApiError {}

/// A setting that is missing or wrong.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The base URL cannot be used.
    #[error("the base URL {0}; it should look like https://api.mandaitor.io/v1")]
    BaseUrl(&'static str),
    /// Plain HTTP beyond loopback was not allowed.
    #[error(
        "plain HTTP to {0} would expose credentials: use https, or set MANDAITOR_ALLOW_HTTP=1 for \
         a mock"
    )]
    PlainHttp(String),
    /// A credential is not set.
    #[error("no {what}: set {variables}")]
    MissingCredential {
        /// Which.
        what: &'static str,
        /// The variables that supply it.
        variables: &'static str,
    },
    /// A token or API key cannot be sent as it is.
    #[error("{0}")]
    MalformedCredential(&'static str),
    /// The call needs a tenant, and none is known.
    #[error("no tenant: set MANDAITOR_TENANT_ID")]
    MissingTenant,
    /// A variable holds something that it must not.
    #[error("{name} {problem}")]
    Variable {
        /// The variable.
        name: &'static str,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// The agent's key cannot be used.
    #[error(transparent)]
    Key(#[from] KeyError),
    /// An issuer cannot be trusted as given.
    #[error(transparent)]
    Issuer(#[from] DidError),
    /// A file cannot be read or used.
    #[error("cannot use {}", .path.display())]
    File {
        /// The file.
        path: PathBuf,
        /// Why.
        source: Cause,
    },
    /// The HTTP client could not be built.
    #[error("could not set up HTTP")]
    Http(#[source] Cause),
}

fn listed(problems: &[Problem]) -> String {
    problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("; ")
}
