//! Finds the part of the trail that a period's export needs, in one pass over the events.
//!
//! That part covers the period and every execution that was open in it. As far as the trail allows,
//! it also begins before the period and ends after it, so that an auditor can see that nothing was
//! cut off.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use crate::audit::{Head, Period};
use crate::evidence::{EventMeaning, TrailEvent};

/// The part of the trail that is needed, given the events added so far. A position is an event's
/// index among those events.
#[derive(Default)]
pub(super) struct TrailSlice {
    period: Period,
    /// The number of events added, including those before the slice's [`start`](Self::start).
    pub length: u64,
    /// The executions that began before the period's end and have not ended, each with the position
    /// and the time of its first event.
    open: HashMap<String, (u64, Timestamp)>,
    /// The position of the last event before the period.
    last_before_period: u64,
    /// The executions that began before the period's end, and ended in the period or after it. The
    /// values are the same as in `open`.
    ended: HashMap<String, (u64, Timestamp)>,
    /// Every execution that an event has named so far.
    mentioned: HashSet<String>,
    /// Whether no further event is needed: the period and all its executions have ended, and every
    /// event could be read.
    pub is_complete: bool,
    /// The latest event added.
    pub head: Option<Head>,
    /// The time of the latest event that has one.
    pub head_at: Option<Timestamp>,
    pub has_unreadable_events: bool,
}

impl TrailSlice {
    pub fn new(period: Period) -> Self {
        Self { period, ..Self::default() }
    }

    pub fn add(&mut self, event: TrailEvent) {
        let position = self.length;
        self.length += 1;
        self.head = Some(Head { event_id: event.id, event_hash: event.hash });
        self.head_at = event.at.or(self.head_at);
        let is_before = event.at.is_some_and(|at| self.period.begins_after(at));
        let is_after = event.at.is_some_and(|at| self.period.ends_before(at));
        if is_before {
            self.last_before_period = position;
        }
        match (event.meaning, event.at) {
            (EventMeaning::Step { execution_id, step }, Some(at)) => {
                let began_before_end = !is_after || self.open.contains_key(&execution_id);
                if began_before_end && step.is_last() {
                    let began = self.open.remove(&execution_id).unwrap_or((position, at));
                    if !is_before {
                        self.ended.insert(execution_id.clone(), began);
                    }
                } else if began_before_end {
                    self.open.entry(execution_id.clone()).or_insert((position, at));
                }
                self.mentioned.insert(execution_id);
            }
            (EventMeaning::Unreadable { .. }, _) => self.has_unreadable_events = true,
            _ => {}
        }
        // An event that cannot be read may belong to an execution that is still open.
        self.is_complete = is_after && self.open.is_empty() && !self.has_unreadable_events;
    }

    /// Whether all events before the latest can be discarded, because the latest precedes the
    /// period and no execution is open.
    pub fn needs_only_the_latest(&self) -> bool {
        self.last_before_period + 1 == self.length && self.open.is_empty() && self.ended.is_empty()
    }

    /// Returns the position of the first event that is needed.
    pub fn start(&self) -> u64 {
        self.first_events().map(|(position, _)| position).fold(self.last_before_period, u64::min)
    }

    /// Returns the start of the period or of its first execution, whichever is earlier. Returns
    /// `None` if the period has no start.
    pub fn earliest(&self) -> Option<Timestamp> {
        let since = self.period.since?;
        Some(self.first_events().map(|(_, at)| at).fold(since, Timestamp::min))
    }

    /// Whether the trail shows that the execution belongs to the period.
    pub fn includes(&self, execution_id: &str) -> bool {
        self.open.contains_key(execution_id) || self.ended.contains_key(execution_id)
    }

    pub fn execution_ids(&self) -> impl Iterator<Item = &String> {
        self.open.keys().chain(self.ended.keys())
    }

    pub fn mentions(&self, execution_id: &str) -> bool {
        self.mentioned.contains(execution_id)
    }

    /// Returns the position and the time of the first event of each execution of the period.
    fn first_events(&self) -> impl Iterator<Item = (u64, Timestamp)> {
        self.open.values().chain(self.ended.values()).copied()
    }
}
