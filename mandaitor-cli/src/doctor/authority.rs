//! Checks that the tenant lets an agent act: the agent is registered and active, and has a usable
//! mandate.

use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::model::{
    Agent, AgentStatus, Mandate, MandateFlaw, MandateStatus, RELEASE_ACTION,
};
use mandaitor_sdk::{AgentKey, TenantClient};

use super::report::{CheckStatus, DoctorReport};
use crate::admin::mandates::{marks, overlap, view};
use crate::values::time_between;

/// How long before its expiry a mandate causes a warning. It leaves time to find a person who
/// approves the replacement.
const MANDATE_NOTICE: SignedDuration = SignedDuration::from_hours(14 * 24);

/// The agent that this program's settings are for.
pub struct OwnAgent<'a> {
    pub did: &'a str,
    pub key: &'a AgentKey,
    pub key_id: Option<&'a str>,
}

impl DoctorReport {
    /// Checks the `own` agent. If there is none, or with `--strict`, checks the tenant's other
    /// agents too.
    ///
    /// Returns the mandates of the `own` agent if only that one was checked, and otherwise all of
    /// them. Returns `None` if the mandates could not be read.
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
            // A mandate whose delegate cannot be read may be this agent's.
            let is_own =
                |mandate: &Mandate| mandate.is_delegated_to(own.did) || mandate.delegate.is_none();
            let own_mandates = mandates.iter().filter(|mandate| is_own(mandate)).cloned().collect();
            self.check_mandates(registered.as_ref(), own_mandates);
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
            let own: Vec<_> =
                mandates.iter().filter(|mandate| mandate.is_delegated_to(did)).cloned().collect();
            let are_all_revoked =
                own.iter().all(|mandate| mandate.status == Some(MandateStatus::Revoked));
            // The API cannot delete an agent. A suspended agent with no mandate is therefore a
            // retired one, and needs no warning.
            if own.iter().all(view::has_ended) && agent.status == Some(AgentStatus::Suspended) {
                self.add(
                    "agent",
                    CheckStatus::Ok,
                    &format!("{name} is suspended, and has no mandate"),
                );
                continue;
            }
            match agent.status {
                Some(AgentStatus::Active) if are_all_revoked => {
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

    /// Checks that the agent is registered, active and has the configured key. Returns its
    /// registration.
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

    /// Checks the mandates of one agent. `agent` is `None` if its registration was not found.
    fn check_mandates(&mut self, agent: Option<&Agent>, mut mandates: Vec<Mandate>) {
        if mandates.is_empty() {
            let message = "no mandate is delegated to this agent: run `mandaitor mandates create`";
            self.add("mandates", CheckStatus::Problem, message);
            return;
        }
        mandates.retain(|mandate| mandate.status != Some(MandateStatus::Revoked));
        if mandates.is_empty() {
            let message = "every mandate of this agent is revoked: run `mandaitor setup`, with --new-key after a leak";
            self.add("mandates", CheckStatus::Problem, message);
            return;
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
                mandates[..position].iter().filter_map(|earlier| overlap::warning(earlier, mandate))
            {
                self.add("mandates", CheckStatus::Warning, &warning);
            }
        }
    }

    /// Checks one mandate. Its flaws are problems, or only warnings if the agent has another usable
    /// mandate. They stay problems if each is an unsupported constraint or an approver who cannot
    /// sign in, because those also block requests that the other mandate would allow.
    fn check_mandate(
        &mut self,
        agent: Option<&Agent>,
        mandate: &Mandate,
        has_usable_mandate: bool,
    ) {
        let id = &mandate.mandate_id;
        if mandate.delegate.is_none() {
            self.add(
                "mandates",
                CheckStatus::Skipped,
                &format!("{id}: it is not known whose it is"),
            );
            return;
        }
        let usual_status =
            if has_usable_mandate { CheckStatus::Warning } else { CheckStatus::Problem };
        let flaws = mandate.flaws(RELEASE_ACTION, self.now);
        let blocks_other_mandates = |flaw: &MandateFlaw| {
            matches!(
                flaw,
                MandateFlaw::UnsupportedConstraint(_) | MandateFlaw::ApproverCannotSignIn(_)
            )
        };
        let status = if flaws.iter().all(blocks_other_mandates) {
            CheckStatus::Problem
        } else {
            usual_status
        };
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
                self.add("mandates", usual_status, &message);
                return;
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

/// Describes an expiry by the time that is left, and by its date.
pub fn expires_in(now: Timestamp, end: Timestamp) -> String {
    format!("expires in {}, at {end:.0}", time_between(now, end))
}

/// Returns whether the agent is bound to the mandate, or `None` if that is not known.
fn is_bound(agent: Option<&Agent>, mandate: &Mandate) -> Option<bool> {
    Some(agent?.mandate_ids.as_ref()?.contains(&mandate.mandate_id))
}
