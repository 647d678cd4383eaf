//! Reads a table from text whose columns are separated by tabs, semicolons, commas or bars.

use std::cmp::Reverse;

use super::cleanup::{is_blank, unwrapped};
use super::columns::ColumnMap;
use super::line::{LineCounter, MAX_ROW_BYTES, ParsedLines};
use super::quotes;
use super::table::{self, Header, SplitLine};

/// SAP uses the bar when it saves a list as unconverted text.
const SEPARATORS: [u8; 4] = [b'\t', b';', b',', b'|'];

/// Returns `None` if no line near the top has the headers, with any of the separators.
pub fn lines<'a>(text: &'a str, columns: &'a ColumnMap) -> Option<Result<ParsedLines<'a>, String>> {
    let (separator, header) = find_header(text, columns)?;
    let key_column = header.key_column(columns);
    let split_lines = split_lines(text, separator).map(move |(raw, mut split_line)| {
        if split_line.problem.is_none() {
            let key = split_line.cells.get(key_column).map_or("", String::as_str);
            split_line.problem =
                quotes::check_for_swallowed_rows(raw, separator, key_column, key).err();
        }
        split_line
    });
    Some(table::lines(header, split_lines, columns))
}

/// Tries each separator, and returns the earliest header. If several separators find the same line,
/// the one that splits it into the most cells wins.
fn find_header(text: &str, columns: &ColumnMap) -> Option<(u8, Header)> {
    let found = SEPARATORS.into_iter().filter_map(|separator| {
        let header =
            Header::find(split_lines(text, separator).map(|(_, split_line)| split_line), columns)?;
        Some((separator, header))
    });
    let (separator, mut header) =
        found.min_by_key(|(_, header)| (header.line, Reverse(header.cells.len())))?;
    header.is_framed = separator == b'|' && header.cells.first().is_some_and(String::is_empty);
    Some((separator, header))
}

/// Returns each CSV record that is not blank, both as its raw text and split into cells.
fn split_lines(text: &str, separator: u8) -> impl Iterator<Item = (&str, SplitLine)> {
    // SAP quotes nothing in a list that it draws with bars.
    let has_quoting = separator != b'|' || !text.contains("\n|");
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .quoting(has_quoting)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut counter = LineCounter::new(text);
    let mut fields = csv::StringRecord::new();
    let all = std::iter::from_fn(move || {
        let start = reader.position().byte() as usize;
        // An error is not expected: the text is in memory, and rows may have any number of cells.
        if !reader.read_record(&mut fields).unwrap_or(false) {
            return None;
        }
        let raw = text.get(start..reader.position().byte() as usize)?;
        // The reader skips empty lines, so the raw text can begin with their line feeds.
        let leading_line_feeds = raw.len() - raw.trim_start_matches('\n').len();
        let line = counter.line_at(start + leading_line_feeds);
        let raw = raw.trim_matches('\n');
        let cells = if raw.len() > MAX_ROW_BYTES {
            Err("a quote that opens here makes the row longer than 256 KiB".to_owned())
        } else if has_quoting {
            quotes::cells(raw, &fields, separator)
        } else {
            Ok(fields.iter().collect())
        };
        let mut split_line = SplitLine { line, ..SplitLine::default() };
        match cells {
            Ok(cells) => {
                split_line.cells = cells.iter().map(|cell| unwrapped(cell).to_owned()).collect()
            }
            Err(problem) => split_line.problem = Some(problem),
        }
        Some((raw, split_line))
    });
    all.filter(|(raw, _)| !is_blank(raw))
}
