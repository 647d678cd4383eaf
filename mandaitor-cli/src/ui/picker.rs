//! Lets a person choose one row of a table that may be long, with the arrow keys or by typing a
//! part of the row's name. On a plain terminal the rows are numbered instead.

use std::io::{self, BufWriter, Stderr, Write};
use std::time::Duration;

use console::truncate_str;
use crossterm::cursor::{MoveTo, MoveToColumn, MoveUp};
use crossterm::queue;
use crossterm::terminal::{Clear, ClearType};
use mandaitor_sdk::text::visible;
use tui_input::Input;

use super::keyboard::{KeyPress, Keyboard};
use super::prompt::{self, read_failure};
use super::{editor, menu, terminal};
use crate::failure::Result;

/// The lines above the list that stay free, so that the last outcome remains on the screen.
const LINES_LEFT_ABOVE: usize = 4;
/// The title, the headings, and the line that is typed on.
const LINES_BESIDE_ROWS: usize = 3;
const MIN_ROWS: usize = 3;
/// Longer cells are cut, so that none pushes the others off the screen.
const MAX_CELL_WIDTH: usize = 24;
/// The window's size is polled, because not every terminal reports a resize.
const RESIZE_POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Picker<'a> {
    pub title: &'a str,
    pub headings: &'a [&'a str],
    pub rows: &'a [Row],
}

pub struct Row {
    /// One cell for each heading.
    pub cells: Vec<String>,
    /// The texts that a search looks in.
    pub names: Vec<String>,
}

/// The list while it is on the screen.
struct Screen<'a> {
    picker: &'a Picker<'a>,
    out: BufWriter<Stderr>,
    /// The headings, and then each row.
    table: Vec<String>,
    /// The search text that the person has typed.
    query: Input,
    /// The indexes of the rows that match what has been typed.
    matches: Vec<usize>,
    /// The position of the selected row in `matches`.
    selected: usize,
    /// The position in `matches` of the first row on the screen.
    top: usize,
    /// The window's rows and columns when the list was last drawn.
    size: (usize, usize),
    lines_drawn: usize,
}

impl Picker<'_> {
    /// Returns the index of the chosen row, or `None` for Esc. The selection starts at the row
    /// `initial`. Keys that were typed before the list appeared are discarded.
    pub fn pick(&self, initial: usize) -> Result<Option<usize>> {
        if terminal::is_plain() {
            return self.pick_by_number();
        }
        if terminal::size().0 <= LINES_BESIDE_ROWS {
            return Err(menu::window_too_short());
        }
        let keyboard = Keyboard::open().map_err(read_failure)?;
        keyboard.discard_typed_keys().map_err(read_failure)?;
        Screen::new(self, initial).run(&keyboard).map_err(read_failure)
    }

    fn pick_by_number(&self) -> Result<Option<usize>> {
        super::note(self.title);
        let mut shown = Vec::from_iter(0..self.rows.len());
        loop {
            for &index in &shown {
                super::note(&menu::numbered(index, &self.sentence(&self.rows[index])));
            }
            let question = format!("Type 1 to {}, or a record to find. q quits:", self.rows.len());
            let query = match prompt::line(&question, "")? {
                Some(query) if query != "q" => query,
                _ => return Ok(None),
            };
            if let Some(index) = menu::index_of(&query, self.rows.len()) {
                return Ok(Some(index));
            }
            shown = self.matching(&query);
            match shown.as_slice() {
                [] => super::note("Nothing matches that. Enter alone lists them all."),
                [only] => return Ok(Some(*only)),
                _ => {}
            }
        }
    }

    /// Formats a row with the heading before each value, because a screen reader cannot follow
    /// columns.
    fn sentence(&self, row: &Row) -> String {
        let pairs = self.headings.iter().zip(&row.cells).filter(|(_, cell)| *cell != "-");
        let parts = pairs.map(|(heading, cell)| {
            format!("{} {}", heading.to_lowercase(), shortened(cell.trim(), 80))
        });
        super::comma_separated(&parts.collect::<Vec<_>>())
    }

    /// Returns the indexes of the rows that have `query` in a name, with exact matches first.
    fn matching(&self, query: &str) -> Vec<usize> {
        // SAP writes a record's number with leading zeros.
        let wanted = query.trim().trim_start_matches('0').to_lowercase();
        let mut exact = Vec::new();
        let mut partial = Vec::new();
        for (index, row) in self.rows.iter().enumerate() {
            let names: Vec<_> = row.names.iter().map(|name| name.to_lowercase()).collect();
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
    fn new(picker: &'a Picker<'a>, initial: usize) -> Self {
        let cells =
            |row: &Row| row.cells.iter().map(|cell| shortened(cell, MAX_CELL_WIDTH)).collect();
        Self {
            picker,
            out: BufWriter::new(io::stderr()),
            table: super::table_lines(picker.headings, picker.rows.iter().map(cells).collect()),
            query: Input::default(),
            matches: Vec::from_iter(0..picker.rows.len()),
            selected: initial.min(picker.rows.len().saturating_sub(1)),
            top: 0,
            size: terminal::size(),
            lines_drawn: 0,
        }
    }

    fn run(mut self, keyboard: &Keyboard) -> io::Result<Option<usize>> {
        loop {
            self.draw()?;
            let Some(key) = self.next_key_or_resize(keyboard)? else { continue };
            let last = self.matches.len().saturating_sub(1);
            match key {
                KeyPress::Enter if self.matches.is_empty() => {}
                KeyPress::Enter => return Ok(Some(self.matches[self.selected])),
                KeyPress::Escape if self.query.value().is_empty() => return Ok(None),
                KeyPress::Escape => self.edit_query(Input::reset),
                KeyPress::Up => self.selected = self.selected.checked_sub(1).unwrap_or(last),
                KeyPress::Down if self.selected == last => self.selected = 0,
                KeyPress::Down => self.selected += 1,
                KeyPress::PageUp => self.selected = self.selected.saturating_sub(self.page_size()),
                KeyPress::PageDown => self.selected = last.min(self.selected + self.page_size()),
                KeyPress::Edit(edit) => self.edit_query(|query| _ = query.handle(edit)),
                KeyPress::Paste(text) => self.edit_query(|query| editor::paste(query, &text)),
            }
        }
    }

    /// Waits for a key. Returns `None` if the window is resized first.
    fn next_key_or_resize(&self, keyboard: &Keyboard) -> io::Result<Option<KeyPress>> {
        while terminal::size() == self.size {
            if let Some(key) = keyboard.key_within(RESIZE_POLL_INTERVAL)? {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    /// Applies `edit` to the search text, and searches again if the text has changed.
    fn edit_query(&mut self, edit: impl FnOnce(&mut Input)) {
        let before = self.query.value().to_owned();
        edit(&mut self.query);
        // The cursor is always drawn at the end of the text, so it is moved back there.
        self.query = Input::new(self.query.value().to_owned());
        if self.query.value() != before {
            self.matches = self.picker.matching(self.query.value());
            self.selected = 0;
        }
    }

    /// Returns how many rows are shown at once.
    fn page_size(&self) -> usize {
        let free = self.size.0.saturating_sub(LINES_BESIDE_ROWS).max(1);
        free.saturating_sub(LINES_LEFT_ABOVE).max(free.min(MIN_ROWS))
    }

    fn draw(&mut self) -> io::Result<()> {
        self.erase()?;
        let shown = self.page_size().min(self.matches.len());
        // Scroll just far enough to show the selected row, and never past the last match.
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
        let count = self.matches.len();
        let query = self.query.value();
        let position =
            if shown < count { format!("{}/{count} ", self.selected + 1) } else { String::new() };
        if query.is_empty() {
            format!("{position}Arrows or type to find; Enter. Esc quits.")
        } else if count == 0 {
            format!("Nothing matches. Esc clears. Find: {query}")
        } else {
            format!("{position}Enter opens. Esc clears. Find: {query}")
        }
    }

    fn erase(&mut self) -> io::Result<()> {
        let size = terminal::size();
        if size != self.size {
            // Terminals rewrap lines in different ways on a resize, so the whole screen is cleared.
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

/// Escapes `text`, and cuts it to fit into `columns`.
fn shortened(text: &str, columns: usize) -> String {
    truncate_str(&visible(text), columns, "...").into_owned()
}
