use clap::Subcommand;
use mandaitor_sdk::model::{ConnectorId, RELEASE_TOOL, SAP_CONNECTOR};
use mandaitor_sdk::{Entry, Journal, TenantClient};
use serde_json::json;

use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Result};
use crate::ui::prompt::Confirm;

/// Manage sandbox connectors, and choose which tool runs on which connector
#[derive(Subcommand)]
pub enum Connectors {
    /// List the tenant's connectors
    #[command(after_help = example("connectors list"))]
    List,
    /// Provision a sandbox, which lasts 30 days
    #[command(after_help = example("connectors create"))]
    Create {
        /// The type of system that the sandbox emulates
        #[arg(long = "type", value_name = "TYPE", default_value = SAP_CONNECTOR)]
        kind: String,
    },
    /// Restore a sandbox's seeded records, and clear the journal's closed entries for them
    #[command(after_help = example("connectors reset con_01J9"))]
    Reset {
        /// The connector's id
        id: String,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// Show which tool runs on which connector
    #[command(after_help = example("connectors tools"))]
    Tools,
    /// Enable a tool on a connector. Waiting approvals must then be given again
    #[command(after_help = example("connectors enable con_01J9"))]
    Enable {
        /// The connector's id
        id: String,
        /// The tool's id
        #[arg(long, default_value = RELEASE_TOOL)]
        tool: String,
        /// The tool's version
        #[arg(long, value_name = "N", default_value = "1")]
        tool_version: u32,
    },
    /// Disable a tool, so that every request for it is refused
    #[command(after_help = example("connectors disable"))]
    Disable {
        /// The tool's id
        #[arg(long, default_value = RELEASE_TOOL)]
        tool: String,
    },
}

impl Connectors {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let client = context.administrator().await?;
        let out = context.out;
        match self {
            Self::List => {
                let columns = &[
                    ("CONNECTOR", "/connector_id"),
                    ("TYPE", "/type"),
                    ("STATUS", "/status"),
                    ("EXPIRES", "/expires_at"),
                ];
                out.list(&client.connectors().await?, columns)
            }
            Self::Create { kind } => out.object(&client.create_sandbox(&kind).await?),
            Self::Reset { id, confirm } => {
                confirm.that(&format!("This discards every change to the records of {id}."))?;
                let is_its_own = entries_on(context, &client, &id).await?;
                client.reset_sandbox(&id).await?;
                let forgotten = Journal::from_env()
                    .forget(|entry| !entry.is_open() && is_its_own(entry))
                    .await?;
                out.done(
                    &json!({ "connector_id": id, "forgotten": forgotten }),
                    &format!("{id} is reset. Closed journal entries cleared: {forgotten}."),
                )
            }
            Self::Tools => {
                let policy = client.execution_policy().await?;
                if out.is_json() {
                    return out.object(&policy);
                }
                out.list(
                    &policy.tools.unwrap_or_default(),
                    &[("TOOL", "/id"), ("VERSION", "/version"), ("CONNECTOR", "/connector_id")],
                )
            }
            Self::Enable { id, tool, tool_version } => out.done(
                &client.enable_tool(&tool, tool_version, &ConnectorId::new(&id)).await?,
                &format!("{tool} runs on {id}."),
            ),
            Self::Disable { tool } => {
                out.done(&client.disable_tool(&tool).await?, &format!("{tool} is disabled."))
            }
        }
    }
}

/// Picks the journal entries of this tenant's agents for the tools that run on this connector.
async fn entries_on(
    context: &Context,
    client: &TenantClient,
    connector_id: &str,
) -> Result<impl Fn(&Entry) -> bool + use<>> {
    let mut tools = client.execution_policy().await?.tools.unwrap_or_default();
    tools.retain(|tool| tool.connector_id.as_deref() == Some(connector_id));
    let agents = client.agents().all().await?;
    let service = context.base_url().canonical();
    Ok(move |entry: &Entry| {
        entry.base_url == service
            && tools.iter().any(|tool| tool.id == entry.request.tool())
            && agents.iter().any(|agent| agent.did.as_deref() == Some(&entry.agent_did))
    })
}
