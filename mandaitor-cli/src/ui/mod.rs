//! The terminal. Results go to stdout; progress, prompts and hints to stderr.
//!
//! Every text passes through [`visible`] here, so callers hand over other people's words as they
//! are.

mod details;
mod editor;
mod keyboard;
pub mod menu;
mod out;
pub mod picker;
pub mod prompt;
pub mod terminal;

use std::io::{IsTerminal, Write};
use std::time::Duration;

use console::{Term, style};
use indicatif::{ProgressBar, ProgressStyle};
use mandaitor_sdk::model::Limited;
use mandaitor_sdk::text::visible;

pub use details::{Details, counted, known, listed, local_time, time, yes_or_no};
pub use out::{Columns, Output, table_lines};

use crate::failure::Failure;

pub fn note(text: &str) {
    to_stderr(&wrap(text, "", "").join("\n"));
}

pub fn bullet(text: &str) {
    to_stderr(&wrap(text, "  - ", "    ").join("\n"));
}

pub fn warn(text: &str) {
    labelled(style("warning:").yellow(), text);
}

fn error(failure: &Failure) {
    labelled(style("error:").red(), &failure.message);
    for problem in &failure.problems {
        bullet(problem);
    }
    if let Some(hint) = &failure.hint {
        note(hint);
    }
}

pub fn warn_if_cut<T>(list: &Limited<T>) {
    if list.may_be_cut {
        warn(&format!(
            "the list was cut at its limit of {}, so there may be more",
            list.items.len()
        ));
    }
}

/// For text that is already safe and laid out. A closed stderr is no reason to stop.
pub fn to_stderr(text: &str) {
    writeln!(std::io::stderr(), "{text}").ok();
}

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

/// Breaks `text` into lines that the terminal will not break again, so that no part of it can
/// start a line of its own. Off a terminal it stays one line.
pub fn wrap(text: &str, first: &str, rest: &str) -> Vec<String> {
    let width =
        Term::stderr().size_checked().map_or(80, |(_, columns)| usize::from(columns).min(120));
    let width = if std::io::stderr().is_terminal() { width } else { usize::MAX };
    let options = textwrap::Options::new(width)
        .initial_indent(first)
        .subsequent_indent(rest)
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(&visible(text), options).into_iter().map(Into::into).collect()
}

/// Labels and values in two columns.
pub fn rows<L: AsRef<str>, V: AsRef<str>>(rows: &[(L, V)]) -> Vec<String> {
    const WIDEST_LABEL: usize = 32;
    let widths = rows.iter().map(|(label, _)| visible(label.as_ref()).len());
    let width = widths.filter(|&width| width <= WIDEST_LABEL).max().unwrap_or(0);
    let hanging = " ".repeat(width + 4);
    let row = |(label, value): &(L, V)| match visible(label.as_ref()) {
        label if label.len() <= width => {
            wrap(value.as_ref(), &format!("  {label:width$}  "), &hanging)
        }
        label => wrap(&format!("{label}: {}", value.as_ref()), "  ", &hanging),
    };
    rows.iter().flat_map(row).collect()
}

fn labelled(label: console::StyledObject<&str>, text: &str) {
    let label = format!("{} ", label.bold().for_stderr());
    to_stderr(&wrap(text, &label, "  ").join("\n"));
}
