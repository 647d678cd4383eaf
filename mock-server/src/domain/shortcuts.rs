//! What a test would otherwise need several calls and a person's token for.

use mandaitor_sdk::internal::ApprovalChoice;
use mandaitor_sdk::model::{ErrorCode, Execution, MandateId, Money};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::caller::Caller;
use super::execution::ApprovalBody;
use super::fixture::Fixture;
use super::people::Role;
use super::refusal::Problems;
use super::{Result, Tenant};
use crate::sandbox::euros;
use crate::site::Site;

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
    /// Gives the tenant's fixture, with the new agent and its mandate in the place of its own.
    pub fn add_agent(&mut self, new: &NewAgent, site: &Site) -> Result<Fixture> {
        let mut problems = Problems::default();
        problems.text("/name", Some(&new.name), 1..=200);
        problems.require(!new.plants.is_empty(), "/plants", "must name a plant");
        let is_one_currency = new.approval_above.currency() == new.max_amount.currency();
        problems.require(
            is_one_currency,
            "/max_amount",
            "must be in the currency of approval_above",
        );
        problems.refuse()?;
        let setup = self.new_setup()?;
        self.set_up_agent(&setup, new)?;
        let mandate_id = Some(MandateId::new(setup.mandate_id));
        Ok(Fixture { agent: Some(setup.agent), mandate_id, ..self.fixture(site) })
    }

    /// Decides an execution as its approver would, signed in with MFA and shown the present card.
    pub fn decide_as_its_approver(
        &mut self,
        execution_id: &str,
        decision: ApprovalChoice,
    ) -> Result<Execution> {
        let Some(approval) = self.execution(execution_id)?.approval.clone() else {
            let message = "The execution awaits no approval";
            return Err(self.conflict_on(execution_id, ErrorCode::NotAwaitingApproval, message));
        };
        let approver =
            Caller::Person { subject_id: approval.approver, role: Role::Member, mfa: true };
        let approval_digest = Some(approval.digest);
        let body = ApprovalBody { decision, approval_digest, consent_id: None, comment: None };
        self.decide_approval(&approver.allowed()?, execution_id, body)
    }
}
