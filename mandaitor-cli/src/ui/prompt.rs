//! Asks a person for a confirmation, a line of text or a secret.
//!
//! Keys that were typed before a question appeared are discarded, and a confirmation that is
//! recognized as pasted is refused, so that nothing is confirmed by accident.

use std::io;

use clap::Args;

use super::editor::Editor;
use super::keyboard::{KeyPress, Keyboard};
pub use super::terminal::is_interactive;
use crate::failure::{Exit, Failure, Result};

#[derive(Args, Clone, Copy)]
pub struct ConfirmFlag {
    /// Do not ask first
    #[arg(long, short)]
    pub yes: bool,
}

impl ConfirmFlag {
    /// Shows `warning` and asks whether to go ahead, unless `--yes` was given. Fails if the person
    /// declines, or if there is no terminal to ask on.
    pub fn confirm(self, warning: &str) -> Result<()> {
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

/// Like [`yes_or_no`], but Esc cancels the command.
pub fn agrees(question: &str) -> Result<bool> {
    yes_or_no(question)?.ok_or_else(cancelled)
}

/// Asks a question whose default answer is no. Only a typed `y` or `yes`, followed by Enter, means
/// yes. Returns `None` for Esc.
///
/// dialoguer's `Confirm` is not used, because it would accept the `y` in any word.
pub fn yes_or_no(question: &str) -> Result<Option<bool>> {
    typed_answer(&format!("{question} [y/N]"), |answer| {
        answer.eq_ignore_ascii_case("y") || answer.eq_ignore_ascii_case("yes")
    })
}

/// Returns whether the person types an answer that `is_expected` accepts, or `None` for Esc. An
/// answer is refused if the terminal marks it as pasted, or if more keys follow it at once. A paste
/// of a single line goes unnoticed on a terminal that does not mark pastes.
pub fn typed_answer(question: &str, is_expected: impl Fn(&str) -> bool) -> Result<Option<bool>> {
    let (keyboard, prompt) = show_question(question)?;
    let answer = Editor::new(&prompt, "").read(&keyboard).map_err(read_failure)?;
    // A terminal that does not mark a paste sends the rest of it right after its first line.
    let has_more = keyboard.discard_typed_keys().map_err(read_failure)?;
    Ok(answer.map(|answer| !answer.was_pasted && !has_more && is_expected(&answer.text)))
}

/// Asks for a line of text, with `draft` filled in. Returns `None` for Esc.
pub fn line(question: &str, draft: &str) -> Result<Option<String>> {
    let (keyboard, prompt) = show_question(question)?;
    let answer = Editor::new(&prompt, draft).read(&keyboard).map_err(read_failure)?;
    Ok(answer.map(|answer| answer.text))
}

/// Asks for a secret without showing what is typed, until the answer is not empty. Esc cancels the
/// command.
pub fn secret(question: &str) -> Result<String> {
    loop {
        let (keyboard, prompt) = show_question(&format!("{question}:"))?;
        let answer = Editor::secret(&prompt).read(&keyboard).map_err(read_failure)?;
        let secret = answer.ok_or_else(cancelled)?.text;
        if !secret.is_empty() {
            return Ok(secret);
        }
    }
}

/// Reads a line, which may be pasted, while other futures run. Esc cancels the command. Unlike the
/// other prompts, it keeps the keys that were typed before it appeared.
pub async fn pasted_line(prompt: &str) -> Result<String> {
    let keyboard = Keyboard::open().map_err(read_failure)?;
    let answer = Editor::new(prompt, "").read_async(&keyboard).await.map_err(read_failure)?;
    Ok(answer.ok_or_else(cancelled)?.text)
}

/// Waits until the person presses Esc or Ctrl-C, and returns the matching failure. Without a
/// terminal it waits forever.
pub async fn cancellation() -> Failure {
    if !is_interactive() {
        return std::future::pending().await;
    }
    let escape = async {
        let keyboard = Keyboard::open()?;
        while !matches!(keyboard.wait_for_key_async().await?, KeyPress::Escape) {}
        Ok(())
    };
    match escape.await {
        Ok(()) => cancelled(),
        Err(error) => read_failure(error),
    }
}

/// Opens the keyboard, prints all but the last line of a question, and returns that line as the
/// editor's prompt. Earlier keys are discarded, so that only someone who has seen the question can
/// answer it.
fn show_question(question: &str) -> Result<(Keyboard, String)> {
    const ROOM_FOR_AN_ANSWER: usize = 8;
    let mut lines = super::wrap(question, "", "  ");
    let last_width = lines.last().map_or(0, |line| console::measure_text_width(line));
    let fits = last_width + ROOM_FOR_AN_ANSWER <= super::terminal::size().1;
    let last = if fits { lines.pop().unwrap_or_default() } else { ">".to_owned() };
    let keyboard = Keyboard::open().map_err(read_failure)?;
    keyboard.discard_typed_keys().map_err(read_failure)?;
    for line in lines {
        // In raw mode, a line feed does not go back to the first column.
        super::to_stderr(&format!("{line}\r"));
    }
    Ok((keyboard, last))
}

/// Returns the flag's value if it was given. Otherwise asks until `parse` accepts the answer, or
/// fails if there is no terminal.
pub fn value<T>(
    flag_value: Option<T>,
    flag: &str,
    question: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<T> {
    match flag_value {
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

/// Converts an error from the keyboard or the terminal. Ctrl-C arrives as `Interrupted`.
pub(super) fn read_failure(error: io::Error) -> Failure {
    if error.kind() == io::ErrorKind::Interrupted {
        return Failure::interrupted();
    }
    Failure::io("cannot read the answer", &error)
}

fn cancelled() -> Failure {
    Failure::new(Exit::Other, "CANCELLED", "cancelled; nothing was changed")
}
