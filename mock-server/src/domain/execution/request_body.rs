//! Parses the body of `POST /executions`, and reports all of its problems at once.

use mandaitor_sdk::digest;
use mandaitor_sdk::internal::{is_valid_idempotency_key, normalize_requisition};
use mandaitor_sdk::model::{ErrorCode, MAX_PURPOSE_CHARS, REQUISITION_ARGUMENT};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use crate::domain::Result;
use crate::domain::refusal::{MAX_UNKNOWN_KEYS, Problems};

const TOOL_REQUEST_CONTRACT: &str = "mandaitor.tool-request/v1";

/// A `mandaitor.tool-request/v1`.
#[derive(ToSchema)]
#[schema(as = ToolRequest)]
pub(crate) struct RequestBody {
    #[schema(pattern = "^mandaitor\\.tool-request/v1$", example = "mandaitor.tool-request/v1")]
    contract: String,
    #[schema(min_length = 1, example = "sap.purchase_requisition.release")]
    pub(super) tool: String,
    #[schema(nullable = false, minimum = 1)]
    pub(super) tool_version: Option<u32>,
    #[schema(value_type = Object, example = json!({ "purchase_requisition": "10000123" }))]
    arguments: Map<String, Value>,
    #[schema(pattern = "^[!-~]{8,128}$")]
    pub(super) idempotency_key: String,
    #[schema(nullable = false, min_length = 1, max_length = 512)]
    pub(super) mandate_id: Option<String>,
    #[schema(nullable = false, max_length = 2000)]
    pub(super) purpose: Option<String>,
}

/// Takes the fields out of a JSON object one by one. Unlike a derived `Deserialize`, it collects
/// every problem and does not stop at the first.
struct FieldParser {
    object: Map<String, Value>,
    problems: Problems,
}

impl FieldParser {
    /// Takes a field out, if it is present. `rule` is the message for a value that is not valid.
    fn optional<T: DeserializeOwned>(
        &mut self,
        name: &str,
        rule: &str,
        is_valid: impl Fn(&T) -> bool,
    ) -> Option<T> {
        let value = T::deserialize(self.object.remove(name)?).ok().filter(is_valid);
        self.problems.require(value.is_some(), &format!("/{name}"), rule);
        value
    }

    /// Takes a field out. A missing or invalid field yields a default value, and makes `finish`
    /// fail.
    fn required<T: DeserializeOwned + Default>(
        &mut self,
        name: &str,
        rule: &str,
        is_valid: impl Fn(&T) -> bool,
    ) -> T {
        if !self.object.contains_key(name) {
            self.problems.add(format!("/{name}"), "required", "is required");
        }
        self.optional(name, rule, is_valid).unwrap_or_default()
    }

    /// Fails if there was any problem. The fields that were not taken count as unknown keys.
    fn finish(mut self, code: ErrorCode) -> Result<()> {
        for key in self.object.keys().take(MAX_UNKNOWN_KEYS) {
            self.problems.add(format!("/{key}"), "unknown_key", "is not a known key");
        }
        self.problems.into_result_with_code(code)
    }
}

impl RequestBody {
    pub fn parse(object: Map<String, Value>) -> Result<Self> {
        let mut fields = FieldParser { object, problems: Problems::default() };
        let has_length = |range: std::ops::RangeInclusive<usize>| {
            move |text: &String| range.contains(&text.chars().count())
        };
        let body = Self {
            contract: fields.required("contract", "must be mandaitor.tool-request/v1", |it| {
                it == TOOL_REQUEST_CONTRACT
            }),
            tool: fields.required("tool", "must be a tool's id", has_length(1..=512)),
            tool_version: fields
                .optional("tool_version", "must be a whole number from 1", |it| *it > 0),
            arguments: fields.required("arguments", "must be an object", |_| true),
            idempotency_key: fields.required(
                "idempotency_key",
                "must be 8 to 128 visible ASCII characters",
                |key: &String| is_valid_idempotency_key(key),
            ),
            mandate_id: fields.optional(
                "mandate_id",
                "must be a mandate's id",
                has_length(1..=512),
            ),
            purpose: fields.optional(
                "purpose",
                "must be text of at most 2,000 characters",
                has_length(0..=MAX_PURPOSE_CHARS),
            ),
        };
        fields.finish(ErrorCode::InvalidRequest)?;
        Ok(body)
    }

    /// Validates the arguments for the release tool, and returns the normalized requisition number.
    pub(super) fn requisition(&self) -> Result<String> {
        let mut fields =
            FieldParser { object: self.arguments.clone(), problems: Problems::default() };
        let is_number = |number: &String| normalize_requisition(number).is_some();
        let number =
            fields.required(REQUISITION_ARGUMENT, "must be a string of 1 to 10 digits", is_number);
        fields.finish(ErrorCode::InvalidArguments).map_err(|mut refusal| {
            for problem in refusal.body.errors.iter_mut().flatten() {
                problem.path.insert_str(0, "/arguments");
            }
            refusal
        })?;
        Ok(normalize_requisition(&number).unwrap_or_default().to_owned())
    }

    /// Returns the digest of the request without its idempotency key. Valid arguments are
    /// normalized first, so that two spellings of one number make the same request.
    pub(super) fn digest(&self) -> String {
        let normalized = self.requisition().map(|number| json!({ REQUISITION_ARGUMENT: number }));
        digest::of_json(&json!({
            "contract": self.contract,
            "tool": self.tool,
            "tool_version": self.tool_version,
            "arguments": normalized.unwrap_or_else(|_| json!(self.arguments)),
            "mandate_id": self.mandate_id,
            "purpose": self.purpose,
        }))
    }
}
