//! Turns the arguments of a model's tool call into a request.

use serde_json::{Map, Value};

use super::catalog::Operation;
use super::schema::PURPOSE;
use crate::model::ToolRequest;
use crate::text::value::format_value;

/// Converts the arguments to the types in the tool's schema, and checks them against the full
/// schema, which is stricter than the one that hosts are shown. The error is a message for the
/// model.
pub fn request_for(
    operation: &Operation,
    arguments: Map<String, Value>,
) -> Result<ToolRequest, String> {
    let mut request = ToolRequest::new(&operation.tool.id);
    for (name, value) in arguments {
        request = match (value, &operation.schema) {
            // Some hosts send null for each argument that the model left out.
            (Value::Null, Some(schema)) if !schema.allows_type(&name, "null") => request,
            (Value::Null, _) if name == PURPOSE => request,
            (value @ (Value::String(_) | Value::Number(_)), _) if name == PURPOSE => {
                request.purpose(format_value(&value))
            }
            _ if name == PURPOSE => return Err("purpose must be a string".to_owned()),
            (value, Some(schema)) => {
                request.argument(&name, schema.convert(&name, integer_if_whole(value)))
            }
            (value, None) => request.argument(name, value),
        };
    }
    if let Some(schema) = &operation.schema {
        schema.check(request.arguments())?;
    }
    Ok(request)
}

/// Turns a float such as `5.0` into an integer, because some hosts have only floats. A float holds
/// every whole number below 2^53 exactly.
fn integer_if_whole(value: Value) -> Value {
    match value.as_f64() {
        Some(float) if float.fract() == 0.0 && float.abs() < 2_f64.powi(53) => {
            (float as i64).into()
        }
        _ => value,
    }
}
