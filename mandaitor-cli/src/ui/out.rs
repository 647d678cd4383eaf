//! Prints a command's results to stdout, as text for people or as JSON with `--json`.

use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, OnceLock};

use comfy_table::{Table, presets};
use console::{Term, measure_text_width};
use futures_util::{Stream, TryStreamExt};
use mandaitor_sdk::internal::visible_json;
use mandaitor_sdk::text::visible;
use serde::Serialize;
use serde_json::{Value, json};

use super::details::{Details, cell, flatten};
use crate::failure::{Exit, Failure, Result};

/// The first write error on stdout. After it, output is dropped and the command runs on, so that
/// the exit code still reports what happened.
static STDOUT_ERROR: OnceLock<io::Error> = OnceLock::new();
const ROWS_ON_A_TERMINAL: usize = 50;

/// A table's headings, each with the JSON pointer to its cell.
pub type Columns = &'static [(&'static str, &'static str)];

/// A handle to stdout that knows whether `--json` was given.
#[derive(Clone, Copy)]
pub struct Output {
    json: bool,
}

impl Output {
    pub fn new(json: bool) -> Self {
        Self { json }
    }

    pub fn is_json(self) -> bool {
        self.json
    }

    /// Returns whether a write to stdout has failed, after which nothing more is printed.
    pub fn is_closed(self) -> bool {
        STDOUT_ERROR.get().is_some()
    }

    /// Writes `bytes` unchanged, so they must already be escaped and laid out.
    pub fn write(self, bytes: &[u8]) {
        if self.is_closed() {
            return;
        }
        let mut stdout = io::stdout().lock();
        if let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            STDOUT_ERROR.set(error).ok();
        }
    }

    /// Fails if some output could not be written, such as to a full disk. A reader that closed the
    /// pipe, as `head` does, is not an error.
    pub fn finish(self) -> Result<()> {
        match STDOUT_ERROR.get() {
            Some(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Failure::io("cannot write the output", error))
            }
            _ => Ok(()),
        }
    }

    /// Prints a failure to stderr, and with `--json` to stdout too. Returns its exit code.
    pub fn fail(self, failure: &Failure) -> Exit {
        if self.json {
            self.json(failure);
        }
        super::messages::error(failure);
        failure.exit
    }

    /// Prints `value` as one line of JSON.
    pub fn json(self, value: &impl Serialize) {
        let mut line = serde_json::to_vec(value).unwrap_or_default();
        line.push(b'\n');
        self.write_json(&line);
    }

    /// Writes serialized JSON. A file or a pipe gets the exact bytes. On a terminal, invisible
    /// characters are written as JSON escapes, which leaves the value the same.
    pub fn write_json(self, json: &[u8]) {
        static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stdout().is_terminal());
        if *IS_TERMINAL {
            self.write(visible_json(&String::from_utf8_lossy(json)).as_bytes());
        } else {
            self.write(json);
        }
    }

    /// Prints indented JSON.
    pub fn pretty(self, value: &Value) {
        self.write_json(format!("{value:#}\n").as_bytes());
    }

    /// Escapes `text` and prints it as one line.
    pub fn line(self, text: &str) {
        self.lines(&[visible(text).into_owned()]);
    }

    /// Prints lines unchanged, so they must already be escaped, as those from [`super::rows`] and
    /// [`super::wrap`] are.
    pub fn lines(self, lines: &[String]) {
        self.write((lines.join("\n") + "\n").as_bytes());
    }

    /// Prints `object` with `--json`, and `sentence` otherwise.
    pub fn done(self, object: &impl Serialize, sentence: &str) -> Result<Exit> {
        if self.json {
            self.json(object)
        } else {
            self.lines(&super::wrap(sentence, "", ""))
        }
        Ok(Exit::Done)
    }

    /// Prints every field of an object. Nested fields get dotted names.
    pub fn object(self, object: &impl Serialize) -> Result<Exit> {
        let mut rows = Vec::new();
        flatten("", &json!(object), &mut rows);
        self.details(object, rows.into())
    }

    /// Prints `object` with `--json`, and `details` otherwise.
    pub fn details(self, object: &impl Serialize, details: Details) -> Result<Exit> {
        if self.json {
            self.json(object);
        } else {
            self.lines(&details.lines());
        }
        Ok(Exit::Done)
    }

    /// Like [`list_as`](Self::list_as), but takes each cell from the item's JSON.
    pub fn list<T: Serialize>(self, items: &[T], columns: Columns) -> Result<Exit> {
        let headings: Vec<_> = columns.iter().map(|(heading, _)| *heading).collect();
        self.list_as(items, &headings, |item| {
            let item = json!(item);
            let cells = columns.iter().map(|(_, pointer)| item.pointer(pointer).map(cell));
            cells.map(Option::unwrap_or_default).collect()
        })
    }

    /// Prints a line of JSON for each item with `--json`, and otherwise a table with a row of
    /// `cells` for each. If the terminal is too narrow for the table, each item becomes a block of
    /// lines.
    pub fn list_as<T: Serialize>(
        self,
        items: &[T],
        headings: &[&str],
        cells: impl Fn(&T) -> Vec<String>,
    ) -> Result<Exit> {
        if self.json {
            for item in items {
                self.json(item);
            }
            return Ok(Exit::Done);
        }
        let table = build_table(headings, items.iter().map(&cells));
        let width = Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| columns.into());
        if table.is_empty()
            || table.lines().all(|line| measure_text_width(line.trim_end()) <= width)
        {
            self.print(&table);
            return Ok(Exit::Done);
        }
        // The terminal would break the table's rows in the middle of their ids.
        for item in items {
            let rows: Vec<_> = headings.iter().zip(cells(item)).collect();
            self.lines(&super::rows(&rows));
            self.line("");
        }
        Ok(Exit::Done)
    }

    /// Returns how many items to list: the requested number, or else 50 for a table on a terminal.
    /// `None` means all of them.
    pub fn limit(self, requested: Option<usize>) -> Option<usize> {
        let on_terminal = !self.json && io::stdout().is_terminal();
        match requested {
            None if on_terminal => Some(ROWS_ON_A_TERMINAL),
            _ => requested,
        }
    }

    /// Like [`list_as`](Self::list_as), but stops at the [`limit`](Self::limit), and prints JSON as
    /// the items arrive.
    pub async fn stream<T: Serialize>(
        self,
        mut items: impl Stream<Item = mandaitor_sdk::Result<T>> + Unpin,
        limit: Option<usize>,
        headings: &[&str],
        cells: impl Fn(&T) -> Vec<String>,
    ) -> Result<Exit> {
        let limit = self.limit(limit);
        let mut rows = Vec::new();
        let mut count = 0;
        let mut was_cut = false;
        while let Some(item) = items.try_next().await? {
            if self.is_closed() {
                break;
            }
            was_cut = Some(count) == limit;
            if was_cut {
                break;
            }
            count += 1;
            if self.json { self.json(&item) } else { rows.push(item) }
        }
        self.list_as(&rows, headings, cells)?;
        if was_cut {
            super::note(&format!("These are the first {count}. Raise --limit for more."));
        }
        Ok(Exit::Done)
    }

    pub fn table(self, headings: &[&str], rows: impl Iterator<Item = Vec<String>>) {
        self.print(&build_table(headings, rows));
    }

    fn print(self, table: &Table) {
        if table.is_empty() {
            super::note("There are none.")
        } else {
            self.lines(&[table.trim_fmt()])
        }
    }
}

/// Returns a table as lines: the headings first, and then one line for each row.
pub fn table_lines(headings: &[&str], rows: Vec<Vec<String>>) -> Vec<String> {
    build_table(headings, rows.into_iter()).trim_fmt().lines().map(str::to_owned).collect()
}

fn build_table(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Table {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(headings);
    table.add_rows(
        rows.map(|cells| cells.iter().map(|cell| visible(cell).into_owned()).collect::<Vec<_>>()),
    );
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table
}
