//! JSON Lines, or one JSON array.

use mandaitor_sdk::model::StrictValue;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::cleanup::trimmed;
use super::columns::ColumnMap;
use super::line::{Line, LineCounter, Lines, MOST_ROW_BYTES, ROW_TOO_LONG};

/// `None` if the text is not JSON.
pub fn lines<'a>(text: &'a str, columns: &'a ColumnMap) -> Option<Lines<'a>> {
    let start = text.trim_start();
    let is_list = start.strip_prefix('[').is_some_and(|rest| {
        rest.trim_start().starts_with(|it: char| "{\"]".contains(it) || it.is_ascii_digit())
    });
    if !start.starts_with('{') && !is_list {
        return None;
    }
    let items: serde_json::Result<Vec<&RawValue>> = if is_list {
        serde_json::from_str(text)
    } else {
        serde_json::Deserializer::from_str(text).into_iter().collect()
    };
    let items: Box<dyn Iterator<Item = &str>> = match items {
        Ok(items) => Box::new(items.into_iter().map(RawValue::get)),
        Err(error) if is_list || start.starts_with("{\n") => {
            return Some(Box::new(
                [(error.line() as u64, Line::Bad(not_json(&error)))].into_iter(),
            ));
        }
        // Line by line, so that each broken one is named.
        Err(_) => Box::new(text.lines().map(trimmed).filter(|line| !line.is_empty())),
    };
    let mut counter = LineCounter::of(text);
    Some(Box::new(items.map(move |item| {
        let line = counter.at(item.as_ptr().addr() - text.as_ptr().addr());
        match values_of(item, columns) {
            Ok(values) => (line, Line::Row(values)),
            Err(cause) => (line, Line::Bad(cause)),
        }
    })))
}

fn values_of(json: &str, columns: &ColumnMap) -> Result<Map<String, Value>, String> {
    if json.len() > MOST_ROW_BYTES {
        return Err(ROW_TOO_LONG.to_owned());
    }
    let item = serde_json::from_str::<StrictValue>(json).map_err(|error| not_json(&error))?;
    let fields = match (&*item, columns.only_argument()) {
        (Value::Object(fields), _) => Vec::from_iter(
            fields.iter().filter_map(|(key, value)| Some((columns.argument_under(key)?, value))),
        ),
        (value, Some(name)) => vec![(name, value)],
        (_, None) => return Err("it is not a JSON object".to_owned()),
    };
    if fields.is_empty() {
        return Err(columns.lack_of_header());
    }
    let mut values = Map::new();
    for (name, value) in fields {
        let value = match value {
            Value::String(text) => trimmed(text).into(),
            other => other.clone(),
        };
        if !value.is_null() && value != "" && values.insert(name.to_owned(), value).is_some() {
            return Err(format!("two of its keys name {name}"));
        }
    }
    Ok(values)
}

/// Without serde_json's own count of lines, which begins at the item.
fn not_json(error: &serde_json::Error) -> String {
    let message = error.to_string();
    format!("it is not JSON: {}", message.split(" at line ").next().unwrap_or_default())
}
