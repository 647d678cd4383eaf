//! How long a call, or a request and the wait for its outcome, may take.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::Clock;
use crate::sync::lock;

/// How long a call may spend on its own attempts and pauses, unless its caller sets a deadline.
pub(crate) const DEFAULT_DEADLINE: Duration = Duration::from_secs(60);
/// The longest pause for the rate limit that one 429 imposes on a client. The API counts by the
/// minute, so a longer `Retry-After` is a spent quota or a mistake.
pub(super) const MAX_SHARED_PAUSE: Duration = Duration::from_secs(120);
/// An attempt that starts at the deadline still gets this long.
const MIN_ATTEMPT_TIME: Duration = Duration::from_secs(1);

/// Hears how long a call is about to wait for the rate limit.
pub(crate) type RateLimitCallback = Arc<dyn Fn(Duration) + Send + Sync>;

/// Clones share the time that is left.
#[derive(Clone)]
pub(crate) struct Deadline {
    clock: Clock,
    kind: DeadlineKind,
    pub on_rate_limit: Option<RateLimitCallback>,
    /// False for a call that must not block, and says when to come back instead.
    pub waits_for_rate_limit: bool,
}

#[derive(Clone)]
enum DeadlineKind {
    /// The caller's own. Everything counts against it.
    Fixed(Instant),
    /// The default. Only what is spent counts, and waiting for the rate limit is not spent.
    Budget(Arc<Mutex<Duration>>),
}

impl Deadline {
    /// The caller's `timeout` from now, or else the default budget.
    pub fn new(clock: &Clock, timeout: Option<Duration>) -> Self {
        let kind = match timeout {
            Some(timeout) => DeadlineKind::Fixed(clock.after(timeout)),
            None => DeadlineKind::Budget(Arc::new(Mutex::new(DEFAULT_DEADLINE))),
        };
        Self { clock: clock.clone(), kind, on_rate_limit: None, waits_for_rate_limit: true }
    }

    pub fn is_fixed(&self) -> bool {
        matches!(self.kind, DeadlineKind::Fixed(_))
    }

    pub fn left(&self) -> Duration {
        match &self.kind {
            DeadlineKind::Fixed(end) => self.clock.until(*end),
            DeadlineKind::Budget(left) => *lock(left),
        }
    }

    /// How long a step that starts now may take.
    pub fn for_attempt(&self) -> Duration {
        self.left().max(MIN_ATTEMPT_TIME)
    }

    /// Whether a call sits out a pause for the rate limit, rather than say when to come back.
    pub fn allows_rate_limit_pause(&self, pause: Duration) -> bool {
        let longest = if self.is_fixed() { self.left() } else { MAX_SHARED_PAUSE };
        self.waits_for_rate_limit && pause <= longest
    }

    pub fn notify_rate_limit(&self, pause: Duration) {
        if let Some(watcher) = &self.on_rate_limit {
            watcher(pause);
        }
    }

    pub fn spend(&self, time: Duration) {
        if let DeadlineKind::Budget(left) = &self.kind {
            let mut left = lock(left);
            *left = left.saturating_sub(time);
        }
    }

    /// A deadline that the caller set stays as it is.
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
