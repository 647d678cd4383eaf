//! Changing an agent's mandates with no outage. `setup`, `mandates replace` and `tenant apply` all do
//! it through a [`Plan`].
//!
//! The API cannot edit a mandate. So the new ones are made and bound first, and the old ones are
//! revoked once the new ones are in force. While both are, the stricter decides. A plan keeps every
//! mandate that is there already, so making it again after a failure duplicates nothing.

use jiff::Timestamp;
use mandaitor_sdk::TenantClient;
use mandaitor_sdk::model::{
    Agent, Mandate, MandateFlaw, MandateStatus, NewMandate, RELEASE_ACTION,
};

use super::marks;
use crate::failure::{Exit, Failure, Result};
use crate::ui;

pub struct Plan {
    pub agent: Agent,
    pub grants: Vec<Grant>,
    /// The mandates to revoke, in this order.
    pub to_revoke: Vec<Mandate>,
}

/// A mandate that the agent is to have.
#[derive(Clone)]
pub enum Grant {
    Keep(Box<Mandate>),
    Create(Box<NewMandate>),
}

impl Grant {
    /// Keeps the first of `present` that `serves`, and takes it out of that list. If none does,
    /// `wanted` says what to create.
    pub fn choose(
        present: &mut Vec<Mandate>,
        serves: impl Fn(&Mandate) -> Result<bool>,
        wanted: impl FnOnce(&[Mandate]) -> Result<Self>,
    ) -> Result<Self> {
        for index in 0..present.len() {
            if serves(&present[index])? {
                return Ok(Self::Keep(Box::new(present.remove(index))));
            }
        }
        wanted(present)
    }

    /// The mandate as it is, or as it will be once it is in force.
    pub fn terms(&self) -> Mandate {
        match self {
            Self::Keep(mandate) => (**mandate).clone(),
            Self::Create(new) => as_mandate(new),
        }
    }
}

impl Plan {
    /// Creates the mandates that are missing, and binds the agent to all of them. Each one that is
    /// created is then among the grants to keep, even if a later call fails.
    pub async fn create_and_bind(
        &mut self,
        client: &TenantClient,
    ) -> mandaitor_sdk::Result<Vec<Mandate>> {
        let mut granted = Vec::new();
        for grant in &mut self.grants {
            let mandate = match grant {
                Grant::Keep(mandate) => (**mandate).clone(),
                Grant::Create(new) => client.create_mandate(new).await?,
            };
            *grant = Grant::Keep(Box::new(mandate.clone()));
            if !is_bound(&self.agent, &mandate) {
                client.bind_agent(&self.agent.agent_id, &mandate.mandate_id).await?;
            }
            granted.push(mandate);
        }
        Ok(granted)
    }

    /// Revokes the old mandates. It takes proof that the new ones are in force, so that it cannot
    /// leave the agent without a mandate.
    pub async fn revoke_old(
        &self,
        client: &TenantClient,
        _: InForce,
        reason: &str,
    ) -> mandaitor_sdk::Result<()> {
        for old in &self.to_revoke {
            client
                .revoke_mandate_with_reason(&old.mandate_id, &marks::truncate_reason(reason))
                .await?;
        }
        Ok(())
    }

    /// `granted` are the new mandates as the service now shows them. `is_own` tells whether this
    /// program made one. It does that as a person or to wait for one, so its own mandates are backed
    /// by a person once they are active, whether or not the service says who created them.
    pub fn check_in_force(
        &self,
        granted: &[Mandate],
        is_own: impl Fn(&Mandate) -> bool,
    ) -> Result<InForce> {
        for new in granted {
            if let Some((why, next_step)) = why_not_in_force(new, is_own(new)) {
                let old = Vec::from_iter(self.to_revoke.iter().map(|old| &old.mandate_id));
                let message = match old.len() {
                    0 => why,
                    1 => format!("{} is not revoked, because {why}", old[0]),
                    _ => format!("{} are not revoked, because {why}", ui::listed(&old)),
                };
                return Err(
                    Failure::new(Exit::NotFinished, "NOT_FINISHED", message).hint(next_step)
                );
            }
        }
        Ok(InForce(()))
    }
}

/// Only [`Plan::check_in_force`] makes one.
pub struct InForce(());

/// Why, and what to do about it.
fn why_not_in_force(new: &Mandate, is_own: bool) -> Option<(String, String)> {
    let id = &new.mandate_id;
    if new.status == Some(MandateStatus::PendingApproval) {
        let next_step =
            format!("A person must run `mandaitor mandates approve {id}`. Then run this again.");
        return Some((format!("{id} waits for a person's approval"), next_step));
    }
    let look = format!(
        "Look at it with `mandaitor mandates show {id}`, and revoke one of the two yourself."
    );
    let stops = |flaw: &MandateFlaw| {
        matches!(flaw, MandateFlaw::NotActive(_) | MandateFlaw::NoPerson | MandateFlaw::Expired(_))
    };
    if let Some(flaw) = new.flaws(RELEASE_ACTION, Timestamp::now()).into_iter().find(stops) {
        return Some((format!("{id} is not in force: {flaw}"), look));
    }
    if new.status != Some(MandateStatus::Active) || !(is_own || new.has_person_behind_it()) {
        return Some((
            format!("it is not known whether {id} is active and backed by a person"),
            look,
        ));
    }
    None
}

/// False if that is not known.
pub fn is_bound(agent: &Agent, mandate: &Mandate) -> bool {
    agent.mandate_ids.as_ref().is_some_and(|ids| ids.contains(&mandate.mandate_id))
}

pub fn as_mandate(new: &NewMandate) -> Mandate {
    let new = new.clone();
    let mut mandate = Mandate::default();
    mandate.principal = Some(new.principal);
    mandate.delegate = Some(new.delegate);
    mandate.scope = Some(new.scope);
    mandate.constraints = new.constraints;
    mandate.expires_at = new.expires_at;
    mandate.metadata = new.metadata;
    mandate.status = Some(MandateStatus::Active);
    mandate.require_approval = Some(true);
    mandate
}

pub fn has_same_terms(one: &Mandate, other: &Mandate) -> bool {
    has_same_terms_but_expiry(one, other) && one.limits().expires_at == other.limits().expires_at
}

pub fn has_same_terms_but_expiry(one: &Mandate, other: &Mandate) -> bool {
    let without_expiry = |mandate: &Mandate| {
        let mut limits = mandate.limits();
        limits.expires_at = None;
        limits
    };
    one.has_readable_limits()
        && one.scope == other.scope
        && without_expiry(one) == without_expiry(other)
}
