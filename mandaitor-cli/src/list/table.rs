//! Finds a table's header, and separates its rows from titles, totals and repeated headers.
//!
//! Delimited text and workbooks both use this module, after splitting their lines into cells.

use serde_json::{Map, Value};

use super::columns::{ColumnMap, normalize_header};
use super::line::{ParsedLine, ParsedLines};
use super::page_titles::{LineKind, PageTitles, is_an_id};

/// How many lines are searched for the header. A title, a date and the report's selection criteria
/// may come before it.
const HEADER_SEARCH_LINES: usize = 40;

/// A line that is not blank, split into cells.
#[derive(Default)]
pub struct SplitLine {
    pub line: u64,
    pub cells: Vec<String>,
    /// Why the cells cannot be relied on, which makes the line a bad row.
    pub problem: Option<String>,
    pub is_hidden: bool,
}

pub struct Header {
    pub line: u64,
    pub cells: Vec<String>,
    /// The cells after [`normalize_header`]. Every row is compared with them.
    normalized_cells: Vec<String>,
    /// Whether each row begins and ends with a bar, as in a list that SAP saved as unconverted
    /// text.
    pub is_framed: bool,
}

impl Header {
    /// Returns the first line that has the headers. A line of SAP's sort criteria can look like the
    /// header, so such a line is used only if no other has the headers.
    pub fn find(split_lines: impl Iterator<Item = SplitLine>, columns: &ColumnMap) -> Option<Self> {
        let mut candidates = split_lines
            .take(HEADER_SEARCH_LINES)
            .filter(|candidate| columns.is_header_line(&candidate.cells));
        let mut found = candidates.next()?;
        if is_sort_criterion(&found.cells) {
            found =
                candidates.find(|candidate| !is_sort_criterion(&candidate.cells)).unwrap_or(found);
        }
        let normalized_cells = found.cells.iter().map(|cell| normalize_header(cell)).collect();
        Some(Self { line: found.line, cells: found.cells, normalized_cells, is_framed: false })
    }

    /// Returns the index of the first column that has an argument, which identifies a row's record.
    pub fn key_column(&self, columns: &ColumnMap) -> usize {
        self.cells.iter().position(|cell| columns.names_an_argument(cell)).unwrap_or_default()
    }

    fn is_repeated_by(&self, split_line: &SplitLine) -> bool {
        let normalized = split_line.cells.iter().map(|cell| normalize_header(cell));
        self.cells.len() == split_line.cells.len()
            && normalized.eq(self.normalized_cells.iter().map(String::as_str))
    }

    /// Returns whether the line is a total, which SAP marks with asterisks, or is text outside the
    /// frame.
    fn is_outside_the_body(&self, split_line: &SplitLine, values: &Map<String, Value>) -> bool {
        let is_asterisks =
            |text: &str| !text.is_empty() && text.chars().all(|character| character == '*');
        if !self.is_framed {
            let first = split_line.cells.iter().find(|cell| !cell.is_empty());
            return first.is_some_and(|cell| is_asterisks(cell))
                && values.values().filter_map(Value::as_str).all(is_asterisks);
        }
        let first_word = |text: &str| text.split_whitespace().next().unwrap_or_default().to_owned();
        match split_line.cells.as_slice() {
            [title] => !is_an_id(&first_word(title)),
            [before, first, ..] => before.is_empty() && is_asterisks(&first_word(first)),
            [] => true,
        }
    }

    /// Fails if a row lacks the header's frame, or has more cells than the header.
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

/// Returns whether the line has one name followed only by `X` marks. SAP can print a box above a
/// list that names each column by which it is sorted, and marks the direction with an X.
fn is_sort_criterion(cells: &[String]) -> bool {
    let mut marks = cells.iter().filter(|cell| !cell.is_empty()).skip(1).peekable();
    marks.peek().is_some() && marks.all(|mark| mark == "X")
}

/// Classifies every line but the header. `split_lines` is the whole table, including the header and
/// the lines above it. Fails if two columns are for the same argument.
pub fn lines<'a>(
    header: Header,
    split_lines: impl Iterator<Item = SplitLine> + 'a,
    columns: &'a ColumnMap,
) -> Result<ParsedLines<'a>, String> {
    let names: Vec<_> = header.cells.iter().map(|cell| columns.argument_for_header(cell)).collect();
    for (index, name) in names.iter().enumerate() {
        if let Some(name) = *name
            && names[..index].contains(&Some(name))
        {
            return Err(format!("has two columns for {name}, on line {}: rename one", header.line));
        }
    }
    let header_line = header.line;
    let key_column = header.key_column(columns);
    let mut classifier =
        LineClassifier { header, columns, names, key_column, titles: PageTitles::default() };
    let mut split_lines =
        split_lines.filter(move |split_line| split_line.line != header_line).peekable();
    Ok(Box::new(std::iter::from_fn(move || {
        let split_line = split_lines.next()?;
        Some((split_line.line, classifier.classify(split_line, split_lines.peek())))
    })))
}

struct LineClassifier<'a> {
    header: Header,
    columns: &'a ColumnMap,
    /// The argument of each column, or `None` for a column that is ignored.
    names: Vec<Option<&'a str>>,
    key_column: usize,
    titles: PageTitles,
}

impl LineClassifier<'_> {
    fn classify(&mut self, split_line: SplitLine, next: Option<&SplitLine>) -> ParsedLine {
        let values = self.argument_values(&split_line);
        if split_line.line < self.header.line {
            return self.classify_above_header(&split_line, &values);
        }
        if split_line.is_hidden {
            return ParsedLine::Hidden;
        }
        if let Some(problem) = split_line.problem {
            return ParsedLine::Bad(problem);
        }
        if self.header.is_repeated_by(&split_line)
            || self.header.is_outside_the_body(&split_line, &values)
        {
            return ParsedLine::Skipped;
        }
        let key = split_line.cells.get(self.key_column).map_or("", String::as_str);
        let is_above_header = next.is_some_and(|next| self.header.is_repeated_by(next));
        match self.titles.classify(&split_line.cells, key, is_above_header) {
            LineKind::Title => ParsedLine::Skipped,
            LineKind::Unclear => ParsedLine::Bad(format!(
                "it may be a page's title: delete it, or if it is a row, write its number as {key:0>10}"
            )),
            LineKind::Row => match self.header.check_shape(&split_line.cells) {
                Ok(()) => ParsedLine::Row(values),
                Err(problem) => ParsedLine::Bad(problem),
            },
        }
    }

    /// Skips a line above the header as a title. If it has an id where a row would, it is reported
    /// as a bad row instead, so that no row is dropped unnoticed.
    fn classify_above_header(
        &mut self,
        split_line: &SplitLine,
        values: &Map<String, Value>,
    ) -> ParsedLine {
        self.titles.remember_title(&split_line.cells);
        let mut arguments = self.columns.required().filter_map(|name| values.get(name)?.as_str());
        if arguments.any(is_an_id) {
            ParsedLine::Bad(format!(
                "it stands above the header, which is on line {}",
                self.header.line
            ))
        } else {
            ParsedLine::Skipped
        }
    }

    /// Returns the line's cells that are not empty, by argument name.
    fn argument_values(&self, split_line: &SplitLine) -> Map<String, Value> {
        let mut values = Map::new();
        for (name, cell) in self.names.iter().zip(&split_line.cells) {
            if let Some(name) = name
                && !cell.is_empty()
            {
                values.insert((*name).to_owned(), cell.as_str().into());
            }
        }
        values
    }
}
