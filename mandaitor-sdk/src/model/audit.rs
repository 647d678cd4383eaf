//! The events of the audit trail, and authorization checks. A check makes no execution: Mandaitor
//! only answers it and records an event.

use serde_json::Value;

use super::wire::wire_object;
use super::{DecisionOutcome, Mandate, Subject, Time};

wire_object! {
    /// One entry of a tenant's hash-chained audit trail.
    Event
    required {
        /// The event's id, which is opaque.
        event_id: String,
    }
    optional {
        /// The tenant whose audit trail contains the event.
        tenant_id: String,
        /// The mandate that the event concerns. The mock sends an empty string if there is none.
        mandate_id: String,
        /// What happened, such as `MANDATE_CREATED`.
        event_type: String,
        /// The person, agent or system that caused the event.
        actor: Subject,
        /// The details, whose shape depends on `event_type`.
        payload: Value,
        /// The hash of the previous event. The mock sends an empty string for a tenant's first
        /// event.
        previous_hash: String,
        /// This event's hash, which the next event repeats as `previous_hash`.
        event_hash: String,
        /// The algorithm of `event_hash`.
        hash_algorithm: String,
        /// The algorithm of the event's signature, where it has one.
        signing_algorithm: String,
        /// When the event was recorded.
        timestamp: Time,
    }
}

wire_object! {
    /// One mandate with its events and signed tokens, as the API exports them.
    EvidencePack
    optional {
        /// The mandate that the pack is about.
        mandate: Mandate,
        /// The mandate's events, oldest first.
        events: Vec<Event>,
        /// The mandate's Proofs-of-Mandate and receipts, as compact tokens.
        proof_tokens: Vec<String>,
    }
}

wire_object! {
    /// An authorization check: may a delegate perform this action on this resource?
    ///
    /// Mandaitor only answers. The delegate then acts with its own credentials.
    Question
    required {
        /// The business action, such as `procurement.requisition.release`.
        action: String,
        /// The resource that the action would be performed on.
        resource: String,
    }
    optional {
        /// The subject id of whoever would act. An agent that asks in its own session leaves this
        /// out.
        delegate_subject_id: String,
        /// Facts that the caller supplies, such as `amount`.
        context: Value,
    }
}

wire_object! {
    /// The answer to a [`Question`].
    Authorization
    optional {
        /// The decision, which is `ALLOW` or `DENY`.
        decision: DecisionOutcome,
        /// The id of the decision's event on the audit trail.
        event_id: String,
        /// The mandate that the decision is based on.
        mandate_id: String,
        /// The reasons why the action is not allowed.
        reason_codes: Vec<String>,
        /// The constraints that are not met yet, if the reason is `ESCALATION_REQUIRED`.
        constraints_remaining: Value,
        /// The signed decision, if one was requested. It may say `DENY`.
        proof_of_mandate: ProofOfMandate,
    }
}

impl Authorization {
    /// Returns whether the decision is `ALLOW`. Check this even if there is a proof, because a
    /// denial can be signed too.
    pub fn is_allowed(&self) -> bool {
        self.decision == Some(DecisionOutcome::Allow)
    }
}

wire_object! {
    /// Mandaitor's signed statement of a decision, which may be a denial.
    ProofOfMandate
    optional {
        /// The proof as an SD-JWT in compact form.
        compact: String,
    }
}
