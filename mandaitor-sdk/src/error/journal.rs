//! The errors of the journal: failures of its storage, and its refusals to risk a second write.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;

/// `ENFILE` and `EMFILE` mean that the system or this process has too many open files. Linux, macOS
/// and the BSDs agree on the numbers, and the standard library has no `ErrorKind` for them.
const ENFILE: i32 = 23;
const EMFILE: i32 = 24;

/// Why the [`Journal`](crate::Journal) could not be used, or why it stopped a request.
///
/// The journal stops a request when it cannot rule out a second write. A person must then check
/// what happened, and [forget](crate::Journal::forget) the entry that the error names.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JournalError {
    /// The journal's location is missing or malformed.
    #[error("the journal cannot be opened: {0}")]
    Location(&'static str),
    /// A parameter of the database's URL is missing, is not supported, or has a bad value.
    #[error("the journal cannot be opened: in its database's URL, the parameter {name} {problem}")]
    Parameter {
        /// The parameter's name. It is never part of a password.
        name: String,
        /// What is wrong with the parameter, and what to do.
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
    /// The database could not be reached, or returned an error.
    #[error("cannot use the journal's database")]
    Database {
        /// The underlying error, which never contains the password.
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
    /// An entry cannot be parsed. Its request may have been accepted.
    #[error(
        "the journal entry {} is damaged and may stand for a request that was accepted: check the \
         tenant's executions, then forget the entry",
        .path.display()
    )]
    Damaged {
        /// The file, or the database's table and row. The last part, without `.json`, is the id by
        /// which to forget the entry.
        path: PathBuf,
    },
    /// A newer release of the SDK wrote the journal.
    #[error("the journal's {} has format {format}: use a newer release", .path.display())]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// The file's format version.
        format: u32,
    },
    /// The request was sent but never answered, and so long ago that the API may have forgotten its
    /// idempotency key. Sending it again could write twice.
    #[error(
        "this was asked for at {asked_at:.0} and never answered, and its key may have lapsed: \
         check the tenant's executions, then forget the journal entry {entry}"
    )]
    KeyLapsed {
        /// The entry's id.
        entry: String,
        /// When the request was first sent.
        asked_at: Timestamp,
    },
    /// The API has an execution under the entry's idempotency key, but that execution matches none
    /// of the requests in the journal.
    #[error(
        "its key names a request that the journal does not hold: check the tenant's executions, \
         then forget the journal entry {entry}"
    )]
    KeyConflict {
        /// The entry's id.
        entry: String,
    },
    /// Two requests for the same operation, under different idempotency keys, were sent but never
    /// answered. Sending either again could write twice.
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
        /// `EXPIRED` or `WITHDRAWN` if the request is known not to have been accepted, and
        /// `IN_DOUBT` if it may have been. Otherwise this is the [`name`](crate::Error::name) of
        /// the error that ended the request.
        code: String,
        /// A description of what happened, for people.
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
        /// The id of the execution that the API does not know.
        execution_id: String,
    },
}

impl JournalError {
    /// Returns whether the cause is temporary, so that the same call may succeed later.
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

    /// Returns a code for programs and logs, such as `KEY_LAPSED`.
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

    /// Returns whether the error concerns only one request, while the journal itself works.
    pub(crate) fn concerns_one_request(&self) -> bool {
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
    fn a_shortage_of_file_descriptors_is_transient() {
        let source = Arc::new(io::Error::from_raw_os_error(EMFILE));
        assert!(source.to_string().contains("open files"));
        assert!(JournalError::Io { path: PathBuf::new(), source }.is_transient());
    }
}
