//! The commands that act as the agent, such as `request`, `listen` and `mcp`.
//!
//! None of them uses a person's token, so an agent cannot approve its own request through them.

mod batch;
mod enqueue;
mod journal;
mod list_summary;
mod listen;
mod mcp;
mod progress;
mod request;
mod request_status;
mod rotation;
mod save;
mod status;
mod tools_file;

pub use journal::JournalCommand;
pub use listen::ListenCommand;
pub use mcp::McpCommand;
pub use request::{GetCommand, RequestCommand, WaitCommand};
pub use status::StatusCommand;

use crate::config::Context;
use crate::failure::{Exit, Result};
use crate::ui::or_not_known;

/// `mandaitor tools`. It lists them as the agent, or with the API key if no agent is configured.
pub async fn tools(context: &Context) -> Result<Exit> {
    let settings = &context.settings;
    let has_only_a_key = settings.agent_did.is_none() && settings.api_key.is_some();
    let tools = if has_only_a_key {
        let mut key_only = settings.clone();
        key_only.token = None;
        key_only.tenant_client()?.tools().await?
    } else {
        context.agent_builder()?.build()?.tools().await?
    };
    context.out.list_as(&tools, &["TOOL", "VERSION", "AVAILABLE", "ACTION"], |tool| {
        vec![
            tool.id.clone(),
            or_not_known(tool.version),
            or_not_known(tool.available),
            or_not_known(tool.business_action.as_ref()),
        ]
    })
}
