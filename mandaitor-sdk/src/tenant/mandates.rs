use serde_json::json;

use super::client::MAX_LIMIT;
use super::{Paged, TenantClient};
use crate::Result;
use crate::model::{KillSwitchReport, Mandate, NewMandate};

/// Reading mandates needs `mandates:read`, and changing them `mandates:write`.
impl TenantClient {
    /// Creates a mandate. It is created even if it can back no execution; see [`Mandate::flaws`].
    pub async fn create_mandate(&self, mandate: &NewMandate) -> Result<Mandate> {
        self.post(&["mandates"], mandate).await
    }

    /// Lists the tenant's mandates.
    pub fn mandates(&self) -> Paged<Mandate> {
        self.paged(Ok(&["mandates"]), MAX_LIMIT, None)
    }

    /// Reads one mandate by its id.
    pub async fn mandate(&self, mandate_id: &str) -> Result<Mandate> {
        self.get(&["mandates", mandate_id]).await
    }

    /// Approves a mandate that waits for a person. Needs a person's session.
    pub async fn approve_mandate(&self, mandate_id: &str) -> Result<Mandate> {
        self.post(&["mandates", mandate_id, "approve"], &json!({})).await
    }

    /// Sets a mandate aside, and stops whatever has not yet been written under it.
    pub async fn suspend_mandate(&self, mandate_id: &str) -> Result<Mandate> {
        self.post(&["mandates", mandate_id, "suspend"], &json!({})).await
    }

    /// Puts a suspended mandate back in force.
    pub async fn reactivate_mandate(&self, mandate_id: &str) -> Result<Mandate> {
        self.post(&["mandates", mandate_id, "reactivate"], &json!({})).await
    }

    /// Ends a mandate for good.
    pub async fn revoke_mandate(&self, mandate_id: &str) -> Result<Mandate> {
        self.post(&["mandates", mandate_id, "revoke"], &json!({})).await
    }

    /// Revokes every active and suspended mandate of the tenant for good, and ends every waiting
    /// approval. The hosted service keeps this for its own staff.
    pub async fn kill_switch(&self, reason: &str) -> Result<KillSwitchReport> {
        self.post(&["tenants", self.tenant_id()?, "kill-switch"], &json!({ "reason": reason }))
            .await
    }
}
