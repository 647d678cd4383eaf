//! Operations for tests, each of which would take several API calls or a person's token.

use mandaitor_sdk::internal::ApprovalChoice;
use mandaitor_sdk::model::{ErrorCode, Execution, MandateId};

use super::caller::Caller;
use super::execution::ApprovalBody;
use super::fixture::Fixture;
use super::refusal::Problems;
use super::rows::Role;
use super::{Result, Tenant};
use crate::site::Site;

pub use super::fixture::NewAgent;

impl Tenant {
    /// Adds an agent with a mandate of its own. Returns a copy of the tenant's fixture that names
    /// the new agent and mandate.
    pub fn add_agent(&mut self, new: &NewAgent, site: &Site) -> Result<Fixture> {
        let mut problems = Problems::default();
        problems.check_length("/name", Some(&new.name), 1..=200);
        problems.require(!new.plants.is_empty(), "/plants", "must name a plant");
        let is_one_currency = new.approval_above.currency() == new.max_amount.currency();
        problems.require(
            is_one_currency,
            "/max_amount",
            "must be in the currency of approval_above",
        );
        problems.into_result()?;
        let seed = self.new_seed()?;
        self.set_up_agent(&seed, new)?;
        let mandate_id = Some(MandateId::new(seed.mandate_id));
        Ok(Fixture { agent: Some(seed.agent), mandate_id, ..self.fixture(site) })
    }

    /// Decides an execution as if its approver had signed in with MFA and seen the current card.
    pub fn decide_as_approver(
        &mut self,
        execution_id: &str,
        decision: ApprovalChoice,
    ) -> Result<Execution> {
        let Some(approval) = self.execution(execution_id)?.approval.clone() else {
            let message = "The execution awaits no approval";
            return Err(self.execution_conflict(
                execution_id,
                ErrorCode::NotAwaitingApproval,
                message,
            ));
        };
        let approver =
            Caller::Person { subject_id: approval.approver, role: Role::Member, mfa: true };
        let approval_digest = Some(approval.digest);
        let body = ApprovalBody { decision, approval_digest, consent_id: None, comment: None };
        self.decide_approval(&approver.allowed()?, execution_id, body)
    }
}
