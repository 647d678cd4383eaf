//! `mandaitor setup`: provides a sandbox, enables the release tool, registers an agent and gives it
//! a mandate. `tool` does the first two steps.
//!
//! Each step first looks for what exists already, so running the command again duplicates nothing.

mod tool;

use std::path::PathBuf;

use clap::Args;
use mandaitor_sdk::model::{Agent, AgentStatus, Mandate, MandateStatus, Subject};
use mandaitor_sdk::{AgentKey, ErrorKind, Settings, TenantClient};
use serde_json::json;

use super::agents::did_of;
use super::key_choice::KeyChoice;
use super::keys;
use super::mandates::lookup::{delegated_to, newest};
use super::mandates::plan::{Grant, Plan};
use super::mandates::terms::TermFlags;
use super::mandates::view::{has_ended, summary};
use crate::args::example;
use crate::config::{Context, Home, Profile};
use crate::failure::{Exit, Failure, Result};
use crate::{mock, ui};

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
    terms: TermFlags,
    /// Save the agent in this profile instead of the one in use
    #[arg(long, value_name = "NAME")]
    save_as: Option<String>,
    /// Keep the agent's key here, or use the one that is here
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    #[command(flatten)]
    key_choice: KeyChoice,
}

impl Setup {
    pub async fn run(mut self, context: &Context) -> Result<Exit> {
        let client = context.administrator().await?;
        self.terms.now = mock::tenant_time(context, &client).await;
        let home = Home::find()?;
        let name = self.save_as.as_ref().unwrap_or(&context.profile_name);
        let tenant_id = client.tenant_id()?.to_owned();
        let profile = profile_for_tenant(context, name, &tenant_id)?;
        let key_file = match self.key_file.as_ref().or(profile.agent_key_file.as_ref()) {
            Some(path) => path.clone(),
            None => home.key_path(name)?,
        };
        let mut key_file = std::path::absolute(&key_file).unwrap_or(key_file);

        // The agent and its mandates are read, and the user answers every question, before the
        // first change is made.
        let key = if key_file.exists() { Some(load_key(key_file.clone())?) } else { None };
        let agent = self.find_registered_agent(&client, &profile, key.as_ref()).await?;
        let own_mandates = mandates_of(&client, agent.as_ref()).await?;
        let mut grant = self.choose_grant(context, &client, &own_mandates)?;
        let needs_new_key =
            agent.is_some() && self.key_choice.needs_new_key(&client, &own_mandates).await?;

        let mut to_do = Vec::new();
        to_do.extend(tool::enable(&client).await.or_else(leave_to_an_administrator)?);
        let agent = match agent {
            Some(agent) if needs_new_key => {
                key_file = keys::next_key_file(&key_file);
                let hint_if_in_doubt = format!(
                    "Run setup again. If it finds that the agent has another key, add --key-file {} --keep-key.",
                    key_file.display()
                );
                keys::rotate(context, &client, &agent, &key_file, &hint_if_in_doubt).await?
            }
            Some(agent) => agent,
            None => {
                let key = match key {
                    Some(key) => key,
                    None => keys::create_key(&key_file)?,
                };
                client.register_agent(&self.name, &key.public_jwk()).await.map_err(resumable)?
            }
        };
        let did = did_of(&agent)?;
        let mut agent_key_id = agent.key_id.as_ref().map(String::from);
        // If the service does not show the key's id, the profile may still have the right one.
        if agent_key_id.is_none() && !needs_new_key && profile.agent_did.as_deref() == Some(did) {
            agent_key_id = profile.agent_key_id.clone();
        }
        if agent_key_id.is_none() {
            to_do.push(
                "The id of the agent's key is not known: set MANDAITOR_AGENT_KEY_ID to it."
                    .to_owned(),
            );
        }
        home.profile(name)?.save(&Profile {
            tenant_id: Some(tenant_id),
            agent_did: Some(did.into()),
            agent_key_id,
            agent_key_file: Some(key_file.clone()),
            ..profile
        })?;
        ui::note(&format!("Agent: {}, saved in the profile {name}.", agent.agent_id));

        // A new mandate has no delegate yet, because it was planned when the agent may not have
        // been registered.
        match &mut grant {
            Grant::Create(new) => new.delegate = Subject::agent(did),
            Grant::Keep(_) => ui::note(
                "The agent and its mandate were there already, and keep their name and terms.",
            ),
        }
        let mandate = grant_mandate(&client, &agent, grant, &mut to_do).await?;
        ui::note(&format!("Mandate: {}.", summary(&mandate)));
        to_do.extend(left_to_do(&agent, &mandate));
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

    /// Finds the registered agent that has `key`. If the API does not show agents' keys, the agent
    /// is recognized by the profile's DID or, if the profile has none, by its name.
    ///
    /// Fails if the profile's agent has another key, or if the answer is too incomplete to rule out
    /// a duplicate.
    async fn find_registered_agent(
        &self,
        client: &TenantClient,
        profile: &Profile,
        key: Option<&AgentKey>,
    ) -> Result<Option<Agent>> {
        let agents = client.agents().all().await?;
        let is_in_profile = |agent: &Agent| {
            agent.did.is_some() && agent.did.as_deref() == profile.agent_did.as_deref()
        };
        let has_the_key = |agent: &&Agent| match (key, &agent.public_key) {
            (None, _) => false,
            (Some(key), Some(public)) => *public == key.public_jwk(),
            (Some(_), None) => {
                is_in_profile(agent)
                    || (profile.agent_did.is_none() && agent.name.as_ref() == Some(&self.name))
            }
        };
        let may_have_the_key = |agent: &Agent| {
            agent.public_key.is_none() && (agent.did.is_none() || agent.name.is_none())
        };
        if let Some(agent) = agents.iter().find(has_the_key) {
            return Ok(Some(agent.clone()));
        }
        if let Some(other) = agents.iter().find(|agent| is_in_profile(agent)) {
            return Err(Failure::usage(format!(
                "the profile's agent, {}, has another key than the key file",
                other.agent_id
            ))
            .hint("Pass its key with --key-file, or set up a new agent with --save-as NAME."));
        }
        if key.is_some() && agents.iter().any(may_have_the_key) {
            return Err(Failure::unreadable_answer("which agent has this key"));
        }
        Ok(None)
    }

    /// Keeps a mandate of the agent that agrees with the flags, or plans a new one if all have
    /// ended. Fails if the agent has only mandates with other terms, because `setup` never replaces
    /// one.
    fn choose_grant(
        &self,
        context: &Context,
        client: &TenantClient,
        own_mandates: &[Mandate],
    ) -> Result<Grant> {
        let mut live: Vec<_> =
            own_mandates.iter().filter(|mandate| !has_ended(mandate)).cloned().collect();
        let plan_new_mandate = |live: &[Mandate]| {
            if let Some(other) = live.first() {
                let message =
                    format!("the agent has a mandate with other terms: {}", summary(other));
                return Err(Failure::usage(message).hint(format!(
                    "Change them with `mandaitor mandates replace {}`, which takes the same flags, or set up a new agent with --save-as NAME.",
                    other.mandate_id
                )));
            }
            let last = newest(own_mandates);
            if let Some(last) = last {
                ui::note(&format!("The agent's last mandate was {}.", summary(last)));
            }
            Ok(Grant::Create(self.terms.new_mandate(context, client, last)?.into()))
        };
        Grant::choose(&mut live, |mandate| self.terms.may_match(mandate), plan_new_mandate)
    }
}

/// Returns the profile in which to save the agent. Fails if that profile is for another service, or
/// has an agent that is not known to be this tenant's.
fn profile_for_tenant(context: &Context, name: &str, tenant_id: &str) -> Result<Profile> {
    if let Some(profile) = context.profile_to_save(name)?
        && (profile.agent_did.is_none() || profile.tenant_id.as_deref() == Some(tenant_id))
    {
        return Ok(profile);
    }
    Err(Failure::usage(format!("the profile {name} is for another service or tenant"))
        .hint("Choose another with --save-as NAME."))
}

/// Creates the mandate unless it exists, binds the agent to it, and returns it.
///
/// If the mandate exists and the service does not show the agent's bindings, the agent may be bound
/// already. This then changes nothing, and adds a sentence to `to_do`.
async fn grant_mandate(
    client: &TenantClient,
    agent: &Agent,
    grant: Grant,
    to_do: &mut Vec<String>,
) -> Result<Mandate> {
    match grant {
        Grant::Keep(mandate) if agent.mandate_ids.is_none() => {
            to_do.push(format!(
                "It is not known whether the agent is bound. If `mandaitor doctor` opens no session, run `mandaitor agents bind {} {}`.",
                agent.agent_id, mandate.mandate_id
            ));
            Ok(*mandate)
        }
        grant => {
            let mut plan =
                Plan { agent: agent.clone(), grants: vec![grant], to_revoke: Vec::new() };
            Ok(plan.create_and_bind(client).await.map_err(resumable)?.remove(0))
        }
    }
}

/// Returns the agent's mandates, including those that have ended, but not those with the effect
/// `DENY`.
async fn mandates_of(client: &TenantClient, agent: Option<&Agent>) -> Result<Vec<Mandate>> {
    let Some(agent) = agent else { return Ok(Vec::new()) };
    let did = did_of(agent)?;
    let mut mandates = delegated_to(client, did).await?;
    mandates.retain(|mandate| !mandate.forbids());
    Ok(mandates)
}

/// Returns a sentence for each thing that may still keep the agent from acting.
fn left_to_do(agent: &Agent, mandate: &Mandate) -> impl Iterator<Item = String> {
    let agent_id = &agent.agent_id;
    let mandate_id = &mandate.mandate_id;
    let for_the_mandate = match mandate.status {
        Some(MandateStatus::Active) if mandate.has_readable_limits() => None,
        Some(MandateStatus::PendingApproval) => Some(format!("A person must sign in and run `mandaitor mandates approve {mandate_id}`.")),
        Some(MandateStatus::Suspended) => Some(format!("The mandate is suspended: run `mandaitor mandates reactivate {mandate_id}`.")),
        _ => Some("It is not known whether the mandate is active with these terms: look in the dashboard.".to_owned()),
    };
    let for_the_agent = match agent.status {
        Some(AgentStatus::Active) => None,
        Some(AgentStatus::Suspended) => {
            Some(format!("The agent is suspended: run `mandaitor agents reactivate {agent_id}`."))
        }
        _ => {
            Some("It is not known whether the agent is active: run `mandaitor doctor`.".to_owned())
        }
    };
    for_the_mandate.into_iter().chain(for_the_agent)
}

/// Turns a 403 from the sandbox and tool steps into something left to do. Those steps need more
/// rights than the rest of the setup, which can go on without them.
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

/// Converts an error, with the hint to run `setup` again where that could help.
fn resumable(error: mandaitor_sdk::Error) -> Failure {
    let hint = match error.api() {
        Some(refusal) if refusal.status == 404 => {
            "Check that the tenant in the settings is that of your sign-in or token."
        }
        Some(_) if !error.is_transient() => return error.into(),
        None if matches!(error.kind(), ErrorKind::Unreadable { .. })
            && !error.may_have_been_taken() =>
        {
            return error.into();
        }
        _ => "Run setup again: it goes on from here, and duplicates nothing.",
    };
    Failure::from(error).hint(hint)
}

fn load_key(path: PathBuf) -> Result<AgentKey> {
    keys::load_key(path).map_err(|failure| {
        failure.hint(
            "Setup never overwrites a key: move the file away, or choose another with --key-file.",
        )
    })
}
