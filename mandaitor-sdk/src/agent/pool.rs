//! Running many calls side by side, with all their reads on one schedule.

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
use crate::wait::{Ended, ExecutionSource, Read, Schedule, Waiter, now_by, read_due};
use crate::{Clock, Error, ErrorKind, Result, Wait};

/// Where the schedule sends the last execution of a call's wait.
type Reply = oneshot::Sender<Result<Execution>>;

/// Calls that each end with a `T`. Dropping it stops them.
pub(super) struct Pool<T> {
    agent: AgentClient,
    /// Each call is a task, so that none holds the rate limit's turn while nobody polls the pool.
    calls: JoinSet<T>,
    /// The calls that have no execution yet.
    sending: HashSet<task::Id>,
    /// How many calls are waiting for the schedule.
    waiting: usize,
    schedule: Schedule<Reply>,
    reads: JoinSet<(Waiter<Reply>, Read)>,
    arrivals: mpsc::UnboundedReceiver<Arrival>,
    shared: SharedSchedule,
}

/// A call's way to the pool's schedule.
#[derive(Clone)]
pub(super) struct SharedSchedule {
    arrivals: mpsc::UnboundedSender<Arrival>,
    clock: Clock,
}

struct Arrival {
    call: task::Id,
    first: Execution,
    wait: Wait,
    until: Instant,
    reply: Reply,
}

/// What has happened in a [`Pool::step`].
pub(super) enum Activity<T> {
    /// A call has found its execution.
    Accepted,
    /// An execution was read, or a read has fallen due.
    Read,
    Finished {
        output: T,
        had_execution: bool,
    },
}

impl SharedSchedule {
    /// Waits until the schedule has read the execution for the last time.
    pub async fn follow(
        &self,
        first: Execution,
        wait: &Wait,
        deadline: &Deadline,
    ) -> Result<Execution> {
        wait.announce(&first);
        let (reply, last) = oneshot::channel();
        let until = self.clock.after(deadline.left());
        self.arrivals
            .send(Arrival { call: task::id(), first, wait: wait.clone(), until, reply })
            .ok();
        // Without an answer the pool has been dropped, and this task is being stopped with it.
        last.await.unwrap_or_else(|_| Err(Error::from(ErrorKind::Timeout)))
    }
}

impl<T: Send + 'static> Pool<T> {
    pub fn new(agent: &AgentClient) -> Self {
        let (sender, arrivals) = mpsc::unbounded_channel();
        Self {
            agent: agent.clone(),
            calls: JoinSet::new(),
            sending: HashSet::new(),
            waiting: 0,
            schedule: Schedule::new(agent.clock().instant()),
            reads: JoinSet::new(),
            arrivals,
            shared: SharedSchedule { arrivals: sender, clock: agent.clock().clone() },
        }
    }

    pub fn schedule(&self) -> SharedSchedule {
        self.shared.clone()
    }

    /// Runs a call that may send a request. Until it has, reads of writes are held back, so that
    /// the rate limit is spent on requests first.
    pub fn spawn(&mut self, call: impl Future<Output = T> + Send + 'static) {
        self.sending.insert(self.calls.spawn(call.in_current_span()).id());
    }

    /// Runs a call for which no read is held back.
    pub fn spawn_beside_reads(&mut self, call: impl Future<Output = T> + Send + 'static) {
        self.calls.spawn(call.in_current_span());
    }

    /// How many calls are doing anything other than waiting for the schedule.
    pub fn active_calls(&self) -> usize {
        self.calls.len() - self.waiting
    }

    /// Whether every call is waiting for the schedule, and the target keeps up with the writes.
    pub fn has_room(&self) -> bool {
        self.is_quiet() && self.schedule.has_room()
    }

    /// Waits until something happens, or gives `None` if there are no calls. It may be cancelled.
    pub async fn step(&mut self) -> Option<Activity<T>> {
        if self.calls.is_empty() {
            return None;
        }
        let clock = self.shared.clock.clone();
        let activity = match self.schedule.next_due(!self.sending.is_empty()) {
            // A clock that skips may do so only while nothing is under way.
            Some(due) if self.is_quiet() => {
                clock.sleep_until(due).await;
                Some(Activity::Read)
            }
            Some(due) => {
                let activity = poll_fn(|context| self.poll_activity(context));
                let activity = tokio::time::timeout(clock.until(due), activity).await;
                activity.unwrap_or(Some(Activity::Read))
            }
            None => poll_fn(|context| self.poll_activity(context)).await,
        };
        while let Some(waiter) = self.schedule.take_due(!self.sending.is_empty(), clock.instant()) {
            let agent = self.agent.clone();
            let read = async move {
                let read = read_due(&agent, &waiter).await;
                (waiter, read)
            };
            self.reads.spawn(read.in_current_span());
        }
        activity
    }

    fn is_quiet(&self) -> bool {
        self.active_calls() == 0 && self.reads.is_empty()
    }

    /// `None` if the runtime is shutting down.
    fn poll_activity(&mut self, context: &mut Context<'_>) -> Poll<Option<Activity<T>>> {
        let now = || now_by(&self.shared.clock);
        if let Poll::Ready(Some(Arrival { call, first, wait, until, reply })) =
            self.arrivals.poll_recv(context)
        {
            self.sending.remove(&call);
            self.waiting += 1;
            let ended = self.schedule.add(reply, wait, first, until, now());
            self.resume(ended);
            return Poll::Ready(Some(Activity::Accepted));
        }
        if let Poll::Ready(Some(joined)) = self.reads.poll_join_next(context) {
            let Some((waiter, read)) = unless_stopped(joined) else { return Poll::Ready(None) };
            let ended = self.schedule.put_back(waiter, read, now());
            self.resume(ended);
            return Poll::Ready(Some(Activity::Read));
        }
        self.calls.poll_join_next_with_id(context).map(|joined| {
            let (call, output) = unless_stopped(joined?)?;
            Some(Activity::Finished { output, had_execution: !self.sending.remove(&call) })
        })
    }

    /// Lets the call go on whose wait has ended.
    fn resume(&mut self, ended: Option<Ended<Reply>>) {
        if let Some((reply, last)) = ended {
            self.waiting -= 1;
            reply.send(last).ok();
        }
    }
}

/// Passes on a task's panic, such as one in a caller's `on_read`.
fn unless_stopped<T>(joined: Result<T, JoinError>) -> Option<T> {
    match joined {
        Ok(output) => Some(output),
        Err(error) => std::panic::resume_unwind(error.try_into_panic().ok()?),
    }
}
