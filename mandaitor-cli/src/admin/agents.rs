use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use mandaitor_sdk::model::{AgentId, MandateId, PublicJwk};
use mandaitor_sdk::secrecy::ExposeSecret;
use mandaitor_sdk::{AgentKey, ConfigError};

use super::Limit;
use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::ui::prompt::Confirm;
use crate::{files, ui};

/// Register agents, bind them to mandates, and manage their keys
#[derive(Subcommand)]
pub enum Agents {
    /// List the tenant's agents
    #[command(after_help = example("agents list"))]
    List(Limit),
    /// Show one agent
    #[command(after_help = example("agents show agt_01J9"))]
    Show(Id),
    /// Register an agent. Only the public half of its key is sent
    #[command(after_help = example("agents register 'Procurement agent' --key-file agent.pem"))]
    Register {
        /// The agent's name, which approvers see
        name: String,
        #[command(flatten)]
        key: Key,
    },
    /// Bind an agent to a mandate that is delegated to it, so that it can open sessions
    #[command(after_help = example("agents bind agt_01J9 mdt_01J9"))]
    Bind {
        #[command(flatten)]
        agent: Id,
        /// The mandate's id
        mandate: String,
    },
    /// Suspend an agent. Its sessions end, and its executions that are not yet written are denied
    #[command(after_help = example("agents suspend agt_01J9"))]
    Suspend(Id),
    /// Let a suspended agent act again
    #[command(after_help = example("agents reactivate agt_01J9"))]
    Reactivate(Id),
    /// Replace an agent's key. The old key stops working at once
    #[command(after_help = example("agents rotate-key agt_01J9 --key-file new.pem"))]
    RotateKey {
        #[command(flatten)]
        agent: Id,
        #[command(flatten)]
        key: Key,
        #[command(flatten)]
        confirm: Confirm,
    },
}

#[derive(Args)]
pub struct Id {
    /// The agent's id
    id: String,
}

#[derive(Args)]
pub struct Key {
    /// A private key or a public JWK. If there is no such file, a new key is made there
    #[arg(long, value_name = "FILE")]
    key_file: PathBuf,
}

impl Agents {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let client = context.administrator().await?;
        let out = context.out;
        let mut agent = match self {
            Self::List(limit) => {
                return out
                    .stream(
                        client.agents(),
                        limit.limit,
                        &[("AGENT", "/agent_id"), ("STATUS", "/status"), ("NAME", "/name")],
                    )
                    .await;
            }
            Self::Show(Id { id }) => client.agent(&id).await?,
            Self::Register { name, key } => {
                client.register_agent(&name, &key.public_half()?).await?
            }
            Self::Bind { agent, mandate } => {
                client.bind_agent(&AgentId::new(agent.id), &MandateId::new(mandate)).await?
            }
            Self::Suspend(Id { id }) => client.suspend_agent(&id).await?,
            Self::Reactivate(Id { id }) => client.reactivate_agent(&id).await?,
            Self::RotateKey { agent, key, confirm } => {
                confirm.that(&format!(
                    "The present key of {} stops working at once, and its sessions end.",
                    agent.id
                ))?;
                let rotated = client.rotate_agent_key(&agent.id, &key.public_half()?).await?;
                ui::note("Give the agent the new key and key_id, in its variables or its profile.");
                rotated
            }
        };
        agent.public_key = agent.public_key.filter(|_| out.is_json());
        out.object(&agent)
    }
}

impl Key {
    fn public_half(&self) -> Result<PublicJwk> {
        if !self.key_file.exists() {
            return Ok(new_key(&self.key_file)?.public_jwk());
        }
        let text = files::read_text_from(&self.key_file)?;
        let private = AgentKey::parse(&text).map(|key| key.public_jwk());
        private.or_else(|error| {
            serde_json::from_str(&text)
                .map_err(|_| Failure::from(ConfigError::from(error)).exit(Exit::Usage))
        })
    }
}

/// It is on disk before anything is registered with it, and never takes the place of a file.
pub fn new_key(path: &Path) -> Result<AgentKey> {
    let key = AgentKey::generate().map_err(ConfigError::from)?;
    let pem = key.to_pem().map_err(ConfigError::from)?;
    mandaitor_sdk::internal::files::create_private(path, pem.expose_secret().as_bytes())
        .map_err(|error| Failure::cannot_write(path, &error))?;
    ui::note(&format!("Made a new key in {}.", path.display()));
    Ok(key)
}
