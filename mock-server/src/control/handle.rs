use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mandaitor_sdk::internal::ApprovalChoice;
use mandaitor_sdk::{
    AgentClient, AgentClientBuilder, AgentCredentials, AgentKey, Clock, Connection, Credential,
    Execution, ReceiptVerifier, TenantClient,
};
use serde_json::{Map, Value, json};

use crate::service::TenantCell;
use crate::site::Site;
use crate::sync::lock;
use crate::{
    Fault, Fixture, LoggedCall, Mail, MockError, NewAgent, NewPerson, Requisition, RequisitionEdit,
    SignedIn, TenantSettings, Write,
};

const FIXTURE_IS_SOUND: &str = "the mock made these credentials itself";

type Result<T> = std::result::Result<T, MockError>;

/// One of the mock's tenants: clients for it, and control over its time, records and faults.
#[derive(Clone)]
pub struct MockTenant {
    cell: Arc<TenantCell>,
    fixture: Arc<Fixture>,
    site: Arc<Site>,
    connection: Connection,
}

impl MockTenant {
    pub(crate) fn new(cell: Arc<TenantCell>, site: &Arc<Site>) -> Result<Self> {
        let fixture = Arc::new(cell.read(|tenant| tenant.fixture(site))?);
        let connection = Connection::new(site.base_url.clone());
        let tenant = Self { cell, fixture, site: site.clone(), connection };
        Ok(tenant.with_clock(Clock::system()))
    }

    /// Clients read the time of day from the tenant's clock, so that their journals age with it.
    fn with_clock(mut self, clock: Clock) -> Self {
        let ahead = self.cell.clock_ahead.clone();
        let clock = clock.with_time_of_day(move || Timestamp::now() + *lock(&ahead));
        self.connection = self.connection.clock(clock);
        self
    }

    /// The same tenant, with clients that never sleep: each of their pauses moves the tenant's
    /// clock on instead.
    pub fn skipping_time(&self) -> Self {
        let cell = Arc::downgrade(&self.cell);
        let clock = Clock::skipping(move |jump| {
            drop(cell.upgrade().map(|cell| cell.run(|tenant| tenant.advance(jump))))
        });
        self.clone().with_clock(clock)
    }

    /// Its URLs, ids and credentials.
    pub fn fixture(&self) -> &Fixture {
        &self.fixture
    }

    /// The connection that its clients use.
    pub fn connection(&self) -> Connection {
        self.connection.clone()
    }

    /// A client for the fixture's agent, with a session of its own.
    ///
    /// # Panics
    /// In an empty tenant, which has no agent.
    pub fn agent(&self) -> AgentClient {
        self.agent_builder().build().expect(FIXTURE_IS_SOUND)
    }

    /// [`agent`](Self::agent), to configure further.
    ///
    /// # Panics
    /// In an empty tenant, which has no agent.
    pub fn agent_builder(&self) -> AgentClientBuilder {
        let agent = self.fixture.agent.as_ref().expect("an empty tenant has no agent");
        let key = AgentKey::parse(&agent.private_key).expect(FIXTURE_IS_SOUND);
        AgentClient::builder(AgentCredentials::new(&agent.did, &agent.key_id, key))
            .connection(self.connection())
    }

    /// A client for the person whom the fixture's mandate names.
    pub fn approver(&self) -> TenantClient {
        self.client_for(&self.fixture.approver)
    }

    /// A client for the tenant's administrator.
    pub fn admin(&self) -> TenantClient {
        self.client_for(&self.fixture.admin)
    }

    /// A client for the tenant's API key.
    pub fn api_key(&self) -> TenantClient {
        let credential = Credential::api_key(
            &self.fixture.api_key.as_str().into(),
            Some(&self.fixture.tenant_id),
        );
        TenantClient::new(self.connection(), credential.expect(FIXTURE_IS_SOUND))
    }

    /// A client for someone from [`add_person`](Self::add_person).
    pub fn client_for(&self, person: &SignedIn) -> TenantClient {
        TenantClient::new(
            self.connection(),
            Credential::person(&person.token.as_str().into()).expect(FIXTURE_IS_SOUND),
        )
    }

    /// A verifier that trusts this mock.
    pub fn verifier(&self) -> ReceiptVerifier {
        ReceiptVerifier::builder().connection(self.connection()).build().expect(FIXTURE_IS_SOUND)
    }

    /// Adds a person, or signs a known one in again.
    pub fn add_person(&self, person: NewPerson) -> Result<SignedIn> {
        Ok(self.cell.run(|tenant| tenant.add_person(person))?)
    }

    /// Adds an agent with a mandate of its own, and gives the same tenant with that agent in its
    /// fixture. A [`reset`](Self::reset) removes it again.
    pub fn add_agent(&self, agent: NewAgent) -> Result<Self> {
        let fixture = self.cell.run(|tenant| tenant.add_agent(&agent, &self.site))?;
        Ok(Self { fixture: Arc::new(fixture), ..self.clone() })
    }

    /// Approves a waiting execution as its approver.
    pub fn approve(&self, execution_id: &str) -> Result<Execution> {
        Ok(self.cell.run(|it| it.decide_as_its_approver(execution_id, ApprovalChoice::Approve))?)
    }

    /// Rejects a waiting execution as its approver.
    pub fn reject(&self, execution_id: &str) -> Result<Execution> {
        Ok(self.cell.run(|it| it.decide_as_its_approver(execution_id, ApprovalChoice::Reject))?)
    }

    /// The tenant's time.
    pub fn now(&self) -> Result<Timestamp> {
        Ok(self.cell.read(|tenant| tenant.now)?)
    }

    /// Moves the tenant's clock on, runs all that falls due in order, and gives the new time.
    /// The journals of its clients age with it. Assertions, proofs and tokens stay on real time.
    pub fn advance(&self, by: Duration) -> Result<Timestamp> {
        Ok(self.cell.run(|tenant| tenant.advance(by))?)
    }

    /// Creates or edits a requisition as someone in SAP would, which raises its version. A
    /// [`Behavior`](crate::Behavior) or an amount serves as an edit.
    pub fn edit_requisition(
        &self,
        number: &str,
        edit: impl Into<RequisitionEdit>,
    ) -> Result<Requisition> {
        Ok(self.cell.run(|tenant| tenant.edit_requisition(number, edit.into()))?)
    }

    /// The sandbox's requisitions.
    pub fn requisitions(&self) -> Result<Vec<Requisition>> {
        Ok(self
            .cell
            .run(|tenant| Ok(tenant.requisitions(&tenant.current_sandbox()?).cloned().collect()))?)
    }

    /// Changes the settings, and gives them as they now are.
    pub fn configure(&self, change: impl FnOnce(&mut TenantSettings)) -> Result<TenantSettings> {
        let before = self.cell.read(|tenant| tenant.settings().clone())?;
        let mut after = before.clone();
        // It runs outside the tenant's lock, so only what it changed is written back.
        change(&mut after);
        let before = json!(before);
        let mut changes = match json!(after) {
            Value::Object(fields) => fields,
            _ => Map::new(),
        };
        changes.retain(|name, value| before[name] != *value);
        Ok(self.cell.run(|tenant| tenant.patch_settings(changes))?)
    }

    /// Arms a [`Fault`], or a [`FaultKind`](crate::FaultKind) once, and gives all that are armed.
    pub fn arm(&self, fault: impl Into<Fault>) -> Result<Vec<Fault>> {
        Ok(self.cell.run(|tenant| Ok(tenant.arm(fault.into())))?)
    }

    /// Every write that the target received.
    pub fn writes(&self) -> Result<Vec<Write>> {
        Ok(self.cell.read(|tenant| tenant.data.writes.iter().cloned().collect())?)
    }

    /// The emails that Mandaitor has sent to approvers.
    pub fn mail(&self) -> Result<Vec<Mail>> {
        Ok(self.cell.read(|tenant| tenant.data.mail.iter().cloned().collect())?)
    }

    /// The last 1,000 calls, oldest first, with the exact reason for each refusal.
    pub fn log(&self) -> Vec<LoggedCall> {
        self.cell.logged_calls()
    }

    /// Goes back to the fixture. Credentials and ids stay; the clock, settings and faults do not.
    pub fn reset(&self) -> Result<()> {
        Ok(self.cell.reset()?)
    }
}

impl fmt::Debug for MockTenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MockTenant").field(&self.fixture).finish()
    }
}
