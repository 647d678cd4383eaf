//! Runs many calls concurrently, and polls all their executions on one shared schedule.
//!
//! Each call is a task. Once a call has an execution to wait for, it passes that to the pool
//! through [`SharedSchedule::follow`] and sleeps. The pool's owner calls [`Pool::step`] in a loop,
//! which starts the reads that are due and wakes each call when its wait ends.

use std::collections::HashSet;
use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Instant;

use tokio::sync::{mpsc, oneshot};
use tokio::task::{self, JoinError, JoinSet};
use tracing::Instrument;

use super::AgentClient;
use crate::model::Execution;
use crate::transport::Deadline;
use crate::wait::{
    ClockReading, CompletedRead, ExecutionSource, FinishedWait, Schedule, Waiter, read_due,
};
use crate::{Clock, Error, ErrorKind, Result, Wait};

/// Wakes a waiting call with the last execution that was read for it.
type ResultSender = oneshot::Sender<Result<Execution>>;

/// A set of running calls that each return a `T`. Dropping the pool aborts them.
pub(super) struct Pool<T> {
    agent: AgentClient,
    /// The calls are tasks, and not futures that the pool polls. Otherwise a call could hold a
    /// permit of the rate limiter, and block other calls, while nobody polls the pool.
    calls: JoinSet<T>,
    /// The calls from [`spawn`](Self::spawn) that have not passed an execution to the schedule yet.
    calls_without_execution: HashSet<task::Id>,
    /// How many calls are waiting for the schedule.
    waiting_calls: usize,
    schedule: Schedule<ResultSender>,
    reads: JoinSet<(Waiter<ResultSender>, CompletedRead)>,
    wait_requests: mpsc::UnboundedReceiver<WaitRequest>,
    shared: SharedSchedule,
}

/// The handle through which a call uses its pool's schedule.
#[derive(Clone)]
pub(super) struct SharedSchedule {
    wait_requests: mpsc::UnboundedSender<WaitRequest>,
    clock: Clock,
}

/// A call's request that the pool poll its execution.
struct WaitRequest {
    call: task::Id,
    first: Execution,
    wait: Wait,
    until: Instant,
    result_sender: ResultSender,
}

/// What has happened in a [`Pool::step`].
pub(super) enum PoolEvent<T> {
    /// A call has its execution, and has passed it to the schedule.
    Accepted,
    /// A read has finished or has become due.
    Read,
    /// A call has returned. `had_execution` is false if the call came from [`Pool::spawn`] and
    /// never passed an execution to the schedule.
    Finished { output: T, had_execution: bool },
}

impl SharedSchedule {
    /// Has the pool poll the execution until `wait` ends, and returns the last execution read. This
    /// must be called from one of the pool's tasks.
    pub async fn follow(
        &self,
        first: Execution,
        wait: &Wait,
        deadline: &Deadline,
    ) -> Result<Execution> {
        wait.notify_read(&first);
        let (result_sender, last) = oneshot::channel();
        let until = self.clock.instant_after(deadline.left());
        self.wait_requests
            .send(WaitRequest { call: task::id(), first, wait: wait.clone(), until, result_sender })
            .ok();
        // The channel closes only if the pool was dropped, which also aborts this task.
        last.await.unwrap_or_else(|_| Err(Error::from(ErrorKind::Timeout)))
    }
}

impl<T: Send + 'static> Pool<T> {
    pub fn new(agent: &AgentClient) -> Self {
        let (sender, wait_requests) = mpsc::unbounded_channel();
        Self {
            agent: agent.clone(),
            calls: JoinSet::new(),
            calls_without_execution: HashSet::new(),
            waiting_calls: 0,
            schedule: Schedule::new(agent.clock().instant()),
            reads: JoinSet::new(),
            wait_requests,
            shared: SharedSchedule { wait_requests: sender, clock: agent.clock().clone() },
        }
    }

    pub fn schedule(&self) -> SharedSchedule {
        self.shared.clone()
    }

    /// Starts a call that may send a request. Until the call has its execution, the schedule delays
    /// reads of executions in flight, so that requests get the rate limit first.
    pub fn spawn(&mut self, call: impl Future<Output = T> + Send + 'static) {
        let task = self.calls.spawn(call.in_current_span());
        self.calls_without_execution.insert(task.id());
    }

    /// Starts a call that does not delay any reads.
    pub fn spawn_without_delaying_reads(&mut self, call: impl Future<Output = T> + Send + 'static) {
        self.calls.spawn(call.in_current_span());
    }

    /// Returns how many calls are doing anything other than waiting for the schedule.
    pub fn active_calls(&self) -> usize {
        self.calls.len() - self.waiting_calls
    }

    /// Whether more calls should be started: all current ones are waiting for the schedule, and
    /// [`Schedule::has_room`] finds that the executions in flight are not piling up.
    pub fn has_room(&self) -> bool {
        self.is_only_waiting() && self.schedule.has_room()
    }

    /// Waits for the next event, and then starts the reads that are due. Returns `None` if there
    /// are no calls, or the runtime is shutting down.
    ///
    /// This method is cancel safe.
    pub async fn step(&mut self) -> Option<PoolEvent<T>> {
        if self.calls.is_empty() {
            return None;
        }
        let clock = self.shared.clock.clone();
        let event = match self.schedule.next_due(self.is_sending()) {
            // A skipping clock jumps ahead when it sleeps, so sleep on it only if nothing is
            // running.
            Some(due) if self.is_only_waiting() => {
                clock.sleep_until(due).await;
                Some(PoolEvent::Read)
            }
            Some(due) => {
                let event = poll_fn(|context| self.poll_event(context));
                let event = tokio::time::timeout(clock.time_until(due), event).await;
                event.unwrap_or(Some(PoolEvent::Read))
            }
            None => poll_fn(|context| self.poll_event(context)).await,
        };
        self.start_due_reads();
        event
    }

    fn start_due_reads(&mut self) {
        let is_sending = self.is_sending();
        while let Some(waiter) = self.schedule.take_due(is_sending, self.shared.clock.instant()) {
            let agent = self.agent.clone();
            let read = async move {
                let read = read_due(&agent, &waiter).await;
                (waiter, read)
            };
            self.reads.spawn(read.in_current_span());
        }
    }

    fn is_sending(&self) -> bool {
        !self.calls_without_execution.is_empty()
    }

    fn is_only_waiting(&self) -> bool {
        self.active_calls() == 0 && self.reads.is_empty()
    }

    /// Handles one wait request, finished read or finished call, in that order of priority. The
    /// result is `None` if the runtime is shutting down.
    fn poll_event(&mut self, context: &mut Context<'_>) -> Poll<Option<PoolEvent<T>>> {
        let now = || ClockReading::now(&self.shared.clock);
        if let Poll::Ready(Some(WaitRequest { call, first, wait, until, result_sender })) =
            self.wait_requests.poll_recv(context)
        {
            self.calls_without_execution.remove(&call);
            self.waiting_calls += 1;
            let finished = self.schedule.add(result_sender, wait, first, until, now());
            self.finish_wait(finished);
            return Poll::Ready(Some(PoolEvent::Accepted));
        }
        if let Poll::Ready(Some(joined)) = self.reads.poll_join_next(context) {
            let Some((waiter, read)) = output_unless_cancelled(joined) else {
                return Poll::Ready(None);
            };
            let finished = self.schedule.put_back(waiter, read, now());
            self.finish_wait(finished);
            return Poll::Ready(Some(PoolEvent::Read));
        }
        self.calls.poll_join_next_with_id(context).map(|joined| {
            let (call, output) = output_unless_cancelled(joined?)?;
            let had_execution = !self.calls_without_execution.remove(&call);
            Some(PoolEvent::Finished { output, had_execution })
        })
    }

    /// If a wait has finished, wakes its call with the result.
    fn finish_wait(&mut self, finished: Option<FinishedWait<ResultSender>>) {
        if let Some((result_sender, last)) = finished {
            self.waiting_calls -= 1;
            result_sender.send(last).ok();
        }
    }
}

/// Returns a task's output, or `None` if the task was cancelled. A panic in the task, such as one
/// in a caller's `on_read`, is resumed here.
fn output_unless_cancelled<T>(joined: Result<T, JoinError>) -> Option<T> {
    match joined {
        Ok(output) => Some(output),
        Err(error) => match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            Err(_) => None,
        },
    }
}
