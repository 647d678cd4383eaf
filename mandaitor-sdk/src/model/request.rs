//! The request that an agent sends, in the format `mandaitor.tool-request/v1`, and the checks and
//! normalization of its fields.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Problem, RELEASE_TOOL, REQUISITION_ARGUMENT};
use crate::random::random_id;

/// The `contract` of a request.
const TOOL_REQUEST_CONTRACT: &str = "mandaitor.tool-request/v1";
/// The maximum number of characters in a request's `purpose`.
pub const MAX_PURPOSE_CHARS: usize = 2000;

/// An agent's request: a tool, its arguments, a purpose and an idempotency key.
///
/// Build one with [`release`](Self::release) or [`new`](Self::new), and pass it to
/// [`AgentClient::execute`](crate::AgentClient::execute).
///
/// # The idempotency key
///
/// The key is part of the value. Sending the same value again, or a clone, or one that was
/// serialized and restored, gets the same execution until 24 hours after that execution has ended.
///
/// The key is generated unless you [supply your own](Self::idempotency_key). Each method that
/// changes the request replaces a generated key, and leaves your own as it is.
///
/// ```
/// use mandaitor_sdk::ToolRequest;
///
/// let request = ToolRequest::release("10000123").purpose("Spare parts");
/// assert_eq!(request.clone().key(), request.key());
/// assert_ne!(request.clone().purpose("Repairs").key(), request.key());
///
/// let request = request.idempotency_key("event-4711");
/// assert_eq!(request.purpose("Repairs").key(), "event-4711");
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolRequest {
    #[serde(flatten)]
    fields: RequestFields,
    #[serde(default)]
    key_is_generated: bool,
}

/// The fields that are sent to the API.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct RequestFields {
    tool: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    tool_version: Option<u32>,
    arguments: Map<String, Value>,
    idempotency_key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    mandate_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    purpose: Option<String>,
}

impl ToolRequest {
    /// Creates a request for the tool with this id. It has no arguments yet, and a generated
    /// idempotency key.
    pub fn new(tool: impl Into<String>) -> Self {
        Self { fields: RequestFields::default(), key_is_generated: true }
            .edit(|fields| fields.tool = tool.into())
    }

    /// Creates a request to release the SAP purchase requisition with this number.
    pub fn release(purchase_requisition: impl Into<String>) -> Self {
        Self::new(RELEASE_TOOL).argument(REQUISITION_ARGUMENT, purchase_requisition.into())
    }

    /// Sets an argument, replacing any with the same name.
    ///
    /// Arguments only identify the record. Mandaitor reads facts such as the amount from the target
    /// system itself.
    pub fn argument(self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.edit(|fields| {
            fields.arguments.insert(name.into(), value.into());
        })
    }

    /// Sets the explanation that an approver is shown, of up to [`MAX_PURPOSE_CHARS`] characters.
    /// It plays no part in Mandaitor's decision.
    pub fn purpose(self, purpose: impl Into<String>) -> Self {
        self.edit(|fields| fields.purpose = Some(purpose.into()))
    }

    /// Names the mandate that should cover the request. If that mandate does not, the request is
    /// denied.
    pub fn mandate_id(self, mandate_id: impl Into<String>) -> Self {
        self.edit(|fields| fields.mandate_id = Some(mandate_id.into()))
    }

    /// Pins the tool's version, which must be the one that the tenant enabled.
    pub fn tool_version(self, version: u32) -> Self {
        self.edit(|fields| fields.tool_version = Some(version))
    }

    /// Sets your own idempotency key, of 8 to 128 visible ASCII characters. The id of the event or
    /// workflow step that caused the request makes a good key.
    ///
    /// With a durable [`Journal`](crate::Journal), the same key gets the same execution for 90
    /// days. A new key does not force a new execution: if a request with the same tool and
    /// arguments is still open, or succeeded or was rejected in the last 24 hours, the new key gets
    /// that request's execution.
    pub fn idempotency_key(mut self, key: impl Into<String>) -> Self {
        self.fields.idempotency_key = key.into();
        self.key_is_generated = false;
        self
    }

    /// Returns the tool's id.
    pub fn tool(&self) -> &str {
        &self.fields.tool
    }

    /// Returns the arguments, as they were set.
    pub fn arguments(&self) -> &Map<String, Value> {
        &self.fields.arguments
    }

    /// Returns the idempotency key.
    pub fn key(&self) -> &str {
        &self.fields.idempotency_key
    }

    /// Returns whether the idempotency key was generated, rather than supplied by the caller.
    pub fn key_is_generated(&self) -> bool {
        self.key_is_generated
    }

    /// Checks the request locally, and lists what the API would refuse it for.
    ///
    /// An empty list does not mean that the API will accept the request. Only the arguments of
    /// [`RELEASE_TOOL`] are checked.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = self.problems_outside_arguments();
        let number = self.arguments().get(REQUISITION_ARGUMENT).and_then(Value::as_str);
        if self.tool() == RELEASE_TOOL && number.and_then(normalize_requisition).is_none() {
            let path = format!("/arguments/{REQUISITION_ARGUMENT}");
            problems.push(Problem::new(
                &path,
                "invalid_value",
                "must be a string of 1 to 10 digits",
            ));
        }
        problems
    }

    /// Lists the problems in every field but the arguments. Any of them keeps the request from
    /// being sent. The arguments are left to the API, because a later version of a tool may take
    /// others.
    pub(crate) fn problems_outside_arguments(&self) -> Vec<Problem> {
        let fields = &self.fields;
        let mut problems = Vec::new();
        let mut report = |path: &str, message: &str| {
            problems.push(Problem::new(path, "invalid_value", message));
        };
        if fields.tool.is_empty() {
            report("/tool", "must name a tool");
        }
        if fields.tool_version == Some(0) {
            report("/tool_version", "must be 1 or more");
        }
        if !is_valid_idempotency_key(&fields.idempotency_key) {
            report("/idempotency_key", "must be 8 to 128 visible ASCII characters, without spaces");
        }
        if fields.mandate_id.as_deref() == Some("") {
            report("/mandate_id", "must not be empty");
        }
        if let Some(purpose) = &fields.purpose
            && purpose.chars().count() > MAX_PURPOSE_CHARS
        {
            report("/purpose", "must be at most 2,000 characters");
        }
        problems
    }

    pub(crate) fn pinned_version(&self) -> Option<u32> {
        self.fields.tool_version
    }

    pub(crate) fn names_a_mandate(&self) -> bool {
        self.fields.mandate_id.is_some()
    }

    /// Replaces a generated key with a new one. The caller's own key stays.
    pub(crate) fn with_renewed_key(self) -> Self {
        self.edit(|_| ())
    }

    /// Returns a copy of this request that has the idempotency key of `earlier`.
    pub(crate) fn with_key_of(&self, earlier: &Self) -> Self {
        let mut request = self.clone();
        request.fields.idempotency_key = earlier.key().to_owned();
        request.key_is_generated = earlier.key_is_generated;
        request
    }

    /// Applies `change` and renews a generated key, because the API refuses a known key with a
    /// different request.
    fn edit(mut self, change: impl FnOnce(&mut RequestFields)) -> Self {
        change(&mut self.fields);
        if self.key_is_generated {
            self.fields.idempotency_key = random_id();
        }
        self
    }
}

/// Returns the body of `POST /executions`.
pub(crate) fn request_body(request: &ToolRequest) -> impl Serialize {
    #[derive(Serialize)]
    struct RequestBody<'a> {
        contract: &'static str,
        #[serde(flatten)]
        fields: &'a RequestFields,
    }
    RequestBody { contract: TOOL_REQUEST_CONTRACT, fields: &request.fields }
}

/// Returns whether `key` is a valid idempotency key: 8 to 128 visible ASCII characters.
pub fn is_valid_idempotency_key(key: &str) -> bool {
    (8..=128).contains(&key.len()) && key.bytes().all(|byte| byte.is_ascii_graphic())
}

/// Removes the leading zeros from a requisition number, as Mandaitor does. Returns `None` unless
/// `number` is 1 to 10 digits.
pub fn normalize_requisition(number: &str) -> Option<&str> {
    let is_number = (1..=10).contains(&number.len()) && number.bytes().all(|b| b.is_ascii_digit());
    if !is_number {
        return None;
    }
    match number.trim_start_matches('0') {
        "" => Some("0"),
        digits => Some(digits),
    }
}

/// Returns the arguments in normalized form, so that two ways to write one record's number compare
/// equal.
pub(crate) fn normalize_arguments(
    tool: &str,
    arguments: &Map<String, Value>,
) -> Map<String, Value> {
    let mut arguments = arguments.clone();
    if tool == RELEASE_TOOL
        && let Some(Value::String(number)) = arguments.get_mut(REQUISITION_ARGUMENT)
        && let Some(normalized) = normalize_requisition(number)
    {
        *number = normalized.to_owned();
    }
    arguments
}

/// Returns, as one string, each integer in `arguments` that is above 2^53 in magnitude, ordered by
/// the arguments' names. The string is empty for nearly every request.
///
/// Canonical JSON rounds such integers, so an id that is hashed from the arguments must include
/// this string, or two records could get the same id.
pub(crate) fn large_integer_digits(arguments: &Map<String, Value>) -> String {
    fn digits_in(value: &Value) -> String {
        match value {
            Value::Number(number) => match number.as_i128() {
                Some(integer) if integer.unsigned_abs() > 1 << 53 => format!("{integer},"),
                _ => String::new(),
            },
            Value::Array(items) => items.iter().map(digits_in).collect(),
            Value::Object(members) => large_integer_digits(members),
            _ => String::new(),
        }
    }
    let mut members = Vec::from_iter(arguments);
    members.sort_by_key(|(name, _)| *name);
    members.into_iter().map(|(_, value)| digits_in(value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_renews_a_generated_key_and_keeps_a_supplied_one() {
        let generated = ToolRequest::release("1");
        assert_ne!(generated.clone().purpose("other").key(), generated.key());
        assert_eq!(generated.idempotency_key("step-0001").purpose("other").key(), "step-0001");
    }

    #[test]
    fn a_requisition_that_is_no_number_is_a_problem() {
        assert_eq!(
            ToolRequest::release("PR-1").problems()[0].path,
            "/arguments/purchase_requisition"
        );
        assert_eq!(ToolRequest::release("0010000123").problems(), []);
    }

    #[test]
    fn a_restored_request_is_the_same_request() {
        let request = ToolRequest::release("1").purpose("why").tool_version(1);
        let text = serde_json::to_string(&request).unwrap();
        assert_eq!(serde_json::from_str::<ToolRequest>(&text).unwrap(), request);
    }
}
