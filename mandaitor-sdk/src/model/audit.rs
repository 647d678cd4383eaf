//! The audit trail, and the questions that only leave an event on it.

use serde_json::Value;

use super::wire::wire_object;
use super::{DecisionOutcome, Mandate, Subject, Time};

wire_object! {
    /// One entry of a tenant's hash-chained audit trail.
    Event
    required {
        /// An opaque id.
        event_id: String,
    }
    optional {
        /// Its tenant.
        tenant_id: String,
        /// The mandate that it concerns.
        mandate_id: String,
        /// What happened.
        event_type: String,
        /// Who did it.
        actor: Subject,
        /// The particulars.
        payload: Value,
        /// The hash of the event before.
        previous_hash: String,
        /// Its own hash.
        event_hash: String,
        /// When.
        timestamp: Time,
    }
}

wire_object! {
    /// Everything on record about one mandate.
    EvidencePack
    optional {
        /// The mandate.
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
        /// The business action.
        action: String,
        /// The resource.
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
        /// `ALLOW` or `DENY`.
        decision: DecisionOutcome,
        /// Its event on the audit trail.
        event_id: String,
        /// The mandate that decided.
        mandate_id: String,
        /// Why it is not allowed.
        reason_codes: Vec<String>,
        /// The signed proof, where one was asked for.
        proof_of_mandate: ProofOfMandate,
    }
}

wire_object! {
    /// Mandaitor's signed statement of an authorization.
    ProofOfMandate
    optional {
        /// An SD-JWT.
        compact: String,
    }
}
