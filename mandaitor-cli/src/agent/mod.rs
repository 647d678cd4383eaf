//! The agent's commands. None of them can reach a person's token.

mod batch;
mod enqueue;
mod journal;
mod listen;
mod mcp;
mod progress;
mod request;
mod rotation;
mod save;
mod schema;
mod standing;
mod status;
mod tally;

pub use journal::JournalCommand;
pub use listen::Listen;
pub use mcp::Mcp;
pub use request::{Get, Request, WaitFor};
pub use status::Status;

use crate::config::Context;
use crate::failure::{Exit, Result};
use crate::ui::known;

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
            known(tool.version),
            known(tool.available),
            known(tool.business_action.as_ref()),
        ]
    })
}
