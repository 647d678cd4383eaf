//! Reads the record and decides an execution. This happens at the request, again at the approval,
//! and once more just before the write.

use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::digest;
use mandaitor_sdk::internal::release_resource;
use mandaitor_sdk::model::{Mandate, MandateStatus, RELEASE_ACTION, StateReason};
use serde_json::json;

use crate::domain::decision::{DecisionInput, Ruling, Verdict, decide};
use crate::domain::rows::{ApprovalRow, ExecutionRow};
use crate::domain::{Tenant, new_id};
use crate::sandbox::{RecordSnapshot, Requisition};

const APPROVAL_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

impl Tenant {
    /// Returns a copy of the execution with a new reading and the verdict on it. Nothing is stored.
    pub(super) fn assess(&self, execution: &ExecutionRow) -> ExecutionRow {
        let Some(connector_id) = self.enabled_connector() else {
            let verdict =
                Verdict::denial(StateReason::AuthorityWithdrawn, "the tool is no longer enabled");
            return ExecutionRow { verdict, ..execution.clone() };
        };
        let reading = self.requisition(connector_id, &execution.requisition).map(Requisition::read);
        let agent = self.data.agents.get(&execution.agent_id);
        let verdict = if agent.is_none_or(|agent| agent.suspended) {
            Verdict::denial(StateReason::AuthorityWithdrawn, "the agent is suspended")
        } else if let Some(reading) = &reading {
            self.decide_on(execution, reading)
        } else {
            Verdict::denial(StateReason::RecordNotFound, "the target has no such requisition")
        };
        ExecutionRow {
            reading,
            verdict,
            connector_id: connector_id.to_owned(),
            ..execution.clone()
        }
    }

    fn decide_on(&self, execution: &ExecutionRow, reading: &RecordSnapshot) -> Verdict {
        let input = DecisionInput {
            action: RELEASE_ACTION,
            resource: &release_resource(&reading.plant, &execution.requisition),
            amount: Some(&reading.amount),
            already_done: reading.released,
            mandate_hint: execution.mandate_hint.as_deref(),
            session_mandates: execution.session_mandates.as_deref(),
            action_requires_approval: self.settings().action_requires_approval,
            is_execution: true,
            now: self.now,
        };
        let mut verdict = decide(&self.mandates_delegated_to(&execution.agent_did), &input);
        // If a mandate applied at the previous decision and is not active any more, say so.
        let was_withdrawn = |mandate: &Mandate| mandate.status != Some(MandateStatus::Active);
        if verdict.ruling == Ruling::Deny(StateReason::NoCoveringMandate)
            && self.applicable_mandates(&execution.verdict).any(was_withdrawn)
        {
            verdict.ruling = Ruling::Deny(StateReason::AuthorityWithdrawn);
            verdict.reason = "the mandate was revoked or suspended".to_owned();
        }
        verdict
    }

    /// Returns the digest of all that an approval covers: the request, the record at its version,
    /// the facts, the mandates and the execution policy. A change to any of them invalidates the
    /// approval.
    pub(super) fn approval_digest(&self, assessed: &ExecutionRow) -> String {
        let revision = |mandate: &Mandate| json!([mandate.mandate_id, mandate.updated_at]);
        let revisions: Vec<_> = self.applicable_mandates(&assessed.verdict).map(revision).collect();
        digest::of_json(&json!({
            "execution_id": assessed.execution_id,
            "request_digest": assessed.request_digest,
            "record": assessed.record(),
            "facts": assessed.facts(),
            "mandates": revisions,
            "policy_version": self.data.config.tool_policy.version,
        }))
    }

    /// Builds the approval for an execution that needs one.
    ///
    /// The deciding mandate names the approver and limits the expiry. Any applicable mandate can
    /// require MFA.
    pub(super) fn new_approval(&self, assessed: &ExecutionRow) -> ApprovalRow {
        let deciding =
            assessed.verdict.mandate_id.as_ref().and_then(|id| self.data.mandates.get(id));
        let limits = deciding.map(Mandate::limits).unwrap_or_default();
        ApprovalRow {
            consent_id: new_id("cns"),
            digest: self.approval_digest(assessed),
            approver: limits.approver,
            mfa_required: self
                .applicable_mandates(&assessed.verdict)
                .any(|mandate| mandate.limits().require_mfa),
            expires_at: self
                .time_after(APPROVAL_LIFETIME)
                .min(limits.expires_at.unwrap_or(Timestamp::MAX)),
            decided_at: None,
            approved: false,
            comment: None,
        }
    }

    /// Returns the mandates that applied when `verdict` was reached, as they are stored now.
    fn applicable_mandates<'a>(
        &'a self,
        verdict: &'a Verdict,
    ) -> impl Iterator<Item = &'a Mandate> {
        let applicable = verdict.findings.iter().filter(|finding| finding.ruling.is_some());
        applicable.filter_map(|finding| self.data.mandates.get(&finding.mandate_id))
    }
}
