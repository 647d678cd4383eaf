use serde::Deserialize;
use serde_json::Value;

use crate::model::Money;

/// A value for people: a string without its quotes, money as an amount, anything else as JSON.
pub fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Object(_) => {
            Money::deserialize(value).map_or_else(|_| value.to_string(), |it| it.to_string())
        }
        other => other.to_string(),
    }
}
