//! Defines an export's `manifest.json`, and the period that an export covers.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::ReceiptError;

/// The format version that this code writes, which is also the newest that it reads.
pub(super) const FORMAT: u64 = 2;
/// How far a period may end after the export's time and still count as over. The service reports
/// its time in whole seconds, so an export can seem slightly older than it is.
const PERIOD_END_TOLERANCE: SignedDuration = SignedDuration::from_secs(2);

/// A span of time from `since` up to, but not including, `until`. The default has no bounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Period {
    /// The inclusive start, or `None` for no lower bound.
    pub since: Option<Timestamp>,
    /// The exclusive end, or `None` for no upper bound.
    pub until: Option<Timestamp>,
}

/// The description of an export, as stored in its `manifest.json`. It is not signed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// The version of the export's format.
    pub format: u64,
    /// The tenant whose evidence was exported.
    pub tenant_id: String,
    /// The period that was requested.
    pub period: Period,
    /// When the export began, or the time of its last event if that is later.
    pub exported_at: Timestamp,
    /// The export's last event, unless the trail was empty.
    pub head: Option<Head>,
    /// The number of events in the export's trail.
    pub events: u64,
    /// Whether the export includes the tenant's list of executions. An API key cannot read that
    /// list.
    pub lists_executions: bool,
    /// The digest of the earlier export that this export continues, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
    /// The API's cursor for the page of the trail that contains `head`. The first page has no
    /// cursor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

/// The last event of an export.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Head {
    /// The event's id.
    pub event_id: Option<String>,
    /// The event's hash.
    pub event_hash: Option<String>,
}

impl Period {
    /// Creates a period with these bounds.
    pub fn new(since: Option<Timestamp>, until: Option<Timestamp>) -> Self {
        Self { since, until }
    }

    /// Whether `time` lies in the period.
    pub fn contains(&self, time: Timestamp) -> bool {
        !self.begins_after(time) && !self.ends_before(time)
    }

    /// Whether an execution with these times was open at some time in the period.
    pub(super) fn overlaps(&self, began_at: Timestamp, ended_at: Option<Timestamp>) -> bool {
        !self.ends_before(began_at) && !ended_at.is_some_and(|at| self.begins_after(at))
    }

    /// Whether the period has an end that was still in the future at `time`.
    pub(super) fn is_unfinished_at(&self, time: Timestamp) -> bool {
        self.until.is_some_and(|until| until.duration_since(time) > PERIOD_END_TOLERANCE)
    }

    pub(super) fn begins_after(&self, time: Timestamp) -> bool {
        self.since.is_some_and(|since| time < since)
    }

    pub(super) fn ends_before(&self, time: Timestamp) -> bool {
        self.until.is_some_and(|until| until <= time)
    }
}

impl Manifest {
    /// Whether the export includes the changes to mandates that precede its first event. Format 1
    /// does not.
    pub fn has_mandate_history(&self) -> bool {
        self.format >= 2
    }

    pub(super) fn parse(text: &str) -> Result<Self, ReceiptError> {
        /// The format is read first, because a newer manifest may have other fields.
        #[derive(Deserialize)]
        struct ManifestFormat {
            format: u64,
        }
        let malformed = |why: &dyn std::fmt::Display| {
            ReceiptError::Malformed(format!("manifest.json is not an audit export's: {why}"))
        };
        let ManifestFormat { format } =
            serde_json::from_str(text).map_err(|error| malformed(&error))?;
        match format {
            1..=FORMAT => serde_json::from_str(text).map_err(|error| malformed(&error)),
            0 => Err(malformed(&"there is no format 0")),
            newer => Err(ReceiptError::NewerFormat(newer)),
        }
    }
}
