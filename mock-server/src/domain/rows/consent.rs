use jiff::Timestamp;
use mandaitor_sdk::model::{Consent, ConsentPolicy, ConsentStatus};
use serde::{Deserialize, Serialize};

use crate::store::Row;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ConsentRow {
    pub view: Consent,
    pub expires_at: Timestamp,
    /// When its approver is to be emailed, until that is done.
    pub notify_at: Option<Timestamp>,
}

impl Row for ConsentRow {
    fn id(&self) -> Option<&str> {
        Some(&self.view.consent_id)
    }
}

impl ConsentRow {
    pub fn is_pending(&self) -> bool {
        self.view.status == Some(ConsentStatus::Pending)
    }

    pub fn due(&self) -> Option<Timestamp> {
        if !self.is_pending() {
            return None;
        }
        match self.notify_at {
            Some(notify_at) => Some(notify_at.min(self.expires_at)),
            None => Some(self.expires_at),
        }
    }
}

impl Row for ConsentPolicy {
    fn id(&self) -> Option<&str> {
        Some(&self.policy_id)
    }
}
