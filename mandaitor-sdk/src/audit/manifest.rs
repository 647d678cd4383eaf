//! What an export says of itself.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::ReceiptError;

pub(super) const FORMAT: u64 = 2;
/// The service tells its time in whole seconds, so an export can seem this much older than it is.
const CLOCK_RESOLUTION: SignedDuration = SignedDuration::from_secs(2);

/// From `since`, and up to but not including `until`. The default has no bounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Period {
    /// Its start.
    pub since: Option<Timestamp>,
    /// Its end.
    pub until: Option<Timestamp>,
}

/// What an export says of itself, in `manifest.json`. Nothing signs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// The version of the export's format.
    pub format: u64,
    /// The tenant.
    pub tenant_id: String,
    /// The period that was asked for.
    pub period: Period,
    /// When the export began.
    pub exported_at: Timestamp,
    /// The export's last event, unless the trail was empty.
    pub head: Option<Head>,
    /// How many events it holds.
    pub events: u64,
    /// False if the caller could not read the tenant's executions, as an API key cannot.
    pub lists_executions: bool,
    /// The digest of the export that this one goes on from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
    /// The API's cursor for the page of the trail that holds the head. The first page has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cursor: Option<String>,
}

/// The last event of an export.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Head {
    /// Its id.
    pub event_id: Option<String>,
    /// Its hash.
    pub event_hash: Option<String>,
}

impl Period {
    /// A period with these bounds.
    pub fn new(since: Option<Timestamp>, until: Option<Timestamp>) -> Self {
        Self { since, until }
    }

    /// Whether `time` lies in it.
    pub fn contains(&self, time: Timestamp) -> bool {
        !self.begins_after(time) && !self.ends_before(time)
    }

    /// Whether an execution was open at some time in it.
    pub(super) fn holds(&self, began_at: Timestamp, ended_at: Option<Timestamp>) -> bool {
        !self.ends_before(began_at) && !ended_at.is_some_and(|at| self.begins_after(at))
    }

    /// Whether a part of it was still to come at `time`.
    pub(super) fn goes_on_after(&self, time: Timestamp) -> bool {
        self.until.is_some_and(|until| until.duration_since(time) > CLOCK_RESOLUTION)
    }

    pub(super) fn begins_after(&self, time: Timestamp) -> bool {
        self.since.is_some_and(|since| time < since)
    }

    pub(super) fn ends_before(&self, time: Timestamp) -> bool {
        self.until.is_some_and(|until| until <= time)
    }
}

impl Manifest {
    /// Whether the export holds the mandates' changes from before its first event. Format 1 did not.
    pub fn has_mandate_history(&self) -> bool {
        self.format >= 2
    }

    pub(super) fn parse(text: &str) -> Result<Self, ReceiptError> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u64,
        }
        let malformed = |why: &dyn std::fmt::Display| {
            ReceiptError::Malformed(format!("manifest.json is not an audit export's: {why}"))
        };
        match serde_json::from_str::<Versioned>(text).map_err(|error| malformed(&error))?.format {
            1..=FORMAT => serde_json::from_str(text).map_err(|error| malformed(&error)),
            0 => Err(malformed(&"there is no format 0")),
            newer => Err(ReceiptError::NewerFormat(newer)),
        }
    }
}
