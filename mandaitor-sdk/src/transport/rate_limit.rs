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

use super::deadline::LONGEST_SHARED_PAUSE;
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
    single_file: tokio::sync::Mutex<()>,
    pause: watch::Sender<Option<Pause>>,
    window: Mutex<Window>,
}

#[derive(Clone)]
struct Pause {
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
struct Window {
    ends: Instant,
    changes: u32,
    calls: u32,
    lone_reads: u32,
}

/// Held for one attempt.
pub(super) type Pass<'a> = Either<SemaphorePermit<'a>, MutexGuard<'a, ()>>;

/// How many fruitless pauses a call sits out, counted from when it began.
#[derive(Clone, Copy)]
pub(super) struct Patience {
    pauses_before: u64,
    pauses: u64,
}

impl RateLimiter {
    pub fn new(clock: Clock) -> Self {
        Self {
            reads: Semaphore::new(MAX_IN_FLIGHT as usize),
            changes: Semaphore::new(MAX_IN_FLIGHT as usize),
            single_file: Default::default(),
            pause: watch::Sender::new(None),
            window: Mutex::new(Window::new(&clock)),
            clock,
        }
    }

    pub fn patience(&self, pauses: u32) -> Patience {
        let pauses_before = self.pause.borrow().as_ref().map_or(0, |pause| pause.number);
        Patience { pauses_before, pauses: pauses.into() }
    }

    /// Waits for the call's turn. It gives up as soon as a pause is too long or too often.
    pub async fn admit(&self, call: &Call, patience: Patience) -> Result<Pass<'_>> {
        let mut pauses = self.pause.subscribe();
        let mut turn = pin!(self.turn(call));
        loop {
            if let Some(pause) = self.recent_pause(call) {
                self.check_pause(&pause, call, patience)?;
            }
            let news = pin!(timeout(call.deadline.for_attempt(), pauses.changed()));
            match select(turn.as_mut(), news).await {
                Either::Left((pass, _)) => return Ok(pass),
                Either::Right((Ok(_), _)) => {}
                Either::Right((Err(elapsed), _)) => match self.recent_pause(call) {
                    Some(_) if !call.deadline.is_fixed() => {}
                    Some(pause) => return Err(self.refusal(&pause)),
                    None => return Err(call.no_answer(elapsed)),
                },
            }
        }
    }

    /// Takes note of a 429, before its pass is given back.
    pub fn pause(&self, call: &Call, refusal: &ApiError, length: Duration) {
        let now = self.clock.instant();
        self.pause.send_modify(|current| {
            let mut pause = Pause {
                refusal: refusal.clone(),
                asked_until: self.clock.after(length),
                until: now + length.min(LONGEST_SHARED_PAUSE),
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
        if length > LONGEST_SHARED_PAUSE {
            call.deadline.announce_rate_limit(length);
            self.clock.sleep(length).await;
        }
    }

    pub fn note_success(&self, call: &Call) {
        if self.recent_pause(call).is_some() {
            self.pause.send_if_modified(|pause| {
                if let Some(pause) = pause {
                    pause.in_a_row = 0;
                }
                false
            });
        }
    }

    async fn turn(&self, call: &Call) -> Pass<'_> {
        loop {
            if self.recent_pause(call).is_some() {
                let turn = self.single_file.lock().await;
                while let Some(pause) = self.recent_pause(call) {
                    if pause.until <= self.clock.instant() {
                        return Either::Right(turn);
                    }
                    self.clock.sleep_until(pause.until).await;
                }
            }
            let lane = if call.effect == CallEffect::Read { &self.reads } else { &self.changes };
            // Reads that are not known to count need not pause, but one at a time finds that out.
            let is_alone = self.is_near_the_limit() || self.is_probe(call);
            let permits = if is_alone { MAX_IN_FLIGHT } else { 1 };
            let permit = lane.acquire_many(permits).await.expect("a lane is never closed");
            if self.recent_pause(call).is_none() && (is_alone || !self.is_near_the_limit()) {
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
    fn recent_pause(&self, call: &Call) -> Option<Pause> {
        if !self.is_near_the_limit() {
            return None;
        }
        let pause = self.pause.borrow().clone()?;
        (pause.stops_reads || call.effect != CallEffect::Read).then_some(pause)
    }

    fn check_pause(&self, pause: &Pause, call: &Call, patience: Patience) -> Result<()> {
        let left = self.clock.until(pause.until);
        if left.is_zero() {
            return Ok(());
        }
        let asked = left.max(self.clock.until(pause.asked_until));
        let fruitless = pause.in_a_row.min(pause.number - patience.pauses_before);
        if fruitless > patience.pauses || !call.deadline.allows_rate_limit_pause(asked) {
            return Err(self.refusal(pause));
        }
        call.deadline.announce_rate_limit(left);
        Ok(())
    }

    fn refusal(&self, pause: &Pause) -> Error {
        let retry_after = Some(self.clock.until(pause.asked_until.max(pause.until)));
        Error::from(Box::new(ApiError { retry_after, ..pause.refusal.clone() }))
    }

    fn is_probe(&self, call: &Call) -> bool {
        let mut window = lock(&self.window);
        if self.clock.instant() >= window.ends {
            *window = Window::new(&self.clock);
        }
        window.calls = window.calls.saturating_add(1);
        if call.effect != CallEffect::Read {
            window.changes = window.changes.saturating_add(1);
            return window.changes == DOCUMENTED_LIMIT + 1;
        }
        // Reads overtake the changes that queue, so any of the next 30 may be the one too many.
        let is_probe = window.calls > DOCUMENTED_LIMIT && window.lone_reads < DOCUMENTED_LIMIT;
        window.lone_reads += u32::from(is_probe);
        is_probe
    }
}

impl Window {
    fn new(clock: &Clock) -> Self {
        Self { ends: clock.after(WINDOW), changes: 0, calls: 0, lone_reads: 0 }
    }
}
