//! `mandaitor inbox`: lists the requests that wait for a person, and can watch for new ones.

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
/// At this pause, watching makes 1,920 calls on a day with no new request.
const MAX_PAUSE: Duration = Duration::from_secs(45);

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
            print_table(out, listing::soonest_first(seen.items.clone()), now);
            history::mention_expiries(context, &client, now).await;
        }
        ui::warn_if_cut(&seen);
        let mut is_down = false;
        let mut pause = FIRST_PAUSE;
        while self.watch && !out.is_closed() {
            tokio::time::sleep(self.interval.unwrap_or(pause).max(Duration::from_millis(50))).await;
            pause = next_pause(pause);
            match client.pending_consents().await.map_err(Failure::from) {
                Ok(current) => {
                    if announce_new(out, &seen, &current) {
                        pause = FIRST_PAUSE;
                    }
                    seen = current;
                    is_down = false;
                }
                Err(failure) if failure.exit != Exit::Unreachable => return Err(failure),
                // An outage is reported only once.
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

fn next_pause(pause: Duration) -> Duration {
    (pause * 5 / 4).min(MAX_PAUSE)
}

fn print_table(out: Output, waiting: Vec<Consent>, now: Timestamp) {
    if waiting.is_empty() {
        ui::note("Nothing waits for your decision.");
        return;
    }
    let (headings, rows) = listing::table(&waiting, now);
    let with_id = |(consent, row): (&Consent, Row)| {
        [vec![lookup::display_id(consent).to_owned()], row.cells].concat()
    };
    out.table(&[&["ID"], headings].concat(), waiting.iter().zip(rows).map(with_id));
    ui::note(&listing::totals(&waiting));
    ui::note("To decide, run `mandaitor approve`.");
}

/// Prints the requests of `current` that are not in `seen`, oldest first, and rings the terminal's
/// bell for each. Returns whether there were any.
fn announce_new(out: Output, seen: &Limited<Consent>, current: &Limited<Consent>) -> bool {
    let seen_ids: HashSet<_> = seen.items.iter().map(|consent| &consent.consent_id).collect();
    let new: Vec<_> =
        current.items.iter().filter(|consent| !seen_ids.contains(&consent.consent_id)).collect();
    for consent in new.iter().rev() {
        if out.is_json() {
            out.json(consent);
            continue;
        }
        if std::io::stdout().is_terminal() {
            out.write(b"\x07");
        }
        out.line(&format!("New: {}  {}", lookup::display_id(consent), Card::of(consent).stakes));
    }
    if !seen.may_be_cut {
        ui::warn_if_cut(current);
    }
    !new.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_of_watching_with_60_arrivals_takes_under_3000_calls() {
        let between_arrivals = Duration::from_secs(24 * 3600 / 60);
        let mut calls = 0;
        let mut waited = Duration::ZERO;
        let mut pause = FIRST_PAUSE;
        while waited < between_arrivals {
            calls += 1;
            waited += pause;
            pause = next_pause(pause);
        }
        assert!(calls * 60 < 3000, "{calls} calls between arrivals");
    }
}
