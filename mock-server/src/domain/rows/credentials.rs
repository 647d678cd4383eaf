//! The credentials and ids of a tenant's fixture. They survive a reset, so that a test's clients
//! keep working.

use std::fmt;

use mandaitor_sdk::model::{AgentDid, AgentId, KeyId, PublicJwk};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::person::SignedIn;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Credentials {
    pub api_key: String,
    pub approver: SignedIn,
    pub admin: SignedIn,
    /// `None` for a tenant that was created empty.
    pub setup: Option<FixtureSeed>,
}

/// The ids and keys from which a reset creates the same connector, mandate and agent again.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FixtureSeed {
    pub connector_id: String,
    pub mandate_id: String,
    pub agent: FixtureAgent,
    pub public_key: PublicJwk,
}

/// The fixture's agent.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct FixtureAgent {
    /// Its id in the tenant's routes.
    #[schema(value_type = String)]
    pub agent_id: AgentId,
    /// The agent's DID.
    #[schema(value_type = String)]
    pub did: AgentDid,
    /// The id of the agent's registered key.
    #[schema(value_type = String)]
    pub key_id: KeyId,
    /// Its key, as PKCS #8 in PEM.
    pub private_key: String,
}

impl fmt::Debug for FixtureAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FixtureAgent").field("did", &self.did).finish_non_exhaustive()
    }
}
