//! A tenant's audit trail, in which each event has the hash of the one before it, and the evidence
//! packs that are exported from it.

use mandaitor_sdk::digest;
use mandaitor_sdk::model::{Mandate, Subject, Time};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Result, Tenant, new_id};

pub(crate) use super::rows::EventRow;

/// The key under which an event's payload holds a Proof-of-Mandate or a receipt.
pub(super) const PROOF_TOKEN: &str = "proof_token";

#[derive(Serialize)]
pub(crate) struct EvidencePack {
    mandate: Mandate,
    events: Vec<EventRow>,
    proof_tokens: Vec<Value>,
}

/// Returns the actor of the events that Mandaitor causes by itself.
pub(super) fn system_actor() -> Subject {
    Subject::of_type("SYSTEM", "system:mandaitor")
}

impl Tenant {
    /// Appends an event to the audit trail, and returns its id.
    ///
    /// Its `event_hash` is the digest of all its other fields.
    pub fn record_event(
        &mut self,
        event_type: &str,
        mandate_id: Option<&str>,
        actor: Subject,
        payload: Value,
    ) -> String {
        let event_id = new_id("evt");
        let previous_hash = self.data.events.iter().next_back().and_then(EventRow::event_hash);
        let mut event = json!({
            "event_id": event_id,
            "tenant_id": self.id,
            "mandate_id": mandate_id.unwrap_or_default(),
            "event_type": event_type,
            "actor": actor,
            "previous_hash": previous_hash.unwrap_or_default(),
            "hash_algorithm": "SHA-256",
            "timestamp": Time::from(self.now),
        });
        event["payload"] = payload;
        event["event_hash"] = digest::of_json(&event).into();
        let (position, _) = self.data.events.put(EventRow::new(&event));
        if let Some(mandate_id) = mandate_id {
            self.indexes.mandate_events.entry(mandate_id.to_owned()).or_default().push(position);
        }
        event_id
    }

    /// Returns a mandate's events with their positions, oldest first, starting at the position
    /// `from`. Fails if there is no such mandate.
    pub fn mandate_events(
        &self,
        mandate_id: &str,
        from: u64,
    ) -> Result<impl Iterator<Item = (u64, &EventRow)>> {
        self.mandate(mandate_id)?;
        let positions = self.indexes.mandate_events.get(mandate_id).map_or(&[][..], Vec::as_slice);
        let start = positions.partition_point(|&position| position < from);
        Ok(positions[start..]
            .iter()
            .filter_map(|&position| Some((position, self.data.events.at(position)?))))
    }

    pub fn evidence_pack(&self, mandate_id: &str) -> Result<EvidencePack> {
        let events: Vec<_> =
            self.mandate_events(mandate_id, 0)?.map(|(_, event)| event.clone()).collect();
        let proof_tokens = events.iter().filter_map(proof_token).collect();
        Ok(EvidencePack { mandate: self.mandate(mandate_id)?, events, proof_tokens })
    }

    /// Rebuilds the index of events by mandate, after the tables have been loaded.
    pub(super) fn index_events(&mut self) {
        for (position, event) in self.data.events.range(..) {
            if let Some(mandate_id) = event.mandate_id().filter(|id| !id.is_empty()) {
                self.indexes.mandate_events.entry(mandate_id).or_default().push(position);
            }
        }
    }
}

/// Returns the Proof-of-Mandate or the receipt in an event's payload, if there is one.
fn proof_token(event: &EventRow) -> Option<Value> {
    let mut payload = event.to_event().payload?;
    let token = payload.get_mut(PROOF_TOKEN)?.take();
    token.is_string().then_some(token)
}
