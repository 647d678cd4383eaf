//! `mandaitor.tool-request/v1`.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Problem, RELEASE_TOOL, REQUISITION_ARGUMENT};
use crate::random::random_id;

/// The `contract` of a request.
const TOOL_REQUEST_CONTRACT: &str = "mandaitor.tool-request/v1";
/// The most characters in a `purpose`.
pub const MAX_PURPOSE_CHARS: usize = 2000;

/// What an agent asks for.
///
/// It carries its idempotency key, so sending the same value again, or one restored from its
/// serialized form, names the same execution until 24 hours after that has ended. A key that was
/// generated is renewed whenever the request is changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolRequest {
    #[serde(flatten)]
    fields: Fields,
    #[serde(default)]
    key_is_generated: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Fields {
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
    /// A request for `tool`, with a generated key.
    pub fn new(tool: impl Into<String>) -> Self {
        Self { fields: Fields::default(), key_is_generated: true }
            .changed(|fields| fields.tool = tool.into())
    }

    /// A request to release one SAP purchase requisition.
    pub fn release(purchase_requisition: impl Into<String>) -> Self {
        Self::new(RELEASE_TOOL).argument(REQUISITION_ARGUMENT, purchase_requisition.into())
    }

    /// Sets an argument. Arguments are identifiers; Mandaitor reads the facts itself.
    pub fn argument(self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.changed(|fields| drop(fields.arguments.insert(name.into(), value.into())))
    }

    /// Text for the approver. It plays no part in the decision.
    pub fn purpose(self, purpose: impl Into<String>) -> Self {
        self.changed(|fields| fields.purpose = Some(purpose.into()))
    }

    /// The mandate that should cover the call. If it does not, the request is denied.
    pub fn mandate_id(self, mandate_id: impl Into<String>) -> Self {
        self.changed(|fields| fields.mandate_id = Some(mandate_id.into()))
    }

    /// Pins the tool's version, which must be the one that the tenant enabled.
    pub fn tool_version(self, version: u32) -> Self {
        self.changed(|fields| fields.tool_version = Some(version))
    }

    /// Uses your own key, of 8 to 128 visible ASCII characters, such as the id of an event.
    ///
    /// A durable [`Journal`](crate::Journal) gives the same key the same execution for 90 days. A
    /// new key for an intent that is open, or has just succeeded or been rejected, joins that
    /// execution instead of making another.
    pub fn idempotency_key(mut self, key: impl Into<String>) -> Self {
        self.fields.idempotency_key = key.into();
        self.key_is_generated = false;
        self
    }

    /// The tool's id.
    pub fn tool(&self) -> &str {
        &self.fields.tool
    }

    /// The arguments, as they were set.
    pub fn arguments(&self) -> &Map<String, Value> {
        &self.fields.arguments
    }

    /// The idempotency key.
    pub fn key(&self) -> &str {
        &self.fields.idempotency_key
    }

    /// Whether the key was generated, rather than supplied by the caller.
    pub fn key_is_generated(&self) -> bool {
        self.key_is_generated
    }

    /// What the API would refuse, as far as that can be known without asking it.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems = self.envelope_problems();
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

    /// The problems that keep a request from being sent. Its arguments are for the API to judge,
    /// since a later version of a tool may take others.
    pub(crate) fn envelope_problems(&self) -> Vec<Problem> {
        let Fields { tool, idempotency_key, mandate_id, purpose, tool_version, .. } = &self.fields;
        let purpose_chars = purpose.as_ref().map_or(0, |purpose| purpose.chars().count());
        [
            (tool.is_empty(), "/tool", "must name a tool"),
            (*tool_version == Some(0), "/tool_version", "must be 1 or more"),
            (
                !is_idempotency_key(idempotency_key),
                "/idempotency_key",
                "must be 8 to 128 visible ASCII characters, without spaces",
            ),
            (mandate_id.as_deref() == Some(""), "/mandate_id", "must not be empty"),
            (purpose_chars > MAX_PURPOSE_CHARS, "/purpose", "must be at most 2,000 characters"),
        ]
        .into_iter()
        .filter(|(broken, ..)| *broken)
        .map(|(_, path, message)| Problem::new(path, "invalid_value", message))
        .collect()
    }

    pub(crate) fn pinned_version(&self) -> Option<u32> {
        self.fields.tool_version
    }

    pub(crate) fn names_a_mandate(&self) -> bool {
        self.fields.mandate_id.is_some()
    }

    pub(crate) fn with_renewed_key(self) -> Self {
        self.changed(|_| ())
    }

    /// The same request, to go out under the key of an earlier one.
    pub(crate) fn under_key_of(&self, earlier: &Self) -> Self {
        let mut request = self.clone();
        request.fields.idempotency_key = earlier.key().to_owned();
        request.key_is_generated = earlier.key_is_generated;
        request
    }

    fn changed(mut self, change: impl FnOnce(&mut Fields)) -> Self {
        change(&mut self.fields);
        if self.key_is_generated {
            self.fields.idempotency_key = random_id();
        }
        self
    }
}

/// The body of `POST /executions`.
pub(crate) fn request_body(request: &ToolRequest) -> impl Serialize {
    #[derive(Serialize)]
    struct Wire<'a> {
        contract: &'static str,
        #[serde(flatten)]
        fields: &'a Fields,
    }
    Wire { contract: TOOL_REQUEST_CONTRACT, fields: &request.fields }
}

/// Whether `key` is 8 to 128 visible ASCII characters.
pub fn is_idempotency_key(key: &str) -> bool {
    (8..=128).contains(&key.len()) && key.bytes().all(|byte| byte.is_ascii_graphic())
}

/// A requisition number as Mandaitor keeps it: 1 to 10 digits, less leading zeros.
pub fn normalize_requisition(number: &str) -> Option<&str> {
    let is_number = (1..=10).contains(&number.len()) && number.bytes().all(|b| b.is_ascii_digit());
    is_number.then(|| match number.trim_start_matches('0') {
        "" => "0",
        digits => digits,
    })
}

/// The arguments in the form in which two spellings of one record are equal.
pub(crate) fn normalize_arguments(
    tool: &str,
    arguments: &Map<String, Value>,
) -> Map<String, Value> {
    let mut arguments = arguments.clone();
    if tool == RELEASE_TOOL
        && let Some(Value::String(number)) = arguments.get_mut(REQUISITION_ARGUMENT)
        && let Some(normal) = normalize_requisition(number)
    {
        *number = normal.to_owned();
    }
    arguments
}

/// The digits of each integer in `arguments` that a double cannot hold exactly, in the order of
/// their names. It is empty for nearly every request.
pub(crate) fn large_integers(arguments: &Map<String, Value>) -> String {
    fn digits_in(value: &Value) -> String {
        match value {
            Value::Number(number) => match number.as_i128() {
                Some(integer) if integer.unsigned_abs() > 1 << 53 => format!("{integer},"),
                _ => String::new(),
            },
            Value::Array(items) => items.iter().map(digits_in).collect(),
            Value::Object(members) => large_integers(members),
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
