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

/// The first error on stdout. After it, output is dropped and the command runs on, so that its
/// exit code is still true.
static STDOUT_ERROR: OnceLock<io::Error> = OnceLock::new();
const ROWS_ON_A_TERMINAL: usize = 50;

/// A table's headings, each with the JSON pointer to its cell.
pub type Columns = &'static [(&'static str, &'static str)];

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

    pub fn is_closed(self) -> bool {
        STDOUT_ERROR.get().is_some()
    }

    /// For bytes that are already safe and laid out.
    pub fn write(self, bytes: &[u8]) {
        if self.is_closed() {
            return;
        }
        let mut stdout = io::stdout().lock();
        if let Err(error) = stdout.write_all(bytes).and_then(|()| stdout.flush()) {
            STDOUT_ERROR.set(error).ok();
        }
    }

    /// A reader that has gone, such as `head`, is no error. A full disk is.
    pub fn finish(self) -> Result<()> {
        let error = STDOUT_ERROR.get().filter(|error| error.kind() != io::ErrorKind::BrokenPipe);
        error.map_or(Ok(()), |error| Err(Failure::io("cannot write the output", error)))
    }

    /// Prints a failure, and gives its exit code.
    pub fn fail(self, failure: &Failure) -> Exit {
        if self.json {
            self.json(failure);
        }
        super::messages::error(failure);
        failure.exit
    }

    pub fn json(self, value: &impl Serialize) {
        let mut line = serde_json::to_vec(value).unwrap_or_default();
        line.push(b'\n');
        self.write_json(&line);
    }

    /// In a file or a pipe the bytes stay exact, and on a terminal the value does.
    pub fn write_json(self, json: &[u8]) {
        static IS_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stdout().is_terminal());
        if *IS_TERMINAL {
            self.write(visible_json(&String::from_utf8_lossy(json)).as_bytes());
        } else {
            self.write(json);
        }
    }

    /// JSON for people.
    pub fn pretty(self, value: &Value) {
        self.write_json(format!("{value:#}\n").as_bytes());
    }

    pub fn line(self, text: &str) {
        self.lines(&[visible(text).into_owned()]);
    }

    /// For lines from [`super::rows`] or [`super::wrap`].
    pub fn lines(self, lines: &[String]) {
        self.write((lines.join("\n") + "\n").as_bytes());
    }

    /// The API's object with `--json`, and else one sentence.
    pub fn done(self, object: &impl Serialize, sentence: &str) -> Result<Exit> {
        if self.json {
            self.json(object)
        } else {
            self.lines(&super::wrap(sentence, "", ""))
        }
        Ok(Exit::Done)
    }

    /// Every field of an object, nested ones under dotted names.
    pub fn object(self, object: &impl Serialize) -> Result<Exit> {
        let mut rows = Vec::new();
        flatten("", &json!(object), &mut rows);
        self.details(object, rows.into())
    }

    /// The API's object with `--json`, and else its description.
    pub fn details(self, object: &impl Serialize, details: Details) -> Result<Exit> {
        if self.json {
            self.json(object);
        } else {
            self.lines(&details.lines());
        }
        Ok(Exit::Done)
    }

    pub fn list<T: Serialize>(self, items: &[T], columns: Columns) -> Result<Exit> {
        let headings = Vec::from_iter(columns.iter().map(|(heading, _)| *heading));
        self.list_as(items, &headings, |item| {
            let item = json!(item);
            let cells = columns.iter().map(|(_, pointer)| item.pointer(pointer).map(cell));
            cells.map(Option::unwrap_or_default).collect()
        })
    }

    /// A line of JSON for each item with `--json`, and else a table with a row of `cells` for each.
    /// On a terminal that is too narrow for the table, each item is a block of lines.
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
        } else {
            let table = laid_out(headings, items.iter().map(&cells));
            let columns =
                Term::stdout().size_checked().map_or(usize::MAX, |(_, columns)| columns.into());
            if table.is_empty()
                || table.lines().all(|line| measure_text_width(line.trim_end()) <= columns)
            {
                self.print(&table);
                return Ok(Exit::Done);
            }
            // The terminal would break the rows in the middle of their ids.
            for item in items {
                self.lines(&super::rows(&Vec::from_iter(headings.iter().zip(cells(item)))));
                self.line("");
            }
        }
        Ok(Exit::Done)
    }

    /// How many items to list: as many as were asked for, or else 50 on a terminal.
    pub fn limit(self, asked: Option<usize>) -> Option<usize> {
        let on_terminal = !self.json && io::stdout().is_terminal();
        asked.or(on_terminal.then_some(ROWS_ON_A_TERMINAL))
    }

    /// As [`list_as`](Self::list_as), but JSON is printed as it arrives.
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
        while let Some(item) = items.try_next().await?.filter(|_| !self.is_closed()) {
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
        self.print(&laid_out(headings, rows));
    }

    fn print(self, table: &Table) {
        if table.is_empty() {
            super::note("There are none.")
        } else {
            self.lines(&[table.trim_fmt()])
        }
    }
}

/// The line of headings, and then a line for each row.
pub fn table_lines(headings: &[&str], rows: Vec<Vec<String>>) -> Vec<String> {
    laid_out(headings, rows.into_iter()).trim_fmt().lines().map(str::to_owned).collect()
}

fn laid_out(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Table {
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
