//! Reading keys. Everything but dialoguer's menu reads the keyboard through this module.

use std::io;
use std::time::Duration;

use crossterm::event::{self, Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use crossterm::terminal;
use tui_input::InputRequest;
use tui_input::backend::crossterm::to_input_request;

/// The characters of a paste follow each other faster than this.
const PAUSE: Duration = Duration::from_millis(10);

pub enum Key {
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

/// While this exists, the terminal passes each key on at once, and does not echo it.
pub struct Keyboard(());

impl Keyboard {
    pub fn open() -> io::Result<Self> {
        terminal::enable_raw_mode()?;
        super::terminal::set_mode(super::terminal::MARK_PASTES)?;
        Ok(Self(()))
    }

    /// Waits up to `patience` for a key. Ctrl-C gives an `Interrupted` error.
    pub fn key_within(&self, patience: Duration) -> io::Result<Option<Key>> {
        while event::poll(patience)? {
            if let Some(key) = key_of(event::read()?)? {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    /// The next key, if it has arrived or is about to.
    pub fn pending_key(&self) -> io::Result<Option<Key>> {
        self.key_within(PAUSE)
    }

    pub fn key(&self) -> io::Result<Key> {
        loop {
            if let Some(key) = key_of(event::read()?)? {
                return Ok(key);
            }
        }
    }

    /// As [`key`](Self::key), but other work can go on. Dropping the future leaves no read behind
    /// that could take the keys of a later question.
    pub async fn next_key(&self) -> io::Result<Key> {
        loop {
            if let Some(key) = self.pending_key()? {
                return Ok(key);
            }
            tokio::time::sleep(4 * PAUSE).await;
        }
    }

    /// Drops the keys that have been typed and not yet read, and gives whether there were any.
    pub fn discard_typed_keys(&self) -> io::Result<bool> {
        let mut had_keys = false;
        // On a busy machine, one short wait can be over before it has looked at the keyboard.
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

/// `None` for what is no key of ours. Windows also reports that a key was released, or that the
/// window has the focus.
fn key_of(event: Event) -> io::Result<Option<Key>> {
    let (code, modifiers) = match event {
        Event::Paste(text) => return Ok(Some(Key::Paste(text))),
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
        (KeyCode::Enter, _) | (KeyCode::Char('j'), KeyModifiers::CONTROL) => Some(Key::Enter),
        (KeyCode::Esc, _) | (KeyCode::Char('d'), KeyModifiers::CONTROL) => Some(Key::Escape),
        (KeyCode::Up | KeyCode::BackTab, _) => Some(Key::Up),
        (KeyCode::Down | KeyCode::Tab, _) => Some(Key::Down),
        (KeyCode::PageUp, _) => Some(Key::PageUp),
        (KeyCode::PageDown, _) => Some(Key::PageDown),
        (KeyCode::Char(typed), _) if typed.is_control() => None,
        _ => to_input_request(&Event::Key(KeyEvent::new(code, modifiers))).map(Key::Edit),
    })
}
