use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

/// The system, or this process, has too many files open. Linux, macOS and the BSDs agree on these
/// numbers, and the standard library has no name for them.
const ENFILE: i32 = 23;
const EMFILE: i32 = 24;

/// Why the journal stopped a request, or could not be read.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JournalError {
    /// The journal's place is not set, or is not written as it must be.
    #[error("the journal cannot be opened: {0}")]
    Location(&'static str),
    /// A parameter of the database's URL is missing, is not supported, or has a bad value.
    #[error("the journal cannot be opened: in its database's URL, the parameter {name} {problem}")]
    Parameter {
        /// The parameter's name. It is never part of a password.
        name: String,
        /// What is wrong with it, and what to do.
        problem: &'static str,
    },
    /// A file could not be read or written.
    #[error("cannot use the journal at {} (MANDAITOR_JOURNAL chooses its place)", .path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The operating system's error.
        source: Arc<io::Error>,
    },
    /// The database could not be reached, or it refused.
    #[error("cannot use the journal's database")]
    Database {
        /// What went wrong. It never holds the password.
        source: Arc<dyn std::error::Error + Send + Sync>,
        /// Whether the same call may succeed later.
        is_transient: bool,
    },
    /// Another process held the journal's lock until the deadline.
    #[error("another process holds the journal's lock, {}", .path.display())]
    Busy {
        /// The lock file.
        path: PathBuf,
    },
    /// An entry is not readable.
    #[error(
        "the journal entry {} is damaged and may stand for a request that was taken: check the \
         tenant's executions, then forget the entry",
        .path.display()
    )]
    Damaged {
        /// The file, or the table and the row. Its name, less `.json`, is the id to forget it by.
        path: PathBuf,
    },
    /// A later release wrote the journal.
    #[error("the journal's {} has format {format}: use a newer release", .path.display())]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// Its format version.
        format: u32,
    },
    /// The request was never answered, and its key may have lapsed, so sending it could write
    /// twice.
    #[error(
        "this was asked for at {asked_at:.0} and never answered, and its key may have lapsed: \
         check the tenant's executions, then forget the journal entry {entry}"
    )]
    KeyLapsed {
        /// The entry's id.
        entry: String,
        /// When it was first sent.
        asked_at: Timestamp,
    },
    /// The entry's key names an execution, and none of the requests in the journal finds it.
    #[error(
        "its key names a request that the journal does not hold: check the tenant's executions, \
         then forget the journal entry {entry}"
    )]
    KeyConflict {
        /// The entry's id.
        entry: String,
    },
    /// Two requests for one intent, under different keys, were never answered. Sending either
    /// again could write twice.
    #[error(
        "this was asked for under two keys and neither was answered: check the tenant's \
         executions, then forget whichever of the journal entries {entry} and {other_entry} was \
         not taken"
    )]
    TwoInDoubt {
        /// The id of the caller's entry.
        entry: String,
        /// The id of the other entry.
        other_entry: String,
    },
    /// An enqueued request has left the queue without an outcome.
    #[error("{message}")]
    GivenUp {
        /// `EXPIRED` or `WITHDRAWN` if it is known not to have been accepted, and `IN_DOUBT` if it
        /// may have been. Otherwise it is the [`name`](crate::Error::name) of the error that ended it.
        code: String,
        /// What happened, in words for people.
        message: String,
    },
    /// The API no longer knows the entry's execution.
    #[error(
        "the API no longer knows this execution: check the record, then forget the journal entry \
         {entry}"
    )]
    ExecutionGone {
        /// The entry's id.
        entry: String,
        /// The execution that is gone.
        execution_id: String,
    },
}

impl JournalError {
    /// Whether the same call may succeed later, unchanged.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Busy { .. } => true,
            Self::Database { is_transient, .. } => *is_transient,
            Self::Io { source, .. } => {
                cfg!(unix) && matches!(source.raw_os_error(), Some(ENFILE | EMFILE))
            }
            _ => false,
        }
    }

    /// A code for programs, such as `KEY_LAPSED`.
    pub fn name(&self) -> &str {
        match self {
            Self::KeyLapsed { .. } => "KEY_LAPSED",
            Self::KeyConflict { .. } => "KEY_CONFLICT",
            Self::TwoInDoubt { .. } => "TWO_IN_DOUBT",
            Self::ExecutionGone { .. } => "EXECUTION_GONE",
            Self::GivenUp { code, .. } => code,
            _ => "JOURNAL",
        }
    }

    /// Whether the journal works, and has stopped one request because of what it holds.
    pub(crate) fn is_about_the_request(&self) -> bool {
        use JournalError::{ExecutionGone, GivenUp, KeyConflict, KeyLapsed, TwoInDoubt};
        matches!(
            self,
            KeyLapsed { .. }
                | KeyConflict { .. }
                | TwoInDoubt { .. }
                | ExecutionGone { .. }
                | GivenUp { .. }
        )
    }
}

#[cfg(unix)]
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortage_of_file_descriptors_passes() {
        let source = Arc::new(io::Error::from_raw_os_error(EMFILE));
        assert!(source.to_string().contains("open files"));
        assert!(JournalError::Io { path: PathBuf::new(), source }.is_transient());
    }
}
