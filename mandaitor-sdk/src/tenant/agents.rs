use serde_json::json;

use super::client::MAX_LIMIT;
use super::{Paged, TenantClient};
use crate::Result;
use crate::model::{Agent, AgentId, MandateId, PublicJwk};

/// Reading agents needs `mandates:read`, and changing them `mandates:write`.
impl TenantClient {
    /// Registers an agent with the public half of its key.
    pub async fn register_agent(&self, name: &str, public_key: &PublicJwk) -> Result<Agent> {
        self.post(&["agents"], &json!({ "name": name, "public_key": public_key })).await
    }

    /// Lists the tenant's agents.
    pub fn agents(&self) -> Paged<Agent> {
        self.paged(Ok(&["agents"]), MAX_LIMIT, None)
    }

    /// Reads one agent by its id.
    pub async fn agent(&self, agent_id: &str) -> Result<Agent> {
        self.get(&["agents", agent_id]).await
    }

    /// Binds an agent to a mandate delegated to it. Without one it cannot open a session.
    pub async fn bind_agent(&self, agent_id: &AgentId, mandate_id: &MandateId) -> Result<Agent> {
        self.post(&["agents", agent_id, "bind"], &json!({ "mandate_id": mandate_id })).await
    }

    /// Ends an agent's sessions and stops whatever it has not yet had written.
    pub async fn suspend_agent(&self, agent_id: &str) -> Result<Agent> {
        self.post(&["agents", agent_id, "suspend"], &json!({})).await
    }

    /// Lets a suspended agent act again.
    pub async fn reactivate_agent(&self, agent_id: &str) -> Result<Agent> {
        self.post(&["agents", agent_id, "reactivate"], &json!({})).await
    }

    /// Replaces an agent's key, and ends its sessions.
    pub async fn rotate_agent_key(&self, agent_id: &str, public_key: &PublicJwk) -> Result<Agent> {
        self.post(&["agents", agent_id, "keys"], &json!({ "public_key": public_key })).await
    }
}
