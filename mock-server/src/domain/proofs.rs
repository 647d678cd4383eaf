//! Signs Proofs-of-Mandate and receipts.

use mandaitor_sdk::digest;
use mandaitor_sdk::internal::release_resource;
use mandaitor_sdk::model::{
    DecisionOutcome, ExecutionState, RELEASE_ACTION, RELEASE_TOOL, SAP_CONNECTOR, Time,
};
use serde_json::json;

use super::connectors::TOOL_VERSION;
use super::rows::{Dispatch, ExecutionRow};
use super::{Tenant, new_id};
use crate::site::{POM_KEY_FRAGMENT, RECEIPT_KEY_FRAGMENT, Site};

const PROOF_LIFETIME_SECONDS: i64 = 300;
// These are not imported from the SDK, so that a wrong value in its verifier fails a test.
const RECEIPT_TYPE: &str = "mandaitor-receipt+jwt";
const RECEIPT_CONTRACT: &str = "mandaitor.execution-receipt/v1";

/// What a Proof-of-Mandate states.
pub(crate) struct ProofOfMandateClaims {
    pub delegate: String,
    pub action: String,
    pub resource: String,
    pub decision: DecisionOutcome,
    pub mandate_id: Option<String>,
    pub issued_at: i64,
}

impl ProofOfMandateClaims {
    /// Signs the claims as an SD-JWT. It has no disclosures, so its compact form ends in a single
    /// `~`.
    pub fn sign(&self, site: &Site) -> String {
        let claims = json!({
            "vct": "ProofOfMandate",
            "iss": site.issuer,
            "sub": self.delegate,
            "iat": self.issued_at,
            "exp": self.issued_at + PROOF_LIFETIME_SECONDS,
            "_sd_alg": "sha-256",
            "decision": self.decision,
            "delegate_subject_id": self.delegate,
            "requested_action": self.action,
            "requested_resource": self.resource,
            "mandate_id": self.mandate_id,
        });
        let kid = format!("{}{POM_KEY_FRAGMENT}", site.issuer);
        site.keys.proof_of_mandate.sign("dc+sd-jwt", &kid, &claims) + "~"
    }
}

impl Tenant {
    /// Returns the claims for the write of an execution that was just assessed, or `None` if it has
    /// no reading or no deciding mandate.
    pub(super) fn proof_claims_for(&self, assessed: &ExecutionRow) -> Option<ProofOfMandateClaims> {
        Some(ProofOfMandateClaims {
            delegate: assessed.agent_did.clone(),
            action: RELEASE_ACTION.to_owned(),
            resource: release_resource(&assessed.reading.as_ref()?.plant, &assessed.requisition),
            decision: DecisionOutcome::Allow,
            mandate_id: Some(assessed.verdict.mandate_id.clone()?),
            issued_at: self.now.as_second(),
        })
    }

    /// Signs the receipt of an execution that ends in `state`, with the record at `version_after`.
    pub(super) fn sign_receipt(
        &self,
        execution: &ExecutionRow,
        attempt: &Dispatch,
        state: &ExecutionState,
        version_after: u64,
    ) -> String {
        let issuer = &self.site.with_alias_origin(execution.alias_origin.as_deref()).issuer;
        let mut claims = json!({
            "iss": issuer,
            "iat": self.now.as_second(),
            "jti": new_id("rcp"),
            "sub": execution.agent_did,
            "contract": RECEIPT_CONTRACT,
            "tenant_id": self.id,
            "execution_id": execution.execution_id,
            "state": state,
            "tool": { "id": RELEASE_TOOL, "version": TOOL_VERSION },
            "request_digest": execution.request_digest,
            "authorization": {
                "event_id": attempt.event_id,
                "mandate_id": attempt.mandate_id,
                "pom_digest": attempt.pom_digest,
            },
            "target": {
                "connector_id": execution.connector_id,
                "system": SAP_CONNECTOR,
                "record": execution.requisition,
                "version_before": attempt.reading.version.to_string(),
                "version_after": version_after.to_string(),
            },
            "timeline": {
                "decided_at": Time::from(execution.decided_at),
                "dispatched_at": Time::from(attempt.dispatched_at),
                "completed_at": Time::from(self.now),
            },
        });
        if let Some(approval) = &execution.approval {
            claims["approval"] = json!({
                "consent_id": approval.consent_id,
                "digest": approval.digest,
                "decided_by": approval.approver,
                "decided_at": approval.decided_at.map(Time::from),
            });
        }
        if *state == ExecutionState::Succeeded {
            claims["result_digest"] = digest::of_json(&execution.release_result()).into();
        }
        self.site.keys.receipt.sign(
            RECEIPT_TYPE,
            &format!("{issuer}{RECEIPT_KEY_FRAGMENT}"),
            &claims,
        )
    }
}
