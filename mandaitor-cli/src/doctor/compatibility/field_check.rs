//! Compares one assumed field with the objects that were sampled from the service.

use mandaitor_sdk::model::Money;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::assumptions::{Field, Kind};
use super::json_shape::shape_of;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum AssumptionVerdict {
    Holds,
    Differs,
    NotSeen,
}

/// What the service's answers show about one assumption.
pub struct Observation {
    pub verdict: AssumptionVerdict,
    /// How the service differs, or why the assumption could not be checked.
    pub how: Option<String>,
}

impl Observation {
    pub fn holds() -> Self {
        Self { verdict: AssumptionVerdict::Holds, how: None }
    }

    pub fn differs(how: impl Into<String>) -> Self {
        Self { verdict: AssumptionVerdict::Differs, how: Some(how.into()) }
    }

    pub fn not_seen(why: impl Into<String>) -> Self {
        Self { verdict: AssumptionVerdict::NotSeen, how: Some(why.into()) }
    }
}

/// Checks that `field` has its assumed kind in these objects, and is present if it is required. A
/// null counts as absent.
pub fn check_field(field: &Field, objects: &[Value]) -> Observation {
    let (parent_path, name) = field.path.rsplit_once('.').unwrap_or(("", field.path));
    let parents = values_at(parent_path, objects);
    let present: Vec<_> =
        parents.iter().map(|parent| &parent[name]).filter(|value| !value.is_null()).collect();
    if let Some(other) = present.iter().find(|value| !is_of_kind(value, field.kind)) {
        let found = if other.is_string() && matches!(field.kind, Kind::OneOf(_) | Kind::Time) {
            "another text".to_owned()
        } else {
            shape_of(other).to_string()
        };
        return Observation::differs(format!("it is {found}"));
    }
    if field.is_required && present.len() < parents.len() {
        let how = if present.is_empty() { "it is absent" } else { "it is sometimes absent" };
        return Observation::differs(how);
    }
    if present.is_empty() {
        return Observation::not_seen("nothing that was read has it");
    }
    Observation::holds()
}

/// Follows a path, written as for [`Field::path`], from each of the objects.
fn values_at<'a>(path: &str, objects: &'a [Value]) -> Vec<&'a Value> {
    let mut values: Vec<_> = objects.iter().collect();
    for step in path.split_terminator('.') {
        values = match step.strip_suffix("[]") {
            Some(list) => {
                values.into_iter().filter_map(|value| value[list].as_array()).flatten().collect()
            }
            None => values
                .into_iter()
                .map(|value| &value[step])
                .filter(|value| value.is_object())
                .collect(),
        };
    }
    values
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
