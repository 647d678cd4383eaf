//! Choosing one row of a table that may be long, with the arrow keys or by typing a part of its name.

use std::io::{self, BufWriter, Stderr, Write};
use std::time::Duration;

use console::truncate_str;
use crossterm::cursor::{MoveTo, MoveToColumn, MoveUp};
use crossterm::queue;
use crossterm::terminal::{Clear, ClearType};
use mandaitor_sdk::text::visible;
use tui_input::Input;

use super::keyboard::{Key, Keyboard};
use super::prompt::{self, unanswered};
use super::{editor, menu, terminal};
use crate::failure::Result;

/// So that a long list leaves the last outcome on the screen.
const LINES_LEFT_ABOVE: usize = 4;
/// The title, the headings, and the line that is typed on.
const LINES_BESIDE_ROWS: usize = 3;
const FEWEST_ROWS: usize = 3;
/// So that no cell pushes the others off the screen.
const WIDEST_CELL: usize = 24;
/// Not every terminal reports that its size has changed, so it is looked at this often.
const SIZE_CHECK: Duration = Duration::from_millis(100);

pub struct Picker<'a> {
    pub title: &'a str,
    pub headings: &'a [&'a str],
    pub rows: &'a [Row],
}

pub struct Row {
    /// One for each heading.
    pub cells: Vec<String>,
    /// What it can be found by.
    pub names: Vec<String>,
}

/// The list while it is on the screen.
struct Screen<'a> {
    picker: &'a Picker<'a>,
    out: BufWriter<Stderr>,
    /// The headings, and then each row.
    table: Vec<String>,
    typed: Input,
    /// The indexes of the rows that match what has been typed.
    matches: Vec<usize>,
    /// The selected match, and the first one that is shown.
    selected: usize,
    top: usize,
    size: (usize, usize),
    lines_drawn: usize,
}

impl Picker<'_> {
    /// The index of the chosen row, or `None` for Esc. Keys that were typed before do not count.
    pub fn pick(&self, first: usize) -> Result<Option<usize>> {
        if terminal::is_plain() {
            return self.pick_by_number();
        }
        if terminal::size().0 <= LINES_BESIDE_ROWS {
            return Err(menu::too_low());
        }
        let keyboard = Keyboard::open().map_err(unanswered)?;
        keyboard.discard_typed_keys().map_err(unanswered)?;
        Screen::new(self, first).run(&keyboard).map_err(unanswered)
    }

    fn pick_by_number(&self) -> Result<Option<usize>> {
        super::note(self.title);
        let mut shown = Vec::from_iter(0..self.rows.len());
        loop {
            for &index in &shown {
                super::note(&menu::numbered(index, &self.sentence(&self.rows[index])));
            }
            let question = format!("Type 1 to {}, or a record to find. q quits:", self.rows.len());
            let typed = match prompt::line(&question, "")? {
                Some(typed) if typed != "q" => typed,
                _ => return Ok(None),
            };
            if let Some(index) = menu::index_of(&typed, self.rows.len()) {
                return Ok(Some(index));
            }
            shown = self.matching(&typed);
            match shown.as_slice() {
                [] => super::note("Nothing matches that. Enter alone lists them all."),
                [only] => return Ok(Some(*only)),
                _ => {}
            }
        }
    }

    /// A screen reader cannot follow columns, so each value comes with its heading.
    fn sentence(&self, row: &Row) -> String {
        let pairs = self.headings.iter().zip(&row.cells).filter(|(_, cell)| *cell != "-");
        let parts = pairs.map(|(heading, cell)| {
            format!("{} {}", heading.to_lowercase(), shortened(cell.trim(), 80))
        });
        super::listed(&Vec::from_iter(parts))
    }

    /// The rows that have `typed` in a name. Those that have exactly that name come first.
    fn matching(&self, typed: &str) -> Vec<usize> {
        // SAP writes a record's number with leading zeros.
        let wanted = typed.trim().trim_start_matches('0').to_lowercase();
        let (mut exact, mut partial) = (Vec::new(), Vec::new());
        for (index, row) in self.rows.iter().enumerate() {
            let names = Vec::from_iter(row.names.iter().map(|name| name.to_lowercase()));
            if !wanted.is_empty() && names.contains(&wanted) {
                exact.push(index);
            } else if wanted.is_empty() || names.iter().any(|name| name.contains(&wanted)) {
                partial.push(index);
            }
        }
        [exact, partial].concat()
    }
}

impl<'a> Screen<'a> {
    fn new(picker: &'a Picker<'a>, first: usize) -> Self {
        let cells =
            |row: &Row| Vec::from_iter(row.cells.iter().map(|cell| shortened(cell, WIDEST_CELL)));
        Self {
            picker,
            out: BufWriter::new(io::stderr()),
            table: super::table_lines(picker.headings, picker.rows.iter().map(cells).collect()),
            typed: Input::default(),
            matches: Vec::from_iter(0..picker.rows.len()),
            selected: first.min(picker.rows.len().saturating_sub(1)),
            top: 0,
            size: terminal::size(),
            lines_drawn: 0,
        }
    }

    fn run(mut self, keyboard: &Keyboard) -> io::Result<Option<usize>> {
        loop {
            self.draw()?;
            let Some(key) = self.key_or_new_size(keyboard)? else { continue };
            let last = self.matches.len().saturating_sub(1);
            match key {
                Key::Enter if self.matches.is_empty() => {}
                Key::Enter => return Ok(Some(self.matches[self.selected])),
                Key::Escape if self.typed.value().is_empty() => return Ok(None),
                Key::Escape => self.retype(Input::reset),
                Key::Up => self.selected = self.selected.checked_sub(1).unwrap_or(last),
                Key::Down if self.selected == last => self.selected = 0,
                Key::Down => self.selected += 1,
                Key::PageUp => self.selected = self.selected.saturating_sub(self.room()),
                Key::PageDown => self.selected = last.min(self.selected + self.room()),
                Key::Edit(edit) => self.retype(|typed| _ = typed.handle(edit)),
                Key::Paste(text) => self.retype(|typed| editor::paste(typed, &text)),
            }
        }
    }

    fn key_or_new_size(&self, keyboard: &Keyboard) -> io::Result<Option<Key>> {
        while terminal::size() == self.size {
            if let Some(key) = keyboard.key_within(SIZE_CHECK)? {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    fn retype(&mut self, edit: impl FnOnce(&mut Input)) {
        let before = self.typed.value().to_owned();
        edit(&mut self.typed);
        // The cursor is shown at the end of what was typed, so it stays there.
        self.typed = Input::new(self.typed.value().to_owned());
        if self.typed.value() != before {
            self.matches = self.picker.matching(self.typed.value());
            self.selected = 0;
        }
    }

    /// How many rows are shown at once.
    fn room(&self) -> usize {
        let free = self.size.0.saturating_sub(LINES_BESIDE_ROWS).max(1);
        free.saturating_sub(LINES_LEFT_ABOVE).max(free.min(FEWEST_ROWS))
    }

    fn draw(&mut self) -> io::Result<()> {
        self.erase()?;
        let shown = self.room().min(self.matches.len());
        self.top = self.top.clamp((self.selected + 1).saturating_sub(shown.max(1)), self.selected);
        self.top = self.top.min(self.matches.len() - shown);

        // A line that the terminal had to break could not be erased again.
        let width = self.size.1.saturating_sub(1);
        let fitted = |text: &str| shortened(text, width.saturating_sub(2));
        let mut lines =
            vec![shortened(self.picker.title, width), menu::marked(&fitted(&self.table[0]), false)];
        for position in self.top..self.top + shown {
            let row = fitted(&self.table[self.matches[position] + 1]);
            lines.push(menu::marked(&row, position == self.selected));
        }
        lines.push(shortened(&self.last_line(shown), width));
        self.lines_drawn = lines.len();
        self.out.write_all(lines.join("\r\n").as_bytes())?;
        self.out.flush()
    }

    fn last_line(&self, shown: usize) -> String {
        let (count, typed) = (self.matches.len(), self.typed.value());
        let place =
            if shown < count { format!("{}/{count} ", self.selected + 1) } else { String::new() };
        if typed.is_empty() {
            format!("{place}Arrows or type to find; Enter. Esc quits.")
        } else if count == 0 {
            format!("Nothing matches. Esc clears. Find: {typed}")
        } else {
            format!("{place}Enter opens. Esc clears. Find: {typed}")
        }
    }

    fn erase(&mut self) -> io::Result<()> {
        let size = terminal::size();
        if size != self.size {
            // Terminals move and break lines in different ways when their size changes.
            self.size = size;
            queue!(self.out, Clear(ClearType::All), MoveTo(0, 0))?;
        } else if self.lines_drawn > 0 {
            let above = u16::try_from(self.lines_drawn - 1).unwrap_or(u16::MAX);
            queue!(self.out, MoveToColumn(0), MoveUp(above), Clear(ClearType::FromCursorDown))?;
        }
        self.lines_drawn = 0;
        Ok(())
    }
}

impl Drop for Screen<'_> {
    fn drop(&mut self) {
        self.erase().and_then(|()| self.out.flush()).ok();
    }
}

fn shortened(text: &str, columns: usize) -> String {
    truncate_str(&visible(text), columns, "...").into_owned()
}
