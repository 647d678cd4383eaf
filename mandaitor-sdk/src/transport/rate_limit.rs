//! Paces the calls of one client, so that they get about one 429 a minute at the rate limit.
//!
//! The limit is learned from the service: calls run concurrently until one gets a 429. All affected
//! calls then wait through a shared pause, and continue one at a time in their order of arrival.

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

/// The limit on concurrent attempts. Changes and reads each have this many.
const MAX_IN_FLIGHT: u32 = 32;
/// The period over which the API counts calls. For this long after a pause, the client assumes that
/// it is near the limit.
const WINDOW: Duration = Duration::from_secs(60);
/// The API's documented limit for one window. A call that may be the first to exceed it is a
/// *probe*. A probe does not run alongside other calls of its kind (reads or changes), so that a
/// burst gets one 429 instead of many.
const DOCUMENTED_LIMIT: u32 = 30;

pub(super) struct RateLimiter {
    clock: Clock,
    reads: Semaphore,
    changes: Semaphore,
    /// Held for each attempt of an affected call, for one window after a pause. The lock is fair,
    /// so calls keep their order.
    serial_lock: tokio::sync::Mutex<()>,
    /// The latest pause. Waiting calls subscribe to it, so that they can give up when it changes.
    pause: watch::Sender<Option<SharedPause>>,
    window: Mutex<RateWindow>,
}

/// A pause that a 429 imposes on all of the client's changes, and on its reads too if `stops_reads`
/// is set.
#[derive(Clone)]
struct SharedPause {
    refusal: ApiError,
    /// When the call that got the latest 429 may retry. Unlike `until`, this has no upper limit.
    asked_until: Instant,
    /// When the other calls may continue. This is at most [`MAX_SHARED_PAUSE`] after the 429.
    until: Instant,
    /// True if a read got a 429, which shows that reads count against the limit too.
    stops_reads: bool,
    /// How many pauses there have been, including this one.
    pause_count: u64,
    /// How many pauses there have been since a call last succeeded.
    in_a_row: u64,
}

/// Counts the calls of the current minute, to find those that must be sent as probes.
struct RateWindow {
    ends: Instant,
    changes: u32,
    calls: u32,
    probe_reads: u32,
}

/// Permission for one attempt: a concurrency slot normally, or the serial lock after a pause.
pub(super) type AttemptPermit<'a> = Either<SemaphorePermit<'a>, MutexGuard<'a, ()>>;

/// How many pauses in a row a call waits through while no call succeeds.
#[derive(Clone, Copy)]
pub(super) struct PauseAllowance {
    /// How many pauses there had been when the call began. Those are not counted.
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
        let pauses_before = self.pause.borrow().as_ref().map_or(0, |pause| pause.pause_count);
        PauseAllowance { pauses_before, max_pauses: max_pauses.into() }
    }

    /// Waits until the call may make an attempt. Fails as soon as a pause is longer than the call's
    /// deadline allows, or exceeds its allowance. Also fails if the call's time runs out while it
    /// waits for a permit.
    pub async fn admit(&self, call: &Call, allowance: PauseAllowance) -> Result<AttemptPermit<'_>> {
        let mut pauses = self.pause.subscribe();
        let mut turn = pin!(self.acquire_permit(call));
        loop {
            if let Some(pause) = self.recent_pause(call) {
                self.check_pause(&pause, call, allowance)?;
            }
            let pause_changed = pin!(timeout(call.deadline.attempt_timeout(), pauses.changed()));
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

    /// Starts or extends the shared pause after a 429. Call this before releasing the attempt's
    /// permit.
    pub fn start_pause(&self, call: &Call, refusal: &ApiError, length: Duration) {
        let now = self.clock.instant();
        self.pause.send_modify(|current| {
            let mut pause = SharedPause {
                refusal: refusal.clone(),
                asked_until: self.clock.instant_after(length),
                until: now + length.min(MAX_SHARED_PAUSE),
                stops_reads: call.effect == CallEffect::Read,
                pause_count: 1,
                in_a_row: 1,
            };
            if let Some(earlier) = current {
                // The 429s of calls that were in flight at the same time count as one pause.
                let is_new = u64::from(earlier.until <= now);
                pause.pause_count = earlier.pause_count + is_new;
                pause.in_a_row = earlier.in_a_row + is_new;
                pause.until = pause.until.max(earlier.until);
                pause.stops_reads |= earlier.stops_reads && now < earlier.until + WINDOW;
            }
            *current = Some(pause);
        });
    }

    /// Makes the call that got the 429 wait for all of `length`, if that exceeds the cap on shared
    /// pauses. A shorter pause is left to [`admit`](Self::admit).
    pub async fn wait_beyond_shared_pause(&self, call: &Call, length: Duration) {
        if length > MAX_SHARED_PAUSE {
            call.deadline.notify_rate_limit(length);
            self.clock.sleep(length).await;
        }
    }

    /// Resets the count of pauses in a row, without waking the waiting calls.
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
            // A call that takes every permit of its semaphore runs alone among the reads, or among
            // the changes. A read that gets here near the limit has skipped the pause, because
            // reads are not known to count. It runs alone so that at most one gets a 429.
            let goes_alone = self.is_near_the_limit() || self.count_and_check_probe(call);
            let permits = if goes_alone { MAX_IN_FLIGHT } else { 1 };
            let permit = semaphore.acquire_many(permits).await.expect("a lane is never closed");
            // A 429 may have arrived during the wait for the permit. If so, start again.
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

    /// Returns the pause that applies to this call, while it lasts and for one window afterwards.
    fn recent_pause(&self, call: &Call) -> Option<SharedPause> {
        if !self.is_near_the_limit() {
            return None;
        }
        let pause = self.pause.borrow().clone()?;
        let applies = pause.stops_reads || call.effect != CallEffect::Read;
        if applies { Some(pause) } else { None }
    }

    /// Fails if the call should give up instead of waiting through the pause. Otherwise notifies
    /// the call's `on_rate_limit` callback of any time that is left.
    fn check_pause(
        &self,
        pause: &SharedPause,
        call: &Call,
        allowance: PauseAllowance,
    ) -> Result<()> {
        let left = self.clock.time_until(pause.until);
        if left.is_zero() {
            return Ok(());
        }
        let asked = left.max(self.clock.time_until(pause.asked_until));
        let pauses_without_success =
            pause.in_a_row.min(pause.pause_count - allowance.pauses_before);
        if pauses_without_success > allowance.max_pauses
            || !call.deadline.allows_rate_limit_pause(asked)
        {
            return Err(self.rate_limit_error(pause));
        }
        call.deadline.notify_rate_limit(left);
        Ok(())
    }

    /// Returns the pause's latest 429, with `retry_after` set to the time that is left.
    fn rate_limit_error(&self, pause: &SharedPause) -> Error {
        let retry_after = Some(self.clock.time_until(pause.asked_until.max(pause.until)));
        Error::from(Box::new(ApiError { retry_after, ..pause.refusal.clone() }))
    }

    /// Counts the call in the current window. Returns true if it may be the first to exceed the
    /// documented limit, and so must be sent as a probe.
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
        // Changes are counted while they still wait for a permit, and reads can overtake them. So
        // any of the next 30 reads may be the first call over the limit.
        let is_probe = window.calls > DOCUMENTED_LIMIT && window.probe_reads < DOCUMENTED_LIMIT;
        if is_probe {
            window.probe_reads += 1;
        }
        is_probe
    }
}

impl RateWindow {
    fn new(clock: &Clock) -> Self {
        Self { ends: clock.instant_after(WINDOW), changes: 0, calls: 0, probe_reads: 0 }
    }
}
