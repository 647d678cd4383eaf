//! Lookups that a tenant keeps in memory only. They refer to rows by their position in a table.

use std::collections::{BTreeSet, HashMap, VecDeque};

use jiff::Timestamp;
use mandaitor_sdk::model::ExecutionState;

use super::rows::{ConsentRow, ExecutionRow};

/// A tenant's indexes. After a restart they are rebuilt from the tables, except for
/// `recent_requests`, which starts empty.
#[derive(Default)]
pub(crate) struct Indexes {
    /// The rows that will change by themselves, ordered by their due time.
    pub timers: BTreeSet<(Timestamp, Timer)>,
    /// The execution for each pair of an agent's id and an idempotency key.
    pub idempotency: HashMap<Box<str>, u64>,
    pub executions_by_state: HashMap<ExecutionState, BTreeSet<u64>>,
    /// The pending consent requests, by the approver's subject id.
    pub pending_consents: HashMap<String, BTreeSet<u64>>,
    /// All consent requests, by mandate id.
    pub mandate_consents: HashMap<String, BTreeSet<u64>>,
    /// The audit events, by mandate id.
    pub mandate_events: HashMap<String, Vec<u64>>,
    /// The times of the calls that count against the rate limit, by agent id.
    pub recent_requests: HashMap<String, VecDeque<Timestamp>>,
}

/// The row that a timer belongs to, by its position.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    Execution(u64),
    Consent(u64),
}

impl Indexes {
    /// Indexes an execution that was just stored or loaded. `previous` is the row that it replaced.
    pub fn update_execution(
        &mut self,
        position: u64,
        execution: &ExecutionRow,
        previous: Option<&ExecutionRow>,
    ) {
        let was_due = previous.and_then(|previous| previous.phase.due());
        self.move_timer(Timer::Execution(position), was_due, execution.phase.due());
        if let Some(previous) = previous
            && let Some(positions) = self.executions_by_state.get_mut(&previous.state())
        {
            positions.remove(&position);
        }
        self.executions_by_state.entry(execution.state()).or_default().insert(position);
    }

    /// Indexes a consent request that was just stored or loaded. `was_due` is the due time of the
    /// row that it replaced.
    pub fn update_consent(
        &mut self,
        position: u64,
        consent: &ConsentRow,
        was_due: Option<Timestamp>,
    ) {
        self.move_timer(Timer::Consent(position), was_due, consent.due());
        let mandate_id = consent.view.mandate_id.clone().unwrap_or_default();
        self.mandate_consents.entry(mandate_id).or_default().insert(position);
        let approver = consent.view.approver_subject_id.clone().unwrap_or_default();
        let inbox = self.pending_consents.entry(approver).or_default();
        if consent.is_pending() {
            inbox.insert(position);
        } else {
            inbox.remove(&position);
        }
    }

    fn move_timer(&mut self, timer: Timer, from: Option<Timestamp>, to: Option<Timestamp>) {
        if let Some(due) = from {
            self.timers.remove(&(due, timer));
        }
        if let Some(due) = to {
            self.timers.insert((due, timer));
        }
    }
}
