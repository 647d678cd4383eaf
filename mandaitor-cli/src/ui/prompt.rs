//! Asking a person.

use std::io::{self, IsTerminal};

use clap::Args;

use super::keyboard;
use crate::failure::{Exit, Failure, Result};

#[derive(Args, Clone, Copy)]
pub struct Confirm {
    /// Do not ask first
    #[arg(long, short)]
    pub yes: bool,
}

impl Confirm {
    /// Returns only if the person agrees to what `warning` says.
    pub fn that(self, warning: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        if !is_interactive() {
            return Err(Failure::usage(format!(
                "{warning} There is no terminal to ask on: pass --yes to go ahead."
            )));
        }
        super::note(warning);
        if agrees("Go ahead?")? { Ok(()) } else { Err(cancelled()) }
    }
}

pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// As [`yes_or_no`], but Esc cancels the command.
pub fn agrees(question: &str) -> Result<bool> {
    yes_or_no(question)?.ok_or_else(cancelled)
}

/// Only `y` or `yes`, and then Enter, is yes, and Esc gives `None`. dialoguer's `Confirm` would
/// take the `y` in any word.
pub fn yes_or_no(question: &str) -> Result<Option<bool>> {
    let answer = line(&format!("{question} [y/N]"), "")?;
    // The first line of a longer paste is no answer.
    let is_alone = !keyboard::discard_typed_keys().map_err(unanswered)?;
    Ok(answer.map(|answer| is_alone && matches!(answer.to_lowercase().as_str(), "y" | "yes")))
}

/// The answer, which starts out as `draft`, or `None` for Esc. Whatever was typed before is
/// discarded, so that only someone who has seen the question can answer it.
pub fn line(question: &str, draft: &str) -> Result<Option<String>> {
    let mut lines = super::wrap(question, "", "  ");
    let last = lines.pop().unwrap_or_default();
    for line in lines {
        super::to_stderr(&line);
    }
    keyboard::discard_typed_keys().map_err(unanswered)?;
    keyboard::edit_line(&last, draft.to_owned()).map_err(unanswered)
}

/// What is typed is not shown.
pub fn secret(question: &str) -> Result<String> {
    let typed = dialoguer::Password::new().with_prompt(question).interact();
    Ok(typed.map_err(|error| unanswered(error.into()))?.trim().to_owned())
}

/// The flag's value, or else the person's answer, asked for until `parse` takes it.
pub fn value<T>(
    given: Option<T>,
    flag: &str,
    question: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<T> {
    match given {
        Some(value) => Ok(value),
        None if !is_interactive() => {
            Err(Failure::usage(format!("there is no terminal to ask on: pass {flag}")))
        }
        None => loop {
            match parse(&line(question, "")?.ok_or_else(cancelled)?) {
                Ok(value) => return Ok(value),
                Err(why) => super::note(&why),
            }
        },
    }
}

pub(super) fn unanswered(error: io::Error) -> Failure {
    if error.kind() == io::ErrorKind::Interrupted {
        return Failure::interrupted();
    }
    Failure::io("cannot read the answer", &error)
}

fn cancelled() -> Failure {
    Failure::new(Exit::Other, "CANCELLED", "cancelled; nothing was changed")
}
