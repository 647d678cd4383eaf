//! `mandaitor mcp`: an MCP server through which a language model makes requests as the agent.
//!
//! The tools themselves are the SDK's `Toolbox`. `server` adapts it to the MCP library, and `http`
//! and its helpers serve it over HTTP.

mod cancellations;
mod connections;
mod cors;
mod http;
mod server;

use std::path::PathBuf;

use clap::Args;
use mandaitor_sdk::llm::Toolbox;
use rmcp::ServiceExt;

use self::http::HttpFlags;
use self::server::McpServer;
use super::rotation::follow_key_rotations;
use super::tools_file::read_tools;
use crate::args::{GlobalFlags, example};
use crate::config::{Context, TrustFlags};
use crate::failure::{Exit, Failure, Result};
use crate::mock::agent_on_tenant_clock;

/// Serve the agent's tools to an MCP host, on stdio or over HTTP
///
/// It offers nothing that approves, resolves or administers.
#[derive(Args)]
#[command(after_help = example("mcp\nmcp --http 0.0.0.0:8080 --allow-host mandaitor-mcp"))]
pub struct McpCommand {
    /// Take the tools from this file, as `tools --json` prints them, where the agent may not list
    /// them
    #[arg(long, value_name = "FILE")]
    tools_file: Option<PathBuf>,
    #[command(flatten)]
    http: HttpFlags,
    #[command(flatten)]
    trust: TrustFlags,
}

impl McpCommand {
    pub async fn run(self, global: &GlobalFlags, context: Context) -> Result<Exit> {
        let from_file = self.tools_file.as_deref().map(read_tools).transpose()?;
        let out = context.out;
        let context = context.with_trust_flags(self.trust);
        let (agent, clock) = agent_on_tenant_clock(&context).await?;
        let listener = self.http.listen().await?;
        agent.journal().check().await?;
        follow_key_rotations(&agent, global);
        let mut toolbox = Toolbox::new(agent);
        if let Some(tools) = from_file {
            toolbox = toolbox.with_tools(tools);
        }
        let server = McpServer::new(toolbox, clock, listener.is_none());
        match listener {
            Some(listener) => listener.serve(server, out).await?,
            None => serve_stdio(server).await?,
        }
        Ok(Exit::Done)
    }
}

async fn serve_stdio(server: McpServer) -> Result<()> {
    let running = server.clone().serve(rmcp::transport::stdio()).await;
    let running = running.map_err(|error| Failure::io("the MCP host did not connect", &error))?;
    let host = running.peer().clone();
    tokio::select! {
        ended = running.waiting() => ended.map(drop).map_err(|error| Failure::io("the MCP server stopped", &error)),
        () = server.announce_changes(&host) => Ok(()),
    }
}
