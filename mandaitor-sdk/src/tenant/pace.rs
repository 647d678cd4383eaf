//! Keeping to a route's published limit of calls a second.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use crate::Clock;

pub(super) struct Pace {
    per_second: usize,
    /// When each of the latest calls was answered. The service counted it before that.
    answered: Mutex<VecDeque<Instant>>,
}

impl Pace {
    pub fn per_second(per_second: usize) -> Self {
        Self { per_second, answered: Mutex::default() }
    }

    /// Makes the call once the limit allows it. The calls go one after another.
    pub async fn run<T>(&self, clock: &Clock, call: impl Future<Output = T>) -> T {
        let mut answered = self.answered.lock().await;
        if answered.len() == self.per_second {
            clock.sleep_until(answered[0] + Duration::from_secs(1)).await;
            answered.pop_front();
        }
        let answer = call.await;
        answered.push_back(clock.instant());
        answer
    }
}
