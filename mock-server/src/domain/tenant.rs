//! One tenant's state, its clock and its timers.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::model::{ConsentPolicy, Mandate};

use super::indexes::Indexes;
use super::rows::{
    AgentRow, ConnectorRow, ConsentRow, Credentials, EventRow, ExecutionRow, Mail, Person,
    RequisitionRow, Session, TenantConfig, TenantSettings,
};
use crate::sandbox::Write;
use crate::site::Site;
use crate::store::{SingleRowTable, StoredTable, Table};

pub(crate) struct Tenant {
    pub id: String,
    pub site: Arc<Site>,
    /// The tenant's time for the operation at hand. While a timer runs, it is the timer's due time.
    pub now: Timestamp,
    pub credentials: SingleRowTable<Credentials>,
    pub people: Table<Person>,
    pub sessions: Table<Session>,
    pub data: TenantData,
    pub indexes: Indexes,
}

/// Everything that a reset clears.
#[derive(Default)]
pub(crate) struct TenantData {
    pub state: SingleRowTable<TenantConfig>,
    pub agents: Table<AgentRow>,
    pub mandates: Table<Mandate>,
    pub connectors: Table<ConnectorRow>,
    pub requisitions: Table<RequisitionRow>,
    pub executions: Table<ExecutionRow>,
    pub consents: Table<ConsentRow>,
    pub consent_policies: Table<ConsentPolicy>,
    pub events: Table<EventRow>,
    pub writes: Table<Write>,
    pub mail: Table<Mail>,
}

impl Tenant {
    pub fn blank(id: String, site: Arc<Site>) -> Self {
        Self {
            id,
            site,
            now: Timestamp::UNIX_EPOCH,
            credentials: SingleRowTable::default(),
            people: Table::default(),
            sessions: Table::default(),
            data: TenantData::default(),
            indexes: Indexes::default(),
        }
    }

    /// Each table under its name on disk.
    pub fn tables(&mut self) -> [(&'static str, &mut dyn StoredTable); 14] {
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

    pub fn clear(&mut self) {
        let data = &mut self.data;
        *data.state = TenantConfig::default();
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
        self.indexes = Indexes::default();
        self.now = self.clock();
    }

    pub fn settings(&self) -> &TenantSettings {
        &self.data.state.settings
    }

    pub fn time_after(&self, duration: SignedDuration) -> Timestamp {
        self.now.checked_add(duration).unwrap_or(Timestamp::MAX)
    }

    /// In whole milliseconds, so that a time means the same once it is written out.
    pub(super) fn clock(&self) -> Timestamp {
        let exact = Timestamp::now() + self.data.state.clock_ahead;
        Timestamp::from_millisecond(exact.as_millisecond()).unwrap_or(exact)
    }
}
