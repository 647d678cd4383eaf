use axum::body::Bytes;
use axum::extract::{FromRequest, Request};
use axum::http::header::CONTENT_TYPE;
use mandaitor_sdk::model::{ErrorCode, Problem, StrictObject};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::header_text;
use crate::domain::{Refusal, Result};

pub(crate) const MAX_BODY_BYTES: usize = 1 << 20;
const MAX_DEPTH: usize = 32;

/// A request's body, to be read once the caller's rights have been checked.
pub(crate) struct Payload {
    pub bytes: Bytes,
    pub media_type: String,
    /// The code for a body that is not valid, which differs between routes.
    invalid: ErrorCode,
}

impl<S: Sync> FromRequest<S> for Payload {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let content_type = header_text(request.headers(), CONTENT_TYPE).unwrap_or_default();
        let media_type =
            content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        let bytes = axum::body::to_bytes(request.into_body(), MAX_BODY_BYTES).await;
        let bytes = bytes.map_err(|error| Refusal::bad_request(error.to_string()))?;
        Ok(Self { bytes, media_type, invalid: ErrorCode::BadRequest })
    }
}

impl Payload {
    pub fn invalid_as(self, invalid: ErrorCode) -> Self {
        Self { invalid, ..self }
    }

    /// The body as a JSON object. No body, or `null`, is an empty object.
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
        object.values_mut().for_each(mark_whole_numbers);
        Ok(object)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        serde_path_to_error::deserialize(Value::Object(self.object()?)).map_err(|error| {
            let path = String::from_iter(error.path().iter().map(|segment| format!("/{segment}")));
            self.problem(&path, error.inner())
        })
    }

    fn problem(&self, path: &str, message: impl ToString) -> Refusal {
        Refusal::invalid(
            self.invalid.clone(),
            vec![Problem::new(path, "invalid_value", message.to_string())],
        )
    }
}

/// In JSON, `1.0` is the integer 1.
fn mark_whole_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(mark_whole_numbers),
        Value::Object(fields) => fields.values_mut().for_each(mark_whole_numbers),
        _ => {
            if let Some(whole) = value.as_f64().filter(|it| it.fract() == 0.0 && it.abs() < 1e15) {
                *value = (whole as i64).into();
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
