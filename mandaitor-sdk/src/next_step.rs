//! Defines [`NextStep`], and chooses the step for each state of an execution. The step after an
//! error is chosen by [`Error::next_step`](crate::Error::next_step).

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::model::{Execution, ExecutionState, StateReason, ToolRequest};

/// Mandaitor's published pauses between the read-backs of an `UNKNOWN` execution.
const READ_BACK_PAUSE_MINUTES: [i64; 7] = [1, 5, 15, 60, 4 * 60, 12 * 60, 24 * 60];
/// How long after its decision a write may be sent. The read-backs are timed from the write.
const MAX_DISPATCH_DELAY: SignedDuration = SignedDuration::from_mins(15);
const SECONDS_PER_DAY: i64 = 24 * 3600;

/// What the caller should do after an [`Outcome`](crate::Outcome) or an [`Error`](crate::Error).
///
/// Follow this step instead of deciding from states and error codes yourself: it takes into account
/// whether the operation may already have been applied.
///
/// Some steps have a time, `at`. `None` means that no time is known, and not "at once", so back off
/// before you try again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "step", rename_all = "snake_case")]
#[non_exhaustive]
pub enum NextStep {
    /// Do nothing more. The operation was applied, as a receipt proves or as a person has declared.
    Done,
    /// Call [`resume`](crate::AgentClient::resume) with the execution's id. The execution exists
    /// and its result is not established yet, so do not make a new request.
    Resume {
        /// After an outcome, this is the *latest* time at which to expect news: the approval's
        /// expiry, or the next read-back. A person may decide long before, so do not sleep until
        /// then. [`Wait::for_approval`](crate::Wait::for_approval) polls at a suitable rate.
        ///
        /// After an error, this is the *earliest* time to call again: the end of the API's
        /// `Retry-After`.
        at: Option<Timestamp>,
    },
    /// Make the same call again, with the same [`ToolRequest`]. The request keeps its idempotency
    /// key, so this cannot write twice.
    Retry {
        /// The end of the API's `Retry-After`.
        at: Option<Timestamp>,
    },
    /// Make a new [`ToolRequest`] if the operation is still wanted. This request wrote nothing, and
    /// a new one may succeed.
    AskAgain {
        /// The earliest time at which a new request may succeed.
        at: Option<Timestamp>,
    },
    /// Correct the request and ask again. Something in it is wrong, such as the record's number.
    Correct,
    /// Stop until a person has looked. The agent cannot resolve or correct the problem by itself.
    TellAPerson,
    /// Do not ask again. The answer is no, and another request will not change it.
    GiveUp,
}

impl NextStep {
    /// Returns the step for the state of `execution`. The caller must already have verified the
    /// receipt, if the execution should have one.
    pub(crate) fn for_execution(
        execution: &Execution,
        request: Option<&ToolRequest>,
        now: Timestamp,
    ) -> Self {
        match execution.state {
            ExecutionState::Succeeded => Self::Done,
            ExecutionState::Failed => Self::AskAgain { at: None },
            ExecutionState::Denied => Self::after_denial(execution, request),
            ExecutionState::AwaitingApproval => {
                let approval = execution.approval.as_ref();
                Self::Resume { at: approval.and_then(|approval| approval.expires_at.timestamp()) }
            }
            ExecutionState::Unknown => Self::after_unknown(execution, now),
            _ => Self::Resume { at: None },
        }
    }

    fn after_denial(execution: &Execution, request: Option<&ToolRequest>) -> Self {
        use StateReason::*;
        match execution.state_reason {
            ApprovalLimitReached => {
                Self::AskAgain { at: execution.created_at.timestamp().and_then(next_utc_day) }
            }
            // For `MandateNotYetValid`, the start time is not known: an agent cannot read its
            // mandate, and at most the decision's free-text reason names the time.
            MandateNotYetValid | ApprovalExpired | RecordChanged | DecisionExpired => {
                Self::AskAgain { at: None }
            }
            // The request may have named the wrong mandate.
            NoCoveringMandate if request.is_some_and(ToolRequest::names_a_mandate) => Self::Correct,
            RecordNotFound => Self::Correct,
            ApprovalRejected | PreconditionFailed | ExplicitDeny => Self::GiveUp,
            _ => Self::TellAPerson,
        }
    }

    /// Resumes at the next read-back, or asks for a person once the last one is overdue.
    ///
    /// The API does not show the read-backs to an agent, so their times are estimated from the
    /// published schedule, counted from the approval or else from the request. The write may have
    /// been sent up to [`MAX_DISPATCH_DELAY`] later than that, so the last read-back is overdue
    /// only after that much more time.
    fn after_unknown(execution: &Execution, now: Timestamp) -> Self {
        let approved_at = execution.approval.as_ref().and_then(|it| it.approved_at.as_ref());
        let Some(mut due) = approved_at.unwrap_or(&execution.created_at).timestamp() else {
            return Self::Resume { at: None };
        };
        // The local clock may be behind the service's.
        let now = now.max(execution.updated_at.timestamp().unwrap_or(now));
        let pauses = READ_BACK_PAUSE_MINUTES.map(SignedDuration::from_mins);
        for pause in pauses.into_iter().chain([MAX_DISPATCH_DELAY]) {
            due = due.checked_add(pause).unwrap_or(Timestamp::MAX);
            if due > now {
                return Self::Resume { at: Some(due) };
            }
        }
        Self::TellAPerson
    }
}

/// Returns the first midnight in UTC after `time`, when the daily limit on approvals is reset.
fn next_utc_day(time: Timestamp) -> Option<Timestamp> {
    let day = time.as_second().div_euclid(SECONDS_PER_DAY);
    Timestamp::from_second((day + 1) * SECONDS_PER_DAY).ok()
}
