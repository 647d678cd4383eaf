//! Adapts the SDK's `Toolbox` to the MCP library, for both stdio and HTTP.

use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use mandaitor_sdk::llm::{INSTRUCTIONS, ToolDefinition, Toolbox};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, Peer, RoleServer, ServerHandler};
use tokio::sync::Notify;

use super::cancellations::CancelSignal;
use crate::failure::error_with_root_cause;
use crate::mock::TenantClock;

/// How often the tools are read again. A host keeps its list of tools until it is notified of a
/// change.
const TOOL_POLL_INTERVAL: Duration = Duration::from_secs(300);

#[derive(Clone)]
pub struct McpServer {
    toolbox: Arc<Toolbox>,
    clock: Arc<TenantClock>,
    tools_changed: Arc<Notify>,
    /// Whether the server can notify the host between calls, which it can only on stdio.
    can_announce: bool,
}

impl McpServer {
    pub fn new(toolbox: Toolbox, clock: TenantClock, can_announce: bool) -> Self {
        let tools_changed = Arc::new(Notify::new());
        let changed = tools_changed.clone();
        let toolbox = Arc::new(toolbox.on_change(move || changed.notify_one()));
        Self { toolbox, clock: Arc::new(clock), tools_changed, can_announce }
    }

    /// Polls the list of tools, and notifies the host whenever it changes. It never returns.
    pub async fn announce_changes(&self, host: &Peer<RoleServer>) {
        loop {
            tokio::select! {
                () = tokio::time::sleep(TOOL_POLL_INTERVAL) => drop(self.toolbox.definitions().await),
                () = self.tools_changed.notified() => drop(host.notify_tool_list_changed().await),
            }
        }
    }
}

impl ServerHandler for McpServer {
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
        let definitions = self.toolbox.definitions().await.map_err(|error| {
            let why = error_with_root_cause(&error);
            let message = format!(
                "cannot list the tools: {why}. If the agent may not read them, pass --tools-file"
            );
            ErrorData::internal_error(message, None)
        })?;
        Ok(ListToolsResult::with_all_items(definitions.into_iter().map(mcp_tool).collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.clock.refresh().await;
        let arguments = call.arguments.unwrap_or_default().into();
        let called = self.toolbox.call_until(&call.name, arguments, cancelled(&context)).await;
        let result =
            called.map_err(|unknown| ErrorData::invalid_params(unknown.to_string(), None))?;
        if result.is_error {
            Ok(CallToolResult::structured_error(result.content).into())
        } else {
            Ok(CallToolResult::structured(result.content).into())
        }
    }
}

fn mcp_tool(definition: ToolDefinition) -> Tool {
    let mut annotations = ToolAnnotations::new().read_only(definition.is_read_only);
    if !definition.is_read_only {
        annotations = annotations.destructive(true);
    }
    Tool::new(definition.name, definition.description, definition.input_schema)
        .with_annotations(annotations)
        .with_raw_output_schema(Arc::new(definition.output_schema))
}

/// Waits until the host cancels the call or closes its connection.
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
