//! What an execution's state means for whoever asked for it.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::model::{Execution, ExecutionState, StateReason, ToolRequest};

/// Mandaitor reads an `UNKNOWN` execution back this many minutes after the read-back before.
const READ_BACK_MINUTES: [i64; 7] = [1, 5, 15, 60, 4 * 60, 12 * 60, 24 * 60];
/// The write, from which the read-backs count, may follow its decision by this much.
const LONGEST_DISPATCH: SignedDuration = SignedDuration::from_mins(15);
const SECONDS_A_DAY: i64 = 24 * 3600;

/// What to do after an [`Outcome`](crate::Outcome) or an [`Error`](crate::Error).
///
/// A time is given only where one is known. `None` does not mean "at once": back off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "step", rename_all = "snake_case")]
#[non_exhaustive]
pub enum NextStep {
    /// The operation has been applied, as a receipt proves or as a person has declared.
    Done,
    /// The execution exists and is not settled. Call [`resume`](crate::AgentClient::resume) with
    /// its id, and make no new request.
    Resume {
        /// In an outcome, this is the *latest* time by which it changes or is looked at again: the
        /// approval's expiry, or the next read-back. A person may decide long before, so do not
        /// sleep until then; [`Wait::for_approval`](crate::Wait::for_approval) reads at a good pace.
        ///
        /// In an error, it is the time before which the API has asked not to be called.
        at: Option<Timestamp>,
    },
    /// The call did not get through. Make it again with the same
    /// [`ToolRequest`](crate::ToolRequest), which cannot write twice.
    Retry {
        /// When the API's pause ends.
        at: Option<Timestamp>,
    },
    /// This execution wrote nothing, and a new [`ToolRequest`](crate::ToolRequest) may succeed.
    AskAgain {
        /// The earliest time at which it may.
        at: Option<Timestamp>,
    },
    /// Something in the request is wrong. Correct it, and ask again.
    Correct,
    /// The agent can neither settle nor correct this. Do not ask again until a person has looked.
    TellAPerson,
    /// The answer is no, and asking again will not change it.
    GiveUp,
}

impl NextStep {
    /// For an execution whose receipt, if it is promised one, has been verified.
    pub(crate) fn after(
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
            // An agent cannot read its mandate, so only the decision's text has the start.
            MandateNotYetValid | ApprovalExpired | RecordChanged | DecisionExpired => {
                Self::AskAgain { at: None }
            }
            NoCoveringMandate if request.is_some_and(ToolRequest::names_a_mandate) => Self::Correct,
            RecordNotFound => Self::Correct,
            ApprovalRejected | PreconditionFailed | ExplicitDeny => Self::GiveUp,
            _ => Self::TellAPerson,
        }
    }

    /// An agent is not shown the read-backs, so they are reckoned from the published schedule.
    fn after_unknown(execution: &Execution, now: Timestamp) -> Self {
        let approved_at = execution.approval.as_ref().and_then(|it| it.approved_at.as_ref());
        let Some(mut due) = approved_at.unwrap_or(&execution.created_at).timestamp() else {
            return Self::Resume { at: None };
        };
        let now = now.max(execution.updated_at.timestamp().unwrap_or(now));
        let pauses = READ_BACK_MINUTES.map(SignedDuration::from_mins);
        for pause in pauses.into_iter().chain([LONGEST_DISPATCH]) {
            due = due.checked_add(pause).unwrap_or(Timestamp::MAX);
            if due > now {
                return Self::Resume { at: Some(due) };
            }
        }
        Self::TellAPerson
    }
}

fn next_utc_day(time: Timestamp) -> Option<Timestamp> {
    Timestamp::from_second((time.as_second().div_euclid(SECONDS_A_DAY) + 1) * SECONDS_A_DAY).ok()
}
