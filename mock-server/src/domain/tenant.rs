//! One tenant's tables and its clock. The other modules of the domain add the operations.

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

/// All that the mock knows of one tenant.
pub(crate) struct Tenant {
    pub id: String,
    pub site: Arc<Site>,
    /// The tenant's time during the current operation. While a timer runs, this is the timer's due
    /// time.
    pub now: Timestamp,
    pub credentials: SingleRowTable<Credentials>,
    pub people: Table<Person>,
    pub sessions: Table<Session>,
    pub data: TenantData,
    pub indexes: Indexes,
}

/// The tables that a reset clears. Credentials and people survive a reset, as do the sessions of
/// the fixture's agent.
#[derive(Default)]
pub(crate) struct TenantData {
    pub config: SingleRowTable<TenantConfig>,
    pub agents: Table<AgentRow>,
    pub mandates: Table<Mandate>,
    pub connectors: Table<ConnectorRow>,
    pub requisitions: Table<RequisitionRow>,
    pub executions: Table<ExecutionRow>,
    pub consents: Table<ConsentRow>,
    pub consent_policies: Table<ConsentPolicy>,
    pub events: Table<EventRow>,
    /// The writes that the sandbox received.
    pub writes: Table<Write>,
    pub mail: Table<Mail>,
}

impl Tenant {
    /// Creates a tenant with empty tables, which must then be initialized or loaded from disk.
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

    /// Returns every table, with the name under which it is stored on disk.
    pub fn tables(&mut self) -> [(&'static str, &mut dyn StoredTable); 14] {
        let data = &mut self.data;
        [
            ("credentials", &mut self.credentials),
            ("people", &mut self.people),
            ("sessions", &mut self.sessions),
            ("state", &mut data.config),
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

    /// Empties `data` and the indexes, which also sets the clock back to real time.
    pub fn clear(&mut self) {
        let data = &mut self.data;
        *data.config = TenantConfig::default();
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
        &self.data.config.settings
    }

    /// Returns the tenant's time plus `duration`, or the latest possible time on overflow.
    pub fn time_after(&self, duration: SignedDuration) -> Timestamp {
        self.now.checked_add(duration).unwrap_or(Timestamp::MAX)
    }

    /// Returns real time plus the amount by which the tenant's clock was advanced.
    ///
    /// The result is cut to whole milliseconds, so that it equals the time that the API shows.
    pub(super) fn clock(&self) -> Timestamp {
        let exact = Timestamp::now() + self.data.config.clock_ahead;
        Timestamp::from_millisecond(exact.as_millisecond()).unwrap_or(exact)
    }
}
