//! Describes JSON by its field names and types, without any of its values, so that a user can share
//! the description of a service's answers.

use serde_json::{Map, Value};

/// The fields whose own keys are the tenant's data or ids, and so must not be shown.
const FREE_FORM: [&str; 6] =
    ["arguments", "arguments_schema", "conditions", "context", "metadata", "result"];

/// Replaces each value with the name of its type. The items of a list are merged into one.
pub fn shape_of(value: &Value) -> Value {
    match value {
        Value::Null => "null".into(),
        Value::Bool(_) => "boolean".into(),
        Value::Number(_) => "number".into(),
        Value::String(_) => "string".into(),
        Value::Array(items) => merged_list(items.iter().map(shape_of)),
        Value::Object(fields) => {
            let mut shape = Map::new();
            for (name, inner) in fields {
                let is_free_form = FREE_FORM.contains(&name.as_str()) && inner.is_object();
                let inner = if is_free_form { "object".into() } else { shape_of(inner) };
                let key = if is_a_field_name(name) { name.clone() } else { "*".to_owned() };
                shape.insert(key, inner);
            }
            shape.into()
        }
    }
}

/// Returns whether a key looks like the name of a field. Any other key may be an id or an address,
/// in an object that serves as a map.
fn is_a_field_name(key: &str) -> bool {
    key.starts_with(|first: char| first.is_ascii_lowercase())
        && key.len() <= 40
        && key.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
}

/// Returns a list with one shape that merges all of `shapes`, or an empty list if there are none.
fn merged_list(shapes: impl Iterator<Item = Value>) -> Value {
    match shapes.reduce(merged) {
        Some(shape) => Value::Array(vec![shape]),
        None => Value::Array(Vec::new()),
    }
}

/// Merges two shapes. An object gets the fields of both. Where the types differ, the first one that
/// is not null is kept.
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
        (Value::Array(items), Value::Array(others)) => merged_list(items.into_iter().chain(others)),
        (one, other) if one == "null" => other,
        (one, _) => one,
    }
}
