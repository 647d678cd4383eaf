use clap::Subcommand;
use mandaitor_sdk::Entry;
use mandaitor_sdk::text::plain;
use serde_json::json;

use crate::cli::example;
use crate::config::Home;
use crate::failure::{Exit, Failure, Result};
use crate::ui::Out;
use crate::ui::prompt::Confirm;

/// Show and clear what `request` and `mcp` remember
#[derive(Subcommand)]
pub enum JournalCommand {
    /// List the entries, oldest first. With --json each has its service, tool and key
    #[command(after_help = example("journal list"))]
    List,
    /// Clear entries. Asking again is then a new request, which can write a second time
    #[command(after_help = example("journal forget exe_01J9ZK3Q7V8D2M5N6P4R1S0T9W"))]
    Forget {
        /// An entry's id or the first 8 characters of it, its execution's id, or its idempotency
        /// key
        #[arg(required_unless_present = "all")]
        id: Option<String>,
        /// Every entry
        #[arg(long, conflicts_with = "id")]
        all: bool,
        #[command(flatten)]
        confirm: Confirm,
    },
}

impl JournalCommand {
    pub fn run(self, out: Out) -> Result<Exit> {
        let journal = Home::find()?.journal();
        let Self::Forget { id, confirm, .. } = self else {
            let entries = journal.entries()?;
            if out.is_json() {
                return out.list(&entries, &[]);
            }
            out.table(
                &["ENTRY", "ASKED (UTC)", "FOR", "STATE", "EXECUTION"],
                entries.iter().map(row),
            );
            return Ok(Exit::Done);
        };
        let forgotten = match &id {
            Some(id) => journal.forget(|entry| {
                id.len() >= 8 && entry.id.starts_with(id)
                    || entry.execution_id.as_ref() == Some(id)
                    || entry.request.key() == id
            })?,
            None => {
                confirm.that(
                    "This forgets every open request too, so asking for one again can write twice.",
                )?;
                journal.forget(|_| true)?
            }
        };
        if let Some(id) = id.filter(|_| forgotten == 0) {
            return Err(Failure::new(
                Exit::Other,
                "NOT_FOUND",
                format!("the journal has no entry {id}"),
            )
            .hint("`mandaitor journal list` shows them."));
        }
        out.done(&json!({ "forgotten": forgotten }), &format!("Entries forgotten: {forgotten}."))
    }
}

fn row(entry: &Entry) -> Vec<String> {
    let arguments = entry.request.arguments().values().map(plain);
    let state = entry.state.as_ref().map_or("unanswered", |state| state.as_str());
    vec![
        entry.id.chars().take(8).collect(),
        entry.asked_at.strftime("%F %R").to_string(),
        Vec::from_iter(arguments).join(" "),
        if entry.replaced_at.is_some() { format!("{state}, replaced") } else { state.to_owned() },
        entry.execution_id.clone().unwrap_or_default(),
    ]
}
