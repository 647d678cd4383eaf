use std::io;
use std::path::PathBuf;

use jiff::Timestamp;

use crate::Error;

/// Why no export was written. The folder is then as it was.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ExportError {
    /// A call failed.
    #[error(transparent)]
    Call(#[from] Error),
    /// The service's answers cannot make a sound export.
    #[error("the service's answer cannot be exported: {0}")]
    Unusable(String),
    /// The folder holds something already.
    #[error("{} is not an empty folder, and an export replaces nothing", .0.display())]
    NotEmpty(PathBuf),
    /// The period ends after this time, which is the service's present.
    #[error("the period is not over: it is now {0:.0} at the service")]
    PeriodNotOver(Timestamp),
    /// The export cannot go on from the earlier one, for this reason.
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
