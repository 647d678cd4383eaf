//! The methods of [`AgentClient`] that take a single request or execution to a verified outcome.

use super::{AgentClient, Driver};
use crate::journal::Caller;
use crate::model::ToolRequest;
use crate::wait::ExecutionSource;
use crate::{Outcome, Progress, Result, Wait};

impl AgentClient {
    /// Sends the request, waits for its outcome, and verifies the receipt.
    ///
    /// The wait ends when the execution is final, awaits approval or is `UNKNOWN`. It lasts up to
    /// 60 s, not counting time spent waiting for the rate limit. The receipt must be for this
    /// execution, agent and tool, and the result must name the requested record.
    ///
    /// While the [`Journal`](crate::Journal) has an open entry for the same intent, calling this
    /// again resumes that execution instead of making a new one. [`Outcome::next_step`] and
    /// [`Error::next_step`](crate::Error::next_step) say what to do afterwards.
    pub async fn execute(&self, request: &ToolRequest) -> Result<Outcome> {
        self.execute_with(request, &Wait::default()).await
    }

    /// Like [`execute`](Self::execute), but waits as `wait` says.
    ///
    /// If the wait ends while the execution is in flight, the error is
    /// [`Timeout`](crate::ErrorKind::Timeout). [`Progress::from_result`] turns that error into a
    /// value.
    pub async fn execute_with(&self, request: &ToolRequest, wait: &Wait) -> Result<Outcome> {
        Driver::new(self, wait).execute(Caller::new(request.clone(), self.clock().now())).await
    }

    /// Like [`execute_with`](Self::execute_with), but makes a new request whatever the journal
    /// holds.
    ///
    /// This can write a second time, so a person should decide to do it. An earlier execution that
    /// is open stays open.
    ///
    /// If the request has your own idempotency key, and the journal knows that key for this intent,
    /// the key's existing execution is returned. A workflow step that calls this can therefore be
    /// retried.
    pub async fn execute_afresh(&self, request: &ToolRequest, wait: &Wait) -> Result<Outcome> {
        let caller = Caller::overriding(request.clone(), self.clock().now());
        Driver::new(self, wait).execute(caller).await
    }

    /// Like [`execute`](Self::execute), but returns as soon as the API has accepted the request.
    /// Call [`poll`](Self::poll) or [`resume`](Self::resume) later for the outcome.
    ///
    /// This method does not wait for the rate limit either. It fails with an error that says when
    /// to retry.
    pub async fn submit(&self, request: &ToolRequest) -> Result<Progress> {
        let caller = Caller::new(request.clone(), self.clock().now());
        Progress::from_result(self.non_waiting_driver().execute(caller).await)
    }

    /// Like [`resume`](Self::resume), but reads the execution once and does not wait.
    pub async fn poll(&self, execution_id: &str) -> Result<Progress> {
        Progress::from_result(self.non_waiting_driver().resume(execution_id).await)
    }

    /// Waits for an existing execution, and returns its verified outcome as
    /// [`execute`](Self::execute) does.
    ///
    /// This works at any later time and from any process. The result is checked against the
    /// original request only if the journal has that request.
    pub async fn resume(&self, execution_id: &str) -> Result<Outcome> {
        self.resume_with(execution_id, &Wait::default()).await
    }

    /// Like [`resume`](Self::resume), but waits as `wait` says.
    pub async fn resume_with(&self, execution_id: &str, wait: &Wait) -> Result<Outcome> {
        Driver::new(self, wait).resume(execution_id).await
    }

    fn non_waiting_driver(&self) -> Driver {
        let mut driver = Driver::new(self, &Wait::not_at_all());
        driver.deadline.waits_for_rate_limit = false;
        driver
    }
}

impl Driver {
    #[tracing::instrument(skip_all, fields(tool = caller.request().tool()))]
    async fn execute(&self, caller: Caller) -> Result<Outcome> {
        self.request(caller, None).await?.report_and_return(self.now()).await
    }

    #[tracing::instrument(skip(self))]
    async fn resume(&self, execution_id: &str) -> Result<Outcome> {
        let view = self.agent.journal().view_of_execution(execution_id, &self.deadline).await;
        self.read(execution_id, view).await?.report_and_return(self.now()).await
    }
}
