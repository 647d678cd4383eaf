//! Carries out one agent's plan, without undoing an emergency stop that happens meanwhile.
//!
//! The API has no transactions. So each new mandate is created waiting for approval, and the tenant
//! is read again three times: before the new mandates are approved, before the old ones are
//! revoked, and after that. If the agent has been stopped, the new mandates are rolled back.

use std::collections::BTreeMap;

use mandaitor_sdk::TenantClient;
use mandaitor_sdk::internal::KILL_SWITCH_REASON_PREFIX;
use mandaitor_sdk::model::{Mandate, MandateId, MandateStatus};

use crate::admin::keys;
use crate::admin::mandates::marks;
use crate::admin::mandates::plan::{Grant, InForce};
use crate::admin::tenant::difference::AgentDifference;
use crate::admin::tenant::snapshot::Snapshot;
use crate::admin::tenant::stop::{RESTORED, Stop, stops_of};
use crate::config::{Context, Home};
use crate::failure::{AGENT_STOPPED, Exit, Failure, Result};
use crate::ui;

/// One agent's update, with what it expects the service to show at each check.
pub struct AgentUpdate<'a> {
    context: &'a Context,
    client: &'a TenantClient,
    agent: AgentDifference,
    needs_new_key: bool,
    /// The status that each of the agent's mandates should have by now, by its id, if nobody else
    /// has changed anything.
    expected_statuses: BTreeMap<String, Option<MandateStatus>>,
    /// The number of kill switch events when the plan was shown.
    kill_switch_events: usize,
    /// The positions in `plan.grants` of the mandates that this run creates or approves. These are
    /// the ones that a rollback withdraws.
    new_grant_indexes: Vec<usize>,
    /// The suspended mandates that this run has reactivated. A rollback suspends them again.
    reactivated: Vec<MandateId>,
}

impl<'a> AgentUpdate<'a> {
    /// `shown` is the tenant as it was when the plan was made.
    pub fn new(
        context: &'a Context,
        client: &'a TenantClient,
        mut agent: AgentDifference,
        shown: &Snapshot,
        needs_new_key: bool,
    ) -> Self {
        // The barrier is put in force like any other grant. `revoke_old_mandates` relies on its
        // being the last one.
        agent.plan.grants.extend(agent.barrier.clone());
        let is_new = |grant: &Grant| match grant {
            Grant::Create(_) => true,
            Grant::Keep(mandate) => mandate.status == Some(MandateStatus::PendingApproval),
        };
        let grants = &agent.plan.grants;
        Self {
            new_grant_indexes: (0..grants.len()).filter(|index| is_new(&grants[*index])).collect(),
            reactivated: Vec::new(),
            expected_statuses: shown.statuses_of(&agent.plan.agent),
            kill_switch_events: shown.kill_switch_events,
            context,
            client,
            agent,
            needs_new_key,
        }
    }

    /// Fails if the agent has been stopped since the plan was shown, or if someone else has changed
    /// its mandates. The error code is [`AGENT_STOPPED`] for a new stop and for any use of the
    /// kill switch.
    pub fn check_unchanged(&self, latest: &Snapshot) -> Result<()> {
        let name = &self.agent.name;
        let changed = |code, what: String| {
            let message = format!("the service has changed since the plan was shown: {what}");
            Err(Failure::new(Exit::NothingDecided, code, message))
        };
        let Some(agent) = latest.agent(&self.agent.plan.agent.agent_id) else {
            return changed("CHANGED", format!("{name} is gone"));
        };
        if latest.kill_switch_events != self.kill_switch_events {
            return changed(AGENT_STOPPED, "the kill switch was used".to_owned());
        }
        if let Some(stop) =
            stops_of(agent, latest).iter().find(|stop| !self.agent.stops.contains(stop))
        {
            return changed(AGENT_STOPPED, format!("{name} was stopped, because {stop}"));
        }
        if latest.statuses_of(agent) != self.expected_statuses {
            return changed("CHANGED", format!("{name} has other mandates now"));
        }
        Ok(())
    }

    /// Puts the new mandates in force, revokes the old ones, and reactivates the agent if it is
    /// being restored. `latest` is the tenant as it was last read, and is updated with each new
    /// read.
    pub async fn carry_out(mut self, latest: &mut Snapshot) -> Result<()> {
        self.check_unchanged(latest).map_err(see_the_new_plan)?;
        if self.needs_new_key {
            self.rotate_key().await?;
        }
        let mut granted = self.agent.plan.create_and_bind(self.client).await.map_err(resumable)?;
        for &index in &self.new_grant_indexes {
            let mandate = &granted[index];
            self.expected_statuses.insert(mandate.mandate_id.to_string(), mandate.status.clone());
        }
        self.read_and_check(latest, &granted).await?;

        let activation = self.put_in_force(&granted).await;
        self.read_and_check_after(activation, latest, &granted).await?;
        let present = latest.mandates_of(&self.agent.plan.agent);
        for mandate in &mut granted {
            if let Some(read) = present.iter().find(|read| read.mandate_id == mandate.mandate_id) {
                *mandate = read.clone();
            }
        }
        // Every mandate counts as this program's own here. A kept one was either in force with
        // these terms before, or was made by an earlier run and needed a person's approval.
        let in_force = self.agent.plan.check_in_force(&granted, |_| true)?;

        let revocation = self.revoke_old_mandates(in_force, &granted).await;
        self.read_and_check_after(revocation, latest, &granted).await?;

        // This comes last, so that a suspended agent never acts under the old terms again.
        if self.agent.stops.contains(&Stop::AgentSuspended) {
            self.client
                .reactivate_agent(&self.agent.plan.agent.agent_id)
                .await
                .map_err(resumable)?;
        }
        ui::note(&format!("{} matches the file.", self.agent.name));
        Ok(())
    }

    async fn rotate_key(&self) -> Result<()> {
        let key_file = keys::next_key_file(&Home::find()?.key_path(&self.context.profile_name)?);
        let hint_if_in_doubt = "Run the same command again, which makes another key.";
        keys::rotate(
            self.context,
            self.client,
            &self.agent.plan.agent,
            &key_file,
            hint_if_in_doubt,
        )
        .await?;
        Ok(())
    }

    /// Revokes the old mandates, and after them the barrier if there is one.
    ///
    /// All of them are expected to be revoked afterwards, even if a call failed. That is how
    /// [`roll_back`](Self::roll_back) knows that revoking has begun.
    async fn revoke_old_mandates(
        &mut self,
        in_force: InForce,
        granted: &[Mandate],
    ) -> mandaitor_sdk::Result<()> {
        if self.agent.barrier.is_some() {
            self.agent.plan.to_revoke.extend(granted.last().cloned());
        }
        let prefix = if self.agent.stops.is_empty() { marks::APPLIED } else { RESTORED };
        let reason = format!("{prefix}the file no longer has these terms");
        let result = self.agent.plan.revoke_old(self.client, in_force, &reason).await;
        for old in &self.agent.plan.to_revoke {
            self.expected_statuses.insert(old.mandate_id.to_string(), Some(MandateStatus::Revoked));
        }
        result
    }

    /// Approves the granted mandates that wait for approval, and reactivates the suspended ones. A
    /// mandate that this credential may not approve is left waiting.
    async fn put_in_force(&mut self, granted: &[Mandate]) -> mandaitor_sdk::Result<()> {
        let is_a_person = self.client.credential().identity().is_some();
        for mandate in granted {
            let id = &mandate.mandate_id;
            match mandate.status {
                Some(MandateStatus::PendingApproval) if is_a_person => {
                    match self.client.approve_mandate(id).await {
                        // The service may require someone other than its creator to approve it.
                        Err(error) if error.api().is_some_and(|refusal| refusal.status == 403) => {
                            continue;
                        }
                        approved => approved?,
                    }
                }
                Some(MandateStatus::Suspended) => {
                    self.reactivated.push(id.clone());
                    self.client.reactivate_mandate(id).await?
                }
                _ => continue,
            };
            self.expected_statuses.insert(id.to_string(), Some(MandateStatus::Active));
            // From here on, another suspension of this mandate is a new emergency.
            self.agent.stops.retain(|stop| *stop != Stop::MandateSuspended(id.to_string()));
        }
        Ok(())
    }

    /// Runs [`read_and_check`](Self::read_and_check) after `calls`, whether or not they failed. A
    /// stop is reported in preference to their error, because an emergency is the likeliest reason
    /// for a refusal.
    async fn read_and_check_after(
        &self,
        calls: mandaitor_sdk::Result<()>,
        latest: &mut Snapshot,
        granted: &[Mandate],
    ) -> Result<()> {
        match (calls, self.read_and_check(latest, granted).await) {
            (_, Err(failure)) if failure.error == AGENT_STOPPED => Err(failure),
            (Err(error), _) => Err(resumable(error)),
            (Ok(()), checked) => checked,
        }
    }

    /// Reads the tenant again and checks it. If the agent has been stopped, rolls back the new
    /// mandates before it fails.
    async fn read_and_check(&self, latest: &mut Snapshot, granted: &[Mandate]) -> Result<()> {
        *latest = Snapshot::read(self.client).await.map_err(resumable)?;
        match self.check_unchanged(latest) {
            Err(failure) if failure.error == AGENT_STOPPED => {
                self.roll_back(granted, latest).await.map_err(|error| {
                    let ids: Vec<_> = self
                        .new_grant_indexes
                        .iter()
                        .map(|&index| &granted[index].mandate_id)
                        .collect();
                    let message = format!(
                        "{}, and what was granted could not be taken back: {error}",
                        failure.message
                    );
                    Failure::new(Exit::InDoubt, AGENT_STOPPED, message).hint(format!(
                        "Revoke these mandates at once: {}.",
                        ui::comma_separated(&ids)
                    ))
                })?;
                Err(failure.hint("What this run had granted it is no longer in force."))
            }
            checked => checked.map_err(see_the_new_plan),
        }
    }

    /// Withdraws the new mandates after the agent was stopped, as a rule by revoking them.
    ///
    /// Once revoking the old mandates has begun, an active new one is only suspended, because the
    /// agent's terms would otherwise be lost for good. That exception does not apply after the kill
    /// switch.
    async fn roll_back(&self, granted: &[Mandate], latest: &Snapshot) -> mandaitor_sdk::Result<()> {
        let statuses = latest.statuses_of(&self.agent.plan.agent);
        let was_killed = latest.kill_switch_events != self.kill_switch_events;
        let has_begun_revoking = self.agent.plan.to_revoke.iter().any(|old| {
            self.expected_statuses.get(old.mandate_id.as_str())
                == Some(&Some(MandateStatus::Revoked))
        });
        // The kill switch's prefix makes this revocation count as a stop in later runs, even if the
        // switch itself found no mandate of this agent to revoke.
        let prefix = if was_killed { KILL_SWITCH_REASON_PREFIX } else { marks::APPLIED };
        let reason = format!("{prefix}the agent was stopped while this mandate was being made");
        for id in self.new_grant_indexes.iter().map(|index| &granted[*index].mandate_id) {
            match statuses.get(id.as_str()) {
                Some(Some(MandateStatus::Revoked | MandateStatus::Suspended)) => {}
                Some(Some(MandateStatus::Active)) if has_begun_revoking && !was_killed => {
                    self.client.suspend_mandate_with_reason(id, &reason).await?;
                }
                _ => {
                    self.client.revoke_mandate_with_reason(id, &reason).await?;
                }
            }
        }
        for id in &self.reactivated {
            if statuses.get(id.as_str()) == Some(&Some(MandateStatus::Active)) {
                self.client.suspend_mandate_with_reason(id, &reason).await?;
            }
        }
        Ok(())
    }
}

fn see_the_new_plan(failure: Failure) -> Failure {
    failure.hint("It went no further. Run this again to see the new plan.")
}

/// Adds the hint to run the command again. It also replaces `Exit::Unreachable`, which promises
/// that nothing changed, because earlier steps may have changed something.
fn resumable(error: impl Into<Failure>) -> Failure {
    let failure: Failure = error.into();
    let exit = if failure.exit == Exit::Unreachable { Exit::InDoubt } else { failure.exit };
    failure
        .exit(exit)
        .hint("Run the same command again: it goes on from here, and duplicates nothing.")
}
