use reqwest::Method;
use serde_json::json;

use super::TenantClient;
use crate::Result;
use crate::model::{
    Consent, ConsentChoice, ConsentPolicy, ConsentStatus, Limited, NewConsent, PolicyRules,
};

impl TenantClient {
    /// What waits for the calling person's decision, newest first.
    pub async fn pending_consents(&self) -> Result<Limited<Consent>> {
        self.limited(&["consents", "pending"], None).await
    }

    /// Reads one consent request by its id.
    pub async fn consent(&self, consent_id: &str) -> Result<Consent> {
        self.get(&["consents", consent_id]).await
    }

    /// The consent requests under a mandate, newest first.
    pub async fn consent_history(
        &self,
        mandate_id: &str,
        status: Option<ConsentStatus>,
    ) -> Result<Limited<Consent>> {
        let filter = status.as_ref().map(|status| ("status", status.as_str()));
        self.limited(&["mandates", mandate_id, "consents"], filter).await
    }

    /// Raises a consent request. Needs `mandates:write`.
    pub async fn raise_consent(&self, consent: &NewConsent) -> Result<Consent> {
        self.post(&["consents"], consent).await
    }

    /// Decides a consent request, as its approver. For an execution's approval, use
    /// [`decide`](Self::decide).
    pub async fn resolve_consent(
        &self,
        consent_id: &str,
        decision: ConsentChoice,
        comment: Option<&str>,
    ) -> Result<Consent> {
        let mut body = json!({ "decision": decision });
        if let Some(comment) = comment {
            body["comment"] = comment.into();
        }
        self.post(&["consents", consent_id, "resolve"], &body).await
    }
}

/// Reading consent policies needs `tenant:read`, and changing them `tenant:write`.
impl TenantClient {
    /// The tenant's consent policies.
    pub async fn consent_policies(&self) -> Result<Limited<ConsentPolicy>> {
        self.limited(&["consent-policies"], None).await
    }

    /// Reads one consent policy by its id.
    pub async fn consent_policy(&self, policy_id: &str) -> Result<ConsentPolicy> {
        self.get(&["consent-policies", policy_id]).await
    }

    /// Creates a consent policy.
    pub async fn create_consent_policy(&self, rules: &PolicyRules) -> Result<ConsentPolicy> {
        self.post(&["consent-policies"], rules).await
    }

    /// Changes the fields that `changes` sets.
    pub async fn update_consent_policy(
        &self,
        policy_id: &str,
        changes: &PolicyRules,
    ) -> Result<ConsentPolicy> {
        self.change(Method::PUT, &["consent-policies", policy_id], changes).await
    }

    /// Removes a consent policy.
    pub async fn delete_consent_policy(&self, policy_id: &str) -> Result<()> {
        let call = self.transport.call(Method::DELETE, &["consent-policies", policy_id])?;
        self.send(&call).await.map(drop)
    }
}
