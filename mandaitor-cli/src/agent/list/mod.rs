//! Reading a list of requests, as people, Excel and SAP save one.

mod columns;
mod json;
mod page_titles;
mod spreadsheet;
mod table;
mod text;

use std::path::Path;

use mandaitor_sdk::ToolRequest;
use serde_json::{Map, Value};

pub use self::columns::Columns;
use super::schema::{PURPOSE, Schema};
use crate::failure::{Failure, Result};
use crate::ui;

const MOST_ROWS: usize = 100_000;
const MOST_BAD_ROWS_NAMED: usize = 20;

pub struct Listed {
    pub line: u64,
    pub request: ToolRequest,
}

/// A row's line, and its values by the names of the arguments, or what is wrong with it.
type Row = (u64, Result<Map<String, Value>, String>);
type Rows<'a> = Box<dyn Iterator<Item = Row> + 'a>;

/// Each row adds its values to `template`. Either all are sound, or none is given.
pub fn read(
    path: &Path,
    template: &ToolRequest,
    schema: &Schema,
    columns: &Columns,
) -> Result<Vec<Listed>> {
    let name = if path == Path::new("-") { "stdin".into() } else { path.to_string_lossy() };
    let refused = |why: String| Failure::usage(format!("{name} {why}"));
    let text = text::read(path)?.map_err(refused)?;
    let rows = match json::rows(&text, columns) {
        Some(rows) => rows,
        None => table::rows(&text, columns).map_err(refused)?,
    };
    let mut listed = Vec::new();
    let mut bad = Vec::new();
    for (count, (line, values)) in rows.enumerate() {
        if count == MOST_ROWS {
            return Err(refused("has more than 100,000 rows: split it".to_owned()));
        }
        match values.and_then(|values| request_of(values, template, schema, columns)) {
            Ok(request) => listed.push(Listed { line, request }),
            Err(cause) => bad.push(format!("line {line}: {}", shortened(&cause))),
        }
    }
    if bad.is_empty() {
        return if listed.is_empty() { Err(refused("has no rows".to_owned())) } else { Ok(listed) };
    }
    let count = ui::counted(bad.len() as u64, "bad row");
    let more = if bad.len() > MOST_BAD_ROWS_NAMED { ", of which these are the first" } else { "" };
    bad.truncate(MOST_BAD_ROWS_NAMED);
    let failure = refused(format!("has {count}{more}, so no row was sent")).problems(bad);
    Err(failure.hint("Correct or remove them, and run the command again."))
}

fn request_of(
    values: Map<String, Value>,
    template: &ToolRequest,
    schema: &Schema,
    columns: &Columns,
) -> Result<ToolRequest, String> {
    let mut request = template.clone();
    if let Some(name) = columns.needed().find(|name| !values.contains_key(*name)) {
        return Err(format!("it has no {name}"));
    }
    if values.keys().all(|name| name == PURPOSE) {
        return Err("it has none of the tool's arguments".to_owned());
    }
    for (name, value) in values {
        if value.as_str().is_some_and(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(format!(
                "its {name} is not in UTF-8: in Excel, save the file as \"CSV UTF-8\""
            ));
        }
        request = match value {
            Value::String(text) if name == PURPOSE => request.purpose(text),
            other if name == PURPOSE => request.purpose(other.to_string()),
            value => request.argument(&name, schema.convert(&name, value)),
        };
    }
    spreadsheet::check(request.arguments(), schema)?;
    request.problems().first().map_or(Ok(()), |problem| Err(problem.to_string()))?;
    Ok(request)
}

/// A cause repeats its cell, which may be of any length.
fn shortened(cause: &str) -> String {
    match cause.char_indices().nth(240) {
        Some((end, _)) => format!("{}…", &cause[..end]),
        None => cause.to_owned(),
    }
}
