//! `mandaitor events`: lists the tenant's audit trail, or the part of it that the flags select.

use std::collections::BTreeMap;
use std::future::ready;

use clap::Args;
use futures_util::{Stream, TryStreamExt};
use mandaitor_sdk::model::{Event, Time};
use serde_json::{Value, json};

use super::agents::agent_named;
use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Result};
use crate::filter::{Filter, PeriodFlags, is_wanted};
use crate::ui::{self, or_not_known};

const HEADINGS: &[&str] = &["TIME", "EVENT", "CONCERNS", "BY", "REASON"];

/// List the audit trail, with the newest event last
#[derive(Args)]
#[command(after_help = example("events --since 7d --type MANDATE_REVOKED\nevents --execution exe_01J9 --json"))]
pub struct Events {
    /// List only this mandate's events
    #[arg(long, value_name = "ID")]
    mandate: Option<String>,
    /// List only the events that name this execution
    #[arg(long, value_name = "ID")]
    execution: Option<String>,
    /// List only the events that name this agent, or that it caused; its id or its name
    #[arg(long, value_name = "AGENT")]
    agent: Option<String>,
    /// List only the events of this type, such as MANDATE_REVOKED
    #[arg(long = "type", value_name = "TYPE")]
    kind: Option<String>,
    #[command(flatten)]
    period: PeriodFlags,
    /// List only the newest N; all of them, or 50 on a terminal, unless set
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl Events {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let client = context.administrator().await?;
        let out = context.out;
        let kind = self.kind.as_deref().map(str::to_uppercase);
        let period = self.period.period(context, &client).await?;
        let (agent_id, agent_did) = match &self.agent {
            Some(name) => {
                let agent = agent_named(&client, name).await?;
                (Some(agent.agent_id), agent.did)
            }
            None => (None, None),
        };
        let events = match (&self.mandate, &kind) {
            (Some(id), _) => client.mandate_events(id),
            (None, Some(kind)) => client.events_of_type(kind),
            (None, None) => client.events(),
        };
        let filter = Filter::default();
        let events = events.try_filter(|event| {
            let mentions_agent = match mentions(event, agent_id.as_deref()) {
                Some(true) => Some(true),
                _ => agent_did.as_deref().and_then(|did| mentions(event, Some(did))),
            };
            ready(filter.passes(&[
                period.contains(event.timestamp.as_ref()),
                is_wanted(kind.as_deref(), event.event_type.as_deref()),
                mentions(event, self.execution.as_deref()),
                mentions_agent,
            ]))
        });
        match out.limit(self.limit) {
            None => {
                out.stream(events, None, HEADINGS, cells).await?;
            }
            Some(limit) => {
                let (newest, count) = newest(events, limit).await?;
                out.list_as(&newest, HEADINGS, cells)?;
                if count > limit {
                    ui::note(&format!(
                        "These are the newest {limit} of {count}. Raise --limit for more."
                    ));
                }
            }
        }
        filter.warn_of_uncertain_matches();
        Ok(Exit::Done)
    }
}

/// Returns the newest `limit` events, oldest first, and the total number of events. The API does
/// not document the order of its list, so every event is read.
async fn newest(
    mut events: impl Stream<Item = mandaitor_sdk::Result<Event>> + Unpin,
    limit: usize,
) -> Result<(Vec<Event>, usize)> {
    let mut kept = BTreeMap::new();
    let mut count = 0;
    let mut time = None;
    while let Some(event) = events.try_next().await? {
        // An event with no readable time is sorted next to the event before it.
        time = event.timestamp.as_ref().and_then(Time::timestamp).or(time);
        kept.insert((time, count), event);
        count += 1;
        if kept.len() > limit {
            kept.pop_first();
        }
    }
    Ok((kept.into_values().collect(), count))
}

/// Returns whether `id` appears in the event, or `Some(true)` if there is no id to look for.
/// Returns `None` if the id is absent but the event lacks its payload or actor, where it might have
/// been.
///
/// The shapes of payloads are not documented, so every field is searched.
fn mentions(event: &Event, id: Option<&str>) -> Option<bool> {
    if id.is_none_or(|id| contains_text(&json!(event), id)) {
        return Some(true);
    }
    let is_complete = event.payload.as_ref().is_some_and(Value::is_object) && event.actor.is_some();
    is_complete.then_some(false)
}

fn contains_text(value: &Value, text: &str) -> bool {
    match value {
        Value::Array(items) => items.iter().any(|item| contains_text(item, text)),
        Value::Object(fields) => fields.values().any(|field| contains_text(field, text)),
        other => other == text,
    }
}

fn cells(event: &Event) -> Vec<String> {
    let payload_text = |field| event.payload.as_ref()?.get(field)?.as_str();
    let subject = ["execution_id", "consent_id", "agent_id", "connector_id"]
        .into_iter()
        .find_map(payload_text);
    vec![
        or_not_known(ui::time(event.timestamp.as_ref())),
        or_not_known(event.event_type.as_ref()),
        subject.or(event.mandate_id.as_deref()).unwrap_or_default().to_owned(),
        or_not_known(event.actor.as_ref().map(|actor| &actor.subject_id)),
        payload_text("reason").unwrap_or_default().to_owned(),
    ]
}
