//! Whether the tenant lets the agent act: the agent's registration, and its mandates.

use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::model::{
    Agent, AgentStatus, Mandate, MandateFlaw, MandateStatus, RELEASE_ACTION,
};
use mandaitor_sdk::{AgentKey, TenantClient};

use super::report::{Report, Status};
use crate::admin::mandates::{marks, overlap, view};
use crate::values::time_between;

/// Long enough to find a person who approves the replacement.
const MANDATE_NOTICE: SignedDuration = SignedDuration::from_hours(14 * 24);

/// The agent whose settings this program has.
pub struct OwnAgent<'a> {
    pub did: &'a str,
    pub key: &'a AgentKey,
    pub key_id: Option<&'a str>,
}

impl Report {
    /// Checks the own agent, and every other one if there is no own or the report is strict. Gives the
    /// mandates that it looked at.
    pub async fn authority(
        &mut self,
        own: Option<OwnAgent<'_>>,
        reader: &TenantClient,
    ) -> Option<Vec<Mandate>> {
        let agents = reader.agents().all().await;
        if let Err(error) = &agents {
            self.say("agent", Status::of_unread(error), &format!("it is not known: {error}"));
        }
        let registered = match (&own, &agents) {
            (Some(own), Ok(agents)) => self.own_agent(own, agents),
            _ => None,
        };
        let mut mandates = match reader.mandates().all().await {
            Ok(mandates) => mandates,
            Err(error) => {
                let message = format!("they are not known: {error}");
                self.say("mandates", Status::of_unread(&error), &message);
                return None;
            }
        };
        let mut others = agents.unwrap_or_default();
        if let Some(own) = own {
            let is_own = |it: &Mandate| it.is_delegated_to(own.did) || it.delegate.is_none();
            self.mandates(
                registered.as_ref(),
                mandates.iter().filter(|it| is_own(it)).cloned().collect(),
            );
            if !self.is_strict {
                mandates.retain(is_own);
                return Some(mandates);
            }
            others.retain(|agent| agent.did.as_deref() != Some(own.did));
        }
        self.every_agent(&others, &mandates);
        Some(mandates)
    }

    fn every_agent(&mut self, agents: &[Agent], mandates: &[Mandate]) {
        for agent in agents {
            let id = &agent.agent_id;
            let name = format!("{} ({id})", agent.name.as_deref().unwrap_or("an unnamed agent"));
            let Some(did) = &agent.did else {
                self.say("agent", Status::Skipped, &format!("the DID of {name} cannot be read"));
                continue;
            };
            let own = Vec::from_iter(mandates.iter().filter(|it| it.is_delegated_to(did)).cloned());
            let has_none = own.iter().all(|it| it.status == Some(MandateStatus::Revoked));
            // The API cannot delete an agent, so this is how one is retired.
            if own.iter().all(view::has_ended) && agent.status == Some(AgentStatus::Suspended) {
                self.say("agent", Status::Ok, &format!("{name} is suspended, and has no mandate"));
                continue;
            }
            match agent.status {
                Some(AgentStatus::Active) if has_none => {
                    let message = format!(
                        "{name} has no mandate: give it one, or retire it with `mandaitor agents suspend {id}`"
                    );
                    self.say("agent", Status::Warning, &message);
                    continue;
                }
                Some(AgentStatus::Active) => {
                    self.say("agent", Status::Ok, &format!("{name} is active"))
                }
                Some(AgentStatus::Suspended) => {
                    self.say("agent", Status::Warning, &format!("{name} is suspended"))
                }
                _ => self.say(
                    "agent",
                    Status::Skipped,
                    &format!("the status of {name} is not known"),
                ),
            }
            self.mandates(Some(agent), own);
        }
    }

    fn own_agent(&mut self, own: &OwnAgent<'_>, agents: &[Agent]) -> Option<Agent> {
        let OwnAgent { did, key, key_id } = *own;
        let registered = agents.iter().find(|agent| agent.did.as_deref() == Some(did));
        let (status, message) = match registered {
            None if agents.iter().any(|agent| agent.did.is_none()) => (
                Status::Skipped,
                "it is not known which agent this is, because their DIDs cannot be read".to_owned(),
            ),
            None => (Status::Problem, format!("{did} is not registered in this tenant")),
            Some(Agent { status: Some(AgentStatus::Suspended), agent_id, .. }) => (
                Status::Problem,
                format!("it is suspended: run `mandaitor agents reactivate {agent_id}`"),
            ),
            Some(Agent { key_id: Some(active), .. }) if Some(active.as_str()) != key_id => {
                (Status::Problem, format!("its active key is {active}, not the one that is set"))
            }
            Some(Agent { public_key: Some(active), .. }) if *active != key.public_jwk() => {
                (Status::Problem, "it is registered with another key".to_owned())
            }
            Some(Agent { status: Some(AgentStatus::Active), agent_id, .. }) => {
                (Status::Ok, format!("{agent_id} is active"))
            }
            Some(Agent { agent_id, .. }) => {
                (Status::Skipped, format!("the status of {agent_id} is not known"))
            }
        };
        self.say("agent", status, &message);
        registered.cloned()
    }

    /// `mandates` are those of one agent.
    fn mandates(&mut self, agent: Option<&Agent>, mut mandates: Vec<Mandate>) {
        if mandates.is_empty() {
            let message = "no mandate is delegated to this agent: run `mandaitor mandates create`";
            return self.say("mandates", Status::Problem, message);
        }
        mandates.retain(|mandate| mandate.status != Some(MandateStatus::Revoked));
        if mandates.is_empty() {
            let message = "every mandate of this agent is revoked: run `mandaitor setup`, with --new-key after a leak";
            return self.say("mandates", Status::Problem, message);
        }
        let now = self.now;
        let one_may_serve = mandates.iter().any(|mandate| {
            is_bound(agent, mandate) != Some(false) && mandate.flaws(RELEASE_ACTION, now).is_empty()
        });
        if one_may_serve {
            mandates.retain(|mandate| !view::has_ended(mandate));
        }
        for (position, mandate) in mandates.iter().enumerate() {
            self.mandate(agent, mandate, one_may_serve);
            for warning in
                mandates[..position].iter().filter_map(|it| overlap::warning(it, mandate))
            {
                self.say("mandates", Status::Warning, &warning);
            }
        }
    }

    /// A flaw is a problem if no other mandate serves, or if it stops requests that another would
    /// allow.
    fn mandate(&mut self, agent: Option<&Agent>, mandate: &Mandate, one_may_serve: bool) {
        let id = &mandate.mandate_id;
        if mandate.delegate.is_none() {
            return self.say(
                "mandates",
                Status::Skipped,
                &format!("{id}: it is not known whose it is"),
            );
        }
        let unless_one_serves = if one_may_serve { Status::Warning } else { Status::Problem };
        let flaws = mandate.flaws(RELEASE_ACTION, self.now);
        let harms = |flaw: &MandateFlaw| {
            matches!(
                flaw,
                MandateFlaw::UnsupportedConstraint(_) | MandateFlaw::ApproverCannotSignIn(_)
            )
        };
        let status = if flaws.iter().all(harms) { Status::Problem } else { unless_one_serves };
        for flaw in &flaws {
            let remedy = match flaw {
                MandateFlaw::NotActive(MandateStatus::PendingApproval) => {
                    format!(": a person must run `mandaitor mandates approve {id}`")
                }
                MandateFlaw::Expired(_) => format!(": {}", how_to_renew(mandate)),
                _ => String::new(),
            };
            self.say("mandates", status, &format!("{id}: {flaw}{remedy}"));
        }
        let mut not_known = mandate.not_known();
        match (agent, is_bound(agent, mandate)) {
            (Some(agent), Some(false)) => {
                let message = format!(
                    "{id}: the agent is not bound to it: run `mandaitor agents bind {} {id}`",
                    agent.agent_id
                );
                return self.say("mandates", unless_one_serves, &message);
            }
            (_, None) => not_known.push("whether the agent is bound to it"),
            _ => {}
        }
        if !flaws.is_empty() {
            return;
        }
        if not_known.is_empty() {
            self.say("mandates", Status::Ok, &view::summary(mandate));
        } else {
            let message =
                format!("{id}: no flaw was found, but this is not known: {}", not_known.join("; "));
            self.say("mandates", Status::Skipped, &message);
        }
        if let Some(end) =
            mandate.limits().expires_at.filter(|end| end.duration_since(self.now) < MANDATE_NOTICE)
        {
            self.say(
                "mandates",
                Status::Warning,
                &format!("{id} {}: {}", expires_in(self.now, end), how_to_renew(mandate)),
            );
        }
    }
}

fn how_to_renew(mandate: &Mandate) -> String {
    match marks::from_file(mandate) {
        Some(_) => {
            "give it a later date in the tenant's file, and run `mandaitor tenant apply FILE`"
                .to_owned()
        }
        None => format!("run `mandaitor mandates replace {} --expires 90d`", mandate.mandate_id),
    }
}

pub fn expires_in(now: Timestamp, end: Timestamp) -> String {
    format!("expires in {}, at {end:.0}", time_between(now, end))
}

fn is_bound(agent: Option<&Agent>, mandate: &Mandate) -> Option<bool> {
    Some(agent?.mandate_ids.as_ref()?.contains(&mandate.mandate_id))
}
