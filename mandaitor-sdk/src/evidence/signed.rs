//! The tokens of an execution: its receipt and its Proof-of-Mandate.

use jiff::Timestamp;

use super::facts::text_of;
use super::finding::Finding;
use crate::digest::{self, Hash};
use crate::model::{ExecutionState, RELEASE_TOOL, normalize_requisition};
use crate::receipt::proof::{Proof, VerifiedProof};
use crate::receipt::{SignedApproval, VerifiedReceipt};

/// The claims of a verified receipt that an audit needs. It takes a fraction of the memory of the
/// receipt itself, and [`of`](Self::of) is the only way to make one.
#[derive(Clone, Debug)]
pub(crate) struct SignedReceipt {
    pub hash: Hash,
    pub execution_id: String,
    pub tenant_id: String,
    pub agent: String,
    pub request_digest: String,
    pub state: ExecutionState,
    pub is_of_a_release: bool,
    pub record: Option<String>,
    pub record_version: Option<String>,
    pub approval: Option<Box<SignedApproval>>,
    pub dispatch_event_id: Option<String>,
    pub dispatched_at: Option<Timestamp>,
    pub mandate_id: Option<String>,
    /// The hash of the Proof-of-Mandate that it cites.
    pub proof: Option<Hash>,
    /// Keeps other modules from writing this struct by hand.
    _is_verified: (),
}

/// What was found for the Proof-of-Mandate that a write names.
#[derive(Clone, Debug)]
pub(crate) enum ProofEvidence {
    Verified(Box<VerifiedProof>),
    /// Its signature has not been checked. It can show that a write was wrong, and never that it
    /// was right.
    Unverified(Box<Proof>),
    /// It is missing, forged, or of an unknown shape.
    Unusable(Box<Finding>),
}

impl SignedReceipt {
    /// `hash` is that of the token which was verified.
    pub fn of(receipt: &VerifiedReceipt, hash: Hash) -> Self {
        let claims = receipt.claims();
        let authorization = claims.authorization.as_ref();
        let is_of_a_release = claims.tool.id == RELEASE_TOOL;
        let mut record = claims.record();
        if is_of_a_release {
            // How `target` names a record is not published, so only a plain number is taken.
            record = record.as_deref().and_then(normalize_requisition).map(str::to_owned);
        }
        Self {
            hash,
            execution_id: claims.execution_id.clone(),
            tenant_id: claims.tenant_id.clone(),
            agent: claims.sub.clone(),
            request_digest: claims.request_digest.clone(),
            state: claims.state.clone(),
            is_of_a_release,
            record,
            record_version: text_of(&claims.target["version_before"]),
            approval: claims.approval.clone().map(Box::new),
            dispatch_event_id: authorization.map(|it| it.event_id.clone()),
            dispatched_at: claims.timeline["dispatched_at"].as_str().and_then(|it| it.parse().ok()),
            mandate_id: authorization.map(|it| it.mandate_id.clone()),
            proof: authorization.and_then(|it| digest::from_text(&it.pom_digest)),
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
