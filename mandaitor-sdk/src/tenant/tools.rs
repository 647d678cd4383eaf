use reqwest::Method;
use serde_json::json;

use super::TenantClient;
use crate::Result;
use crate::model::{Connector, ConnectorId, ExecutionPolicy, Page, Tool};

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
        self.change(Method::PUT, &["tenants", self.tenant_id()?, "tools", tool], &body).await
    }

    /// Disables a tool.
    pub async fn disable_tool(&self, tool: &str) -> Result<ExecutionPolicy> {
        let path = ["tenants", self.tenant_id()?, "tools", tool];
        self.send(&self.transport.call(Method::DELETE, &path)?).await?.json()
    }

    /// Lists the tenant's connectors.
    pub async fn connectors(&self) -> Result<Vec<Connector>> {
        Ok(self.get::<Page<_>>(&["tenants", self.tenant_id()?, "connectors"]).await?.items)
    }

    /// Provisions a sandbox of a type such as [`SAP_CONNECTOR`](crate::model::SAP_CONNECTOR),
    /// with its connector. Both end after 30 days.
    pub async fn create_sandbox(&self, connector_type: &str) -> Result<Connector> {
        let path = ["tenants", self.tenant_id()?, "connectors", "sandbox"];
        self.post(&path, &json!({ "type": connector_type })).await
    }

    /// Creates a connector to a system of one's own, which the Preview refuses.
    pub async fn create_connector(&self, settings: &serde_json::Value) -> Result<Connector> {
        self.post(&["tenants", self.tenant_id()?, "connectors"], settings).await
    }

    /// Restores a sandbox's seeded records.
    pub async fn reset_sandbox(&self, connector_id: &str) -> Result<()> {
        let path = ["tenants", self.tenant_id()?, "connectors", connector_id, "reset"];
        self.send(&self.transport.call(Method::POST, &path)?.json(&json!({}))?).await.map(drop)
    }
}
