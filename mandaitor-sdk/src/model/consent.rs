use serde_json::{Number, Value};

use super::wire::{wire_enum, wire_object};
use super::{AgentRef, RecordRef, Time};

wire_object! {
    /// A request for a person's decision.
    Consent
    required {
        /// The consent request's id, which is opaque.
        consent_id: String,
    }
    optional {
        /// The tenant in which it was raised.
        tenant_id: String,
        /// The mandate that it was raised under.
        mandate_id: String,
        /// The agent that it concerns.
        agent_id: String,
        /// The only person who can decide it.
        approver_subject_id: String,
        /// The tool call that needs the consent.
        tool_call: ToolCall,
        /// Why it was raised.
        reason: String,
        /// The stakes, for display. An execution's exact amount is among its facts.
        amount: Amount,
        /// The currency of `amount`.
        currency: String,
        /// How pressing it is.
        urgency: Urgency,
        /// How far the agent has drifted from its usual behaviour.
        drift_score: f64,
        /// Whether it still waits, and otherwise how it ended.
        status: ConsentStatus,
        /// What is being approved, if this is an execution's approval.
        execution: ApprovalCard,
        /// How the approver's email went.
        notification: Notification,
        /// The subject id of the person or policy engine that decided.
        decided_by: String,
        /// When it was decided.
        decided_at: Time,
        /// The comment that came with the decision.
        comment: String,
        /// When it was raised.
        created_at: Time,
        /// When it expires, unless it is decided before.
        expires_at: Time,
    }
}

/// A JSON number, kept as it was sent.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = f64))]
pub struct Amount(pub Number);

impl Amount {
    /// Whether it is below zero.
    pub fn is_negative(&self) -> bool {
        self.0.as_f64() < Some(0.0)
    }
}

wire_object! {
    /// A tool and its arguments.
    ToolCall
    optional {
        /// The name of the tool.
        tool_name: String,
        /// The arguments that the tool would be called with.
        arguments: Value,
    }
}

wire_object! {
    /// What an approver of an execution is shown.
    ApprovalCard
    optional {
        /// The id of the execution that waits for this approval.
        execution_id: String,
        /// The digest to send back.
        approval_digest: String,
        /// The agent that asked for the execution.
        agent: AgentRef,
        /// The agent's own, unchecked words.
        purpose: String,
        /// The record at the version read.
        record: RecordRef,
        /// What was read from the record, such as `plant` and `amount`.
        facts: Value,
        /// The resource that the mandate covers.
        resource: String,
        /// Why approval is needed.
        reason: String,
        /// Whether the approver must have signed in with MFA.
        mfa_required: bool,
    }
}

wire_enum! {
    /// Where a consent request stands.
    ConsentStatus {
        Pending = "PENDING",
        Approved = "APPROVED",
        Rejected = "REJECTED",
        Expired = "EXPIRED",
        AutoApproved = "AUTO_APPROVED",
        Superseded = "SUPERSEDED",
    }
}

wire_enum! {
    /// How pressing a consent request is.
    Urgency {
        Low = "LOW",
        Medium = "MEDIUM",
        High = "HIGH",
        Critical = "CRITICAL",
    }
}

wire_object! {
    /// How the email to an approver went.
    Notification
    optional {
        /// Whether the email went out: `SENT` or `NOT_SENT`.
        status: String,
        /// How the approver was notified, which is always `email`.
        channel: String,
        /// With `NOT_SENT`: `NO_ADDRESS`, `RATE_LIMITED` or `DECIDED_BY_POLICY`.
        reason: String,
        /// When the email was sent, or passed over.
        at: Time,
    }
}

wire_object! {
    /// A consent request for an application to raise.
    NewConsent
    required {
        /// The mandate, whose principal decides.
        mandate_id: String,
        /// The tool call that needs the consent.
        tool_call: ToolCall,
    }
    optional {
        /// The agent that it concerns.
        agent_id: String,
        /// Why it is raised.
        reason: String,
        /// The amount of money at stake.
        amount: Amount,
        /// The currency of `amount`.
        currency: String,
        /// How pressing it is.
        urgency: Urgency,
        /// How far the agent has drifted from its usual behaviour.
        drift_score: f64,
        /// How long it waits; an hour if unset.
        ttl_seconds: u32,
    }
}

impl NewConsent {
    /// A request to the mandate's principal for this call. Set the other fields as you need them.
    pub fn new(mandate_id: impl Into<String>, tool_call: ToolCall) -> Self {
        Self { mandate_id: mandate_id.into(), tool_call, ..Self::default() }
    }
}

impl ToolCall {
    /// A call of the tool with these arguments.
    pub fn new(tool_name: impl Into<String>, arguments: Value) -> Self {
        Self { tool_name: Some(tool_name.into()), arguments: Some(arguments), ..Self::default() }
    }
}

/// A person's answer to a consent request that is not an execution's approval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "UPPERCASE")]
pub enum ConsentChoice {
    /// The action may go ahead.
    Approved,
    /// The action must not go ahead.
    Rejected,
}
