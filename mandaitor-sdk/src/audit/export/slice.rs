//! Finding the part of a trail that a period needs, in one pass from its first event.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use crate::audit::{Head, Period};
use crate::evidence::{Event, Meaning};

/// Positions count the trail's events from 0.
///
/// The slice begins before the period and, unless the trail ends first, ends after it. So a
/// verifier can tell that nothing was cut off.
#[derive(Default)]
pub(super) struct Slice {
    period: Period,
    pub length: u64,
    /// The executions that began before the period's end and have not ended: where, and when.
    open: HashMap<String, (u64, Timestamp)>,
    /// The last event before the period.
    anchor: u64,
    /// Those that ended in the period or after it.
    ended: HashMap<String, (u64, Timestamp)>,
    /// Every execution that an event has named so far.
    mentioned: HashSet<String>,
    /// Whether the period and all its executions have ended.
    pub is_complete: bool,
    pub head: Option<Head>,
    pub head_at: Option<Timestamp>,
    pub has_unread_events: bool,
}

impl Slice {
    pub fn new(period: Period) -> Self {
        Self { period, ..Self::default() }
    }

    pub fn add(&mut self, event: Event) {
        let position = self.length;
        self.length += 1;
        self.head = Some(Head { event_id: event.id, event_hash: event.hash });
        self.head_at = event.at.or(self.head_at);
        let is_before = event.at.is_some_and(|at| self.period.begins_after(at));
        let is_after = event.at.is_some_and(|at| self.period.ends_before(at));
        if is_before {
            self.anchor = position;
        }
        match (event.meaning, event.at) {
            (Meaning::Step { execution_id, step }, Some(at)) => {
                let is_held = !is_after || self.open.contains_key(&execution_id);
                if is_held && step.is_last() {
                    let began = self.open.remove(&execution_id).unwrap_or((position, at));
                    if !is_before {
                        self.ended.insert(execution_id.clone(), began);
                    }
                } else if is_held {
                    self.open.entry(execution_id.clone()).or_insert((position, at));
                }
                self.mentioned.insert(execution_id);
            }
            (Meaning::Unread { .. }, _) => self.has_unread_events = true,
            _ => {}
        }
        // An event that cannot be read may belong to an execution that is still open.
        self.is_complete = is_after && self.open.is_empty() && !self.has_unread_events;
    }

    /// Whether no event before the latest is needed any more.
    pub fn needs_only_the_latest(&self) -> bool {
        self.anchor + 1 == self.length && self.open.is_empty() && self.ended.is_empty()
    }

    /// The position of the first event that is needed.
    pub fn start(&self) -> u64 {
        self.held().map(|(position, _)| position).fold(self.anchor, u64::min)
    }

    /// When the first of the period's executions began, or else the period itself.
    pub fn earliest(&self) -> Option<Timestamp> {
        Some(self.held().map(|(_, at)| at).fold(self.period.since?, Timestamp::min))
    }

    pub fn holds(&self, execution_id: &str) -> bool {
        self.open.contains_key(execution_id) || self.ended.contains_key(execution_id)
    }

    pub fn held_ids(&self) -> impl Iterator<Item = &String> {
        self.open.keys().chain(self.ended.keys())
    }

    pub fn mentions(&self, execution_id: &str) -> bool {
        self.mentioned.contains(execution_id)
    }

    fn held(&self) -> impl Iterator<Item = (u64, Timestamp)> {
        self.open.values().chain(self.ended.values()).copied()
    }
}
