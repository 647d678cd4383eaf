//! An MCP server, through which a language model asks as the agent.

mod cancellations;
mod connections;
mod cors;
mod http;
mod server;

use std::path::PathBuf;

use clap::Args;
use mandaitor_sdk::AgentClient;
use mandaitor_sdk::llm::Toolbox;
use mandaitor_sdk::model::KeyId;
use rmcp::ServiceExt;

use self::http::HttpFlags;
use self::server::Server;
use super::schema::read_tools;
use crate::args::{Global, example};
use crate::config::{Context, Trust};
use crate::failure::{Exit, Failure, Result};
use crate::mock::agent_on_tenant_clock;
use crate::ui::Out;

/// Serve the agent's tools to an MCP host, on stdio or over HTTP
///
/// It offers nothing that approves, resolves or administers.
#[derive(Args)]
#[command(after_help = example("mcp\nmcp --http 0.0.0.0:8080 --allow-host mandaitor-mcp"))]
pub struct Mcp {
    /// Take the tools from this file, as `tools --json` prints them, where the agent may not list
    /// them
    #[arg(long, value_name = "FILE")]
    tools_file: Option<PathBuf>,
    #[command(flatten)]
    http: HttpFlags,
    #[command(flatten)]
    trust: Trust,
}

impl Mcp {
    pub async fn run(self, global: &Global, context: Context) -> Result<Exit> {
        let from_file = self.tools_file.as_deref().map(read_tools).transpose()?;
        let out = context.out;
        let context = context.trusting(self.trust);
        let (agent, clock) = agent_on_tenant_clock(&context).await?;
        let listener = self.http.listen().await?;
        agent.journal().check().await?;
        let global = global.clone();
        let mut toolbox =
            Toolbox::new(agent).on_refused_key(move |agent| reload_key(agent, &global));
        if let Some(tools) = from_file {
            toolbox = toolbox.with_tools(tools);
        }
        let server = Server::new(toolbox, clock, listener.is_none());
        match listener {
            Some(listener) => listener.serve(server, out).await?,
            None => serve_stdio(server).await?,
        }
        Ok(Exit::Done)
    }
}

async fn serve_stdio(server: Server) -> Result<()> {
    let running = server.clone().serve(rmcp::transport::stdio()).await;
    let running = running.map_err(|error| Failure::io("the MCP host did not connect", &error))?;
    let host = running.peer().clone();
    tokio::select! {
        ended = running.waiting() => ended.map(drop).map_err(|error| Failure::io("the MCP server stopped", &error)),
        () = server.announce_changes(&host) => Ok(()),
    }
}

/// Gives the agent the key that the profile and the key file hold now, so that a rotation needs no
/// restart.
fn reload_key(agent: &AgentClient, global: &Global) -> bool {
    let Ok(Context { settings, .. }) = Context::load(global, Out::new(true)) else { return false };
    let (Some(key_id), Ok(key)) = (&settings.agent_key_id, settings.load_agent_key()) else {
        return false;
    };
    let is_same_agent = settings.agent_did.as_deref() == Some(agent.did());
    if is_same_agent {
        agent.rotate_key(&KeyId::new(key_id), key);
    }
    is_same_agent
}
