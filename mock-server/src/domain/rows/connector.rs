//! The stored forms of a sandbox connector and of the requisitions in its sandbox.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::sandbox::Requisition;
use crate::store::Row;

/// A connector to a sandbox. It has no credential, because the sandbox runs in this process.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ConnectorRow {
    pub connector_id: String,
    pub created_at: Timestamp,
    pub expires_at: Timestamp,
}

impl Row for ConnectorRow {
    fn id(&self) -> Option<&str> {
        Some(&self.connector_id)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct RequisitionRow {
    /// The connector's id, a slash and the requisition's number.
    pub key: String,
    pub record: Requisition,
}

impl Row for RequisitionRow {
    fn id(&self) -> Option<&str> {
        Some(&self.key)
    }
}
