//! The hashes that link a trail's events.
//!
//! Mandaitor has not published what a hash covers. So the chain counts as broken only if some
//! event's hash recomputes, which shows that hashes are made in the way that is assumed.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};

use super::event::Event;
use super::finding::Finding;
use super::findings::{Findings, Place};

/// How far apart two parts of the service may date the same thing.
pub(crate) const LEEWAY: SignedDuration = SignedDuration::from_mins(1);

#[derive(Debug, Default)]
pub(crate) struct Chain {
    /// Whether the hash of at least one event recomputes.
    pub is_known: bool,
    pub length: u64,
    pub first: Option<Link>,
    pub last: Option<Link>,
    event_ids: HashSet<String>,
    latest_time: Option<Timestamp>,
    /// They count only if the chain turns out to be known.
    pub breaks: Findings,
}

#[derive(Clone, Debug)]
pub(crate) struct Link {
    pub id: Option<String>,
    pub at: Option<Timestamp>,
    pub hash: Option<String>,
    pub follows_another: bool,
}

impl Chain {
    pub fn contains(&self, event: &Event) -> bool {
        event.id.as_ref().is_some_and(|id| self.event_ids.contains(id))
    }

    /// Takes an event that must directly follow the last one.
    pub fn add_next(&mut self, event: &Event, place: Place) {
        let follows = self.last.as_ref().is_none_or(|last| last.hash == event.previous_hash);
        self.check(event, place, follows);
        self.extend(event);
    }

    /// Takes an event that may have others before it which are not here, as in a pack.
    pub fn add_later(&mut self, event: &Event, place: Place) {
        self.check(event, place, true);
        self.extend(event);
    }

    /// Checks an event from before the chain's first, without making it a part of the chain.
    pub fn check_earlier(&mut self, event: &Event, place: Place) {
        self.check(event, place, true);
    }

    /// Frees the memory that is needed only while events are added.
    pub fn finish(&mut self) {
        self.event_ids = HashSet::new();
    }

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
