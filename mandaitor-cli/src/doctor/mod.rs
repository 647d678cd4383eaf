//! Finding out why an agent cannot act. Nothing is written, here or at the service.

use std::time::Duration;

use console::style;
use jiff::Timestamp;
use mandaitor_sdk::internal::http_client;
use mandaitor_sdk::model::{
    Agent, AgentStatus, ConnectorId, Mandate, MandateFlaw, MandateStatus, RELEASE_ACTION,
    RELEASE_TOOL, Tool,
};
use mandaitor_sdk::{AgentClient, AgentKey, Journal, TenantClient, reqwest};
use serde::Serialize;

use crate::auth;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result, explain};
use crate::ui::{self, Out};

/// What servers commonly allow for a proof's time.
const TOLERATED_SKEW_SECONDS: i64 = 60;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Warning,
    Problem,
    Skipped,
}

#[derive(Serialize)]
struct Finding<'a> {
    check: &'a str,
    status: Status,
    message: &'a str,
}

/// Prints each finding as it is made, and keeps the exit code of the first problem.
struct Report {
    out: Out,
    exit: Exit,
}

pub async fn run(context: &Context) -> Result<Exit> {
    let mut report = Report { out: context.out, exit: Exit::Done };
    let server_time =
        report.check("reach", reach(context).await, |_| format!("{} answers", context.base_url()));
    if let Some(time) = server_time {
        report.clock(time);
    }
    let key = context
        .agent_builder()
        .and_then(|builder| Ok((builder.build()?, context.settings.load_agent_key()?)));
    let agent = report.check("key", key, |(_, key)| {
        format!("P-256, thumbprint {}", key.public_jwk().thumbprint())
    });
    if agent.is_some() {
        report.check("journal", journal().await, |()| "requests can be recorded".to_owned());
    }
    if server_time.is_none() {
        return Ok(report.exit);
    }

    let reader = reader(context).unwrap_or_default();
    let mut tools = None;
    if let Some((agent, _)) = &agent {
        // The usual hint would send the reader to this very command.
        let session = agent.session().await.map_err(|error| Failure::from(error).without_hint());
        let opened = report.check("session", session, |session| {
            let binding = if session.bound {
                "bound to this client's key (DPoP)"
            } else {
                "a plain bearer token"
            };
            format!(
                "{binding}; mandates: {}",
                session.mandate_ids.as_ref().map_or("not stated".to_owned(), |ids| ids.join(", "))
            )
        });
        if opened.is_some() {
            tools = agent.tools().await.ok();
        }
    }
    report.check("issuer", issuer(context).await, |issuers| format!("{issuers} has a receipt key"));
    if let (None, Some(reader)) = (&tools, &reader) {
        tools = reader.tools().await.ok();
    }
    report.tool(tools, reader.as_ref()).await;
    match (&agent, &reader) {
        (Some((agent, key)), Some(reader)) => report.authority(context, agent, key, reader).await,
        _ => report.say(
            "mandates",
            Status::Skipped,
            "reading them needs an agent, and `mandaitor login` or an API key",
        ),
    }
    Ok(report.exit)
}

impl Report {
    fn say(&mut self, check: &str, status: Status, message: &str) {
        if status == Status::Problem && self.exit == Exit::Done {
            self.exit = Exit::Other;
        }
        if self.out.is_json() {
            return self.out.json(&Finding { check, status, message });
        }
        let label = match status {
            Status::Ok => style("ok     ").green(),
            Status::Warning => style("warning").yellow(),
            Status::Problem => style("PROBLEM").red().bold(),
            Status::Skipped => style("skipped").dim(),
        };
        self.out.lines(&ui::wrap(message, &format!("{label}  {check:8}  "), &" ".repeat(19)));
    }

    fn check<T>(
        &mut self,
        check: &str,
        result: Result<T>,
        describe: impl FnOnce(&T) -> String,
    ) -> Option<T> {
        match &result {
            Ok(found) => self.say(check, Status::Ok, &describe(found)),
            Err(failure) => {
                self.exit = if self.exit == Exit::Done { failure.exit } else { self.exit };
                let hint = failure.hint.as_ref().map(|hint| format!(". {hint}"));
                self.say(
                    check,
                    Status::Problem,
                    &(failure.message.clone() + &hint.unwrap_or_default()),
                );
            }
        }
        result.ok()
    }

    fn clock(&mut self, server_time: Option<Timestamp>) {
        match server_time.map(|time| Timestamp::now().as_second() - time.as_second()) {
            None => self.say("clock", Status::Skipped, "the service sends no Date"),
            Some(off) if off.abs() <= TOLERATED_SKEW_SECONDS => self.say(
                "clock",
                Status::Ok,
                &format!("within {} s of the service's", off.abs().max(1)),
            ),
            Some(off) => {
                let message = format!(
                    "{} s off the service's. This program makes up for that, others may not: set \
                     the clock",
                    off.abs()
                );
                self.say("clock", Status::Warning, &message);
            }
        }
    }

    async fn tool(&mut self, tools: Option<Vec<Tool>>, reader: Option<&TenantClient>) {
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

    async fn authority(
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

/// Any answer will do. Gives the service's time.
async fn reach(context: &Context) -> Result<Option<Timestamp>> {
    let url = context.base_url().join(&["did.json"])?;
    let answer = http_client(&context.connection, &url)?
        .get(url.clone())
        .timeout(Duration::from_secs(10))
        .send()
        .await;
    let unreachable = |error| {
        Failure::new(Exit::Unreachable, "UNREACHABLE", explain(&error))
            .hint("Check the base URL, the network and any proxy")
    };
    let date = answer.map_err(unreachable)?.headers().get(reqwest::header::DATE).cloned();
    Ok(date.and_then(|date| jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(date).ok()))
}

async fn journal() -> Result<()> {
    Ok(Journal::from_env().check().await?)
}

async fn issuer(context: &Context) -> Result<String> {
    let verifier = context.verifier()?;
    for issuer in verifier.issuers() {
        if let Some(problem) = verifier.document(issuer).await?.key_problem() {
            return Err(problem.clone().into());
        }
    }
    Ok(Vec::from_iter(verifier.issuers()).join(", "))
}

/// Renewing a sign-in would write, so the stored token is used as it is.
fn reader(context: &Context) -> Result<Option<TenantClient>> {
    if context.settings.token.is_some() || context.settings.api_key.is_some() {
        return Ok(Some(context.settings.tenant_client()?));
    }
    auth::token_on_disk(context)?.map(|token| context.client_for(&token)).transpose()
}
