use reqwest::Method;
use serde_json::{Value, json};

use super::TenantClient;
use crate::Result;
use crate::model::{Connector, ConnectorId, EnabledTool, ExecutionPolicy, Page, Tool};

/// Reading connectors and the policy needs `tenant:read`, and changing them `tenant:write`.
impl TenantClient {
    /// Lists the registered tools, and whether each is available.
    pub async fn tools(&self) -> Result<Vec<Tool>> {
        Ok(self.get::<Page<_>>(&["tools"]).await?.items)
    }

    /// Which tool version runs on which connector.
    pub async fn execution_policy(&self) -> Result<ExecutionPolicy> {
        self.get(&["tenants", self.tenant_id()?, "tools"]).await
    }

    /// Enables a version of a tool on a connector. Waiting approvals must then be given again.
    pub async fn enable_tool(
        &self,
        tool: &str,
        version: u32,
        connector_id: &ConnectorId,
    ) -> Result<ExecutionPolicy> {
        let body = json!({ "version": version, "connector_id": connector_id });
        let path = ["tenants", self.tenant_id()?, "tools", tool];
        let response = self.change(Method::PUT, &path, &body).await?;
        let runs_there = |it: &EnabledTool| {
            it.id == tool
                && it.version == Some(version)
                && it.connector_id.as_ref() == Some(connector_id)
        };
        response.json_or(self.policy_whose_tools(|tools| tools.iter().any(runs_there))).await
    }

    /// Disables a tool.
    pub async fn disable_tool(&self, tool: &str) -> Result<ExecutionPolicy> {
        let path = ["tenants", self.tenant_id()?, "tools", tool];
        let response = self.send(&self.transport.call(Method::DELETE, &path)?).await?;
        response
            .json_or(self.policy_whose_tools(|tools| tools.iter().all(|it| it.id != tool)))
            .await
    }

    async fn policy_whose_tools(
        &self,
        hold: impl FnOnce(&[EnabledTool]) -> bool,
    ) -> Option<ExecutionPolicy> {
        let policy = self.execution_policy().await.ok()?;
        hold(policy.tools.as_deref()?).then_some(policy)
    }

    /// Lists the tenant's connectors.
    pub async fn connectors(&self) -> Result<Vec<Connector>> {
        Ok(self.get::<Page<_>>(&["tenants", self.tenant_id()?, "connectors"]).await?.items)
    }

    /// Provisions a sandbox of a type such as [`SAP_CONNECTOR`](crate::model::SAP_CONNECTOR),
    /// with its connector. Both end after 30 days.
    pub async fn create_sandbox(&self, connector_type: &str) -> Result<Connector> {
        let path = ["tenants", self.tenant_id()?, "connectors", "sandbox"];
        self.add_connector(&path, &json!({ "type": connector_type })).await
    }

    /// Creates a connector to a system of one's own, which the Preview refuses.
    pub async fn create_connector(&self, settings: &Value) -> Result<Connector> {
        self.add_connector(&["tenants", self.tenant_id()?, "connectors"], settings).await
    }

    async fn add_connector(&self, path: &[&str], settings: &Value) -> Result<Connector> {
        let response = self.post(path, settings).await?;
        let read_back = async {
            let connectors = self.connectors().await.ok()?;
            response.new_among(connectors, |found| (&found.connector_id, found.created_at.as_ref()))
        };
        response.json_or(read_back).await
    }

    /// Restores a sandbox's seeded records.
    pub async fn reset_sandbox(&self, connector_id: &str) -> Result<()> {
        let path = ["tenants", self.tenant_id()?, "connectors", connector_id, "reset"];
        self.post(&path, &json!({})).await.map(drop)
    }
}
