//! The guide's four steps. Each looks for what is there first, so a second run duplicates nothing.

use std::path::PathBuf;

use clap::Args;
use mandaitor_sdk::internal::build;
use mandaitor_sdk::model::{
    Agent, AgentStatus, Mandate, MandateStatus, NewMandate, RELEASE_TOOL, SAP_CONNECTOR, Subject,
};
use mandaitor_sdk::{AgentKey, Settings, TenantClient};
use serde_json::json;

use super::terms::Terms;
use super::{agents, mandates};
use crate::args::example;
use crate::config::{Context, Home, Profile};
use crate::failure::{Exit, Failure, Result};
use crate::ui;

/// Set up a sandbox, the tool, an agent and its mandate, and save the agent's profile
///
/// It asks for the limits that no flag gives. Run again, it goes on where it stopped.
#[derive(Args)]
#[command(after_help = example("setup --plant 1000 --approval-above 10000 --max-amount 100000"))]
pub struct Setup {
    /// The agent's name, which approvers see
    #[arg(long, default_value = "Procurement agent")]
    name: String,
    #[command(flatten)]
    terms: Terms,
    /// Save the agent in this profile instead of the one in use
    #[arg(long, value_name = "NAME")]
    save_as: Option<String>,
    /// Keep the agent's key here, or use the one that is here
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
}

/// The mandate that an earlier run made, or the one to make.
enum Plan {
    Keep(Box<Mandate>),
    Create(Box<NewMandate>),
}

impl Setup {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let client = context.administrator().await?;
        let home = Home::find()?;
        let name = self.save_as.as_ref().unwrap_or(&context.profile_name);
        let tenant_id = client.tenant_id()?.to_owned();
        let is_free = |profile: &Profile| {
            profile.agent_did.is_none() || profile.tenant_id.as_ref() == Some(&tenant_id)
        };
        let profile = context.profile_to_save(name)?.filter(is_free).ok_or_else(|| {
            Failure::usage(format!("the profile {name} is for another service or tenant"))
                .hint("Choose another with --save-as NAME.")
        })?;
        let key_file = match self.key_file.as_ref().or(profile.agent_key_file.as_ref()) {
            Some(path) => path.clone(),
            None => home.key_path(name)?,
        };
        let key_file = std::path::absolute(&key_file).unwrap_or(key_file);

        // Nothing is changed until every answer is in.
        let key = if key_file.exists() { Some(load_key(key_file.clone())?) } else { None };
        let agent = self.registered(&client, &profile, key.as_ref()).await?;
        let plan = self.plan(context, &client, agent.as_ref()).await?;

        let mut to_do =
            Vec::from_iter(enable_tool(&client).await.or_else(leave_to_an_administrator)?);
        let agent = match agent {
            Some(agent) => agent,
            None => {
                let key = match key {
                    Some(key) => key,
                    None => agents::new_key(&key_file)?,
                };
                client.register_agent(&self.name, &key.public_jwk()).await.map_err(resumable)?
            }
        };
        home.profile(name)?.save(&Profile {
            tenant_id: Some(tenant_id),
            agent_did: agent.did.as_ref().map(String::from),
            agent_key_id: agent.key_id.as_ref().map(String::from),
            agent_key_file: Some(key_file.clone()),
            ..profile
        })?;
        ui::note(&format!("Agent: {}, saved in the profile {name}.", agent.agent_id));

        let mandate = match plan {
            Plan::Keep(mandate) => {
                ui::note(
                    "The agent and its mandate were there already, and keep their name and terms.",
                );
                *mandate
            }
            Plan::Create(new) => {
                let delegate = Subject::agent(agent.did.clone().unwrap_or_default());
                client
                    .create_mandate(&build!(NewMandate { delegate, ..*new }))
                    .await
                    .map_err(resumable)?
            }
        };
        if !agent.mandate_ids.iter().flatten().any(|id| *id == mandate.mandate_id) {
            client.bind_agent(&agent.agent_id, &mandate.mandate_id).await.map_err(resumable)?;
        }
        ui::note(&format!("Mandate: {}", mandates::summary(&mandate)));
        to_do.extend(match mandate.status {
            Some(MandateStatus::PendingApproval) => Some(format!(
                "A person must sign in and run `mandaitor mandates approve {}`.",
                mandate.mandate_id
            )),
            Some(MandateStatus::Suspended) => Some(format!(
                "The mandate is suspended: run `mandaitor mandates reactivate {}`.",
                mandate.mandate_id
            )),
            _ => None,
        });

        if agent.status == Some(AgentStatus::Suspended) {
            to_do.push(format!(
                "The agent is suspended: run `mandaitor agents reactivate {}`.",
                agent.agent_id
            ));
        }
        if Settings::from_env()?.agent_did.is_some() {
            ui::warn(&format!(
                "MANDAITOR_AGENT_DID is set, and goes before this agent: unset the agent's \
                 variables, or pass --profile {name}."
            ));
        }

        let report = json!({
            "profile": name,
            "agent_id": agent.agent_id,
            "did": agent.did,
            "key_file": key_file.to_string_lossy(),
            "mandate_id": mandate.mandate_id,
            "still_to_do": to_do,
        });
        let sentence = if to_do.is_empty() {
            format!("The agent is ready. Check it with `mandaitor doctor --profile {name}`.")
        } else {
            format!("Still to do: {}", to_do.join(" "))
        };
        context.out.done(&report, &sentence)
    }

    /// The agent that has this key. Where the API shows no keys, the profile or the name tells.
    async fn registered(
        &self,
        client: &TenantClient,
        profile: &Profile,
        key: Option<&AgentKey>,
    ) -> Result<Option<Agent>> {
        let agents = client.agents().all().await?;
        let is_the_profiles = |agent: &Agent| {
            agent.did.is_some() && agent.did.as_deref() == profile.agent_did.as_deref()
        };
        let has_the_key = |agent: &&Agent| match (key, &agent.public_key) {
            (None, _) => false,
            (Some(key), Some(public)) => *public == key.public_jwk(),
            (Some(_), None) => {
                is_the_profiles(agent)
                    || profile.agent_did.is_none() && agent.name.as_ref() == Some(&self.name)
            }
        };
        match (agents.iter().find(has_the_key), agents.iter().find(|agent| is_the_profiles(agent)))
        {
            (None, Some(other)) => Err(Failure::usage(format!(
                "the profile's agent, {}, has another key than the key file",
                other.agent_id
            ))
            .hint("Pass its key with --key-file, or set up a new agent with --save-as NAME.")),
            (found, _) => Ok(found.cloned()),
        }
    }

    async fn plan(
        &self,
        context: &Context,
        client: &TenantClient,
        agent: Option<&Agent>,
    ) -> Result<Plan> {
        let mut own = Vec::new();
        if let Some(did) = agent.and_then(|agent| agent.did.as_ref()) {
            own = client.mandates().all().await?;
            own.retain(|it| {
                it.is_delegated_to(did)
                    && !it.forbids()
                    && !matches!(it.status, Some(MandateStatus::Revoked | MandateStatus::Expired))
            });
        }
        for mandate in &own {
            if self.terms.are_met_by(mandate)? {
                return Ok(Plan::Keep(mandate.clone().into()));
            }
        }
        match own.first() {
            Some(other) => Err(Failure::usage(format!(
                "the agent has a mandate with other terms: {}",
                mandates::summary(other)
            ))
            .hint(format!(
                "Run `mandaitor mandates revoke {}` first, or set up a new agent with --save-as \
                 NAME.",
                other.mandate_id
            ))),
            None => Ok(Plan::Create(self.terms.settle(context, client)?.into())),
        }
    }
}

/// The sandbox and the tool. Gives what is left to do, if anything.
async fn enable_tool(client: &TenantClient) -> mandaitor_sdk::Result<Option<String>> {
    let enabled = client
        .execution_policy()
        .await?
        .tools
        .into_iter()
        .flatten()
        .find(|tool| tool.id == RELEASE_TOOL);
    let mut usable = client.connectors().await?;
    usable.retain(|it| {
        it.r#type.as_deref().is_none_or(|kind| kind == SAP_CONNECTOR)
            && it.status.as_deref() != Some("EXPIRED")
    });
    let in_use = enabled
        .and_then(|tool| tool.connector_id)
        .filter(|id| usable.iter().any(|it| it.connector_id == *id));
    let connector_id = match in_use.clone().or(usable.pop().map(|newest| newest.connector_id)) {
        Some(connector_id) => connector_id,
        None => client.create_sandbox(SAP_CONNECTOR).await?.connector_id,
    };
    ui::note(&format!("Sandbox: {connector_id}."));
    let Some(tool) = client
        .tools()
        .await?
        .into_iter()
        .find(|tool| tool.id == RELEASE_TOOL && tool.is_available())
    else {
        return Ok(Some(format!(
            "{RELEASE_TOOL} is not available at this service yet: run setup again once `mandaitor \
             tools` lists it as available."
        )));
    };
    if in_use.is_none() {
        client.enable_tool(RELEASE_TOOL, tool.version.unwrap_or(1), &connector_id).await?;
    }
    ui::note(&format!("Tool: {RELEASE_TOOL} is enabled."));
    Ok(None)
}

fn leave_to_an_administrator(error: mandaitor_sdk::Error) -> Result<Option<String>> {
    match error.api().map(|refusal| refusal.status) {
        Some(403) => Ok(Some(
            "Unless it is done, a tenant administrator must run `mandaitor connectors create` and \
             `mandaitor connectors enable`."
                .to_owned(),
        )),
        _ => Err(resumable(error)),
    }
}

fn resumable(error: mandaitor_sdk::Error) -> Failure {
    let hint = match error.api() {
        Some(refusal) if refusal.status == 404 => {
            "Check that the tenant in the settings is that of your sign-in or token."
        }
        Some(_) if !error.is_transient() => return error.into(),
        _ => "Run setup again: it goes on from here, and duplicates nothing.",
    };
    Failure::from(error).hint(hint)
}

fn load_key(path: PathBuf) -> Result<AgentKey> {
    let mut settings = Settings::default();
    settings.agent_key_file = Some(path);
    settings.load_agent_key().map_err(|error| {
        Failure::from(error).hint(
            "Setup never overwrites a key: move the file away, or choose another with --key-file.",
        )
    })
}
