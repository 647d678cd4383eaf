//! The tenant client's methods for registering and managing agents.

use serde_json::{Value, json};

use super::client::MAX_PAGE_SIZE;
use super::{Paged, TenantClient};
use crate::Result;
use crate::model::{Agent, AgentId, AgentStatus, MandateId, PublicJwk};

/// Agents. Reading them needs the scope `mandates:read`, and changing them needs `mandates:write`.
impl TenantClient {
    /// Registers an agent with the public half of its key, and returns it with its new DID and key
    /// id.
    ///
    /// The agent cannot act yet. Next, [create a mandate](Self::create_mandate) for its DID, and
    /// [bind](Self::bind_agent) the agent to that mandate.
    pub async fn register_agent(&self, name: &str, public_key: &PublicJwk) -> Result<Agent> {
        let response =
            self.post(&["agents"], &json!({ "name": name, "public_key": public_key })).await?;
        let read_back = async {
            let mut agents = self.agents().all().await.ok()?;
            agents.retain(|agent| match &agent.public_key {
                Some(key) => key == public_key && agent.name.as_ref().is_none_or(|it| it == name),
                None => response.mentions(&agent.agent_id),
            });
            // A key identifies an agent, so the only agent with this key is the one requested.
            response.find_only_or_created(agents, |agent| &agent.agent_id)
        };
        response.json_or_read_back(read_back).await
    }

    /// Lists the tenant's agents.
    pub fn agents(&self) -> Paged<Agent> {
        self.paged(Ok(&["agents"]), MAX_PAGE_SIZE, None)
    }

    /// Reads one agent by its id.
    pub async fn agent(&self, agent_id: &str) -> Result<Agent> {
        self.get(&["agents", agent_id]).await
    }

    /// Binds an agent to a mandate that is granted to it. An agent cannot open a session until it
    /// is bound to a mandate.
    pub async fn bind_agent(&self, agent_id: &AgentId, mandate_id: &MandateId) -> Result<Agent> {
        let is_bound =
            |agent: &Agent| agent.mandate_ids.iter().flatten().any(|id| id == mandate_id);
        self.change_agent(agent_id, "bind", json!({ "mandate_id": mandate_id }), is_bound).await
    }

    /// Suspends an agent. This ends its sessions, and stops its executions that have not written
    /// yet. [`reactivate_agent`](Self::reactivate_agent) lets it act again.
    pub async fn suspend_agent(&self, agent_id: &str) -> Result<Agent> {
        let is_suspended = |agent: &Agent| agent.status == Some(AgentStatus::Suspended);
        self.change_agent(agent_id, "suspend", json!({}), is_suspended).await
    }

    /// Lets a suspended agent act again.
    pub async fn reactivate_agent(&self, agent_id: &str) -> Result<Agent> {
        let is_active = |agent: &Agent| agent.status == Some(AgentStatus::Active);
        self.change_agent(agent_id, "reactivate", json!({}), is_active).await
    }

    /// Replaces an agent's key, and ends its sessions. The agent must then sign in with the new key
    /// and the returned `key_id`.
    pub async fn rotate_agent_key(&self, agent_id: &str, public_key: &PublicJwk) -> Result<Agent> {
        let has_the_key = |agent: &Agent| agent.public_key.as_ref() == Some(public_key);
        self.change_agent(agent_id, "keys", json!({ "public_key": public_key }), has_the_key).await
    }

    /// Posts `action` for an agent. If the response cannot be parsed, the agent is read again and
    /// must satisfy `shows_change`.
    async fn change_agent(
        &self,
        agent_id: &str,
        action: &str,
        body: Value,
        shows_change: impl FnOnce(&Agent) -> bool,
    ) -> Result<Agent> {
        let response = self.post(&["agents", agent_id, action], &body).await?;
        let read_back = async { self.agent(agent_id).await.ok().filter(shows_change) };
        response.json_or_read_back(read_back).await
    }
}
