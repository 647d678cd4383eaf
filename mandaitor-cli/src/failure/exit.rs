use mandaitor_sdk::{Execution, ExecutionState, StateReason};

use std::process::ExitCode;

/// How a command ends. docs/settings.md gives the meaning of each code.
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
    /// The tenant differs from its file, or `doctor --strict` has found something.
    NeedsAPerson,
    /// By Ctrl-C, with the code that a shell gives for that.
    Interrupted,
    /// The code of a command that `mock exec` ran.
    Passed(u8),
}

/// What may have cost money comes first, then what stopped the work, and then what was refused.
const MOST_URGENT_FIRST: [Exit; 11] = [
    Exit::BadReceipt,
    Exit::MayHaveBeenTaken,
    Exit::Unknown,
    Exit::ResolvedByPerson,
    Exit::Credential,
    Exit::Other,
    Exit::Usage,
    Exit::Unreachable,
    Exit::Failed,
    Exit::Denied,
    Exit::NotFinished,
];

impl Exit {
    /// Returns the exit code of a command that reports this execution.
    pub fn of_execution(execution: &Execution) -> Self {
        if execution.state_reason == StateReason::ResolvedByOperator {
            return Self::ResolvedByPerson;
        }
        match execution.state {
            ExecutionState::Succeeded => Self::Done,
            ExecutionState::Failed => Self::Failed,
            ExecutionState::Denied => Self::Denied,
            ExecutionState::Unknown => Self::Unknown,
            _ => Self::NotFinished,
        }
    }

    /// Lower is more urgent.
    pub fn urgency(self) -> usize {
        MOST_URGENT_FIRST.iter().position(|exit| *exit == self).unwrap_or(MOST_URGENT_FIRST.len())
    }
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
            Exit::NeedsAPerson => 13,
            Exit::Interrupted => 130,
            Exit::Passed(code) => code,
        })
    }
}
