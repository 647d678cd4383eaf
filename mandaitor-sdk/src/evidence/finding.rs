//! Defines the problems that an audit can report, with their messages and their codes for scripts.

use std::fmt;

use jiff::Timestamp;

use crate::error::{Check, ReceiptError, why_no_receipt};
use crate::model::{ExecutionState, Money, StateReason};
use crate::text::value::format_money;

/// Something that an audit found wrong, or could not check.
///
/// It displays as a sentence for people, and [`code`](Self::code) names it for scripts.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Finding {
    /// A receipt or a Proof-of-Mandate did not verify.
    #[error(transparent)]
    Token(ReceiptError),
    /// Some data has a shape that this version does not know, so a check could not be made.
    #[error("{why}")]
    Unrecognized {
        /// The check that was not made.
        check: Check,
        /// What could not be read.
        why: String,
    },

    /// A file cannot be read. The text is the reason.
    #[error("it cannot be read: {0}")]
    Unreadable(String),
    /// A line is not what its file should contain. The text is the reason.
    #[error("{0}")]
    Malformed(String),
    /// An event, a token, a mandate or an execution appears twice. The text names it.
    #[error("{0} appears twice")]
    Duplicate(String),
    /// An event or a line of a file is in the wrong place. The text describes how.
    #[error("{0}")]
    OutOfOrder(String),
    /// The export does not have the digest that was required.
    #[error("the export's digest is {found}, and not {required}")]
    WrongDigest {
        /// The digest of the files that were read.
        found: String,
        /// The digest that was required.
        required: String,
    },
    /// The export, or a part of it, belongs to another tenant.
    #[error("this {what} is of the tenant {found}, and not of {required}")]
    WrongTenant {
        /// What belongs to another tenant, such as `receipt`.
        what: &'static str,
        /// The tenant that it names.
        found: String,
        /// The tenant that it should name.
        required: String,
    },
    /// The export was made before the end of its period, at the given time.
    #[error("the export was made at {0:.0}, so it cannot cover the rest of its period")]
    PeriodNotOver(Timestamp),
    /// The export has no events.
    #[error("the export has no events")]
    NoEvents,
    /// This many further findings are not listed, so that memory stays bounded.
    #[error("{0} more problems, from here on, are not listed")]
    More(u64),

    /// An event's hash is not the hash of its contents.
    #[error("this event's hash is not that of its contents")]
    HashMismatch,
    /// An event does not name the hash of the one before it.
    #[error("this event does not follow the one before it: one is missing, changed or moved")]
    ChainBroken,
    /// Events are missing at the start or the end of the trail. The text says which.
    #[error("{0}")]
    TrailCut(&'static str),
    /// The trail lacks an event that it must have. The text says which.
    #[error("{0}")]
    NotOnTrail(&'static str),
    /// An execution is on the trail, and the tenant's list lacks it.
    #[error("it is on the trail, and not in the list of executions")]
    NotListed,
    /// Two pieces of evidence state different values for one fact.
    #[error("{} and {} disagree on {fact}{}", .parties.0, .parties.1, format_values(.values))]
    Disagreement {
        /// The fact, such as `the amount`.
        fact: &'static str,
        /// The two pieces of evidence.
        parties: (Party, Party),
        /// The value that each of them states. `None` means that it states that there is no such
        /// thing.
        values: (Option<String>, Option<String>),
    },
    /// The evidence contradicts itself in another way, which the text describes.
    #[error("{0}")]
    Contradicted(String),

    /// An execution was dispatched twice.
    #[error("it was dispatched twice")]
    WrittenTwice,
    /// A dispatch has had no outcome for over an hour.
    #[error("it was dispatched over an hour before, and has no outcome")]
    NoOutcome,
    /// No receipt covers a write.
    #[error("no receipt ({state}): {}", why_no_receipt(.state, .reason.as_ref()).0)]
    NoReceipt {
        /// The execution's state, as the evidence states it.
        state: ExecutionState,
        /// The reason for that state, if the evidence states one.
        reason: Option<StateReason>,
    },
    /// An outcome carries a Proof-of-Mandate where its receipt should be.
    #[error("its outcome carries a Proof-of-Mandate in the place of a receipt")]
    NotAReceipt,
    /// The Proof-of-Mandate that a write refers to is not among the tokens.
    #[error("there is no Proof-of-Mandate with the digest that this write names")]
    ProofMissing,
    /// An event carries a token that the list of tokens lacks.
    #[error("the token that this event carries is not among the proofs")]
    TokenMissing,
    /// A write's Proof-of-Mandate did not allow the write. The text is the reason.
    #[error("its Proof-of-Mandate {0}")]
    ProofInvalid(String),

    /// The mandate with this id is not in the export.
    #[error("its mandate {0} is not there")]
    MandateMissing(String),
    /// A write's mandate did not allow it.
    #[error("its mandate {mandate_id} did not allow it: {why}")]
    OutsideMandate {
        /// The mandate that the write relied on.
        mandate_id: String,
        /// Why it did not allow the write.
        why: String,
    },
    /// A write's amount is above its mandate's cap, or in another currency.
    #[error("{} is not within its mandate's {} limit", format_money(.amount), format_money(.limit))]
    AboveLimit {
        /// The amount at the dispatch.
        amount: Money,
        /// The mandate's cap.
        limit: Money,
    },
    /// A write needed an approval and had none. The text says why one was needed.
    #[error("{0}, and nobody approved")]
    NotApproved(String),
    /// Someone other than the person whom the mandate names approved a write.
    #[error("{found} approved it, and its mandate names {required}")]
    WrongApprover {
        /// The person who approved.
        found: String,
        /// The person whom the mandate names.
        required: String,
    },

    /// Mandaitor released a record that SAP's list lacks.
    #[error("Mandaitor says that it released this record, and SAP's list lacks it")]
    NotInSap,
    /// SAP released a record although Mandaitor refused the release or reported it as failed. The
    /// text says which.
    #[error("SAP released this record, although {0}")]
    ReleasedAnyway(String),
}

/// A source of evidence about an execution, as named in a [`Finding::Disagreement`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Party {
    /// The events of the audit trail.
    Trail,
    /// The tenant's list of executions.
    List,
    /// The signed receipt.
    Receipt,
    /// The signed Proof-of-Mandate.
    Proof,
}

impl Finding {
    /// Returns a stable code for scripts, such as `CHAIN_BROKEN`.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Token(error) => error.code(),
            Self::Unrecognized { .. } => "UNRECOGNIZED",
            Self::Unreadable(_) => "UNREADABLE",
            Self::Malformed(_) => "MALFORMED",
            Self::Duplicate(_) => "DUPLICATE",
            Self::OutOfOrder(_) => "OUT_OF_ORDER",
            Self::WrongDigest { .. } => "WRONG_DIGEST",
            Self::WrongTenant { .. } => "WRONG_TENANT",
            Self::PeriodNotOver(_) => "PERIOD_NOT_OVER",
            Self::NoEvents => "NOTHING_VERIFIED",
            Self::More(_) => "MORE",
            Self::HashMismatch => "HASH_MISMATCH",
            Self::ChainBroken => "CHAIN_BROKEN",
            Self::TrailCut(_) => "TRAIL_CUT",
            Self::NotOnTrail(_) => "NOT_ON_TRAIL",
            Self::NotListed => "NOT_LISTED",
            Self::Disagreement { .. } | Self::Contradicted(_) => "CONTRADICTED",
            Self::WrittenTwice => "WRITTEN_TWICE",
            Self::NoOutcome => "NO_OUTCOME",
            Self::NoReceipt { state, reason } => {
                let (_, is_by_design) = why_no_receipt(state, reason.as_ref());
                if is_by_design { "NO_RECEIPT" } else { "RECEIPT_MISSING" }
            }
            Self::NotAReceipt => "NOT_A_RECEIPT",
            Self::ProofMissing | Self::TokenMissing => "PROOF_MISSING",
            Self::ProofInvalid(_) => "PROOF_INVALID",
            Self::MandateMissing(_) => "MANDATE_MISSING",
            Self::OutsideMandate { .. } => "OUTSIDE_MANDATE",
            Self::AboveLimit { .. } => "ABOVE_LIMIT",
            Self::NotApproved(_) => "NOT_APPROVED",
            Self::WrongApprover { .. } => "WRONG_APPROVER",
            Self::NotInSap => "NOT_IN_SAP",
            Self::ReleasedAnyway(_) => "RELEASED_ANYWAY",
        }
    }

    pub(crate) fn unrecognized(check: Check, why: impl Into<String>) -> Self {
        Self::Unrecognized { check, why: why.into() }
    }
}

impl From<ReceiptError> for Finding {
    fn from(error: ReceiptError) -> Self {
        match error {
            ReceiptError::Unrecognized { check, why } => Self::Unrecognized { check, why },
            other => Self::Token(other),
        }
    }
}

/// An evidence pack is verified receipt by receipt, so its findings are reported as receipt errors.
impl From<Finding> for ReceiptError {
    fn from(finding: Finding) -> Self {
        match finding {
            Finding::Token(error) => error,
            Finding::Unrecognized { check, why } => Self::Unrecognized { check, why },
            Finding::Malformed(why) => Self::Malformed(why),
            Finding::ProofMissing => Self::ProofMissing,
            other => Self::inconsistent(other.code(), other.to_string()),
        }
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Trail => "the trail",
            Self::List => "the list of executions",
            Self::Receipt => "the receipt",
            Self::Proof => "the Proof-of-Mandate",
        })
    }
}

/// Formats the two values of a [`Finding::Disagreement`] for the end of its message.
fn format_values((first, second): &(Option<String>, Option<String>)) -> String {
    let quoted = |value: &Option<String>| match value {
        Some(value) => format!("{value:?}"),
        None => "nothing".to_owned(),
    };
    format!(": {} against {}", quoted(first), quoted(second))
}
