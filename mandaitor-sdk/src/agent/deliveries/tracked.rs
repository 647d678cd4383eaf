//! What a worker remembers of each open intent.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::journal::queue::{LEASE_RENEWAL, WorkNeeded, later, pause_after};

const MAX_RETRY_PAUSE: SignedDuration = SignedDuration::from_secs(30);

/// What the worker knows and does about one open intent.
#[derive(Default)]
pub(super) struct TrackedIntent {
    pub version: String,
    /// `None` until the intent has been read, and after a failure.
    pub needs: Option<WorkNeeded>,
    /// It has changed since the latest look began.
    pub is_stale: bool,
    pub is_refreshing: bool,
    /// It is being sent or followed.
    pub is_sending_or_following: bool,
    /// It has a place in `to_deliver`, or its delivery is being prepared.
    pub is_delivering: bool,
    /// Its place in `to_send`.
    pub send_queue_position: Option<Timestamp>,
    /// The executions that are being watched. Dropping one's value ends its watch.
    pub watches: HashMap<String, Arc<()>>,
    pub lease_renewed_at: Option<Timestamp>,
    pub backoff: Backoff,
}

/// A pause that grows with each failure in a row.
#[derive(Default)]
pub(super) struct Backoff {
    pub failures: u32,
    retry_at: Option<Timestamp>,
}

impl TrackedIntent {
    pub fn has_lease(&self) -> bool {
        self.is_sending_or_following || !self.watches.is_empty()
    }

    pub fn must_renew_lease(&self, now: Timestamp) -> bool {
        let is_old = |at| now.duration_since(at).abs() >= LEASE_RENEWAL;
        self.has_lease() && self.lease_renewed_at.is_some_and(is_old)
    }

    pub fn is_busy(&self) -> bool {
        self.is_refreshing || self.is_sending_or_following || self.is_delivering
    }

    /// Whether the intent keeps a worker from being idle. Work that waits for a retry does not.
    pub fn has_work(&self, are_sends_paused: bool) -> bool {
        if self.is_busy() || self.is_stale {
            return true;
        }
        if self.needs.as_ref().is_some_and(|needs| needs.is_delivery_held) {
            return true;
        }
        if self.backoff.failures > 0 {
            return false;
        }
        match &self.needs {
            Some(needs) if needs.queued_since.is_some() => !are_sends_paused,
            Some(needs) => needs.in_flight.is_some() || needs.has_delivery_due,
            None => true,
        }
    }
}

impl Backoff {
    pub fn record_failure(&mut self, now: Timestamp) {
        self.failures = self.failures.saturating_add(1);
        self.retry_at = Some(later(now, pause_after(self.failures).min(MAX_RETRY_PAUSE)));
    }

    pub fn is_pausing(&self, now: Timestamp) -> bool {
        self.retry_at.is_some_and(|at| now < at && at.duration_since(now) <= MAX_RETRY_PAUSE)
    }

    /// True once, when the pause has ended.
    pub fn end_if_due(&mut self, now: Timestamp) -> bool {
        !self.is_pausing(now) && self.retry_at.take().is_some()
    }
}
