//! Reads keys in raw mode. Everything but dialoguer's menu reads the keyboard through this module.

use std::io;
use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use crossterm::terminal;
use tui_input::InputRequest;
use tui_input::backend::crossterm::to_input_request;

/// The characters of a paste follow each other faster than this.
const MAX_PASTE_GAP: Duration = Duration::from_millis(10);

pub enum KeyPress {
    Enter,
    Escape,
    Up,
    Down,
    PageUp,
    PageDown,
    /// A character, or a key that edits a line.
    Edit(InputRequest),
    /// Text that the terminal says was pasted. Some terminals send a paste as single keys instead.
    Paste(String),
}

/// Keeps the terminal in raw mode until it is dropped, so that each key arrives at once and is not
/// echoed. Every method that reads returns an `Interrupted` error for Ctrl-C.
pub struct Keyboard(());

impl Keyboard {
    pub fn open() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        // It exists before the next step, so that a failure there restores the terminal.
        let keyboard = Self(());
        super::terminal::set_mode(super::terminal::MARK_PASTES)?;
        Ok(keyboard)
    }

    /// Waits up to `timeout` for a key.
    pub fn key_within(&self, timeout: Duration) -> io::Result<Option<KeyPress>> {
        while event::poll(timeout)? {
            if let Some(key) = key_from_event(event::read()?)? {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    /// Returns the next key if it has arrived, or arrives as quickly as the rest of a paste would.
    pub fn pending_key(&self) -> io::Result<Option<KeyPress>> {
        self.key_within(MAX_PASTE_GAP)
    }

    pub fn wait_for_key(&self) -> io::Result<KeyPress> {
        loop {
            if let Some(key) = key_from_event(event::read()?)? {
                return Ok(key);
            }
        }
    }

    /// Like [`wait_for_key`](Self::wait_for_key), but lets other futures run. It polls, so that
    /// dropping the future leaves no blocked read that could consume the keys of a later question.
    pub async fn wait_for_key_async(&self) -> io::Result<KeyPress> {
        loop {
            if let Some(key) = self.pending_key()? {
                return Ok(key);
            }
            tokio::time::sleep(4 * MAX_PASTE_GAP).await;
        }
    }

    /// Discards the keys that were typed and not yet read, and returns whether there were any.
    pub fn discard_typed_keys(&self) -> io::Result<bool> {
        let mut had_keys = false;
        // This polls twice, because on a busy machine one short wait can expire before the keyboard
        // has been checked.
        while self.pending_key()?.is_some() || self.pending_key()?.is_some() {
            had_keys = true;
        }
        Ok(had_keys)
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        super::terminal::set_mode(super::terminal::DO_NOT_MARK_PASTES).ok();
        terminal::disable_raw_mode().ok();
    }
}

/// Returns `None` for an event that the prompts ignore. On Windows those include the release of a
/// key and a change of focus.
fn key_from_event(event: Event) -> io::Result<Option<KeyPress>> {
    let (code, modifiers) = match event {
        Event::Paste(text) => return Ok(Some(KeyPress::Paste(text))),
        Event::Key(KeyEvent { code, modifiers, kind, .. }) if kind != KeyEventKind::Release => {
            (code, modifiers)
        }
        _ => return Ok(None),
    };
    Ok(match (code, modifiers) {
        (KeyCode::Char('c'), KeyModifiers::CONTROL) => {
            return Err(io::ErrorKind::Interrupted.into());
        }
        // A line feed arrives as Ctrl-J.
        (KeyCode::Enter, _) | (KeyCode::Char('j'), KeyModifiers::CONTROL) => Some(KeyPress::Enter),
        (KeyCode::Esc, _) | (KeyCode::Char('d'), KeyModifiers::CONTROL) => Some(KeyPress::Escape),
        (KeyCode::Up | KeyCode::BackTab, _) => Some(KeyPress::Up),
        (KeyCode::Down | KeyCode::Tab, _) => Some(KeyPress::Down),
        (KeyCode::PageUp, _) => Some(KeyPress::PageUp),
        (KeyCode::PageDown, _) => Some(KeyPress::PageDown),
        (KeyCode::Char(typed), _) if typed.is_control() => None,
        _ => to_input_request(&Event::Key(KeyEvent::new(code, modifiers))).map(KeyPress::Edit),
    })
}
