//! Keeps a client within a route's published limit of calls per second, so that the API does not
//! refuse them.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::Clock;

/// Allows at most `per_second` calls in any second.
pub(super) struct Throttle {
    per_second: usize,
    /// When each of the latest calls finished, oldest first. The service counted each call before
    /// then, so measuring from these times errs on the safe side.
    finished_at: Mutex<VecDeque<Instant>>,
}

impl Throttle {
    pub fn per_second(per_second: usize) -> Self {
        Self { per_second, finished_at: Mutex::default() }
    }

    /// Waits until the limit allows another call, and then runs `call`. Calls run one at a time.
    pub async fn run<T>(&self, clock: &Clock, call: impl Future<Output = T>) -> T {
        let mut finished_at = self.finished_at.lock().await;
        if finished_at.len() == self.per_second {
            clock.sleep_until(finished_at[0] + Duration::from_secs(1)).await;
            finished_at.pop_front();
        }
        let output = call.await;
        finished_at.push_back(clock.instant());
        output
    }
}
