//! The audit trail, and the questions that only leave an event on it.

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
        /// The tenant whose audit trail it is on.
        tenant_id: String,
        /// The mandate that it concerns. The mock sends an empty string where there is none.
        mandate_id: String,
        /// What happened, such as `MANDATE_CREATED`.
        event_type: String,
        /// The person, agent or system that caused it.
        actor: Subject,
        /// The details, whose shape depends on `event_type`.
        payload: Value,
        /// The hash of the event before. The mock sends an empty string for a tenant's first.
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
    /// Everything on record about one mandate.
    EvidencePack
    optional {
        /// The mandate that the pack is about.
        mandate: Mandate,
        /// Its events, oldest first.
        events: Vec<Event>,
        /// Its Proofs-of-Mandate and receipts, in compact form.
        proof_tokens: Vec<String>,
    }
}

wire_object! {
    /// "May this be done?", asked by someone who would then act with their own credentials.
    Question
    required {
        /// The business action, such as `procurement.requisition.release`.
        action: String,
        /// The resource that the action would be performed on.
        resource: String,
    }
    optional {
        /// Who would act. An agent that asks under its own session leaves it out.
        delegate_subject_id: String,
        /// Facts that the asker states, such as `amount`.
        context: Value,
    }
}

wire_object! {
    /// The answer to a [`Question`].
    Authorization
    optional {
        /// The decision, which is `ALLOW` or `DENY`.
        decision: DecisionOutcome,
        /// Its event on the audit trail.
        event_id: String,
        /// The mandate that decided.
        mandate_id: String,
        /// Why it is not allowed.
        reason_codes: Vec<String>,
        /// With `ESCALATION_REQUIRED`: the constraints that still stand in the way.
        constraints_remaining: Value,
        /// The signed decision, where one was asked for. It may say `DENY`.
        proof_of_mandate: ProofOfMandate,
    }
}

impl Authorization {
    /// Whether the decision is `ALLOW`. Having a proof does not mean that.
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
