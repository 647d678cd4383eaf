//! Finds the mandates of one agent.

use mandaitor_sdk::TenantClient;
use mandaitor_sdk::model::{Mandate, Time};

use super::view::has_ended;
use crate::failure::{Failure, Result};

/// Returns every mandate that is delegated to the agent with this DID, including those that have
/// ended.
///
/// Fails if any mandate that may still be in force names no agent, because it could be this
/// agent's.
pub async fn delegated_to(client: &TenantClient, did: &str) -> Result<Vec<Mandate>> {
    let mut mandates = client.mandates().all().await?;
    if let Some(unread) = mandates.iter().find(|it| it.delegate.is_none() && !has_ended(it)) {
        return Err(Failure::unreadable_answer(format_args!(
            "whose mandate {} is",
            unread.mandate_id
        )));
    }
    mandates.retain(|mandate| mandate.is_delegated_to(did));
    Ok(mandates)
}

/// Returns the mandate that was created last.
pub fn newest(mandates: &[Mandate]) -> Option<&Mandate> {
    mandates.iter().max_by_key(|it| it.created_at.as_ref().and_then(Time::timestamp))
}
