//! `POST /executions`: checking the request, its key, and the first decision.

use mandaitor_sdk::digest;
use mandaitor_sdk::internal::{TOOL_REQUEST_CONTRACT, is_idempotency_key, normalize_requisition};
use mandaitor_sdk::model::{
    ErrorCode, Execution, MAX_PURPOSE_CHARS, RELEASE_TOOL, REQUISITION_ARGUMENT, StateReason,
    Subject,
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use utoipa::ToSchema;

use super::{ExecutionRow, Phase, idempotency_slot};
use crate::domain::connectors::TOOL_VERSION;
use crate::domain::decision::{Ruling, Verdict};
use crate::domain::faults::FaultKind;
use crate::domain::refusal::Problems;
use crate::domain::sessions::Session;
use crate::domain::{Refusal, Result, Tenant, new_id};

const SECONDS_A_DAY: i64 = 24 * 3600;

/// A `mandaitor.tool-request/v1`.
#[derive(ToSchema)]
#[schema(as = ToolRequest)]
pub(crate) struct RequestBody {
    #[schema(pattern = "^mandaitor\\.tool-request/v1$", example = "mandaitor.tool-request/v1")]
    contract: String,
    #[schema(min_length = 1, example = "sap.purchase_requisition.release")]
    tool: String,
    #[schema(nullable = false, minimum = 1)]
    tool_version: Option<u32>,
    #[schema(value_type = Object, example = json!({ "purchase_requisition": "10000123" }))]
    arguments: Map<String, Value>,
    #[schema(pattern = "^[!-~]{8,128}$")]
    idempotency_key: String,
    #[schema(nullable = false, min_length = 1, max_length = 512)]
    mandate_id: Option<String>,
    #[schema(nullable = false, max_length = 2000)]
    purpose: Option<String>,
}

pub(crate) struct Requested {
    pub execution: Execution,
    pub is_new: bool,
}

/// Takes fields out of an object one by one, so that every problem is listed and not the first.
struct Fields {
    object: Map<String, Value>,
    problems: Problems,
}

impl Fields {
    fn optional<T: DeserializeOwned>(
        &mut self,
        name: &str,
        rule: &str,
        holds: impl Fn(&T) -> bool,
    ) -> Option<T> {
        let value = T::deserialize(self.object.remove(name)?).ok().filter(holds);
        self.problems.require(value.is_some(), &format!("/{name}"), rule);
        value
    }

    fn required<T: DeserializeOwned + Default>(
        &mut self,
        name: &str,
        rule: &str,
        holds: impl Fn(&T) -> bool,
    ) -> T {
        if !self.object.contains_key(name) {
            self.problems.add(format!("/{name}"), "required", "is required");
        }
        self.optional(name, rule, holds).unwrap_or_default()
    }

    fn finish(mut self, code: ErrorCode) -> Result<()> {
        for key in self.object.keys().take(100) {
            self.problems.add(format!("/{key}"), "unknown_key", "is not a known key");
        }
        self.problems.refuse_as(code)
    }
}

impl RequestBody {
    pub fn parse(object: Map<String, Value>) -> Result<Self> {
        let mut fields = Fields { object, problems: Problems::default() };
        let chars = |range: std::ops::RangeInclusive<usize>| {
            move |text: &String| range.contains(&text.chars().count())
        };
        let body = Self {
            contract: fields.required("contract", "must be mandaitor.tool-request/v1", |it| {
                it == TOOL_REQUEST_CONTRACT
            }),
            tool: fields.required("tool", "must be a tool's id", chars(1..=512)),
            tool_version: fields
                .optional("tool_version", "must be a whole number from 1", |it| *it > 0),
            arguments: fields.required("arguments", "must be an object", |_| true),
            idempotency_key: fields.required(
                "idempotency_key",
                "must be 8 to 128 visible ASCII characters",
                |it: &String| is_idempotency_key(it),
            ),
            mandate_id: fields.optional("mandate_id", "must be a mandate's id", chars(1..=512)),
            purpose: fields.optional(
                "purpose",
                "must be text of at most 2,000 characters",
                chars(0..=MAX_PURPOSE_CHARS),
            ),
        };
        fields.finish(ErrorCode::InvalidRequest).map(|()| body)
    }

    fn requisition(&self) -> Result<String> {
        let mut fields = Fields { object: self.arguments.clone(), problems: Problems::default() };
        let is_number = |number: &String| normalize_requisition(number).is_some();
        let number =
            fields.required(REQUISITION_ARGUMENT, "must be a string of 1 to 10 digits", is_number);
        fields.finish(ErrorCode::InvalidArguments).map_err(|mut refusal| {
            for problem in refusal.body.errors.iter_mut().flatten() {
                problem.path.insert_str(0, "/arguments");
            }
            refusal
        })?;
        Ok(normalize_requisition(&number).unwrap_or_default().to_owned())
    }

    /// Of the request less its key, with its arguments normalized.
    fn digest(&self) -> String {
        let normalized = self.requisition().map(|number| json!({ REQUISITION_ARGUMENT: number }));
        digest::of_json(&json!({
            "contract": self.contract,
            "tool": self.tool,
            "tool_version": self.tool_version,
            "arguments": normalized.unwrap_or_else(|_| json!(self.arguments)),
            "mandate_id": self.mandate_id,
            "purpose": self.purpose,
        }))
    }
}

impl Tenant {
    /// `body` is parsed by the caller, outside the lock. A malformed one still counts against
    /// the rate limit.
    pub fn request_execution(
        &mut self,
        session: &Session,
        body: Result<RequestBody>,
    ) -> Result<Requested> {
        self.count_against_rate_limit(&session.agent_id, true)?;
        let body = body?;
        let request_digest = body.digest();
        let requested = match self.named_by_key(&session.agent_id, &body.idempotency_key) {
            Some(known) if known.request_digest == request_digest => {
                Requested { execution: known.view(), is_new: false }
            }
            Some(_) => {
                let message = "This idempotency key names a different request";
                return Err(Refusal::new(409, ErrorCode::IdempotencyConflict, message));
            }
            None => Requested {
                execution: self.create_execution(self.draft(session, &body, request_digest)?)?,
                is_new: true,
            },
        };
        if self.strikes(FaultKind::IdempotencyInProgress) {
            let message = "This request is still being decided";
            let mut refusal =
                Refusal::new(409, ErrorCode::IdempotencyInProgress, message).retry_after(1);
            refusal.body.execution_id = Some(requested.execution.execution_id);
            return Err(refusal);
        }
        Ok(requested)
    }

    /// The execution as it would be decided now. Nothing is stored.
    fn draft(
        &self,
        session: &Session,
        body: &RequestBody,
        request_digest: String,
    ) -> Result<ExecutionRow> {
        let is_the_tool =
            body.tool == RELEASE_TOOL && body.tool_version.is_none_or(|it| it == TOOL_VERSION);
        let Some(connector_id) =
            self.enabled_connector().filter(|_| is_the_tool).map(str::to_owned)
        else {
            return Err(Refusal::new(
                403,
                ErrorCode::ToolNotEnabled,
                "The tool is not enabled for this tenant",
            ));
        };
        let requisition = body.requisition()?;
        Ok(self.assess(&ExecutionRow {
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
            reading: None,
            verdict: Verdict::denial(StateReason::NoCoveringMandate, "not decided yet"),
            decision_event_id: String::new(),
            decided_at: self.now,
            approval: None,
            phase: Phase::Authorized { since: self.now, due: self.now },
            created_at: self.now,
            updated_at: self.now,
        }))
    }

    fn create_execution(&mut self, mut execution: ExecutionRow) -> Result<Execution> {
        self.reach_target()?;
        self.reach_audit_trail()?;
        let slot = idempotency_slot(&execution.agent_id, &execution.idempotency_key);
        if matches!(execution.verdict.ruling, Ruling::Ask(_))
            && !self.count_approval(&execution.agent_id)
        {
            execution.verdict.ruling = Ruling::Deny(StateReason::ApprovalLimitReached);
            execution.verdict.reason =
                "the agent has raised all its approvals for this UTC day".to_owned();
        }
        let execution_id = execution.execution_id.clone();
        let position = self.act_on_verdict(execution);
        self.index.idempotency.insert(slot, position);
        Ok(self.execution(&execution_id)?.view())
    }

    /// Records the decision, and puts the execution in the phase that follows from it.
    pub(super) fn act_on_verdict(&mut self, mut execution: ExecutionRow) -> u64 {
        let payload = json!({
            "execution_id": execution.execution_id,
            "request_digest": execution.request_digest,
            "outcome": execution.decision_outcome(),
            "reason": execution.verdict.reason,
            "record": execution.record(),
            "facts": execution.facts(),
        });
        let mandate_id = execution.verdict.mandate_id.as_deref();
        let agent = Subject::agent(&execution.agent_did);
        execution.decision_event_id = self.record("EXECUTION_DECIDED", mandate_id, agent, payload);
        execution.decided_at = self.now;
        let phase = match &execution.verdict.ruling {
            Ruling::Allow => Phase::Authorized { since: self.now, due: self.now },
            Ruling::Deny(reason) => {
                Phase::Denied { reason: reason.clone(), detail: execution.verdict.reason.clone() }
            }
            Ruling::Ask(_) => self.raise_approval(&mut execution),
        };
        self.enter(execution, phase)
    }

    /// False if the agent has none left today.
    fn count_approval(&mut self, agent_id: &str) -> bool {
        let Some(mut agent) = self.data.agents.get(agent_id).cloned() else { return false };
        let today = self.now.as_second().div_euclid(SECONDS_A_DAY);
        let raised = if agent.approvals.0 == today { agent.approvals.1 } else { 0 };
        let has_one_left = raised < self.settings().approvals_per_day;
        if has_one_left {
            agent.approvals = (today, raised + 1);
            self.data.agents.put(agent);
        }
        has_one_left
    }
}
