//! What a worker remembers of each open intent.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::journal::queue::{LEASE_RENEWAL, WorkNeeded, later, pause_after};

const LONGEST_RETRY_PAUSE: SignedDuration = SignedDuration::from_secs(30);

/// What the worker knows and does about one open intent.
#[derive(Default)]
pub(super) struct Tracked {
    pub stamp: String,
    /// `None` until the intent has been read, and after a failure.
    pub needs: Option<WorkNeeded>,
    /// It has changed since the latest look began.
    pub is_stale: bool,
    pub is_looking: bool,
    /// It is being sent or followed.
    pub is_calling: bool,
    /// It has a place in `to_deliver`, or its delivery is being prepared.
    pub is_delivering: bool,
    /// Its place in `to_send`.
    pub turn_to_send: Option<Timestamp>,
    /// The executions that are being watched. Dropping one's value ends its watch.
    pub watches: HashMap<String, Arc<()>>,
    pub lease_renewed_at: Option<Timestamp>,
    pub retry: Retry,
}

/// A pause that grows with each failure in a row.
#[derive(Default)]
pub(super) struct Retry {
    pub failures: u32,
    at: Option<Timestamp>,
}

impl Tracked {
    pub fn has_lease(&self) -> bool {
        self.is_calling || !self.watches.is_empty()
    }

    pub fn must_renew(&self, now: Timestamp) -> bool {
        let is_old = |at| now.duration_since(at).abs() >= LEASE_RENEWAL;
        self.has_lease() && self.lease_renewed_at.is_some_and(is_old)
    }

    pub fn is_busy(&self) -> bool {
        self.is_looking || self.is_calling || self.is_delivering
    }
}

impl Retry {
    pub fn note_failure(&mut self, now: Timestamp) {
        self.failures = self.failures.saturating_add(1);
        self.at = Some(later(now, pause_after(self.failures).min(LONGEST_RETRY_PAUSE)));
    }

    pub fn is_pausing(&self, now: Timestamp) -> bool {
        self.at.is_some_and(|at| now < at && at.duration_since(now) <= LONGEST_RETRY_PAUSE)
    }

    /// True once, when the pause has ended.
    pub fn end_if_due(&mut self, now: Timestamp) -> bool {
        !self.is_pausing(now) && self.at.take().is_some()
    }
}
