use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jiff::Timestamp;

/// Longer than anyone waits, and short enough that no clock overflows.
const LONGEST_WAIT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// The time by which a client waits, retries, renews sessions and keeps its journal.
///
/// Assertions and proofs are always signed with real time.
#[derive(Clone, Default)]
pub struct Clock(Option<Arc<Skipping>>);

struct Skipping {
    skipped: Mutex<Duration>,
    on_skip: Box<dyn Fn(Duration) + Send + Sync>,
}

impl Clock {
    /// Real time. This is the default.
    pub fn system() -> Self {
        Self(None)
    }

    /// A clock for tests, which jumps over every pause and tells `on_skip` how far it jumped.
    pub fn skipping(on_skip: impl Fn(Duration) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(Skipping { skipped: Mutex::default(), on_skip: Box::new(on_skip) })))
    }

    /// The time of day.
    pub fn now(&self) -> Timestamp {
        Timestamp::now().checked_add(self.skipped()).unwrap_or(Timestamp::MAX)
    }

    /// How far it has jumped in all.
    pub fn skipped(&self) -> Duration {
        self.0.as_ref().map_or(Duration::ZERO, |clock| *lock(&clock.skipped))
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
        let Some(clock) = &self.0 else {
            return tokio::time::sleep_until(instant.into()).await;
        };
        tokio::task::yield_now().await;
        // Held over `on_skip`, so that nobody sees the new time before its listener has.
        let mut skipped = lock(&clock.skipped);
        let jump = instant.saturating_duration_since(Instant::now() + *skipped);
        if !jump.is_zero() {
            (clock.on_skip)(jump);
            *skipped += jump;
        }
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.0.is_some() { "Clock::skipping" } else { "Clock::system" })
    }
}

/// Each mutex here guards a value that is replaced whole, so a panic elsewhere leaves it valid.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
