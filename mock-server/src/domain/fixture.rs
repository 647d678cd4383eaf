//! Creates and resets a tenant's fixture: the sandbox, agent, mandate and people that Mandaitor's
//! Executions guide describes.

use std::fmt;

use jiff::SignedDuration;
use mandaitor_sdk::AgentKey;
use mandaitor_sdk::model::{
    AgentDid, AgentId, ConnectorId, ErrorCode, KeyId, MandateId, Money, NewMandate, RELEASE_TOOL,
};
use mandaitor_sdk::secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::agents::parse_did;
use super::caller::Caller;
use super::connectors::TOOL_VERSION;
use super::mandates::check_new_mandate;
use super::people::NewPerson;
use super::rows::{AgentRow, Credentials, FixtureSeed, Role, SignedIn};
use super::{Refusal, Result, Tenant, new_id};
use crate::keys::random_secret;
use crate::sandbox::euros;
use crate::site::Site;

pub use super::rows::FixtureAgent;

const MANDATE_LIFETIME: SignedDuration = SignedDuration::from_hours(90 * 24);

/// Everything needed to call one of the mock's tenants.
#[derive(Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Fixture {
    /// Where the API is.
    pub base_url: String,
    /// The DID that signs receipts.
    pub issuer: String,
    /// That issuer's document.
    #[schema(value_type = Object)]
    pub did_document: Value,
    /// Where the console is.
    pub console_url: String,
    /// The tenant's id.
    pub tenant_id: String,
    /// Its API key, `mk_…`. It is sent as `<tenant_id>:<api_key>`.
    pub api_key: String,
    /// The sandbox's connector. An empty tenant has none.
    #[schema(value_type = Option<String>)]
    pub connector_id: Option<ConnectorId>,
    /// The example mandate. An empty tenant has none.
    #[schema(value_type = Option<String>)]
    pub mandate_id: Option<MandateId>,
    /// The agent that is bound to that mandate. An empty tenant has none.
    pub agent: Option<FixtureAgent>,
    /// The mandate's principal: a `member`, signed in with MFA.
    pub approver: SignedIn,
    /// A `tenant_admin`, signed in with MFA.
    pub admin: SignedIn,
}

impl Fixture {
    /// Returns whether `did` has the form of the DIDs that the mock issues to this tenant's agents.
    ///
    /// It does not check that such an agent exists.
    pub fn owns_agent(&self, did: &str) -> bool {
        parse_did(did).is_some_and(|(tenant_id, _)| tenant_id == self.tenant_id)
    }
}

impl fmt::Debug for Fixture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fixture")
            .field("base_url", &self.base_url)
            .field("tenant_id", &self.tenant_id)
            .finish_non_exhaustive()
    }
}

/// An agent and the terms of its mandate. What is not set is as for the fixture's agent.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
#[schema(as = NewMockAgent)]
pub struct NewAgent {
    /// The name that approvers see.
    pub name: String,
    /// The plants whose requisitions it may release.
    pub plants: Vec<String>,
    /// Above this amount, the fixture's approver decides.
    pub approval_above: Money,
    /// Above this amount, nothing is released.
    pub max_amount: Money,
    /// Whether every release needs an approval that is given with MFA.
    pub require_mfa: bool,
}

impl Default for NewAgent {
    fn default() -> Self {
        Self {
            name: "Procurement agent".to_owned(),
            plants: vec!["1000".to_owned()],
            approval_above: euros("10000.00"),
            max_amount: euros("100000.00"),
            require_mfa: false,
        }
    }
}

impl Tenant {
    /// Returns the tenant's ids and credentials, with the URLs of `site`.
    pub fn fixture(&self, site: &Site) -> Fixture {
        let Credentials { api_key, approver, admin, setup } = &*self.credentials;
        Fixture {
            base_url: site.base_url.to_string(),
            issuer: site.issuer.clone(),
            did_document: site.did_document(),
            console_url: format!("{}/t/{}", site.origin, self.id),
            tenant_id: self.id.clone(),
            api_key: api_key.clone(),
            connector_id: setup.as_ref().map(|setup| ConnectorId::new(&setup.connector_id)),
            mandate_id: setup.as_ref().map(|setup| MandateId::new(&setup.mandate_id)),
            agent: setup.as_ref().map(|setup| setup.agent.clone()),
            approver: approver.clone(),
            admin: admin.clone(),
        }
    }

    /// Creates a blank tenant's people and API key. Unless `empty` is set, it also creates the
    /// sandbox, the agent and the mandate.
    pub fn initialize(&mut self, empty: bool) -> Result<()> {
        let (approver, admin) = self.add_fixture_people(None, None)?;
        let setup = if empty { None } else { Some(self.new_seed()?) };
        *self.credentials =
            Credentials { api_key: format!("mk_{}", random_secret()), approver, admin, setup };
        self.reset()
    }

    /// Clears the tenant and sets the fixture up again, with the same ids and credentials.
    pub fn reset(&mut self) -> Result<()> {
        self.clear();
        let approver_id = self.credentials.approver.subject_id.clone();
        let admin_id = self.credentials.admin.subject_id.clone();
        self.add_fixture_people(Some(approver_id), Some(admin_id))?;
        let setup = self.credentials.setup.clone();
        let fixture_agent_id = setup.as_ref().map(|setup| setup.agent.agent_id.as_str());
        self.end_sessions(|session| Some(session.agent_id.as_str()) != fixture_agent_id);
        match setup {
            Some(setup) => self.set_up_fixture(setup),
            None => Ok(()),
        }
    }

    /// Adds the approver and the administrator, and returns their sign-ins in that order. If their
    /// ids are given, it restores those people's roles and sign-in addresses.
    fn add_fixture_people(
        &mut self,
        approver_id: Option<String>,
        admin_id: Option<String>,
    ) -> Result<(SignedIn, SignedIn)> {
        let mut sign_in = |subject_id, role, name: &str| {
            let role = Some(role);
            let email = Some(format!("{name}@example.com"));
            self.add_person(NewPerson {
                subject_id,
                role,
                mfa: true,
                email,
                ..NewPerson::default()
            })
        };
        let approver = sign_in(approver_id, Role::Member, "approver")?;
        let admin = sign_in(admin_id, Role::TenantAdmin, "admin")?;
        Ok((approver, admin))
    }

    /// Generates the ids and the key for a new connector, mandate and agent. Nothing is stored.
    pub(super) fn new_seed(&self) -> Result<FixtureSeed> {
        let failed = |error: mandaitor_sdk::KeyError| {
            Refusal::new(500, ErrorCode::InternalError, error.to_string())
        };
        let key = AgentKey::generate().map_err(failed)?;
        let AgentRow { agent_id, did, key_id, public_key, .. } =
            AgentRow::new(&self.id, new_id("agt"), new_id("key"), "", key.public_jwk());
        let private_key = key.to_pem().map_err(failed)?.expose_secret().to_owned();
        let agent = FixtureAgent {
            agent_id: AgentId::new(agent_id),
            did: AgentDid::new(did),
            key_id: KeyId::new(key_id),
            private_key,
        };
        Ok(FixtureSeed {
            connector_id: new_id("con"),
            mandate_id: new_id("mdt"),
            agent,
            public_key,
        })
    }

    /// Creates the sandbox, enables the tool, and adds the agent and its mandate, as the
    /// administrator.
    fn set_up_fixture(&mut self, seed: FixtureSeed) -> Result<()> {
        let by = self.administrator().allowed()?;
        self.create_sandbox_with_id(seed.connector_id.clone(), &by);
        self.enable_tool(&by, RELEASE_TOOL, TOOL_VERSION, &seed.connector_id)?;
        self.set_up_agent(&seed, &NewAgent::default())
    }

    /// Registers the agent of `seed`, and binds it to a new mandate with these terms.
    pub(super) fn set_up_agent(&mut self, seed: &FixtureSeed, terms: &NewAgent) -> Result<()> {
        let FixtureSeed { mandate_id, agent, public_key, .. } = seed.clone();
        let by = self.administrator().allowed()?;
        let mut mandate =
            NewMandate::release(&self.credentials.approver.subject_id, &agent.did, &terms.plants)
                .valid_until(self.time_after(MANDATE_LIFETIME))
                .max_amount(&terms.max_amount)
                .approval_above(&terms.approval_above);
        if terms.require_mfa {
            mandate = mandate.require_mfa();
        }
        mandate.principal.display_name = Some("Procurement lead".to_owned());
        mandate.delegate.display_name = Some(terms.name.clone());
        // Check the mandate first, so that a refusal leaves no agent behind.
        check_new_mandate(&mandate)?;

        let agent_id = agent.agent_id.to_string();
        let key_id = agent.key_id.into();
        let row = AgentRow::new(&self.id, agent_id, key_id, &terms.name, public_key);
        self.save_agent(&by, "AGENT_REGISTERED", None, row);
        self.create_mandate_with_id(mandate_id.clone(), &by, mandate)?;
        self.bind_agent(&by, &agent.agent_id, &mandate_id)?;
        Ok(())
    }

    fn administrator(&self) -> Caller {
        let subject_id = self.credentials.admin.subject_id.clone();
        Caller::Person { subject_id, role: Role::TenantAdmin, mfa: true }
    }
}
