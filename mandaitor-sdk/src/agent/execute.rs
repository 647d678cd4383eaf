//! Request, wait, verify.

use super::{AgentClient, Driver};
use crate::journal::Caller;
use crate::model::ToolRequest;
use crate::wait::ExecutionSource;
use crate::{Outcome, Progress, Result, Wait};

impl AgentClient {
    /// Requests the operation, waits up to 60 s for it to come to rest, and verifies its receipt.
    /// Time spent waiting for the rate limit does not count.
    ///
    /// The receipt must be for this execution, agent and tool, and the result must name the record
    /// asked for. While the [`Journal`](crate::Journal) holds the same intent open, asking again
    /// resumes the same execution. [`Outcome::next_step`] and
    /// [`Error::next_step`](crate::Error::next_step) say what to do afterwards.
    pub async fn execute(&self, request: &ToolRequest) -> Result<Outcome> {
        self.execute_with(request, &Wait::default()).await
    }

    /// [`execute`](Self::execute), with a wait of your choice. If that ends while the execution is
    /// in flight, the error is [`Timeout`](crate::ErrorKind::Timeout), of which
    /// [`Progress::from_result`] makes a value.
    pub async fn execute_with(&self, request: &ToolRequest, wait: &Wait) -> Result<Outcome> {
        Driver::new(self, wait).execute(Caller::new(request.clone(), self.clock().now())).await
    }

    /// [`execute_with`](Self::execute_with), but as a new request whatever the journal holds. This
    /// can write a second time, so it is a person's decision. An open execution stays open.
    ///
    /// An own key that the journal knows for this intent still gets its execution, so a workflow
    /// step that overrides the journal can be retried.
    pub async fn execute_afresh(&self, request: &ToolRequest, wait: &Wait) -> Result<Outcome> {
        let caller = Caller::overriding(request.clone(), self.clock().now());
        Driver::new(self, wait).execute(caller).await
    }

    /// [`execute`](Self::execute) without any wait: it returns as soon as the API has taken the
    /// request. Follow it with [`poll`](Self::poll) or [`resume`](Self::resume).
    ///
    /// It does not wait for the rate limit either, and gives an error that says when to retry.
    pub async fn submit(&self, request: &ToolRequest) -> Result<Progress> {
        let caller = Caller::new(request.clone(), self.clock().now());
        Progress::from_result(self.non_waiting_driver().execute(caller).await)
    }

    /// [`resume`](Self::resume) without any wait: it reads the execution once.
    pub async fn poll(&self, execution_id: &str) -> Result<Progress> {
        Progress::from_result(self.non_waiting_driver().resume(execution_id).await)
    }

    /// The same checked outcome as [`execute`](Self::execute), later and from any process. The
    /// result is held against the request only if the journal has that.
    pub async fn resume(&self, execution_id: &str) -> Result<Outcome> {
        self.resume_with(execution_id, &Wait::default()).await
    }

    /// [`resume`](Self::resume), with a wait of your choice.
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
        self.request(caller, None).await?.hand_over(self.now()).await
    }

    #[tracing::instrument(skip(self))]
    async fn resume(&self, execution_id: &str) -> Result<Outcome> {
        let view = self.agent.journal().view_of_execution(execution_id, &self.deadline).await;
        self.read(execution_id, view).await?.hand_over(self.now()).await
    }
}
