use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Amount;
use super::wire::{wire_enum, wire_object};

/// A rule that settles some consent requests without a person. It never settles an execution's.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct ConsentPolicy {
    /// The policy's id, which is opaque.
    pub policy_id: String,
    /// What it matches and does.
    #[serde(flatten)]
    pub rules: PolicyRules,
}

wire_object! {
    /// The fields of a consent policy. A new one needs `name` and `action`; an update changes
    /// those that are set.
    PolicyRules
    optional {
        /// Named in the comment of each decision that it makes.
        name: String,
        /// What the policy is for, in its author's words.
        description: String,
        /// What it does to a request that it matches.
        action: PolicyAction,
        /// Whether the policy is applied. It is unless this is `false`.
        enabled: bool,
        /// The lowest is tried first; 100 unless set.
        priority: i32,
        /// The request's agent must be one of these.
        trusted_agent_ids: Vec<String>,
        /// The tool must match one of these, where `*` is any run and `?` any character.
        trusted_tool_patterns: Vec<String>,
        /// The request's drift score must not be above this.
        max_drift_score: f64,
        /// The request must carry an amount at or below this.
        max_auto_amount: Amount,
        /// The request's amount must be in this currency.
        max_auto_currency: String,
        /// Each of these must hold.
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
    /// Holds when the request's `field` stands in this relation to `value`.
    pub fn new(field: ConditionField, operator: Operator, value: impl Into<Value>) -> Self {
        Self { field, operator, value: value.into() }
    }
}

wire_enum! {
    /// The field that a condition reads.
    ConditionField {
        ToolName = "tool_name",
        AgentId = "agent_id",
        DriftScore = "drift_score",
        Amount = "amount",
        Urgency = "urgency",
    }
}

wire_enum! {
    /// How a condition compares.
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
