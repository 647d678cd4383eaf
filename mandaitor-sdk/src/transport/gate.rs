//! After a 429, the tasks that share a client wait together and go on one at a time.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::sync::{MutexGuard, Semaphore, SemaphorePermit};

use crate::clock::lock;
use crate::{ApiError, Clock, Result};

/// Bounds how many refusals a burst can earn before the first one closes the gate.
const MAX_IN_FLIGHT: usize = 32;
/// The API's rate window. For this long after a pause, the limit is assumed to be near.
const SINGLE_FILE: Duration = Duration::from_secs(60);

pub(super) struct Gate {
    in_flight: Semaphore,
    turn: tokio::sync::Mutex<()>,
    pause: Mutex<Option<Pause>>,
}

struct Pause {
    until: Instant,
    refusal: ApiError,
}

/// Held for one attempt.
pub(super) struct Pass<'a> {
    _in_flight: Option<SemaphorePermit<'a>>,
    _turn: Option<MutexGuard<'a, ()>>,
}

impl Default for Gate {
    fn default() -> Self {
        let in_flight = Semaphore::new(MAX_IN_FLIGHT);
        Self { in_flight, turn: Default::default(), pause: Mutex::default() }
    }
}

impl Gate {
    /// Waits out the pause. If it lasts past `deadline`, says so at once.
    pub async fn wait_until_open(&self, clock: &Clock, deadline: Instant) -> Result<()> {
        let until = match &*lock(&self.pause) {
            Some(pause) if pause.until > deadline.max(clock.instant()) => {
                let retry_after = Some(clock.until(pause.until));
                return Err(Box::new(ApiError { retry_after, ..pause.refusal.clone() }).into());
            }
            Some(pause) if pause.until > clock.instant() => pause.until,
            _ => return Ok(()),
        };
        clock.sleep_until(until).await;
        Ok(())
    }

    /// Queues for an attempt. `None` if the gate closed meanwhile.
    pub async fn pass(&self, clock: &Clock) -> Option<Pass<'_>> {
        let paused_within = |margin: Duration| {
            lock(&self.pause).as_ref().is_some_and(|pause| pause.until + margin > clock.instant())
        };
        let _in_flight = self.in_flight.acquire().await.ok();
        let _turn = if paused_within(SINGLE_FILE) { Some(self.turn.lock().await) } else { None };
        (!paused_within(Duration::ZERO)).then_some(Pass { _in_flight, _turn })
    }

    pub fn close(&self, until: Instant, refusal: &ApiError) {
        let mut pause = lock(&self.pause);
        if pause.as_ref().is_none_or(|earlier| earlier.until < until) {
            *pause = Some(Pause { until, refusal: refusal.clone() });
        }
    }
}
