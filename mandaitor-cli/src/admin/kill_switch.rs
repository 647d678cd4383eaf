//! `mandaitor kill-switch`: revokes every mandate of the tenant.
//!
//! The command tries the service's own kill switch first, but the hosted service reserves that for
//! its staff. So it then revokes any remaining mandates one at a time, with the caller's rights.

use clap::Args;
use mandaitor_sdk::internal::KILL_SWITCH_REASON_PREFIX;
use mandaitor_sdk::model::{KillSwitchReport, Mandate, MandateId, MandateStatus};
use mandaitor_sdk::{TenantClient, TenantStatus};
use serde::Serialize;

use super::mandates::marks;
use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::ui::prompt::ConfirmFlag;
use crate::{auth, ui};

/// Revoke every mandate for good, so that no agent can write
///
/// If the service refuses its own switch, or skips a mandate, the remaining mandates are revoked
/// with your own rights. The exit code is 0 only if the whole list of mandates was read, and each
/// one has expired, shows as revoked, or had its revocation accepted.
#[derive(Args)]
#[command(after_help = example("kill-switch --reason 'Agent key leaked'"))]
pub struct KillSwitch {
    /// The reason, which goes on the audit trail
    #[arg(long, value_name = "TEXT")]
    reason: String,
    #[command(flatten)]
    confirm: ConfirmFlag,
}

/// What has been revoked so far, and what has not. It is also the command's JSON output.
#[derive(Default, Serialize)]
struct RevocationReport {
    /// The answer of the service's own kill switch, if that call succeeded.
    #[serde(flatten)]
    switch: Option<KillSwitchReport>,
    /// False only if it is known that the service did not accept the call to its own switch.
    #[serde(skip)]
    switch_may_have_run: bool,
    revoked_directly: Vec<MandateId>,
    left: Vec<RemainingMandate>,
    /// Why the list of mandates could not be read to its end. If set, more mandates may remain than
    /// those in `left`.
    #[serde(skip_serializing_if = "Option::is_none")]
    not_known: Option<String>,
}

/// A mandate that was not revoked, with the reason and the exit code for that.
#[derive(Serialize)]
struct RemainingMandate {
    mandate_id: MandateId,
    why: String,
    #[serde(skip)]
    exit: Exit,
}

impl KillSwitch {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let client = context.administrator().await?;
        let tenant = auth::tenant_label(&client).await.unwrap_or_else(|| "your tenant".to_owned());
        self.confirm.confirm(&format!(
            "This revokes every mandate of {tenant} at {}, and cannot be undone.",
            context.base_url()
        ))?;
        let mut report = RevocationReport::default();
        let switched = client.kill_switch(&self.reason).await;
        report.switch_may_have_run = match &switched {
            Ok(_) => true,
            Err(error) => error.may_have_been_taken(),
        };
        match switched {
            Ok(switch) => report.switch = Some(switch),
            Err(error) => ui::note(&format!(
                "The service's own switch did not answer with success: {error}. Revoking each mandate instead."
            )),
        }
        let reason = marks::truncate_reason(&format!("{KILL_SWITCH_REASON_PREFIX}{}", self.reason));
        report.revoke_listed(&client, &reason).await;
        // The list is read again, for any mandate that was created meanwhile.
        let list_failure = report.revoke_listed(&client, &reason).await;

        context.out.done(&report, &report.summary())?;
        for RemainingMandate { mandate_id, why, .. } in &report.left {
            ui::warn(&format!("{mandate_id} is left: {why}"));
        }
        let exit = match report.left.first() {
            Some(remaining) => Some(remaining.exit),
            None => list_failure.map(|failure| report.exit_after(&failure)),
        };
        ui::note(match exit {
            None => {
                "A write that was already dispatched cannot be recalled, and an approval that still waits can release nothing. To recover, run `mandaitor setup`, or `mandaitor tenant apply` with --restore; after a leak, with --new-key."
            }
            Some(_) => {
                "Run this again, as someone who may revoke mandates. `mandaitor agents suspend` stops one agent."
            }
        });
        Ok(exit.unwrap_or(Exit::Done))
    }
}

/// Returns the mandates that are not known to be revoked, and the failure that cut the list short,
/// if there was one. Expired mandates are included, because `mandates replace` could renew them.
async fn unrevoked_mandates(client: &TenantClient) -> (Vec<Mandate>, Option<Failure>) {
    let mut mandates = client.mandates();
    let mut unrevoked = Vec::new();
    loop {
        match mandates.try_next().await {
            Ok(Some(mandate)) if mandate.status == Some(MandateStatus::Revoked) => {}
            Ok(Some(mandate)) => unrevoked.push(mandate),
            Ok(None) => return (unrevoked, None),
            Err(error) => return (unrevoked, Some(error.into())),
        }
    }
}

impl RevocationReport {
    /// Lists the mandates and revokes those that remain. Returns the failure that cut the list
    /// short, if there was one.
    async fn revoke_listed(&mut self, client: &TenantClient, reason: &str) -> Option<Failure> {
        let (mut unrevoked, list_failure) = unrevoked_mandates(client).await;
        unrevoked.retain(|mandate| !self.revoked_directly.contains(&mandate.mandate_id));
        self.not_known = list_failure.as_ref().map(|failure| failure.message.clone());
        self.left.clear();
        self.revoke_each(client, reason, unrevoked).await;
        list_failure
    }

    async fn revoke_each(
        &mut self,
        client: &TenantClient,
        reason: &str,
        mut unrevoked: Vec<Mandate>,
    ) {
        // A mandate with the effect `DENY` blocks what the others grant, so it is revoked after
        // them. Expired mandates allow nothing, and come last of all.
        let has_expired = |mandate: &Mandate| mandate.status == Some(MandateStatus::Expired);
        unrevoked.sort_by_key(|mandate| (has_expired(mandate), mandate.forbids()));
        let is_unconfirmed =
            matches!(client.confirm_tenant().await, Ok(TenantStatus::Unconfirmed { .. }));
        for mandate in unrevoked {
            let is_harmless = has_expired(&mandate);
            let another_may_grant = !self.left.is_empty() || self.not_known.is_some();
            let is_still_needed = mandate.forbids() && !is_harmless && another_may_grant;
            let mandate_id = mandate.mandate_id;
            // If the credential is not confirmed to be for the configured tenant, a mandate that
            // states no tenant could be another tenant's. The SDK itself refuses a mandate that
            // states another tenant.
            if is_unconfirmed && mandate.tenant_id.is_none() {
                let why = "it does not state its tenant, and yours is not confirmed. If it is \
                           yours, revoke it with `mandaitor mandates revoke`";
                self.left.push(RemainingMandate {
                    mandate_id,
                    why: why.to_owned(),
                    exit: Exit::Other,
                });
                continue;
            }
            if is_still_needed {
                let why = "it forbids, and is kept while another mandate may be left".to_owned();
                self.left.push(RemainingMandate { mandate_id, why, exit: Exit::Other });
                continue;
            }
            match client.revoke_mandate_with_reason(&mandate_id, reason).await {
                Ok(_) => self.revoked_directly.push(mandate_id),
                Err(_) if is_harmless || is_revoked(client, &mandate_id).await => {}
                Err(error) => {
                    let failure = Failure::from(error);
                    let exit = self.exit_after(&failure);
                    let why = format!(
                        "{}; its status was {}",
                        failure.message,
                        ui::or_not_known(mandate.status)
                    );
                    self.left.push(RemainingMandate { mandate_id, why, exit });
                }
            }
        }
    }

    /// Returns the exit code for `failure`. `Exit::Unreachable` promises that nothing changed, so
    /// it is replaced once a mandate may have been revoked.
    fn exit_after(&self, failure: &Failure) -> Exit {
        let may_have_changed = self.switch_may_have_run || !self.revoked_directly.is_empty();
        if failure.exit == Exit::Unreachable && may_have_changed {
            Exit::InDoubt
        } else {
            failure.exit
        }
    }

    fn summary(&self) -> String {
        let mut sentences = Vec::new();
        if let Some(switch) = &self.switch {
            sentences.push(format!(
                "Mandates revoked by the service's switch: {}.",
                ui::or_not_known(switch.revoked_count)
            ));
        }
        if self.switch.is_none() || !self.revoked_directly.is_empty() {
            sentences
                .push(format!("Mandates revoked one by one: {}.", self.revoked_directly.len()));
        }
        sentences.push(match (&self.not_known, self.left.len()) {
            (Some(why), _) => format!("It is not known whether all are revoked: {why}."),
            (None, 0) => "No mandate is left in force.".to_owned(),
            (None, left) => format!("Mandates that may still be in force: {left}."),
        });
        sentences.join(" ")
    }
}

async fn is_revoked(client: &TenantClient, mandate_id: &str) -> bool {
    client.mandate(mandate_id).await.is_ok_and(|it| it.status == Some(MandateStatus::Revoked))
}
