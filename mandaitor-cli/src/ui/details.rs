//! Formats the API's objects and values as text.
//!
//! A value that the service did not send is shown as "not known", and never as "none".

use std::fmt::Display;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use mandaitor_sdk::internal::format_value;
use mandaitor_sdk::model::Time;
use serde_json::{Map, Value};

const NOT_KNOWN: &str = "not known";

/// Labels and values that describe one object.
#[derive(Default)]
pub struct Details(pub Vec<(String, String)>);

impl Details {
    /// Adds a row that every such object has. A missing value is shown as "not known".
    pub fn add(&mut self, label: &str, value: Option<impl Display>) {
        self.0.push((label.to_owned(), or_not_known(value)));
    }

    /// Adds a row that only some objects have. A missing value adds nothing.
    pub fn add_if_present(&mut self, label: &str, value: Option<impl Display>) {
        if value.is_some() {
            self.add(label, value);
        }
    }

    /// Adds text that a person wrote. If it has several lines, each begins with `>`, so that none
    /// can pose as another row.
    pub fn add_quoted(&mut self, label: &str, text: Option<&String>) {
        match text {
            Some(text) if text.contains('\n') => {
                for (index, line) in text.lines().enumerate() {
                    let label = if index == 0 { label } else { "" };
                    self.0.push((label.to_owned(), format!("> {line}")));
                }
            }
            _ => self.add_if_present(label, text),
        }
    }

    /// Adds fields that have no label of their own, under `prefix` and their dotted names.
    pub fn add_fields(&mut self, prefix: &str, fields: &Map<String, Value>) {
        for (name, value) in fields {
            flatten(&format!("{prefix}: {name}"), value, &mut self.0);
        }
    }

    pub fn lines(&self) -> Vec<String> {
        super::rows(&self.0)
    }
}

impl From<Vec<(String, String)>> for Details {
    fn from(rows: Vec<(String, String)>) -> Self {
        Self(rows)
    }
}

/// Returns the value as text, or "not known".
pub fn or_not_known(value: Option<impl Display>) -> String {
    value.map_or_else(|| NOT_KNOWN.to_owned(), |value| value.to_string())
}

/// Formats a time to the second, in a form that `--since` accepts.
pub fn time(time: Option<&Time>) -> Option<String> {
    Some(format!("{:.0}", time?.timestamp()?))
}

/// Formats a time to the minute in this machine's time zone, such as `Sun 3 Jan 11:54 CET`.
pub fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%a %-d %b %H:%M %Z").to_string()
}

/// Returns a count with its noun, such as `1 row` or `2 rows`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn yes_or_no(answer: bool) -> &'static str {
    if answer { "yes" } else { "no" }
}

/// Joins the items with commas. Returns "none" if there are no items.
pub fn comma_separated(items: &[impl Display]) -> String {
    if items.is_empty() {
        return "none".to_owned();
    }
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

/// Formats a JSON value for one cell of a table.
pub(super) fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Array(items) => items.iter().map(format_value).collect::<Vec<_>>().join(", "),
        other => format_value(other),
    }
}

/// Adds a row for each value inside `value`, under its dotted name. Nulls are left out, and an
/// amount stays in one row with its currency.
pub(super) fn flatten(name: &str, value: &Value, rows: &mut Vec<(String, String)>) {
    let is_money = value.get("currency").is_some() && value.get("value").is_some();
    match value {
        Value::Null => {}
        Value::Object(fields) if !is_money => {
            for (key, inner) in fields {
                flatten(format!("{name}.{key}").trim_start_matches('.'), inner, rows);
            }
        }
        other => rows.push((name.to_owned(), cell(other))),
    }
}
