//! [`Outcomes`], the stream that runs many requests in a pool and yields each result.
//!
//! Jobs start in waves. After the deadline, or after many failures in a row, the stream stops
//! calling the API and reports the remaining requests as not sent.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use tokio::sync::Semaphore;

use super::pool::{Pool, PoolEvent};
use super::{AgentClient, CheckedProgress, Driver};
use crate::journal::Caller;
use crate::model::ToolRequest;
use crate::transport::Deadline;
use crate::wait::ExecutionSource;
use crate::{BatchError, Error, ErrorKind, JournalError, NextStep, Outcome, Result, Wait};

/// How many jobs start together: one minute's requests at the documented rate limit. The next wave
/// starts only once polling of this one has begun. This many failures in a row also stop the
/// stream.
const WAVE_SIZE: usize = 30;
/// How many yielded outcomes may still be waiting to be recorded in the journal.
const MAX_PENDING_REPORTS: u32 = 32;

/// A [`Stream`] of requests and their results, in the order in which they finish.
///
/// Each result is what [`execute_with`](AgentClient::execute_with) would return. Apart from calls
/// that are already in progress, work continues only while you wait for the next item. Dropping the
/// stream cancels those calls too. An outcome that you have not received stays open in the journal.
#[must_use = "nothing is sent or read until you call `next`"]
pub struct Outcomes(BoxStream<'static, RequestAndOutcome>);

type RequestAndOutcome = (ToolRequest, Result<Outcome>);

/// The work for one item of a stream.
pub(crate) trait StreamJob: Send + 'static {
    fn request(&self) -> &ToolRequest;

    fn run(self, driver: Driver) -> impl Future<Output = Result<CheckedProgress>> + Send;

    /// Called instead of `run` once the stream has stopped. Returns what is already known about the
    /// request, without calling the API.
    fn skip(
        self,
        driver: Driver,
        stopped: StopState,
    ) -> impl Future<Output = Result<CheckedProgress>> + Send;
}

/// The state that a stopped stream shares with the jobs that it skips.
#[derive(Clone, Default)]
pub(crate) struct StopState {
    /// Set by the first job that finds the journal unavailable, so that later jobs do not wait for
    /// it.
    is_journal_down: Arc<AtomicBool>,
}

struct StreamState<J> {
    agent: AgentClient,
    jobs: std::vec::IntoIter<J>,
    wait: Wait,
    /// The deadline for all the jobs together. It applies only if the caller has set a timeout.
    deadline: Deadline,
    pool: Pool<(ToolRequest, Result<CheckedProgress>)>,
    failures_in_a_row: usize,
    /// Once this is set, the remaining jobs are skipped.
    stopped: Option<StopState>,
    /// Each outcome holds a permit while it is being recorded in the background.
    report_permits: Arc<Semaphore>,
}

impl Outcomes {
    /// Creates the stream. `deadline` comes from `wait`, and is passed separately because the
    /// caller's work may have begun earlier.
    pub(crate) fn new<J: StreamJob>(
        agent: &AgentClient,
        jobs: Vec<J>,
        wait: &Wait,
        deadline: Deadline,
    ) -> Self {
        let state = StreamState {
            agent: agent.clone(),
            jobs: jobs.into_iter(),
            wait: wait.clone(),
            deadline,
            pool: Pool::new(agent),
            failures_in_a_row: 0,
            stopped: None,
            report_permits: Arc::new(Semaphore::new(MAX_PENDING_REPORTS as usize)),
        };
        let stream = stream::unfold(state, |mut state| async move {
            let item = state.next().await?;
            Some((item, state))
        });
        Self(stream.fuse().boxed())
    }

    /// Returns the next request that has an outcome or has failed, or `None` after the last one.
    pub async fn next(&mut self) -> Option<(ToolRequest, Result<Outcome>)> {
        self.0.next().await
    }
}

impl<J: StreamJob> StreamState<J> {
    async fn next(&mut self) -> Option<RequestAndOutcome> {
        let Some((request, checked)) = self.next_checked().await else {
            // End the stream only once the journal has recorded every outcome that was yielded.
            let _all = self.report_permits.acquire_many(MAX_PENDING_REPORTS).await;
            return None;
        };
        let mut checked = match checked {
            Ok(checked) => checked,
            Err(error) => return Some((request, Err(error))),
        };
        if let Some((view, execution)) = checked.take_report() {
            let permit = self.report_permits.clone().acquire_owned().await;
            // There must be no await between here and the return. Otherwise a cancellation could
            // close the entry without the caller getting the outcome.
            view.report_in_background(execution, self.agent.clock().now(), permit);
        }
        Some((request, checked.into_result()))
    }

    async fn next_checked(&mut self) -> Option<(ToolRequest, Result<CheckedProgress>)> {
        loop {
            if self.pool.has_room() {
                self.start_wave();
            }
            match self.pool.step().await? {
                PoolEvent::Accepted => self.failures_in_a_row = 0,
                PoolEvent::Read => {}
                PoolEvent::Finished { output, had_execution } => {
                    let (_, result) = &output;
                    if !had_execution && result.as_ref().is_err_and(would_affect_any_request) {
                        self.failures_in_a_row += 1;
                    }
                    return Some(output);
                }
            }
        }
    }

    fn start_wave(&mut self) {
        let mut wait = self.wait.clone();
        if self.deadline.is_fixed() {
            wait = wait.timeout(self.deadline.left());
        }
        if self.deadline.left().is_zero() || self.failures_in_a_row >= WAVE_SIZE {
            self.stopped.get_or_insert_default();
        }
        for job in self.jobs.by_ref().take(WAVE_SIZE) {
            let request = job.request().clone();
            let mut driver = Driver::new(&self.agent, &wait);
            driver.schedule = Some(self.pool.schedule());
            match self.stopped.clone() {
                None => self.pool.spawn(async { (request, job.run(driver).await) }),
                Some(stopped) => {
                    self.pool.spawn(async { (request, job.skip(driver, stopped).await) })
                }
            }
        }
    }
}

impl StopState {
    /// Returns the error for a skipped request, with what the journal knows about earlier attempts.
    pub async fn not_sent_error(&self, driver: &Driver, caller: Caller) -> Error {
        let not_sent = Error::from(ErrorKind::NotSent);
        if !self.is_journal_down.load(Ordering::Relaxed) {
            match driver.explain_unsent(caller, not_sent.clone()).await {
                Ok(explained) => return explained,
                Err(error) if !is_outage(&error) => {
                    return Error::from(error).with_maybe_accepted(true);
                }
                Err(_) => self.is_journal_down.store(true, Ordering::Relaxed),
            }
        }
        // A journal that cannot be read may hold an earlier request.
        not_sent.with_maybe_accepted(true)
    }
}

/// Whether the error has a general cause, such as an outage, that would fail other requests too.
fn would_affect_any_request(error: &Error) -> bool {
    match error.kind() {
        ErrorKind::Journal(cause) => is_outage(cause),
        ErrorKind::Batch(cause) => matches!(cause, BatchError::Io { .. }),
        ErrorKind::Receipt(_) | ErrorKind::NotSent => false,
        _ => error.next_step() != NextStep::Correct,
    }
}

/// Whether the error concerns the whole journal, and not just one entry.
fn is_outage(error: &JournalError) -> bool {
    use JournalError::{Busy, Database, Io, Location};
    matches!(error, Io { .. } | Busy { .. } | Location(_) | Database { .. })
}

impl Stream for Outcomes {
    type Item = (ToolRequest, Result<Outcome>);

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<RequestAndOutcome>> {
        self.0.poll_next_unpin(context)
    }
}

impl fmt::Debug for Outcomes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Outcomes").finish_non_exhaustive()
    }
}
