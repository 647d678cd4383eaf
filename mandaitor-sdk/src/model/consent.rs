//! Consent requests, which are the API's questions to a person. Mandaitor raises one when an
//! execution needs approval, and an application can raise its own.

use serde_json::{Number, Value};

use super::wire::{wire_enum, wire_object};
use super::{AgentRef, RecordRef, Time};

wire_object! {
    /// A request for a person's decision. If `execution` is set, it is an execution's approval.
    Consent
    required {
        /// The consent request's id, which is opaque.
        consent_id: String,
    }
    optional {
        /// The tenant that the request belongs to.
        tenant_id: String,
        /// The mandate that the request was raised under.
        mandate_id: String,
        /// The agent that the request concerns.
        agent_id: String,
        /// The subject id of the only person who can decide the request.
        approver_subject_id: String,
        /// The tool call that needs the consent.
        tool_call: ToolCall,
        /// Why consent is needed.
        reason: String,
        /// The amount of money, for display. An execution's exact amount is in `execution.facts`.
        amount: Amount,
        /// The currency of `amount`.
        currency: String,
        /// How urgent the request is.
        urgency: Urgency,
        /// How far the agent has drifted from its usual behaviour.
        drift_score: f64,
        /// Whether the request is pending, and otherwise how it ended.
        status: ConsentStatus,
        /// What is being approved, if this is an execution's approval.
        execution: ApprovalCard,
        /// Whether the approver was notified by email.
        notification: Notification,
        /// The subject id of the person or policy engine that decided.
        decided_by: String,
        /// When the request was decided.
        decided_at: Time,
        /// The comment that came with the decision.
        comment: String,
        /// When the request was raised.
        created_at: Time,
        /// When the request expires if nobody decides it.
        expires_at: Time,
    }
}

/// An amount without a currency, kept as the JSON number that was sent.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = f64))]
pub struct Amount(pub Number);

impl Amount {
    /// Returns whether the amount is below zero.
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
    /// The details of an execution that its approver must see.
    ApprovalCard
    optional {
        /// The id of the execution that waits for this approval.
        execution_id: String,
        /// The digest to send with an approval, which ties the decision to these details.
        approval_digest: String,
        /// The agent that asked for the execution.
        agent: AgentRef,
        /// The purpose that the agent gave. Nobody has checked it.
        purpose: String,
        /// The record that would be changed, at the version that Mandaitor read.
        record: RecordRef,
        /// The facts that Mandaitor read from the record, such as `plant` and `amount`.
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
    /// The status of a consent request.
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
    /// How urgent a consent request is.
    Urgency {
        Low = "LOW",
        Medium = "MEDIUM",
        High = "HIGH",
        Critical = "CRITICAL",
    }
}

wire_object! {
    /// Whether and when an approver was notified of a consent request.
    Notification
    optional {
        /// Whether the email went out: `SENT` or `NOT_SENT`.
        status: String,
        /// How the approver was notified, which is always `email`.
        channel: String,
        /// Why no email was sent: `NO_ADDRESS`, `RATE_LIMITED` or `DECIDED_BY_POLICY`.
        reason: String,
        /// When the email was sent or skipped.
        at: Time,
    }
}

wire_object! {
    /// A consent request for an application to raise.
    NewConsent
    required {
        /// The mandate to raise the request under. Its principal decides.
        mandate_id: String,
        /// The tool call that needs the consent.
        tool_call: ToolCall,
    }
    optional {
        /// The agent that the request concerns.
        agent_id: String,
        /// Why consent is needed.
        reason: String,
        /// The amount of money at stake.
        amount: Amount,
        /// The currency of `amount`.
        currency: String,
        /// How urgent the request is.
        urgency: Urgency,
        /// How far the agent has drifted from its usual behaviour.
        drift_score: f64,
        /// How many seconds the request waits for a decision. The default is an hour.
        ttl_seconds: u32,
    }
}

impl NewConsent {
    /// Creates a request that asks the mandate's principal to consent to `tool_call`.
    ///
    /// Set any other fields that you need, and pass it to
    /// [`raise_consent`](crate::TenantClient::raise_consent).
    pub fn new(mandate_id: impl Into<String>, tool_call: ToolCall) -> Self {
        Self { mandate_id: mandate_id.into(), tool_call, ..Self::default() }
    }
}

impl ToolCall {
    /// Creates a call of the named tool with these arguments.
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
