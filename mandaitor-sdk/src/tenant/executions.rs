//! The tenant client's methods for approving, listing, waiting for and resolving executions.

use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{Paged, TenantClient};
use crate::model::{ApprovalDecision, Execution, ExecutionState, NewResolution, TenantExecution};
use crate::transport::Call;
use crate::wait::{
    ExecutionSource, ExpectedExecution, first_read, poll_without_pool, wait_for_execution,
};
use crate::{Clock, Origin, Outcome, ReceiptVerifier, Result, Wait};

const EXECUTIONS_PER_PAGE: usize = 50;

impl TenantClient {
    /// Approves or rejects an execution. Only the approver that its mandate names can do so.
    ///
    /// Returns the execution after the decision. The write may still be to come, so call
    /// [`wait_for_outcome`](Self::wait_for_outcome) to learn how it ends.
    ///
    /// # Errors
    ///
    /// If the API refuses with 409, [`Error::execution`](crate::Error::execution) returns the
    /// execution's current state. [`DigestMismatch`](crate::model::ErrorCode::DigestMismatch) means
    /// that the digest is not the current approval's, as when the record has changed. Show the
    /// person the new approval, and never send a digest that they have not seen.
    #[tracing::instrument(skip(self, decision))]
    pub async fn decide(
        &self,
        execution_id: &str,
        decision: &ApprovalDecision,
    ) -> Result<Execution> {
        let response = self.post(&["executions", execution_id, "approval"], decision).await?;
        let read_back = async {
            let execution = self.execution(execution_id).await.ok()?.execution;
            decision.is_recorded_in(&execution).then_some(execution)
        };
        response.json_or_read_back(read_back).await
    }

    /// Lists the tenant's executions, newest first. If `state` is given, it lists only those in
    /// that state. Needs `tenant:read`.
    pub fn executions(&self, state: Option<ExecutionState>) -> Paged<TenantExecution> {
        self.executions_as(state)
    }

    pub(crate) fn raw_executions(&self) -> Paged<Box<RawValue>> {
        self.executions_as(None)
    }

    pub(crate) async fn raw_execution(&self, execution_id: &str) -> Result<Box<RawValue>> {
        self.get(&["tenants", self.tenant_id()?, "executions", execution_id]).await
    }

    fn executions_as<T: DeserializeOwned + Send + 'static>(
        &self,
        state: Option<ExecutionState>,
    ) -> Paged<T> {
        let filter = state.map(|state| ("state", state.to_string()));
        match self.tenant_id() {
            Ok(tenant_id) => {
                self.paged(Ok(&["tenants", tenant_id, "executions"]), EXECUTIONS_PER_PAGE, filter)
            }
            Err(error) => self.paged(Err(error.into()), EXECUTIONS_PER_PAGE, filter),
        }
    }

    /// Reads one execution with its details, without verifying its receipt. Needs `tenant:read`.
    pub async fn execution(&self, execution_id: &str) -> Result<TenantExecution> {
        self.get(&["tenants", self.tenant_id()?, "executions", execution_id]).await
    }

    /// Polls an execution until `wait` is satisfied, without verifying its receipt. Needs
    /// `tenant:read`.
    pub async fn wait_for_execution(&self, execution_id: &str, wait: &Wait) -> Result<Execution> {
        wait_for_execution(self, execution_id, wait).await
    }

    /// Waits for an execution's [`Outcome`], and verifies its receipt with `verifier`. Needs
    /// `tenant:read`.
    ///
    /// This is the tenant's counterpart of [`AgentClient::resume`](crate::AgentClient::resume). It
    /// fails with [`Timeout`](crate::ErrorKind::Timeout) if the wait ends while the execution is in
    /// flight.
    pub async fn wait_for_outcome(
        &self,
        execution_id: &str,
        wait: &Wait,
        verifier: &ReceiptVerifier,
    ) -> Result<Outcome> {
        let deadline = wait.deadline(self.clock());
        let first = first_read(self, execution_id, wait, &deadline).await?;
        let expected = ExpectedExecution {
            verifier,
            agent_did: None,
            request: None,
            request_digest: first.request_digest.clone(),
            origin: Origin::Read,
            asked: None,
            wait,
        };
        let last = poll_without_pool(self, first, wait, &deadline).await;
        expected.check(last, self.clock().now()).await?.into_result()
    }

    /// Ends an `UNKNOWN` execution with the result that a person found in the target system. The
    /// execution gets no receipt. Needs `tenant:write` and a person's token.
    pub async fn resolve_execution(
        &self,
        execution_id: &str,
        resolution: &NewResolution,
    ) -> Result<TenantExecution> {
        let path = ["tenants", self.tenant_id()?, "executions", execution_id, "resolution"];
        let response = self.post(&path, resolution).await?;
        let shows_change = |found: &TenantExecution| found.execution.state == resolution.state();
        let read_back = async { self.execution(execution_id).await.ok().filter(shows_change) };
        response.json_or_read_back(read_back).await
    }
}

impl ExecutionSource for TenantClient {
    fn clock(&self) -> &Clock {
        self.transport.clock()
    }

    fn read_call(&self, execution_id: &str) -> Result<Call> {
        self.transport
            .call(Method::GET, &["tenants", self.tenant_id()?, "executions", execution_id])
    }

    async fn send_read(&self, call: &Call) -> Result<Execution> {
        self.send(call).await?.json()
    }
}
