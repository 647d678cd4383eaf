//! Reads executions from the API: once, when the schedule says so, or until a wait ends.

use std::time::Duration;

use super::pauses::MAX_WRITE_PAUSE;
use super::schedule::{ClockReading, CompletedRead, Schedule, Waiter};
use super::{Wait, WaitGoal};
use crate::model::Execution;
use crate::transport::{Call, Deadline};
use crate::{Clock, Error, ErrorKind, ReceiptError, Result};

/// A client that can read an execution.
pub(crate) trait ExecutionSource: Sync {
    fn clock(&self) -> &Clock;

    fn read_call(&self, execution_id: &str) -> Result<Call>;

    fn send_read(&self, call: &Call) -> impl Future<Output = Result<Execution>> + Send;
}

/// Reads an execution once, and checks that it is the one asked for.
pub(crate) async fn read_once(
    source: &impl ExecutionSource,
    execution_id: &str,
    deadline: &Deadline,
) -> Result<Execution> {
    let mut call = source.read_call(execution_id)?;
    call.deadline = deadline.clone();
    call.execution_id = Some(execution_id.to_owned());
    let execution = source.send_read(&call).await?;
    if execution.execution_id != execution_id {
        return Err(Error::from(ReceiptError::NotAsRequested {
            what: "execution",
            requested: execution_id.to_owned(),
            found: execution.execution_id,
        }));
    }
    Ok(execution)
}

/// Makes the first read of a wait. While the API responds with a transient error, such as 429 or
/// 503, this retries until the deadline, unless `wait` is [`Wait::not_at_all`].
pub(crate) async fn first_read(
    source: &impl ExecutionSource,
    execution_id: &str,
    wait: &Wait,
    deadline: &Deadline,
) -> Result<Execution> {
    loop {
        let error = match read_once(source, execution_id, deadline).await {
            Ok(execution) => return Ok(execution),
            Err(error) if error.is_not_found() => return Err(error),
            Err(error) if matches!(error.kind(), ErrorKind::InvalidRequest(_)) => {
                return Err(error);
            }
            Err(error) => error.with_execution_id(execution_id, None),
        };
        let pause = MAX_WRITE_PAUSE.max(error.retry_after());
        let is_busy = error.is_transient() && error.api().is_some();
        if !is_busy || matches!(wait.goal, WaitGoal::FirstResponse) || pause > deadline.left() {
            return Err(error);
        }
        deadline.sleep(pause).await;
    }
}

/// Reads the execution of a waiter that the schedule has returned as due, within that waiter's
/// remaining time.
pub(crate) async fn read_due<T>(
    source: &impl ExecutionSource,
    waiter: &Waiter<T>,
) -> CompletedRead {
    let clock = source.clock();
    let started = clock.instant();
    let time_left = waiter.time_left(started);
    let mut wait = waiter.wait.clone();
    wait.timeout = if waiter.has_fixed_end() { Some(time_left) } else { None };
    let deadline = wait.deadline(clock);
    deadline.set_budget(time_left);

    let result = read_once(source, &waiter.last.execution_id, &deadline).await;
    wait.notify_read(result.as_ref().unwrap_or(&waiter.last));
    let mut rate_limited_for = Duration::ZERO;
    if !deadline.is_fixed() {
        // A default deadline counts all time except pauses for the rate limit, so those pauses are
        // the elapsed time that it did not count.
        let counted = time_left.saturating_sub(deadline.left());
        rate_limited_for = (clock.instant() - started).saturating_sub(counted);
    }
    CompletedRead { result, rate_limited_for }
}

/// Polls one execution on its own schedule, outside any pool. Returns the last execution read,
/// whether or not that satisfies `wait`.
#[tracing::instrument(name = "wait", skip_all, fields(execution_id = first.execution_id))]
pub(crate) async fn poll_without_pool(
    source: &impl ExecutionSource,
    first: Execution,
    wait: &Wait,
    deadline: &Deadline,
) -> Result<Execution> {
    let clock = source.clock();
    wait.notify_read(&first);
    let mut schedule = Schedule::new(clock.instant());
    let until = clock.instant_after(deadline.left());
    let mut ended = schedule.add((), wait.clone(), first, until, ClockReading::now(clock));
    loop {
        if let Some(((), last)) = ended {
            return last;
        }
        if let Some(due) = schedule.next_due(false) {
            clock.sleep_until(due).await;
        }
        if let Some(waiter) = schedule.take_due(false, clock.instant()) {
            let read = read_due(source, &waiter).await;
            ended = schedule.put_back(waiter, read, ClockReading::now(clock));
        }
    }
}

/// Polls an execution until `wait` is satisfied. A timeout error carries the last execution read.
pub(crate) async fn wait_for_execution(
    source: &impl ExecutionSource,
    execution_id: &str,
    wait: &Wait,
) -> Result<Execution> {
    let deadline = wait.deadline(source.clock());
    let first = first_read(source, execution_id, wait, &deadline).await?;
    let last = poll_without_pool(source, first, wait, &deadline).await?;
    if !last.state.is_final() && !wait.is_satisfied_by(&last) {
        return Err(Error::timeout(last));
    }
    Ok(last)
}
