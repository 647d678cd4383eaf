//! The read schedule: which execution to read next, and when. No I/O happens here.
//!
//! Executions take turns in two lanes: writes, which take a moment, and those that wait for a
//! person. A lane is read as often as one execution alone would be. Executions tend to move on
//! together, so each that is found to have moved earns its lane two more reads at once.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::pauses::{UNKNOWN_GRACE, approval_pause, until_approval_ends, write_pause};
use super::{Wait, WaitGoal, awaits_approval};
use crate::model::{Execution, ExecutionState};
use crate::transport::DEFAULT_DEADLINE;
use crate::{Clock, Result};

/// No more is asked for while the target is this far behind.
const MAX_UNFINISHED_WRITES: usize = 120;
/// Requests that are quiet for this long are waiting for the rate limit, and reads may pass them.
const STALL_THRESHOLD: Duration = Duration::from_secs(1);
/// Longer than anyone waits, and short enough that no instant overflows.
const MAX_INTERVAL: Duration = Duration::from_secs(365 * 24 * 3600);

/// `T` tells the schedule's owner whom to give each result.
pub(crate) struct Schedule<T> {
    writes: ReadQueue<T>,
    people: ReadQueue<T>,
    /// The end of the latest pause for the rate limit that the queued waits were extended by.
    extended_until: Instant,
}

#[derive(Clone, Copy)]
pub(crate) struct ClockReading {
    pub instant: Instant,
    pub time_of_day: Timestamp,
}

/// One execution that is being waited for.
pub(crate) struct Waiter<T> {
    pub owner: T,
    pub wait: Wait,
    pub last: Execution,
    /// The first read after this is its last.
    deadline: Instant,
}

/// One read, as the schedule needs to know it.
pub(crate) struct CompletedRead {
    pub result: Result<Execution>,
    /// How long it waited for the rate limit, which the default timeout does not count.
    pub rate_limited_for: Duration,
}

/// A wait that is over. It has the last execution read, whether or not that satisfies the wait.
pub(crate) type FinishedWait<T> = (T, Result<Execution>);

#[derive(Clone, Copy, PartialEq)]
enum QueueKind {
    Write,
    Person,
}

struct ReadQueue<T> {
    waiters: VecDeque<Waiter<T>>,
    /// No `until` in the queue is earlier.
    earliest_deadline: Option<Instant>,
    reads_in_progress: usize,
    extra_reads: usize,
    last_arrival: Instant,
    /// Zero until the lane has been read since the last arrival.
    last_pause: Duration,
    due: Instant,
}

impl ClockReading {
    pub fn now(clock: &Clock) -> Self {
        Self { instant: clock.instant(), time_of_day: clock.now() }
    }
}

impl<T> Schedule<T> {
    pub fn new(now: Instant) -> Self {
        Self { writes: ReadQueue::new(now), people: ReadQueue::new(now), extended_until: now }
    }

    /// Whether the latest writes have had their first read, and not too many are unfinished.
    pub fn has_room(&self) -> bool {
        let ReadQueue { waiters, last_pause, .. } = &self.writes;
        waiters.is_empty() || (!last_pause.is_zero() && waiters.len() < MAX_UNFINISHED_WRITES)
    }

    /// Starts to wait for an execution until `until`, unless its first state ends the wait.
    pub fn add(
        &mut self,
        owner: T,
        wait: Wait,
        first: Execution,
        deadline: Instant,
        now: ClockReading,
    ) -> Option<FinishedWait<T>> {
        let mut waiter = Waiter { owner, wait, last: first, deadline };
        if waiter.is_in_unknown_grace() {
            waiter.deadline = deadline.min(now.instant + UNKNOWN_GRACE);
        }
        waiter.extend_to_approval_expiry(now);
        if waiter.is_over() || waiter.deadline <= now.instant {
            return Some((waiter.owner, Ok(waiter.last)));
        }
        self.enqueue_new(waiter, now.instant);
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
    pub fn put_back(
        &mut self,
        mut waiter: Waiter<T>,
        read: CompletedRead,
        now: ClockReading,
    ) -> Option<FinishedWait<T>> {
        self.extend_waits(&mut waiter, read.rate_limited_for, now.instant);
        let kind = waiter.queue_kind();
        let was_in_grace = waiter.is_in_unknown_grace();
        let awaited_approval = awaits_approval(&waiter.last);
        let mut retry_after = Duration::ZERO;
        let mut failure = None;
        match read.result {
            Ok(execution) => waiter.last = execution,
            Err(error) if error.is_transient() => retry_after = error.retry_after(),
            Err(error) => failure = Some(error),
        }
        let has_progressed = waiter.is_over()
            || waiter.queue_kind() != kind
            || waiter.is_in_unknown_grace() != was_in_grace;
        self.queue(kind).record_read(kind, &waiter.wait, has_progressed, retry_after, now.instant);
        if let Some(error) = failure {
            return Some((waiter.owner, Err(error.with_execution(waiter.last))));
        }

        if awaited_approval
            && !awaits_approval(&waiter.last)
            && waiter.waits_until_approval_expires()
        {
            waiter.deadline = now.instant + DEFAULT_DEADLINE;
        }
        if waiter.is_in_unknown_grace() && !was_in_grace {
            waiter.deadline = waiter.deadline.min(now.instant + UNKNOWN_GRACE);
        }
        waiter.extend_to_approval_expiry(now);
        let time_left = waiter.time_left(now.instant);
        if waiter.is_over() || time_left.is_zero() || time_left < retry_after {
            return Some((waiter.owner, Ok(waiter.last)));
        }
        if has_progressed {
            self.enqueue_new(waiter, now.instant);
        } else {
            self.queue(kind).push(waiter);
        }
        None
    }

    fn enqueue_new(&mut self, waiter: Waiter<T>, now: Instant) {
        let kind = waiter.queue_kind();
        let first_due = now + kind.pause(&waiter.wait, Duration::ZERO, Duration::ZERO);
        let queue = self.queue(kind);
        if queue.waiters.is_empty() {
            queue.extra_reads = 0;
            queue.due = first_due;
        }
        queue.due = queue.due.min(first_due);
        queue.last_arrival = now;
        queue.last_pause = Duration::ZERO;
        queue.push(waiter);
    }

    /// A pause for the rate limit holds up every queued read too. Reads that waited side by side
    /// extend the queued waits only once.
    fn extend_waits(&mut self, waiter: &mut Waiter<T>, pause: Duration, now: Instant) {
        waiter.extend(pause);
        if pause < STALL_THRESHOLD {
            return;
        }
        let uncounted = pause.min(now.saturating_duration_since(self.extended_until));
        self.extended_until = now;
        for queued in self.writes.waiters.iter_mut().chain(&mut self.people.waiters) {
            queued.extend(uncounted);
        }
    }

    /// A read that overtook a request could earn a second 429.
    fn writes_held_until(&self, is_sending: bool) -> Instant {
        self.writes.last_arrival + if is_sending { STALL_THRESHOLD } else { Duration::ZERO }
    }

    fn queue(&mut self, kind: QueueKind) -> &mut ReadQueue<T> {
        match kind {
            QueueKind::Write => &mut self.writes,
            QueueKind::Person => &mut self.people,
        }
    }
}

impl<T> Waiter<T> {
    pub fn time_left(&self, now: Instant) -> Duration {
        self.deadline.saturating_duration_since(now)
    }

    /// Whether even a pause for the rate limit counts against the time that is left.
    pub fn has_fixed_end(&self) -> bool {
        self.wait.timeout.is_some() || self.is_in_unknown_grace()
    }

    /// The first read-back often settles an `UNKNOWN` at once, so a wait gives it a moment.
    fn is_in_unknown_grace(&self) -> bool {
        self.last.state == ExecutionState::Unknown
            && matches!(self.wait.goal, WaitGoal::AtRest | WaitGoal::AtRestAfterApproval)
    }

    fn is_over(&self) -> bool {
        self.last.state.is_final()
            || (self.wait.is_satisfied_by(&self.last) && !self.is_in_unknown_grace())
    }

    fn queue_kind(&self) -> QueueKind {
        let is_unknown = self.last.state == ExecutionState::Unknown;
        if awaits_approval(&self.last) || (is_unknown && !self.is_in_unknown_grace()) {
            QueueKind::Person
        } else {
            QueueKind::Write
        }
    }

    fn waits_until_approval_expires(&self) -> bool {
        matches!(self.wait.goal, WaitGoal::AtRestAfterApproval) && self.wait.timeout.is_none()
    }

    fn extend_to_approval_expiry(&mut self, now: ClockReading) {
        if awaits_approval(&self.last) && self.waits_until_approval_expires() {
            let approval_ends = now.instant + until_approval_ends(&self.last, now.time_of_day);
            self.deadline = self.deadline.max(approval_ends);
        }
    }

    fn extend(&mut self, time: Duration) {
        if !self.has_fixed_end() {
            self.deadline += time;
        }
    }
}

impl QueueKind {
    fn pause(self, wait: &Wait, last_pause: Duration, waited: Duration) -> Duration {
        match (wait.interval, self) {
            (Some(interval), _) => interval.min(MAX_INTERVAL),
            (None, Self::Write) => write_pause(last_pause),
            (None, Self::Person) => approval_pause(waited),
        }
    }
}

impl<T> ReadQueue<T> {
    fn new(now: Instant) -> Self {
        Self {
            waiters: VecDeque::new(),
            earliest_deadline: None,
            reads_in_progress: 0,
            extra_reads: 0,
            last_arrival: now,
            last_pause: Duration::ZERO,
            due: now,
        }
    }

    fn push(&mut self, waiter: Waiter<T>) {
        let earliest = self.earliest_deadline.unwrap_or(waiter.deadline);
        self.earliest_deadline = Some(earliest.min(waiter.deadline));
        self.waiters.push_back(waiter);
    }

    fn take_due(&mut self, now: Instant) -> Option<Waiter<T>> {
        let index = match self.find_overdue(now) {
            Some(index) => index,
            None if self.extra_reads > 0 => {
                self.extra_reads -= 1;
                0
            }
            None if self.reads_in_progress == 0 && self.due <= now => 0,
            None => return None,
        };
        let waiter = self.waiters.remove(index)?;
        self.reads_in_progress += 1;
        Some(waiter)
    }

    fn record_read(
        &mut self,
        kind: QueueKind,
        wait: &Wait,
        has_progressed: bool,
        retry_after: Duration,
        now: Instant,
    ) {
        // The first pause has passed before the first read.
        let last_pause = self.last_pause.max(write_pause(Duration::ZERO));
        let pause = kind.pause(wait, last_pause, now.saturating_duration_since(self.last_arrival));
        self.reads_in_progress -= 1;
        if has_progressed {
            self.extra_reads += 2;
        }
        // Reads that went out together make the pause grow once.
        if self.reads_in_progress == 0 {
            self.last_pause = pause.max(last_pause);
        }
        self.due = now + pause.max(retry_after.min(MAX_INTERVAL));
    }

    /// The place in the queue of a waiter whose time is up.
    fn find_overdue(&mut self, now: Instant) -> Option<usize> {
        if self.earliest_deadline? > now {
            return None;
        }
        let found = self.waiters.iter().position(|waiter| waiter.deadline <= now);
        if found.is_none() {
            self.earliest_deadline = self.waiters.iter().map(|waiter| waiter.deadline).min();
        }
        found
    }

    fn next_due(&self) -> Option<Instant> {
        if self.waiters.is_empty() {
            return None;
        }
        let deadline = self.earliest_deadline?;
        Some(if self.reads_in_progress == 0 { deadline.min(self.due) } else { deadline })
    }
}
