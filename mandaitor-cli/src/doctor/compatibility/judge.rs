//! Holding sampled objects against one assumed field, and describing JSON without its values.

use mandaitor_sdk::model::Money;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::assumptions::{Field, Kind};

/// Their keys are the tenant's own words, or ids.
const FREE_FORM: [&str; 6] =
    ["arguments", "arguments_schema", "conditions", "context", "metadata", "result"];

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AssumptionVerdict {
    Holds,
    Differs,
    NotSeen,
}

/// The verdict on `field` in these objects, and how it differs or why it was not seen.
pub fn judge(field: &Field, objects: &[Value]) -> (AssumptionVerdict, Option<String>) {
    let (parents, name) = field.path.rsplit_once('.').unwrap_or(("", field.path));
    let mut holders = Vec::from_iter(objects);
    for step in parents.split_terminator('.') {
        holders = match step.strip_suffix("[]") {
            Some(list) => {
                holders.into_iter().filter_map(|it| it[list].as_array()).flatten().collect()
            }
            None => holders.into_iter().map(|it| &it[step]).filter(|it| it.is_object()).collect(),
        };
    }
    let present = Vec::from_iter(holders.iter().map(|it| &it[name]).filter(|it| !it.is_null()));
    if let Some(other) = present.iter().find(|value| !is_of_kind(value, field.kind)) {
        let found = if other.is_string() && matches!(field.kind, Kind::OneOf(_) | Kind::Time) {
            "another text".to_owned()
        } else {
            shape_of(other).to_string()
        };
        return (AssumptionVerdict::Differs, Some(format!("it is {found}")));
    }
    if field.is_required && present.len() < holders.len() {
        let how = if present.is_empty() { "it is absent" } else { "it is sometimes absent" };
        return (AssumptionVerdict::Differs, Some(how.to_owned()));
    }
    if present.is_empty() {
        return (AssumptionVerdict::NotSeen, Some("nothing that was read has it".to_owned()));
    }
    (AssumptionVerdict::Holds, None)
}

fn is_of_kind(value: &Value, kind: Kind) -> bool {
    match kind {
        Kind::Text => value.is_string(),
        Kind::OneOf(known) => value.as_str().is_some_and(|text| known.contains(&text)),
        Kind::Time => value.as_str().is_some_and(|text| text.parse::<jiff::Timestamp>().is_ok()),
        Kind::Number => value.is_number(),
        Kind::Bool => value.is_boolean(),
        Kind::Money => Money::deserialize(value).is_ok(),
        Kind::Object => value.is_object(),
        Kind::List => value.is_array(),
        Kind::TextList => value.as_array().is_some_and(|items| items.iter().all(Value::is_string)),
    }
}

/// The names and types in `value`. The items of a list are merged into one.
pub fn shape_of(value: &Value) -> Value {
    match value {
        Value::Null => "null".into(),
        Value::Bool(_) => "boolean".into(),
        Value::Number(_) => "number".into(),
        Value::String(_) => "string".into(),
        Value::Array(items) => Vec::from_iter(items.iter().map(shape_of).reduce(merged)).into(),
        Value::Object(fields) => {
            let mut shape = Map::new();
            for (name, inner) in fields {
                let is_free_form = FREE_FORM.contains(&name.as_str()) && inner.is_object();
                let inner = if is_free_form { "object".into() } else { shape_of(inner) };
                shape.insert(
                    if is_a_field_name(name) { name.clone() } else { "*".to_owned() },
                    inner,
                );
            }
            shape.into()
        }
    }
}

/// Any other key may be an id or an address, in an object that serves as a map.
fn is_a_field_name(key: &str) -> bool {
    key.starts_with(|first: char| first.is_ascii_lowercase())
        && key.len() <= 40
        && key.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
}

fn merged(one: Value, other: Value) -> Value {
    match (one, other) {
        (Value::Object(mut fields), Value::Object(others)) => {
            for (name, inner) in others {
                let both = match fields.remove(&name) {
                    Some(known) => merged(known, inner),
                    None => inner,
                };
                fields.insert(name, both);
            }
            fields.into()
        }
        (Value::Array(items), Value::Array(others)) => {
            Vec::from_iter(items.into_iter().chain(others).reduce(merged)).into()
        }
        (one, other) if one == "null" => other,
        (one, _) => one,
    }
}
