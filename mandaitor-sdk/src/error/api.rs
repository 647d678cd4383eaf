//! An error response from the API, and what it proves about the call that caused it.

use std::fmt;
use std::time::Duration;

use crate::model::{ErrorCode, Execution, Problem};

/// A response with an error status, from the API or from a gateway in front of it.
///
/// [`Error::api`](crate::Error::api) returns this.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ApiError {
    /// The HTTP status.
    pub status: u16,
    /// The error code to branch on. A gateway's error page has none.
    pub code: Option<ErrorCode>,
    /// A description for people. Do not branch on it.
    pub message: String,
    /// What is wrong with the request, if it was invalid.
    pub problems: Vec<Problem>,
    /// The id of the execution that the idempotency key already belongs to.
    pub execution_id: Option<String>,
    /// The execution's current state, after a 409 for an approval or a resolution.
    pub execution: Option<Execution>,
    /// How long the API asked the client to wait, in `Retry-After`.
    pub retry_after: Option<Duration>,
    /// The response's `X-Request-Id`, to quote to Mandaitor's support.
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
        // 520 to 524 are what Cloudflare sends when the server behind it fails.
        matches!(self.status, 408 | 429 | 500 | 502..=504 | 520..=524)
            || self.code == Some(ErrorCode::IdempotencyInProgress)
    }

    /// Returns whether the API itself refused the call, which proves that the call changed nothing.
    pub(crate) fn is_refusal(&self) -> bool {
        use ErrorCode::*;
        match &self.code {
            // A gateway's error page does not say whether the call reached the API.
            None => false,
            Some(TargetUnavailable | AuditUnavailable) => true,
            Some(IdempotencyInProgress) => false,
            // If a gateway sent the call twice, the second copy is refused for reusing its DPoP
            // proof, but the first may have been accepted.
            Some(InvalidDpopProof) => false,
            Some(_) => (400..500).contains(&self.status) && self.status != 408,
        }
    }

    /// Returns whether this is a refusal with a code that is known to mean that no execution was
    /// made. This is stricter than [`is_refusal`](Self::is_refusal): an unknown code or a general
    /// `CONFLICT` does not count.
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
