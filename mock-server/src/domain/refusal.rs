//! The error that every operation of the domain returns, and a collector for validation errors.

use mandaitor_sdk::internal::ErrorBody;
use mandaitor_sdk::model::{ErrorCode, Execution, Problem};
use serde_json::{Map, Value};

/// How many of an object's unknown keys a refusal lists.
pub(super) const MAX_UNKNOWN_KEYS: usize = 100;

pub(crate) type Result<T, E = Refusal> = std::result::Result<T, E>;

/// Why a call was refused: the HTTP status, headers and body of the API's error response.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub status: u16,
    pub retry_after_seconds: Option<i64>,
    /// The nonce that the next DPoP proof must carry.
    pub dpop_nonce: Option<String>,
    pub body: Box<ErrorBody>,
}

impl Refusal {
    pub fn new(status: u16, code: ErrorCode, message: impl Into<String>) -> Self {
        let mut body = ErrorBody::default();
        body.error = Some(code);
        body.message = Some(message.into());
        Self { status, retry_after_seconds: None, dpop_nonce: None, body: Box::new(body) }
    }

    pub fn bad_request(message: impl Into<String>) -> Self {
        Self::new(400, ErrorCode::BadRequest, message)
    }

    pub fn not_found(what: &str) -> Self {
        Self::new(404, ErrorCode::NotFound, format!("There is no such {what}"))
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(409, ErrorCode::Conflict, message)
    }

    /// Creates a 400 that lists the problems in a request's body.
    pub fn invalid(code: ErrorCode, problems: Vec<Problem>) -> Self {
        let mut refusal = Self::new(400, code, "The request is not valid");
        refusal.body.errors = Some(problems);
        refusal
    }

    pub fn retry_after(mut self, seconds: i64) -> Self {
        self.retry_after_seconds = Some(seconds);
        self
    }

    /// Adds the execution's current state to the error's body.
    pub fn with_execution(mut self, execution: Execution) -> Self {
        self.body.execution = Some(execution);
        self
    }

    pub fn code(&self) -> Option<&ErrorCode> {
        self.body.error.as_ref()
    }

    /// Returns the message and each problem, joined into one line.
    pub fn explanation(&self) -> String {
        let mut parts = Vec::new();
        parts.extend(self.body.message.clone());
        parts.extend(self.body.errors.iter().flatten().map(Problem::to_string));
        parts.join(": ")
    }
}

/// Collects everything that is wrong with a request, so that one refusal can list it all. Each
/// `path` is a JSON pointer into the request's body.
#[derive(Default)]
pub(crate) struct Problems(Vec<Problem>);

impl Problems {
    pub fn add(&mut self, path: impl Into<String>, code: &str, message: &str) {
        self.0.push(Problem::new(path, code, message));
    }

    /// Adds a problem unless `is_valid` is true.
    pub fn require(&mut self, is_valid: bool, path: &str, message: &str) {
        if !is_valid {
            self.add(path, "invalid_value", message);
        }
    }

    /// Adds a problem if `text` is present and its number of characters is outside `chars`.
    pub fn check_length(
        &mut self,
        path: &str,
        text: Option<&str>,
        chars: std::ops::RangeInclusive<usize>,
    ) {
        let fits = text.is_none_or(|text| chars.contains(&text.chars().count()));
        self.require(
            fits,
            path,
            &format!("must have {} to {} characters", chars.start(), chars.end()),
        );
    }

    /// Adds a problem for each key of `extra` whose value is not null.
    ///
    /// The SDK's types keep unknown and wrongly typed fields in `extra`, but the API refuses them.
    pub fn forbid_unknown_keys(&mut self, path: &str, extra: &Map<String, Value>) {
        for (key, _) in extra.iter().filter(|(_, value)| !value.is_null()).take(MAX_UNKNOWN_KEYS) {
            self.add(
                format!("{path}/{key}"),
                "unknown_key",
                "is not a known key, or has the wrong type",
            );
        }
    }

    /// Fails with a 400 that has this error code, if any problem was added.
    pub fn into_result_with_code(self, code: ErrorCode) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(Refusal::invalid(code, self.0)) }
    }

    pub fn into_result(self) -> Result<()> {
        self.into_result_with_code(ErrorCode::BadRequest)
    }
}
