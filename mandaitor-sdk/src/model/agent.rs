//! A registered agent and its public key, as a tenant's administrators see them.

use serde::{Deserialize, Serialize};

use super::wire::{wire_enum, wire_object};
use super::{AgentDid, AgentId, KeyId, MandateId};
use crate::{digest, jws};

wire_object! {
    /// An agent that is registered with a tenant.
    Agent
    required {
        /// The opaque id by which the tenant reads and changes the agent.
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        agent_id: AgentId,
    }
    optional {
        /// The agent's DID, by which mandates and receipts name it.
        #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
        did: AgentDid,
        /// The id of the agent's active key, which it sends as `kid`.
        #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
        key_id: KeyId,
        /// The public half of the agent's active key.
        public_key: PublicJwk,
        /// The agent's name, which approvers see.
        name: String,
        /// Whether the agent is active or suspended.
        status: AgentStatus,
        /// The mandates that the agent is bound to.
        #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<String>>))]
        mandate_ids: Vec<MandateId>,
    }
}

wire_enum! {
    /// Whether an agent may act.
    AgentStatus {
        Active = "ACTIVE",
        Suspended = "SUSPENDED",
    }
}

/// The public half of a P-256 key, as a JWK.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct PublicJwk {
    /// The curve, which is always `P-256`.
    pub crv: String,
    /// The key type, which is always `EC`.
    pub kty: String,
    /// The x coordinate: 32 bytes, base64url.
    pub x: String,
    /// The y coordinate: 32 bytes, base64url.
    pub y: String,
}

impl PublicJwk {
    /// Returns the key's SHA-256 thumbprint (RFC 7638), in base64url.
    pub fn thumbprint(&self) -> String {
        jws::sha256_base64url(&digest::canonical_json(self))
    }
}
