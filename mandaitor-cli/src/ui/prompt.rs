//! Asking a person.

use std::io;

use clap::Args;

use super::editor::Editor;
use super::keyboard::{Key, Keyboard};
pub use super::terminal::is_interactive;
use crate::failure::{Exit, Failure, Result};

#[derive(Args, Clone, Copy)]
pub struct ConfirmFlag {
    /// Do not ask first
    #[arg(long, short)]
    pub yes: bool,
}

impl ConfirmFlag {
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

/// As [`yes_or_no`], but Esc cancels the command.
pub fn agrees(question: &str) -> Result<bool> {
    yes_or_no(question)?.ok_or_else(cancelled)
}

/// Only a typed `y` or `yes`, and then Enter, is yes, and Esc gives `None`. dialoguer's `Confirm`
/// would take the `y` in any word.
pub fn yes_or_no(question: &str) -> Result<Option<bool>> {
    typed_answer(&format!("{question} [y/N]"), |answer| {
        answer.eq_ignore_ascii_case("y") || answer.eq_ignore_ascii_case("yes")
    })
}

/// Whether the person types an answer that `is_right`, or `None` for Esc. A paste is never right.
pub fn typed_answer(question: &str, is_right: impl Fn(&str) -> bool) -> Result<Option<bool>> {
    let (keyboard, prompt) = ask(question)?;
    let answer = Editor::new(&prompt, "").read(&keyboard).map_err(unanswered)?;
    // A terminal that does not mark a paste sends the rest of it right after its first line.
    let has_more = keyboard.discard_typed_keys().map_err(unanswered)?;
    Ok(answer.map(|answer| !answer.was_pasted && !has_more && is_right(&answer.text)))
}

/// The answer, which starts out as `draft`, or `None` for Esc.
pub fn line(question: &str, draft: &str) -> Result<Option<String>> {
    let (keyboard, prompt) = ask(question)?;
    let answer = Editor::new(&prompt, draft).read(&keyboard).map_err(unanswered)?;
    Ok(answer.map(|answer| answer.text))
}

/// What is typed is not shown, and Esc cancels the command.
pub fn secret(question: &str) -> Result<String> {
    loop {
        let (keyboard, prompt) = ask(&format!("{question}:"))?;
        let answer = Editor::secret(&prompt).read(&keyboard).map_err(unanswered)?;
        let secret = answer.ok_or_else(cancelled)?.text;
        if !secret.is_empty() {
            return Ok(secret);
        }
    }
}

/// A line that may be pasted while other work goes on. Esc cancels the command.
pub async fn pasted_line(prompt: &str) -> Result<String> {
    let keyboard = Keyboard::open().map_err(unanswered)?;
    let answer = Editor::new(prompt, "").read_async(&keyboard).await.map_err(unanswered)?;
    Ok(answer.ok_or_else(cancelled)?.text)
}

/// Ends when the person presses Esc or Ctrl-C. Without a terminal it never ends.
pub async fn cancellation() -> Failure {
    if !is_interactive() {
        return std::future::pending().await;
    }
    let escape = async {
        let keyboard = Keyboard::open()?;
        while !matches!(keyboard.next_key().await?, Key::Escape) {}
        Ok(())
    };
    escape.await.map_or_else(unanswered, |()| cancelled())
}

/// Prints all but the last line of a question, and gives that line. Whatever was typed before is
/// discarded, so that only someone who has seen the question can answer it.
fn ask(question: &str) -> Result<(Keyboard, String)> {
    const ROOM_FOR_AN_ANSWER: usize = 8;
    let mut lines = super::wrap(question, "", "  ");
    let last_width = lines.last().map_or(0, |line| console::measure_text_width(line));
    let fits = last_width + ROOM_FOR_AN_ANSWER <= super::terminal::size().1;
    let last = if fits { lines.pop().unwrap_or_default() } else { ">".to_owned() };
    let keyboard = Keyboard::open().map_err(unanswered)?;
    keyboard.discard_typed_keys().map_err(unanswered)?;
    for line in lines {
        // While the keyboard is open, a line feed does not go back to the first column.
        super::to_stderr(&format!("{line}\r"));
    }
    Ok((keyboard, last))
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
