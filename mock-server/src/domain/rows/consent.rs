//! The stored form of a consent request. A consent policy is stored as the SDK's own type.

use jiff::Timestamp;
use mandaitor_sdk::model::{Consent, ConsentPolicy, ConsentStatus};
use serde::{Deserialize, Serialize};

use crate::store::Row;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ConsentRow {
    /// The request as the API shows it.
    pub view: Consent,
    pub expires_at: Timestamp,
    /// When to email the approver. `None` once that has been tried.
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

    /// Returns when a pending request next needs attention: to send its email, or to expire.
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
