use crate::model::{Execution, ExecutionState, StateReason};

/// Why a receipt is not verified.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ReceiptError {
    /// It cannot be read, or can be read in two ways.
    #[error("{0}")]
    Malformed(String),
    /// It is past a stated limit.
    #[error("{0}, far more than a real one")]
    TooLarge(&'static str),
    /// Its `typ`, `alg`, `contract` or `kid` is not a receipt's.
    #[error("not a receipt: its {field} is {found:?}, not {expected:?}")]
    NotAReceipt {
        /// Which of those four fields is wrong.
        field: &'static str,
        /// What a receipt has there.
        expected: String,
        /// What this token has there.
        found: String,
    },
    /// Its issuer is not one of those trusted.
    #[error("the receipt's issuer {found:?} is not trusted (trusted: {})", .trusted.join(", "))]
    UntrustedIssuer {
        /// The issuer that the receipt names as `iss`.
        found: String,
        /// The trusted issuers.
        trusted: Vec<String>,
    },
    /// The issuer's document could not be had or used, so the receipt is unchecked.
    #[error("could not check the receipt, for want of the key of {issuer}: {cause}")]
    IssuerUnavailable {
        /// The issuer's DID.
        issuer: String,
        /// What went wrong.
        cause: String,
    },
    /// The issuer does not list the receipt key as an assertion method.
    #[error("the issuer's document does not list the receipt key as an assertion method")]
    KeyNotListed,
    /// The signature is not the issuer's.
    #[error("the receipt's signature is not valid under the issuer's key")]
    BadSignature,
    /// The execution, or the evidence pack, says something other than the receipt.
    #[error("the receipt says that {field} is {signed:?}, but it came with {stated:?}")]
    Contradiction {
        /// The name of the claim on which they disagree.
        field: &'static str,
        /// What is signed.
        signed: String,
        /// What is stated beside it.
        stated: String,
    },
    /// The result is not the one that was signed.
    #[error("the result is not the one that the receipt signs")]
    ResultMismatch,
    /// It is sound, but about something other than what was asked for.
    #[error("the answer is for the {what} {found:?}, not for {requested:?}")]
    NotAsRequested {
        /// What differs, such as "record" or "agent".
        what: &'static str,
        /// What was asked for.
        requested: String,
        /// What the API answered with.
        found: String,
    },
    /// The execution has none.
    #[error("no receipt ({state}, {reason}): {why}")]
    Missing {
        /// The execution's unsigned state.
        state: ExecutionState,
        /// Its unsigned `state_reason`.
        reason: StateReason,
        /// Why it has none.
        why: &'static str,
        /// The API gives no receipt in this state, and the state claims no success.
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
    /// Something has a shape that this version does not know, so a check could not be made.
    #[error("{why}")]
    Unrecognized {
        /// The check that was not made.
        check: Check,
        /// What could not be read.
        why: String,
    },
    /// The audit export is of a later release.
    #[error("the export has format {0}: verify it with a newer release")]
    NewerFormat(u64),
    /// It is sound, but breaks a rule of a [`ReceiptPolicy`](crate::ReceiptPolicy).
    #[error("its {rule} is {found}, and the policy wants {wanted}")]
    Policy {
        /// The stable code of the rule, such as `WRONG_TENANT`.
        code: &'static str,
        /// The rule, for people to read.
        rule: &'static str,
        /// What the policy wants.
        wanted: String,
        /// What is signed.
        found: String,
    },
}

/// A check that rests on a shape which Mandaitor has not published.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Check {
    /// The events' hashes recompute, and each event follows the one before.
    Chain,
    /// Each write that the events show is accounted for, and its amount is known.
    Events,
    /// Each write's Proof-of-Mandate is signed, and allowed that write.
    Proofs,
    /// Each write lies within its mandate.
    Mandates,
    /// Each item of the tenant's list repeats what the trail says of it.
    List,
}

impl Check {
    /// Every check.
    pub const ALL: &[Self] = &[Self::Chain, Self::Events, Self::Proofs, Self::Mandates, Self::List];

    /// Its name on the command line and in JSON.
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
    /// A stable code for scripts.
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

    /// Whether the check could not be made, so that the receipt may yet be sound.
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

/// Why an execution in this state has no receipt, and whether that is by design.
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
