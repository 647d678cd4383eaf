//! The MCP protocol's side: what a host is told of the tools, and a call's time and cancellation.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::http::request::Parts;
use mandaitor_sdk::{Execution, Wait};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, Peer, RoleServer, ServerHandler};

use super::LONGEST_CALL;
use super::cancellations::CancelSignal;
use super::reply::Reply;
use super::tools::Tools;
use crate::failure::Failure;

/// How often the tools are read for a host that keeps its list until it is told of a change.
const LOOK_FOR_CHANGES: Duration = Duration::from_secs(300);
const INSTRUCTIONS: &str = "These tools change business records under a mandate. Calling one \
                            again with the same arguments resumes an unfinished execution, or \
                            repeats the answer of a success. After a failure or a denial, it \
                            can make a new request. \
                            Report an operation as done only when receipt_verified is true and \
                            state is SUCCEEDED, and follow `next`. If you do not know what you \
                            have asked for, call list_open_executions first.";

#[derive(Clone)]
pub struct Server {
    tools: Arc<Tools>,
    /// Only stdio has a way to the host between calls.
    can_announce: bool,
}

impl Server {
    pub fn new(tools: Tools, can_announce: bool) -> Self {
        Self { tools: Arc::new(tools), can_announce }
    }

    /// Never ends.
    pub async fn announce_changes(&self, host: &Peer<RoleServer>) {
        loop {
            tokio::select! {
                () = tokio::time::sleep(LOOK_FOR_CHANGES) => drop(self.tools.fresh_catalog().await),
                () = self.tools.changed.notified() => drop(host.notify_tool_list_changed().await),
            }
        }
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let tools = ServerCapabilities::builder().enable_tools();
        let tools = if self.can_announce { tools.enable_tool_list_changed() } else { tools };
        ServerConfig::new(tools.build())
            .with_server_info(Implementation::new("mandaitor", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let catalog = self.tools.fresh_catalog().await.map_err(|error| {
            let why = &Failure::from(error).message;
            let message = format!(
                "cannot list the tools: {why}. If the agent may not read them, pass --tools-file"
            );
            ErrorData::internal_error(message, None)
        })?;
        Ok(ListToolsResult::with_all_items(catalog.mcp_tools()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let first_seen = Arc::new(OnceLock::<Execution>::new());
        let noted = first_seen.clone();
        let note = move |wait: Wait| {
            wait.on_read(move |execution| _ = noted.get_or_init(|| execution.clone()))
        };
        let answering = self.tools.call(&call.name, call.arguments.unwrap_or_default(), note);
        // Dropping the call stops its attempts, and the journal keeps what is known of them.
        let result = tokio::select! {
            biased;
            () = cancelled(&context) => Reply::cut_off(first_seen.get()).into_result(),
            () = tokio::time::sleep(LONGEST_CALL) => Reply::cut_off(first_seen.get()).into_result(),
            result = answering => result?,
        };
        Ok(result.into())
    }
}

/// Ends when the host cancels the call, or closes its connection.
async fn cancelled(context: &RequestContext<RoleServer>) {
    let http_request = context.extensions.get::<Parts>();
    match http_request.and_then(|request| request.extensions.get::<CancelSignal>()) {
        Some(signal) => tokio::select! {
            () = signal.cancelled() => {}
            () = context.ct.cancelled() => {}
        },
        None => context.ct.cancelled().await,
    }
}
