//! Checks the hashes that link the events of an audit trail.
//!
//! Mandaitor has not published what a hash covers. So the chain counts as broken only if at least
//! one event's hash can be recomputed, which shows that hashes are made in the way that is assumed.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::event::Event;
use super::finding::Finding;
use super::findings::{Findings, Place};

/// The largest difference between the times that two parts of the service may record for the same
/// thing.
pub(crate) const LEEWAY: SignedDuration = SignedDuration::from_mins(1);

/// The state of the hash chain after the events that have been added so far.
#[derive(Debug, Default)]
pub(crate) struct Chain {
    /// Whether the hash of at least one event could be recomputed.
    pub is_known: bool,
    pub length: u64,
    pub first: Option<Link>,
    pub last: Option<Link>,
    /// The ids seen so far, to detect duplicates.
    event_ids: HashSet<String>,
    latest_time: Option<Timestamp>,
    /// The breaks in the chain. They are reported only if `is_known` ends up true.
    pub breaks: Findings,
}

/// What is remembered of the first and the last event.
#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub id: Option<String>,
    pub at: Option<Timestamp>,
    pub hash: Option<String>,
    /// Whether the event has a `previous_hash`, and so is not the tenant's first.
    pub follows_another: bool,
}

impl Chain {
    pub fn contains(&self, event: &Event) -> bool {
        event.id.as_ref().is_some_and(|id| self.event_ids.contains(id))
    }

    /// Appends an event that must directly follow the last event, as in an export.
    pub fn add_next(&mut self, event: &Event, place: Place) {
        let follows = self.last.as_ref().is_none_or(|last| last.hash == event.previous_hash);
        self.check(event, place, follows);
        self.extend(event);
    }

    /// Appends an event that may follow a gap. A pack omits the events of other mandates.
    pub fn add_later(&mut self, event: &Event, place: Place) {
        self.check(event, place, true);
        self.extend(event);
    }

    /// Checks an event that precedes the chain's first event, without appending it.
    pub fn check_earlier(&mut self, event: &Event, place: Place) {
        self.check(event, place, true);
    }

    /// Frees the memory that is needed only while events are added.
    pub fn finish(&mut self) {
        self.event_ids = HashSet::new();
    }

    /// Records at most one break for the event. `follows` says whether it links to the last event.
    fn check(&mut self, event: &Event, place: Place, follows: bool) {
        let is_early = match (self.latest_time, event.at) {
            (Some(latest), Some(at)) => latest.duration_since(at) > LEEWAY,
            _ => false,
        };
        if !event.hash_recomputes {
            self.breaks.add(place, Finding::HashMismatch);
        } else if self.contains(event) {
            self.breaks.add(place, Finding::Duplicate("this event".to_owned()));
        } else if !follows {
            self.breaks.add(place, Finding::ChainBroken);
        } else if is_early {
            let why = "this event is older than the one before it";
            self.breaks.add(place, Finding::OutOfOrder(why.to_owned()));
        }
        self.is_known |= event.hash_recomputes;
        self.event_ids.extend(event.id.clone());
        self.latest_time = event.at;
    }

    fn extend(&mut self, event: &Event) {
        let link = Link {
            id: event.id.clone(),
            at: event.at,
            hash: event.hash.clone(),
            follows_another: event.previous_hash.is_some(),
        };
        self.length += 1;
        self.first.get_or_insert_with(|| link.clone());
        self.last = Some(link);
    }
}
