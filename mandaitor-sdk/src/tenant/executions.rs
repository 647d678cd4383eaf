use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{Paged, TenantClient};
use crate::model::{ApprovalDecision, Execution, ExecutionState, NewResolution, TenantExecution};
use crate::transport::Call;
use crate::wait::{
    ExecutionSource, ExpectedExecution, first_read, follow_alone, wait_for_execution,
};
use crate::{Clock, Origin, Outcome, ReceiptVerifier, Result, Wait};

const MAX_LIMIT: usize = 50;

impl TenantClient {
    /// Approves or rejects an execution, as the person whom its mandate names.
    ///
    /// A refusal with 409 carries the execution as it now is. After
    /// [`DigestMismatch`](crate::model::ErrorCode::DigestMismatch), show the person the new
    /// approval; never send its digest unseen.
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
        response.json_or(read_back).await
    }

    /// The tenant's executions, newest first. Needs `tenant:read`.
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
        let path = self.tenant_id().map(|tenant| ["tenants", tenant, "executions"]);
        let path = path.as_ref().map(|path| &path[..]).map_err(|error| error.clone().into());
        self.paged(path, MAX_LIMIT, state.map(|state| ("state", state.to_string())))
    }

    /// One execution, with what it rested on. Needs `tenant:read`.
    pub async fn execution(&self, execution_id: &str) -> Result<TenantExecution> {
        self.get(&["tenants", self.tenant_id()?, "executions", execution_id]).await
    }

    /// Reads an execution until `wait` is satisfied, without verifying its receipt. Needs
    /// `tenant:read`.
    pub async fn wait_for_execution(&self, execution_id: &str, wait: &Wait) -> Result<Execution> {
        wait_for_execution(self, execution_id, wait).await
    }

    /// Waits for an execution to come to rest, and has `verifier` check its receipt, as
    /// [`AgentClient::resume`](crate::AgentClient::resume) does for its agent. Needs `tenant:read`.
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
        let last = follow_alone(self, first, wait, &deadline).await;
        expected.check(last, self.clock().now()).await?.into_result()
    }

    /// Ends an `UNKNOWN` execution with what a person found in the target system. Needs
    /// `tenant:write` and a person's session.
    pub async fn resolve_execution(
        &self,
        execution_id: &str,
        resolution: &NewResolution,
    ) -> Result<TenantExecution> {
        let path = ["tenants", self.tenant_id()?, "executions", execution_id, "resolution"];
        let response = self.post(&path, resolution).await?;
        let shows_it = |found: &TenantExecution| found.execution.state == resolution.state();
        response.json_or(async { self.execution(execution_id).await.ok().filter(shows_it) }).await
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
