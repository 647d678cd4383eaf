//! The body of `POST /executions`, with every problem in it listed.

use mandaitor_sdk::digest;
use mandaitor_sdk::internal::{is_idempotency_key, normalize_requisition};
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

/// Takes fields out of an object one by one, so that every problem is listed and not the first.
struct FieldParser {
    object: Map<String, Value>,
    problems: Problems,
}

impl FieldParser {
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
                |key: &String| is_idempotency_key(key),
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

    /// Of the request less its key, with its arguments normalized.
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
