use std::collections::HashSet;
use std::io::IsTerminal;
use std::time::Duration;

use clap::Args;
use mandaitor_sdk::model::{Consent, Limited};
use mandaitor_sdk::text::Card;

use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::ui::{self, Out};
use crate::values;

/// List what waits for your decision
#[derive(Args)]
#[command(after_help = example("inbox --watch"))]
pub struct Inbox {
    /// Keep running, and announce each new request
    #[arg(long)]
    watch: bool,
    /// How often --watch reads the inbox
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = values::duration)]
    interval: Duration,
}

impl Inbox {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let out = context.out;
        let look = async || Ok::<_, Failure>(context.person().await?.pending_consents().await?);
        let mut seen = look().await?;
        if out.is_json() {
            out.list(&seen.items, &[])?;
        } else if seen.items.is_empty() {
            ui::note("Nothing waits for your decision.");
        } else {
            out.table(&["ID", "REQUEST", "TIME LEFT"], seen.items.iter().map(row));
            ui::note("Run `mandaitor approve` to go through them.");
        }
        ui::warn_if_cut(&seen);
        let mut is_down = false;
        while self.watch && !out.is_closed() {
            tokio::time::sleep(self.interval.max(Duration::from_millis(50))).await;
            match look().await {
                Ok(now) => {
                    announce(out, &seen, &now);
                    seen = now;
                    is_down = false;
                }
                Err(failure) if failure.exit != Exit::Unreachable => return Err(failure),
                Err(_) if is_down => {}
                Err(failure) => {
                    ui::warn(&format!("{}; still watching", failure.message));
                    is_down = true;
                }
            }
        }
        Ok(Exit::Done)
    }
}

fn announce(out: Out, seen: &Limited<Consent>, now: &Limited<Consent>) {
    let known = HashSet::<&String>::from_iter(seen.items.iter().map(|consent| &consent.consent_id));
    for consent in now.items.iter().rev().filter(|consent| !known.contains(&consent.consent_id)) {
        if out.is_json() {
            out.json(consent);
            continue;
        }
        if std::io::stdout().is_terminal() {
            out.write(b"\x07");
        }
        out.line(&format!("New: {}", row(consent)[..2].join("  ")));
    }
    if !seen.may_be_cut {
        ui::warn_if_cut(now);
    }
}

fn row(consent: &Consent) -> Vec<String> {
    let card = Card::of(consent);
    let expiry = consent.expires_at.as_ref().and_then(|time| time.timestamp());
    vec![
        card.execution_id.unwrap_or_else(|| consent.consent_id.clone()),
        card.stakes,
        expiry.map(values::time_left).unwrap_or_default(),
    ]
}
