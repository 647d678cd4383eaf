//! Decides whether a stopped agent needs a new key before it gets a mandate again.
//!
//! A mandate may have been revoked because the agent's key leaked. A new mandate for the same key
//! would then let whoever has that key act again. `setup` and `tenant apply --restore` both use
//! [`KeyChoice`] to decide.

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
    /// Give an agent that is already registered a new key, in a new file, as after a leak
    #[arg(long)]
    new_key: bool,
    /// Give the agent a mandate again under its present key, although the kill switch was used
    #[arg(long, conflicts_with = "new_key")]
    keep_key: bool,
}

impl KeyChoice {
    /// Returns whether `setup` should replace the key of the agent that has these mandates.
    ///
    /// A flag settles the question. Otherwise it arises only if all of those mandates have ended,
    /// and either the newest was revoked or the kill switch has revoked one since the newest was
    /// created.
    pub async fn needs_new_key(
        &self,
        client: &TenantClient,
        agent_mandates: &[Mandate],
    ) -> Result<bool> {
        if self.new_key || self.keep_key || !agent_mandates.iter().all(has_ended) {
            return Ok(self.new_key);
        }
        let Some(newest) = newest(agent_mandates) else { return Ok(false) };
        let revocation = last_revocation(client, agent_mandates, newest).await;
        let was_killed = revocation.as_ref().is_some_and(is_by_the_kill_switch);
        if !was_killed && newest.status != Some(MandateStatus::Revoked) {
            return Ok(false);
        }
        let stop_reason = match revocation.as_ref().map(reason_of) {
            Some("") => "the agent's last mandate was revoked".to_owned(),
            Some(reason) => format!("the agent's last mandate was revoked ({reason})"),
            None => "the agent's last mandate was revoked, and it is not known why".to_owned(),
        };
        self.decide(&stop_reason, was_killed || revocation.is_none())
    }

    /// Returns whether to make a new key, from the flags or by asking. `stop_reason` tells the user
    /// what stopped the agent.
    ///
    /// With no flag and no terminal, the agent keeps its key, unless the key `may_have_leaked`. In
    /// that case this fails, so that a person has to choose.
    pub fn decide(&self, stop_reason: &str, may_have_leaked: bool) -> Result<bool> {
        if self.new_key || self.keep_key {
            return Ok(self.new_key);
        }
        if prompt::is_interactive() {
            ui::warn(&format!(
                "{stop_reason}. If its key has leaked, a new mandate lets whoever holds it act again."
            ));
            return Ok(!prompt::agrees("Keep the present key? Otherwise a new one is made.")?);
        }
        if may_have_leaked {
            return Err(Failure::usage(format!("{stop_reason}, so its key may have leaked"))
                .hint("Pass --new-key to replace the key, or --keep-key if it is safe."));
        }
        ui::warn(&format!("{stop_reason}. It keeps its key; --new-key replaces that."));
        Ok(false)
    }
}

/// Returns the event in which the kill switch revoked any of the agent's mandates since `newest`
/// was created, or else the event that revoked `newest`. Returns `None` if the audit trail shows
/// neither or cannot be read, or if an event that lacks its payload could be the kill switch's.
async fn last_revocation(
    client: &TenantClient,
    agent_mandates: &[Mandate],
    newest: &Mandate,
) -> Option<Event> {
    let created_at = newest.created_at.as_ref().and_then(Time::timestamp);
    let mut revocation_of_newest = None;
    for event in client.events_of_type(REVOKED).all().await.ok()? {
        let is_about = |mandate: &Mandate| event.mandate_id.as_deref() == Some(&mandate.mandate_id);
        let time = event.timestamp.as_ref().and_then(Time::timestamp);
        let is_earlier = time.is_some() && time < created_at;
        if event.event_type.as_deref() != Some(REVOKED)
            || is_earlier
            || !agent_mandates.iter().any(is_about)
        {
            continue;
        }
        if is_by_the_kill_switch(&event) {
            return Some(event);
        }
        // Without a payload, the event does not show why the mandate was revoked.
        if !event.payload.as_ref().is_some_and(Value::is_object) {
            return None;
        }
        if is_about(newest) {
            revocation_of_newest = Some(event);
        }
    }
    revocation_of_newest
}
