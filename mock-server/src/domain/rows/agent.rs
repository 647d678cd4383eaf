//! The stored form of an agent.

use mandaitor_sdk::model::{Agent, AgentDid, AgentId, AgentStatus, KeyId, MandateId, PublicJwk};
use serde::{Deserialize, Serialize};

use crate::store::Row;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct AgentRow {
    pub agent_id: String,
    pub did: String,
    pub name: String,
    pub key_id: String,
    pub public_key: PublicJwk,
    pub suspended: bool,
    /// The mandates that the agent is bound to.
    pub mandate_ids: Vec<MandateId>,
    /// The last UTC day on which the agent raised an approval, in days since 1970, and how many it
    /// raised on that day.
    pub approvals: (i64, u32),
}

impl Row for AgentRow {
    fn id(&self) -> Option<&str> {
        Some(&self.agent_id)
    }
}

impl AgentRow {
    /// Creates an active agent that is bound to no mandate, and derives its DID from the two ids.
    pub fn new(
        tenant_id: &str,
        agent_id: String,
        key_id: String,
        name: &str,
        public_key: PublicJwk,
    ) -> Self {
        // The DID omits the ids' prefixes, so that it fits on a line of an approver's card.
        let did = format!("did:mandaitor:{tenant_id}:{agent_id}")
            .replace(":tnt_", ":")
            .replace(":agt_", ":");
        Self {
            agent_id,
            did,
            name: name.to_owned(),
            key_id,
            public_key,
            suspended: false,
            mandate_ids: Vec::new(),
            approvals: (0, 0),
        }
    }

    /// Returns the agent as the API shows it.
    pub fn view(&self) -> Agent {
        let status = if self.suspended { AgentStatus::Suspended } else { AgentStatus::Active };
        let mut agent = Agent::default();
        agent.agent_id = AgentId::new(&self.agent_id);
        agent.did = Some(AgentDid::new(&self.did));
        agent.key_id = Some(KeyId::new(&self.key_id));
        agent.public_key = Some(self.public_key.clone());
        agent.name = Some(self.name.clone());
        agent.status = Some(status);
        agent.mandate_ids = Some(self.mandate_ids.clone());
        agent
    }
}
