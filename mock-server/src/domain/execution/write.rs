//! Dispatches an execution's one write, after deciding once more that it is still allowed.

use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::digest;
use mandaitor_sdk::model::{ConsentStatus, StateReason, Subject};
use serde_json::json;

use crate::domain::Tenant;
use crate::domain::audit::{PROOF_TOKEN, system_actor};
use crate::domain::decision::Ruling;
use crate::domain::proofs::ProofOfMandateClaims;
use crate::domain::rows::{Dispatch, ExecutionRow, FaultKind, Phase};
use crate::sandbox::{Requisition, Write, WriteAnswer};

/// How long an authorized execution may wait for its dispatch before it is denied.
const DECISION_LIFETIME: SignedDuration = SignedDuration::from_mins(15);
const DISPATCH_RETRY_DELAY: SignedDuration = SignedDuration::from_mins(1);

impl Tenant {
    /// Reads the record and decides again, and then writes or denies. A setting or a fault can
    /// postpone this. `since` is when the execution was authorized.
    pub(super) fn dispatch(&mut self, mut execution: ExecutionRow, since: Timestamp) {
        let expires_at = since + DECISION_LIFETIME;
        if self.now >= expires_at {
            let detail = "the decision did not lead to a write within 15 minutes";
            self.deny(execution, system_actor(), StateReason::DecisionExpired, detail);
            return;
        }
        let postponed_until = if self.settings().hold_writes {
            Some(expires_at)
        } else if self.consume_fault(FaultKind::DispatchAuditUnavailable) {
            Some(self.time_after(DISPATCH_RETRY_DELAY))
        } else {
            None
        };
        if let Some(until) = postponed_until {
            self.set_phase(execution, Phase::Authorized { since, due: until.min(expires_at) });
            return;
        }

        let fresh = self.assess(&execution);
        if fresh.reading != execution.reading || fresh.verdict != execution.verdict {
            execution.before_the_write = Some(Box::new(fresh.assessment(self.now)));
        }
        let is_still_authorized = match &execution.approval {
            Some(approval) => approval.digest == self.approval_digest(&fresh),
            None => fresh.verdict.ruling == Ruling::Allow,
        };
        if let Ruling::Deny(reason) = fresh.verdict.ruling {
            self.deny(execution, system_actor(), reason, &fresh.verdict.reason);
            return;
        }
        let record = self.requisition(&fresh.connector_id, &fresh.requisition).cloned();
        match (record, self.proof_claims_for(&fresh)) {
            (Some(record), Some(claims)) if is_still_authorized => {
                execution.connector_id = fresh.connector_id;
                self.send_write(execution, record, &claims);
            }
            _ => {
                let detail = "what was decided on has changed, and nobody approved it as it now is";
                self.deny(execution, system_actor(), StateReason::RecordChanged, detail);
            }
        }
    }

    /// Records the dispatch with its Proof-of-Mandate, and then writes to the sandbox.
    fn send_write(
        &mut self,
        execution: ExecutionRow,
        mut record: Requisition,
        claims: &ProofOfMandateClaims,
    ) {
        let mandate_id = claims.mandate_id.clone().unwrap_or_default();
        let proof = claims.sign(&self.site.with_alias_origin(execution.alias_origin.as_deref()));
        let pom_digest = digest::of_bytes(proof.as_bytes());
        let reading = record.read();
        let payload = json!({
            "execution_id": execution.execution_id,
            "record_version": reading.version.to_string(),
            "facts": reading.facts(),
            PROOF_TOKEN: proof,
        });
        let event_id =
            self.record_event("EXECUTION_DISPATCHED", Some(&mandate_id), system_actor(), payload);

        let (answer, applied) = record.write(&execution.execution_id);
        self.save_requisition(&execution.connector_id, record);
        if answer != WriteAnswer::NotSent {
            let execution_id = execution.execution_id.clone();
            let purchase_requisition = execution.requisition.clone();
            self.data.writes.put(Write { execution_id, purchase_requisition, applied });
        }

        let attempt = Dispatch {
            event_id,
            mandate_id,
            pom_digest,
            reading,
            is_logged: applied,
            dispatched_at: self.now,
            answer,
            read_backs: Vec::new(),
        };
        let due =
            self.time_after(SignedDuration::from_millis(self.settings().write_delay_ms.into()));
        self.set_phase(execution, Phase::Executing { attempt, due });
    }

    /// Denies the executions that have not been dispatched, of one agent or, with `None`, of all.
    ///
    /// They are denied at once, so they stay denied even if the agent is reactivated before their
    /// writes would have been due.
    pub(in crate::domain) fn deny_undispatched(
        &mut self,
        agent_id: Option<&str>,
        actor: &Subject,
        detail: &str,
    ) {
        for execution in self.executions_with_timers() {
            if agent_id.is_some_and(|id| id != execution.agent_id) {
                continue;
            }
            match (&execution.phase, &execution.approval) {
                (Phase::AwaitingApproval { .. }, Some(approval)) => {
                    self.close_consent(&approval.consent_id, ConsentStatus::Superseded, None, None);
                }
                (Phase::Authorized { .. }, _) => {}
                _ => continue,
            }
            self.deny(execution, actor.clone(), StateReason::AuthorityWithdrawn, detail);
        }
    }

    /// Makes every authorized execution due now, after the setting `hold_writes` was turned off.
    pub(in crate::domain) fn release_held_writes(&mut self) {
        for execution in self.executions_with_timers() {
            if let Phase::Authorized { since, .. } = execution.phase {
                self.set_phase(execution, Phase::Authorized { since, due: self.now });
            }
        }
    }

    /// Marks the answers to the writes in flight as lost, and makes their read-backs due now. After
    /// a restart, no connection is left on which an answer could arrive.
    pub(in crate::domain) fn abandon_writes_in_flight(&mut self) {
        for execution in self.executions_with_timers() {
            if let Phase::Executing { mut attempt, .. } = execution.phase.clone() {
                if attempt.answer != WriteAnswer::NotSent {
                    attempt.answer = WriteAnswer::Lost;
                }
                self.set_phase(execution, Phase::Executing { attempt, due: self.now });
            }
        }
    }
}
