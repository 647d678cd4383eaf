//! The tenant client's methods for reading the audit trail and for authorization checks.

use reqwest::Method;
use serde_json::value::RawValue;

use super::client::MAX_PAGE_SIZE;
use super::{Paged, TenantClient};
use crate::Result;
use crate::model::{Authorization, Event, EvidencePack, Question};
use crate::transport::{Call, CallEffect};

/// An event's JSON, exactly as the API sent it.
pub(crate) struct RawEvent {
    pub json: Box<RawValue>,
    /// The cursor of the event's page. The first page has none.
    pub cursor: Option<String>,
}

impl TenantClient {
    /// Lists the events of the tenant's audit trail. Needs `mandates:read`.
    pub fn events(&self) -> Paged<Event> {
        self.paged(Ok(&["events"]), MAX_PAGE_SIZE, None)
    }

    /// Lists the unparsed events, from the page at `cursor` or else from the beginning.
    pub(crate) fn raw_events(&self, cursor: Option<String>) -> Paged<RawEvent> {
        self.paged_from(cursor, Ok(&["events"]), MAX_PAGE_SIZE, None, |json, cursor| RawEvent {
            json,
            cursor: cursor.map(str::to_owned),
        })
    }

    /// Lists the events of one type, such as `MANDATE_REVOKED`. Needs `mandates:read`.
    pub fn events_of_type(&self, event_type: &str) -> Paged<Event> {
        self.paged(Ok(&["events"]), MAX_PAGE_SIZE, Some(("event_type", event_type.to_owned())))
    }

    /// Lists the events of one mandate. Needs `mandates:read`.
    pub fn mandate_events(&self, mandate_id: &str) -> Paged<Event> {
        self.paged(Ok(&["mandates", mandate_id, "events"]), MAX_PAGE_SIZE, None)
    }

    /// Fetches a mandate with its events, Proofs-of-Mandate and receipts, without verifying them.
    /// Needs `mandates:read`.
    pub async fn evidence_pack(&self, mandate_id: &str) -> Result<EvidencePack> {
        self.get(&["mandates", mandate_id, "evidence-pack"]).await
    }

    /// Asks whether a delegate may perform an action with its own credentials. Needs `verify`.
    ///
    /// This makes no execution. A denial is not an error, so check [`Authorization::is_allowed`].
    /// To verify a receipt, use a [`ReceiptVerifier`](crate::ReceiptVerifier) instead.
    pub async fn verify(&self, question: &Question) -> Result<Authorization> {
        self.post_question(question, None).await
    }

    /// Like [`verify`](Self::verify), but also requests the decision as a signed Proof-of-Mandate.
    pub async fn verify_with_proof(&self, question: &Question) -> Result<Authorization> {
        self.post_question(question, Some("pom=sd-jwt-vc")).await
    }

    async fn post_question(
        &self,
        question: &Question,
        query: Option<&str>,
    ) -> Result<Authorization> {
        let mut call = self.transport.call(Method::POST, &["verify"])?.json(question)?;
        call.url.set_query(query);
        // This POST only adds an event to the audit trail, so it can be retried like a read.
        self.send(&Call { effect: CallEffect::Read, ..call }).await?.json()
    }
}
