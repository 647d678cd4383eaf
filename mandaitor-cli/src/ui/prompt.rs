//! Asking a person.

use std::io::{self, IsTerminal, Write};

use clap::Args;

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

/// Enter alone is no.
pub fn agrees(question: &str) -> Result<bool> {
    Ok(matches!(afresh(&format!("{question} [y/N]"))?.to_lowercase().as_str(), "y" | "yes"))
}

/// Asks after discarding whatever was typed before, so that only someone who has seen the
/// question can answer it.
pub fn afresh(question: &str) -> Result<String> {
    discard_typed_keys()
        .map_err(|error| Failure::io("cannot clear the keyboard's input", &error))?;
    line(question)
}

pub fn line(question: &str) -> Result<String> {
    write!(io::stderr(), "{} ", super::wrap(question, "", "  ").join("\n")).ok();
    let mut answer = String::new();
    match io::stdin().read_line(&mut answer) {
        Ok(0) => {
            super::to_stderr("");
            Err(cancelled())
        }
        Ok(_) => Ok(answer.trim().to_owned()),
        Err(error) => Err(Failure::io("cannot read the answer", &error)),
    }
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
            match parse(&line(question)?) {
                Ok(value) => return Ok(value),
                Err(why) => super::note(&why),
            }
        },
    }
}

pub const CANCELLED: &str = "CANCELLED";

fn cancelled() -> Failure {
    Failure::new(Exit::Other, CANCELLED, "cancelled; nothing was changed")
}

#[cfg(unix)]
fn discard_typed_keys() -> io::Result<()> {
    Ok(rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush)?)
}

#[cfg(windows)]
fn discard_typed_keys() -> io::Result<()> {
    while crossterm::event::poll(std::time::Duration::ZERO)? {
        crossterm::event::read()?;
    }
    Ok(())
}
