//! The read schedule: which execution to read next, and when. No I/O happens here.
//!
//! Executions take turns in two lanes: writes, which take a moment, and those that wait for a
//! person. A lane is read as often as one execution alone would be. Executions tend to move on
//! together, so each that is found to have moved earns its lane two more reads at once.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::pauses::{UNKNOWN_GRACE, approval_pause, until_approval_ends, write_pause};
use super::{Goal, Wait, awaits_approval};
use crate::Result;
use crate::model::{Execution, ExecutionState};
use crate::transport::DEFAULT_DEADLINE;

/// No more is asked for while the target is this far behind.
const MOST_UNFINISHED_WRITES: usize = 120;
/// Requests that are quiet for this long are waiting for the rate limit, and reads may pass them.
const STALL: Duration = Duration::from_secs(1);
/// Longer than anyone waits, and short enough that no instant overflows.
const LONGEST_PAUSE: Duration = Duration::from_secs(365 * 24 * 3600);

/// `T` tells the schedule's owner whom to give each result.
pub(crate) struct Schedule<T> {
    writes: Lane<T>,
    people: Lane<T>,
    /// The end of the latest pause for the rate limit that the queued waits were extended by.
    extended_until: Instant,
}

#[derive(Clone, Copy)]
pub(crate) struct Now {
    pub instant: Instant,
    pub time_of_day: Timestamp,
}

/// One execution that is being waited for.
pub(crate) struct Waiter<T> {
    pub owner: T,
    pub wait: Wait,
    pub last: Execution,
    /// The first read after this is its last.
    until: Instant,
}

/// One read, as the schedule needs to know it.
pub(crate) struct Read {
    pub result: Result<Execution>,
    /// How long it waited for the rate limit, which the default timeout does not count.
    pub rate_limited_for: Duration,
}

/// A wait that is over. It has the last execution read, whether or not that satisfies the wait.
pub(crate) type Ended<T> = (T, Result<Execution>);

#[derive(Clone, Copy, PartialEq)]
enum Pace {
    Write,
    Person,
}

struct Lane<T> {
    queue: VecDeque<Waiter<T>>,
    /// No `until` in the queue is earlier.
    first_until: Option<Instant>,
    reading: usize,
    earned_reads: usize,
    last_arrival: Instant,
    /// Zero until the lane has been read since the last arrival.
    last_pause: Duration,
    due: Instant,
}

impl<T> Schedule<T> {
    pub fn new(now: Instant) -> Self {
        Self { writes: Lane::new(now), people: Lane::new(now), extended_until: now }
    }

    /// Whether the latest writes have had their first read, and not too many are unfinished.
    pub fn has_room(&self) -> bool {
        let Lane { queue, last_pause, .. } = &self.writes;
        queue.is_empty() || !last_pause.is_zero() && queue.len() < MOST_UNFINISHED_WRITES
    }

    /// Starts to wait for an execution until `until`, unless its first state ends the wait.
    pub fn add(
        &mut self,
        owner: T,
        wait: Wait,
        first: Execution,
        until: Instant,
        now: Now,
    ) -> Option<Ended<T>> {
        let mut waiter = Waiter { owner, wait, last: first, until };
        if waiter.is_in_grace() {
            waiter.until = until.min(now.instant + UNKNOWN_GRACE);
        }
        waiter.outlast_approval(now);
        if waiter.is_over() || waiter.until <= now.instant {
            return Some((waiter.owner, Ok(waiter.last)));
        }
        self.arrive(waiter, now.instant);
        None
    }

    /// An execution to read now. Hand it to [`put_back`](Self::put_back) afterwards.
    pub fn take_due(&mut self, is_sending: bool, now: Instant) -> Option<Waiter<T>> {
        if now >= self.writes_held_until(is_sending)
            && let Some(write) = self.writes.take_due(now)
        {
            return Some(write);
        }
        self.people.take_due(now)
    }

    pub fn next_due(&self, is_sending: bool) -> Option<Instant> {
        let write = self.writes.next_due().map(|due| due.max(self.writes_held_until(is_sending)));
        write.into_iter().chain(self.people.next_due()).min()
    }

    /// Takes in what was read, and gives the waiter back if its wait is over.
    pub fn put_back(&mut self, mut waiter: Waiter<T>, read: Read, now: Now) -> Option<Ended<T>> {
        self.extend_waits(&mut waiter, read.rate_limited_for, now.instant);
        let (pace, was_in_grace) = (waiter.pace(), waiter.is_in_grace());
        let awaited_approval = awaits_approval(&waiter.last);
        let mut retry_after = Duration::ZERO;
        let mut failure = None;
        match read.result {
            Ok(execution) => waiter.last = execution,
            Err(error) if error.is_transient() => retry_after = error.retry_after(),
            Err(error) => failure = Some(error),
        }
        let has_moved =
            waiter.is_over() || waiter.pace() != pace || waiter.is_in_grace() != was_in_grace;
        self.lane(pace).note_read(pace, &waiter.wait, has_moved, retry_after, now.instant);
        if let Some(error) = failure {
            return Some((waiter.owner, Err(error.with_execution(waiter.last))));
        }

        if awaited_approval && !awaits_approval(&waiter.last) && waiter.outlasts_approvals() {
            waiter.until = now.instant + DEFAULT_DEADLINE;
        }
        if waiter.is_in_grace() && !was_in_grace {
            waiter.until = waiter.until.min(now.instant + UNKNOWN_GRACE);
        }
        waiter.outlast_approval(now);
        let time_left = waiter.time_left(now.instant);
        if waiter.is_over() || time_left.is_zero() || time_left < retry_after {
            return Some((waiter.owner, Ok(waiter.last)));
        }
        if has_moved {
            self.arrive(waiter, now.instant);
        } else {
            self.lane(pace).push(waiter);
        }
        None
    }

    fn arrive(&mut self, waiter: Waiter<T>, now: Instant) {
        let pace = waiter.pace();
        let first_due = now + pace.pause(&waiter.wait, Duration::ZERO, Duration::ZERO);
        let lane = self.lane(pace);
        if lane.queue.is_empty() {
            lane.earned_reads = 0;
            lane.due = first_due;
        }
        lane.due = lane.due.min(first_due);
        lane.last_arrival = now;
        lane.last_pause = Duration::ZERO;
        lane.push(waiter);
    }

    /// A pause for the rate limit holds up every queued read too. Reads that waited side by side
    /// extend the queued waits only once.
    fn extend_waits(&mut self, waiter: &mut Waiter<T>, pause: Duration, now: Instant) {
        waiter.extend(pause);
        if pause < STALL {
            return;
        }
        let uncounted = pause.min(now.saturating_duration_since(self.extended_until));
        self.extended_until = now;
        for queued in self.writes.queue.iter_mut().chain(&mut self.people.queue) {
            queued.extend(uncounted);
        }
    }

    /// A read that overtook a request could earn a second 429.
    fn writes_held_until(&self, is_sending: bool) -> Instant {
        self.writes.last_arrival + if is_sending { STALL } else { Duration::ZERO }
    }

    fn lane(&mut self, pace: Pace) -> &mut Lane<T> {
        match pace {
            Pace::Write => &mut self.writes,
            Pace::Person => &mut self.people,
        }
    }
}

impl<T> Waiter<T> {
    pub fn time_left(&self, now: Instant) -> Duration {
        self.until.saturating_duration_since(now)
    }

    /// Whether even a pause for the rate limit counts against the time that is left.
    pub fn has_fixed_end(&self) -> bool {
        self.wait.timeout.is_some() || self.is_in_grace()
    }

    /// The first read-back often settles an `UNKNOWN` at once, so a wait gives it a moment.
    fn is_in_grace(&self) -> bool {
        self.last.state == ExecutionState::Unknown
            && matches!(self.wait.goal, Goal::Rest | Goal::RestAfterApproval)
    }

    fn is_over(&self) -> bool {
        self.last.state.is_final() || self.wait.is_satisfied_by(&self.last) && !self.is_in_grace()
    }

    fn pace(&self) -> Pace {
        let is_unknown = self.last.state == ExecutionState::Unknown;
        if awaits_approval(&self.last) || is_unknown && !self.is_in_grace() {
            Pace::Person
        } else {
            Pace::Write
        }
    }

    fn outlasts_approvals(&self) -> bool {
        matches!(self.wait.goal, Goal::RestAfterApproval) && self.wait.timeout.is_none()
    }

    fn outlast_approval(&mut self, now: Now) {
        if awaits_approval(&self.last) && self.outlasts_approvals() {
            let approval_ends = now.instant + until_approval_ends(&self.last, now.time_of_day);
            self.until = self.until.max(approval_ends);
        }
    }

    fn extend(&mut self, time: Duration) {
        if !self.has_fixed_end() {
            self.until += time;
        }
    }
}

impl Pace {
    fn pause(self, wait: &Wait, last_pause: Duration, waited: Duration) -> Duration {
        match (wait.interval, self) {
            (Some(interval), _) => interval.min(LONGEST_PAUSE),
            (None, Self::Write) => write_pause(last_pause),
            (None, Self::Person) => approval_pause(waited),
        }
    }
}

impl<T> Lane<T> {
    fn new(now: Instant) -> Self {
        Self {
            queue: VecDeque::new(),
            first_until: None,
            reading: 0,
            earned_reads: 0,
            last_arrival: now,
            last_pause: Duration::ZERO,
            due: now,
        }
    }

    fn push(&mut self, waiter: Waiter<T>) {
        self.first_until = Some(self.first_until.map_or(waiter.until, |it| it.min(waiter.until)));
        self.queue.push_back(waiter);
    }

    fn take_due(&mut self, now: Instant) -> Option<Waiter<T>> {
        let index = match self.overdue(now) {
            Some(index) => index,
            None if self.earned_reads > 0 => {
                self.earned_reads -= 1;
                0
            }
            None if self.reading == 0 && self.due <= now => 0,
            None => return None,
        };
        let waiter = self.queue.remove(index)?;
        self.reading += 1;
        Some(waiter)
    }

    fn note_read(
        &mut self,
        pace: Pace,
        wait: &Wait,
        has_moved: bool,
        retry_after: Duration,
        now: Instant,
    ) {
        // The first pause has passed before the first read.
        let last_pause = self.last_pause.max(write_pause(Duration::ZERO));
        let pause = pace.pause(wait, last_pause, now.saturating_duration_since(self.last_arrival));
        self.reading -= 1;
        if has_moved {
            self.earned_reads += 2;
        }
        // Reads that went out together make the pause grow once.
        if self.reading == 0 {
            self.last_pause = pause.max(last_pause);
        }
        self.due = now + pause.max(retry_after.min(LONGEST_PAUSE));
    }

    /// The place in the queue of a waiter whose time is up.
    fn overdue(&mut self, now: Instant) -> Option<usize> {
        if self.first_until? > now {
            return None;
        }
        let found = self.queue.iter().position(|waiter| waiter.until <= now);
        if found.is_none() {
            self.first_until = self.queue.iter().map(|waiter| waiter.until).min();
        }
        found
    }

    fn next_due(&self) -> Option<Instant> {
        if self.queue.is_empty() {
            return None;
        }
        let until = self.first_until?;
        Some(if self.reading == 0 { until.min(self.due) } else { until })
    }
}
