//! `mandaitor status`: shows the present state of each of the agent's requests in the journal.

use std::collections::HashMap;

use clap::Args;
use mandaitor_sdk::{Entry, ExecutionState};

use super::request_status::RequestStatus;
use crate::args::example;
use crate::config::{Context, TrustFlags};
use crate::failure::{Exit, Failure, Result};
use crate::mock::agent_on_tenant_clock;
use crate::ui;

/// Show the present state of each of this agent's open requests
///
/// It also shows what is queued or undelivered. It reads each execution once and verifies any receipt. It never sends a request, and whoever
/// asked is still told the outcome. It exits with 0 unless something could not be read or verified.
#[derive(Args)]
#[command(after_help = example("status"))]
pub struct StatusCommand {
    /// Also show the requests that were closed in the last 90 days
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    trust: TrustFlags,
}

impl StatusCommand {
    pub async fn run(self, context: Context) -> Result<Exit> {
        let out = context.out;
        let context = context.with_trust_flags(self.trust);
        let (agent, _) = agent_on_tenant_clock(&context).await?;
        let entries = if self.all { agent.entries().await? } else { agent.open_entries().await? };
        let shown = entries_to_show(entries.readable);
        let is_empty = shown.is_empty() && entries.damaged.is_empty();
        let progress = ui::progress(shown.len() as u64);
        let mut rows = Vec::new();
        let mut show = |status: &RequestStatus, asked_at| {
            if out.is_json() {
                progress.suspend(|| status.print_json(out, None));
            } else {
                rows.push((asked_at, cells(status, asked_at)));
            }
            progress.inc(1);
        };
        let (sent, unsent): (Vec<_>, Vec<_>) = shown.into_iter().partition(Entry::is_sent);
        for entry in unsent {
            let asked_at = entry.asked_at;
            show(&RequestStatus::from_unsent_entry(entry), asked_at);
        }
        // `agent.status` yields each request without its entry, so the entry's details are kept
        // here.
        let mut details_by_key = HashMap::new();
        for entry in &sent {
            details_by_key
                .insert(entry.request.key().to_owned(), (entry.asked_at, entry.undelivered));
        }
        let mut exits = Vec::new();
        let mut outcomes = agent.status(sent);
        while let Some((request, outcome)) = outcomes.next().await {
            let (asked_at, undelivered) = details_by_key[request.key()];
            let status = RequestStatus { undelivered, ..RequestStatus::new(request, outcome) };
            // A request in doubt is a state to show, and not a failure of this command.
            if let Err(failure) = &status.result
                && failure.exit != Exit::InDoubt
            {
                exits.push(failure.exit);
            }
            show(&status, asked_at);
        }
        progress.finish_and_clear();

        rows.sort();
        if is_empty {
            ui::note("The journal holds no open request of this agent at this service.");
        } else if !rows.is_empty() {
            let headings = ["FOR", "STATE", "ASKED", "EXECUTION", "NEXT"];
            out.list_as(&rows, &headings, |(_, cells)| cells.clone())?;
        }
        for damaged in entries.damaged {
            exits.push(out.fail(&Failure::from(damaged.error)));
        }
        Ok(exits.into_iter().min_by_key(|exit| exit.urgency_rank()).unwrap_or(Exit::Done))
    }
}

/// Keeps each entry that is open, undelivered or successful. If an intent has no open entry, its
/// latest entry that was not superseded is kept too.
fn entries_to_show(entries: Vec<Entry>) -> Vec<Entry> {
    let mut latest_of_closed = HashMap::new();
    for entry in entries.iter().filter(|entry| entry.superseded_by.is_none()) {
        latest_of_closed.insert(entry.intent_id.clone(), entry.id.clone());
    }
    for open in entries.iter().filter(|entry| entry.is_open()) {
        latest_of_closed.remove(&open.intent_id);
    }
    let is_shown = |entry: &Entry| {
        entry.is_open()
            || entry.undelivered > 0
            || entry.state == Some(ExecutionState::Succeeded)
            || latest_of_closed.get(&entry.intent_id) == Some(&entry.id)
    };
    entries.into_iter().filter(is_shown).collect()
}

fn cells(status: &RequestStatus, asked_at: jiff::Timestamp) -> Vec<String> {
    let next = match (&status.result, status.due().map(ui::local_time)) {
        (Err(_), _) if status.was_not_sent && status.execution_id().is_none() => {
            "it may have been accepted; asking again finds out".to_owned()
        }
        (Err(failure), _) => failure.message.clone(),
        (Ok(report), due) => match (&report.execution.state, due) {
            (ExecutionState::AwaitingApproval, Some(due)) => format!("expires {due}"),
            (ExecutionState::Unknown, Some(due)) => format!("read back {due}"),
            (ExecutionState::Unknown, None) => "a person must resolve it".to_owned(),
            (_, Some(due)) => format!("ask again {due}"),
            _ if report.receipt.is_some() => "receipt verified".to_owned(),
            _ => String::new(),
        },
    };
    let execution_id = status.execution_id().unwrap_or_default().to_owned();
    let mut state = status.state();
    if status.undelivered > 0 {
        state += ", undelivered";
    }
    vec![status.argument_values(), state, ui::local_time(asked_at), execution_id, next]
}
