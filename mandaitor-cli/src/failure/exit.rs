//! The command's exit codes. Scripts rely on them, and docs/settings.md lists them for users.

use std::process::ExitCode;

use mandaitor_sdk::{Execution, ExecutionState, StateReason};

/// How a command ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Done,
    /// Any error that has no code of its own.
    Other,
    /// The command line is wrong, or a prompt is needed and there is no terminal.
    Usage,
    /// A receipt is invalid or missing, or fails a requirement such as `--require-approval`. An
    /// audit that finds an exception ends with this code too.
    BadReceipt,
    /// The credential is missing, was refused, or belongs to another tenant.
    Credential,
    /// The API or the journal's database is unreachable, or a check of a receipt, of an audit or of
    /// `doctor --strict` could not be made.
    Unreachable,
    /// The execution was `DENIED`.
    Denied,
    /// The execution `FAILED`.
    Failed,
    /// The execution is not final yet, or a change of mandates still needs a person.
    NotFinished,
    /// The execution is `UNKNOWN`, so it may or may not have written.
    Unknown,
    /// Nothing was decided or applied, as when the approval or the tenant changed meanwhile.
    NothingDecided,
    /// A change is in doubt: the service may have accepted it, although the command failed.
    InDoubt,
    /// A person resolved the execution, so there is no receipt.
    ResolvedByPerson,
    /// The tenant differs from its file, or `doctor --strict` has found something.
    NeedsAPerson,
    /// The user pressed Ctrl-C. The code is the one that a shell gives for that.
    Interrupted,
    /// The code of a command that `mock exec` ran.
    ChildProcess(u8),
}

/// Decides which code a command about several requests ends with. Whatever may have cost money
/// comes first, then what stopped the work, and then what was refused.
const MOST_URGENT_FIRST: [Exit; 11] = [
    Exit::BadReceipt,
    Exit::InDoubt,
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
    pub fn from_execution(execution: &Execution) -> Self {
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

    /// Returns this code's rank in [`MOST_URGENT_FIRST`], so a lower number is more urgent.
    pub fn urgency_rank(self) -> usize {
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
            Exit::InDoubt => 11,
            Exit::ResolvedByPerson => 12,
            Exit::NeedsAPerson => 13,
            Exit::Interrupted => 130,
            Exit::ChildProcess(code) => code,
        })
    }
}
