use std::collections::HashMap;

use clap::Args;
use mandaitor_sdk::{Entry, ExecutionState};

use super::standing::RequestStatus;
use crate::args::example;
use crate::config::{Context, TrustFlags};
use crate::failure::{Exit, Failure, Result};
use crate::mock::agent_on_tenant_clock;
use crate::ui;

/// Show where each of this agent's open requests stands now
///
/// It also shows what is queued or undelivered. It reads each execution once and verifies any receipt. It never sends a request, and whoever
/// asked is still told the outcome. It exits with 0 unless something could not be read or verified.
#[derive(Args)]
#[command(after_help = example("status"))]
pub struct Status {
    /// Also show the requests that were closed in the last 90 days
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    trust: TrustFlags,
}

impl Status {
    pub async fn run(self, context: Context) -> Result<Exit> {
        let out = context.out;
        let context = context.trusting(self.trust);
        let (agent, _) = agent_on_tenant_clock(&context).await?;
        let entries = if self.all { agent.entries().await? } else { agent.open_entries().await? };
        let shown = current(entries.readable);
        let is_empty = shown.is_empty() && entries.damaged.is_empty();
        let progress = ui::progress(shown.len() as u64);
        let mut rows = Vec::new();
        let mut show = |standing: &RequestStatus, asked_at| {
            if out.is_json() {
                progress.suspend(|| standing.print_json(out, None));
            } else {
                rows.push((asked_at, cells(standing, asked_at)));
            }
            progress.inc(1);
        };
        let (sent, unsent): (Vec<_>, Vec<_>) = shown.into_iter().partition(Entry::is_sent);
        for entry in unsent {
            let asked_at = entry.asked_at;
            show(&RequestStatus::of_unsent(entry), asked_at);
        }
        let facts = |it: &Entry| (it.request.key().to_owned(), (it.asked_at, it.undelivered));
        let facts_by_key: HashMap<_, _> = sent.iter().map(facts).collect();
        let mut exits = Vec::new();
        let mut outcomes = agent.status(sent);
        while let Some((request, outcome)) = outcomes.next().await {
            let (asked_at, undelivered) = facts_by_key[request.key()];
            let standing = RequestStatus { undelivered, ..RequestStatus::of(request, outcome) };
            if let Err(failure) = &standing.result
                && failure.exit != Exit::MayHaveBeenTaken
            {
                exits.push(failure.exit);
            }
            show(&standing, asked_at);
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
        Ok(exits.into_iter().min_by_key(|exit| exit.urgency()).unwrap_or(Exit::Done))
    }
}

/// Every entry that is open or has written, and of a closed intent the latest.
fn current(entries: Vec<Entry>) -> Vec<Entry> {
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

fn cells(standing: &RequestStatus, asked_at: jiff::Timestamp) -> Vec<String> {
    let next = match (&standing.result, standing.due().map(ui::local_time)) {
        (Err(_), _) if standing.was_passed_over && standing.execution_id().is_none() => {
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
    let execution_id = standing.execution_id().unwrap_or_default().to_owned();
    let mut state = standing.state();
    if standing.undelivered > 0 {
        state += ", undelivered";
    }
    vec![standing.subject(), state, ui::local_time(asked_at), execution_id, next]
}
