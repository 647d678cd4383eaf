//! Giving a mandate again to an agent whose last one was revoked. Its key may be why.

use clap::Args;
use mandaitor_sdk::TenantClient;
use mandaitor_sdk::model::{Event, Mandate, MandateStatus, Time};
use serde_json::Value;

use crate::admin::mandates::events::{REVOKED, is_by_the_kill_switch, reason_of};
use crate::admin::mandates::lookup::newest;
use crate::admin::mandates::view::has_ended;
use crate::failure::{Failure, Result};
use crate::ui::{self, prompt};

#[derive(Args)]
pub struct KeyChoice {
    /// Give an agent that is already registered a new key, in a file beside its present one, as after a leak
    #[arg(long)]
    new_key: bool,
    /// Give the agent a mandate again under its present key, although the kill switch was used
    #[arg(long, conflicts_with = "new_key")]
    keep_key: bool,
}

impl KeyChoice {
    /// `own` are all of the agent's mandates.
    pub async fn needs_new_key(&self, client: &TenantClient, own: &[Mandate]) -> Result<bool> {
        if self.new_key || self.keep_key || !own.iter().all(has_ended) {
            return Ok(self.new_key);
        }
        let Some(newest) = newest(own) else { return Ok(false) };
        let revocation = last_revocation(client, own, newest).await;
        let was_killed = revocation.as_ref().is_some_and(is_by_the_kill_switch);
        if !was_killed && newest.status != Some(MandateStatus::Revoked) {
            return Ok(false);
        }
        let history = match revocation.as_ref().map(reason_of) {
            Some("") => "the agent's last mandate was revoked".to_owned(),
            Some(reason) => format!("the agent's last mandate was revoked ({reason})"),
            None => "the agent's last mandate was revoked, and it is not known why".to_owned(),
        };
        self.decide(&history, was_killed || revocation.is_none())
    }

    /// Whether to make a new key. `history` says what stopped the agent. With no terminal and no
    /// flag, it refuses to choose if the key `may_have_leaked`.
    pub fn decide(&self, history: &str, may_have_leaked: bool) -> Result<bool> {
        if self.new_key || self.keep_key {
            return Ok(self.new_key);
        }
        if prompt::is_interactive() {
            ui::warn(&format!(
                "{history}. If its key has leaked, a new mandate lets whoever holds it act again."
            ));
            return Ok(!prompt::agrees("Keep the present key? Otherwise a new one is made.")?);
        }
        if may_have_leaked {
            return Err(Failure::usage(format!("{history}, so its key may have leaked"))
                .hint("Pass --new-key to replace the key, or --keep-key if it is safe."));
        }
        ui::warn(&format!("{history}. It keeps its key; --new-key replaces that."));
        Ok(false)
    }
}

/// Returns the event in which the kill switch revoked any of `own` since `newest` was created, or
/// else the one that revoked `newest`. Returns `None` if the audit trail shows neither, or cannot be
/// read.
async fn last_revocation(
    client: &TenantClient,
    own: &[Mandate],
    newest: &Mandate,
) -> Option<Event> {
    let created_at = newest.created_at.as_ref().and_then(Time::timestamp);
    let mut of_newest = None;
    for event in client.events_of_type(REVOKED).all().await.ok()? {
        let is_of = |mandate: &Mandate| event.mandate_id.as_deref() == Some(&mandate.mandate_id);
        let is_earlier = event
            .timestamp
            .as_ref()
            .and_then(Time::timestamp)
            .is_some_and(|time| Some(time) < created_at);
        if event.event_type.as_deref() != Some(REVOKED) || is_earlier || !own.iter().any(is_of) {
            continue;
        }
        if is_by_the_kill_switch(&event) {
            return Some(event);
        }
        // Without a payload, the event does not show why the mandate was revoked.
        if !event.payload.as_ref().is_some_and(Value::is_object) {
            return None;
        }
        if is_of(newest) {
            of_newest = Some(event);
        }
    }
    of_newest
}
