//! The clock that the clients use for pauses and deadlines. Tests replace it with one that jumps
//! ahead in place of waiting.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::sync::lock;

/// Ten years: longer than anyone waits, and short enough that adding it to an `Instant` cannot
/// overflow.
const MAX_WAIT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// The source of time for a client's waits, retries, session renewals and journal.
///
/// The default is real time. In tests, [`Clock::skipping`] makes every wait end at once. Client
/// assertions and DPoP proofs are always signed with real time.
#[derive(Clone, Default)]
pub struct Clock {
    skipping: Option<Arc<SkippingState>>,
    time_of_day: Option<Arc<dyn Fn() -> Timestamp + Send + Sync>>,
}

/// What the clones of a skipping clock share.
struct SkippingState {
    totals: Mutex<JumpTotals>,
    on_skip: Box<dyn Fn(Duration) + Send + Sync>,
}

/// How far a skipping clock has jumped.
///
/// A jump is added to `started`, then reported to `on_skip`, and only then added to `finished`. So
/// no task sees the new time before the callback has run, and no two tasks make the same jump.
#[derive(Default)]
struct JumpTotals {
    started: Duration,
    finished: Duration,
}

impl Clock {
    /// Returns the clock that uses real time, which is the default.
    pub fn system() -> Self {
        Self::default()
    }

    /// Returns a clock for tests, which jumps ahead in place of waiting.
    ///
    /// It calls `on_skip` with the length of each jump, so that a mock server can move its own
    /// clock by as much.
    pub fn skipping(on_skip: impl Fn(Duration) + Send + Sync + 'static) -> Self {
        let skipping = SkippingState { totals: Mutex::default(), on_skip: Box::new(on_skip) };
        Self { skipping: Some(Arc::new(skipping)), time_of_day: None }
    }

    /// Makes [`now`](Self::now) call the given function, so that a test can simulate a system clock
    /// that is wrong or jumps. Pauses and deadlines are not affected.
    pub fn with_time_of_day(mut self, now: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        self.time_of_day = Some(Arc::new(now));
        self
    }

    /// Returns the current date and time by this clock.
    pub fn now(&self) -> Timestamp {
        match &self.time_of_day {
            Some(now) => now(),
            None => Timestamp::now().checked_add(self.skipped()).unwrap_or(Timestamp::MAX),
        }
    }

    /// Returns the total time that the clock has skipped, which is zero for the system clock.
    pub fn skipped(&self) -> Duration {
        self.skipping.as_ref().map_or(Duration::ZERO, |skipping| lock(&skipping.totals).finished)
    }

    /// Waits for `duration`. A skipping clock jumps ahead by that much instead.
    pub async fn sleep(&self, duration: Duration) {
        self.sleep_until(self.instant_after(duration)).await;
    }

    /// Returns the monotonic time, including all that was skipped.
    pub(crate) fn instant(&self) -> Instant {
        Instant::now() + self.skipped()
    }

    /// Returns the instant that is `duration` from now, or [`MAX_WAIT`] at most.
    pub(crate) fn instant_after(&self, duration: Duration) -> Instant {
        self.instant() + duration.min(MAX_WAIT)
    }

    /// Returns the time left until `instant`, or zero if it has passed.
    pub(crate) fn time_until(&self, instant: Instant) -> Duration {
        instant.saturating_duration_since(self.instant())
    }

    pub(crate) async fn sleep_until(&self, instant: Instant) {
        let Some(skipping) = &self.skipping else {
            tokio::time::sleep_until(instant.into()).await;
            return;
        };
        // This loops because another thread may have started the needed jump and not finished it.
        loop {
            tokio::task::yield_now().await;
            skipping.jump_to(instant);
            if self.instant() >= instant {
                return;
            }
        }
    }
}

impl SkippingState {
    /// Jumps ahead to `instant`, unless the jumps that have already started reach it.
    fn jump_to(&self, instant: Instant) {
        let mut totals = lock(&self.totals);
        let jump = instant.saturating_duration_since(Instant::now() + totals.started);
        totals.started += jump;
        drop(totals);
        if !jump.is_zero() {
            (self.on_skip)(jump);
            lock(&self.totals).finished += jump;
        }
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.skipping.is_some() { "Clock::skipping" } else { "Clock::system" })
    }
}
