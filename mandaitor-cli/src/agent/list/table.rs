//! Text with a header and columns, or with one value a line.

use serde_json::{Map, Value};

use super::columns::fold;
use super::page_titles::{LineKind, PageTitles, is_an_id};
use super::text::{Lines, trimmed};
use super::{Columns, Rows};
use crate::agent::schema::PURPOSE;

/// The last is how SAP saves a list as unconverted text.
const SEPARATORS: [u8; 4] = [b'\t', b';', b',', b'|'];
/// A title, a date and the selection may stand above the header.
const MOST_LINES_ABOVE: usize = 40;

struct Record<'a> {
    line: u64,
    /// As it is written.
    text: &'a str,
    cells: Vec<String>,
}

struct Header<'a> {
    separator: u8,
    line: u64,
    text: &'a str,
    cells: Vec<String>,
    /// Each row stands between two bars, and what does not is a page's title.
    is_framed: bool,
}

pub fn rows<'a>(text: &'a str, columns: &'a Columns) -> Result<Rows<'a>, String> {
    let Some(header) = find_header(text, columns) else { return plain_rows(text, columns) };
    let names = Vec::from_iter(header.cells.iter().map(|cell| columns.argument_under(cell)));
    for (index, name) in names.iter().enumerate() {
        if let Some(name) = name.filter(|_| names[..index].contains(name)) {
            return Err(format!("has two columns for {name}, on line {}: rename one", header.line));
        }
    }
    let key =
        names.iter().position(|name| name.is_some_and(|it| it != PURPOSE)).unwrap_or_default();
    let mut titles = PageTitles::default();
    let mut records = records(text, header.separator).peekable();
    let with_next = std::iter::from_fn(move || {
        let record = records.next()?;
        Some((record, records.peek().map(|next| next.text)))
    });
    let rows = with_next.filter_map(move |(record, next_text)| {
        let values = values_of(&record, &names);
        let key_cell = record.cells.get(key).map_or("", String::as_str);
        let row = if record.line < header.line {
            titles.note_title(&record.cells);
            // A row above the header must not be taken for a title.
            columns
                .needed()
                .filter_map(|name| values.get(name)?.as_str())
                .find(|it| is_an_id(it))?;
            Err(format!("it stands above the header, which is on line {}", header.line))
        } else if header.is_passed_over(&record, &values) {
            return None;
        } else {
            let is_above_header = next_text.is_some_and(|next| trimmed(next) == header.text);
            match titles.judge(&record.cells, key_cell, is_above_header) {
                LineKind::Title => return None,
                LineKind::Unclear => Err(format!(
                    "it may be a page's title: delete it, or if it is a row, write its number as \
                     {key_cell:0>10}"
                )),
                LineKind::Row => header
                    .check_quotes(&record, key)
                    .and(header.check_shape(&record))
                    .map(|()| values),
            }
        };
        Some((record.line, row))
    });
    Ok(Box::new(rows))
}

/// The first line that has the headers, read with the separator that gives it the most cells.
fn find_header<'a>(text: &'a str, columns: &Columns) -> Option<Header<'a>> {
    let found = SEPARATORS.into_iter().filter_map(|separator| {
        let mut above = records(text, separator).take(MOST_LINES_ABOVE);
        let Record { line, text, cells } = above.find(|it| columns.are_all_in(&it.cells))?;
        Some(Header {
            separator,
            line,
            text: trimmed(text),
            cells,
            is_framed: text.starts_with('|'),
        })
    });
    found.min_by_key(|header| (header.line, std::cmp::Reverse(header.cells.len())))
}

impl Header<'_> {
    /// The header again, a page's title, or a line of totals.
    fn is_passed_over(&self, record: &Record<'_>, values: &Map<String, Value>) -> bool {
        let is_stars = |text: &str| !text.is_empty() && text.chars().all(|letter| letter == '*');
        if record.cells.iter().map(|cell| fold(cell)).eq(self.cells.iter().map(|cell| fold(cell))) {
            return true;
        }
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

    /// The parser lets a stray quote swallow the rows after it. `key` is the column of an argument.
    fn check_quotes(&self, record: &Record<'_>, key: usize) -> Result<(), String> {
        let is_closed = |cell: &String| {
            let written = cell.replace('"', "\"\"");
            record.text.split_once(&written).is_some_and(|(_, rest)| {
                let rest =
                    rest.trim_start().strip_prefix('"').map(|rest| rest.trim_start_matches(' '));
                rest.is_some_and(|rest| rest.bytes().next().is_none_or(|it| it == self.separator))
            })
        };
        if record.text.contains('\n')
            && !record.cells.iter().filter(|it| it.contains('\n')).all(is_closed)
        {
            return Err("a quote that opens here is not closed at the end of its cell".to_owned());
        }
        let separator = char::from(self.separator);
        let is_a_row = |line: &&str| {
            let cell = line.split(separator).nth(key).filter(|_| line.contains(separator));
            cell.is_some_and(|cell| trimmed(cell).parse::<u64>().is_ok())
        };
        let mut inner_lines = record.cells.iter().flat_map(|cell| cell.lines().skip(1));
        match inner_lines.find(is_a_row) {
            Some(line) => {
                Err(format!("a quote that opens here takes in {line:?}, which looks like a row"))
            }
            None => Ok(()),
        }
    }

    fn check_shape(&self, record: &Record<'_>) -> Result<(), String> {
        let written = trimmed(record.text);
        let is_whole = written.starts_with('|')
            && written.ends_with('|')
            && record.cells.len() >= self.cells.len();
        if self.is_framed && !is_whole {
            return Err("it does not stand between bars as the header does".to_owned());
        }
        let width =
            record.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1);
        if width > self.cells.len() {
            return Err(format!(
                "it has {width} cells and the header has {}, so its columns may be shifted: put quotes around a cell that holds {:?}",
                self.cells.len(),
                char::from(self.separator)
            ));
        }
        Ok(())
    }
}

fn values_of(record: &Record<'_>, names: &[Option<&str>]) -> Map<String, Value> {
    let named = names.iter().zip(&record.cells).filter(|(_, cell)| !cell.is_empty());
    named.filter_map(|(name, cell)| Some(((*name)?.to_owned(), cell.as_str().into()))).collect()
}

/// Leaves out the lines that are blank, or that only draw a rule.
fn records(text: &str, separator: u8) -> impl Iterator<Item = Record<'_>> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .quoting(separator != b'|' || !text.contains("\n|"))
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut lines = Lines::of(text);
    let mut record = csv::StringRecord::new();
    let all = std::iter::from_fn(move || {
        let start = reader.position().byte() as usize;
        // Text in memory has no error to give, however its rows look.
        reader.read_record(&mut record).ok().filter(|has_one| *has_one)?;
        let written = text.get(start..reader.position().byte() as usize)?;
        let line = lines.at(start + written.len() - written.trim_start_matches('\n').len());
        let cells = record.iter().map(|cell| unwrapped(cell).to_owned()).collect();
        Some(Record { line, text: written.trim_matches('\n'), cells })
    });
    all.filter(|record| !is_blank(record.text))
}

fn is_blank(line: &str) -> bool {
    trimmed(line).chars().all(|letter| letter.is_whitespace() || ",;|\"-=:".contains(letter))
}

/// `="0010000123"` is how a file makes Excel keep the zeros.
fn unwrapped(cell: &str) -> &str {
    let cell = trimmed(cell);
    cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

/// One value a line, and comments that begin with `# `, as no error of a spreadsheet does.
fn plain_rows<'a>(text: &'a str, columns: &'a Columns) -> Result<Rows<'a>, String> {
    let lines = (1..).zip(text.lines().map(trimmed));
    let mut lines = lines
        .filter(|(_, line)| !is_blank(line) && !line.starts_with("# ") && *line != "#")
        .peekable();
    let Some(&(number, first)) = lines.peek() else { return Ok(Box::new(std::iter::empty())) };
    let has_columns = first.trim_end_matches([',', ';']).contains(['\t', ';', '|']);
    let is_a_value = !has_columns && first.contains(|letter: char| letter.is_ascii_digit());
    let Some(name) = columns.only_argument().filter(|_| is_a_value) else {
        let shown = String::from_iter(first.chars().take(120));
        return Err(format!(
            "begins with {shown:?} on line {number}, and {}",
            columns.lack_of_header()
        ));
    };
    Ok(Box::new(lines.map(move |(number, line)| {
        let value = unwrapped(line.trim_end_matches([',', ';']));
        let value = value.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(value);
        (number, Ok(Map::from_iter([(name.to_owned(), trimmed(value).into())])))
    })))
}
