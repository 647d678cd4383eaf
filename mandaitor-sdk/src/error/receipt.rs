//! The errors of verifying receipts and the evidence that comes with them.

use crate::model::{Execution, ExecutionState, StateReason};

/// Why a receipt, or the evidence for a write, was not verified.
///
/// Most variants mean that a check failed. If [`is_unchecked`](Self::is_unchecked) is true, a check
/// could not be made, and the receipt may still be valid. Neither means that the write did not
/// happen.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ReceiptError {
    /// The input cannot be parsed, or is ambiguous. JSON with a repeated key is ambiguous, for
    /// example.
    #[error("{0}")]
    Malformed(String),
    /// The input exceeds a size limit.
    #[error("{0}, far more than a real one")]
    TooLarge(&'static str),
    /// The token is not a receipt: its `typ`, `alg`, `contract` or `kid` is wrong.
    #[error("not a receipt: its {field} is {found:?}, not {expected:?}")]
    NotAReceipt {
        /// Which of those four fields is wrong.
        field: &'static str,
        /// The value that a receipt has in that field.
        expected: String,
        /// The value that this token has in that field.
        found: String,
    },
    /// The receipt's issuer is not one of those that the verifier trusts.
    #[error("the receipt's issuer {found:?} is not trusted (trusted: {})", .trusted.join(", "))]
    UntrustedIssuer {
        /// The issuer that the receipt names as `iss`.
        found: String,
        /// The trusted issuers.
        trusted: Vec<String>,
    },
    /// The issuer's DID document could not be fetched or used, so the receipt is unchecked.
    #[error("could not check the receipt, for want of the key of {issuer}: {cause}")]
    IssuerUnavailable {
        /// The issuer's DID.
        issuer: String,
        /// What went wrong.
        cause: String,
    },
    /// The issuer's DID document does not list the receipt key as an assertion method.
    #[error("the issuer's document does not list the receipt key as an assertion method")]
    KeyNotListed,
    /// The signature is not valid under the issuer's key.
    #[error("the receipt's signature is not valid under the issuer's key")]
    BadSignature,
    /// The execution or the evidence pack contradicts the receipt.
    #[error("the receipt says that {field} is {signed:?}, but it came with {stated:?}")]
    Contradiction {
        /// The name of the claim on which they disagree.
        field: &'static str,
        /// The value in the receipt.
        signed: String,
        /// The unsigned value that came with the receipt.
        stated: String,
    },
    /// The execution's `result` does not match the digest in the receipt.
    #[error("the result is not the one that the receipt signs")]
    ResultMismatch,
    /// The receipt is valid, but is not for what was requested.
    #[error("the answer is for the {what} {found:?}, not for {requested:?}")]
    NotAsRequested {
        /// What differs, such as "record" or "agent".
        what: &'static str,
        /// What was asked for.
        requested: String,
        /// What the API answered with.
        found: String,
    },
    /// The execution has no receipt.
    #[error("no receipt ({state}, {reason}): {why}")]
    Missing {
        /// The execution's unsigned state.
        state: ExecutionState,
        /// The execution's unsigned `state_reason`.
        reason: StateReason,
        /// Why there is no receipt.
        why: &'static str,
        /// Whether that is expected: the API issues no receipt in this state, and the state does
        /// not claim a success.
        by_design: bool,
    },
    /// The evidence pack or the export lacks the Proof-of-Mandate that a write names.
    #[error("there is no Proof-of-Mandate with the digest that this write names")]
    ProofMissing,
    /// The events, mandates, proofs and receipts of a pack or an export do not fit together.
    #[error("{message}")]
    Inconsistent {
        /// A stable code, such as `CHAIN_BROKEN`.
        code: &'static str,
        /// What does not fit.
        message: String,
    },
    /// Some evidence has a format that this version does not know, so a check could not be made.
    #[error("{why}")]
    Unrecognized {
        /// The check that was not made.
        check: Check,
        /// What could not be read.
        why: String,
    },
    /// A newer release wrote the audit export. The number is its format version.
    #[error("the export has format {0}: verify it with a newer release")]
    NewerFormat(u64),
    /// The receipt is valid, but breaks a rule of a [`ReceiptPolicy`](crate::ReceiptPolicy).
    #[error("its {rule} is {found}, and the policy wants {wanted}")]
    Policy {
        /// The stable code of the rule, such as `WRONG_TENANT`.
        code: &'static str,
        /// The rule, for people to read.
        rule: &'static str,
        /// The value that the policy requires.
        wanted: String,
        /// The value in the receipt.
        found: String,
    },
}

/// A check of the evidence that depends on a format which Mandaitor has not published.
///
/// If the service uses another format, the check cannot be made, and [`ReceiptError::Unrecognized`]
/// names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Check {
    /// Each event's hash is correct, and each event links to the one before.
    Chain,
    /// Each write that the events show is accounted for, and its amount is known.
    Events,
    /// Each write's Proof-of-Mandate is signed, and allowed that write.
    Proofs,
    /// Each write lies within its mandate.
    Mandates,
    /// Each item in the tenant's list of executions agrees with the audit trail.
    List,
}

impl Check {
    /// Every check.
    pub const ALL: &[Self] = &[Self::Chain, Self::Events, Self::Proofs, Self::Mandates, Self::List];

    /// Returns the check's name, as the command line and JSON spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Chain => "chain",
            Self::Events => "events",
            Self::Proofs => "proofs",
            Self::Mandates => "mandates",
            Self::List => "list",
        }
    }
}

impl ReceiptError {
    /// Returns a stable code for scripts, such as `BAD_SIGNATURE`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Malformed(_) => "MALFORMED",
            Self::TooLarge(_) => "TOO_LARGE",
            Self::NotAReceipt { .. } => "NOT_A_RECEIPT",
            Self::UntrustedIssuer { .. } => "UNTRUSTED_ISSUER",
            Self::IssuerUnavailable { .. } => "ISSUER_UNAVAILABLE",
            Self::KeyNotListed => "KEY_NOT_LISTED",
            Self::BadSignature => "BAD_SIGNATURE",
            Self::Contradiction { .. } => "CONTRADICTED",
            Self::ResultMismatch => "RESULT_MISMATCH",
            Self::NotAsRequested { .. } => "NOT_AS_REQUESTED",
            Self::Missing { by_design: true, .. } => "NO_RECEIPT",
            Self::Missing { by_design: false, .. } => "RECEIPT_MISSING",
            Self::ProofMissing => "PROOF_MISSING",
            Self::Unrecognized { .. } => "UNRECOGNIZED",
            Self::NewerFormat(_) => "NEWER_FORMAT",
            Self::Inconsistent { code, .. } | Self::Policy { code, .. } => code,
        }
    }

    /// Returns whether a check could not be made, as opposed to having failed. The receipt may then
    /// still be valid.
    pub fn is_unchecked(&self) -> bool {
        matches!(
            self,
            Self::IssuerUnavailable { .. } | Self::Unrecognized { .. } | Self::NewerFormat(_)
        )
    }

    pub(crate) fn inconsistent(code: &'static str, message: impl Into<String>) -> Self {
        Self::Inconsistent { code, message: message.into() }
    }

    pub(crate) fn unrecognized(check: Check, why: impl Into<String>) -> Self {
        Self::Unrecognized { check, why: why.into() }
    }

    pub(crate) fn missing(execution: &Execution) -> Self {
        let Execution { state, state_reason: reason, .. } = execution;
        let (why, by_design) = why_no_receipt(state, Some(reason));
        Self::Missing { state: state.clone(), reason: reason.clone(), why, by_design }
    }
}

/// Returns why an execution in this state has no receipt, and whether that is by design.
pub(crate) fn why_no_receipt(
    state: &ExecutionState,
    reason: Option<&StateReason>,
) -> (&'static str, bool) {
    use ExecutionState::*;
    use StateReason::{NotAttempted, ResolvedByOperator};
    match (state, reason) {
        (Succeeded, Some(ResolvedByOperator)) => {
            ("a person declared it a success, and nothing signed says so", false)
        }
        (Failed, Some(ResolvedByOperator)) => {
            ("a person resolved it, and nothing was read back to sign", true)
        }
        (Failed, Some(NotAttempted)) => ("the write was never sent", true),
        (Succeeded | Failed, _) => ("this outcome must come with one", false),
        (Denied, _) => ("a denial has none", true),
        (Unknown, _) => ("the outcome is not established", true),
        (AwaitingApproval | AuthorizedNotExecuted | Executing, _) => {
            ("it had not finished when it was saved", true)
        }
        (Other(_), _) => ("this version does not know the state", false),
    }
}
