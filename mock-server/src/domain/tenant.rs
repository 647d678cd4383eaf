//! One tenant's state, its clock and its timers.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::model::{ExecutionState, Mandate};
use serde::{Deserialize, Serialize};

use super::agents::AgentRow;
use super::audit::EventRow;
use super::connectors::{ConnectorRow, RequisitionRow, ToolPolicy};
use super::consents::ConsentRow;
use super::execution::ExecutionRow;
use super::faults::Fault;
use super::fixture::Credentials;
use super::mail::Mail;
use super::people::Person;
use super::sessions::Session;
use super::settings::TenantSettings;
use super::{Refusal, Result};
use crate::sandbox::Write;
use crate::site::Site;
use crate::store::{Stored, Table, Tracked};

const FURTHEST_AHEAD: Duration = Duration::from_secs(100 * 365 * 24 * 3600);

pub(crate) struct Tenant {
    pub id: String,
    pub site: Arc<Site>,
    /// The tenant's time for the operation at hand. While a timer runs, it is the timer's due time.
    pub now: Timestamp,
    pub credentials: Tracked<Credentials>,
    pub people: Table<Person>,
    pub sessions: Table<Session>,
    pub data: Data,
    pub index: Index,
}

/// Everything that a reset clears.
#[derive(Default)]
pub(crate) struct Data {
    pub state: Tracked<State>,
    pub agents: Table<AgentRow>,
    pub mandates: Table<Mandate>,
    pub connectors: Table<ConnectorRow>,
    pub requisitions: Table<RequisitionRow>,
    pub executions: Table<ExecutionRow>,
    pub consents: Table<ConsentRow>,
    pub consent_policies: Table<mandaitor_sdk::model::ConsentPolicy>,
    pub events: Table<EventRow>,
    pub writes: Table<Write>,
    pub mail: Table<Mail>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct State {
    pub clock_ahead: Duration,
    pub settings: TenantSettings,
    pub faults: Vec<Fault>,
    pub tool_policy: ToolPolicy,
}

/// What is derived from the tables, or need not outlast the process.
#[derive(Default)]
pub(crate) struct Index {
    pub timers: BTreeSet<(Timestamp, Timer)>,
    /// From an agent's id and idempotency key to the execution.
    pub idempotency: HashMap<Box<str>, u64>,
    pub executions_by_state: HashMap<ExecutionState, BTreeSet<u64>>,
    pub pending_consents: HashMap<String, BTreeSet<u64>>,
    pub mandate_consents: HashMap<String, BTreeSet<u64>>,
    pub mandate_events: HashMap<String, Vec<u64>>,
    pub recent_requests: HashMap<String, VecDeque<Timestamp>>,
}

/// The row at this position has something due.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    Execution(u64),
    Consent(u64),
}

impl Index {
    pub fn move_timer(&mut self, timer: Timer, from: Option<Timestamp>, to: Option<Timestamp>) {
        if let Some(due) = from {
            self.timers.remove(&(due, timer));
        }
        self.timers.extend(to.map(|due| (due, timer)));
    }
}

impl Tenant {
    pub fn blank(id: String, site: Arc<Site>) -> Self {
        let (credentials, people, sessions, data, index) = Default::default();
        Self { id, site, now: Timestamp::UNIX_EPOCH, credentials, people, sessions, data, index }
    }

    /// Each table under its name on disk.
    pub fn tables(&mut self) -> [(&'static str, &mut dyn Stored); 14] {
        let data = &mut self.data;
        [
            ("credentials", &mut self.credentials),
            ("people", &mut self.people),
            ("sessions", &mut self.sessions),
            ("state", &mut data.state),
            ("agents", &mut data.agents),
            ("mandates", &mut data.mandates),
            ("connectors", &mut data.connectors),
            ("requisitions", &mut data.requisitions),
            ("executions", &mut data.executions),
            ("consents", &mut data.consents),
            ("consent_policies", &mut data.consent_policies),
            ("events", &mut data.events),
            ("writes", &mut data.writes),
            ("mail", &mut data.mail),
        ]
    }

    /// Makes a tenant whose tables have been loaded ready to go on.
    pub fn reopen(&mut self) {
        self.index_events();
        self.index_consents();
        self.index_executions();
        self.now = self.clock();
        self.lose_answers_in_flight();
    }

    pub fn clear(&mut self) {
        let data = &mut self.data;
        *data.state = State::default();
        data.agents.clear();
        data.mandates.clear();
        data.connectors.clear();
        data.requisitions.clear();
        data.executions.clear();
        data.consents.clear();
        data.consent_policies.clear();
        data.events.clear();
        data.writes.clear();
        data.mail.clear();
        self.index = Index::default();
        self.now = self.clock();
    }

    /// Runs all that has fallen due, in order and each at its own time.
    ///
    /// Nothing runs in the background: this runs before every look at the tenant, so real time,
    /// a clock jump and a restart cannot be told apart.
    pub fn catch_up(&mut self) {
        let present = self.clock().max(self.now);
        while let Some(&(due, timer)) = self.index.timers.first().filter(|it| it.0 <= present) {
            self.index.timers.pop_first();
            self.now = due;
            match timer {
                Timer::Execution(position) => self.run_due_execution(position),
                Timer::Consent(position) => self.run_due_consent(position),
            }
        }
        self.now = present;
    }

    pub fn advance(&mut self, by: Duration) -> Result<Timestamp> {
        let ahead = self.data.state.clock_ahead.saturating_add(by);
        if ahead > FURTHEST_AHEAD {
            return Err(Refusal::bad_request("The clock goes 100 years ahead at most"));
        }
        self.data.state.clock_ahead = ahead;
        self.catch_up();
        Ok(self.now)
    }

    pub fn settings(&self) -> &TenantSettings {
        &self.data.state.settings
    }

    pub fn after(&self, duration: SignedDuration) -> Timestamp {
        self.now.checked_add(duration).unwrap_or(Timestamp::MAX)
    }

    /// In whole milliseconds, so that a time means the same once it is written out.
    fn clock(&self) -> Timestamp {
        let exact = Timestamp::now() + self.data.state.clock_ahead;
        Timestamp::from_millisecond(exact.as_millisecond()).unwrap_or(exact)
    }
}
