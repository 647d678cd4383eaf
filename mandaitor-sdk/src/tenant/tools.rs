//! The tenant client's methods for connectors, and for enabling tools on them.

use reqwest::Method;
use serde_json::{Value, json};

use super::TenantClient;
use crate::Result;
use crate::model::{Connector, ConnectorId, EnabledTool, ExecutionPolicy, Page, Tool};

/// Tools and connectors. Reading connectors and the execution policy needs the scope `tenant:read`,
/// and changing them needs `tenant:write`.
impl TenantClient {
    /// Lists the registered tools, and whether each is available.
    pub async fn tools(&self) -> Result<Vec<Tool>> {
        Ok(self.get::<Page<_>>(&["tools"]).await?.items)
    }

    /// Reads which tools the tenant has enabled, each with its version and connector.
    pub async fn execution_policy(&self) -> Result<ExecutionPolicy> {
        self.get(&["tenants", self.tenant_id()?, "tools"]).await
    }

    /// Enables a version of a tool on a connector, and returns the new execution policy.
    ///
    /// This changes the policy's version, so pending approvals must be given again.
    pub async fn enable_tool(
        &self,
        tool: &str,
        version: u32,
        connector_id: &ConnectorId,
    ) -> Result<ExecutionPolicy> {
        let body = json!({ "version": version, "connector_id": connector_id });
        let path = ["tenants", self.tenant_id()?, "tools", tool];
        let response = self.send_json(Method::PUT, &path, &body).await?;
        let is_requested_tool = |enabled: &EnabledTool| {
            enabled.id == tool
                && enabled.version == Some(version)
                && enabled.connector_id.as_ref() == Some(connector_id)
        };
        let read_back = self.read_policy_if(|tools| tools.iter().any(is_requested_tool));
        response.json_or_read_back(read_back).await
    }

    /// Disables a tool, and returns the new execution policy.
    pub async fn disable_tool(&self, tool: &str) -> Result<ExecutionPolicy> {
        let path = ["tenants", self.tenant_id()?, "tools", tool];
        let response = self.send(&self.transport.call(Method::DELETE, &path)?).await?;
        let read_back = self.read_policy_if(|tools| tools.iter().all(|enabled| enabled.id != tool));
        response.json_or_read_back(read_back).await
    }

    /// Reads the execution policy, and returns it if its tools satisfy `shows_change`.
    async fn read_policy_if(
        &self,
        shows_change: impl FnOnce(&[EnabledTool]) -> bool,
    ) -> Option<ExecutionPolicy> {
        let policy = self.execution_policy().await.ok()?;
        shows_change(policy.tools.as_deref()?).then_some(policy)
    }

    /// Lists the tenant's connectors.
    pub async fn connectors(&self) -> Result<Vec<Connector>> {
        Ok(self.get::<Page<_>>(&["tenants", self.tenant_id()?, "connectors"]).await?.items)
    }

    /// Creates a sandbox, which is an emulated target system, and returns its connector. Both
    /// expire after 30 days.
    ///
    /// `connector_type` is a type such as [`SAP_CONNECTOR`](crate::model::SAP_CONNECTOR). Next,
    /// [enable a tool](Self::enable_tool) on the connector.
    pub async fn create_sandbox(&self, connector_type: &str) -> Result<Connector> {
        let path = ["tenants", self.tenant_id()?, "connectors", "sandbox"];
        self.add_connector(&path, &json!({ "type": connector_type })).await
    }

    /// Creates a connector to a system of your own. Mandaitor refuses this while the service is in
    /// preview, so use [`create_sandbox`](Self::create_sandbox) until then.
    pub async fn create_connector(&self, settings: &Value) -> Result<Connector> {
        self.add_connector(&["tenants", self.tenant_id()?, "connectors"], settings).await
    }

    async fn add_connector(&self, path: &[&str], settings: &Value) -> Result<Connector> {
        let response = self.post(path, settings).await?;
        let read_back = async {
            let connectors = self.connectors().await.ok()?;
            response
                .find_created(connectors, |found| (&found.connector_id, found.created_at.as_ref()))
        };
        response.json_or_read_back(read_back).await
    }

    /// Resets a sandbox's records to those that it started with.
    pub async fn reset_sandbox(&self, connector_id: &str) -> Result<()> {
        let path = ["tenants", self.tenant_id()?, "connectors", connector_id, "reset"];
        self.post(&path, &json!({})).await?;
        Ok(())
    }
}
