//! A menu of a few items, chosen with the arrow keys or, on a plain terminal, by number.

use std::fmt;

use console::{Term, style};
use dialoguer::Select;
use dialoguer::theme::Theme;

use super::keyboard::Keyboard;
use super::prompt::{self, read_failure};
use super::terminal;
use crate::failure::{Failure, Result};

/// Returns the index of the chosen item, or `None` for Esc. Enter alone chooses the first item.
/// Keys that were typed before the menu appeared are discarded.
///
/// Ctrl-C returns an error only if the caller listens for that signal. Otherwise it ends the
/// program.
pub fn choose(subject: &str, items: &[&str]) -> Result<Option<usize>> {
    if terminal::is_plain() {
        super::note(&format!("{subject}:"));
        for (index, item) in items.iter().enumerate() {
            super::note(&numbered(index, item));
        }
        return choose_by_number(items.len());
    }
    let heading = super::wrap(&format!("{subject}: choose with the arrow keys and Enter."), "", "");
    // dialoguer takes two more lines for itself.
    if terminal::size().0 < items.len() + 2 {
        return Err(window_too_short());
    }
    Keyboard::open().and_then(|keyboard| keyboard.discard_typed_keys()).map_err(read_failure)?;
    terminal::set_mode(terminal::NORMAL_ARROW_KEYS).map_err(read_failure)?;
    super::to_stderr(&heading.join("\n"));
    let term = Term::stderr();
    let menu = Select::with_theme(&MarkerTheme).items(items).default(0).report(false);
    menu.interact_on_opt(&term).map_err(|error| {
        term.show_cursor().ok();
        read_failure(error.into())
    })
}

fn choose_by_number(count: usize) -> Result<Option<usize>> {
    loop {
        match prompt::line(&format!("Type a number from 1 to {count}:"), "")?.as_deref() {
            None | Some("q") => return Ok(None),
            Some("") => return Ok(Some(0)),
            Some(typed) => match index_of(typed, count) {
                Some(index) => return Ok(Some(index)),
                None => super::note("That is none of the numbers."),
            },
        }
    }
}

/// Formats an item for a plain terminal, where it is chosen by its number.
pub(super) fn numbered(index: usize, text: &str) -> String {
    format!("{}. {text}", index + 1)
}

/// Returns the index of the item whose number was typed. A number with a leading zero gives `None`,
/// so that the picker searches for it as a record's number.
pub(super) fn index_of(typed: &str, count: usize) -> Option<usize> {
    let number: usize = typed.parse().ok()?;
    if (1..=count).contains(&number) && !typed.starts_with('0') { Some(number - 1) } else { None }
}

/// Formats an item for a list that is used with the arrow keys.
pub(super) fn marked(text: &str, is_selected: bool) -> String {
    if is_selected {
        style(format!("> {text}")).bold().cyan().for_stderr().to_string()
    } else {
        format!("  {text}")
    }
}

pub(super) fn window_too_short() -> Failure {
    Failure::usage("the terminal is too low for a list: make it taller")
}

/// Makes dialoguer draw its items as the picker does.
struct MarkerTheme;

impl Theme for MarkerTheme {
    fn format_select_prompt_item(
        &self,
        f: &mut dyn fmt::Write,
        text: &str,
        active: bool,
    ) -> fmt::Result {
        f.write_str(&marked(text, active))
    }
}
