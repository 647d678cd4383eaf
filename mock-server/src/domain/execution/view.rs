//! Converts a stored execution into what the API shows to its agent, its approver and the tenant's
//! people.

use mandaitor_sdk::internal::release_resource;
use mandaitor_sdk::model::{
    AgentRef, Approval, ApprovalCard, Approver, Execution, ExecutionDetails, ExecutionState,
    REQUISITION_ARGUMENT, Reconciliation, RecordRef, Resolution, SAP_CONNECTOR, TenantExecution,
    Time,
};
use serde_json::{Value, json};

use crate::domain::Tenant;
use crate::domain::connectors::TOOL_VERSION;
use crate::domain::rows::{ApprovalRow, ExecutionRow, Phase, SettledBy};
use crate::sandbox::RecordSnapshot;

impl ExecutionRow {
    /// Returns the execution as its agent sees it.
    pub fn view(&self) -> Execution {
        let mut view = Execution::new(&self.execution_id, self.state(), self.state_reason());
        view.tool.version = TOOL_VERSION;
        view.request_digest = self.request_digest.clone();
        view.decision.event_id = self.decision_event_id.clone();
        view.decision.outcome = self.verdict.ruling.outcome();
        view.decision.mandate_id = self.verdict.mandate_id.clone();
        view.decision.reason = self.verdict.reason.clone();
        view.approval = self.approval.as_deref().map(approval_view);
        view.receipt = self.receipt().map(str::to_owned);
        if view.state == ExecutionState::Succeeded && view.receipt.is_some() {
            view.result = Some(self.release_result().into());
        }
        view.created_at = self.created_at.into();
        view.updated_at = self.updated_at.into();
        view
    }

    pub fn arguments(&self) -> Value {
        json!({ REQUISITION_ARGUMENT: self.requisition })
    }

    /// Returns the plant and the amount on which the current verdict is based.
    pub fn facts(&self) -> Option<Value> {
        self.reading.as_ref().map(RecordSnapshot::facts)
    }

    /// Returns the id and version of the record on which the current verdict is based.
    pub fn record(&self) -> Option<RecordRef> {
        let reading = self.reading.as_ref()?;
        let mut record = RecordRef::default();
        record.system = Some(SAP_CONNECTOR.to_owned());
        record.id = Some(self.requisition.clone());
        record.version = Some(reading.version.to_string().into());
        Some(record)
    }
}

impl Tenant {
    /// Returns the execution with the details that only the tenant's people see.
    pub fn tenant_view(&self, row: &ExecutionRow) -> TenantExecution {
        let mut details = ExecutionDetails::default();
        details.agent = Some(self.agent_ref(row));
        details.arguments = Some(row.arguments());
        details.purpose = row.purpose.clone();
        details.record = row.record();
        details.facts = row.facts();
        details.approver = row.approval.as_deref().map(approver_view);
        details.dispatch = dispatch_view(row);
        details.target = target_view(row);
        details.reconciliation = reconciliation_view(row);
        details.resolution = resolution_view(row);
        TenantExecution::new(row.view(), details)
    }

    pub(super) fn approval_card(&self, row: &ExecutionRow, approval: &ApprovalRow) -> ApprovalCard {
        let mut card = ApprovalCard::default();
        card.execution_id = Some(row.execution_id.clone());
        card.approval_digest = Some(approval.digest.clone());
        card.agent = Some(self.agent_ref(row));
        card.purpose = row.purpose.clone();
        card.record = row.record();
        card.facts = row.facts();
        card.resource =
            row.reading.as_ref().map(|reading| release_resource(&reading.plant, &row.requisition));
        card.reason = Some(row.verdict.reason.clone());
        card.mfa_required = Some(approval.mfa_required);
        card
    }

    pub fn agent_ref(&self, row: &ExecutionRow) -> AgentRef {
        let mut agent = AgentRef::default();
        agent.did = Some(row.agent_did.clone());
        agent.name = self.data.agents.get(&row.agent_id).map(|stored| stored.name.clone());
        agent
    }
}

fn approval_view(row: &ApprovalRow) -> Approval {
    let mut approval = Approval::default();
    approval.consent_id = row.consent_id.clone();
    approval.digest = row.digest.clone();
    approval.expires_at = row.expires_at.into();
    approval.approved_at = if row.approved { row.decided_at.map(Time::from) } else { None };
    approval
}

fn approver_view(row: &ApprovalRow) -> Approver {
    let mut approver = Approver::default();
    approver.subject_id = Some(row.approver.clone());
    approver.mfa_required = Some(row.mfa_required);
    approver.decided_by = row.decided_at.map(|_| row.approver.clone());
    approver.decided_at = row.decided_at.map(Time::from);
    approver.comment = row.comment.clone();
    approver
}

fn dispatch_view(row: &ExecutionRow) -> Option<Value> {
    let attempt = row.phase.dispatch()?;
    Some(json!({
        "event_id": attempt.event_id,
        "mandate_id": attempt.mandate_id,
        "connector_id": row.connector_id,
        "record_version": attempt.reading.version.to_string(),
        "facts": attempt.reading.facts(),
        "dispatched_at": Time::from(attempt.dispatched_at),
    }))
}

/// Returns the target's answer to the write, which stays hidden while the write is in flight.
fn target_view(row: &ExecutionRow) -> Option<Value> {
    let attempt = row.phase.dispatch()?;
    if matches!(row.phase, Phase::Executing { .. }) {
        return None;
    }
    Some(json!({ "answer": attempt.answer }))
}

/// Returns the progress of the read-backs, unless there has been none or the first one confirmed
/// the target's answer.
fn reconciliation_view(row: &ExecutionRow) -> Option<Reconciliation> {
    let attempt = row.phase.dispatch()?;
    if attempt.needed_no_reconciliation() {
        return None;
    }
    let mut reconciliation = Reconciliation::default();
    reconciliation.read_backs = attempt.read_backs.len() as u32;
    reconciliation.next_at = row.phase.due().map(Time::from);
    Some(reconciliation)
}

fn resolution_view(row: &ExecutionRow) -> Option<Resolution> {
    match &row.phase {
        Phase::Settled { ending: SettledBy::Operator(resolution), .. } => {
            Some(Resolution::clone(resolution))
        }
        _ => None,
    }
}
