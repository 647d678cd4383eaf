use serde::{Deserialize, Serialize};

use super::wire::{wire_enum, wire_object};
use super::{AgentDid, AgentId, KeyId, MandateId};
use crate::{digest, jws};

wire_object! {
    /// A registered agent.
    Agent
    required {
        /// An opaque id, for the tenant's routes.
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        agent_id: AgentId,
    }
    optional {
        /// Its DID, which mandates and receipts name.
        #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
        did: AgentDid,
        /// The `kid` of its active key.
        #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
        key_id: KeyId,
        /// Its active key.
        public_key: PublicJwk,
        /// The agent's name, which approvers see.
        name: String,
        /// Whether it may act.
        status: AgentStatus,
        /// The mandates that it is bound to.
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
    /// The RFC 7638 thumbprint.
    pub fn thumbprint(&self) -> String {
        jws::sha256_base64url(&digest::canonical_json(self))
    }
}
