//! The two pages that only show what has happened.

use axum::extract::Query;
use axum::response::Response;
use maud::html;
use serde_json::json;

use super::extract::{Fields, SignedInVisit, Visit};
use super::widgets::{json_block, optional, paged, person_name, table, text, time, wire_time};

pub(super) async fn audit_trail(visit: SignedInVisit, Query(query): Query<Fields>) -> Response {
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

/// It stands for people's mailboxes, so it needs no sign-in.
pub(super) async fn outbox(visit: Visit, Query(query): Query<Fields>) -> Response {
    visit.page("Outbox", |tenant| {
        let from = query.page_start()?;
        let (page, pager) = paged(&visit, "/outbox?", tenant.data.mail.range(..=from).rev());
        Ok(html! { #live data-live {
            @if page.is_empty() {
                p .empty { "No email yet. One is written when a request starts to wait for a person." }
            }
            @for mail in page { article .card {
                h3 { (mail.subject) }
                p .muted { "To " (text(&mail.to)) " · " (time(mail.at)) }
                p .letter { @for line in mail.text.lines() {
                    @if line == mail.link { a href=(line) { (line) } } @else { (line) } "\n"
                } }
            } }
            (pager)
        } })
    })
}
