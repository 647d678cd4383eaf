//! Reads a request's JSON body, and reports an invalid body in the API's error format.

use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::header::CONTENT_TYPE;
use mandaitor_sdk::model::{ErrorCode, Problem, StrictObject};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::headers::header_text;
use crate::domain::{Refusal, Result};

pub(crate) const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 32;

/// An extractor for a request's unparsed body. The handler parses it, so the caller's rights are
/// checked before the body is.
pub(crate) struct Payload {
    pub bytes: Bytes,
    /// The `Content-Type` in lower case, without its parameters.
    pub media_type: String,
    /// The error code for an invalid body, which differs between routes.
    invalid_code: ErrorCode,
}

impl<S: Sync> FromRequest<S> for Payload {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let content_type = header_text(request.headers(), CONTENT_TYPE).unwrap_or_default();
        let media_type =
            content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let bytes = axum::body::to_bytes(request.into_body(), MAX_BODY_BYTES).await;
        let bytes = bytes.map_err(|error| Refusal::bad_request(error.to_string()))?;
        Ok(Self { bytes, media_type, invalid_code: ErrorCode::BadRequest })
    }
}

impl Payload {
    /// Sets the error code for an invalid body, in place of `BAD_REQUEST`.
    pub fn with_error_code(self, invalid_code: ErrorCode) -> Self {
        Self { invalid_code, ..self }
    }

    /// Parses the body as a JSON object. An empty body or `null` counts as an empty object.
    pub fn object(&self) -> Result<Map<String, Value>> {
        if matches!(self.bytes.trim_ascii(), b"" | b"null") {
            return Ok(Map::new());
        }
        let object: StrictObject =
            serde_json::from_slice(&self.bytes).map_err(|error| self.problem("", error))?;
        if object.values().any(|value| is_deeper_than(value, MAX_DEPTH - 1)) {
            return Err(self.problem("", "the JSON is nested more than 32 levels deep"));
        }
        let mut object = Map::from(object);
        object.values_mut().for_each(convert_whole_floats);
        Ok(object)
    }

    /// Deserializes the body. A refusal names the path of the field that is not valid.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_path_to_error::deserialize(Value::Object(self.object()?)).map_err(|error| {
            let path: String = error.path().iter().map(|segment| format!("/{segment}")).collect();
            self.problem(&path, error.inner())
        })
    }

    fn problem(&self, path: &str, message: impl ToString) -> Refusal {
        Refusal::invalid(
            self.invalid_code.clone(),
            vec![Problem::new(path, "invalid_value", message.to_string())],
        )
    }
}

/// Turns numbers such as `1.0` into integers. JSON Schema counts them as integers, but serde would
/// refuse them for an integer field.
fn convert_whole_floats(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(convert_whole_floats),
        Value::Object(fields) => fields.values_mut().for_each(convert_whole_floats),
        _ => {
            if let Some(number) = value.as_f64()
                && number.fract() == 0.0
                && number.abs() < 1e15
            {
                *value = (number as i64).into();
            }
        }
    }
}

fn is_deeper_than(value: &Value, levels: usize) -> bool {
    let too_deep = |inner| is_deeper_than(inner, levels - 1);
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(too_deep),
        Value::Object(fields) => levels == 0 || fields.values().any(too_deep),
        _ => false,
    }
}
