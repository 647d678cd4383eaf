//! The tenant's audit trail as a page.

use axum::response::Response;
use mandaitor_sdk::model::Event;
use maud::{Markup, html};
use serde_json::json;

use super::context::SignedInVisit;
use super::widgets::{
    filter, json_block, live, optional, paged, person_name, table, text, wire_time,
};
use crate::domain::Tenant;

pub(super) async fn page(visit: SignedInVisit) -> Response {
    let typed = visit.query.text("about");
    visit.page("Audit trail", |tenant| {
        let wanted = texts_for(tenant, typed);
        let (page, pager) = paged(&visit, "from", |from| {
            tenant.data.events.range(..=from).rev().filter(|(_, event)| wanted.iter().any(|it| event.mentions(it)))
        });
        let rows = page.into_iter().map(|event| row(&visit, tenant, &event.parsed()));
        Ok(html! {
            p .muted { "Newest first. Each event holds the hash of the one before it: open one to see it whole." }
            (filter(&visit, "Only events that mention this name, id or type", "about"))
            (live("events", html! { (table(&["When", "Event", "By", "About"], rows, "There is no such event.")) (pager) }))
        })
    })
}

/// What to look for in the events. The page shows names, where an event has only ids.
fn texts_for(tenant: &Tenant, typed: &str) -> Vec<String> {
    let mut texts = vec![typed.to_owned(), typed.to_uppercase()];
    let is_meant = |name: &str| name.to_lowercase().contains(&typed.to_lowercase());
    for agent in tenant.data.agents.iter().filter(|agent| is_meant(&agent.name)) {
        texts.extend([agent.did.to_string(), agent.agent_id.to_string()]);
    }
    for person in tenant.people.iter().filter(|it| it.email.as_deref().is_some_and(is_meant)) {
        texts.push(person.subject_id.to_string());
    }
    texts
}

fn row(visit: &SignedInVisit, tenant: &Tenant, event: &Event) -> Markup {
    let in_payload = |name| event.payload.as_ref().and_then(|payload| payload[name].as_str());
    let others = ["consent_id", "agent_id", "connector_id", "policy_id"].map(in_payload);
    let ids = [event.mandate_id.as_deref()]
        .into_iter()
        .chain(others)
        .flatten()
        .filter(|id| !id.is_empty());
    html! {
        td { (wire_time(event.timestamp.as_ref())) }
        td { details { summary { code { (optional(event.event_type.as_ref())) } } (json_block(&json!(event))) } }
        td { @if let Some(actor) = &event.actor {
            @match tenant.data.agents.iter().find(|agent| agent.did == actor.subject_id) {
                Some(agent) => (text(&agent.name)),
                None => (person_name(tenant, &actor.subject_id)),
            }
        } }
        td {
            @if let Some(id) = in_payload("execution_id") {
                a href=(visit.link(&format!("/executions/{id}"))) { code { (id) } } br;
            }
            @for id in ids {
                a href=(visit.link(&format!("/audit?about={id}"))) title="Show only its events" { code { (id) } } br;
            }
        }
    }
}
