use std::fmt;
use std::time::Duration;

use crate::model::{ErrorCode, Execution, Problem};

/// An answer with an error status.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ApiError {
    /// The HTTP status.
    pub status: u16,
    /// The code to act on. A gateway's answer has none.
    pub code: Option<ErrorCode>,
    /// The reason for the refusal, in words for people. Do not branch on it.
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
    pub(crate) fn message_with_problems(&self) -> String {
        if self.problems.is_empty() {
            return self.message.clone();
        }
        format!("{}: {}", self.message, join_problems(&self.problems))
    }

    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.status, 408 | 429 | 500 | 502..=504 | 520..=524)
            || self.code == Some(ErrorCode::IdempotencyInProgress)
    }

    /// Whether the API itself turned the call down, so that the call did nothing.
    pub(crate) fn is_refusal(&self) -> bool {
        use ErrorCode::*;
        match &self.code {
            // A gateway's own page says nothing of what it passed on.
            None => false,
            Some(TargetUnavailable | AuditUnavailable) => true,
            Some(IdempotencyInProgress) => false,
            // The second copy of a call that a gateway sent twice is refused for its used proof.
            Some(InvalidDpopProof) => false,
            Some(_) => (400..500).contains(&self.status) && self.status != 408,
        }
    }

    /// Whether it is one of the refusals that the API documents for a request for an execution.
    pub(crate) fn is_documented_refusal(&self) -> bool {
        let is_documented = |code: &ErrorCode| code.is_known() && *code != ErrorCode::Conflict;
        self.is_refusal() && self.code.as_ref().is_some_and(is_documented)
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
            write!(f, ": {}", join_problems(&self.problems))?;
        }
        match self.retry_after {
            Some(pause) => write!(f, "; try again in {} s", pause.as_secs_f64().ceil()),
            None => Ok(()),
        }
    }
}

impl std::error::Error for ApiError {}

pub(super) fn join_problems(problems: &[Problem]) -> String {
    problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("; ")
}
