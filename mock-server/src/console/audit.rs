//! The Audit trail page, which lists and searches the tenant's events.

use axum::response::Response;
use mandaitor_sdk::model::Event;
use maud::{Markup, html};
use serde_json::json;

use super::context::SignedInContext;
use super::widgets::{
    filter, json_block, live, optional, paged, person_name, table, text, wire_time,
};
use crate::domain::Tenant;

pub(super) async fn page(context: SignedInContext) -> Response {
    let search = context.query.text("about");
    context.page("Audit trail", |tenant| {
        let terms = search_terms(tenant, search);
        let (page, pager) = paged(&context, "from", |from| {
            tenant.data.events.range(..=from).rev().filter(|(_, event)| terms.iter().any(|term| event.mentions(term)))
        });
        let rows = page.into_iter().map(|event| event_row(&context, tenant, &event.to_event()));
        Ok(html! {
            p .muted { "Newest first. Each event holds the hash of the one before it: open one to see it whole." }
            (filter(&context, "Only events that mention this name, id or type", "about"))
            (live("events", html! { (table(&["When", "Event", "By", "About"], rows, "There is no such event.")) (pager) }))
        })
    })
}

/// Returns the strings to look for in the events. The page shows the names of agents and people,
/// but events have only their ids, so a search for a name also looks for the matching ids.
fn search_terms(tenant: &Tenant, search: &str) -> Vec<String> {
    let mut texts = vec![search.to_owned(), search.to_uppercase()];
    let matches_search = |name: &str| name.to_lowercase().contains(&search.to_lowercase());
    for agent in tenant.data.agents.iter().filter(|agent| matches_search(&agent.name)) {
        texts.extend([agent.did.to_string(), agent.agent_id.to_string()]);
    }
    for person in
        tenant.people.iter().filter(|person| person.email.as_deref().is_some_and(matches_search))
    {
        texts.push(person.subject_id.to_string());
    }
    texts
}

fn event_row(context: &SignedInContext, tenant: &Tenant, event: &Event) -> Markup {
    let in_payload = |name| event.payload.as_ref().and_then(|payload| payload[name].as_str());
    let ids = [
        event.mandate_id.as_deref(),
        in_payload("consent_id"),
        in_payload("agent_id"),
        in_payload("connector_id"),
        in_payload("policy_id"),
    ];
    let ids = ids.into_iter().flatten().filter(|id| !id.is_empty());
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
                a href=(context.link(&format!("/executions/{id}"))) { code { (id) } } br;
            }
            @for id in ids {
                a href=(context.link(&format!("/audit?about={id}"))) title="Show only its events" { code { (id) } } br;
            }
        }
    }
}
