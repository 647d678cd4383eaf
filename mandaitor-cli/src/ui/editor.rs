//! A line editor for the answer to a prompt.
//!
//! It reports whether the answer was pasted, so that a confirmation can refuse a paste.

use std::io;

use console::{Term, measure_text_width, truncate_str};
use mandaitor_sdk::text::visible;
use tui_input::{Input, InputRequest};

use super::keyboard::{KeyPress, Keyboard};
use super::terminal;

/// A line that ended with Enter.
pub struct EnteredLine {
    pub text: String,
    /// Whether the terminal reported that some of the text was pasted.
    pub was_pasted: bool,
}

pub struct Editor {
    term: Term,
    prompt: String,
    input: Input,
    is_secret: bool,
    /// Whether the terminal is [plain](terminal::is_plain), so that the line cannot be redrawn.
    is_plain: bool,
    was_pasted: bool,
    /// The line as it was last drawn, or `None` if the cursor is not at its end. With it, `draw`
    /// writes only what has changed.
    on_screen: Option<String>,
}

impl Editor {
    /// Starts with `draft` as the text. `prompt` must fit on one line, and must already be escaped.
    pub fn new(prompt: &str, draft: &str) -> Self {
        Self {
            term: Term::buffered_stderr(),
            prompt: format!("{prompt} "),
            input: Input::new(draft.to_owned()),
            is_secret: false,
            is_plain: terminal::is_plain(),
            was_pasted: false,
            on_screen: Some(String::new()),
        }
    }

    /// Creates an editor that does not show what is typed.
    pub fn secret(prompt: &str) -> Self {
        let mut editor = Self::new(prompt, "");
        editor.is_secret = true;
        editor
    }

    /// Reads keys until Enter. Returns `None` for Esc, and an `Interrupted` error for Ctrl-C.
    pub fn read(mut self, keyboard: &Keyboard) -> io::Result<Option<EnteredLine>> {
        loop {
            self.draw()?;
            if let Some(ending) = self.handle_keys(keyboard.wait_for_key()?, keyboard)? {
                return self.finish(&ending);
            }
        }
    }

    /// Like [`read`](Self::read), but lets other futures run while it waits.
    pub async fn read_async(mut self, keyboard: &Keyboard) -> io::Result<Option<EnteredLine>> {
        loop {
            self.draw()?;
            if let Some(ending) =
                self.handle_keys(keyboard.wait_for_key_async().await?, keyboard)?
            {
                return self.finish(&ending);
            }
        }
    }

    /// Applies `first` and the keys that follow it immediately, so that a long paste is drawn only
    /// once. Returns Enter or Esc if that key ended the line.
    fn handle_keys(
        &mut self,
        first: KeyPress,
        keyboard: &Keyboard,
    ) -> io::Result<Option<KeyPress>> {
        let mut next = Some(first);
        while let Some(key) = next {
            match key {
                KeyPress::Enter | KeyPress::Escape => return Ok(Some(key)),
                KeyPress::Edit(edit) => self.edit(edit),
                KeyPress::Paste(text) => {
                    self.was_pasted = true;
                    paste(&mut self.input, &text);
                }
                _ => {}
            }
            next = keyboard.pending_key()?;
        }
        Ok(None)
    }

    fn edit(&mut self, edit: InputRequest) {
        use InputRequest::{DeleteLine, DeletePrevChar, DeletePrevWord, InsertChar};
        // A plain terminal cannot show a cursor in the middle of the line.
        let edits_at_the_end =
            matches!(edit, InsertChar(_) | DeletePrevChar | DeletePrevWord | DeleteLine);
        if edits_at_the_end || !self.is_plain {
            self.input.handle(edit);
        }
    }

    fn finish(mut self, ending: &KeyPress) -> io::Result<Option<EnteredLine>> {
        self.draw()?;
        let text = self.input.value().trim().to_owned();
        let answer = EnteredLine { text, was_pasted: self.was_pasted };
        Ok(if matches!(ending, KeyPress::Enter) { Some(answer) } else { None })
    }

    fn draw(&mut self) -> io::Result<()> {
        let (before, after) = self.visible_parts();
        let line = format!("{}{before}{after}", self.prompt);
        match self.on_screen.as_deref() {
            Some(shown) if line.starts_with(shown) => self.term.write_str(&line[shown.len()..])?,
            // A plain terminal cannot clear a line, so the changed end is erased with backspaces.
            Some(shown) if self.is_plain => {
                let kept = common_prefix_len(shown, &line);
                let erase = "\x08 \x08".repeat(measure_text_width(&shown[kept..]));
                self.term.write_str(&(erase + &line[kept..]))?;
            }
            _ => {
                self.term.clear_line()?;
                self.term.write_str(&line)?;
            }
        }
        // Backspaces move the cursor from the end of the line to its position.
        self.term.write_str(&"\x08".repeat(measure_text_width(&after)))?;
        self.on_screen = if after.is_empty() { Some(line) } else { None };
        self.term.flush()
    }

    /// Returns the text before and after the cursor, as far as it fits beside the prompt.
    fn visible_parts(&self) -> (String, String) {
        if self.is_secret {
            return Default::default();
        }
        let text = self.input.value();
        let cursor = text.char_indices().nth(self.input.cursor()).map_or(text.len(), |(at, _)| at);
        let before = visible(&text[..cursor]);
        let after = visible(&text[cursor..]);
        if self.is_plain {
            return (before.into_owned(), String::new());
        }
        let room = terminal::size().1.saturating_sub(measure_text_width(&self.prompt) + 1);
        // Up to a third of the room is reserved for the text after the cursor.
        let reserved = measure_text_width(&after).min(room / 3);
        let before = tail(&before, room - reserved);
        let after = truncate_str(&after, room - measure_text_width(before), "");
        (before.to_owned(), after.into_owned())
    }
}

/// Ends the line however the editing ended, so that later output begins on a line of its own.
impl Drop for Editor {
    fn drop(&mut self) {
        self.term.write_str("\r\n").and_then(|()| self.term.flush()).ok();
    }
}

/// Inserts pasted text as one line.
pub fn paste(input: &mut Input, text: &str) {
    for character in text.trim().chars() {
        input.handle(InputRequest::InsertChar(if character.is_control() {
            ' '
        } else {
            character
        }));
    }
}

/// Returns the length in bytes of the characters that both texts begin with.
fn common_prefix_len(left: &str, right: &str) -> usize {
    let same = left.chars().zip(right.chars()).take_while(|(a, b)| a == b);
    same.map(|(character, _)| character.len_utf8()).sum()
}

/// Returns as much of the end of `text` as fits into `columns`.
fn tail(text: &str, columns: usize) -> &str {
    let ends = text.char_indices().rev().map(|(start, _)| &text[start..]);
    ends.take_while(|end| measure_text_width(end) <= columns).last().unwrap_or_default()
}
