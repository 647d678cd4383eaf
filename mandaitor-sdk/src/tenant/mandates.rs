use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::client::MAX_LIMIT;
use super::{Paged, TenantClient};
use crate::Result;
use crate::model::{KillSwitchReport, Mandate, MandateStatus, NewMandate};

/// Reading mandates needs `mandates:read`, and changing them `mandates:write`. A client and its clones
/// keep to the published limits of 5 creations and 10 changes a second, and wait if they must.
impl TenantClient {
    /// Creates a mandate. It is created even if it can back no execution; see [`Mandate::flaws`].
    pub async fn create_mandate(&self, mandate: &NewMandate) -> Result<Mandate> {
        let creation = self.post(&["mandates"], mandate);
        let response = self.mandate_creations.run(self.transport.clock(), creation).await?;
        let read_back = async {
            let mut mandates = self.mandates().all().await.ok()?;
            mandates.retain(|found| {
                found.is_delegated_to(&mandate.delegate.subject_id)
                    && Some(found.resources()) == mandate.scope.resources.as_deref()
                    && (mandate.constraints.is_none() || found.constraints == mandate.constraints)
            });
            response.new_among(mandates, |found| (&found.mandate_id, found.created_at.as_ref()))
        };
        response.json_or(read_back).await
    }

    /// Lists the tenant's mandates.
    pub fn mandates(&self) -> Paged<Mandate> {
        self.paged(Ok(&["mandates"]), MAX_LIMIT, None)
    }

    pub(crate) fn raw_mandates(&self) -> Paged<Box<RawValue>> {
        self.paged(Ok(&["mandates"]), MAX_LIMIT, None)
    }

    /// Reads one mandate by its id.
    pub async fn mandate(&self, mandate_id: &str) -> Result<Mandate> {
        self.get(&["mandates", mandate_id]).await
    }

    /// Approves a mandate that waits for a person. Needs a person's session.
    pub async fn approve_mandate(&self, mandate_id: &str) -> Result<Mandate> {
        self.change_mandate(mandate_id, "approve", json!({}), MandateStatus::Active).await
    }

    /// Sets a mandate aside, and stops whatever has not yet been written under it.
    pub async fn suspend_mandate(&self, mandate_id: &str) -> Result<Mandate> {
        self.change_mandate(mandate_id, "suspend", json!({}), MandateStatus::Suspended).await
    }

    /// Puts a suspended mandate back in force.
    pub async fn reactivate_mandate(&self, mandate_id: &str) -> Result<Mandate> {
        self.change_mandate(mandate_id, "reactivate", json!({}), MandateStatus::Active).await
    }

    /// Ends a mandate for good.
    pub async fn revoke_mandate(&self, mandate_id: &str) -> Result<Mandate> {
        self.change_mandate(mandate_id, "revoke", json!({}), MandateStatus::Revoked).await
    }

    /// [`suspend_mandate`](Self::suspend_mandate), with a reason for the audit trail.
    pub async fn suspend_mandate_with_reason(
        &self,
        mandate_id: &str,
        reason: &str,
    ) -> Result<Mandate> {
        self.change_mandate(
            mandate_id,
            "suspend",
            json!({ "reason": reason }),
            MandateStatus::Suspended,
        )
        .await
    }

    /// [`revoke_mandate`](Self::revoke_mandate), with a reason for the audit trail.
    pub async fn revoke_mandate_with_reason(
        &self,
        mandate_id: &str,
        reason: &str,
    ) -> Result<Mandate> {
        self.change_mandate(
            mandate_id,
            "revoke",
            json!({ "reason": reason }),
            MandateStatus::Revoked,
        )
        .await
    }

    /// Revokes every active and suspended mandate of the tenant for good, and ends every waiting
    /// approval. The hosted service keeps this for its own staff; where it is refused, revoke each
    /// of [`mandates`](Self::mandates) yourself.
    pub async fn kill_switch(&self, reason: &str) -> Result<KillSwitchReport> {
        let path = ["tenants", self.tenant_id()?, "kill-switch"];
        let response = self.post(&path, &json!({ "reason": reason })).await?;
        let read_back = async {
            use MandateStatus::{Expired, PendingApproval, Revoked};
            let is_stopped =
                |it: &Mandate| matches!(it.status, Some(Revoked | Expired | PendingApproval));
            let mandates = self.mandates().all().await.ok()?;
            mandates.iter().all(is_stopped).then(KillSwitchReport::default)
        };
        response.json_or(read_back).await
    }

    async fn change_mandate(
        &self,
        mandate_id: &str,
        action: &str,
        body: Value,
        to: MandateStatus,
    ) -> Result<Mandate> {
        let path = ["mandates", mandate_id, action];
        let change = self.post(&path, &body);
        let response = self.mandate_changes.run(self.transport.clock(), change).await?;
        let shows_change = |mandate: &Mandate| mandate.status.as_ref() == Some(&to);
        response.json_or(async { self.mandate(mandate_id).await.ok().filter(shows_change) }).await
    }
}
