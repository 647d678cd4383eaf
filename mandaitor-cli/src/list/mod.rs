//! Reads a list of requests from a file, in the formats in which people, Excel and SAP save one.
//!
//! `workbook` reads an .xlsx file. `text` decodes any other file, and passes it to `json`,
//! `delimited` or `plain`. `table` finds the rows in a workbook or in delimited text, and `columns`
//! maps their headers to the tool's arguments. Every format yields [`ParsedLines`], whose rows this
//! file turns into requests and checks against the tool's schema.

mod archive;
mod cleanup;
mod columns;
mod delimited;
mod json;
mod line;
mod page_titles;
mod plain;
mod quotes;
mod spreadsheet;
mod table;
mod text;
mod workbook;

use std::borrow::Cow;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::Encoding;
use mandaitor_sdk::ToolRequest;
use mandaitor_sdk::internal::{PURPOSE, Schema};
use serde_json::{Map, Value};

pub use self::columns::ColumnMap;
use self::line::{ParsedLine, ParsedLines};
use self::workbook::Workbook;
use crate::failure::{Exit, Failure, Result};
use crate::ui;

/// Twice the limit for decoded text, because a file in UTF-16 is twice as large.
const MAX_FILE_BYTES: usize = 128 << 20;
const MAX_ROWS: usize = 100_000;
const MAX_BAD_ROWS_SHOWN: usize = 20;
pub const NO_ROWS: &str = "has no rows";

/// A list's file, and what the flags say about it.
pub struct ListSource<'a> {
    /// The file's path, or `-` for stdin.
    pub path: &'a Path,
    pub encoding: Option<&'static Encoding>,
    pub sheet: Option<&'a str>,
}

impl ListSource<'_> {
    fn is_stdin(&self) -> bool {
        self.path == Path::new("-")
    }

    pub fn name(&self) -> Cow<'_, str> {
        if self.is_stdin() { "stdin".into() } else { self.path.to_string_lossy() }
    }

    /// Returns a usage error for this file. `why` completes a sentence that begins with the file's
    /// name, as the `String` errors about a whole file do throughout this module.
    pub fn usage_error(&self, why: impl Display) -> Failure {
        Failure::usage(format!("{} {why}", self.name()))
    }
}

#[derive(Default)]
pub struct RequestList {
    pub rows: Vec<ListedRequest>,
    /// The numbers of the lines that were skipped: titles, repeated headers, totals and comments.
    pub skipped: Vec<u64>,
    /// The numbers of the rows that were skipped because they are hidden in a workbook.
    pub hidden: Vec<u64>,
}

pub struct ListedRequest {
    pub line: u64,
    pub request: ToolRequest,
}

/// Reads the file, and returns a request for each row: a copy of `template` with the row's values.
///
/// If any row is bad, no request is returned. The error then lists the bad rows and states the
/// `consequence`, such as "no row was sent". A table with a header and no rows is an empty list.
pub fn read(
    source: &ListSource<'_>,
    template: &ToolRequest,
    schema: &Schema,
    columns: &ColumnMap,
    consequence: &str,
) -> Result<RequestList> {
    let refused = |why: String| source.usage_error(why);
    let read = if source.is_stdin() {
        read_limited(io::stdin())
    } else {
        File::open(source.path).and_then(read_limited)
    };
    let bytes = read.map_err(|error| {
        Failure::io(format_args!("cannot read {}", source.name()), &error).exit(Exit::Usage)
    })?;
    if bytes.len() > MAX_FILE_BYTES {
        return Err(refused("is larger than 128 MiB: split it".to_owned()));
    }
    let to_request = |values| build_request(values, template, schema, columns);
    if archive::is_zip(&bytes) {
        let mut workbook = Workbook::open(&bytes).map_err(refused)?;
        let lines = workbook.lines(source.sheet, columns).map_err(refused)?;
        return collect_requests(lines, to_request, source, consequence);
    }
    if source.sheet.is_some() {
        return Err(refused("is not an .xlsx workbook, so leave out --sheet".to_owned()));
    }
    let text = text::decode(bytes, source.encoding).map_err(refused)?;
    if text.lines().all(cleanup::is_blank) {
        return Err(source.usage_error(NO_ROWS));
    }
    collect_requests(text::lines(&text, columns).map_err(refused)?, to_request, source, consequence)
}

/// Parses the value of `--column`.
pub fn parse_column_flag(text: &str) -> Result<(String, String), String> {
    let parts = text.split_once('=').filter(|(_, header)| !header.trim().is_empty());
    let (argument, header) = parts.ok_or("write ARGUMENT=HEADER")?;
    Ok((argument.trim().to_owned(), header.to_owned()))
}

/// Parses the value of `--encoding`.
pub fn parse_encoding_flag(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("name an encoding such as windows-1252, windows-1250, utf-16le or shift_jis")
}

/// Reads up to one byte more than the limit, so that the caller can detect a file that is too
/// large.
fn read_limited(file: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Converts every row with `to_request`. Fails if there are bad rows, too many rows, or only hidden
/// ones.
fn collect_requests(
    lines: ParsedLines<'_>,
    to_request: impl Fn(Map<String, Value>) -> Result<ToolRequest, String>,
    source: &ListSource<'_>,
    consequence: &str,
) -> Result<RequestList> {
    let mut list = RequestList::default();
    let mut bad = Vec::new();
    for (line, content) in lines {
        let mut add_bad = |cause: String| bad.push(format!("line {line}: {}", shortened(&cause)));
        match content {
            ParsedLine::Row(values) => match to_request(values) {
                Ok(request) => list.rows.push(ListedRequest { line, request }),
                Err(cause) => add_bad(cause),
            },
            ParsedLine::Bad(cause) => add_bad(cause),
            ParsedLine::Skipped => list.skipped.push(line),
            ParsedLine::Hidden => list.hidden.push(line),
        }
        if list.rows.len() + bad.len() > MAX_ROWS {
            return Err(source.usage_error("has more than 100,000 rows: split it"));
        }
    }
    if !bad.is_empty() {
        let count = ui::counted(bad.len() as u64, "bad row");
        let more =
            if bad.len() > MAX_BAD_ROWS_SHOWN { ", of which these are the first" } else { "" };
        bad.truncate(MAX_BAD_ROWS_SHOWN);
        let failure =
            source.usage_error(format!("has {count}{more}, so {consequence}")).problems(bad);
        return Err(failure.hint("Correct or remove them, and run the command again."));
    }
    if list.rows.is_empty() && !list.hidden.is_empty() {
        return Err(source.usage_error("has only hidden rows: clear its filter"));
    }
    Ok(list)
}

/// Builds one row's request, or returns why the row is bad.
fn build_request(
    values: Map<String, Value>,
    template: &ToolRequest,
    schema: &Schema,
    columns: &ColumnMap,
) -> Result<ToolRequest, String> {
    if let Some(name) = columns.required().find(|name| !values.contains_key(*name)) {
        return Err(format!("it has no {name}"));
    }
    if values.keys().all(|name| name == PURPOSE) {
        return Err("it has none of the tool's arguments".to_owned());
    }
    for (name, value) in &values {
        if value.as_str().is_some_and(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(format!("its {name} is not in UTF-8: {}", text::ENCODING_HINT));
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
    // The values are tried as they are written first, so that an amount keeps its decimals. Only if
    // that fails are the zero decimals removed that a spreadsheet adds to an id.
    match with_values(Value::clone) {
        Ok(request) => Ok(request),
        Err(cause) => with_values(spreadsheet::without_zero_decimals).or(Err(cause)),
    }
}

/// Cuts a bad row's message short, because it quotes a cell that may be of any length.
fn shortened(cause: &str) -> String {
    match cause.char_indices().nth(240) {
        Some((end, _)) => format!("{}…", &cause[..end]),
        None => cause.to_owned(),
    }
}
