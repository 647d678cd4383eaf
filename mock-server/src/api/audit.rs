//! The routes for the audit trail and evidence packs, and those that answer whether a mandate
//! allows an action without executing it.

use axum::Json;
use axum::extract::{Path, Query};
use mandaitor_sdk::model::{self, Authorization, Event, Question};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::auth::{AgentCall, AuthorizedCall};
use super::lists::{NextCursor, Paging};
use super::payload::Payload;
use super::response::Reply;
use crate::domain::audit::{EventRow, EvidencePack};
use crate::domain::caller::{Caller, MandatesRead, Verify};
use crate::domain::{Refusal, Result};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(list_events))
        .routes(routes!(list_mandate_events))
        .routes(routes!(get_evidence_pack))
        .routes(routes!(verify))
        .routes(routes!(authorize))
}

#[derive(Serialize, ToSchema)]
struct Events {
    #[schema(value_type = Vec<Event>)]
    events: Vec<EventRow>,
    #[serde(flatten)]
    cursor_field: NextCursor,
}

impl Events {
    fn new(events: Vec<&EventRow>, next_cursor: Option<String>) -> Self {
        Self {
            cursor_field: NextCursor::new(events.len(), next_cursor),
            events: events.into_iter().cloned().collect(),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ProofQuery {
    /// Adds the decision, signed as a Proof-of-Mandate.
    #[param(pattern = "^sd-jwt-vc$")]
    pom: Option<String>,
}

impl ProofQuery {
    fn wants_proof(&self) -> Result<bool> {
        match self.pom.as_deref() {
            None => Ok(false),
            Some("sd-jwt-vc") => Ok(true),
            Some(_) => Err(Refusal::bad_request("pom must be sd-jwt-vc")),
        }
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct EventFilter {
    /// Only the events of this type, such as `MANDATE_REVOKED`.
    event_type: Option<String>,
}

/// List the tenant's audit trail, oldest first
#[utoipa::path(
    get, path = "/v1/events", tag = "audit", params(Paging, EventFilter),
    responses((status = OK, body = Events)),
)]
async fn list_events(
    call: AuthorizedCall<MandatesRead>,
    Query(paging): Query<Paging>,
    Query(EventFilter { event_type }): Query<EventFilter>,
) -> Reply<Events> {
    let is_wanted =
        |(_, event): &(u64, &EventRow)| event_type.is_none() || event.event_type() == event_type;
    call.run(|tenant, _| {
        let (events, next_cursor) =
            paging.page(|from| Ok(tenant.data.events.range(from..).filter(is_wanted)))?;
        Ok(Events::new(events, next_cursor))
    })
}

/// List a mandate's events, oldest first
#[utoipa::path(
    get, path = "/v1/mandates/{mandate_id}/events", tag = "audit", params(Paging),
    responses((status = OK, body = Events)),
)]
async fn list_mandate_events(
    call: AuthorizedCall<MandatesRead>,
    Path(id): Path<String>,
    Query(paging): Query<Paging>,
) -> Reply<Events> {
    call.run(|tenant, _| {
        let (events, next_cursor) = paging.page(|from| tenant.mandate_events(&id, from))?;
        Ok(Events::new(events, next_cursor))
    })
}

/// Get a mandate with its events, Proofs-of-Mandate and receipts
#[utoipa::path(
    get, path = "/v1/mandates/{mandate_id}/evidence-pack", tag = "audit",
    responses((status = OK, body = model::EvidencePack)),
)]
async fn get_evidence_pack(
    call: AuthorizedCall<MandatesRead>,
    Path(id): Path<String>,
) -> Reply<EvidencePack> {
    call.run(|tenant, _| tenant.evidence_pack(&id))
}

/// Ask whether a delegate may act with its own credentials
#[utoipa::path(
    post, path = "/v1/verify", tag = "decisions", params(ProofQuery), request_body = Question,
    responses((status = OK, body = Authorization)),
)]
async fn verify(
    call: AuthorizedCall<Verify>,
    Query(query): Query<ProofQuery>,
    payload: Payload,
) -> Reply<Authorization> {
    let question = payload.parse()?;
    let with_proof = query.wants_proof()?;
    call.run(|tenant, by| tenant.authorize(by, &question, with_proof))
}

/// Ask whether the session's agent may act with its own credentials
#[utoipa::path(
    post, path = "/v1/mcp/authorize", tag = "decisions", params(ProofQuery),
    request_body = Question, responses((status = OK, body = Authorization)),
)]
async fn authorize(
    call: AgentCall,
    Query(query): Query<ProofQuery>,
    payload: Payload,
) -> Reply<Authorization> {
    let question = payload.parse()?;
    let with_proof = query.wants_proof()?;
    call.tenant
        .run(|tenant| tenant.authorize(&Caller::Agent(call.session), &question, with_proof))
        .map(Json)
}
