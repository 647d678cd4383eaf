use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::store::Row;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Session {
    pub token_hash: String,
    pub agent_id: String,
    pub agent_did: String,
    /// The mandates that it was narrowed to.
    pub mandate_ids: Option<Vec<String>>,
    /// The thumbprint of the DPoP key that it is bound to.
    pub key_thumbprint: Option<String>,
    /// Where it was opened, if that was under a mapped port or another name.
    pub alias_origin: Option<Box<str>>,
    pub expires_at: Timestamp,
}

impl Row for Session {
    fn id(&self) -> Option<&str> {
        Some(&self.token_hash)
    }
}
