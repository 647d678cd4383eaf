use mandaitor_sdk::internal::ErrorBody;
use mandaitor_sdk::model::{ErrorCode, Execution, Problem};
use serde_json::{Map, Value};

/// How many of an object's unknown keys a refusal lists.
pub(super) const MAX_UNKNOWN_KEYS: usize = 100;

pub(crate) type Result<T, E = Refusal> = std::result::Result<T, E>;

/// A call that is not carried out, in the API's error form.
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

    pub fn invalid(code: ErrorCode, problems: Vec<Problem>) -> Self {
        let mut refusal = Self::new(400, code, "The request is not valid");
        refusal.body.errors = Some(problems);
        refusal
    }

    pub fn retry_after(mut self, seconds: i64) -> Self {
        self.retry_after_seconds = Some(seconds);
        self
    }

    pub fn with_execution(mut self, execution: Execution) -> Self {
        self.body.execution = Some(execution);
        self
    }

    pub fn code(&self) -> Option<&ErrorCode> {
        self.body.error.as_ref()
    }

    /// The message and each problem, as one line.
    pub fn explanation(&self) -> String {
        let mut parts = Vec::new();
        parts.extend(self.body.message.clone());
        parts.extend(self.body.errors.iter().flatten().map(Problem::to_string));
        parts.join(": ")
    }
}

/// Collects everything that is wrong with a request.
#[derive(Default)]
pub(crate) struct Problems(Vec<Problem>);

impl Problems {
    pub fn add(&mut self, path: impl Into<String>, code: &str, message: &str) {
        self.0.push(Problem::new(path, code, message));
    }

    pub fn require(&mut self, is_valid: bool, path: &str, message: &str) {
        if !is_valid {
            self.add(path, "invalid_value", message);
        }
    }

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

    /// The SDK's types set aside what they cannot read. The API refuses it, a null apart.
    pub fn forbid_unknown_keys(&mut self, path: &str, extra: &Map<String, Value>) {
        for (key, _) in extra.iter().filter(|(_, value)| !value.is_null()).take(MAX_UNKNOWN_KEYS) {
            self.add(
                format!("{path}/{key}"),
                "unknown_key",
                "is not a known key, or has the wrong type",
            );
        }
    }

    pub fn into_result_with_code(self, code: ErrorCode) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(Refusal::invalid(code, self.0)) }
    }

    pub fn into_result(self) -> Result<()> {
        self.into_result_with_code(ErrorCode::BadRequest)
    }
}
