//! Prints notes, warnings and errors to stderr.

use std::io::Write;

use console::style;
use mandaitor_sdk::model::Limited;

use super::layout::wrap;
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

pub(super) fn error(failure: &Failure) {
    labelled(style("error:").red(), &failure.message);
    for problem in &failure.problems {
        bullet(problem);
    }
    if let Some(hint) = &failure.hint {
        note(hint);
    }
}

/// Warns if the API may have left items out of `list`.
pub fn warn_if_cut<T>(list: &Limited<T>) {
    if list.may_be_cut {
        warn(&format!(
            "the list was cut at its limit of {}, so there may be more",
            list.items.len()
        ));
    }
}

/// Prints `text` unchanged, so it must already be escaped and wrapped. A write error is ignored,
/// because a closed stderr is no reason to stop.
pub fn to_stderr(text: &str) {
    writeln!(std::io::stderr(), "{text}").ok();
}

fn labelled(label: console::StyledObject<&str>, text: &str) {
    let label = format!("{} ", label.bold().for_stderr());
    to_stderr(&wrap(text, &label, "  ").join("\n"));
}
