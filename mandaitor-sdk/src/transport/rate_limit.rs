//! Pacing the calls that share a client, so that they earn about one 429 a minute.
//!
//! The limit is learnt from the service, never assumed: calls go side by side until one is
//! refused. They then wait together, and go on one at a time in the order in which they came.

use std::pin::pin;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use tokio::sync::{MutexGuard, Semaphore, SemaphorePermit, watch};
use tokio::time::timeout;

use super::deadline::MAX_SHARED_PAUSE;
use super::{Call, CallEffect};
use crate::sync::lock;
use crate::{ApiError, Clock, Error, Result};

/// Of changes, and again of reads.
const MAX_IN_FLIGHT: u32 = 32;
/// The API's rate window. For this long after a pause, the limit is taken to be near.
const WINDOW: Duration = Duration::from_secs(60);
/// The call that would pass the documented limit goes alone, so that a burst earns one 429.
const DOCUMENTED_LIMIT: u32 = 30;

pub(super) struct RateLimiter {
    clock: Clock,
    reads: Semaphore,
    changes: Semaphore,
    serial_lock: tokio::sync::Mutex<()>,
    pause: watch::Sender<Option<SharedPause>>,
    window: Mutex<RateWindow>,
}

#[derive(Clone)]
struct SharedPause {
    refusal: ApiError,
    /// What the service asked for.
    asked_until: Instant,
    /// What other calls are held to.
    until: Instant,
    /// A read has been refused, so reads count against the limit too.
    stops_reads: bool,
    /// How many pauses there have been, and how many since a call last got through.
    number: u64,
    in_a_row: u64,
}

/// The calls that have been let out side by side in the current minute.
struct RateWindow {
    ends: Instant,
    changes: u32,
    calls: u32,
    probe_reads: u32,
}

/// Held for one attempt.
pub(super) type AttemptPermit<'a> = Either<SemaphorePermit<'a>, MutexGuard<'a, ()>>;

/// How many fruitless pauses a call sits out, counted from when it began.
#[derive(Clone, Copy)]
pub(super) struct PauseAllowance {
    pauses_before: u64,
    max_pauses: u64,
}

impl RateLimiter {
    pub fn new(clock: Clock) -> Self {
        Self {
            reads: Semaphore::new(MAX_IN_FLIGHT as usize),
            changes: Semaphore::new(MAX_IN_FLIGHT as usize),
            serial_lock: Default::default(),
            pause: watch::Sender::new(None),
            window: Mutex::new(RateWindow::new(&clock)),
            clock,
        }
    }

    pub fn pause_allowance(&self, max_pauses: u32) -> PauseAllowance {
        let pauses_before = self.pause.borrow().as_ref().map_or(0, |pause| pause.number);
        PauseAllowance { pauses_before, max_pauses: max_pauses.into() }
    }

    /// Waits for the call's turn. It gives up as soon as a pause is too long or too often.
    pub async fn admit(&self, call: &Call, allowance: PauseAllowance) -> Result<AttemptPermit<'_>> {
        let mut pauses = self.pause.subscribe();
        let mut turn = pin!(self.acquire_permit(call));
        loop {
            if let Some(pause) = self.recent_pause(call) {
                self.check_pause(&pause, call, allowance)?;
            }
            let pause_changed = pin!(timeout(call.deadline.for_attempt(), pauses.changed()));
            match select(turn.as_mut(), pause_changed).await {
                Either::Left((permit, _)) => return Ok(permit),
                Either::Right((Ok(_), _)) => {}
                Either::Right((Err(elapsed), _)) => match self.recent_pause(call) {
                    Some(_) if !call.deadline.is_fixed() => {}
                    Some(pause) => return Err(self.rate_limit_error(&pause)),
                    None => return Err(call.no_answer(elapsed)),
                },
            }
        }
    }

    /// Takes note of a 429, before its pass is given back.
    pub fn start_pause(&self, call: &Call, refusal: &ApiError, length: Duration) {
        let now = self.clock.instant();
        self.pause.send_modify(|current| {
            let mut pause = SharedPause {
                refusal: refusal.clone(),
                asked_until: self.clock.after(length),
                until: now + length.min(MAX_SHARED_PAUSE),
                stops_reads: call.effect == CallEffect::Read,
                number: 1,
                in_a_row: 1,
            };
            if let Some(earlier) = current {
                // Refusals of calls that were in flight together are one pause.
                let is_new = u64::from(earlier.until <= now);
                pause.number = earlier.number + is_new;
                pause.in_a_row = earlier.in_a_row + is_new;
                pause.until = pause.until.max(earlier.until);
                pause.stops_reads |= earlier.stops_reads && now < earlier.until + WINDOW;
            }
            *current = Some(pause);
        });
    }

    /// The call that was refused honours all of `Retry-After`, however short the shared pause is.
    pub async fn wait_beyond_shared_pause(&self, call: &Call, length: Duration) {
        if length > MAX_SHARED_PAUSE {
            call.deadline.notify_rate_limit(length);
            self.clock.sleep(length).await;
        }
    }

    pub fn record_success(&self, call: &Call) {
        if self.recent_pause(call).is_some() {
            self.pause.send_if_modified(|pause| {
                if let Some(pause) = pause {
                    pause.in_a_row = 0;
                }
                false
            });
        }
    }

    async fn acquire_permit(&self, call: &Call) -> AttemptPermit<'_> {
        loop {
            if self.recent_pause(call).is_some() {
                let guard = self.serial_lock.lock().await;
                while let Some(pause) = self.recent_pause(call) {
                    if pause.until <= self.clock.instant() {
                        return Either::Right(guard);
                    }
                    self.clock.sleep_until(pause.until).await;
                }
            }
            let semaphore =
                if call.effect == CallEffect::Read { &self.reads } else { &self.changes };
            // Reads that are not known to count need not pause, but one at a time finds that out.
            let goes_alone = self.is_near_the_limit() || self.count_and_check_probe(call);
            let permits = if goes_alone { MAX_IN_FLIGHT } else { 1 };
            let permit = semaphore.acquire_many(permits).await.expect("a lane is never closed");
            if self.recent_pause(call).is_none() && (goes_alone || !self.is_near_the_limit()) {
                return Either::Left(permit);
            }
        }
    }

    fn is_near_the_limit(&self) -> bool {
        self.pause
            .borrow()
            .as_ref()
            .is_some_and(|pause| self.clock.instant() < pause.until + WINDOW)
    }

    /// The pause that this call is held to, during it and for one window afterwards.
    fn recent_pause(&self, call: &Call) -> Option<SharedPause> {
        if !self.is_near_the_limit() {
            return None;
        }
        let pause = self.pause.borrow().clone()?;
        let applies = pause.stops_reads || call.effect != CallEffect::Read;
        if applies { Some(pause) } else { None }
    }

    fn check_pause(
        &self,
        pause: &SharedPause,
        call: &Call,
        allowance: PauseAllowance,
    ) -> Result<()> {
        let left = self.clock.until(pause.until);
        if left.is_zero() {
            return Ok(());
        }
        let asked = left.max(self.clock.until(pause.asked_until));
        let pauses_without_success = pause.in_a_row.min(pause.number - allowance.pauses_before);
        if pauses_without_success > allowance.max_pauses
            || !call.deadline.allows_rate_limit_pause(asked)
        {
            return Err(self.rate_limit_error(pause));
        }
        call.deadline.notify_rate_limit(left);
        Ok(())
    }

    fn rate_limit_error(&self, pause: &SharedPause) -> Error {
        let retry_after = Some(self.clock.until(pause.asked_until.max(pause.until)));
        Error::from(Box::new(ApiError { retry_after, ..pause.refusal.clone() }))
    }

    fn count_and_check_probe(&self, call: &Call) -> bool {
        let mut window = lock(&self.window);
        if self.clock.instant() >= window.ends {
            *window = RateWindow::new(&self.clock);
        }
        window.calls = window.calls.saturating_add(1);
        if call.effect != CallEffect::Read {
            window.changes = window.changes.saturating_add(1);
            return window.changes == DOCUMENTED_LIMIT + 1;
        }
        // Reads overtake the changes that queue, so any of the next 30 may be the one too many.
        let is_probe = window.calls > DOCUMENTED_LIMIT && window.probe_reads < DOCUMENTED_LIMIT;
        if is_probe {
            window.probe_reads += 1;
        }
        is_probe
    }
}

impl RateWindow {
    fn new(clock: &Clock) -> Self {
        Self { ends: clock.after(WINDOW), changes: 0, calls: 0, probe_reads: 0 }
    }
}
