//! The stored form of an agent's session.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::store::Row;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Session {
    /// The SHA-256 hash of the access token. The token itself is not stored.
    pub token_hash: String,
    pub agent_id: String,
    pub agent_did: String,
    /// The mandates that the agent limited the session to, or `None` for no limit.
    pub mandate_ids: Option<Vec<String>>,
    /// The thumbprint of the DPoP key that the session is bound to, or `None` for a bearer token.
    pub key_thumbprint: Option<String>,
    /// The origin at which the session was opened, if that is not the server's own, as with a
    /// mapped port or another host name.
    pub alias_origin: Option<Box<str>>,
    /// When the session ends, in real time.
    pub expires_at: Timestamp,
}

impl Row for Session {
    fn id(&self) -> Option<&str> {
        Some(&self.token_hash)
    }
}
