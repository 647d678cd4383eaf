//! Reads a list that is JSON Lines or one JSON array.

use std::collections::HashMap;

use mandaitor_sdk::model::StrictValue;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::cleanup::trimmed;
use super::columns::{ColumnMap, normalize_header};
use super::line::{LineCounter, MAX_ROW_BYTES, ParsedLine, ParsedLines, ROW_TOO_LONG};

/// Returns `None` if the text does not begin like JSON.
pub fn lines<'a>(text: &'a str, columns: &'a ColumnMap) -> Option<ParsedLines<'a>> {
    let start = text.trim_start();
    let is_array = start.strip_prefix('[').is_some_and(|rest| {
        rest.trim_start()
            .starts_with(|first: char| "{\"]".contains(first) || first.is_ascii_digit())
    });
    if !start.starts_with('{') && !is_array {
        return None;
    }
    let items: serde_json::Result<Vec<&RawValue>> = if is_array {
        serde_json::from_str(text)
    } else {
        serde_json::Deserializer::from_str(text).into_iter().collect()
    };
    let items: Box<dyn Iterator<Item = &str>> = match items {
        Ok(items) => {
            if let Some(header) = first_absent_header(&items, columns) {
                let bad = ParsedLine::Bad(format!("no item has the key {header} of --column"));
                return Some(Box::new(std::iter::once((1, bad))));
            }
            Box::new(items.into_iter().map(RawValue::get))
        }
        // An array or an indented object spans several lines, so only its first error can be named.
        Err(error) if is_array || start.starts_with("{\n") => {
            let bad = ParsedLine::Bad(not_json(&error));
            return Some(Box::new(std::iter::once((error.line() as u64, bad))));
        }
        // Broken JSON Lines are parsed line by line, so that every bad line is named.
        Err(_) => Box::new(text.lines().map(trimmed).filter(|line| !line.is_empty())),
    };
    let mut counter = LineCounter::new(text);
    Some(Box::new(items.map(move |item| {
        // Each item is a slice of `text`, so their addresses give its offset.
        let line = counter.line_at(item.as_ptr().addr() - text.as_ptr().addr());
        match argument_values(item, columns) {
            Ok(values) => (line, ParsedLine::Row(values)),
            Err(cause) => (line, ParsedLine::Bad(cause)),
        }
    })))
}

/// Returns a header that `--column` names and no item has as a key. It is probably mistyped, and
/// the rows would silently go without its values.
fn first_absent_header<'a>(items: &[&RawValue], columns: &'a ColumnMap) -> Option<&'a str> {
    let has_key = |item: &RawValue, header: &str| {
        // Such an item is refused later, and parsing it could take much memory.
        if item.get().len() > MAX_ROW_BYTES {
            return true;
        }
        let fields = serde_json::from_str::<HashMap<String, IgnoredAny>>(item.get());
        fields.unwrap_or_default().keys().any(|key| normalize_header(key) == header)
    };
    columns.flagged_headers().find(|header| {
        let header = normalize_header(header);
        !items.is_empty() && !items.iter().any(|item| has_key(item, &header))
    })
}

/// Parses one item. An object's keys are read like headers, and any other value is the tool's only
/// required argument. Nulls and empty strings are left out.
fn argument_values(json: &str, columns: &ColumnMap) -> Result<Map<String, Value>, String> {
    if json.len() > MAX_ROW_BYTES {
        return Err(ROW_TOO_LONG.to_owned());
    }
    let item = serde_json::from_str::<StrictValue>(json).map_err(|error| not_json(&error))?;
    let fields = match (&*item, columns.only_argument()) {
        (Value::Object(fields), _) => fields
            .iter()
            .filter_map(|(key, value)| Some((columns.argument_for_header(key)?, value)))
            .collect(),
        (value, Some(name)) => vec![(name, value)],
        (_, None) => return Err("it is not a JSON object".to_owned()),
    };
    if fields.is_empty() {
        return Err(columns.missing_header_message());
    }
    let mut values = Map::new();
    for (name, value) in fields {
        let value = match value {
            Value::String(text) => trimmed(text).into(),
            other => other.clone(),
        };
        if value.is_null() || value == "" {
            continue;
        }
        if values.insert(name.to_owned(), value).is_some() {
            return Err(format!("two of its keys name {name}"));
        }
    }
    Ok(values)
}

/// Describes a parse error without serde_json's position, which may count from the item and not
/// from the start of the file.
fn not_json(error: &serde_json::Error) -> String {
    let message = error.to_string();
    format!("it is not JSON: {}", message.split(" at line ").next().unwrap_or_default())
}
