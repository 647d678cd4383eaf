//! Progress bars and spinners on stderr.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use mandaitor_sdk::text::visible;

use super::terminal;

/// One with no length yet. It is hidden unless stderr is a terminal that can redraw a line.
pub fn progress_bar() -> ProgressBar {
    if terminal::is_plain() { ProgressBar::hidden() } else { ProgressBar::no_length() }
}

/// Hidden as [`progress_bar`] is, and gone when it is dropped.
pub fn spinner(message: &str) -> ProgressBar {
    let spinner = progress_bar()
        .with_style(ProgressStyle::default_spinner())
        .with_message(visible(message).into_owned())
        .with_finish(indicatif::ProgressFinish::AndClear);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(120));
    }
    spinner
}

/// A bar of `total` steps with a message. Hidden unless stderr is a terminal, and gone when dropped.
pub fn progress(total: u64) -> ProgressBar {
    let progress = spinner("");
    let style = ProgressStyle::with_template("{spinner} {bar:20} {pos} of {len}  {wide_msg}");
    progress.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    progress.set_length(total);
    progress
}

/// Has `progress` show bytes, out of `total` unless that is 0.
pub fn show_bytes(progress: &ProgressBar, total: u64) {
    let template =
        if total == 0 { "{spinner} {bytes}" } else { "{wide_bar} {bytes} of {total_bytes}" };
    progress.set_style(
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()),
    );
    progress.set_length(total);
}
