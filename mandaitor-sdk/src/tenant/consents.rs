//! The tenant client's methods for consent requests, and for the policies that decide some of them
//! automatically.

use reqwest::Method;
use serde_json::{Map, Value, json};

use super::TenantClient;
use crate::Result;
use crate::model::{
    Consent, ConsentChoice, ConsentPolicy, ConsentStatus, Limited, NewConsent, PolicyRules,
};

impl TenantClient {
    /// Lists the consent requests that wait for the calling person's decision, newest first.
    ///
    /// Show each as a [`Card`](crate::text::Card). Then call [`decide`](Self::decide) for an
    /// execution's approval, or [`resolve_consent`](Self::resolve_consent) for any other request.
    pub async fn pending_consents(&self) -> Result<Limited<Consent>> {
        self.get_limited(&["consents", "pending"], None).await
    }

    /// Reads one consent request by its id.
    pub async fn consent(&self, consent_id: &str) -> Result<Consent> {
        self.get(&["consents", consent_id]).await
    }

    /// Lists the consent requests under a mandate, newest first. If `status` is given, it lists
    /// only those with that status.
    pub async fn consent_history(
        &self,
        mandate_id: &str,
        status: Option<ConsentStatus>,
    ) -> Result<Limited<Consent>> {
        let filter = status.as_ref().map(|status| ("status", status.as_str()));
        self.get_limited(&["mandates", mandate_id, "consents"], filter).await
    }

    /// Raises a consent request, which asks a mandate's principal for a decision. Needs
    /// `mandates:write`.
    pub async fn raise_consent(&self, consent: &NewConsent) -> Result<Consent> {
        let response = self.post(&["consents"], consent).await?;
        let read_back = async {
            let mut raised = self.consent_history(&consent.mandate_id, None).await.ok()?.items;
            raised.retain(|found| found.tool_call.as_ref() == Some(&consent.tool_call));
            response.find_created(raised, |found| (&found.consent_id, found.created_at.as_ref()))
        };
        response.json_or_read_back(read_back).await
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
        let shows_change = |consent: &Consent| consent.status.as_ref() == Some(&status);
        let read_back = async { self.consent(consent_id).await.ok().filter(shows_change) };
        response.json_or_read_back(read_back).await
    }
}

/// Consent policies. Reading them needs the scope `tenant:read`, and changing them needs
/// `tenant:write`.
impl TenantClient {
    /// Lists the tenant's consent policies.
    pub async fn consent_policies(&self) -> Result<Limited<ConsentPolicy>> {
        self.get_limited(&["consent-policies"], None).await
    }

    /// Reads one consent policy by its id.
    pub async fn consent_policy(&self, policy_id: &str) -> Result<ConsentPolicy> {
        self.get(&["consent-policies", policy_id]).await
    }

    /// Creates a consent policy. `rules` must have a `name` and an `action`.
    pub async fn create_consent_policy(&self, rules: &PolicyRules) -> Result<ConsentPolicy> {
        let response = self.post(&["consent-policies"], &fields_of(rules)).await?;
        let read_back = async {
            let mut candidates = self.consent_policies().await.ok()?.items;
            candidates.retain(|policy| has_rules(policy, rules));
            // A policy has no documented creation time, and any with the same rules is equivalent.
            response.find_only_or_created(candidates, |policy| &policy.policy_id)
        };
        response.json_or_read_back(read_back).await
    }

    /// Updates a consent policy. Only the fields that are set in `changes` are changed.
    pub async fn update_consent_policy(
        &self,
        policy_id: &str,
        changes: &PolicyRules,
    ) -> Result<ConsentPolicy> {
        let path = ["consent-policies", policy_id];
        let response = self.send_json(Method::PUT, &path, &fields_of(changes)).await?;
        let shows_change = |policy: &ConsentPolicy| has_rules(policy, changes);
        let read_back = async { self.consent_policy(policy_id).await.ok().filter(shows_change) };
        response.json_or_read_back(read_back).await
    }

    /// Removes a consent policy.
    pub async fn delete_consent_policy(&self, policy_id: &str) -> Result<()> {
        let call = self.transport.call(Method::DELETE, &["consent-policies", policy_id])?;
        self.send(&call).await?;
        Ok(())
    }
}

/// Returns whether the policy has the same value for each field that is set in `rules`.
fn has_rules(policy: &ConsentPolicy, rules: &PolicyRules) -> bool {
    let actual = json!(policy.rules);
    fields_of(rules).iter().all(|(field, value)| actual[field] == *value)
}

/// Returns the fields to send. A field that was read as `null` stays in `extra`, so a value that
/// the caller has set since must replace it.
fn fields_of(rules: &PolicyRules) -> Map<String, Value> {
    let mut typed = rules.clone();
    let mut fields = std::mem::take(&mut typed.extra);
    if let Value::Object(set) = json!(typed) {
        fields.extend(set);
    }
    fields
}
