//! Waits for an execution by polling it, for both the agent's and the tenant's client.
//!
//! [`Wait`] says what to wait for. `schedule` decides when to read, using the intervals in
//! `pauses`, and `reading` makes the reads. `check` verifies the last execution read, and turns it
//! into an outcome.

mod check;
mod pauses;
mod reading;
mod schedule;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use check::ExpectedExecution;
pub(crate) use reading::{
    ExecutionSource, first_read, poll_without_pool, read_due, read_once, wait_for_execution,
};
pub(crate) use schedule::{ClockReading, CompletedRead, FinishedWait, Schedule, Waiter};

use crate::Clock;
use crate::model::{Execution, ExecutionState};
use crate::transport::{Deadline, RateLimitCallback};

type ExecutionCallback<T> = Arc<dyn Fn(&Execution) -> T + Send + Sync>;

/// What to wait for, and for how long.
///
/// The default is to wait until the execution is final, awaits approval or is `UNKNOWN`, for up to
/// 60 s. Time spent waiting for the rate limit does not count against those 60 s.
#[derive(Clone, Default)]
pub struct Wait {
    goal: WaitGoal,
    timeout: Option<Duration>,
    interval: Option<Duration>,
    on_read: Option<ExecutionCallback<()>>,
    on_rate_limit: Option<RateLimitCallback>,
}

#[derive(Clone, Default)]
enum WaitGoal {
    /// The execution is final, awaits approval or is `UNKNOWN`.
    #[default]
    AtRest,
    /// The execution is final or `UNKNOWN`.
    AtRestAfterApproval,
    FirstResponse,
    Condition(ExecutionCallback<bool>),
}

impl Wait {
    /// Does not wait for the execution, and uses the state in the API's first response. The call
    /// still waits for the rate limit.
    pub fn not_at_all() -> Self {
        Self { goal: WaitGoal::FirstResponse, ..Self::default() }
    }

    /// Also waits for a person to approve or reject the request.
    ///
    /// Unless a timeout is set, the wait lasts until the approval expires. Polling slows down to
    /// one read every 20 s.
    pub fn for_approval() -> Self {
        Self { goal: WaitGoal::AtRestAfterApproval, ..Self::default() }
    }

    /// Waits until `condition` returns true, or the execution is final.
    ///
    /// If the time runs out first, the error is [`Timeout`](crate::ErrorKind::Timeout), even for an
    /// execution that awaits approval or is `UNKNOWN`.
    pub fn until(condition: impl Fn(&Execution) -> bool + Send + Sync + 'static) -> Self {
        Self { goal: WaitGoal::Condition(Arc::new(condition)), ..Self::default() }
    }

    /// Sets one timeout for the whole call: the request, its retries, pauses for the rate limit,
    /// and the wait for the execution.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Polls at a fixed interval, instead of starting fast and backing off.
    pub fn interval(mut self, interval: Duration) -> Self {
        self.interval = Some(interval);
        self
    }

    /// Calls `watcher` with the execution each time it is read, for example to show progress. If a
    /// poll fails, `watcher` gets the previous state again.
    pub fn on_read(mut self, watcher: impl Fn(&Execution) + Send + Sync + 'static) -> Self {
        self.on_read = Some(Arc::new(watcher));
        self
    }

    /// Calls `watcher` with the length of the pause whenever the call is about to wait for the rate
    /// limit.
    pub fn on_rate_limit(mut self, watcher: impl Fn(Duration) + Send + Sync + 'static) -> Self {
        self.on_rate_limit = Some(Arc::new(watcher));
        self
    }

    /// Returns the deadline for a call that starts now.
    pub(crate) fn deadline(&self, clock: &Clock) -> Deadline {
        let mut deadline = Deadline::new(clock, self.timeout);
        deadline.on_rate_limit = self.on_rate_limit.clone();
        deadline
    }

    pub(crate) fn notify_read(&self, execution: &Execution) {
        if let Some(watcher) = &self.on_read {
            watcher(execution);
        }
    }

    /// Whether a wait that ended with `execution` has an outcome. If not, it is reported as in
    /// flight.
    fn counts_as_outcome(&self, execution: &Execution) -> bool {
        if execution.state.is_final() {
            return true;
        }
        match &self.goal {
            WaitGoal::Condition(condition) => execution.is_at_rest() && condition(execution),
            _ => execution.is_at_rest(),
        }
    }

    fn is_satisfied_by(&self, execution: &Execution) -> bool {
        match &self.goal {
            WaitGoal::AtRest => execution.is_at_rest(),
            WaitGoal::AtRestAfterApproval => execution.is_at_rest() && !awaits_approval(execution),
            WaitGoal::FirstResponse => true,
            WaitGoal::Condition(condition) => condition(execution),
        }
    }
}

impl fmt::Debug for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Wait").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}

fn awaits_approval(execution: &Execution) -> bool {
    execution.state == ExecutionState::AwaitingApproval
}
