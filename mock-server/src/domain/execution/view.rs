//! An execution as its agent, its approver and the tenant's people see it.

use mandaitor_sdk::internal::{build, release_resource};
use mandaitor_sdk::model::{
    AgentRef, Approval, ApprovalCard, Approver, Execution, ExecutionDetails, ExecutionState,
    REQUISITION_ARGUMENT, Reconciliation, RecordRef, SAP_CONNECTOR, TenantExecution, Time,
};
use serde_json::{Value, json};

use crate::domain::Tenant;
use crate::domain::connectors::TOOL_VERSION;
use crate::domain::rows::{ApprovalRow, ExecutionRow, Phase, SettledBy};
use crate::sandbox::RecordSnapshot;

impl ExecutionRow {
    pub fn view(&self) -> Execution {
        let mut view = Execution::new(&self.execution_id, self.state(), self.state_reason());
        view.tool.version = TOOL_VERSION;
        view.request_digest = self.request_digest.clone();
        view.decision.event_id = self.decision_event_id.clone();
        view.decision.outcome = self.verdict.ruling.outcome();
        view.decision.mandate_id = self.verdict.mandate_id.clone();
        view.decision.reason = self.verdict.reason.clone();
        view.approval = self.approval.as_ref().map(|approval| {
            build!(Approval {
                consent_id: approval.consent_id.clone(),
                digest: approval.digest.clone(),
                expires_at: approval.expires_at.into(),
                approved_at: approval.decided_at.filter(|_| approval.approved).map(Time::from),
            })
        });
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

    pub fn facts(&self) -> Option<Value> {
        self.reading.as_ref().map(RecordSnapshot::facts)
    }

    pub fn record(&self) -> Option<RecordRef> {
        self.reading.as_ref().map(|read| {
            build!(RecordRef {
                system: Some(SAP_CONNECTOR.to_owned()),
                id: Some(self.requisition.clone()),
                version: Some(read.version.to_string().into()),
            })
        })
    }
}

impl Tenant {
    pub fn tenant_view(&self, row: &ExecutionRow) -> TenantExecution {
        let attempt = row.phase.attempt();
        let details = build!(ExecutionDetails {
            agent: Some(self.agent_of(row)),
            arguments: Some(row.arguments()),
            purpose: row.purpose.clone(),
            record: row.record(),
            facts: row.facts(),
            approver: row.approval.as_ref().map(|approval| build!(Approver {
                subject_id: Some(approval.approver.clone()),
                mfa_required: Some(approval.mfa_required),
                decided_by: approval.decided_at.map(|_| approval.approver.clone()),
                decided_at: approval.decided_at.map(Time::from),
                comment: approval.comment.clone(),
            })),
            dispatch: attempt.map(|attempt| {
                json!({
                    "event_id": attempt.event_id,
                    "mandate_id": attempt.mandate_id,
                    "connector_id": row.connector_id,
                    "record_version": attempt.reading.version.to_string(),
                "facts": attempt.reading.facts(),
                    "dispatched_at": Time::from(attempt.dispatched_at),
                })
            }),
            target: attempt
                .filter(|_| !matches!(row.phase, Phase::Executing { .. }))
                .map(|attempt| json!({ "answer": attempt.answer })),
            reconciliation: attempt.filter(|attempt| !attempt.was_plain()).map(|attempt| {
                build!(Reconciliation {
                    read_backs: attempt.read_backs.len() as u32,
                    next_at: row.phase.due().map(Time::from),
                })
            }),
            resolution: match &row.phase {
                Phase::Settled { ending: SettledBy::Operator(resolution), .. } => {
                    Some((**resolution).clone())
                }
                _ => None,
            },
        });
        TenantExecution::new(row.view(), details)
    }

    pub(super) fn card(&self, row: &ExecutionRow, approval: &ApprovalRow) -> ApprovalCard {
        build!(ApprovalCard {
            execution_id: Some(row.execution_id.clone()),
            approval_digest: Some(approval.digest.clone()),
            agent: Some(self.agent_of(row)),
            purpose: row.purpose.clone(),
            record: row.record(),
            facts: row.facts(),
            resource: row
                .reading
                .as_ref()
                .map(|read| release_resource(&read.plant, &row.requisition)),
            reason: Some(row.verdict.reason.clone()),
            mfa_required: Some(approval.mfa_required),
        })
    }

    pub fn agent_of(&self, row: &ExecutionRow) -> AgentRef {
        let name = self.data.agents.get(&row.agent_id).map(|agent| agent.name.clone());
        build!(AgentRef { did: Some(row.agent_did.clone()), name })
    }
}
