//! The body of the API's error responses, with its codes and its list of problems.

use std::fmt;

use super::Execution;
use super::wire::{wire_enum, wire_object};

wire_object! {
    /// The body of an error response.
    ErrorBody
    optional {
        /// The error code to branch on.
        error: ErrorCode,
        /// A description for people.
        message: String,
        /// What is wrong with the request, if it was invalid.
        errors: Vec<Problem>,
        /// The id of the execution that the idempotency key already belongs to.
        execution_id: String,
        /// The execution's current state, after a 409 for an approval or a resolution.
        execution: Execution,
    }
}

/// One thing that is wrong with a request.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Problem {
    /// The path of the field, such as `/arguments/purchase_requisition`.
    pub path: String,
    /// What is wrong with the field.
    pub message: String,
    /// The kind of problem, such as `invalid_value`.
    pub code: String,
}

impl Problem {
    /// Creates a problem of the kind `code` for the field at `path`.
    pub fn new(path: impl Into<String>, code: &str, message: impl Into<String>) -> Self {
        Self { path: path.into(), message: message.into(), code: code.to_owned() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.trim_start_matches('/') {
            "" => f.write_str(&self.message),
            path => write!(f, "{path}: {}", self.message),
        }
    }
}

wire_enum! {
    /// The code in the `error` field of an error response. The lowercase codes are OAuth's, and
    /// concern an agent's session.
    ErrorCode {
        BadRequest = "BAD_REQUEST",
        Unauthorized = "UNAUTHORIZED",
        Forbidden = "FORBIDDEN",
        NotFound = "NOT_FOUND",
        Conflict = "CONFLICT",
        TooManyRequests = "TOO_MANY_REQUESTS",
        InternalError = "INTERNAL_ERROR",
        ServiceUnavailable = "SERVICE_UNAVAILABLE",
        InvalidRequest = "INVALID_REQUEST",
        InvalidArguments = "INVALID_ARGUMENTS",
        ToolNotEnabled = "TOOL_NOT_ENABLED",
        ExecutionNotFound = "EXECUTION_NOT_FOUND",
        IdempotencyConflict = "IDEMPOTENCY_CONFLICT",
        IdempotencyInProgress = "IDEMPOTENCY_IN_PROGRESS",
        RateLimited = "RATE_LIMITED",
        TargetUnavailable = "TARGET_UNAVAILABLE",
        AuditUnavailable = "AUDIT_UNAVAILABLE",
        NotAPerson = "NOT_A_PERSON",
        NotTheApprover = "NOT_THE_APPROVER",
        MfaRequired = "MFA_REQUIRED",
        DigestMismatch = "DIGEST_MISMATCH",
        ApprovalSuperseded = "APPROVAL_SUPERSEDED",
        ApprovalExpired = "APPROVAL_EXPIRED",
        ApprovalInProgress = "APPROVAL_IN_PROGRESS",
        ExecutionDenied = "EXECUTION_DENIED",
        NotAwaitingApproval = "NOT_AWAITING_APPROVAL",
        ExecutionApproval = "EXECUTION_APPROVAL",
        OutcomeContradicted = "OUTCOME_CONTRADICTED",
        NotUnknown = "NOT_UNKNOWN",
        ResolutionInProgress = "RESOLUTION_IN_PROGRESS",
        ConnectorNotSupported = "CONNECTOR_NOT_SUPPORTED",
        InvalidToken = "invalid_token",
        InvalidClient = "invalid_client",
        InvalidGrant = "invalid_grant",
        InvalidTokenRequest = "invalid_request",
        UnsupportedGrantType = "unsupported_grant_type",
        InvalidDpopProof = "invalid_dpop_proof",
        UseDpopNonce = "use_dpop_nonce",
    }
}
