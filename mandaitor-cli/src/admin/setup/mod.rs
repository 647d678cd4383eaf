//! The guide's four steps. Each looks for what is there first, so a second run duplicates nothing.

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
        let mut key_file = std::path::absolute(&key_file).unwrap_or(key_file);

        // Nothing is changed until every answer is in.
        let key = if key_file.exists() { Some(load_key(key_file.clone())?) } else { None };
        let agent = self.find_registered_agent(&client, &profile, key.as_ref()).await?;
        let own_mandates = mandates_of(&client, agent.as_ref()).await?;
        let mut grant = self.choose_grant(context, &client, &own_mandates)?;
        let needs_new_key =
            agent.is_some() && self.key_choice.needs_new_key(&client, &own_mandates).await?;

        let mut to_do =
            Vec::from_iter(tool::enable(&client).await.or_else(leave_to_an_administrator)?);
        let agent = match agent {
            Some(agent) if needs_new_key => {
                key_file = keys::next_key_file(&key_file);
                let if_in_doubt = format!(
                    "Run setup again. If it finds that the agent has another key, add --key-file {} --keep-key.",
                    key_file.display()
                );
                keys::rotate(context, &client, &agent, &key_file, &if_in_doubt).await?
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
        let known_key_id = profile
            .agent_key_id
            .clone()
            .filter(|_| !needs_new_key && profile.agent_did.as_deref() == Some(did));
        let agent_key_id = agent.key_id.as_ref().map(String::from).or(known_key_id);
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

        match &mut grant {
            Grant::Create(new) => new.delegate = Subject::agent(did),
            Grant::Keep(_) => ui::note(
                "The agent and its mandate were there already, and keep their name and terms.",
            ),
        }
        let mandate = match grant {
            // A second run changes nothing unless it knows that it must.
            Grant::Keep(mandate) if agent.mandate_ids.is_none() => {
                to_do.push(format!(
                    "It is not known whether the agent is bound. If `mandaitor doctor` opens no session, run `mandaitor agents bind {} {}`.",
                    agent.agent_id, mandate.mandate_id
                ));
                *mandate
            }
            grant => {
                let mut plan =
                    Plan { agent: agent.clone(), grants: vec![grant], to_revoke: Vec::new() };
                plan.create_and_bind(&client).await.map_err(resumable)?.remove(0)
            }
        };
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

    /// The agent that has this key. Where the API shows no keys, the profile or the name tells.
    async fn find_registered_agent(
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
        let may_have_the_key = |agent: &Agent| {
            agent.public_key.is_none() && (agent.did.is_none() || agent.name.is_none())
        };
        match (agents.iter().find(has_the_key), agents.iter().find(|agent| is_the_profiles(agent)))
        {
            (None, Some(other)) => Err(Failure::usage(format!(
                "the profile's agent, {}, has another key than the key file",
                other.agent_id
            ))
            .hint("Pass its key with --key-file, or set up a new agent with --save-as NAME.")),
            (None, None) if key.is_some() && agents.iter().any(may_have_the_key) => {
                Err(Failure::unread("which agent has this key"))
            }
            (found, _) => Ok(found.cloned()),
        }
    }

    fn choose_grant(
        &self,
        context: &Context,
        client: &TenantClient,
        own_mandates: &[Mandate],
    ) -> Result<Grant> {
        let mut live =
            Vec::from_iter(own_mandates.iter().filter(|mandate| !has_ended(mandate)).cloned());
        Grant::choose(
            &mut live,
            |mandate| self.terms.may_match(mandate),
            |live| {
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
            },
        )
    }
}

/// The mandates that grant this agent anything, or once did.
async fn mandates_of(client: &TenantClient, agent: Option<&Agent>) -> Result<Vec<Mandate>> {
    let Some(agent) = agent else { return Ok(Vec::new()) };
    let did = did_of(agent)?;
    let mut mandates = delegated_to(client, did).await?;
    mandates.retain(|mandate| !mandate.forbids());
    Ok(mandates)
}

fn left_to_do(agent: &Agent, mandate: &Mandate) -> impl Iterator<Item = String> {
    let (agent_id, mandate_id) = (&agent.agent_id, &mandate.mandate_id);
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
