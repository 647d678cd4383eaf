//! The errors of the folder in which a [`Batch`](crate::Batch) records its rows.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// Why a [`Batch`](crate::Batch) could not use its folder, for the whole run or for one row.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BatchError {
    /// A file could not be read or written.
    #[error("cannot use {}", .path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// The operating system's error.
        source: Arc<io::Error>,
    },
    /// Another run is using the folder.
    #[error("another run is using {}: wait until it has ended", .path.display())]
    Busy {
        /// The folder.
        path: PathBuf,
    },
    /// The folder records a row that another agent requested, or that went to another base URL.
    #[error(
        "{} records a request of {agent_did} at {base_url}: use those settings, or another folder",
        .path.display()
    )]
    Foreign {
        /// The row's file.
        path: PathBuf,
        /// The base URL that the file records.
        base_url: String,
        /// The DID of the agent that the file records.
        agent_did: String,
    },
    /// A row's file cannot be parsed, or records a different request. The row's request may have
    /// been accepted, so check the tenant's executions before you delete the file.
    #[error(
        "{} is damaged and may stand for a request that was accepted: check the tenant's executions, \
         then delete the file",
        .path.display()
    )]
    Damaged {
        /// The row's file.
        path: PathBuf,
    },
    /// A newer release of the SDK wrote a row's file.
    #[error("{} has format {format}: use a newer release", .path.display())]
    NewerFormat {
        /// The row's file.
        path: PathBuf,
        /// The file's format version.
        format: u32,
    },
}
