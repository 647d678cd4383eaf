//! Handles `POST /executions`: checks the idempotency key, makes the first decision, and enforces
//! the daily limit on approvals.

use mandaitor_sdk::model::{ErrorCode, Execution, RELEASE_TOOL, StateReason, Subject};
use serde_json::json;

use super::lookup::idempotency_index_key;
use super::request_body::RequestBody;
use crate::domain::connectors::TOOL_VERSION;
use crate::domain::decision::{Ruling, Verdict};
use crate::domain::rows::{ExecutionRow, FaultKind, Phase, Session};
use crate::domain::{Refusal, Result, Tenant, new_id};

const SECONDS_PER_DAY: i64 = 24 * 3600;

pub(crate) struct RequestResult {
    pub execution: Execution,
    /// False if the idempotency key already named this execution.
    pub is_new: bool,
}

impl Tenant {
    /// Creates and decides an execution, or returns the one that the idempotency key already names.
    ///
    /// The caller parses `body` outside the tenant's lock, and passes a failure in too, because a
    /// malformed request still counts against the rate limit.
    pub fn request_execution(
        &mut self,
        session: &Session,
        body: Result<RequestBody>,
    ) -> Result<RequestResult> {
        self.count_against_rate_limit(&session.agent_id, true)?;
        let body = body?;
        let request_digest = body.digest();
        let requested = match self.execution_for_key(&session.agent_id, &body.idempotency_key) {
            Some(known) if known.request_digest == request_digest => {
                RequestResult { execution: known.view(), is_new: false }
            }
            Some(_) => {
                let message = "This idempotency key names a different request";
                return Err(Refusal::new(409, ErrorCode::IdempotencyConflict, message));
            }
            None => {
                let draft = self.draft_execution(session, &body, request_digest)?;
                RequestResult { execution: self.create_execution(draft)?, is_new: true }
            }
        };
        if self.consume_fault(FaultKind::IdempotencyInProgress) {
            let message = "This request is still being decided";
            let mut refusal =
                Refusal::new(409, ErrorCode::IdempotencyInProgress, message).retry_after(1);
            refusal.body.execution_id = Some(requested.execution.execution_id);
            return Err(refusal);
        }
        Ok(requested)
    }

    /// Builds the execution for a request, and decides it. Nothing is stored.
    fn draft_execution(
        &self,
        session: &Session,
        body: &RequestBody,
        request_digest: String,
    ) -> Result<ExecutionRow> {
        let is_release_tool = body.tool == RELEASE_TOOL
            && body.tool_version.is_none_or(|version| version == TOOL_VERSION);
        let connector_id = match self.enabled_connector() {
            Some(connector_id) if is_release_tool => connector_id.to_owned(),
            _ => {
                let message = "The tool is not enabled for this tenant";
                return Err(Refusal::new(403, ErrorCode::ToolNotEnabled, message));
            }
        };
        let requisition = body.requisition()?;
        // `assess` replaces the reading and the verdict, and `act_on_verdict` sets the phase and
        // the decision's event.
        let undecided = ExecutionRow {
            execution_id: new_id("exe"),
            agent_id: session.agent_id.clone(),
            agent_did: session.agent_did.clone(),
            idempotency_key: body.idempotency_key.clone(),
            request_digest,
            requisition,
            purpose: body.purpose.clone(),
            mandate_hint: body.mandate_id.clone(),
            session_mandates: session.mandate_ids.clone(),
            connector_id,
            alias_origin: session.alias_origin.clone(),
            reading: None,
            verdict: Verdict::denial(StateReason::NoCoveringMandate, "not decided yet"),
            decision_event_id: String::new(),
            decided_at: self.now,
            replaced: Vec::new(),
            before_the_write: None,
            approval: None,
            phase: Phase::Authorized { since: self.now, due: self.now },
            created_at: self.now,
            updated_at: self.now,
        };
        Ok(self.assess(&undecided))
    }

    /// Stores a drafted execution under its idempotency key. It is denied if it needs an approval
    /// and the agent has none left today.
    fn create_execution(&mut self, mut execution: ExecutionRow) -> Result<Execution> {
        self.check_target_available()?;
        self.check_audit_trail_available()?;
        let index_key = idempotency_index_key(&execution.agent_id, &execution.idempotency_key);
        if matches!(execution.verdict.ruling, Ruling::Ask(_))
            && !self.try_count_approval(&execution.agent_id)
        {
            execution.verdict.ruling = Ruling::Deny(StateReason::ApprovalLimitReached);
            execution.verdict.reason =
                "the agent has raised all its approvals for this UTC day".to_owned();
        }
        let execution_id = execution.execution_id.clone();
        let position = self.act_on_verdict(execution);
        self.indexes.idempotency.insert(index_key, position);
        Ok(self.execution(&execution_id)?.view())
    }

    /// Records the decision, and stores the execution in the phase that follows from it. Returns
    /// the execution's position.
    pub(super) fn act_on_verdict(&mut self, mut execution: ExecutionRow) -> u64 {
        let mut payload = json!({
            "execution_id": execution.execution_id,
            "request_digest": execution.request_digest,
            "outcome": execution.verdict.ruling.outcome(),
            "reason": execution.verdict.reason,
            "record": execution.record(),
            "facts": execution.facts(),
        });
        if let Ruling::Deny(reason) = &execution.verdict.ruling {
            payload["state_reason"] = json!(reason);
        }
        let mandate_id = execution.verdict.mandate_id.as_deref();
        let agent = Subject::agent(&execution.agent_did);
        execution.decision_event_id =
            self.record_event("EXECUTION_DECIDED", mandate_id, agent, payload);
        execution.decided_at = self.now;
        let phase = match &execution.verdict.ruling {
            Ruling::Allow => Phase::Authorized { since: self.now, due: self.now },
            Ruling::Deny(reason) => {
                Phase::Denied { reason: reason.clone(), detail: execution.verdict.reason.clone() }
            }
            Ruling::Ask(_) => self.raise_approval(&mut execution),
        };
        self.set_phase(execution, phase)
    }

    /// Counts an approval against the agent's daily limit. Returns false if none is left today.
    fn try_count_approval(&mut self, agent_id: &str) -> bool {
        let Some(mut agent) = self.data.agents.get(agent_id).cloned() else { return false };
        let today = self.now.as_second().div_euclid(SECONDS_PER_DAY);
        let (day, count) = agent.approvals;
        let raised = if day == today { count } else { 0 };
        let has_one_left = raised < self.settings().approvals_per_day;
        if has_one_left {
            agent.approvals = (today, raised + 1);
            self.data.agents.put(agent);
        }
        has_one_left
    }
}
