//! What must change for the service to match a file. Nothing here makes a call.

use std::collections::{BTreeMap, BTreeSet};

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
    /// Those that the file names, in its order.
    pub agents: Vec<AgentDifference>,
    /// The tenant's other agents, which are not touched.
    pub other_agents: Vec<Agent>,
}

pub struct AgentDifference {
    pub name: String,
    pub plan: Plan,
    /// See [`barrier`].
    pub barrier: Option<Grant>,
    /// All of its mandates that have not ended, as they are now.
    pub present: Vec<Mandate>,
    /// The mandates that a file cannot stand for, each with the reason. They are not touched.
    pub unmanaged: Vec<(Mandate, String)>,
    /// The lines of the file whose mandates have expired, and are therefore not made.
    pub expired_lines: Vec<usize>,
    pub stops: Vec<Stop>,
    /// Whether `--restore` names it.
    pub is_restored: bool,
}

impl Difference {
    /// `restored` are the names or ids of the agents whose stops are lifted.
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
            let count = agents.iter().filter(|it| has_id_or_name(&it.plan.agent, name)).count();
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

    pub fn exists(&self) -> bool {
        self.agents.iter().any(AgentDifference::exists)
    }
}

impl AgentDifference {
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
        let present = Vec::from_iter(all.iter().filter(|it| !has_ended(it)).cloned());
        let mut unmatched = Vec::new();
        let mut unmanaged = Vec::new();
        for mandate in &present {
            match MandateTerms::from_mandate(mandate) {
                Ok(_) => unmatched.push(mandate.clone()),
                Err(why) => unmanaged.push((mandate.clone(), why)),
            }
        }
        // Of two with the same terms, the one that is in force is kept.
        unmatched.sort_by_key(|mandate| mandate.status != Some(MandateStatus::Active));

        let restores =
            Vec::from_iter(stops.iter().filter_map(Stop::withdrawn_mandate).map(str::to_owned));
        let mut grants = Vec::new();
        let mut expired_lines = Vec::new();
        for mandate in &wanted.mandates {
            let has_its_terms = |other: &Mandate| {
                MandateTerms::from_mandate(other).is_ok_and(|it| it == mandate.terms)
            };
            if mandate.terms.has_expired(now) {
                // A date that has passed in a mandate that never existed is probably mistyped.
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
            let serves = |other: &Mandate| Ok(has_its_terms(other) && !lacks_a_person(other, now));
            grants.push(Grant::choose(&mut unmatched, serves, |others| {
                let new =
                    new_mandate(mandate, agent, predecessor(&mandate.terms, others), &restores)?;
                Ok(Grant::Create(Box::new(new)))
            })?);
        }

        let barrier = plan_barrier(wanted, &mut unmatched, agent)?;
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

    /// Whether the service differs from the file. A suspension does, since a file has none.
    pub fn exists(&self) -> bool {
        let is_suspension =
            |stop: &Stop| matches!(stop, Stop::AgentSuspended | Stop::MandateSuspended(_));
        !self.plan.to_revoke.is_empty()
            || self.plan.grants.iter().any(|grant| !self.steps_for(grant).is_empty())
            || self.stops.iter().any(is_suspension)
    }

    /// Whether `apply` must leave it as it is.
    pub fn is_blocked_by_stop(&self) -> bool {
        !self.stops.is_empty() && !self.is_restored
    }

    /// What must be done for the agent to act under this mandate, as verbs.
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

    /// The agent's mandates once the file has been applied.
    pub fn mandates_afterwards(&self) -> Vec<Mandate> {
        let mut mandates =
            Vec::from_iter(self.unmanaged.iter().map(|(mandate, _)| mandate.clone()));
        for grant in &self.plan.grants {
            let mut mandate = grant.terms();
            mandate.status = Some(MandateStatus::Active);
            mandates.push(mandate);
        }
        mandates
    }
}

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
    let named = Vec::from_iter(snapshot.agents.iter().filter(|agent| has_name(agent, name)));
    match named.as_slice() {
        [agent] => Ok(agent),
        [] => Err(format!("the tenant has no agent called {name:?}; `mandaitor setup` makes one")),
        _ => Err(format!("several agents are called {name:?}, so give its id too")),
    }
}

fn has_id_or_name(agent: &Agent, name: &str) -> bool {
    agent.agent_id.as_str() == name || has_name(agent, name)
}

/// An editor may save an accent or a space in another way, which looks the same.
fn has_name(agent: &Agent, name: &str) -> bool {
    agent.name.as_ref().is_some_and(|own| own.nfkc().eq(name.nfkc()))
}

fn lacks_a_person(mandate: &Mandate, now: Timestamp) -> bool {
    mandate.flaws(RELEASE_ACTION, now).contains(&MandateFlaw::NoPerson)
}

/// The mandate that shares the most plants with these terms, if any does.
fn predecessor<'a>(terms: &MandateTerms, mandates: &'a [Mandate]) -> Option<&'a Mandate> {
    let shared = |mandate: &&Mandate| {
        MandateTerms::from_mandate(mandate).map_or(0, |it| it.shared_plants(terms))
    };
    mandates.iter().rev().max_by_key(shared).filter(|mandate| shared(mandate) > 0)
}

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
        // The file names only the approver, so a principal who is someone else stays.
        if let Some(principal) = &old.principal
            && has_constraint(old, "/escalation_rules/escalate_to")
        {
            new.principal.subject_id = principal.subject_id.clone();
            new = new.escalate_to(&wanted.terms.approver);
        }
    }
    let from_file =
        TenantFileMark { approver: wanted.approver_name.clone(), restores: restores.to_vec() };
    metadata.insert(marks::TENANT_FILE.to_owned(), json!(from_file));
    new.metadata = Some(metadata.into());
    // It waits, so that `apply` can look for an emergency once more before it puts it in force.
    new.require_approval = Some(true);
    Ok(new)
}

/// A mandate with a limit of zero, which is in force only while the old mandates are being revoked.
///
/// It is needed for a plant that the file drops and that several old mandates cover. Revoking the
/// stricter of those first would for a moment leave the laxer one to decide.
fn plan_barrier(
    wanted: &WantedAgent,
    to_revoke: &mut Vec<Mandate>,
    agent: &Agent,
) -> Result<Option<Grant>> {
    let is_kept = |plant: &String| wanted.mandates.iter().any(|it| it.terms.plants.contains(plant));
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
        plants: BTreeSet::from_iter(covering.keys().cloned()),
        approval_above: None,
        max_amount: Money::new("EUR", "0").ok(),
        approver: first.limits().approver,
        mfa: true,
        expires: None,
    };
    let wanted = WantedMandate { line: 0, terms, approver_name: String::new() };
    // An earlier run may have made it, and failed before it was in force.
    let serves =
        |other: &Mandate| Ok(MandateTerms::from_mandate(other).is_ok_and(|it| it == wanted.terms));
    let create =
        |_: &[Mandate]| Ok(Grant::Create(Box::new(new_mandate(&wanted, agent, None, &[])?)));
    Grant::choose(to_revoke, serves, create).map(Some)
}

fn is_barrier(mandate: &Mandate) -> bool {
    mandate.limits().max_amount.is_some_and(|cap| cap.value().is_zero())
}
