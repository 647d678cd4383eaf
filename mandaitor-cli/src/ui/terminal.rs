//! What the terminal can do.

use std::io::{self, IsTerminal, Write};

use console::Term;

/// The setting for screen readers.
pub const PLAIN_VARIABLE: &str = "MANDAITOR_PLAIN_PROMPTS";

pub const MARK_PASTES: &str = "\x1b[?2004h";
pub const DO_NOT_MARK_PASTES: &str = "\x1b[?2004l";
/// Another program may have left the arrow keys sending codes that dialoguer does not know.
pub const NORMAL_ARROW_KEYS: &str = "\x1b[?1l";

pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Whether output must be plain lines, with no escape sequence and nothing that is redrawn.
pub fn is_plain() -> bool {
    let is_asked_for =
        std::env::var_os(PLAIN_VARIABLE).is_some_and(|it| !it.is_empty() && it != "0");
    is_asked_for || std::env::var_os("TERM").is_some_and(|name| name == "dumb")
}

/// The rows and the columns.
pub fn size() -> (usize, usize) {
    let (rows, columns) = Term::stderr().size();
    (rows.into(), columns.into())
}

/// Sends one of the sequences above. Windows reports keys as events, and has no such modes.
pub fn set_mode(sequence: &str) -> io::Result<()> {
    if cfg!(windows) || is_plain() {
        return Ok(());
    }
    io::stderr().write_all(sequence.as_bytes())
}
