//! Reading a list of requests, as people, Excel and SAP save one.
//!
//! Each form of file has a module that turns it into rows. This one checks them, whatever their form.

mod archive;
mod columns;
mod delimited;
mod json;
mod page_titles;
mod plain;
mod quotes;
mod spreadsheet;
mod table;
mod text;
mod workbook;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::Encoding;
use mandaitor_sdk::ToolRequest;
use serde_json::{Map, Value};

pub use self::columns::Columns;
use self::workbook::Workbook;
use super::schema::{PURPOSE, Schema};
use crate::failure::{Exit, Failure, Result};
use crate::ui;

/// Twice the limit for text, which takes twice the room in UTF-16.
const MOST_FILE_BYTES: usize = 128 << 20;
const MOST_ROWS: usize = 100_000;
const MOST_ROW_BYTES: usize = 256 << 10;
const ROW_TOO_LONG: &str = "it is longer than 256 KiB";
const MOST_BAD_ROWS_NAMED: usize = 20;

/// A list's file, and what the flags say about it.
pub struct Source<'a> {
    /// `-` stands for stdin.
    pub path: &'a Path,
    pub encoding: Option<&'static Encoding>,
    pub sheet: Option<&'a str>,
}

#[derive(Default)]
pub struct List {
    pub rows: Vec<Listed>,
    /// The lines of titles, repeated headers, totals and comments.
    pub passed_over: Vec<u64>,
    /// The rows that are hidden in a workbook.
    pub hidden: Vec<u64>,
}

pub struct Listed {
    pub line: u64,
    pub request: ToolRequest,
}

/// What a line that is not blank turns out to be.
enum Line {
    /// A row's values, by the names of the arguments.
    Row(Map<String, Value>),
    /// A row that cannot be read, and why.
    Bad(String),
    PassedOver,
    Hidden,
}

/// Each with its number.
type Lines<'a> = Box<dyn Iterator<Item = (u64, Line)> + 'a>;

/// Each row adds its values to `template`. Either all are sound, or none is given.
pub fn read(
    source: &Source<'_>,
    template: &ToolRequest,
    schema: &Schema,
    columns: &Columns,
) -> Result<List> {
    let is_stdin = source.path == Path::new("-");
    let name = if is_stdin { "stdin".into() } else { source.path.to_string_lossy() };
    let refused = |why: String| Failure::usage(format!("{name} {why}"));
    let read =
        if is_stdin { bytes_of(io::stdin()) } else { File::open(source.path).and_then(bytes_of) };
    let bytes = read.map_err(|error| {
        Failure::io(format_args!("cannot read {name}"), &error).exit(Exit::Usage)
    })?;
    if bytes.len() > MOST_FILE_BYTES {
        return Err(refused(text::TOO_LARGE.to_owned()));
    }
    let to_request = |values| request_of(values, template, schema, columns);
    if archive::is_zip(&bytes) {
        let mut workbook = Workbook::open(&bytes).map_err(refused)?;
        let lines = workbook.lines(source.sheet, columns).map_err(refused)?;
        return checked(lines, to_request, refused);
    }
    if source.sheet.is_some() {
        return Err(refused("is not an .xlsx workbook, so leave out --sheet".to_owned()));
    }
    let text = text::decode(bytes, source.encoding).map_err(refused)?;
    checked(text::lines(&text, columns).map_err(refused)?, to_request, refused)
}

fn bytes_of(file: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MOST_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn checked(
    lines: Lines<'_>,
    to_request: impl Fn(Map<String, Value>) -> Result<ToolRequest, String>,
    refused: impl Fn(String) -> Failure,
) -> Result<List> {
    let mut list = List::default();
    let mut bad = Vec::new();
    for (line, content) in lines {
        let mut note_bad = |cause: String| bad.push(format!("line {line}: {}", shortened(&cause)));
        match content {
            Line::Row(values) => match to_request(values) {
                Ok(request) => list.rows.push(Listed { line, request }),
                Err(cause) => note_bad(cause),
            },
            Line::Bad(cause) => note_bad(cause),
            Line::PassedOver => list.passed_over.push(line),
            Line::Hidden => list.hidden.push(line),
        }
        if list.rows.len() + bad.len() > MOST_ROWS {
            return Err(refused("has more than 100,000 rows: split it".to_owned()));
        }
    }
    if !bad.is_empty() {
        let count = ui::counted(bad.len() as u64, "bad row");
        let more =
            if bad.len() > MOST_BAD_ROWS_NAMED { ", of which these are the first" } else { "" };
        bad.truncate(MOST_BAD_ROWS_NAMED);
        let failure = refused(format!("has {count}{more}, so no row was sent")).problems(bad);
        return Err(failure.hint("Correct or remove them, and run the command again."));
    }
    match (list.rows.is_empty(), list.hidden.is_empty()) {
        (false, _) => Ok(list),
        (true, true) => Err(refused("has no rows".to_owned())),
        (true, false) => Err(refused("has only hidden rows: clear its filter".to_owned())),
    }
}

fn request_of(
    values: Map<String, Value>,
    template: &ToolRequest,
    schema: &Schema,
    columns: &Columns,
) -> Result<ToolRequest, String> {
    if let Some(name) = columns.needed().find(|name| !values.contains_key(*name)) {
        return Err(format!("it has no {name}"));
    }
    if values.keys().all(|name| name == PURPOSE) {
        return Err("it has none of the tool's arguments".to_owned());
    }
    for (name, value) in &values {
        if value.as_str().is_some_and(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(format!("its {name} is not in UTF-8: {}", text::NAME_THE_ENCODING));
        }
    }
    let with_values = |adjust: fn(&Value) -> Value| {
        let mut request = template.clone();
        for (name, value) in &values {
            request = match value {
                Value::String(text) if name == PURPOSE => request.purpose(text),
                other if name == PURPOSE => request.purpose(other.to_string()),
                value => request.argument(name, schema.convert(name, adjust(value))),
            };
        }
        spreadsheet::check(request.arguments(), schema)?;
        match request.problems().first() {
            Some(problem) => Err(problem.to_string()),
            None => Ok(request),
        }
    };
    // A value that the tool takes as it is written, such as an amount, keeps its decimals.
    match with_values(Value::clone) {
        Ok(request) => Ok(request),
        Err(cause) => with_values(spreadsheet::without_zero_decimals).or(Err(cause)),
    }
}

/// A cause repeats its cell, which may be of any length.
fn shortened(cause: &str) -> String {
    match cause.char_indices().nth(240) {
        Some((end, _)) => format!("{}…", &cause[..end]),
        None => cause.to_owned(),
    }
}
