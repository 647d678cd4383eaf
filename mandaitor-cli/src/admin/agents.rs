//! `mandaitor agents`: registers, binds and suspends agents, and rotates their keys. Other commands
//! use this module to look an agent up.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use mandaitor_sdk::model::{Agent, AgentDid, AgentId, MandateId, PublicJwk};
use mandaitor_sdk::{AgentKey, ConfigError, TenantClient};

use super::keys::{create_key, update_profiles};
use super::limit::LimitFlag;
use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::files;
use crate::ui::prompt::ConfirmFlag;
use crate::ui::{self, Details, or_not_known};

/// Register agents, bind them to mandates, and manage their keys
#[derive(Subcommand)]
pub enum Agents {
    /// List the tenant's agents
    #[command(after_help = example("agents list"))]
    List(LimitFlag),
    /// Show one agent
    #[command(after_help = example("agents show agt_01J9"))]
    Show(AgentIdArg),
    /// Register an agent. Only the public half of its key is sent
    #[command(after_help = example("agents register 'Procurement agent' --key-file agent.pem"))]
    Register {
        /// The agent's name, which approvers see
        name: String,
        #[command(flatten)]
        key: KeyFileFlag,
    },
    /// Bind an agent to a mandate that is delegated to it, so that it can open sessions
    #[command(after_help = example("agents bind agt_01J9 mdt_01J9"))]
    Bind {
        #[command(flatten)]
        agent: AgentIdArg,
        /// The mandate's id
        mandate: String,
    },
    /// Suspend an agent. Its sessions end, and its executions that are not yet written are denied
    #[command(after_help = example("agents suspend agt_01J9"))]
    Suspend(AgentIdArg),
    /// Let a suspended agent act again
    #[command(after_help = example("agents reactivate agt_01J9"))]
    Reactivate(AgentIdArg),
    /// Replace an agent's key. The old key stops working at once, and your profiles get the new one
    #[command(after_help = example("agents rotate-key agt_01J9 --key-file new.pem"))]
    RotateKey {
        #[command(flatten)]
        agent: AgentIdArg,
        #[command(flatten)]
        key: KeyFileFlag,
        #[command(flatten)]
        confirm: ConfirmFlag,
    },
}

#[derive(Args)]
pub struct AgentIdArg {
    /// The agent's id
    id: String,
}

#[derive(Args)]
pub struct KeyFileFlag {
    /// A private key or a public JWK, or - for stdin. If there is no such file, a new key is made there
    #[arg(long, value_name = "FILE")]
    key_file: PathBuf,
}

impl Agents {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let client = context.administrator().await?;
        let out = context.out;
        let agent = match self {
            Self::List(limit) => {
                let headings = ["AGENT", "STATUS", "NAME", "KEY", "DID"];
                return out.stream(client.agents(), limit.limit, &headings, cells).await;
            }
            Self::Show(AgentIdArg { id }) => client.agent(&id).await?,
            Self::Register { name, key } => {
                let public_key = key.existing_or_new(key.read_existing()?)?;
                client.register_agent(&name, &public_key).await?
            }
            Self::Bind { agent, mandate } => {
                client.bind_agent(&AgentId::new(agent.id), &MandateId::new(mandate)).await?
            }
            Self::Suspend(AgentIdArg { id }) => client.suspend_agent(&id).await?,
            Self::Reactivate(AgentIdArg { id }) => client.reactivate_agent(&id).await?,
            Self::RotateKey { agent, key, confirm } => {
                let present = client.agent(&agent.id).await?;
                let existing = key.read_existing()?;
                if let Some(public_key) = &existing {
                    key.check_is_new(context, &present, public_key)?;
                }
                confirm.confirm(&format!(
                    "The present key of {} stops working at once, and its sessions end.",
                    agent.id
                ))?;
                let rotated =
                    client.rotate_agent_key(&agent.id, &key.existing_or_new(existing)?).await?;
                update_profiles(context, &rotated, &key.key_file)?;
                rotated
            }
        };
        out.details(&agent, details(&agent))
    }
}

fn cells(agent: &Agent) -> Vec<String> {
    vec![
        agent.agent_id.to_string(),
        or_not_known(agent.status.as_ref()),
        or_not_known(agent.name.as_ref()),
        or_not_known(agent.key_id.as_ref()),
        or_not_known(agent.did.as_ref()),
    ]
}

fn details(agent: &Agent) -> Details {
    let mut rows = Details::default();
    rows.add("Agent", Some(&agent.agent_id));
    rows.add("Name", agent.name.as_ref());
    rows.add("Status", agent.status.as_ref());
    rows.add("DID", agent.did.as_ref());
    rows.add("Key id", agent.key_id.as_ref());
    rows.add("Key thumbprint", agent.public_key.as_ref().map(PublicJwk::thumbprint));
    rows.add("Bound to", agent.mandate_ids.as_deref().map(ui::comma_separated));
    rows.add_fields("Also", &agent.extra);
    rows
}

impl KeyFileFlag {
    /// If `public_key`, which was read from the key file, is the agent's present key, points this
    /// machine's profiles at that file and then fails. Otherwise warns that the key may have been
    /// used before.
    fn check_is_new(&self, context: &Context, agent: &Agent, public_key: &PublicJwk) -> Result<()> {
        let path = self.key_file.display();
        if agent.public_key.as_ref() == Some(public_key) {
            // An earlier run may have rotated the key and lost the answer. The profiles would then
            // still lack the new key's id.
            update_profiles(context, agent, &self.key_file)?;
            return Err(Failure::usage(format!(
                "{path} holds the agent's present key, so nothing was rotated"
            ))
            .hint("For a new key, name a file that does not exist."));
        }
        ui::warn(&format!(
            "{path} exists, so no key is made. If the agent has had this key before, whoever holds it can act again."
        ));
        Ok(())
    }

    /// Returns the public key from the file or from stdin, which has a private key or a public JWK.
    /// Returns `None` if there is no such file.
    fn read_existing(&self) -> Result<Option<PublicJwk>> {
        if self.key_file != Path::new("-") && !self.key_file.exists() {
            return Ok(None);
        }
        let text = files::read_text_from(&self.key_file)?;
        match AgentKey::parse(&text) {
            Ok(private_key) => Ok(Some(private_key.public_jwk())),
            Err(error) => match serde_json::from_str(&text) {
                Ok(public_key) => Ok(Some(public_key)),
                Err(_) => Err(Failure::from(ConfigError::from(error)).exit(Exit::Usage)),
            },
        }
    }

    /// Returns the `existing` key. If there is none, creates a private key in the file and returns
    /// its public key.
    fn existing_or_new(&self, existing: Option<PublicJwk>) -> Result<PublicJwk> {
        match existing {
            Some(public_key) => Ok(public_key),
            None => Ok(create_key(&self.key_file)?.public_jwk()),
        }
    }
}

/// Returns the agent's DID, and fails if the service's answer lacked it.
pub fn did_of(agent: &Agent) -> Result<&AgentDid> {
    agent.did.as_ref().ok_or_else(|| Failure::unreadable_answer("the agent's DID"))
}

/// Finds the agent whose id, DID or name is `name`, since `agents list` shows all three. Fails
/// unless exactly one agent matches.
pub async fn agent_named(client: &TenantClient, name: &str) -> Result<Agent> {
    let mut agents = client.agents().all().await?;
    agents.retain(|agent| {
        [Some(&*agent.agent_id), agent.did.as_deref(), agent.name.as_deref()].contains(&Some(name))
    });
    match <[Agent; 1]>::try_from(agents) {
        Ok([agent]) => Ok(agent),
        Err(found) => Err(Failure::usage(format!("{} agents are known by {name:?}", found.len()))
            .hint("Give an id from `mandaitor agents list`.")),
    }
}
