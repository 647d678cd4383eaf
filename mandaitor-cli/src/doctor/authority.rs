//! Whether the tenant lets the agent act: the agent's registration, and its mandates.

use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::model::{
    Agent, AgentStatus, Mandate, MandateFlaw, MandateStatus, RELEASE_ACTION,
};
use mandaitor_sdk::{AgentKey, TenantClient};

use super::report::{CheckStatus, DoctorReport};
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

impl DoctorReport {
    /// Checks the own agent, and every other one if there is no own or the report is strict. Gives the
    /// mandates that it looked at.
    pub async fn check_authority(
        &mut self,
        own: Option<OwnAgent<'_>>,
        reader: &TenantClient,
    ) -> Option<Vec<Mandate>> {
        let agents = reader.agents().all().await;
        if let Err(error) = &agents {
            self.add(
                "agent",
                CheckStatus::from_read_error(error),
                &format!("it is not known: {error}"),
            );
        }
        let registered = match (&own, &agents) {
            (Some(own), Ok(agents)) => self.check_own_agent(own, agents),
            _ => None,
        };
        let mut mandates = match reader.mandates().all().await {
            Ok(mandates) => mandates,
            Err(error) => {
                let message = format!("they are not known: {error}");
                self.add("mandates", CheckStatus::from_read_error(&error), &message);
                return None;
            }
        };
        let mut others = agents.unwrap_or_default();
        if let Some(own) = own {
            let is_own = |it: &Mandate| it.is_delegated_to(own.did) || it.delegate.is_none();
            self.check_mandates(
                registered.as_ref(),
                mandates.iter().filter(|it| is_own(it)).cloned().collect(),
            );
            if !self.is_strict {
                mandates.retain(is_own);
                return Some(mandates);
            }
            others.retain(|agent| agent.did.as_deref() != Some(own.did));
        }
        self.check_every_agent(&others, &mandates);
        Some(mandates)
    }

    fn check_every_agent(&mut self, agents: &[Agent], mandates: &[Mandate]) {
        for agent in agents {
            let id = &agent.agent_id;
            let name = format!("{} ({id})", agent.name.as_deref().unwrap_or("an unnamed agent"));
            let Some(did) = &agent.did else {
                self.add(
                    "agent",
                    CheckStatus::Skipped,
                    &format!("the DID of {name} cannot be read"),
                );
                continue;
            };
            let own = Vec::from_iter(mandates.iter().filter(|it| it.is_delegated_to(did)).cloned());
            let has_none = own.iter().all(|it| it.status == Some(MandateStatus::Revoked));
            // The API cannot delete an agent, so this is how one is retired.
            if own.iter().all(view::has_ended) && agent.status == Some(AgentStatus::Suspended) {
                self.add(
                    "agent",
                    CheckStatus::Ok,
                    &format!("{name} is suspended, and has no mandate"),
                );
                continue;
            }
            match agent.status {
                Some(AgentStatus::Active) if has_none => {
                    let message = format!(
                        "{name} has no mandate: give it one, or retire it with `mandaitor agents suspend {id}`"
                    );
                    self.add("agent", CheckStatus::Warning, &message);
                    continue;
                }
                Some(AgentStatus::Active) => {
                    self.add("agent", CheckStatus::Ok, &format!("{name} is active"))
                }
                Some(AgentStatus::Suspended) => {
                    self.add("agent", CheckStatus::Warning, &format!("{name} is suspended"))
                }
                _ => self.add(
                    "agent",
                    CheckStatus::Skipped,
                    &format!("the status of {name} is not known"),
                ),
            }
            self.check_mandates(Some(agent), own);
        }
    }

    fn check_own_agent(&mut self, own: &OwnAgent<'_>, agents: &[Agent]) -> Option<Agent> {
        let OwnAgent { did, key, key_id } = *own;
        let registered = agents.iter().find(|agent| agent.did.as_deref() == Some(did));
        let (status, message) = match registered {
            None if agents.iter().any(|agent| agent.did.is_none()) => (
                CheckStatus::Skipped,
                "it is not known which agent this is, because their DIDs cannot be read".to_owned(),
            ),
            None => (CheckStatus::Problem, format!("{did} is not registered in this tenant")),
            Some(Agent { status: Some(AgentStatus::Suspended), agent_id, .. }) => (
                CheckStatus::Problem,
                format!("it is suspended: run `mandaitor agents reactivate {agent_id}`"),
            ),
            Some(Agent { key_id: Some(active), .. }) if Some(active.as_str()) != key_id => (
                CheckStatus::Problem,
                format!("its active key is {active}, not the one that is set"),
            ),
            Some(Agent { public_key: Some(active), .. }) if *active != key.public_jwk() => {
                (CheckStatus::Problem, "it is registered with another key".to_owned())
            }
            Some(Agent { status: Some(AgentStatus::Active), agent_id, .. }) => {
                (CheckStatus::Ok, format!("{agent_id} is active"))
            }
            Some(Agent { agent_id, .. }) => {
                (CheckStatus::Skipped, format!("the status of {agent_id} is not known"))
            }
        };
        self.add("agent", status, &message);
        registered.cloned()
    }

    /// `mandates` are those of one agent.
    fn check_mandates(&mut self, agent: Option<&Agent>, mut mandates: Vec<Mandate>) {
        if mandates.is_empty() {
            let message = "no mandate is delegated to this agent: run `mandaitor mandates create`";
            return self.add("mandates", CheckStatus::Problem, message);
        }
        mandates.retain(|mandate| mandate.status != Some(MandateStatus::Revoked));
        if mandates.is_empty() {
            let message = "every mandate of this agent is revoked: run `mandaitor setup`, with --new-key after a leak";
            return self.add("mandates", CheckStatus::Problem, message);
        }
        let now = self.now;
        let has_usable_mandate = mandates.iter().any(|mandate| {
            is_bound(agent, mandate) != Some(false) && mandate.flaws(RELEASE_ACTION, now).is_empty()
        });
        if has_usable_mandate {
            mandates.retain(|mandate| !view::has_ended(mandate));
        }
        for (position, mandate) in mandates.iter().enumerate() {
            self.check_mandate(agent, mandate, has_usable_mandate);
            for warning in
                mandates[..position].iter().filter_map(|it| overlap::warning(it, mandate))
            {
                self.add("mandates", CheckStatus::Warning, &warning);
            }
        }
    }

    /// A flaw is a problem if no other mandate serves, or if it stops requests that another would
    /// allow.
    fn check_mandate(
        &mut self,
        agent: Option<&Agent>,
        mandate: &Mandate,
        has_usable_mandate: bool,
    ) {
        let id = &mandate.mandate_id;
        if mandate.delegate.is_none() {
            return self.add(
                "mandates",
                CheckStatus::Skipped,
                &format!("{id}: it is not known whose it is"),
            );
        }
        let unless_one_serves =
            if has_usable_mandate { CheckStatus::Warning } else { CheckStatus::Problem };
        let flaws = mandate.flaws(RELEASE_ACTION, self.now);
        let harms = |flaw: &MandateFlaw| {
            matches!(
                flaw,
                MandateFlaw::UnsupportedConstraint(_) | MandateFlaw::ApproverCannotSignIn(_)
            )
        };
        let status = if flaws.iter().all(harms) { CheckStatus::Problem } else { unless_one_serves };
        for flaw in &flaws {
            let remedy = match flaw {
                MandateFlaw::NotActive(MandateStatus::PendingApproval) => {
                    format!(": a person must run `mandaitor mandates approve {id}`")
                }
                MandateFlaw::Expired(_) => format!(": {}", how_to_renew(mandate)),
                _ => String::new(),
            };
            self.add("mandates", status, &format!("{id}: {flaw}{remedy}"));
        }
        let mut not_known = mandate.not_known();
        match (agent, is_bound(agent, mandate)) {
            (Some(agent), Some(false)) => {
                let message = format!(
                    "{id}: the agent is not bound to it: run `mandaitor agents bind {} {id}`",
                    agent.agent_id
                );
                return self.add("mandates", unless_one_serves, &message);
            }
            (_, None) => not_known.push("whether the agent is bound to it"),
            _ => {}
        }
        if !flaws.is_empty() {
            return;
        }
        if not_known.is_empty() {
            self.add("mandates", CheckStatus::Ok, &view::summary(mandate));
        } else {
            let message =
                format!("{id}: no flaw was found, but this is not known: {}", not_known.join("; "));
            self.add("mandates", CheckStatus::Skipped, &message);
        }
        if let Some(end) =
            mandate.limits().expires_at.filter(|end| end.duration_since(self.now) < MANDATE_NOTICE)
        {
            self.add(
                "mandates",
                CheckStatus::Warning,
                &format!("{id} {}: {}", expires_in(self.now, end), how_to_renew(mandate)),
            );
        }
    }
}

fn how_to_renew(mandate: &Mandate) -> String {
    match marks::tenant_file_mark(mandate) {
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
