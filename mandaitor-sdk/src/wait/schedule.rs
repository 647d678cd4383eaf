//! The read schedule decides which execution to poll next, and when. It does no I/O.
//!
//! Executions take turns in two queues: one for writes in flight, which end quickly, and one for
//! executions that wait for a person. A whole queue is polled only as often as a single execution
//! would be, which saves the rate limit. Executions tend to progress together, so each read that
//! finds progress allows its queue two extra reads at once.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::pauses::{UNKNOWN_GRACE, approval_pause, until_approval_ends, write_pause};
use super::{Wait, WaitGoal, awaits_approval};
use crate::model::{Execution, ExecutionState};
use crate::transport::DEFAULT_DEADLINE;
use crate::{Clock, Result};

/// No more requests are started while this many writes are unfinished.
const MAX_UNFINISHED_WRITES: usize = 120;
/// A delay of at least this length is treated as a pause for the rate limit. If no request has been
/// accepted for this long, reads stop waiting for the requests that are being sent. If the rate
/// limit delays one read for this long, the other waiters' deadlines are extended too.
const STALL_THRESHOLD: Duration = Duration::from_secs(1);
/// Caps a pause that the caller or the API chose, so that adding it to an `Instant` cannot
/// overflow.
const MAX_INTERVAL: Duration = Duration::from_secs(365 * 24 * 3600);

/// The executions that are being waited for. Each has an owner `T`, which is returned with its
/// result.
pub(crate) struct Schedule<T> {
    writes: ReadQueue<T>,
    waiting_for_person: ReadQueue<T>,
    /// When the queued waiters' deadlines were last extended for the rate limit. The next extension
    /// counts only the time since then.
    extended_until: Instant,
}

/// One moment, by both the monotonic clock and the wall clock.
#[derive(Clone, Copy)]
pub(crate) struct ClockReading {
    pub instant: Instant,
    pub time_of_day: Timestamp,
}

/// One execution that is being waited for.
pub(crate) struct Waiter<T> {
    pub owner: T,
    pub wait: Wait,
    /// The execution as it was last read.
    pub last: Execution,
    /// Once this time has passed, the execution is read one last time.
    deadline: Instant,
}

/// The result of one read, for [`Schedule::put_back`].
pub(crate) struct CompletedRead {
    pub result: Result<Execution>,
    /// How long the read waited for the rate limit. The default timeout does not count this time.
    pub rate_limited_for: Duration,
}

/// A finished wait's owner, and the last execution read, whether or not that satisfies the wait.
pub(crate) type FinishedWait<T> = (T, Result<Execution>);

#[derive(Clone, Copy, PartialEq)]
enum QueueKind {
    /// The execution is in flight, or has only just become `UNKNOWN`.
    Write,
    /// The execution awaits approval, or has stayed `UNKNOWN`.
    Person,
}

/// Waiters that are read in turn, and share one pause between reads.
struct ReadQueue<T> {
    waiters: VecDeque<Waiter<T>>,
    /// A lower bound on the waiters' deadlines, which saves scanning them on every call.
    earliest_deadline: Option<Instant>,
    reads_in_progress: usize,
    /// How many reads may start at once, without waiting for `due`.
    extra_reads: usize,
    /// When a waiter last joined the queue, which restarts the backoff.
    last_arrival: Instant,
    /// The latest pause between reads. It is zero until the first read after `last_arrival`.
    last_pause: Duration,
    /// When the next regular read may start.
    due: Instant,
}

impl ClockReading {
    pub fn now(clock: &Clock) -> Self {
        Self { instant: clock.instant(), time_of_day: clock.now() }
    }
}

impl<T> Schedule<T> {
    pub fn new(now: Instant) -> Self {
        Self {
            writes: ReadQueue::new(now),
            waiting_for_person: ReadQueue::new(now),
            extended_until: now,
        }
    }

    /// Whether more requests may be started: the queue of writes is empty, or it is not too long
    /// and has been polled since a waiter last joined it.
    pub fn has_room(&self) -> bool {
        let ReadQueue { waiters, last_pause, .. } = &self.writes;
        waiters.is_empty() || (!last_pause.is_zero() && waiters.len() < MAX_UNFINISHED_WRITES)
    }

    /// Starts to wait for the execution `first`. Returns the finished wait at once if `first`
    /// already ends it, or `deadline` has passed.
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

    /// Removes and returns a waiter whose execution should be read now. Pass it to
    /// [`put_back`](Self::put_back) after the read.
    ///
    /// `is_sending` says that requests are still being sent, which delays the reads of writes.
    pub fn take_due(&mut self, is_sending: bool, now: Instant) -> Option<Waiter<T>> {
        if now >= self.writes_held_until(is_sending)
            && let Some(write) = self.writes.take_due(now)
        {
            return Some(write);
        }
        self.waiting_for_person.take_due(now)
    }

    /// Returns when the next read is due, or `None` if no waiter is queued.
    pub fn next_due(&self, is_sending: bool) -> Option<Instant> {
        let write = self.writes.next_due().map(|due| due.max(self.writes_held_until(is_sending)));
        write.into_iter().chain(self.waiting_for_person.next_due()).min()
    }

    /// Records the result of a read. Returns the finished wait if it is over, and otherwise queues
    /// the waiter again.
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

        // The approval has been decided, so the write that follows gets the default timeout.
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

    /// Queues a waiter that is new or has just progressed, and restarts its queue's backoff.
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

    /// Extends the deadlines by a pause for the rate limit, which has delayed all queued waiters
    /// too. If concurrent reads waited through the same pause, the queued waiters are extended only
    /// once.
    fn extend_waits(&mut self, waiter: &mut Waiter<T>, pause: Duration, now: Instant) {
        waiter.extend(pause);
        if pause < STALL_THRESHOLD {
            return;
        }
        let uncounted = pause.min(now.saturating_duration_since(self.extended_until));
        self.extended_until = now;
        for queued in self.writes.waiters.iter_mut().chain(&mut self.waiting_for_person.waiters) {
            queued.extend(uncounted);
        }
    }

    /// Returns the earliest time at which a write may be read. Reads give way to the requests that
    /// are being sent, because both share the rate limit, and a read that went first could cause
    /// such a request to get a second 429.
    fn writes_held_until(&self, is_sending: bool) -> Instant {
        self.writes.last_arrival + if is_sending { STALL_THRESHOLD } else { Duration::ZERO }
    }

    fn queue(&mut self, kind: QueueKind) -> &mut ReadQueue<T> {
        match kind {
            QueueKind::Write => &mut self.writes,
            QueueKind::Person => &mut self.waiting_for_person,
        }
    }
}

impl<T> Waiter<T> {
    pub fn time_left(&self, now: Instant) -> Duration {
        self.deadline.saturating_duration_since(now)
    }

    /// Whether the deadline is fixed, so that a pause for the rate limit does not extend it.
    pub fn has_fixed_end(&self) -> bool {
        self.wait.timeout.is_some() || self.is_in_unknown_grace()
    }

    /// Whether the execution is `UNKNOWN`, and the wait is one that keeps polling such an execution
    /// for [`UNKNOWN_GRACE`].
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
    /// Returns the next pause between reads. `waited` is the time since a waiter last joined the
    /// queue.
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

    /// Removes a waiter whose deadline has passed. Failing that, removes the first waiter if an
    /// extra read or the regular read is due.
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
        // The shortest pause came before the first read, so the backoff continues from there.
        let last_pause = self.last_pause.max(write_pause(Duration::ZERO));
        let pause = kind.pause(wait, last_pause, now.saturating_duration_since(self.last_arrival));
        self.reads_in_progress -= 1;
        if has_progressed {
            self.extra_reads += 2;
        }
        // Concurrent reads lengthen the pause only once.
        if self.reads_in_progress == 0 {
            self.last_pause = pause.max(last_pause);
        }
        self.due = now + pause.max(retry_after.min(MAX_INTERVAL));
    }

    /// Returns the index of a waiter whose deadline has passed.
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
