//! Text whose columns are set apart by a separator.

use std::cmp::Reverse;

use super::cleanup::{is_blank, unwrapped};
use super::columns::ColumnMap;
use super::line::{LineCounter, Lines, MOST_ROW_BYTES};
use super::quotes;
use super::table::{self, Header, Record};

/// The last is how SAP saves a list as unconverted text.
const SEPARATORS: [u8; 4] = [b'\t', b';', b',', b'|'];

/// `None` if no line has the headers.
pub fn lines<'a>(text: &'a str, columns: &'a ColumnMap) -> Option<Result<Lines<'a>, String>> {
    let (separator, header) = find_header(text, columns)?;
    let key_column = header.key_column(columns);
    let records = records(text, separator).map(move |(written, mut record)| {
        if record.problem.is_none() {
            let key = record.cells.get(key_column).map_or("", String::as_str);
            record.problem = quotes::check_for_rows(written, separator, key_column, key).err();
        }
        record
    });
    Some(table::lines(header, records, columns))
}

/// The earliest header, read with the separator that gives it the most cells.
fn find_header(text: &str, columns: &ColumnMap) -> Option<(u8, Header)> {
    let found = SEPARATORS.into_iter().filter_map(|separator| {
        let header = Header::find(records(text, separator).map(|(_, record)| record), columns)?;
        Some((separator, header))
    });
    let (separator, mut header) =
        found.min_by_key(|(_, header)| (header.line, Reverse(header.cells.len())))?;
    header.is_framed = separator == b'|' && header.cells.first().is_some_and(String::is_empty);
    Some((separator, header))
}

/// Each record as it is written and as it is read, without the lines that are blank.
fn records(text: &str, separator: u8) -> impl Iterator<Item = (&str, Record)> {
    // SAP quotes nothing in a list that it draws with bars.
    let has_quoting = separator != b'|' || !text.contains("\n|");
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .quoting(has_quoting)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut counter = LineCounter::of(text);
    let mut fields = csv::StringRecord::new();
    let all = std::iter::from_fn(move || {
        let start = reader.position().byte() as usize;
        // Text in memory has no error to give, however its rows look.
        reader.read_record(&mut fields).ok().filter(|has_one| *has_one)?;
        let written = text.get(start..reader.position().byte() as usize)?;
        let line = counter.at(start + written.len() - written.trim_start_matches('\n').len());
        let written = written.trim_matches('\n');
        let cells = if written.len() > MOST_ROW_BYTES {
            Err("a quote that opens here makes the row longer than 256 KiB".to_owned())
        } else if has_quoting {
            quotes::cells(written, &fields, separator)
        } else {
            Ok(fields.iter().collect())
        };
        let mut record = Record { line, ..Record::default() };
        match cells {
            Ok(cells) => record.cells = cells.iter().map(|it| unwrapped(it).to_owned()).collect(),
            Err(problem) => record.problem = Some(problem),
        }
        Some((written, record))
    });
    all.filter(|(written, _)| !is_blank(written))
}
