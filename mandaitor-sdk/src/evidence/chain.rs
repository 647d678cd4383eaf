//! Checks the hashes that link the events of an audit trail.
//!
//! Mandaitor has not published what a hash covers. So the chain counts as broken only if at least
//! one event's hash can be recomputed, which shows that hashes are made in the way that is assumed.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::event::TrailEvent;
use super::finding::Finding;
use super::finding_log::{FindingLog, Location};

/// The largest difference between the times that two parts of the service may record for the same
/// thing.
pub(crate) const MAX_CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

/// The state of the hash chain after the events that have been added so far.
#[derive(Debug, Default)]
pub(crate) struct HashChain {
    /// Whether the hash of at least one event could be recomputed.
    pub is_checkable: bool,
    pub length: u64,
    pub first: Option<ChainLink>,
    pub last: Option<ChainLink>,
    /// The ids seen so far, to detect duplicates.
    event_ids: HashSet<String>,
    previous_time: Option<Timestamp>,
    /// The breaks in the chain. They are reported only if `is_checkable` ends up true.
    pub breaks: FindingLog,
}

/// What is remembered of the first and the last event.
#[derive(Clone, Debug)]
pub(crate) struct ChainLink {
    pub id: Option<String>,
    pub at: Option<Timestamp>,
    pub hash: Option<String>,
    /// Whether the event has a `previous_hash`, and so is not the tenant's first.
    pub has_previous_hash: bool,
}

impl HashChain {
    pub fn contains(&self, event: &TrailEvent) -> bool {
        event.id.as_ref().is_some_and(|id| self.event_ids.contains(id))
    }

    /// Appends an event that must directly follow the last event, as in an export.
    pub fn add_next(&mut self, event: &TrailEvent, location: Location) {
        let follows = self.last.as_ref().is_none_or(|last| last.hash == event.previous_hash);
        self.check(event, location, follows);
        self.extend(event);
    }

    /// Appends an event that may follow a gap. A pack omits the events of other mandates.
    pub fn add_after_gap(&mut self, event: &TrailEvent, location: Location) {
        self.check(event, location, true);
        self.extend(event);
    }

    /// Checks an event that precedes the chain's first event, without appending it.
    pub fn check_earlier(&mut self, event: &TrailEvent, location: Location) {
        self.check(event, location, true);
    }

    /// Frees the memory that is needed only while events are added.
    pub fn finish(&mut self) {
        self.event_ids = HashSet::new();
    }

    /// Records at most one break for the event. `follows` says whether it links to the last event.
    fn check(&mut self, event: &TrailEvent, location: Location, follows: bool) {
        let is_early = match (self.previous_time, event.at) {
            (Some(latest), Some(at)) => latest.duration_since(at) > MAX_CLOCK_SKEW,
            _ => false,
        };
        if !event.hash_recomputes {
            self.breaks.add(location, Finding::HashMismatch);
        } else if self.contains(event) {
            self.breaks.add(location, Finding::Duplicate("this event".to_owned()));
        } else if !follows {
            self.breaks.add(location, Finding::ChainBroken);
        } else if is_early {
            let why = "this event is older than the one before it";
            self.breaks.add(location, Finding::OutOfOrder(why.to_owned()));
        }
        self.is_checkable |= event.hash_recomputes;
        self.event_ids.extend(event.id.clone());
        self.previous_time = event.at;
    }

    fn extend(&mut self, event: &TrailEvent) {
        let link = ChainLink {
            id: event.id.clone(),
            at: event.at,
            hash: event.hash.clone(),
            has_previous_hash: event.previous_hash.is_some(),
        };
        self.length += 1;
        self.first.get_or_insert_with(|| link.clone());
        self.last = Some(link);
    }
}
