//! One line that a person edits after a prompt.

use std::io;

use console::{Term, measure_text_width, truncate_str};
use mandaitor_sdk::text::visible;
use tui_input::{Input, InputRequest};

use super::keyboard::{Key, Keyboard};
use super::terminal;

/// A line that ended with Enter.
pub struct Answer {
    pub text: String,
    /// Whether the terminal said that some of it was pasted.
    pub was_pasted: bool,
}

pub struct Editor {
    term: Term,
    prompt: String,
    input: Input,
    is_secret: bool,
    is_plain: bool,
    was_pasted: bool,
    /// What the line shows, if the cursor is at its end.
    on_screen: Option<String>,
}

impl Editor {
    /// `prompt` must fit on one line, and be safe to show.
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

    /// What is typed is not shown.
    pub fn secret(prompt: &str) -> Self {
        let mut editor = Self::new(prompt, "");
        editor.is_secret = true;
        editor
    }

    /// Gives `None` for Esc, and an `Interrupted` error for Ctrl-C.
    pub fn read(mut self, keyboard: &Keyboard) -> io::Result<Option<Answer>> {
        loop {
            self.draw()?;
            if let Some(ending) = self.take_keys(keyboard.key()?, keyboard)? {
                return self.answer(&ending);
            }
        }
    }

    /// As [`read`](Self::read), but other work can go on.
    pub async fn read_async(mut self, keyboard: &Keyboard) -> io::Result<Option<Answer>> {
        loop {
            self.draw()?;
            if let Some(ending) = self.take_keys(keyboard.next_key().await?, keyboard)? {
                return self.answer(&ending);
            }
        }
    }

    /// Takes `first` and the keys that follow it at once, so that a long paste is drawn only once.
    /// Gives Enter or Esc if one of them has ended the line.
    fn take_keys(&mut self, first: Key, keyboard: &Keyboard) -> io::Result<Option<Key>> {
        let mut next = Some(first);
        while let Some(key) = next {
            match key {
                Key::Enter | Key::Escape => return Ok(Some(key)),
                Key::Edit(edit) => self.edit(edit),
                Key::Paste(text) => {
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
        let is_at_the_end =
            matches!(edit, InsertChar(_) | DeletePrevChar | DeletePrevWord | DeleteLine);
        if is_at_the_end || !self.is_plain {
            self.input.handle(edit);
        }
    }

    fn answer(mut self, ending: &Key) -> io::Result<Option<Answer>> {
        self.draw()?;
        let text = self.input.value().trim().to_owned();
        let answer = Answer { text, was_pasted: self.was_pasted };
        Ok(if matches!(ending, Key::Enter) { Some(answer) } else { None })
    }

    fn draw(&mut self) -> io::Result<()> {
        let (before, after) = self.visible_parts();
        let line = format!("{}{before}{after}", self.prompt);
        match self.on_screen.as_deref() {
            Some(shown) if line.starts_with(shown) => self.term.write_str(&line[shown.len()..])?,
            Some(shown) if self.is_plain => {
                let kept = String::from_iter(
                    shown.chars().zip(line.chars()).map_while(|(a, b)| (a == b).then_some(a)),
                );
                let rub_out = "\x08 \x08".repeat(measure_text_width(&shown[kept.len()..]));
                self.term.write_str(&(rub_out + &line[kept.len()..]))?;
            }
            _ => {
                self.term.clear_line()?;
                self.term.write_str(&line)?;
            }
        }
        self.term.write_str(&"\x08".repeat(measure_text_width(&after)))?;
        self.on_screen = if after.is_empty() { Some(line) } else { None };
        self.term.flush()
    }

    /// The text before and after the cursor, as far as it fits beside the prompt.
    fn visible_parts(&self) -> (String, String) {
        if self.is_secret {
            return Default::default();
        }
        let text = self.input.value();
        let cursor = text.char_indices().nth(self.input.cursor()).map_or(text.len(), |(at, _)| at);
        let (before, after) = (visible(&text[..cursor]), visible(&text[cursor..]));
        if self.is_plain {
            return (before.into_owned(), String::new());
        }
        let room = terminal::size().1.saturating_sub(measure_text_width(&self.prompt) + 1);
        let before = tail(&before, room - measure_text_width(&after).min(room / 3));
        (
            before.to_owned(),
            truncate_str(&after, room - measure_text_width(before), "").into_owned(),
        )
    }
}

/// However the editing ends, what follows begins on a line of its own.
impl Drop for Editor {
    fn drop(&mut self) {
        self.term.write_str("\r\n").and_then(|()| self.term.flush()).ok();
    }
}

/// Inserts pasted text as one line.
pub fn paste(input: &mut Input, text: &str) {
    for letter in text.trim().chars() {
        input.handle(InputRequest::InsertChar(if letter.is_control() { ' ' } else { letter }));
    }
}

/// As much of the end of `text` as fits into `columns`.
fn tail(text: &str, columns: usize) -> &str {
    let ends = text.char_indices().rev().map(|(start, _)| &text[start..]);
    ends.take_while(|end| measure_text_width(end) <= columns).last().unwrap_or_default()
}
