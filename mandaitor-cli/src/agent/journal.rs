//! `mandaitor journal`: lists, shows, withdraws and forgets the journal's entries.

use std::collections::HashSet;

use clap::Subcommand;
use mandaitor_sdk::internal::format_value;
use mandaitor_sdk::{DamagedEntry, Entries, Entry, Journal, JournalError};
use serde_json::json;

use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::ui::prompt::ConfirmFlag;
use crate::ui::{self, Output};

/// `list` shows this many characters of an entry's id, and that many are enough to name the entry.
const SHORT_ID_LENGTH: usize = 8;

/// Show and clear what the agent's commands remember
#[derive(Subcommand)]
pub enum JournalCommand {
    /// List the open entries and the last 90 days of closed ones, oldest first
    ///
    /// With --json each has its service, tool and key, and its execution as it was last seen.
    #[command(after_help = example("journal list --open"))]
    List {
        /// List only the entries that are not settled yet
        #[arg(long)]
        open: bool,
    },
    /// Print an entry's execution as it was last seen, with its receipt. Nothing is sent or verified
    #[command(after_help = example("journal show exe_01J9ZK3Q7V8D2M5N6P4R1S0T9W | mandaitor verify"))]
    Show {
        /// An entry's id or the first 8 characters of it, its execution's id, or its idempotency
        /// key
        id: String,
    },
    /// Keep this agent's enqueued requests from being sent. Each is delivered as an error
    #[command(after_help = example("journal withdraw event-4711"))]
    Withdraw {
        /// An entry's id or the first 8 characters of it, or its idempotency key
        #[arg(required_unless_present = "all")]
        id: Option<String>,
        /// Withdraw every request of this agent that is queued
        #[arg(long, conflicts_with = "id")]
        all: bool,
    },
    /// Clear entries. Asking again is then a new request, which can write a second time
    ///
    /// A request that is queued is withdrawn. Each enqueued key that still waits for its outcome stays
    /// in the journal, and `listen` delivers it as an error.
    #[command(after_help = example("journal forget exe_01J9ZK3Q7V8D2M5N6P4R1S0T9W"))]
    Forget {
        /// An entry's id or the first 8 characters of it, its execution's id, or its idempotency
        /// key
        #[arg(required_unless_present = "all")]
        id: Option<String>,
        /// Clear every entry, the damaged ones too
        #[arg(long, conflicts_with = "id")]
        all: bool,
        #[command(flatten)]
        confirm: ConfirmFlag,
    },
}

impl JournalCommand {
    /// Only `withdraw` calls `context` to load the settings, so the other subcommands work even if
    /// the settings are broken.
    pub async fn run(self, out: Output, context: impl Fn() -> Result<Context>) -> Result<Exit> {
        let journal = Journal::from_env();
        match self {
            Self::List { open } => list(journal.entries().await?, open, out),
            Self::Show { id } => show(journal.entries().await?, &id, out),
            Self::Withdraw { id, .. } => withdraw(&context()?, id.as_deref()).await,
            Self::Forget { id, confirm, .. } => {
                if id.is_none() {
                    confirm.confirm(
                        "This forgets every open request too, so asking for one again can write \
                         twice.",
                    )?;
                }
                let forgotten = forget(&journal, id.as_deref()).await?;
                let sentence = format!("Entries forgotten: {forgotten}.");
                out.done(&json!({ "forgotten": forgotten }), &sentence)
            }
        }
    }
}

fn list(entries: Entries, only_open: bool, out: Output) -> Result<Exit> {
    let Entries { mut readable, mut damaged, .. } = entries;
    if only_open {
        readable.retain(|entry| entry.is_open() || entry.undelivered > 0);
    }
    if out.is_json() {
        out.list(&readable, &[])?;
    } else if !readable.is_empty() || damaged.is_empty() {
        out.table(&["ENTRY", "ASKED (UTC)", "FOR", "STATE", "EXECUTION"], readable.iter().map(row));
    }
    // The last damaged entry becomes the command's error, and the others become warnings.
    let Some(last) = damaged.pop() else { return Ok(Exit::Done) };
    for entry in damaged {
        ui::warn(&entry.error.to_string());
    }
    Err(last.error.into())
}

fn show(entries: Entries, id: &str, out: Output) -> Result<Exit> {
    if let Some(damaged) = entries.damaged.into_iter().find(|entry| is_id_prefix(id, &entry.id)) {
        return Err(damaged.error.into());
    }
    let entry = find_named(&entries.readable, id)?.ok_or_else(|| no_such_entry(id))?;
    let Some(execution) = &entry.execution else {
        let failure = Failure::new(Exit::Other, "NOT_FOUND", "this entry holds no execution");
        return Err(failure.hint(match &entry.execution_id {
            Some(execution_id) => format!("`mandaitor get {execution_id}` reads it from the API."),
            None if entry.given_up.is_some() => {
                "Its request was withdrawn or forgotten, or has expired.".to_owned()
            }
            None if !entry.is_sent() => "Its request has not been sent.".to_owned(),
            None => "Its request was never answered. Asking for it again finds out.".to_owned(),
        }));
    };
    if out.is_json() {
        out.json(execution);
    } else {
        out.pretty(&json!(execution));
    }
    Ok(Exit::Done)
}

/// Withdraws the queued request that `id` names, or all of them if it is `None`. Other agents may
/// share the journal, and may even use the same keys, so their requests are left alone.
async fn withdraw(context: &Context, id: Option<&str>) -> Result<Exit> {
    let agent = context.agent_builder()?.build()?;
    let mut chosen = agent.open_entries().await?.readable;
    chosen.retain(|entry| entry.is_queued && id.is_none_or(|id| is_named(entry, id)));
    let ids: HashSet<_> = chosen.iter().map(|entry| &entry.id).collect();
    let withdrawn = agent.journal().withdraw(|entry| ids.contains(&entry.id)).await?;
    for entry in chosen.iter().filter(|entry| entry.is_sent()) {
        let key = entry.request.key();
        ui::warn(&format!(
            "{key} had been sent and not answered, so it may have written. Look for it in \
             `mandaitor executions list`"
        ));
    }
    if let Some(id) = id
        && withdrawn == 0
    {
        return Err(Failure::new(Exit::Other, "NOT_FOUND", format!("no request {id} of this agent is queued"))
            .hint("`mandaitor status` shows what is. A request that the API has accepted cannot be withdrawn."));
    }
    context
        .out
        .done(&json!({ "withdrawn": withdrawn }), &format!("Requests withdrawn: {withdrawn}."))
}

/// Forgets the entry that `id` names, or all entries if it is `None`. Returns how many it forgot.
async fn forget(journal: &Journal, id: Option<&str>) -> Result<usize> {
    let mut forgotten = 0;
    let mut unremovable: Option<JournalError> = None;
    let entries = journal.entries().await?;
    if let Some(id) = id {
        find_named(&entries.readable, id)?;
    }
    // The damaged files are removed first, because one can keep other entries from being read.
    for DamagedEntry { id: damaged, error, .. } in entries.damaged {
        if id.is_some_and(|id| id != damaged && !is_id_prefix(id, &damaged)) {
            continue;
        }
        if journal.forget_damaged(&damaged).await? {
            forgotten += 1;
        } else if !matches!(error, JournalError::Damaged { .. }) {
            // An entry that is unreadable for another reason, such as a newer format, stays.
            unremovable = Some(error);
        }
    }
    let is_chosen = |entry: &Entry| id.is_none_or(|id| is_named(entry, id));
    let chosen_intents: HashSet<_> =
        entries.readable.iter().filter(|it| is_chosen(it)).map(|it| &it.intent_id).collect();
    forgotten += journal.forget(is_chosen).await?;
    for entry in journal.open_entries().await?.readable {
        if let Some(code) = &entry.given_up
            && chosen_intents.contains(&entry.intent_id)
        {
            let key = entry.request.key();
            ui::note(&format!(
                "{key} was enqueued, so it stays until `listen` has delivered it as {code}."
            ));
        }
    }
    match (unremovable, id) {
        (Some(error), _) => Err(error.into()),
        (None, Some(id)) if forgotten == 0 => Err(no_such_entry(id)),
        _ => Ok(forgotten),
    }
}

/// Returns the entry that `name` names. Fails if it names several, as an idempotency key does that
/// two agents or two records have used.
fn find_named<'a>(entries: &'a [Entry], name: &str) -> Result<Option<&'a Entry>> {
    let named: Vec<_> = entries.iter().filter(|entry| is_named(entry, name)).collect();
    if named.len() <= 1 {
        return Ok(named.first().copied());
    }
    let ids: Vec<_> = named.iter().map(|entry| short_id(entry)).collect();
    Err(Failure::usage(format!("{name} names {} entries", named.len())).hint(format!(
        "Give one of their ids, which `mandaitor journal list` shows: {}.",
        ui::comma_separated(&ids)
    )))
}

fn short_id(entry: &Entry) -> String {
    entry.id.chars().take(SHORT_ID_LENGTH).collect()
}

fn is_named(entry: &Entry, name: &str) -> bool {
    is_id_prefix(name, &entry.id)
        || entry.execution_id.as_deref() == Some(name)
        || entry.keys().any(|key| key == name)
}

fn is_id_prefix(name: &str, id: &str) -> bool {
    name.len() >= SHORT_ID_LENGTH && id.starts_with(name)
}

fn no_such_entry(id: &str) -> Failure {
    Failure::new(Exit::Other, "NOT_FOUND", format!("the journal has no entry {id}"))
        .hint("`mandaitor journal list` shows them.")
}

fn row(entry: &Entry) -> Vec<String> {
    let arguments = entry.request.arguments().values().map(format_value);
    let mut state = match (&entry.state, &entry.given_up) {
        (Some(state), _) => state.to_string(),
        _ if entry.is_sent() => "unanswered".to_owned(),
        (None, Some(code)) => code.to_lowercase(),
        (None, None) => "queued".to_owned(),
    };
    if entry.undelivered > 0 {
        state += ", undelivered";
    }
    if entry.is_open() && entry.state.as_ref().is_some_and(|state| state.is_final()) {
        state += ", unreported";
    }
    if entry.superseded_by.is_some() {
        state += ", superseded";
    }
    if entry.replaced_at.is_some() {
        state += ", replaced";
    }
    vec![
        short_id(entry),
        entry.asked_at.strftime("%F %R").to_string(),
        Vec::from_iter(arguments).join(" "),
        state,
        entry.execution_id.clone().unwrap_or_default(),
    ]
}
