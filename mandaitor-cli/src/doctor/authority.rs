//! Whether the tenant lets the agent act: the tool, the agent's registration, and its mandates.

use jiff::Timestamp;
use mandaitor_sdk::model::{
    Agent, AgentStatus, ConnectorId, Mandate, MandateFlaw, MandateStatus, RELEASE_ACTION,
    RELEASE_TOOL, Tool,
};
use mandaitor_sdk::{AgentClient, AgentKey, TenantClient};

use super::report::{Report, Status};
use crate::config::Context;

impl Report {
    pub async fn tool(&mut self, tools: Option<Vec<Tool>>, reader: Option<&TenantClient>) {
        let Some(tools) = tools else {
            return self.say("tool", Status::Skipped, "the list of tools cannot be read");
        };
        if !tools.iter().any(|tool| tool.id == RELEASE_TOOL && tool.is_available()) {
            return self.say(
                "tool",
                Status::Problem,
                &format!(
                    "{RELEASE_TOOL} is unavailable at this service, so every request is refused"
                ),
            );
        }
        let (policy, connectors) = match reader {
            Some(reader) => (
                reader.execution_policy().await.ok(),
                reader.connectors().await.unwrap_or_default(),
            ),
            None => Default::default(),
        };
        let enabled = policy
            .map(|policy| policy.tools.into_iter().flatten().find(|tool| tool.id == RELEASE_TOOL));
        let has_expired = |id: &Option<ConnectorId>| {
            connectors.iter().any(|it| {
                Some(&it.connector_id) == id.as_ref() && it.status.as_deref() == Some("EXPIRED")
            })
        };
        let (status, state) = match enabled {
            None => (Status::Ok, "is available; only a person can read whether it is enabled"),
            Some(None) => (Status::Problem, "is not enabled: run `mandaitor connectors enable`"),
            Some(Some(tool)) if has_expired(&tool.connector_id) => {
                (Status::Problem, "runs on a sandbox that has expired: run `mandaitor setup` again")
            }
            Some(Some(_)) => (Status::Ok, "is available and enabled"),
        };
        self.say("tool", status, &format!("{RELEASE_TOOL} {state}"));
    }

    pub async fn authority(
        &mut self,
        context: &Context,
        agent: &AgentClient,
        key: &AgentKey,
        reader: &TenantClient,
    ) {
        let (agents, mut mandates) =
            match (reader.agents().all().await, reader.mandates().all().await) {
                (Ok(agents), Ok(mandates)) => (agents, mandates),
                (Err(error), _) | (_, Err(error)) => {
                    return self.say(
                        "mandates",
                        Status::Skipped,
                        &format!("they cannot be read: {error}"),
                    );
                }
            };
        let Some(registered) = agents.into_iter().find(|it| it.did.as_deref() == Some(agent.did()))
        else {
            return self.say(
                "agent",
                Status::Problem,
                &format!("{} is not registered in this tenant", agent.did()),
            );
        };
        let (status, message) = match &registered {
            Agent { status: Some(AgentStatus::Suspended), agent_id, .. } => (
                Status::Problem,
                format!("it is suspended: run `mandaitor agents reactivate {agent_id}`"),
            ),
            Agent { key_id: Some(active), .. }
                if Some(active.as_str()) != context.settings.agent_key_id.as_deref() =>
            {
                (Status::Problem, format!("its active key is {active}, not the one that is set"))
            }
            Agent { public_key: Some(active), .. } if *active != key.public_jwk() => {
                (Status::Problem, "it is registered with another key".to_owned())
            }
            Agent { agent_id, .. } => (Status::Ok, format!("{agent_id} is active")),
        };
        self.say("agent", status, &message);
        mandates.retain(|mandate| mandate.is_delegated_to(agent.did()));
        self.mandates(&registered, &mandates);
    }

    /// A flaw is a problem if no other mandate serves, or if it stops requests that another would
    /// allow.
    fn mandates(&mut self, agent: &Agent, mandates: &[Mandate]) {
        let is_bound = |mandate: &Mandate| {
            agent.mandate_ids.as_ref().is_none_or(|ids| ids.contains(&mandate.mandate_id))
        };
        let flaws = |mandate: &Mandate| mandate.flaws(RELEASE_ACTION, Timestamp::now());
        let one_serves =
            mandates.iter().any(|mandate| is_bound(mandate) && flaws(mandate).is_empty());
        let unless_one_serves = if one_serves { Status::Warning } else { Status::Problem };
        if mandates.is_empty() {
            self.say(
                "mandates",
                Status::Problem,
                "no mandate is delegated to this agent: run `mandaitor mandates create`",
            );
        }
        for mandate in mandates
            .iter()
            .filter(|mandate| !one_serves || mandate.status != Some(MandateStatus::Revoked))
        {
            let id = &mandate.mandate_id;
            let flaws = flaws(mandate);
            let harms = |flaw: &MandateFlaw| {
                matches!(
                    flaw,
                    MandateFlaw::UnsupportedConstraint(_) | MandateFlaw::ApproverCannotSignIn(_)
                )
            };
            let status = if !flaws.is_empty() && flaws.iter().all(harms) {
                Status::Problem
            } else {
                unless_one_serves
            };
            for flaw in &flaws {
                let remedy = match flaw {
                    MandateFlaw::NotActive(MandateStatus::PendingApproval) => {
                        format!(": a person must run `mandaitor mandates approve {id}`")
                    }
                    _ => String::new(),
                };
                self.say("mandates", status, &format!("{id}: {flaw}{remedy}"));
            }
            if !is_bound(mandate) {
                self.say(
                    "mandates",
                    unless_one_serves,
                    &format!(
                        "{id}: the agent is not bound to it: run `mandaitor agents bind {} {id}`",
                        agent.agent_id
                    ),
                );
            } else if flaws.is_empty() {
                self.say(
                    "mandates",
                    Status::Ok,
                    &format!("{id} covers {}", mandate.resources().join(", ")),
                );
            }
        }
    }
}
