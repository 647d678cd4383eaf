//! An execution from request to receipt.
//!
//! Its phase changes only through [`Tenant::enter`], which keeps its timer and the indexes in step.

mod approval;
mod assessment;
mod history;
mod read_back;
mod request;
mod request_body;
mod resolution;
mod row;
mod view;
mod write;

use jiff::SignedDuration;
use mandaitor_sdk::model::{ErrorCode, ExecutionState, StateReason, Subject};
use serde_json::json;

pub(crate) use approval::ApprovalBody;
pub(crate) use history::{Decision, DecisionPoint, HistoryEntry};
pub(crate) use request::RequestResult;
pub(crate) use request_body::RequestBody;
pub(crate) use resolution::ResolutionBody;
pub(crate) use row::{ApprovalRow, Dispatch, ExecutionRow, Phase, SettledBy};

use super::sessions::Session;
use super::tenant::{Index, Timer};
use super::{Refusal, Result, Tenant};

const KEY_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

fn not_found() -> Refusal {
    Refusal::new(404, ErrorCode::ExecutionNotFound, "There is no such execution")
}

fn idempotency_slot(agent_id: &str, key: &str) -> Box<str> {
    format!("{agent_id} {key}").into()
}

impl ExecutionRow {
    fn enter_in(&self, index: &mut Index, position: u64, before: Option<&Self>) {
        index.move_timer(
            Timer::Execution(position),
            before.and_then(|it| it.phase.due()),
            self.phase.due(),
        );
        if let Some(positions) =
            before.and_then(|it| index.executions_by_state.get_mut(&it.state()))
        {
            positions.remove(&position);
        }
        index.executions_by_state.entry(self.state()).or_default().insert(position);
    }
}

impl Tenant {
    /// Newest first, from a position back.
    pub fn executions_in(
        &self,
        state: &ExecutionState,
        from: u64,
    ) -> impl Iterator<Item = (u64, &ExecutionRow)> + use<'_> {
        let positions = self
            .index
            .executions_by_state
            .get(state)
            .into_iter()
            .flat_map(move |all| all.range(..=from).rev());
        positions.filter_map(|&position| Some((position, self.data.executions.at(position)?)))
    }

    pub fn execution(&self, execution_id: &str) -> Result<&ExecutionRow> {
        self.data.executions.get(execution_id).ok_or_else(not_found)
    }

    pub fn own_execution(
        &mut self,
        session: &Session,
        execution_id: &str,
    ) -> Result<&ExecutionRow> {
        self.count_against_rate_limit(&session.agent_id, false)?;
        let execution = self.data.executions.get(execution_id);
        execution.filter(|it| it.agent_id == session.agent_id).ok_or_else(not_found)
    }

    pub(super) fn run_due_execution(&mut self, position: u64) {
        let Some(execution) = self.data.executions.at(position).cloned() else { return };
        match execution.phase.clone() {
            Phase::AwaitingApproval { .. } => self.expire_approval(execution),
            Phase::Authorized { since, .. } => self.dispatch(execution, since),
            Phase::Executing { attempt, .. } | Phase::Unknown { attempt, .. } => {
                self.establish(execution, attempt)
            }
            Phase::Denied { .. } | Phase::Settled { .. } => {}
        }
    }

    pub(super) fn index_executions(&mut self) {
        for (position, execution) in self.data.executions.range(..) {
            execution.enter_in(&mut self.index, position, None);
            self.index.idempotency.insert(
                idempotency_slot(&execution.agent_id, &execution.idempotency_key),
                position,
            );
        }
    }

    /// The executions that have a timer, which every one that can still change by itself has.
    fn executions_under_way(&self) -> Vec<ExecutionRow> {
        let row = |(_, timer): &(_, Timer)| match timer {
            Timer::Execution(position) => self.data.executions.at(*position).cloned(),
            Timer::Consent(_) => None,
        };
        self.index.timers.iter().filter_map(row).collect()
    }

    fn named_by_key(&self, agent_id: &str, key: &str) -> Option<&ExecutionRow> {
        let execution = self
            .data
            .executions
            .at(*self.index.idempotency.get(&idempotency_slot(agent_id, key))?)?;
        let has_lapsed = execution.state().is_final()
            && self.now.duration_since(execution.updated_at) >= KEY_LIFETIME;
        (!has_lapsed).then_some(execution)
    }

    fn enter(&mut self, mut execution: ExecutionRow, phase: Phase) -> u64 {
        let was_rescheduled = matches!(
            (&execution.phase, &phase),
            (Phase::Authorized { .. }, Phase::Authorized { .. })
        );
        if !was_rescheduled {
            execution.updated_at = self.now;
        }
        execution.phase = phase;
        let (position, before) = self.data.executions.put(execution);
        if let Some(execution) = self.data.executions.at(position) {
            execution.enter_in(&mut self.index, position, before.as_deref());
        }
        position
    }

    /// Denies an execution that had been let through.
    fn deny(&mut self, execution: ExecutionRow, actor: Subject, reason: StateReason, detail: &str) {
        let payload = json!({ "execution_id": execution.execution_id, "state_reason": reason, "reason": detail });
        self.record("EXECUTION_DENIED", execution.verdict.mandate_id.as_deref(), actor, payload);
        self.enter(execution, Phase::Denied { reason, detail: detail.to_owned() });
    }

    pub(super) fn conflict_on(
        &self,
        execution_id: &str,
        code: ErrorCode,
        message: &str,
    ) -> Refusal {
        match self.execution(execution_id) {
            Ok(execution) => Refusal::new(409, code, message).with_execution(execution.view()),
            Err(refusal) => refusal,
        }
    }
}
