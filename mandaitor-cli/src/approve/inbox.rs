use std::collections::HashSet;
use std::io::IsTerminal;
use std::time::Duration;

use clap::Args;
use jiff::Timestamp;
use mandaitor_sdk::model::{Consent, Limited};
use mandaitor_sdk::text::Card;

use super::{history, listing, lookup};
use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::ui::picker::Row;
use crate::ui::{self, Output};
use crate::{mock, values};

const FIRST_PAUSE: Duration = Duration::from_secs(5);
/// 1,920 calls on an idle day.
const LONGEST_PAUSE: Duration = Duration::from_secs(45);

/// List what waits for your decision
#[derive(Args)]
#[command(after_help = example("inbox --watch"))]
pub struct Inbox {
    /// Keep running, and announce each new request
    #[arg(long)]
    watch: bool,
    /// How often --watch reads the inbox. Unless set, every 5 s after news and slowing to every 45 s
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    interval: Option<Duration>,
}

impl Inbox {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let out = context.out;
        let client = context.person().await?;
        let mut seen = client.pending_consents().await?;
        if out.is_json() {
            out.list(&seen.items, &[])?;
        } else {
            let now = mock::tenant_time(context, &client).await;
            list(out, listing::soonest_first(seen.items.clone()), now);
            history::mention_expiries(context, &client, now).await;
        }
        ui::warn_if_cut(&seen);
        let mut is_down = false;
        let mut pause = FIRST_PAUSE;
        while self.watch && !out.is_closed() {
            tokio::time::sleep(self.interval.unwrap_or(pause).max(Duration::from_millis(50))).await;
            pause = longer(pause);
            match client.pending_consents().await.map_err(Failure::from) {
                Ok(now) => {
                    if announce(out, &seen, &now) {
                        pause = FIRST_PAUSE;
                    }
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

fn longer(pause: Duration) -> Duration {
    (pause * 5 / 4).min(LONGEST_PAUSE)
}

fn list(out: Output, waiting: Vec<Consent>, now: Timestamp) {
    if waiting.is_empty() {
        return ui::note("Nothing waits for your decision.");
    }
    let (headings, rows) = listing::table(&waiting, now);
    let with_id = |(consent, row): (&Consent, Row)| {
        [vec![lookup::id_of(consent).to_owned()], row.cells].concat()
    };
    out.table(&[&["ID"], headings].concat(), waiting.iter().zip(rows).map(with_id));
    ui::note(&listing::totals(&waiting));
    ui::note("To decide, run `mandaitor approve`.");
}

/// False if nothing is new.
fn announce(out: Output, seen: &Limited<Consent>, now: &Limited<Consent>) -> bool {
    let known = HashSet::<&String>::from_iter(seen.items.iter().map(|consent| &consent.consent_id));
    let new = Vec::from_iter(now.items.iter().filter(|it| !known.contains(&it.consent_id)));
    for consent in new.iter().rev() {
        if out.is_json() {
            out.json(consent);
            continue;
        }
        if std::io::stdout().is_terminal() {
            out.write(b"\x07");
        }
        out.line(&format!("New: {}  {}", lookup::id_of(consent), Card::of(consent).stakes));
    }
    if !seen.may_be_cut {
        ui::warn_if_cut(now);
    }
    !new.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_of_watching_with_60_arrivals_takes_under_3000_calls() {
        let between_arrivals = Duration::from_secs(24 * 3600 / 60);
        let (mut calls, mut waited, mut pause) = (0, Duration::ZERO, FIRST_PAUSE);
        while waited < between_arrivals {
            calls += 1;
            waited += pause;
            pause = longer(pause);
        }
        assert!(calls * 60 < 3000, "{calls} calls between arrivals");
    }
}
