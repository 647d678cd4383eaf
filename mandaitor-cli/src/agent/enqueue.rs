//! `request --enqueue`: stores a request in the journal, for `mandaitor listen` to send.

use std::time::Duration;

use mandaitor_sdk::internal::read_variable;
use mandaitor_sdk::{ToolRequest, variables};
use serde_json::json;

use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::mock::agent_on_tenant_clock;

pub async fn enqueue(
    context: &Context,
    request: &ToolRequest,
    lifetime: Option<Duration>,
) -> Result<Exit> {
    refuse_a_journal_in_memory()?;
    let (agent, _) = agent_on_tenant_clock(context).await?;
    let enqueued = match lifetime {
        Some(lifetime) => agent.enqueue_for(request, lifetime).await?,
        None => agent.enqueue(request).await?,
    };
    let key = request.key();
    let sentence = if enqueued.is_new {
        format!("Enqueued under the key {key}. `mandaitor listen` sends it.")
    } else {
        format!(
            "The key {key} had been enqueued already, so nothing has changed. To ask again after a \
             denial, an expiry or a withdrawal, use a new key."
        )
    };
    let asked = json!({ "arguments": request.arguments() });
    let object = json!({ "idempotency_key": key, "is_new": enqueued.is_new, "asked": asked });
    context.out.done(&object, &sentence)?;
    Ok(Exit::NotFinished)
}

/// Fails if the journal is in memory. `request --enqueue` and `listen` are separate processes, so
/// they need a journal that both can open.
pub fn refuse_a_journal_in_memory() -> Result<()> {
    let journal = read_variable(variables::JOURNAL)?.unwrap_or_default();
    if !journal.eq_ignore_ascii_case("memory") {
        return Ok(());
    }
    Err(Failure::usage("a journal in memory ends with its command, so it cannot hold a queue").hint(
        "Set MANDAITOR_JOURNAL to one folder or database for both `request --enqueue` and `listen`.",
    ))
}
