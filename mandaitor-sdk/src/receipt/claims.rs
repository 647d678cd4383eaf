//! Defines the claims of a receipt, and the constants that identify a token as a receipt.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value};

use crate::model::{ExecutionState, StrictObject, StrictValue, ToolRef};

/// The `typ` in a receipt's header.
pub(crate) const RECEIPT_TYPE: &str = "mandaitor-receipt+jwt";
/// The `contract` among a receipt's claims.
pub(crate) const RECEIPT_CONTRACT: &str = "mandaitor.execution-receipt/v1";
/// What follows the issuer's DID in a receipt's `kid`.
pub(crate) const RECEIPT_KEY_FRAGMENT: &str = "#receipt-key-1";

/// The claims of a receipt. Trust them only if they come from a
/// [`VerifiedReceipt`](super::VerifiedReceipt).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ReceiptClaims {
    /// The issuer's DID.
    pub iss: String,
    /// The agent's DID.
    pub sub: String,
    /// When the receipt was signed, in seconds since 1970. A receipt does not expire.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iat: Option<Number>,
    /// The receipt's own id.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jti: Option<String>,
    /// Always `mandaitor.execution-receipt/v1`.
    pub contract: String,
    /// The tenant. One issuer signs for all tenants, so check this with a
    /// [`ReceiptPolicy`](super::ReceiptPolicy).
    pub tenant_id: String,
    /// The id of the execution that the receipt is for.
    pub execution_id: String,
    /// The outcome, which is `SUCCEEDED` or `FAILED`.
    pub state: ExecutionState,
    /// The tool that ran, and its version.
    pub tool: ToolRef,
    /// The execution's request digest.
    pub request_digest: String,
    /// The approval, if a person gave one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<SignedApproval>,
    /// The mandate and the Proof-of-Mandate that authorized the write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub authorization: Option<SignedAuthorization>,
    /// What was written: an object with `connector_id`, `system`, `record`, `version_before`,
    /// `version_after` and perhaps `transaction_ref`. Mandaitor has not published their types.
    #[serde(default, skip_serializing_if = "StrictValue::is_absent")]
    pub target: StrictValue,
    /// When each step happened: an object with `decided_at`, `dispatched_at` and `completed_at`.
    /// Mandaitor has not published their types.
    #[serde(default, skip_serializing_if = "StrictValue::is_absent")]
    pub timeline: StrictValue,
    /// The digest of the execution's result, if the state is `SUCCEEDED`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_digest: Option<String>,
    /// The claims that this version does not know.
    #[serde(flatten)]
    pub extra: StrictObject,
}

/// A person's approval, as a receipt states it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SignedApproval {
    /// The id of the consent request that was approved.
    pub consent_id: String,
    /// The digest of the card that the person approved.
    pub digest: String,
    /// The subject id of the person who approved.
    pub decided_by: String,
    /// When the person approved. Its type is not published.
    #[serde(default, skip_serializing_if = "StrictValue::is_absent")]
    pub decided_at: StrictValue,
    /// The fields that this version does not know.
    #[serde(flatten)]
    pub extra: StrictObject,
}

/// The authorization of a write, as a receipt states it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SignedAuthorization {
    /// The id of the audit trail's event for the dispatch, when the write was sent to SAP.
    pub event_id: String,
    /// The mandate that the write relied on.
    pub mandate_id: String,
    /// The digest of the Proof-of-Mandate.
    pub pom_digest: String,
    /// The fields that this version does not know.
    #[serde(flatten)]
    pub extra: StrictObject,
}

impl ReceiptClaims {
    /// Returns when the receipt was signed, to the second, or `None` if it has no usable `iat`.
    pub fn issued_at(&self) -> Option<Timestamp> {
        Timestamp::from_second(self.iat.as_ref()?.as_f64()? as i64).ok()
    }

    /// Returns the id of the mandate that the write relied on.
    pub fn mandate_id(&self) -> Option<&str> {
        Some(&self.authorization.as_ref()?.mandate_id)
    }

    /// Returns the subject id of the person who approved, if anyone did.
    pub fn approved_by(&self) -> Option<&str> {
        Some(&self.approval.as_ref()?.decided_by)
    }

    /// Returns the id of the record that was written, if `target.record` is an id or an object with
    /// an `id`.
    pub fn record(&self) -> Option<String> {
        let record = &self.target["record"];
        match record.get("id").unwrap_or(record) {
            Value::String(id) => Some(id.clone()),
            Value::Number(id) => Some(id.to_string()),
            _ => None,
        }
    }
}
