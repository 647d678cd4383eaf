use reqwest::Method;
use serde_json::value::RawValue;

use super::client::MAX_LIMIT;
use super::{Paged, TenantClient};
use crate::Result;
use crate::model::{Authorization, Event, EvidencePack, Question};
use crate::transport::{Call, CallEffect};

/// An event as the API wrote it.
pub(crate) struct RawEvent {
    pub json: Box<RawValue>,
    /// The cursor that leads to its page. The first page has none.
    pub cursor: Option<String>,
}

impl TenantClient {
    /// The tenant's audit trail. Needs `mandates:read`.
    pub fn events(&self) -> Paged<Event> {
        self.paged(Ok(&["events"]), MAX_LIMIT, None)
    }

    /// The trail from the page that `cursor` names, or else from its beginning.
    pub(crate) fn raw_events(&self, cursor: Option<String>) -> Paged<RawEvent> {
        self.paged_from(cursor, Ok(&["events"]), MAX_LIMIT, None, |json, cursor| RawEvent {
            json,
            cursor: cursor.map(str::to_owned),
        })
    }

    /// The events of one type, such as `MANDATE_REVOKED`. Needs `mandates:read`.
    pub fn events_of_type(&self, event_type: &str) -> Paged<Event> {
        self.paged(Ok(&["events"]), MAX_LIMIT, Some(("event_type", event_type.to_owned())))
    }

    /// The events of one mandate. Needs `mandates:read`.
    pub fn mandate_events(&self, mandate_id: &str) -> Paged<Event> {
        self.paged(Ok(&["mandates", mandate_id, "events"]), MAX_LIMIT, None)
    }

    /// A mandate with its events, Proofs-of-Mandate and receipts. Needs `mandates:read`.
    pub async fn evidence_pack(&self, mandate_id: &str) -> Result<EvidencePack> {
        self.get(&["mandates", mandate_id, "evidence-pack"]).await
    }

    /// Asks whether a delegate may act with its own credentials. Needs `verify`.
    pub async fn verify(&self, question: &Question) -> Result<Authorization> {
        self.ask(question, None).await
    }

    /// [`verify`](Self::verify), with the decision signed as a Proof-of-Mandate.
    pub async fn verify_with_proof(&self, question: &Question) -> Result<Authorization> {
        self.ask(question, Some("pom=sd-jwt-vc")).await
    }

    async fn ask(&self, question: &Question, query: Option<&str>) -> Result<Authorization> {
        let mut call = self.transport.call(Method::POST, &["verify"])?.json(question)?;
        call.url.set_query(query);
        self.send(&Call { effect: CallEffect::Read, ..call }).await?.json()
    }
}
