//! Finding a table's header, and telling the rows of its body from everything else.
//!
//! It is the same for text and for a workbook.

use serde_json::{Map, Value};

use super::columns::{ColumnMap, fold};
use super::line::{Line, Lines};
use super::page_titles::{LineKind, PageTitles, is_an_id};
use mandaitor_sdk::internal::PURPOSE;

/// A title, a date and the selection may stand above the header.
const MOST_LINES_ABOVE: usize = 40;

/// A line that is not blank, split into cells.
#[derive(Default)]
pub struct Record {
    pub line: u64,
    pub cells: Vec<String>,
    /// Why its cells cannot be relied on.
    pub problem: Option<String>,
    pub is_hidden: bool,
}

pub struct Header {
    pub line: u64,
    pub cells: Vec<String>,
    /// Each row stands between two bars, as in a list that SAP saved as unconverted text.
    pub is_framed: bool,
}

impl Header {
    /// The first line that has the headers.
    pub fn find(records: impl Iterator<Item = Record>, columns: &ColumnMap) -> Option<Self> {
        let mut candidates =
            records.take(MOST_LINES_ABOVE).filter(|it| columns.are_all_in(&it.cells));
        let mut found = candidates.next()?;
        if is_sort_criterion(&found.cells) {
            found = candidates.find(|it| !is_sort_criterion(&it.cells)).unwrap_or(found);
        }
        Some(Self { line: found.line, cells: found.cells, is_framed: false })
    }

    /// The first column that holds an argument.
    pub fn key_column(&self, columns: &ColumnMap) -> usize {
        let is_an_argument =
            |cell: &String| columns.argument_under(cell).is_some_and(|it| it != PURPOSE);
        self.cells.iter().position(is_an_argument).unwrap_or_default()
    }

    fn is_repeated_by(&self, record: &Record) -> bool {
        let is_same = |(own, other): (&String, &String)| fold(own) == fold(other);
        self.cells.len() == record.cells.len() && self.cells.iter().zip(&record.cells).all(is_same)
    }

    /// Whether it is a line of totals, which SAP marks with stars, or text outside the frame.
    fn is_outside_the_body(&self, record: &Record, values: &Map<String, Value>) -> bool {
        let is_stars = |text: &str| !text.is_empty() && text.chars().all(|letter| letter == '*');
        if !self.is_framed {
            let first = record.cells.iter().find(|cell| !cell.is_empty());
            return first.is_some_and(|cell| is_stars(cell))
                && values.values().filter_map(Value::as_str).all(is_stars);
        }
        let first_word = |text: &str| text.split_whitespace().next().unwrap_or_default().to_owned();
        match record.cells.as_slice() {
            [title] => !is_an_id(&first_word(title)),
            [before, first, ..] => before.is_empty() && is_stars(&first_word(first)),
            [] => true,
        }
    }

    fn check_shape(&self, cells: &[String]) -> Result<(), String> {
        let is_between_bars = cells.len() >= self.cells.len()
            && cells.first().is_some_and(String::is_empty)
            && cells.last().is_some_and(String::is_empty);
        if self.is_framed && !is_between_bars {
            return Err("it does not stand between bars as the header does".to_owned());
        }
        let width = cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        if width > self.cells.len() {
            return Err(format!(
                "it has {width} cells and the header has {}, so its columns may be shifted: put \
                 quotes around a cell that holds the separator",
                self.cells.len()
            ));
        }
        Ok(())
    }
}

/// SAP can print a box above a list that names each column by which it is sorted, and marks the
/// direction with an X.
fn is_sort_criterion(cells: &[String]) -> bool {
    let mut marks = cells.iter().filter(|cell| !cell.is_empty()).skip(1).peekable();
    marks.peek().is_some() && marks.all(|mark| mark == "X")
}

/// `records` has the whole table, with the header and what stands above it.
pub fn lines<'a>(
    header: Header,
    records: impl Iterator<Item = Record> + 'a,
    columns: &'a ColumnMap,
) -> Result<Lines<'a>, String> {
    let names = Vec::from_iter(header.cells.iter().map(|cell| columns.argument_under(cell)));
    for (index, name) in names.iter().enumerate() {
        if let Some(name) = name.filter(|name| names[..index].contains(&Some(name))) {
            return Err(format!("has two columns for {name}, on line {}: rename one", header.line));
        }
    }
    let header_line = header.line;
    let key_column = header.key_column(columns);
    let mut table = Table { header, columns, names, key_column, titles: PageTitles::default() };
    let mut records = records.filter(move |record| record.line != header_line).peekable();
    Ok(Box::new(std::iter::from_fn(move || {
        let record = records.next()?;
        Some((record.line, table.judge(record, records.peek())))
    })))
}

struct Table<'a> {
    header: Header,
    columns: &'a ColumnMap,
    /// For each column, the argument that it holds.
    names: Vec<Option<&'a str>>,
    key_column: usize,
    titles: PageTitles,
}

impl Table<'_> {
    fn judge(&mut self, record: Record, next: Option<&Record>) -> Line {
        let values = self.values_of(&record);
        if record.line < self.header.line {
            return self.judge_above_the_header(&record, &values);
        }
        if record.is_hidden {
            return Line::Hidden;
        }
        if let Some(problem) = record.problem {
            return Line::Bad(problem);
        }
        if self.header.is_repeated_by(&record) || self.header.is_outside_the_body(&record, &values)
        {
            return Line::PassedOver;
        }
        let key = record.cells.get(self.key_column).map_or("", String::as_str);
        let is_above_header = next.is_some_and(|next| self.header.is_repeated_by(next));
        match self.titles.judge(&record.cells, key, is_above_header) {
            LineKind::Title => Line::PassedOver,
            LineKind::Unclear => Line::Bad(format!(
                "it may be a page's title: delete it, or if it is a row, write its number as {key:0>10}"
            )),
            LineKind::Row => match self.header.check_shape(&record.cells) {
                Ok(()) => Line::Row(values),
                Err(problem) => Line::Bad(problem),
            },
        }
    }

    /// A row that stands there must not be taken for a title.
    fn judge_above_the_header(&mut self, record: &Record, values: &Map<String, Value>) -> Line {
        self.titles.note_title(&record.cells);
        let mut arguments = self.columns.needed().filter_map(|name| values.get(name)?.as_str());
        if arguments.any(is_an_id) {
            Line::Bad(format!("it stands above the header, which is on line {}", self.header.line))
        } else {
            Line::PassedOver
        }
    }

    fn values_of(&self, record: &Record) -> Map<String, Value> {
        let mut values = Map::new();
        for (name, cell) in self.names.iter().zip(&record.cells) {
            if let (Some(name), false) = (name, cell.is_empty()) {
                values.insert((*name).to_owned(), cell.as_str().into());
            }
        }
        values
    }
}
