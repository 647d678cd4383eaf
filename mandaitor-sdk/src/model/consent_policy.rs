//! Consent policies, which are a tenant's rules for deciding some consent requests automatically.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Amount;
use super::wire::{wire_enum, wire_object};

/// A rule that decides some consent requests without a person. It never decides an execution's
/// approval.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ConsentPolicy {
    /// The policy's id, which is opaque.
    pub policy_id: String,
    /// Which requests the policy matches, and what it does with them.
    #[serde(flatten)]
    pub rules: PolicyRules,
}

wire_object! {
    /// The editable fields of a consent policy. A new policy needs `name` and `action`. An update
    /// changes only the fields that are set.
    PolicyRules
    optional {
        /// The policy's name, which appears in the comment of each decision that it makes.
        name: String,
        /// What the policy is for, in its author's words.
        description: String,
        /// What the policy does with a request that it matches.
        action: PolicyAction,
        /// Whether the policy is applied. The default is `true`.
        enabled: bool,
        /// The order in which policies are tried, lowest first. The default is 100.
        priority: i32,
        /// The request's agent must be one of these.
        trusted_agent_ids: Vec<String>,
        /// The tool's name must match one of these patterns, where `*` is any text and `?` is any
        /// one character.
        trusted_tool_patterns: Vec<String>,
        /// The request's drift score must not be above this.
        max_drift_score: f64,
        /// The request must carry an amount at or below this.
        max_auto_amount: Amount,
        /// The request's amount must be in this currency.
        max_auto_currency: String,
        /// Further conditions, all of which the request must meet.
        conditions: Vec<Condition>,
    }
}

wire_enum! {
    /// What a consent policy does.
    PolicyAction {
        AutoApprove = "AUTO_APPROVE",
        AutoReject = "AUTO_REJECT",
        RequireApproval = "REQUIRE_APPROVAL",
    }
}

/// A comparison of one field of a consent request with a value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Condition {
    /// The field of the consent request to compare.
    pub field: ConditionField,
    /// The comparison to make.
    pub operator: Operator,
    /// The value to compare the field with.
    pub value: Value,
}

impl Condition {
    /// Creates a condition that compares the request's `field` with `value`, using `operator`.
    pub fn new(field: ConditionField, operator: Operator, value: impl Into<Value>) -> Self {
        Self { field, operator, value: value.into() }
    }
}

wire_enum! {
    /// The field of a consent request that a condition tests.
    ConditionField {
        ToolName = "tool_name",
        AgentId = "agent_id",
        DriftScore = "drift_score",
        Amount = "amount",
        Urgency = "urgency",
    }
}

wire_enum! {
    /// The comparison that a condition makes.
    Operator {
        Eq = "eq",
        Neq = "neq",
        Lt = "lt",
        Lte = "lte",
        Gt = "gt",
        Gte = "gte",
        Matches = "matches",
        In = "in",
    }
}
