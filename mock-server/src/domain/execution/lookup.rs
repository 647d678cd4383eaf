//! Finds executions by id, state, timer or idempotency key.

use jiff::SignedDuration;
use mandaitor_sdk::model::{ErrorCode, ExecutionState};

use crate::domain::indexes::Timer;
use crate::domain::rows::{ExecutionRow, Session};
use crate::domain::{Refusal, Result, Tenant};

/// How long an idempotency key still names an execution after the execution has become final.
const IDEMPOTENCY_KEY_LIFETIME: SignedDuration = SignedDuration::from_hours(24);

impl Tenant {
    /// Returns the executions in `state` with their positions, newest first, starting at the
    /// position `from`.
    pub fn executions_in_state(
        &self,
        state: &ExecutionState,
        from: u64,
    ) -> impl Iterator<Item = (u64, &ExecutionRow)> + use<'_> {
        let positions = self
            .indexes
            .executions_by_state
            .get(state)
            .into_iter()
            .flat_map(move |all| all.range(..=from).rev());
        positions.filter_map(|&position| Some((position, self.data.executions.at(position)?)))
    }

    pub fn execution(&self, execution_id: &str) -> Result<&ExecutionRow> {
        self.data.executions.get(execution_id).ok_or_else(not_found)
    }

    /// Returns an execution to the agent that requested it. Another agent's execution is reported
    /// as not found. The read may count against the rate limit.
    pub fn own_execution(
        &mut self,
        session: &Session,
        execution_id: &str,
    ) -> Result<&ExecutionRow> {
        self.count_against_rate_limit(&session.agent_id, false)?;
        let execution = self.data.executions.get(execution_id);
        execution.filter(|it| it.agent_id == session.agent_id).ok_or_else(not_found)
    }

    /// Returns copies of the executions that can still change by themselves, ordered by due time.
    pub(super) fn executions_with_timers(&self) -> Vec<ExecutionRow> {
        let mut executions = Vec::new();
        for (_, timer) in &self.indexes.timers {
            if let Timer::Execution(position) = timer
                && let Some(execution) = self.data.executions.at(*position)
            {
                executions.push(execution.clone());
            }
        }
        executions
    }

    /// Returns the execution that an agent's idempotency key names, unless the key has expired.
    pub(super) fn execution_for_key(&self, agent_id: &str, key: &str) -> Option<&ExecutionRow> {
        let position = *self.indexes.idempotency.get(&idempotency_index_key(agent_id, key))?;
        let execution = self.data.executions.at(position)?;
        let key_has_expired = execution.state().is_final()
            && self.now.duration_since(execution.updated_at) >= IDEMPOTENCY_KEY_LIFETIME;
        if key_has_expired { None } else { Some(execution) }
    }

    /// Rebuilds the indexes and timers of executions, after the tables have been loaded.
    pub(in crate::domain) fn index_executions(&mut self) {
        for (position, execution) in self.data.executions.range(..) {
            self.indexes.update_execution(position, execution, None);
            self.indexes.idempotency.insert(
                idempotency_index_key(&execution.agent_id, &execution.idempotency_key),
                position,
            );
        }
    }

    /// Returns a 409 that includes the execution's current state, or a 404 if there is no such
    /// execution.
    pub(in crate::domain) fn execution_conflict(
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

fn not_found() -> Refusal {
    Refusal::new(404, ErrorCode::ExecutionNotFound, "There is no such execution")
}

pub(super) fn idempotency_index_key(agent_id: &str, key: &str) -> Box<str> {
    format!("{agent_id} {key}").into()
}
