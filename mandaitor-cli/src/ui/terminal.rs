//! What the terminal can do, and the escape sequences that switch its modes.

use std::io::{self, IsTerminal, Write};

use console::Term;

/// The environment variable that turns on plain prompts, for screen readers.
const PLAIN_VARIABLE: &str = "MANDAITOR_PLAIN_PROMPTS";

/// Turns on bracketed paste, in which the terminal marks the start and the end of pasted text.
pub const MARK_PASTES: &str = "\x1b[?2004h";
pub const DO_NOT_MARK_PASTES: &str = "\x1b[?2004l";
/// Another program may have left the arrow keys sending codes that dialoguer does not know.
pub const NORMAL_ARROW_KEYS: &str = "\x1b[?1l";

/// Returns whether a person can be asked, which needs a terminal on both stdin and stderr.
pub fn is_interactive() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Returns whether output must be plain lines, with no escape sequences and no redrawing.
pub fn is_plain() -> bool {
    let is_asked_for =
        std::env::var_os(PLAIN_VARIABLE).is_some_and(|value| !value.is_empty() && value != "0");
    is_asked_for || std::env::var_os("TERM").is_some_and(|name| name == "dumb")
}

/// Returns the window's size as `(rows, columns)`.
pub fn size() -> (usize, usize) {
    let (rows, columns) = Term::stderr().size();
    (rows.into(), columns.into())
}

/// Sends one of the sequences above. Does nothing on a plain terminal, or on Windows, which reports
/// keys as events and has no such modes.
pub fn set_mode(sequence: &str) -> io::Result<()> {
    if cfg!(windows) || is_plain() {
        return Ok(());
    }
    io::stderr().write_all(sequence.as_bytes())
}
