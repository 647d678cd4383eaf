//! Shows what a call is waiting for. Each function adds a callback to a `Wait`, or returns one,
//! that updates a progress bar.

use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::ProgressBar;
use mandaitor_sdk::text::visible;
use mandaitor_sdk::{ExecutionState, Wait};

use crate::ui;

pub fn show_reads(wait: Wait, progress: &ProgressBar) -> Wait {
    let progress = progress.clone();
    wait.on_read(move |execution| {
        let message = format!("{} is {}", execution.execution_id, execution.state);
        progress.set_message(visible(&message).into_owned());
    })
}

pub fn show_approvals(wait: Wait, progress: &ProgressBar) -> Wait {
    let progress = progress.clone();
    wait.on_read(move |execution| {
        if execution.state == ExecutionState::AwaitingApproval {
            progress.set_message("Waiting for a person to approve");
        }
    })
}

/// Shows each pause for the rate limit. With no terminal the bar is hidden, so the first pause is
/// printed as a note.
pub fn show_rate_limit_pauses(wait: Wait, progress: &ProgressBar) -> Wait {
    let progress = progress.clone();
    let is_reported = AtomicBool::new(false);
    wait.on_rate_limit(move |pause| {
        let message = format!("Waiting {} s for the API's rate limit", pause.as_secs_f64().ceil());
        if !progress.is_hidden() {
            progress.set_message(message);
        } else if !is_reported.swap(true, Ordering::Relaxed) {
            ui::note(&format!("{message}."));
        }
    })
}

/// Returns a callback that shows how many of a list's rows have a file in the output folder so far.
/// With no terminal, it prints a note for every 10,000 rows.
pub fn show_prepared_rows(progress: &ProgressBar, rows: usize) -> impl Fn(usize) + use<> {
    let progress = progress.clone();
    move |prepared| {
        let message = || format!("Preparing the folder: {prepared} of {rows} rows");
        if !progress.is_hidden() {
            progress.set_message(message());
        } else if prepared % 10_000 == 0 {
            ui::note(&format!("{}.", message()));
        }
    }
}
