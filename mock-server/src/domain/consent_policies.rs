//! Consent policies, which approve or reject an application's consent request without a person.
//! They never decide an execution's approval.

use std::cmp::Ordering;

use mandaitor_sdk::model::{
    Amount, Condition, ConditionField, Consent, ConsentPolicy, Operator, PolicyAction, PolicyRules,
    Urgency,
};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::caller::{Allowed, TenantWrite};
use super::refusal::Problems;
use super::{Refusal, Result, Tenant, new_id};

const MAX_LIST_ITEMS: usize = 100;
const MAX_PATTERN_BYTES: usize = 256;

impl Tenant {
    /// Returns the policies in the order in which they are tried: lowest priority number first, and
    /// then oldest first.
    pub fn consent_policies(&self) -> Vec<&ConsentPolicy> {
        let mut policies: Vec<_> = self.data.consent_policies.iter().collect();
        policies.sort_by_key(|policy| policy.rules.priority);
        policies
    }

    pub fn consent_policy(&self, policy_id: &str) -> Result<&ConsentPolicy> {
        self.data
            .consent_policies
            .get(policy_id)
            .ok_or_else(|| Refusal::not_found("consent policy"))
    }

    pub fn create_consent_policy(
        &mut self,
        by: &Allowed<TenantWrite>,
        rules: PolicyRules,
    ) -> Result<ConsentPolicy> {
        self.save_consent_policy(by, "CONSENT_POLICY_CREATED", new_id("cpl"), rules)
    }

    /// Merges `changes` into a policy. A `null` unsets its field.
    pub fn update_consent_policy(
        &mut self,
        by: &Allowed<TenantWrite>,
        policy_id: &str,
        changes: Map<String, Value>,
    ) -> Result<ConsentPolicy> {
        let mut merged = json!(self.consent_policy(policy_id)?.rules);
        for (name, value) in changes {
            // A client may send a policy back as it read it, with its own id in it.
            let is_own_id = name == "policy_id" && value == policy_id;
            if !is_own_id {
                merged[name] = value;
            }
        }
        let rules = PolicyRules::deserialize(merged)
            .map_err(|error| Refusal::bad_request(error.to_string()))?;
        self.save_consent_policy(by, "CONSENT_POLICY_UPDATED", policy_id.to_owned(), rules)
    }

    pub fn delete_consent_policy(
        &mut self,
        by: &Allowed<TenantWrite>,
        policy_id: &str,
    ) -> Result<()> {
        self.consent_policy(policy_id)?;
        self.data.consent_policies.remove(policy_id);
        self.record_event(
            "CONSENT_POLICY_DELETED",
            None,
            by.subject(),
            json!({ "policy_id": policy_id }),
        );
        Ok(())
    }

    /// Returns the rules of the first enabled policy that matches the request.
    pub(super) fn matching_policy(&self, consent: &Consent) -> Option<&PolicyRules> {
        let rules = self.consent_policies().into_iter().map(|policy| &policy.rules);
        rules.filter(|rules| rules.enabled == Some(true)).find(|rules| rules_match(rules, consent))
    }

    fn save_consent_policy(
        &mut self,
        by: &Allowed<TenantWrite>,
        event: &str,
        policy_id: String,
        mut rules: PolicyRules,
    ) -> Result<ConsentPolicy> {
        check_rules(&rules)?;
        rules.extra.clear();
        rules.enabled.get_or_insert(true);
        rules.priority.get_or_insert(100);
        let mut policy = ConsentPolicy::default();
        policy.policy_id = policy_id;
        policy.rules = rules;
        self.record_event(event, None, by.subject(), json!(policy));
        self.data.consent_policies.put(policy.clone());
        Ok(policy)
    }
}

fn check_rules(rules: &PolicyRules) -> Result<()> {
    let mut problems = Problems::default();
    problems.forbid_unknown_keys("", &rules.extra);
    problems.check_length("/name", Some(rules.name.as_deref().unwrap_or_default()), 1..=200);
    let actions = "must be AUTO_APPROVE, AUTO_REJECT or REQUIRE_APPROVAL";
    problems.require(rules.action.as_ref().is_some_and(PolicyAction::is_known), "/action", actions);
    let is_negative = rules.max_auto_amount.as_ref().is_some_and(Amount::is_negative);
    problems.require(!is_negative, "/max_auto_amount", "must not be negative");
    let patterns = rules.trusted_tool_patterns.as_deref().unwrap_or_default();
    let patterns_fit = patterns.len() <= MAX_LIST_ITEMS
        && patterns.iter().all(|pattern| pattern.len() <= MAX_PATTERN_BYTES);
    problems.require(
        patterns_fit,
        "/trusted_tool_patterns",
        "must be at most 100 patterns of at most 256 bytes",
    );
    let conditions = rules.conditions.as_deref().unwrap_or_default();
    problems.require(conditions.len() <= MAX_LIST_ITEMS, "/conditions", "must be at most 100");
    for (index, condition) in conditions.iter().take(MAX_LIST_ITEMS).enumerate() {
        problems.require(
            is_valid_condition(condition),
            &format!("/conditions/{index}"),
            "needs a known field and operator, and a value of that field's type",
        );
    }
    problems.into_result()
}

fn is_valid_condition(condition: &Condition) -> bool {
    let Condition { field, operator, value, .. } = condition;
    let has_field_type = |value: &Value| match field {
        ConditionField::Amount | ConditionField::DriftScore => value.is_number(),
        ConditionField::Urgency => Urgency::KNOWN.iter().any(|known| value == known),
        _ => value.is_string(),
    };
    let is_valid_value = match operator {
        Operator::In => value.as_array().is_some_and(|values| values.iter().all(has_field_type)),
        Operator::Matches => {
            value.as_str().is_some_and(|pattern| pattern.len() <= MAX_PATTERN_BYTES)
        }
        _ => has_field_type(value),
    };
    field.is_known() && operator.is_known() && is_valid_value
}

/// Returns whether the request meets every rule that the policy sets.
///
/// A request without a drift score passes the limit on that score, but a request without an amount
/// fails the rules on the amount and the currency.
fn rules_match(rules: &PolicyRules, consent: &Consent) -> bool {
    let amount = consent.amount.as_ref().and_then(|amount| amount.0.as_f64());
    let tool = tool_name(consent).unwrap_or_default();
    if let Some(trusted) = &rules.trusted_agent_ids
        && !consent.agent_id.as_ref().is_some_and(|id| trusted.contains(id))
    {
        return false;
    }
    if let Some(patterns) = &rules.trusted_tool_patterns
        && !patterns.iter().any(|pattern| glob_matches(pattern, tool))
    {
        return false;
    }
    if let Some(max) = rules.max_drift_score
        && !consent.drift_score.is_none_or(|score| score <= max)
    {
        return false;
    }
    if let Some(max) = &rules.max_auto_amount {
        let is_within_max = amount.is_some() && amount <= max.0.as_f64();
        if !is_within_max {
            return false;
        }
    }
    if let Some(currency) = &rules.max_auto_currency
        && (amount.is_none() || consent.currency.as_ref() != Some(currency))
    {
        return false;
    }
    rules.conditions.iter().flatten().all(|condition| condition_matches(condition, consent))
}

/// Returns whether the request meets a condition. A condition on a field that the request lacks is
/// never met, whatever its operator.
fn condition_matches(condition: &Condition, consent: &Consent) -> bool {
    let Condition { field, operator, value, .. } = condition;
    let actual = match field {
        ConditionField::ToolName => json!(tool_name(consent)),
        ConditionField::AgentId => json!(consent.agent_id),
        ConditionField::DriftScore => json!(consent.drift_score),
        ConditionField::Amount => json!(consent.amount),
        ConditionField::Urgency => json!(consent.urgency),
        _ => Value::Null,
    };
    if actual.is_null() {
        return false;
    }
    // Urgencies are ordered by their place in the list of known ones.
    let rank = |value: &Value| match field {
        ConditionField::Urgency => {
            Urgency::KNOWN.iter().position(|known| value == known).map(|at| at as f64)
        }
        _ => value.as_f64(),
    };
    let order = |other: &Value| rank(&actual)?.partial_cmp(&rank(other)?);
    let equals = |other: &Value| actual == *other || order(other) == Some(Ordering::Equal);
    match operator {
        Operator::Eq => equals(value),
        Operator::Neq => !equals(value),
        Operator::Lt => order(value).is_some_and(Ordering::is_lt),
        Operator::Lte => order(value).is_some_and(Ordering::is_le),
        Operator::Gt => order(value).is_some_and(Ordering::is_gt),
        Operator::Gte => order(value).is_some_and(Ordering::is_ge),
        Operator::Matches => match (value.as_str(), actual.as_str()) {
            (Some(pattern), Some(text)) => glob_matches(pattern, text),
            _ => false,
        },
        Operator::In => value.as_array().is_some_and(|values| values.iter().any(equals)),
        _ => false,
    }
}

fn tool_name(consent: &Consent) -> Option<&str> {
    consent.tool_call.as_ref()?.tool_name.as_deref()
}

/// Matches `text` against a pattern in which `*` is any run of characters and `?` is any one.
fn glob_matches(pattern: &str, text: &str) -> bool {
    wildmatch::WildMatch::new(pattern).matches(text)
}
