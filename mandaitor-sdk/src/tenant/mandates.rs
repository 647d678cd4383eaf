//! The tenant client's methods for creating mandates and changing their status, including the kill
//! switch.

use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::client::MAX_PAGE_SIZE;
use super::{Paged, TenantClient};
use crate::Result;
use crate::model::{KillSwitchReport, Mandate, MandateStatus, NewMandate};

/// Mandates. Reading them needs the scope `mandates:read`, and changing them needs
/// `mandates:write`.
///
/// A client and its clones keep to the published limits of 5 creations and 10 changes a second, and
/// wait when necessary.
impl TenantClient {
    /// Creates a mandate. Next, [bind](Self::bind_agent) its agent to it.
    ///
    /// The API accepts even a mandate that can allow no execution, so check the result with
    /// [`Mandate::flaws`].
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
            response.find_created(mandates, |found| (&found.mandate_id, found.created_at.as_ref()))
        };
        response.json_or_read_back(read_back).await
    }

    /// Lists the tenant's mandates.
    pub fn mandates(&self) -> Paged<Mandate> {
        self.paged(Ok(&["mandates"]), MAX_PAGE_SIZE, None)
    }

    pub(crate) fn raw_mandates(&self) -> Paged<Box<RawValue>> {
        self.paged(Ok(&["mandates"]), MAX_PAGE_SIZE, None)
    }

    /// Reads one mandate by its id.
    pub async fn mandate(&self, mandate_id: &str) -> Result<Mandate> {
        self.get(&["mandates", mandate_id]).await
    }

    /// Approves a mandate that is `PENDING_APPROVAL`, which makes it active. Needs a person's
    /// token.
    pub async fn approve_mandate(&self, mandate_id: &str) -> Result<Mandate> {
        self.change_mandate(mandate_id, "approve", json!({}), MandateStatus::Active).await
    }

    /// Suspends a mandate, and stops the executions under it that have not written yet.
    /// [`reactivate_mandate`](Self::reactivate_mandate) puts it back in force.
    pub async fn suspend_mandate(&self, mandate_id: &str) -> Result<Mandate> {
        self.change_mandate(mandate_id, "suspend", json!({}), MandateStatus::Suspended).await
    }

    /// Puts a suspended mandate back in force.
    pub async fn reactivate_mandate(&self, mandate_id: &str) -> Result<Mandate> {
        self.change_mandate(mandate_id, "reactivate", json!({}), MandateStatus::Active).await
    }

    /// Revokes a mandate. Unlike a suspension, this cannot be undone.
    pub async fn revoke_mandate(&self, mandate_id: &str) -> Result<Mandate> {
        self.change_mandate(mandate_id, "revoke", json!({}), MandateStatus::Revoked).await
    }

    /// Like [`suspend_mandate`](Self::suspend_mandate), but records a reason on the audit trail.
    pub async fn suspend_mandate_with_reason(
        &self,
        mandate_id: &str,
        reason: &str,
    ) -> Result<Mandate> {
        let body = json!({ "reason": reason });
        self.change_mandate(mandate_id, "suspend", body, MandateStatus::Suspended).await
    }

    /// Like [`revoke_mandate`](Self::revoke_mandate), but records a reason on the audit trail.
    pub async fn revoke_mandate_with_reason(
        &self,
        mandate_id: &str,
        reason: &str,
    ) -> Result<Mandate> {
        let body = json!({ "reason": reason });
        self.change_mandate(mandate_id, "revoke", body, MandateStatus::Revoked).await
    }

    /// Revokes every active and suspended mandate of the tenant, and ends every pending approval.
    /// This cannot be undone.
    ///
    /// The hosted service reserves this call for its own staff. If it is refused, list the
    /// [`mandates`](Self::mandates) and revoke each yourself.
    pub async fn kill_switch(&self, reason: &str) -> Result<KillSwitchReport> {
        let path = ["tenants", self.tenant_id()?, "kill-switch"];
        let response = self.post(&path, &json!({ "reason": reason })).await?;
        let read_back = async {
            use MandateStatus::{Expired, PendingApproval, Revoked};
            let is_stopped = |mandate: &Mandate| {
                matches!(mandate.status, Some(Revoked | Expired | PendingApproval))
            };
            let mandates = self.mandates().all().await.ok()?;
            mandates.iter().all(is_stopped).then(KillSwitchReport::default)
        };
        response.json_or_read_back(read_back).await
    }

    /// Posts `action` for a mandate. If the response cannot be parsed, the mandate is read again
    /// and must have `new_status`.
    async fn change_mandate(
        &self,
        mandate_id: &str,
        action: &str,
        body: Value,
        new_status: MandateStatus,
    ) -> Result<Mandate> {
        let path = ["mandates", mandate_id, action];
        let change = self.post(&path, &body);
        let response = self.mandate_changes.run(self.transport.clock(), change).await?;
        let shows_change = |mandate: &Mandate| mandate.status.as_ref() == Some(&new_status);
        let read_back = async { self.mandate(mandate_id).await.ok().filter(shows_change) };
        response.json_or_read_back(read_back).await
    }
}
