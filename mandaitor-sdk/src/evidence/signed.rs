//! The signed evidence of an execution: its receipt and its Proof-of-Mandate.

use jiff::Timestamp;

use super::facts::text_of;
use super::finding::Finding;
use crate::digest::{self, Hash};
use crate::model::{ExecutionState, RELEASE_TOOL, normalize_requisition};
use crate::receipt::proof::{ProofClaims, VerifiedProof};
use crate::receipt::{SignedApproval, VerifiedReceipt};

/// The claims of a verified receipt that an audit needs, in a fraction of the receipt's memory.
/// [`from_verified`](Self::from_verified) is the only constructor.
#[derive(Clone, Debug)]
pub(crate) struct SignedReceipt {
    /// The hash of the receipt's token.
    pub hash: Hash,
    pub execution_id: String,
    pub tenant_id: String,
    pub agent: String,
    pub request_digest: String,
    pub state: ExecutionState,
    pub is_release: bool,
    pub record: Option<String>,
    pub record_version: Option<String>,
    pub approval: Option<Box<SignedApproval>>,
    pub dispatch_event_id: Option<String>,
    pub dispatched_at: Option<Timestamp>,
    pub mandate_id: Option<String>,
    /// The hash of the Proof-of-Mandate that the receipt cites.
    pub proof: Option<Hash>,
    /// Keeps other modules from constructing this struct without a verified receipt.
    _is_verified: (),
}

/// The result of looking up the Proof-of-Mandate that a write refers to.
#[derive(Clone, Debug)]
pub(crate) enum ProofEvidence {
    Verified(Box<VerifiedProof>),
    /// The proof's signature has not been checked. Its claims can show that a write was not
    /// allowed, but never that it was.
    Unverified(Box<ProofClaims>),
    /// The proof is missing, forged, or of an unknown shape.
    Unusable(Box<Finding>),
}

impl SignedReceipt {
    /// Copies the claims from `receipt`. `hash` must be the hash of the token that was verified.
    pub fn from_verified(receipt: &VerifiedReceipt, hash: Hash) -> Self {
        let claims = receipt.claims();
        let authorization = claims.authorization.as_ref();
        let is_release = claims.tool.id == RELEASE_TOOL;
        let mut record = claims.record();
        if is_release {
            // Mandaitor has not published how `target` names a record, so only a plain requisition
            // number is used.
            record = record.as_deref().and_then(normalize_requisition).map(str::to_owned);
        }
        let dispatched_at = claims.timeline["dispatched_at"].as_str();
        Self {
            hash,
            execution_id: claims.execution_id.clone(),
            tenant_id: claims.tenant_id.clone(),
            agent: claims.sub.clone(),
            request_digest: claims.request_digest.clone(),
            state: claims.state.clone(),
            is_release,
            record,
            record_version: text_of(&claims.target["version_before"]),
            approval: claims.approval.clone().map(Box::new),
            dispatch_event_id: authorization.map(|signed| signed.event_id.clone()),
            dispatched_at: dispatched_at.and_then(|time| time.parse().ok()),
            mandate_id: authorization.map(|signed| signed.mandate_id.clone()),
            proof: authorization.and_then(|signed| digest::from_text(&signed.pom_digest)),
            _is_verified: (),
        }
    }

    pub fn approved_by(&self) -> Option<&str> {
        Some(&self.approval.as_ref()?.decided_by)
    }
}

impl ProofEvidence {
    pub fn unusable(why: impl Into<Finding>) -> Self {
        Self::Unusable(Box::new(why.into()))
    }
}
