//! `mandaitor audit export`: saves a period's evidence in a folder, and prints its digest.

use std::path::PathBuf;

use clap::Args;
use mandaitor_sdk::audit::{ExportError, Exporter, Period};

use super::wording;
use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::signals::stop_signal;
use crate::values::{self, TypedTime};
use crate::{filter, mock, ui};

const NOTHING_WRITTEN: &str = "No export was written.";

/// Save a period's events, mandates, proofs and executions, and print their digest
///
/// The folder appears whole or not at all. An API key cannot read the tenant's executions, so with
/// one that list is left out.
#[derive(Args)]
#[command(after_help = example("audit export --out audit/2026-q4 --since 2026-10-01 --until 2027-01-01\naudit export --out audit/tuesday --after audit/monday"))]
pub struct Export {
    /// The folder to make. It must be new or empty
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// The start of the period: a time, a UTC date, or a length such as 7d; the beginning unless set
    #[arg(long, value_name = "TIME", value_parser = values::past)]
    since: Option<TypedTime>,
    /// Go on from the export in this folder: begin where it ends, and ask only for what is new
    #[arg(long, value_name = "EARLIER_DIR", conflicts_with = "since")]
    after: Option<PathBuf>,
    /// The end of the period, which is not part of it and cannot be in the future; now unless set
    #[arg(long, value_name = "TIME", value_parser = values::past)]
    until: Option<TypedTime>,
}

impl Export {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let client = context.administrator().await?;
        let period = filter::Period::between(self.since, self.until, context, &client).await?;
        let mock_clock = mock::mock_clock(context, &client).await;
        let now = mock_clock.clone().unwrap_or_default().now();
        if let Some(since) = period.since
            && since > now
        {
            return Err(Failure::usage(format!("the period has not begun: --since is {since:.0}")));
        }
        // The exporter checks this too, but only once it has read the whole trail.
        if period.until.is_some_and(|until| until > now) {
            return Err(self.failure(ExportError::PeriodNotOver(now)));
        }
        let spinner = ui::spinner("Reading the trail");
        let progress = spinner.clone();
        let mut exporter =
            Exporter::new(client, context.verifier()?).on_progress(move |what, count| {
                if count % 50 == 0 {
                    progress.set_message(format!("Read {count} {what}"));
                }
            });
        if let Some(clock) = mock_clock {
            exporter = exporter.clock(clock);
        }
        let exporting = async {
            match &self.after {
                Some(earlier) => exporter.export_after(earlier, period.until, &self.out).await,
                None => exporter.export(Period::new(period.since, period.until), &self.out).await,
            }
        };
        let stop_requested = stop_signal()?;
        // On a signal the future is dropped, which removes what it has written so far.
        let export = tokio::select! {
            export = exporting => export.map_err(|error| self.failure(error))?,
            () = stop_requested => return Err(Failure::interrupted().hint(NOTHING_WRITTEN)),
        };
        spinner.finish_and_clear();

        if let Some(why) = export.read_from_the_beginning {
            ui::warn(&format!("the trail was read from its beginning, because {why}"));
        }
        let mut counts = Vec::new();
        for noun in ["event", "execution", "mandate", "proof"] {
            if let Some(count) = export.rows.get(format!("{noun}s.jsonl").as_str()) {
                counts.push(ui::counted(*count, noun));
            }
        }
        ui::note(&format!(
            "Exported {} to {}, {}.",
            ui::comma_separated(&counts),
            self.out.display(),
            wording::period(&export.manifest.period)
        ));
        if let Some(earlier) = &export.manifest.after {
            ui::note(&format!("It goes on from the export with the digest {earlier}."));
        }
        if !export.manifest.lists_executions {
            ui::note(
                "This credential cannot read the tenant's executions, so their list is left out.",
            );
        }
        ui::note("Keep this digest apart from the export, for `mandaitor audit verify --digest`:");
        context.out.done(&export, &export.digest)
    }

    /// Chooses the exit code and the hint for an export's error.
    fn failure(&self, error: ExportError) -> Failure {
        match error {
            ExportError::Call(error) => {
                let failure = Failure::from(error);
                let hint =
                    format!("{NOTHING_WRITTEN} {}", failure.hint.as_deref().unwrap_or_default());
                failure.hint(hint.trim_end())
            }
            ExportError::NotEmpty(_) => {
                Failure::usage(error.to_string()).hint("Name a new folder with --out.")
            }
            ExportError::PeriodNotOver(_) => Failure::usage(error.to_string()).hint(
                "Leave out --until to export up to now, or export once the period has ended.",
            ),
            ExportError::UnusableEarlier(_) => Failure::usage(error.to_string())
                .hint("Give --after the folder of this tenant's last export, or use --since."),
            ExportError::TrailDiffers => {
                Failure::new(Exit::BadReceipt, "TRAIL_DIFFERS", error.to_string()).hint(format!(
                    "{NOTHING_WRITTEN} Verify the earlier export under its digest. If it passes, \
                     keep it and tell Mandaitor that the trail has changed."
                ))
            }
            ExportError::Io(cause) => Failure::cannot_write(&self.out, &cause),
            other => Failure::new(Exit::Other, "UNREADABLE_ANSWER", other.to_string())
                .hint(NOTHING_WRITTEN),
        }
    }
}
