use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::sync::lock;

/// Longer than anyone waits, and short enough that no clock overflows.
const LONGEST_WAIT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// The time by which a client waits, retries, renews sessions and keeps its journal.
///
/// Assertions and proofs are always signed with real time.
#[derive(Clone, Default)]
pub struct Clock {
    skipping: Option<Arc<Skipping>>,
    time_of_day: Option<Arc<dyn Fn() -> Timestamp + Send + Sync>>,
}

struct Skipping {
    jumps: Mutex<Jumps>,
    on_skip: Box<dyn Fn(Duration) + Send + Sync>,
}

/// A jump is begun, then told to the listener, and only then shown by the clock.
#[derive(Default)]
struct Jumps {
    begun: Duration,
    shown: Duration,
}

impl Clock {
    /// Real time. This is the default.
    pub fn system() -> Self {
        Self::default()
    }

    /// A clock for tests, which jumps over every pause and tells `on_skip` how far it jumped.
    pub fn skipping(on_skip: impl Fn(Duration) + Send + Sync + 'static) -> Self {
        let skipping = Skipping { jumps: Mutex::default(), on_skip: Box::new(on_skip) };
        Self { skipping: Some(Arc::new(skipping)), time_of_day: None }
    }

    /// The same clock, which takes the time of day from `now`. A test can make that wrong, or
    /// make it jump. Pauses and deadlines do not depend on it.
    pub fn with_time_of_day(mut self, now: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        self.time_of_day = Some(Arc::new(now));
        self
    }

    /// The time of day.
    pub fn now(&self) -> Timestamp {
        match &self.time_of_day {
            Some(now) => now(),
            None => Timestamp::now().checked_add(self.skipped()).unwrap_or(Timestamp::MAX),
        }
    }

    /// How far it has jumped in all.
    pub fn skipped(&self) -> Duration {
        self.skipping.as_ref().map_or(Duration::ZERO, |skipping| lock(&skipping.jumps).shown)
    }

    /// Lets `duration` pass: a real pause, or a jump.
    pub async fn sleep(&self, duration: Duration) {
        self.sleep_until(self.after(duration)).await;
    }

    pub(crate) fn instant(&self) -> Instant {
        Instant::now() + self.skipped()
    }

    pub(crate) fn after(&self, duration: Duration) -> Instant {
        self.instant() + duration.min(LONGEST_WAIT)
    }

    pub(crate) fn until(&self, instant: Instant) -> Duration {
        instant.saturating_duration_since(self.instant())
    }

    pub(crate) async fn sleep_until(&self, instant: Instant) {
        let Some(skipping) = &self.skipping else {
            return tokio::time::sleep_until(instant.into()).await;
        };
        // Another thread may have begun the jump that this one needs, and not finished it.
        loop {
            tokio::task::yield_now().await;
            skipping.jump_to(instant);
            if self.instant() >= instant {
                return;
            }
        }
    }
}

impl Skipping {
    fn jump_to(&self, instant: Instant) {
        let mut jumps = lock(&self.jumps);
        let jump = instant.saturating_duration_since(Instant::now() + jumps.begun);
        jumps.begun += jump;
        drop(jumps);
        if !jump.is_zero() {
            (self.on_skip)(jump);
            lock(&self.jumps).shown += jump;
        }
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.skipping.is_some() { "Clock::skipping" } else { "Clock::system" })
    }
}
