//! What a tool takes, and values held against that.

use serde_json::{Map, Number, Value, json};

use crate::model::{RELEASE_TOOL, REQUISITION_ARGUMENT, Tool};

/// The name under which a purpose stands beside the arguments.
pub const PURPOSE: &str = "purpose";

/// A tool's JSON Schema for its arguments.
pub struct Schema {
    json: Value,
    validator: jsonschema::Validator,
}

/// `None` if the service does not say, and the guide does not either.
pub fn arguments_schema(tool: &Tool) -> Option<Value> {
    match &tool.arguments_schema {
        Some(schema) if schema.is_object() => Some(schema.clone()),
        _ if tool.id == RELEASE_TOOL => Some(json!({
            "properties": { REQUISITION_ARGUMENT: { "type": "string", "pattern": "^[0-9]{1,10}$" } },
            "required": [REQUISITION_ARGUMENT],
            "additionalProperties": false,
        })),
        _ => None,
    }
}

impl Schema {
    /// The error completes the sentence "the tool's schema…".
    pub fn of(tool: &Tool) -> Result<Self, String> {
        let json = arguments_schema(tool).ok_or("is not known")?;
        let validator = jsonschema::validator_for(&json)
            .map_err(|error| format!("cannot be used ({error})"))?;
        Ok(Self { json, validator })
    }

    /// The release tool's schema, as Mandaitor's guide states it.
    pub fn of_release() -> Self {
        let tool = Tool { id: RELEASE_TOOL.to_owned(), ..Tool::default() };
        Self::of(&tool).expect("the schema from the guide is valid")
    }

    /// The names of all the arguments.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.json["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str)
    }

    /// The names of those that a request must have.
    pub fn required(&self) -> impl Iterator<Item = &str> {
        self.json["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    /// Whether the argument's `type` names this one.
    pub fn allows_type(&self, name: &str, kind: &str) -> bool {
        let types = &self.json["properties"][name]["type"];
        types == kind || types.as_array().is_some_and(|types| types.contains(&kind.into()))
    }

    /// Gives a value the argument's type wherever that loses nothing, and else leaves it as it is.
    pub fn convert(&self, name: &str, value: Value) -> Value {
        let allows = |kind| self.allows_type(name, kind);
        let allows_numbers = allows("integer") || allows("number");
        match &value {
            Value::Number(number) if allows("string") && !allows_numbers && !number.is_f64() => {
                number.to_string().into()
            }
            Value::String(_) if allows("string") => value,
            Value::String(text) => {
                match (text.parse::<Number>(), text.to_lowercase().parse::<bool>()) {
                    (Ok(number), _) if allows_numbers && is_spelling_of(text, &number) => {
                        number.into()
                    }
                    (_, Ok(flag)) if allows("boolean") => flag.into(),
                    _ => value,
                }
            }
            _ => value,
        }
    }

    /// The first thing that is wrong with these arguments.
    pub fn check(&self, arguments: &Map<String, Value>) -> Result<(), String> {
        let arguments = Value::Object(arguments.clone());
        self.validator.validate(&arguments).map_err(|error| {
            match error.instance_path().as_str().trim_start_matches('/') {
                "" => error.to_string(),
                name => format!("{name}: {error}"),
            }
        })
    }
}

fn is_spelling_of(text: &str, number: &Number) -> bool {
    without_trailing_zeros(text) == without_trailing_zeros(&number.to_string())
}

fn without_trailing_zeros(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}
