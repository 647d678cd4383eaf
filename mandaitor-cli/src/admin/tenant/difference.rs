//! Works out what must change for the service to match a tenant file. It compares the file with a
//! [`Snapshot`], and makes no call to the API.

use std::collections::BTreeMap;

use jiff::Timestamp;
use mandaitor_sdk::model::{
    Agent, Mandate, MandateFlaw, MandateStatus, Money, NewMandate, RELEASE_ACTION,
};
use serde_json::json;
use unicode_normalization::UnicodeNormalization;

use super::file::{Mistake, TenantFile, WantedAgent, WantedMandate};
use super::mandate_terms::MandateTerms;
use super::snapshot::Snapshot;
use super::stop::{Stop, stops_of};
use crate::admin::agents::did_of;
use crate::admin::mandates::marks::{self, TenantFileMark};
use crate::admin::mandates::plan::{Grant, Plan, is_bound};
use crate::admin::mandates::terms::has_constraint;
use crate::admin::mandates::view::has_ended;
use crate::failure::{Failure, Result};

pub struct Difference {
    /// The agents that the file names, in the file's order.
    pub agents: Vec<AgentDifference>,
    /// The tenant's other agents, which are not touched.
    pub other_agents: Vec<Agent>,
}

/// How one agent's mandates differ from the file, and the plan that would make them match.
pub struct AgentDifference {
    pub name: String,
    pub plan: Plan,
    /// A temporary mandate that blocks the plants which the agent loses, while the plan runs. See
    /// [`plan_barrier`].
    pub barrier: Option<Grant>,
    /// All of the agent's mandates that have not ended, before any change.
    pub present: Vec<Mandate>,
    /// The mandates that a file cannot express, each with the reason. They are never changed.
    pub unmanaged: Vec<(Mandate, String)>,
    /// The line numbers of the file's mandates that have expired, and are therefore not created
    /// again.
    pub expired_lines: Vec<usize>,
    /// The reasons why the agent counts as stopped. The list is empty if it is not stopped.
    pub stops: Vec<Stop>,
    /// Whether `--restore` names this agent.
    pub is_restored: bool,
}

impl Difference {
    /// Compares the file with the service. `restored` has the names or ids from `--restore`.
    ///
    /// Fails if the file has a mistake that only the service reveals, such as an unknown agent, or
    /// if a name in `restored` does not match exactly one agent of the file.
    pub fn between(
        file: &TenantFile,
        snapshot: &Snapshot,
        restored: &[String],
        now: Timestamp,
    ) -> Result<Self> {
        let mut mistakes = Vec::new();
        let mut agents = Vec::new();
        let mut line_by_id = BTreeMap::new();
        for wanted in &file.agents {
            let agent = match find_agent(wanted, snapshot) {
                Ok(agent) => agent,
                Err(why) => {
                    mistakes.push((wanted.line, why));
                    continue;
                }
            };
            if let Some(line) = line_by_id.insert(agent.agent_id.as_str(), wanted.line) {
                mistakes.push((wanted.line, format!("this agent is on line {line} already")));
            }
            let is_restored = restored.iter().any(|name| has_id_or_name(agent, name));
            agents.push(AgentDifference::new(
                wanted,
                agent,
                snapshot,
                is_restored,
                now,
                &mut mistakes,
            )?);
        }
        file.fail_on_mistakes(mistakes)?;
        for name in restored {
            let count =
                agents.iter().filter(|agent| has_id_or_name(&agent.plan.agent, name)).count();
            if count != 1 {
                return Err(Failure::usage(format!(
                    "--restore needs one agent of the file, and {count} are called {name:?}"
                ))
                .hint("Give one agent's name or id, as the file has it."));
            }
        }
        let mut other_agents = snapshot.agents.clone();
        other_agents.retain(|agent| !line_by_id.contains_key(agent.agent_id.as_str()));
        Ok(Self { agents, other_agents })
    }

    /// Returns whether any agent differs from the file.
    pub fn has_changes(&self) -> bool {
        self.agents.iter().any(AgentDifference::has_changes)
    }
}

impl AgentDifference {
    /// Plans one agent's changes. Each mandate in the file keeps an existing mandate with the same
    /// terms, or else is to be created. The existing mandates that remain unmatched are to be
    /// revoked.
    fn new(
        wanted: &WantedAgent,
        agent: &Agent,
        snapshot: &Snapshot,
        is_restored: bool,
        now: Timestamp,
        mistakes: &mut Vec<Mistake>,
    ) -> Result<Self> {
        let all = snapshot.mandates_of(agent);
        let stops = stops_of(agent, snapshot);
        let present: Vec<_> = all.iter().filter(|mandate| !has_ended(mandate)).cloned().collect();
        let mut unmatched = Vec::new();
        let mut unmanaged = Vec::new();
        for mandate in &present {
            match MandateTerms::from_mandate(mandate) {
                Ok(_) => unmatched.push(mandate.clone()),
                Err(why) => unmanaged.push((mandate.clone(), why)),
            }
        }
        // Active mandates come first, so that of two with the same terms the active one is kept.
        unmatched.sort_by_key(|mandate| mandate.status != Some(MandateStatus::Active));

        let restores: Vec<_> =
            stops.iter().filter_map(Stop::withdrawn_mandate).map(str::to_owned).collect();
        let mut grants = Vec::new();
        let mut expired_lines = Vec::new();
        for mandate in &wanted.mandates {
            let has_its_terms = |other: &Mandate| {
                MandateTerms::from_mandate(other).is_ok_and(|terms| terms == mandate.terms)
            };
            if mandate.terms.has_expired(now) {
                // A past expiry is fine for a mandate that once existed. Otherwise the date is
                // probably mistyped.
                if all.iter().any(has_its_terms) {
                    expired_lines.push(mandate.line);
                } else {
                    mistakes.push((
                        mandate.line,
                        "the mandate for these plants has an expiry that has passed".to_owned(),
                    ));
                }
                continue;
            }
            let is_reusable =
                |other: &Mandate| Ok(has_its_terms(other) && !lacks_a_person(other, now));
            grants.push(Grant::choose(&mut unmatched, is_reusable, |others| {
                let new =
                    new_mandate(mandate, agent, predecessor(&mandate.terms, others), &restores)?;
                Ok(Grant::Create(Box::new(new)))
            })?);
        }

        let barrier = plan_barrier(wanted, &mut unmatched, agent)?;
        // A barrier that an earlier run left in force must be revoked last.
        unmatched.sort_by_key(is_barrier);
        Ok(Self {
            name: wanted.name.clone(),
            plan: Plan { agent: agent.clone(), grants, to_revoke: unmatched },
            barrier,
            present,
            unmanaged,
            expired_lines,
            stops,
            is_restored,
        })
    }

    /// Returns whether the agent differs from the file. A suspension counts as a difference,
    /// because a file cannot express one.
    pub fn has_changes(&self) -> bool {
        let is_suspension =
            |stop: &Stop| matches!(stop, Stop::AgentSuspended | Stop::MandateSuspended(_));
        !self.plan.to_revoke.is_empty()
            || self.plan.grants.iter().any(|grant| !self.steps_for(grant).is_empty())
            || self.stops.iter().any(is_suspension)
    }

    /// Returns whether `apply` must leave the agent as it is, because it is stopped and `--restore`
    /// does not name it.
    pub fn is_blocked_by_stop(&self) -> bool {
        !self.stops.is_empty() && !self.is_restored
    }

    /// Returns the steps that remain before the agent can act under this mandate, as verbs for the
    /// user. The list is empty if there is nothing to do.
    pub fn steps_for(&self, grant: &Grant) -> Vec<&'static str> {
        let Grant::Keep(mandate) = grant else { return vec!["create"] };
        let mut steps = Vec::new();
        match mandate.status {
            Some(MandateStatus::PendingApproval) => steps.push("approve"),
            Some(MandateStatus::Suspended) => steps.push("reactivate"),
            _ => {}
        }
        let agent = &self.plan.agent;
        if agent.mandate_ids.is_some() && !is_bound(agent, mandate) {
            steps.push("bind");
        }
        steps
    }

    /// Returns the mandates that the agent will have once the file has been applied.
    pub fn mandates_afterwards(&self) -> Vec<Mandate> {
        let mut mandates: Vec<_> =
            self.unmanaged.iter().map(|(mandate, _)| mandate.clone()).collect();
        for grant in &self.plan.grants {
            let mut mandate = grant.to_mandate();
            mandate.status = Some(MandateStatus::Active);
            mandates.push(mandate);
        }
        mandates
    }
}

/// Finds the agent that the file means, by its id if the file has one, and otherwise by its name.
fn find_agent<'a>(wanted: &WantedAgent, snapshot: &'a Snapshot) -> Result<&'a Agent, String> {
    let name = &wanted.name;
    if let Some(id) = &wanted.id {
        let agent = snapshot.agent(id).ok_or(format!("the tenant has no agent {id}"))?;
        return match &agent.name {
            // Whoever reviews the file reads the name, so it must be the true one.
            Some(own) if !has_name(agent, name) => {
                Err(format!("the agent {id} is called {own:?}, and not {name:?}"))
            }
            _ => Ok(agent),
        };
    }
    let named: Vec<_> = snapshot.agents.iter().filter(|agent| has_name(agent, name)).collect();
    match named.as_slice() {
        [agent] => Ok(agent),
        [] => Err(format!("the tenant has no agent called {name:?}; `mandaitor setup` makes one")),
        _ => Err(format!("several agents are called {name:?}, so give its id too")),
    }
}

fn has_id_or_name(agent: &Agent, name: &str) -> bool {
    agent.agent_id.as_str() == name || has_name(agent, name)
}

/// Compares names after Unicode normalization, because an editor may save an accent or a space as
/// other code points that look the same.
fn has_name(agent: &Agent, name: &str) -> bool {
    agent.name.as_ref().is_some_and(|own| own.nfkc().eq(name.nfkc()))
}

fn lacks_a_person(mandate: &Mandate, now: Timestamp) -> bool {
    mandate.flaws(RELEASE_ACTION, now).contains(&MandateFlaw::NoPerson)
}

/// Returns the mandate that a new one with these terms replaces. That is the first of those that
/// share the most plants with it, if any shares one.
fn predecessor<'a>(terms: &MandateTerms, mandates: &'a [Mandate]) -> Option<&'a Mandate> {
    let shared = |mandate: &&Mandate| {
        MandateTerms::from_mandate(mandate).map_or(0, |old| old.shared_plants(terms))
    };
    mandates.iter().rev().max_by_key(shared).filter(|mandate| shared(mandate) > 0)
}

/// Builds the mandate to create, with the marks that later runs read. `restores` has the ids of the
/// ended mandates that make the agent count as stopped. See [`TenantFileMark::restores`].
fn new_mandate(
    wanted: &WantedMandate,
    agent: &Agent,
    predecessor: Option<&Mandate>,
    restores: &[String],
) -> Result<NewMandate> {
    let mut new = wanted.terms.to_new_mandate(did_of(agent)?);
    let mut metadata = marks::foreign_metadata(predecessor.and_then(|old| old.metadata.as_ref()));
    if let Some(old) = predecessor {
        metadata.insert(marks::REPLACES.to_owned(), old.mandate_id.as_str().into());
        // The file names only the approver. If the old mandate names its approver apart from its
        // principal, the new one does so too, and keeps that principal.
        if let Some(principal) = &old.principal
            && has_constraint(old, "/escalation_rules/escalate_to")
        {
            new.principal.subject_id = principal.subject_id.clone();
            new = new.escalate_to(&wanted.terms.approver);
        }
    }
    let mark =
        TenantFileMark { approver: wanted.approver_name.clone(), restores: restores.to_vec() };
    metadata.insert(marks::TENANT_FILE.to_owned(), json!(mark));
    new.metadata = Some(metadata.into());
    // The mandate starts out waiting for approval, so that `apply` can check for an emergency once
    // more before it puts the mandate in force.
    new.require_approval = Some(true);
    Ok(new)
}

/// Plans a barrier if one is needed: a mandate with a cap of zero, which is in force only while the
/// old mandates are being revoked.
///
/// It is needed for a plant that the file drops and that several active mandates cover. They are
/// revoked one at a time, and revoking the stricter one first would briefly leave the laxer one to
/// decide. If `to_revoke` has a matching barrier from an earlier run that is not yet in force, that
/// one is removed from the list and reused.
fn plan_barrier(
    wanted: &WantedAgent,
    to_revoke: &mut Vec<Mandate>,
    agent: &Agent,
) -> Result<Option<Grant>> {
    let is_kept =
        |plant: &String| wanted.mandates.iter().any(|mandate| mandate.terms.plants.contains(plant));
    let mut covering = BTreeMap::<String, Vec<&Mandate>>::new();
    for old in to_revoke.iter().filter(|old| old.status == Some(MandateStatus::Active)) {
        for plant in MandateTerms::from_mandate(old).into_iter().flat_map(|terms| terms.plants) {
            covering.entry(plant).or_default().push(old);
        }
    }
    covering.retain(|plant, old| {
        !is_kept(plant) && old.len() > 1 && !old.iter().any(|it| is_barrier(it))
    });
    let Some(first) = covering.values().flatten().next() else { return Ok(None) };
    let terms = MandateTerms {
        plants: covering.keys().cloned().collect(),
        approval_above: None,
        max_amount: Money::new("EUR", "0").ok(),
        approver: first.limits().approver,
        mfa: true,
        expires: None,
    };
    let wanted = WantedMandate { line: 0, terms, approver_name: String::new() };
    // An earlier run may have created the barrier, and failed before it was in force.
    let is_reusable = |other: &Mandate| {
        Ok(MandateTerms::from_mandate(other).is_ok_and(|terms| terms == wanted.terms))
    };
    let create =
        |_: &[Mandate]| Ok(Grant::Create(Box::new(new_mandate(&wanted, agent, None, &[])?)));
    Grant::choose(to_revoke, is_reusable, create).map(Some)
}

/// Returns whether the mandate has a cap of zero, as a barrier does.
fn is_barrier(mandate: &Mandate) -> bool {
    mandate.limits().max_amount.is_some_and(|cap| cap.value().is_zero())
}
