//! Progress bars and spinners on stderr.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use mandaitor_sdk::text::visible;

use super::terminal;

/// Returns a bar with no length yet. It is hidden unless stderr is a terminal that can redraw a
/// line.
pub fn progress_bar() -> ProgressBar {
    if terminal::is_plain() { ProgressBar::hidden() } else { ProgressBar::no_length() }
}

/// Returns a spinner that is cleared when it is dropped. It is hidden whenever a [`progress_bar`]
/// is.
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

/// Returns a bar of `total` steps with room for a message. It is hidden and cleared like a
/// [`spinner`].
pub fn progress(total: u64) -> ProgressBar {
    let progress = spinner("");
    let style = ProgressStyle::with_template("{spinner} {bar:20} {pos} of {len}  {wide_msg}");
    progress.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    progress.set_length(total);
    progress
}

/// Makes `progress` count bytes. A `total` of 0 means that the total is not known.
pub fn show_bytes(progress: &ProgressBar, total: u64) {
    let template =
        if total == 0 { "{spinner} {bytes}" } else { "{wide_bar} {bytes} of {total_bytes}" };
    progress.set_style(
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()),
    );
    progress.set_length(total);
}
