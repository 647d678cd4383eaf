//! `mandaitor connectors`: manages sandbox connectors, and the tools that are enabled on them.

use clap::Subcommand;
use jiff::Timestamp;
use mandaitor_sdk::model::{Connector, ConnectorId, RELEASE_TOOL, SAP_CONNECTOR, Time};
use mandaitor_sdk::{Entry, Journal, TenantClient};
use serde_json::json;

use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::ui::prompt::ConfirmFlag;
use crate::ui::{self, Details, or_not_known};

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
        confirm: ConfirmFlag,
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
                let headings = ["CONNECTOR", "TYPE", "STATUS", "EXPIRES"];
                out.list_as(&client.connectors().await?, &headings, |connector| {
                    fields(connector).map(or_not_known).into()
                })
            }
            Self::Create { kind } => {
                let created = client.create_sandbox(&kind).await?;
                let mut rows = Details::default();
                for (label, fact) in
                    ["Connector", "Type", "Status", "Expires"].into_iter().zip(fields(&created))
                {
                    rows.add(label, fact);
                }
                out.details(&created, rows)
            }
            Self::Reset { id, confirm } => {
                confirm.confirm(&format!("This discards every change to the records of {id}."))?;
                let is_on_connector = journal_entry_filter(context, &client, &id).await?;
                client.reset_sandbox(&id).await?;
                // The journal would otherwise replay outcomes for records that are now reset.
                let forgotten = Journal::from_env()
                    .forget(|entry| !entry.is_open() && is_on_connector(entry))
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
                let tools =
                    policy.tools.ok_or_else(|| Failure::unreadable_answer("the enabled tools"))?;
                out.list_as(&tools, &["TOOL", "VERSION", "CONNECTOR"], |tool| {
                    vec![
                        tool.id.clone(),
                        or_not_known(tool.version),
                        or_not_known(tool.connector_id.as_ref()),
                    ]
                })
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

/// Returns the connector's id, type, status and expiry as text.
fn fields(connector: &Connector) -> [Option<String>; 4] {
    let Connector { connector_id, r#type, status, expires_at, .. } = connector;
    [Some(connector_id.to_string()), r#type.clone(), status.clone(), ui::time(expires_at.as_ref())]
}

/// Returns whether the connector's status or its expiry time shows that it has expired.
pub fn has_expired(connector: &Connector, now: Timestamp) -> bool {
    let end = connector.expires_at.as_ref().and_then(Time::timestamp);
    connector.status.as_deref() == Some("EXPIRED") || end.is_some_and(|end| end <= now)
}

/// Returns a filter that matches the journal entries of this tenant's agents for the tools that run
/// on this connector.
async fn journal_entry_filter(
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
