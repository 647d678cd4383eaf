//! Changes an agent's mandates with no outage. `setup`, `mandates replace` and `tenant apply` all
//! do so through a [`Plan`].
//!
//! The API cannot edit a mandate. So the new mandates are created and bound first, and the old ones
//! are revoked only once the new ones are in force. While both are in force, the stricter decides.
//! A plan reuses each wanted mandate that exists already, so planning again after a failure
//! duplicates nothing.

use jiff::Timestamp;
use mandaitor_sdk::TenantClient;
use mandaitor_sdk::model::{
    Agent, Mandate, MandateFlaw, MandateStatus, NewMandate, RELEASE_ACTION,
};

use super::marks;
use crate::failure::{Exit, Failure, Result};
use crate::ui;

/// The mandates that one agent should have, and those that it should lose.
///
/// To carry a plan out, call [`create_and_bind`](Self::create_and_bind),
/// [`check_in_force`](Self::check_in_force) and [`revoke_old`](Self::revoke_old), in that order.
pub struct Plan {
    pub agent: Agent,
    /// The mandates that the agent is to have.
    pub grants: Vec<Grant>,
    /// The mandates to revoke, in this order.
    pub to_revoke: Vec<Mandate>,
}

/// A mandate that the agent is to have.
#[derive(Clone)]
pub enum Grant {
    /// The mandate exists, although it may not yet be active or bound.
    Keep(Box<Mandate>),
    Create(Box<NewMandate>),
}

impl Grant {
    /// Keeps the first mandate in `present` that `matches`, and removes it from that list. If none
    /// matches, calls `fallback` with the list and returns its grant.
    pub fn choose(
        present: &mut Vec<Mandate>,
        matches: impl Fn(&Mandate) -> Result<bool>,
        fallback: impl FnOnce(&[Mandate]) -> Result<Self>,
    ) -> Result<Self> {
        for index in 0..present.len() {
            if matches(&present[index])? {
                return Ok(Self::Keep(Box::new(present.remove(index))));
            }
        }
        fallback(present)
    }

    /// Returns the existing mandate, or a preview of the one to be created.
    pub fn to_mandate(&self) -> Mandate {
        match self {
            Self::Keep(mandate) => (**mandate).clone(),
            Self::Create(new) => as_mandate(new),
        }
    }
}

impl Plan {
    /// Creates the missing mandates and binds the agent to every granted one. Returns the mandates
    /// in the order of `grants`.
    ///
    /// Each created mandate becomes a [`Grant::Keep`] at once, even if a later call fails.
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

    /// Revokes the old mandates. The [`InForce`] argument proves that the new ones were checked
    /// first, so that a caller cannot cause an outage by revoking too early.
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

    /// Checks that each of the `granted` mandates is active, has not expired, and is backed by a
    /// person, which means that a person created or approved it. This makes no call to the API, so
    /// the caller must pass mandates that it has just read.
    ///
    /// `is_own` returns whether this program created a mandate. The program does so either as a
    /// person or with a person's approval required. So its own mandates are backed by a person once
    /// they are active, even if the service does not say who created them.
    pub fn check_in_force(
        &self,
        granted: &[Mandate],
        is_own: impl Fn(&Mandate) -> bool,
    ) -> Result<InForce> {
        for new in granted {
            if let Some((why, next_step)) = why_not_in_force(new, is_own(new)) {
                let old: Vec<_> = self.to_revoke.iter().map(|old| &old.mandate_id).collect();
                let message = match old.len() {
                    0 => why,
                    1 => format!("{} is not revoked, because {why}", old[0]),
                    _ => format!("{} are not revoked, because {why}", ui::comma_separated(&old)),
                };
                return Err(
                    Failure::new(Exit::NotFinished, "NOT_FINISHED", message).hint(next_step)
                );
            }
        }
        Ok(InForce(()))
    }
}

/// Proof that a plan's new mandates are in force. Only [`Plan::check_in_force`] creates it.
pub struct InForce(());

/// Returns why the mandate is not known to be in force, and what the user should do about that.
/// Returns `None` if it is in force.
fn why_not_in_force(new: &Mandate, is_own: bool) -> Option<(String, String)> {
    let id = &new.mandate_id;
    if new.status == Some(MandateStatus::PendingApproval) {
        let next_step =
            format!("A person must run `mandaitor mandates approve {id}`. Then run this again.");
        return Some((format!("{id} waits for a person's approval"), next_step));
    }
    let inspect_hint = format!(
        "Look at it with `mandaitor mandates show {id}`, and revoke one of the two yourself."
    );
    let is_blocking = |flaw: &MandateFlaw| {
        matches!(flaw, MandateFlaw::NotActive(_) | MandateFlaw::NoPerson | MandateFlaw::Expired(_))
    };
    if let Some(flaw) = new.flaws(RELEASE_ACTION, Timestamp::now()).into_iter().find(is_blocking) {
        return Some((format!("{id} is not in force: {flaw}"), inspect_hint));
    }
    if new.status != Some(MandateStatus::Active) || !(is_own || new.has_person_behind_it()) {
        return Some((
            format!("it is not known whether {id} is active and backed by a person"),
            inspect_hint,
        ));
    }
    None
}

/// Returns whether the agent is known to be bound to the mandate.
pub fn is_bound(agent: &Agent, mandate: &Mandate) -> bool {
    agent.mandate_ids.as_ref().is_some_and(|ids| ids.contains(&mandate.mandate_id))
}

/// Returns a preview of the mandate as it will be once it is approved and active. It has no id.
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

/// Compares the scopes, and all limits except the expiry. Returns false if the limits of `one`
/// cannot be read.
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
