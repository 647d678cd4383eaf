//! The tenant's audit trail as a page.

use axum::extract::Query;
use axum::response::Response;
use maud::html;
use serde_json::json;

use super::extract::{Fields, SignedInVisit};
use super::widgets::{json_block, optional, paged, person_name, table, text, wire_time};

pub(super) async fn page(visit: SignedInVisit, Query(query): Query<Fields>) -> Response {
    visit.page("Audit trail", |tenant| {
        let from = query.page_start()?;
        let (page, pager) = paged(&visit, "/audit?", tenant.data.events.range(..=from).rev());
        let rows = page.into_iter().map(|row| row.parsed()).map(|event| {
            let execution_id = event.payload.as_ref().and_then(|payload| payload["execution_id"].as_str());
            html! {
                td { (wire_time(event.timestamp.as_ref())) }
                td {
                    details {
                        summary { code { (optional(event.event_type.as_ref())) } }
                        (json_block(&json!(event)))
                    }
                }
                td { @if let Some(actor) = &event.actor {
                    @match tenant.data.agents.iter().find(|agent| agent.did == actor.subject_id) {
                        Some(agent) => (text(&agent.name)),
                        None => (person_name(tenant, &actor.subject_id)),
                    }
                } }
                td {
                    @if let Some(id) = execution_id {
                        a href=(visit.link(&format!("/executions/{id}"))) { code { (id) } }
                    }
                }
            }
        });
        Ok(html! {
            p .muted {
                "Newest first. Each event holds the hash of the one before it: open one to see it whole."
            }
            (table(&["When", "Event", "By", "Execution"], rows, "Nothing has happened yet."))
            (pager)
        })
    })
}
