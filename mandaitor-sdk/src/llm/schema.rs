//! A tool's JSON Schema, and converting and validating arguments with it. The command uses this
//! too, for arguments from the command line and from lists.

use serde_json::{Map, Number, Value, json};

use crate::model::{RELEASE_TOOL, REQUISITION_ARGUMENT, Tool};

/// The name under which a request's purpose is given alongside the tool's arguments.
pub const PURPOSE: &str = "purpose";

/// A tool's JSON Schema for its arguments.
pub struct Schema {
    json: Value,
    validator: jsonschema::Validator,
}

/// Returns the schema that the service lists for the tool. Without one, returns the schema from
/// Mandaitor's guide for the release tool, and `None` for any other tool.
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
    /// Compiles the tool's schema. Fails if the schema is unknown or invalid, with a message that
    /// completes the sentence "the tool's schema…".
    pub fn from_tool(tool: &Tool) -> Result<Self, String> {
        let json = arguments_schema(tool).ok_or("is not known")?;
        let validator = jsonschema::validator_for(&json)
            .map_err(|error| format!("cannot be used ({error})"))?;
        Ok(Self { json, validator })
    }

    /// Returns the release tool's schema, as Mandaitor's guide states it.
    pub fn for_release_tool() -> Self {
        let tool = Tool { id: RELEASE_TOOL.to_owned(), ..Tool::default() };
        Self::from_tool(&tool).expect("the schema from the guide is valid")
    }

    /// Returns the names of all the arguments.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.json["properties"].as_object().into_iter().flat_map(Map::keys).map(String::as_str)
    }

    /// Returns the names of the required arguments.
    pub fn required(&self) -> impl Iterator<Item = &str> {
        self.json["required"].as_array().into_iter().flatten().filter_map(Value::as_str)
    }

    /// Whether the `type` of the argument `name` is or includes `kind`, such as `"string"`.
    pub fn allows_type(&self, name: &str, kind: &str) -> bool {
        let types = &self.json["properties"][name]["type"];
        types == kind || types.as_array().is_some_and(|types| types.contains(&kind.into()))
    }

    /// Converts `value` to the type of the argument `name`, if that loses nothing. Otherwise
    /// returns `value` unchanged.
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

    /// Validates the arguments. The error describes the first problem.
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

/// Whether `number` prints as `text`, apart from trailing zeros after a decimal point. If not,
/// parsing `text` has lost something, such as precision.
fn is_spelling_of(text: &str, number: &Number) -> bool {
    without_trailing_zeros(text) == without_trailing_zeros(&number.to_string())
}

fn without_trailing_zeros(number: &str) -> &str {
    if number.contains('.') { number.trim_end_matches('0').trim_end_matches('.') } else { number }
}
