//! Parses one event of the audit trail, and works out what it means for an execution or a mandate.
//!
//! Mandaitor has not published the payloads. So an event of an unknown shape is not an error, and
//! becomes [`EventMeaning::Unreadable`].

use jiff::Timestamp;
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::facts::{
    ApprovalFacts, DecisionFacts, DispatchFacts, RecordSnapshot, record_of, text_of,
};
use super::finding::Finding;
use super::history::ExecutionStep;
use crate::digest::{self, Hash};
use crate::model::{DecisionOutcome, ExecutionState, StateReason, StrictObject, Subject};

/// The prefixes of event types that neither write nor change an execution. They apply only to the
/// types that [`TrailEvent::known_meaning`] does not match by name.
const UNRELATED_TYPE_PREFIXES: [&str; 7] = [
    "AGENT_",
    "CONNECTOR_",
    "CONSENT_",
    "EXECUTION_POLICY_",
    "KILL_SWITCH",
    "MANDATE_",
    "VERIFICATION",
];

/// One event of the audit trail. A field is `None` if it is absent, empty, or not of the expected
/// type.
pub(crate) struct TrailEvent {
    pub id: Option<String>,
    pub event_type: String,
    pub tenant_id: Option<String>,
    pub mandate_id: Option<String>,
    pub at: Option<Timestamp>,
    pub hash: Option<String>,
    pub previous_hash: Option<String>,
    /// Whether `hash` is the digest of the rest of the event, in canonical JSON.
    pub hash_recomputes: bool,
    /// The Proof-of-Mandate or the receipt that the event carries, and the hash of that token.
    pub token: Option<(String, Hash)>,
    pub meaning: EventMeaning,
}

/// What an event means for an audit.
pub(crate) enum EventMeaning {
    /// An execution advances by one step.
    Step { execution_id: String, step: Box<ExecutionStep> },
    /// A mandate is created or changes its status. `is_active` says whether it is now in force.
    MandateChange { is_active: bool, by: Option<Box<Subject>>, reason: Option<String> },
    /// The event has nothing to do with a write.
    Other,
    /// The event's type or payload is not known, or it lacks an id or a time. So it could mean
    /// anything.
    Unreadable { execution_id: Option<String> },
}

impl TrailEvent {
    /// Parses an event. Fails only if `text` is not a JSON object, or repeats a key.
    pub fn parse(text: &str) -> Result<Self, Finding> {
        let mut fields: Map<String, Value> = serde_json::from_str::<StrictObject>(text)
            .map_err(|error| Finding::Malformed(format!("not an event: {error}")))?
            .into();
        let hash = fields.remove("event_hash").as_ref().and_then(non_empty_string);
        let json = Value::Object(fields);
        let payload = &json["payload"];
        let token = non_empty_string(&payload["proof_token"]).map(|token| {
            let hash = digest::hash(token.as_bytes());
            (token, hash)
        });
        let mut event = Self {
            id: non_empty_string(&json["event_id"]),
            event_type: non_empty_string(&json["event_type"]).unwrap_or_default(),
            tenant_id: non_empty_string(&json["tenant_id"]),
            mandate_id: non_empty_string(&json["mandate_id"]),
            at: json["timestamp"].as_str().and_then(|time| time.parse().ok()),
            hash_recomputes: hash.as_ref().is_some_and(|hash| recomputes(hash, text, &json)),
            hash,
            previous_hash: non_empty_string(&json["previous_hash"]),
            token,
            meaning: EventMeaning::Unreadable {
                execution_id: non_empty_string(&payload["execution_id"]),
            },
        };
        if let Some(meaning) = event.known_meaning(payload, &json["actor"]) {
            event.meaning = meaning;
        }
        Ok(event)
    }

    /// Returns `None` if the event's type is not known, or if a field that the type needs is
    /// missing.
    fn known_meaning(&self, payload: &Value, actor: &Value) -> Option<EventMeaning> {
        if self.id.is_none() || self.at.is_none() {
            return None;
        }
        // A consent request can also be raised by itself, without an execution.
        let is_lone_consent = payload["execution_id"].is_null() && !payload["consent_id"].is_null();
        let step = match self.event_type.as_str() {
            "EXECUTION_DECIDED" => self.decided(payload, actor)?,
            "CONSENT_REQUESTED" if !is_lone_consent => ExecutionStep::Approval(approval(payload)?),
            "CONSENT_APPROVED" | "CONSENT_REJECTED" if !is_lone_consent => {
                ExecutionStep::Approval(ApprovalFacts {
                    decided_by: Some(non_empty_string(&actor["subject_id"])?),
                    is_approved: self.event_type == "CONSENT_APPROVED",
                    comment: payload["comment"].as_str().map(str::to_owned),
                    ..approval(payload)?
                })
            }
            "EXECUTION_DENIED" => ExecutionStep::Denied {
                reason: state_reason(payload),
                detail: non_empty_string(&payload["reason"]),
            },
            "EXECUTION_DISPATCHED" => self.dispatched(payload)?,
            "EXECUTION_UNKNOWN" => ExecutionStep::Unknown,
            "EXECUTION_SUCCEEDED" => self.ended(ExecutionState::Succeeded, payload)?,
            "EXECUTION_FAILED" => self.ended(ExecutionState::Failed, payload)?,
            "MANDATE_SUSPENDED" | "MANDATE_REVOKED" => {
                return Some(mandate_change(false, payload, actor));
            }
            "MANDATE_CREATED" | "MANDATE_APPROVED" | "MANDATE_REACTIVATED" => {
                let is_active = payload["status"].as_str().is_none_or(|status| status == "ACTIVE");
                return Some(mandate_change(is_active, payload, actor));
            }
            other if UNRELATED_TYPE_PREFIXES.iter().any(|start| other.starts_with(start)) => {
                return Some(EventMeaning::Other);
            }
            _ => return None,
        };
        let execution_id = non_empty_string(&payload["execution_id"])?;
        Some(EventMeaning::Step { execution_id, step: Box::new(step) })
    }

    fn decided(&self, payload: &Value, actor: &Value) -> Option<ExecutionStep> {
        let outcome = DecisionOutcome::from(payload["outcome"].as_str()?);
        let state = match outcome {
            DecisionOutcome::Allow => ExecutionState::AuthorizedNotExecuted,
            DecisionOutcome::RequireApproval => ExecutionState::AwaitingApproval,
            DecisionOutcome::Deny => ExecutionState::Denied,
            _ => return None,
        };
        let decision = DecisionFacts {
            event_id: self.id.clone()?,
            request_digest: non_empty_string(&payload["request_digest"])?,
            outcome,
            reason: text_of(&payload["reason"]),
            mandate_id: self.mandate_id.clone(),
            agent: Some(non_empty_string(&actor["subject_id"])?),
            record: record_of(&payload["record"]["id"]),
            snapshot: RecordSnapshot::from_json(&payload["record"]["version"], &payload["facts"]),
        };
        Some(ExecutionStep::Decided { decision, state, state_reason: state_reason(payload) })
    }

    fn dispatched(&self, payload: &Value) -> Option<ExecutionStep> {
        let snapshot = RecordSnapshot::from_json(&payload["record_version"], &payload["facts"]);
        // Without its amount, a write cannot be checked against a limit, so the event counts as
        // unreadable.
        snapshot.amount.as_ref()?;
        let mandate_id = Some(self.mandate_id.clone()?);
        let dispatch = DispatchFacts { event_id: self.id.clone(), mandate_id, snapshot };
        Some(ExecutionStep::Dispatched { dispatch, proof: self.token_hash()? })
    }

    fn ended(&self, state: ExecutionState, payload: &Value) -> Option<ExecutionStep> {
        let receipt = self.token_hash();
        let why_no_receipt = if receipt.is_some() {
            None
        } else if !payload["resolution"].is_null() {
            Some(StateReason::ResolvedByOperator)
        } else if state == ExecutionState::Failed {
            Some(StateReason::NotAttempted)
        } else {
            return None;
        };
        Some(ExecutionStep::Ended { state, receipt, why_no_receipt })
    }

    pub fn token_hash(&self) -> Option<Hash> {
        self.token.as_ref().map(|(_, hash)| *hash)
    }
}

/// Reads the consent request that an event names, and leaves the answer to it unset.
fn approval(payload: &Value) -> Option<ApprovalFacts> {
    Some(ApprovalFacts {
        consent_id: non_empty_string(&payload["consent_id"])?,
        digest: non_empty_string(&payload["approval_digest"])?,
        decided_by: None,
        is_approved: false,
        comment: None,
    })
}

fn mandate_change(is_active: bool, payload: &Value, actor: &Value) -> EventMeaning {
    let by = serde_json::from_value(actor.clone()).ok();
    EventMeaning::MandateChange { is_active, by, reason: non_empty_string(&payload["reason"]) }
}

fn state_reason(payload: &Value) -> Option<StateReason> {
    payload["state_reason"].as_str().map(StateReason::from)
}

fn non_empty_string(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

/// Whether `stated` is the hash of the event. `text` is the whole event as it is written, and
/// `rest` is the parsed event without its `event_hash`.
fn recomputes(stated: &str, text: &str, rest: &Value) -> bool {
    let Some(hash) = digest::from_text(stated) else { return false };
    // Writing canonical JSON is slow. If the text is canonical already, it is enough to cut the
    // `event_hash` field out of it.
    if let Some((before, after)) = text.split_once(&format!(r#""event_hash":"{stated}","#))
        && Sha256::new().chain_update(before).chain_update(after).finalize() == hash
    {
        return true;
    }
    digest::hash(&digest::canonical_json(rest)) == hash
}
