//! The methods of [`AgentClient`] that handle many requests or journal entries at once. Each item
//! is a [`StreamJob`], which [`Outcomes`] runs.

use super::driver::unreadable_journal_error;
use super::{AgentClient, CheckedProgress, Driver, Outcomes, StopState, StreamJob};
use crate::journal::Caller;
use crate::model::ToolRequest;
use crate::wait::ExecutionSource;
use crate::{Entries, Entry, ErrorKind, Origin, Result, Wait};

/// A job that reads an entry's execution without changing the journal.
struct StatusJob(Entry);

impl AgentClient {
    /// Executes each request as [`execute_with`](Self::execute_with) does, and returns a stream of
    /// the outcomes.
    ///
    /// Requests are sent as fast as the rate limit allows, and their executions share one polling
    /// schedule. To continue a list after a restart or over several days, use a
    /// [`Batch`](crate::Batch).
    ///
    /// A timeout set on `wait` applies to all the requests together. The remaining requests fail
    /// with [`NotSent`](crate::ErrorKind::NotSent) once it has passed, or once 30 requests in a row
    /// have failed for a general cause such as an outage.
    ///
    /// ```
    /// use mandaitor_sdk::{ToolRequest, Wait};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let mock = mandaitor_mock_server::MockServer::start().await?;
    /// # let agent = mock.agent();
    /// let requests = ["10000123", "10000124", "10000125"].map(ToolRequest::release);
    /// let mut outcomes = agent.execute_all(requests, &Wait::default());
    /// while let Some((request, outcome)) = outcomes.next().await {
    ///     println!("{:?}: {:?}", request.arguments(), outcome?.next_step());
    /// }
    /// # assert_eq!(mock.writes()?.len(), 1);
    /// # Ok(()) }
    /// ```
    pub fn execute_all(
        &self,
        requests: impl IntoIterator<Item = ToolRequest>,
        wait: &Wait,
    ) -> Outcomes {
        self.stream(requests.into_iter().collect(), wait)
    }

    /// Resumes all of this agent's open requests, and returns a stream of their outcomes. The
    /// executions share one polling schedule.
    ///
    /// No request is sent. A request that never got a response fails with
    /// [`NotSent`](crate::ErrorKind::NotSent), and you may execute it again.
    ///
    /// Fails if the journal cannot be read, or has a damaged entry, because that entry may be open.
    pub async fn follow_open(&self, wait: &Wait) -> Result<Outcomes> {
        let Entries { mut readable, mut damaged } = self.open_entries().await?;
        if let Some(entry) = damaged.pop() {
            return Err(entry.error.into());
        }
        // Requests that have only been enqueued are left for a worker to send and deliver.
        readable.retain(|entry| entry.is_open() && entry.is_sent());
        Ok(self.stream(readable, wait))
    }

    /// Returns the current status of each entry. An open entry's execution is read once, and a
    /// closed entry's stored receipt is verified again.
    ///
    /// No request is sent and the journal is not changed, so the original caller still gets its
    /// outcome. Pass each result to [`Progress::from_result`](crate::Progress::from_result).
    pub fn status(&self, entries: impl IntoIterator<Item = Entry>) -> Outcomes {
        self.stream(entries.into_iter().map(StatusJob).collect(), &Wait::not_at_all())
    }

    /// Returns the journal's open entries for this agent and service.
    pub async fn open_entries(&self) -> Result<Entries> {
        Ok(self.keep_own(self.journal().open_entries().await?))
    }

    /// Returns all the journal's entries for this agent and service, including closed ones.
    pub async fn entries(&self) -> Result<Entries> {
        Ok(self.keep_own(self.journal().entries().await?))
    }

    fn stream(&self, jobs: Vec<impl StreamJob>, wait: &Wait) -> Outcomes {
        Outcomes::new(self, jobs, wait, wait.deadline(self.clock()))
    }

    fn keep_own(&self, mut entries: Entries) -> Entries {
        let base_url = self.base_url();
        entries
            .readable
            .retain(|entry| entry.base_url == base_url && entry.agent_did == self.did());
        entries
    }
}

impl StreamJob for ToolRequest {
    fn request(&self) -> &ToolRequest {
        self
    }

    async fn run(self, driver: Driver) -> Result<CheckedProgress> {
        driver.request(Caller::new(self, driver.now()), None).await
    }

    async fn skip(self, driver: Driver, stopped: StopState) -> Result<CheckedProgress> {
        Err(stopped.not_sent_error(&driver, Caller::new(self, driver.now())).await)
    }
}

/// Follows the entry's execution, and never sends its request.
impl StreamJob for Entry {
    fn request(&self) -> &ToolRequest {
        &self.request
    }

    async fn run(self, driver: Driver) -> Result<CheckedProgress> {
        if let (Some(ended_at), Some(execution)) = (self.ended_at, &self.execution) {
            let origin = Origin::Replayed { ended_at };
            return driver.replay(execution.clone(), &self.request, self.asked_at, origin).await;
        }
        let Some(execution_id) = &self.execution_id else {
            let caller = Caller::new(self.request, driver.now());
            let not_sent = driver.explain_unsent(caller, ErrorKind::NotSent.into()).await;
            return Err(not_sent
                .map_err(unreadable_journal_error)?
                .with_maybe_accepted(self.unanswered > 0));
        };
        let view = driver.agent.journal().read_view(self.intent(), &driver.deadline).await;
        driver.read(execution_id, view.ok()).await
    }

    async fn skip(self, driver: Driver, stopped: StopState) -> Result<CheckedProgress> {
        if self.ended_at.is_some() && self.execution.is_some() {
            return self.run(driver).await;
        }
        self.request.skip(driver, stopped).await
    }
}

impl StreamJob for StatusJob {
    fn request(&self) -> &ToolRequest {
        self.0.request()
    }

    async fn run(self, driver: Driver) -> Result<CheckedProgress> {
        let mut checked = self.0.run(driver).await?;
        // Without a view, the outcome is not recorded as reported, so the entry stays open.
        checked.view = None;
        Ok(checked)
    }

    async fn skip(self, driver: Driver, stopped: StopState) -> Result<CheckedProgress> {
        self.0.skip(driver, stopped).await
    }
}
