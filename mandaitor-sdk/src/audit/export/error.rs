//! Defines the reasons why an export can fail.

use std::io;
use std::path::PathBuf;

use jiff::Timestamp;

use crate::Error;

/// The reason why an export failed. The target folder is left as it was, unless only the final sync
/// to disk failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    /// A call to the service failed.
    #[error(transparent)]
    Call(#[from] Error),
    /// The service's answers cannot be made into a valid export. The text is the reason.
    #[error("the service's answer cannot be exported: {0}")]
    Unusable(String),
    /// The target exists and is not an empty folder.
    #[error("{} is not an empty folder, and an export replaces nothing", .0.display())]
    NotEmpty(PathBuf),
    /// The period ends in the future. The value is the service's current time.
    #[error("the period is not over: it is now {0:.0} at the service")]
    PeriodNotOver(Timestamp),
    /// The earlier export cannot be continued. The text is the reason.
    #[error("cannot go on from the earlier export: {0}")]
    UnusableEarlier(String),
    /// The service's trail lacks the last event of the earlier export. So either that export or the
    /// trail has been changed.
    #[error("the service's trail does not have the last event of the earlier export")]
    TrailDiffers,
    /// A file could not be written.
    #[error("cannot write the export")]
    Io(#[from] io::Error),
}

pub(super) type Result<T> = std::result::Result<T, ExportError>;

impl ExportError {
    pub(super) fn unusable(why: impl ToString) -> Self {
        Self::Unusable(why.to_string())
    }
}
