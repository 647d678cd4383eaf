//! [`Deadline`] limits how long a call may take, including its retries and any wait for the
//! outcome.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::Clock;
use crate::sync::lock;

/// How long a call may spend on attempts and retry pauses, unless the caller sets a timeout.
pub(crate) const DEFAULT_DEADLINE: Duration = Duration::from_secs(60);
/// The longest pause that one 429 imposes on a client's other calls. The API counts calls by the
/// minute, so a longer `Retry-After` means an exhausted quota or a mistake.
pub(super) const MAX_SHARED_PAUSE: Duration = Duration::from_secs(120);
/// An attempt that starts at the deadline still gets this long.
const MIN_ATTEMPT_TIME: Duration = Duration::from_secs(1);

/// Called with the length of the pause when a call is about to wait for the rate limit.
pub(crate) type RateLimitCallback = Arc<dyn Fn(Duration) + Send + Sync>;

/// The time that a call has left. Clones share that time.
#[derive(Clone)]
pub(crate) struct Deadline {
    clock: Clock,
    kind: DeadlineKind,
    pub on_rate_limit: Option<RateLimitCallback>,
    /// If false, the call does not wait for the rate limit, but fails with the time at which to
    /// retry.
    pub waits_for_rate_limit: bool,
}

#[derive(Clone)]
enum DeadlineKind {
    /// The end of a timeout that the caller set. All elapsed time counts against it.
    Fixed(Instant),
    /// What remains of the default time. Only [`Deadline::spend`] reduces it, so waiting for the
    /// rate limit does not count.
    Budget(Arc<Mutex<Duration>>),
}

impl Deadline {
    /// Returns a deadline that ends `timeout` from now. Without a timeout, the deadline has a
    /// budget of [`DEFAULT_DEADLINE`].
    pub fn new(clock: &Clock, timeout: Option<Duration>) -> Self {
        let kind = match timeout {
            Some(timeout) => DeadlineKind::Fixed(clock.instant_after(timeout)),
            None => DeadlineKind::Budget(Arc::new(Mutex::new(DEFAULT_DEADLINE))),
        };
        Self { clock: clock.clone(), kind, on_rate_limit: None, waits_for_rate_limit: true }
    }

    pub fn is_fixed(&self) -> bool {
        matches!(self.kind, DeadlineKind::Fixed(_))
    }

    pub fn left(&self) -> Duration {
        match &self.kind {
            DeadlineKind::Fixed(end) => self.clock.time_until(*end),
            DeadlineKind::Budget(left) => *lock(left),
        }
    }

    /// Returns the timeout for an attempt that starts now.
    pub fn attempt_timeout(&self) -> Duration {
        self.left().max(MIN_ATTEMPT_TIME)
    }

    /// Whether the call should wait through this pause for the rate limit, rather than fail.
    pub fn allows_rate_limit_pause(&self, pause: Duration) -> bool {
        let longest = if self.is_fixed() { self.left() } else { MAX_SHARED_PAUSE };
        self.waits_for_rate_limit && pause <= longest
    }

    pub fn notify_rate_limit(&self, pause: Duration) {
        if let Some(watcher) = &self.on_rate_limit {
            watcher(pause);
        }
    }

    /// Deducts `time` from a budget. Does nothing to a fixed deadline.
    pub fn spend(&self, time: Duration) {
        if let DeadlineKind::Budget(left) = &self.kind {
            let mut left = lock(left);
            *left = left.saturating_sub(time);
        }
    }

    /// Sets what remains of a budget. Does nothing to a fixed deadline.
    pub fn set_budget(&self, time: Duration) {
        if let DeadlineKind::Budget(left) = &self.kind {
            *lock(left) = time;
        }
    }

    pub async fn sleep(&self, pause: Duration) {
        self.clock.sleep(pause).await;
        self.spend(pause);
    }
}
