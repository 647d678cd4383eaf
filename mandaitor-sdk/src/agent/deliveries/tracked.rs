//! The worker's in-memory state for each open intent.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::journal::queue::{LEASE_RENEWAL_INTERVAL, WorkNeeded, backoff_after, saturating_add};

const MAX_RETRY_PAUSE: SignedDuration = SignedDuration::from_secs(30);

/// What the worker last read of an open intent, and which jobs it is running for that intent.
#[derive(Default)]
pub(super) struct TrackedIntent {
    /// The intent's version in the latest listing. It is cleared to force another refresh.
    pub version: String,
    /// The work that the intent needs. `None` until the intent has been read, and after a job
    /// fails.
    pub needs: Option<WorkNeeded>,
    /// True if the intent may have changed since the latest refresh began.
    pub is_stale: bool,
    pub is_refreshing: bool,
    pub is_sending_or_following: bool,
    /// True while the intent is in the worker's `to_deliver` queue, or its delivery is being
    /// prepared.
    pub is_delivering: bool,
    /// The time by which the intent is sorted in the worker's `to_send` queue, if it is in that
    /// queue.
    pub send_queue_position: Option<Timestamp>,
    /// The ids of the executions that are being watched. Each watch job holds a `Weak` to its
    /// value, so removing an entry ends that job after its next read.
    pub watches: HashMap<String, Arc<()>>,
    pub lease_renewed_at: Option<Timestamp>,
    pub backoff: Backoff,
}

/// A pause before a retry, which grows with each consecutive failure.
#[derive(Default)]
pub(super) struct Backoff {
    pub failures: u32,
    retry_at: Option<Timestamp>,
}

impl TrackedIntent {
    /// Whether a job that takes the intent's lease is running.
    pub fn has_leasing_job(&self) -> bool {
        self.is_sending_or_following || !self.watches.is_empty()
    }

    pub fn must_renew_lease(&self, now: Timestamp) -> bool {
        let is_old = |at| now.duration_since(at).abs() >= LEASE_RENEWAL_INTERVAL;
        self.has_leasing_job() && self.lease_renewed_at.is_some_and(is_old)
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
        self.retry_at =
            Some(saturating_add(now, backoff_after(self.failures).min(MAX_RETRY_PAUSE)));
    }

    /// Whether the pause is still running. A retry time too far ahead means that the clock was set
    /// back, and is ignored.
    pub fn is_pausing(&self, now: Timestamp) -> bool {
        self.retry_at.is_some_and(|at| now < at && at.duration_since(now) <= MAX_RETRY_PAUSE)
    }

    /// Clears a pause that has elapsed. Returns true only for the call that clears it.
    pub fn end_if_due(&mut self, now: Timestamp) -> bool {
        !self.is_pausing(now) && self.retry_at.take().is_some()
    }
}
