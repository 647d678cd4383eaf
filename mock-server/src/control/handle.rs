//! [`MockTenant`], the handle through which a Rust test gets clients for a tenant and controls it.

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

const FIXTURE_IS_VALID: &str = "the mock made these credentials itself";

type Result<T> = std::result::Result<T, MockError>;

/// A handle to one of the mock's tenants. It makes SDK clients for the tenant, and controls the
/// tenant's clock, records and faults.
///
/// A [`MockServer`](crate::MockServer) dereferences to its default tenant, and
/// [`new_tenant`](crate::MockServer::new_tenant) adds another. Clones refer to the same tenant.
///
/// The controls act on the tenant directly, not over HTTP. Besides the errors that each one lists,
/// those that return a `Result` fail with [`MockError::Refused`] while the tenant's changes cannot
/// be saved to the data folder. The control's change is then still made, and is saved later.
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

    /// Gives clients `clock`, but with the tenant's time of day, so that their journal entries age
    /// when the tenant's clock is advanced.
    fn with_clock(mut self, clock: Clock) -> Self {
        let ahead = self.cell.clock_ahead.clone();
        let clock = clock.with_time_of_day(move || Timestamp::now() + *lock(&ahead));
        self.connection = self.connection.clock(clock);
        self
    }

    /// Returns a handle to the same tenant whose clients never sleep. Whenever such a client would
    /// pause, it advances the tenant's clock instead.
    ///
    /// Use this in place of Tokio's `start_paused`, under which every call times out.
    pub fn skipping_time(&self) -> Self {
        let cell = Arc::downgrade(&self.cell);
        let clock = Clock::skipping(move |jump| {
            if let Some(cell) = cell.upgrade() {
                cell.run(|tenant| tenant.advance(jump)).ok();
            }
        });
        self.clone().with_clock(clock)
    }

    /// Returns the tenant's URLs, ids and credentials.
    pub fn fixture(&self) -> &Fixture {
        &self.fixture
    }

    /// Returns the connection that this handle's clients use, for building a client of your own.
    pub fn connection(&self) -> Connection {
        self.connection.clone()
    }

    /// Returns a new client for the fixture's agent. Each such client opens its own session.
    ///
    /// # Panics
    ///
    /// Panics if the fixture has no agent, as in an [empty
    /// tenant](crate::MockServer::empty_tenant).
    pub fn agent(&self) -> AgentClient {
        self.agent_builder().build().expect(FIXTURE_IS_VALID)
    }

    /// Returns a builder for the client that [`agent`](Self::agent) returns, so that you can
    /// configure it further.
    ///
    /// # Panics
    ///
    /// Panics if the fixture has no agent, as in an [empty
    /// tenant](crate::MockServer::empty_tenant).
    pub fn agent_builder(&self) -> AgentClientBuilder {
        let agent = self.fixture.agent.as_ref().expect("an empty tenant has no agent");
        let key = AgentKey::parse(&agent.private_key).expect(FIXTURE_IS_VALID);
        AgentClient::builder(AgentCredentials::new(&agent.did, &agent.key_id, key))
            .connection(self.connection())
    }

    /// Returns a client that is signed in as the approver of the fixture's mandate.
    pub fn approver(&self) -> TenantClient {
        self.client_for(&self.fixture.approver)
    }

    /// Returns a client that is signed in as the tenant's administrator.
    pub fn admin(&self) -> TenantClient {
        self.client_for(&self.fixture.admin)
    }

    /// Returns a client that authenticates with the tenant's API key.
    pub fn api_key(&self) -> TenantClient {
        let credential = Credential::api_key(
            &self.fixture.api_key.as_str().into(),
            Some(&self.fixture.tenant_id),
        );
        TenantClient::new(self.connection(), credential.expect(FIXTURE_IS_VALID))
    }

    /// Returns a client that is signed in as `person`, who comes from
    /// [`add_person`](Self::add_person).
    pub fn client_for(&self, person: &SignedIn) -> TenantClient {
        TenantClient::new(
            self.connection(),
            Credential::person(&person.token.as_str().into()).expect(FIXTURE_IS_VALID),
        )
    }

    /// Returns a verifier that trusts the receipts that this mock signs.
    pub fn verifier(&self) -> ReceiptVerifier {
        ReceiptVerifier::builder().connection(self.connection()).build().expect(FIXTURE_IS_VALID)
    }

    /// Adds a person, or updates the one with the same subject id, and returns a new token for
    /// them. Pass the result to [`client_for`](Self::client_for).
    ///
    /// Fails if the subject id or an email address has the wrong form or length.
    pub fn add_person(&self, person: NewPerson) -> Result<SignedIn> {
        Ok(self.cell.run(|tenant| tenant.add_person(person))?)
    }

    /// Adds an agent with a mandate of its own. A [`reset`](Self::reset) removes the agent again.
    ///
    /// Returns a handle to the same tenant whose fixture names the new agent. Call
    /// [`agent`](Self::agent) on that handle to get the new agent's client.
    ///
    /// Fails if the agent's name is empty or too long, if it has no plant, or if its two amounts
    /// are in different currencies.
    pub fn add_agent(&self, agent: NewAgent) -> Result<Self> {
        let fixture = self.cell.run(|tenant| tenant.add_agent(&agent, &self.site))?;
        Ok(Self { fixture: Arc::new(fixture), ..self.clone() })
    }

    /// Approves a waiting execution on behalf of its approver, and returns the updated execution.
    ///
    /// Fails where the API would refuse the approver, for example if the execution does not await
    /// approval or if its record has changed since the card was made.
    pub fn approve(&self, execution_id: &str) -> Result<Execution> {
        self.decide(execution_id, ApprovalChoice::Approve)
    }

    /// Rejects a waiting execution on behalf of its approver, and returns the updated execution.
    ///
    /// Fails where the API would refuse the approver, for example if the execution does not await
    /// approval.
    pub fn reject(&self, execution_id: &str) -> Result<Execution> {
        self.decide(execution_id, ApprovalChoice::Reject)
    }

    fn decide(&self, execution_id: &str, choice: ApprovalChoice) -> Result<Execution> {
        Ok(self.cell.run(|tenant| tenant.decide_as_approver(execution_id, choice))?)
    }

    /// Returns the tenant's time, which is the real time plus however far the clock was advanced.
    pub fn now(&self) -> Result<Timestamp> {
        Ok(self.cell.read(|tenant| tenant.now)?)
    }

    /// Advances the tenant's clock, and returns the new time.
    ///
    /// Everything that becomes due, such as an approval's expiry or a read-back, happens in order.
    /// The journals of the tenant's clients age too. Client assertions, DPoP proofs and tokens are
    /// still checked against the real time.
    ///
    /// Fails if the clock would be more than 100 years ahead.
    pub fn advance(&self, by: Duration) -> Result<Timestamp> {
        Ok(self.cell.run(|tenant| tenant.advance(by))?)
    }

    /// Creates or edits a requisition as someone in SAP would, and returns it. An edit raises the
    /// requisition's version.
    ///
    /// `edit` is a [`RequisitionEdit`], or just a [`Behavior`](crate::Behavior) or an amount.
    ///
    /// Fails if the number or the plant is malformed, or if the tenant has no sandbox.
    pub fn edit_requisition(
        &self,
        number: &str,
        edit: impl Into<RequisitionEdit>,
    ) -> Result<Requisition> {
        Ok(self.cell.run(|tenant| tenant.edit_requisition(number, edit.into()))?)
    }

    /// Returns the sandbox's requisitions. Fails if the tenant has no sandbox.
    pub fn requisitions(&self) -> Result<Vec<Requisition>> {
        let requisitions = self.cell.run(|tenant| {
            let sandbox = tenant.current_sandbox()?;
            Ok(tenant.requisitions(&sandbox).cloned().collect())
        })?;
        Ok(requisitions)
    }

    /// Calls `change` on a copy of the tenant's settings, applies what it changed, and returns the
    /// resulting settings.
    ///
    /// Fails if `session_ttl_seconds` is set to 0.
    pub fn configure(&self, change: impl FnOnce(&mut TenantSettings)) -> Result<TenantSettings> {
        let before = self.cell.read(|tenant| tenant.settings().clone())?;
        let mut after = before.clone();
        // `change` runs outside the tenant's lock. Writing back only the fields that it changed
        // preserves what another thread has set in the meantime.
        change(&mut after);
        let before = json!(before);
        let mut changes = match json!(after) {
            Value::Object(fields) => fields,
            _ => Map::new(),
        };
        changes.retain(|name, value| before[name] != *value);
        Ok(self.cell.run(|tenant| tenant.patch_settings(changes))?)
    }

    /// Arms a fault, which makes the next matching calls fail, and returns all armed faults.
    ///
    /// Pass a [`FaultKind`](crate::FaultKind) to make one call fail, or a [`Fault`] to choose how
    /// many. The fault replaces any armed fault of the same kind.
    pub fn arm(&self, fault: impl Into<Fault>) -> Result<Vec<Fault>> {
        Ok(self.cell.run(|tenant| Ok(tenant.arm(fault.into())))?)
    }

    /// Returns every write that the SAP sandbox has received, whether or not it was applied.
    pub fn writes(&self) -> Result<Vec<Write>> {
        Ok(self.cell.read(|tenant| tenant.data.writes.iter().cloned().collect())?)
    }

    /// Returns the emails that Mandaitor would have sent to approvers.
    pub fn mail(&self) -> Result<Vec<Mail>> {
        Ok(self.cell.read(|tenant| tenant.data.mail.iter().cloned().collect())?)
    }

    /// Returns the tenant's last 1,000 API calls, oldest first, with the reason for each refusal.
    pub fn log(&self) -> Vec<LoggedCall> {
        self.cell.logged_calls()
    }

    /// Restores the tenant to its fixture, which also resets its clock, settings, faults and call
    /// log.
    ///
    /// The fixture's ids and credentials stay valid, and people who were added stay too. Clients'
    /// journals are not cleared, so use a new journal afterwards.
    pub fn reset(&self) -> Result<()> {
        Ok(self.cell.reset()?)
    }
}

impl fmt::Debug for MockTenant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MockTenant").field(&self.fixture).finish()
    }
}
