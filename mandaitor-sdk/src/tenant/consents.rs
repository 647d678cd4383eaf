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
        let response = self.post(&["consents"], consent).await?;
        let read_back = async {
            let mut raised = self.consent_history(&consent.mandate_id, None).await.ok()?.items;
            raised.retain(|found| found.tool_call.as_ref() == Some(&consent.tool_call));
            response.new_among(raised, |found| (&found.consent_id, found.created_at.as_ref()))
        };
        response.json_or(read_back).await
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
        let response = self.post(&["consents", consent_id, "resolve"], &body).await?;
        let status = match decision {
            ConsentChoice::Approved => ConsentStatus::Approved,
            ConsentChoice::Rejected => ConsentStatus::Rejected,
        };
        let shows_it = |consent: &Consent| consent.status.as_ref() == Some(&status);
        response.json_or(async { self.consent(consent_id).await.ok().filter(shows_it) }).await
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
        let response = self.post(&["consent-policies"], rules).await?;
        let read_back = async {
            let mut alike = self.consent_policies().await.ok()?.items;
            alike.retain(|policy| has_rules(policy, rules));
            // A policy has no documented time, and is nothing but its rules.
            response.sole_or_new(alike, |policy| &policy.policy_id)
        };
        response.json_or(read_back).await
    }

    /// Changes the fields that `changes` sets.
    pub async fn update_consent_policy(
        &self,
        policy_id: &str,
        changes: &PolicyRules,
    ) -> Result<ConsentPolicy> {
        let response = self.change(Method::PUT, &["consent-policies", policy_id], changes).await?;
        let shows_it = |policy: &ConsentPolicy| has_rules(policy, changes);
        response.json_or(async { self.consent_policy(policy_id).await.ok().filter(shows_it) }).await
    }

    /// Removes a consent policy.
    pub async fn delete_consent_policy(&self, policy_id: &str) -> Result<()> {
        let call = self.transport.call(Method::DELETE, &["consent-policies", policy_id])?;
        self.send(&call).await.map(drop)
    }
}

/// Whether the policy has each field that `rules` sets.
fn has_rules(policy: &ConsentPolicy, rules: &PolicyRules) -> bool {
    let held = json!(policy.rules);
    json!(rules).as_object().into_iter().flatten().all(|(field, value)| held[field] == *value)
}
