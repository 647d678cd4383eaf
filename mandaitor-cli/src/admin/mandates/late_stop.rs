//! Keeps `mandates replace` from undoing a stop that comes while it runs.
//!
//! A person stops an agent by suspending or revoking its mandate. The replacement would let the
//! agent go on acting, and the API has no transactions to prevent that. So the command looks for a
//! stop after each of its steps, and takes the replacement out of force if it finds one.

use mandaitor_sdk::TenantClient;
use mandaitor_sdk::internal::KILL_SWITCH_REASON_PREFIX;
use mandaitor_sdk::model::{Mandate, MandateStatus};

use super::{events, marks};
use crate::failure::{AGENT_STOPPED, Exit, Failure};

/// A suspension or revocation of the old mandate that came after the command had read it.
pub struct LateStop<'a> {
    old: &'a Mandate,
    /// What the person did, which is "suspended" or "revoked".
    verb: &'static str,
}

impl<'a> LateStop<'a> {
    /// Looks for a stop in the present status of `old`, which this command has not yet revoked.
    pub async fn find_in_status(
        client: &TenantClient,
        old: &'a Mandate,
    ) -> mandaitor_sdk::Result<Option<Self>> {
        let status = client.mandate(&old.mandate_id).await?.status;
        Ok(match status {
            _ if status == old.status => None,
            Some(MandateStatus::Suspended) => Some(Self { old, verb: "suspended" }),
            Some(MandateStatus::Revoked) => Some(Self { old, verb: "revoked" }),
            _ => None,
        })
    }

    /// Looks for a stop in the events of `old`. Once this command has tried to revoke `old`, its
    /// status no longer shows one. `is_revoked_by_us` says whether that call succeeded.
    pub async fn find_in_events(
        client: &TenantClient,
        old: &'a Mandate,
        is_revoked_by_us: bool,
    ) -> mandaitor_sdk::Result<Option<Self>> {
        let events = client.mandate_events(&old.mandate_id).all().await?;
        if events::lasting_suspension(&events).is_some() {
            return Ok(Some(Self { old, verb: "suspended" }));
        }
        // If the response to this command's revocation was lost, `is_revoked_by_us` is false even
        // though it took effect. Its reason starts with `REPLACED_BY`, so it is not a stop.
        if !is_revoked_by_us
            && let Some(revocation) = events::revocation(&events)
            && !events::reason_of(revocation).starts_with(marks::REPLACED_BY)
        {
            return Ok(Some(Self { old, verb: "revoked" }));
        }
        Ok(None)
    }

    pub fn failure(&self) -> Failure {
        let message = format!("{} was {} while this command ran", self.old.mandate_id, self.verb);
        Failure::new(Exit::NothingDecided, AGENT_STOPPED, message)
    }

    /// Revokes the replacement `new_id`, and returns the failure to report.
    pub async fn revoke_replacement(&self, client: &TenantClient, new_id: &str) -> Failure {
        let revoke = async {
            // The kill switch may have revoked it already.
            if client.mandate(new_id).await?.status != Some(MandateStatus::Revoked) {
                // `setup` looks at the newest mandate to learn whether the agent's key may have
                // leaked.
                let was_killed = events::was_revoked_by_the_kill_switch(client, self.old).await;
                let prefix = if was_killed { KILL_SWITCH_REASON_PREFIX } else { "" };
                let reason = format!("{prefix}{}", self.reason());
                client.revoke_mandate_with_reason(new_id, &reason).await?;
            }
            Ok(format!("Its replacement {new_id} is revoked."))
        };
        self.failure_after(revoke.await, new_id)
    }

    /// Suspends the replacement `new_id`, and returns the failure to report.
    ///
    /// This is for a stop that is found when the old mandate may be revoked already. Revoking the
    /// replacement as well would leave no mandate to reactivate after the emergency.
    pub async fn suspend_replacement(&self, client: &TenantClient, new_id: &str) -> Failure {
        let suspend = async {
            match client.mandate(new_id).await?.status {
                Some(MandateStatus::Revoked) => {
                    return Ok(format!("Its replacement {new_id} is revoked."));
                }
                Some(MandateStatus::Suspended) => {}
                _ => _ = client.suspend_mandate_with_reason(new_id, &self.reason()).await?,
            }
            Ok(format!(
                "Its replacement is suspended. To let the agent act again, run `mandaitor mandates \
                 reactivate {new_id}`."
            ))
        };
        self.failure_after(suspend.await, new_id)
    }

    fn reason(&self) -> String {
        format!("{} was stopped during its replacement", self.old.mandate_id)
    }

    /// `withdrawal` is the sentence that says what became of the replacement, or else the error
    /// that may have left it in force.
    fn failure_after(&self, withdrawal: mandaitor_sdk::Result<String>, new_id: &str) -> Failure {
        match withdrawal {
            Ok(sentence) => self.failure().hint(sentence),
            Err(error) => self.failure().exit(Exit::InDoubt).hint(format!(
                "Revoke its replacement {new_id} at once. This command could not: {error}"
            )),
        }
    }
}
