//! Reading keys.

use std::io::{self, BufRead};
use std::time::Duration;

use console::{Key, Term, measure_text_width};
use mandaitor_sdk::text::visible;

const CTRL_D: char = '\u{4}';
const CTRL_U: char = '\u{15}';

/// Lets the person edit `text` after `prompt`. Esc gives `None`, and Ctrl-C an `Interrupted` error.
/// dialoguer's `Input` ignores Esc, which people press to back out.
pub fn edit_line(prompt: &str, mut text: String) -> io::Result<Option<String>> {
    let term = Term::buffered_stderr();
    let mut on_screen = String::new();
    let ended = loop {
        let room = usize::from(term.size().1).saturating_sub(measure_text_width(prompt) + 2);
        let line = format!("{prompt} {}", tail(&visible(&text), room));
        match line.strip_prefix(&on_screen) {
            Some(added) => term.write_str(added)?,
            None => term.clear_line().and_then(|()| term.write_str(&line))?,
        }
        on_screen = line;
        term.flush()?;
        match term.read_key_raw()? {
            Key::Enter => break Ok(Some(text.trim().to_owned())),
            Key::Escape | Key::Char(CTRL_D) => break Ok(None),
            Key::CtrlC => break Err(io::ErrorKind::Interrupted.into()),
            Key::Backspace => drop(text.pop()),
            Key::Char(CTRL_U) => text.clear(),
            Key::Char(typed) if !typed.is_control() => text.push(typed),
            _ => {}
        }
    };
    term.write_line("")?;
    term.flush()?;
    ended
}

/// As much of the end of `text` as fits into `columns`.
fn tail(text: &str, columns: usize) -> &str {
    let starts = text.char_indices().rev().map(|(start, _)| &text[start..]);
    starts.take_while(|end| measure_text_width(end) <= columns).last().unwrap_or_default()
}

/// What arrives on stdin next. No read is left pending if this is dropped, so it cannot take the
/// keys that are meant for a later question.
pub async fn next_input() -> String {
    loop {
        if has_input() {
            let mut stdin = io::stdin().lock();
            let arrived = stdin.fill_buf().map(<[u8]>::to_vec).unwrap_or_default();
            stdin.consume(arrived.len());
            if !arrived.is_empty() {
                return String::from_utf8_lossy(&arrived).into_owned();
            }
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

#[cfg(unix)]
fn has_input() -> bool {
    rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|bytes| bytes > 0)
}

#[cfg(windows)]
fn has_input() -> bool {
    crossterm::event::poll(Duration::ZERO).unwrap_or(false)
}

/// Drops the keys that have been typed and not yet read, and gives whether there were any.
#[cfg(unix)]
pub fn discard_typed_keys() -> io::Result<bool> {
    let had_keys = has_input();
    rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush)?;
    Ok(had_keys)
}

/// Drops the keys that have been typed and not yet read, and gives whether there were any.
#[cfg(windows)]
pub fn discard_typed_keys() -> io::Result<bool> {
    let mut had_keys = false;
    while crossterm::event::poll(Duration::ZERO)? {
        // The console also reports that a key was released, or that the window has changed.
        had_keys |= crossterm::event::read()?.is_key_press();
    }
    Ok(had_keys)
}
