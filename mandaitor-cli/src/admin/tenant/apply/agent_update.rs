//! Carrying out one agent's plan without undoing an emergency that begins meanwhile.
//!
//! The API has no transactions. So each new mandate is created as one that waits for approval, and
//! the tenant is read again before it is approved, before the old ones are revoked, and at the end.
//! If the agent has been stopped, what this run has granted is taken back.

use std::collections::BTreeMap;

use mandaitor_sdk::TenantClient;
use mandaitor_sdk::internal::KILL_SWITCH_REASON;
use mandaitor_sdk::model::{Mandate, MandateStatus};

use crate::admin::keys;
use crate::admin::mandates::marks;
use crate::admin::mandates::plan::Grant;
use crate::admin::tenant::difference::AgentDifference;
use crate::admin::tenant::snapshot::Snapshot;
use crate::admin::tenant::stop::{RESTORED, Stop, stops_of};
use crate::config::{Context, Home};
use crate::failure::{Exit, Failure, Result};
use crate::ui;

pub const STOPPED: &str = "AGENT_STOPPED";

pub struct AgentUpdate<'a> {
    context: &'a Context,
    client: &'a TenantClient,
    agent: AgentDifference,
    needs_new_key: bool,
    /// The status that each of the agent's mandates has, if nobody else has changed anything.
    expected_statuses: BTreeMap<String, Option<MandateStatus>>,
    kill_switch_events: usize,
    /// The mandates that the plan creates or puts in force, by their places among its grants.
    new_grant_indexes: Vec<usize>,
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
        agent.plan.grants.extend(agent.barrier.clone());
        let is_new = |grant: &Grant| match grant {
            Grant::Create(_) => true,
            Grant::Keep(mandate) => mandate.status == Some(MandateStatus::PendingApproval),
        };
        let grants = &agent.plan.grants;
        Self {
            new_grant_indexes: (0..grants.len()).filter(|index| is_new(&grants[*index])).collect(),
            expected_statuses: shown.statuses_of(&agent.plan.agent),
            kill_switch_events: shown.kill_switch_events,
            context,
            client,
            agent,
            needs_new_key,
        }
    }

    /// Fails if the agent has been stopped, or its mandates were changed by someone else.
    pub fn check_unchanged(&self, now: &Snapshot) -> Result<()> {
        let name = &self.agent.name;
        let changed = |code, what: String| {
            let message = format!("the service has changed since the plan was shown: {what}");
            Err(Failure::new(Exit::NothingDecided, code, message))
        };
        let Some(agent) = now.agent(&self.agent.plan.agent.agent_id) else {
            return changed("CHANGED", format!("{name} is gone"));
        };
        if now.kill_switch_events != self.kill_switch_events {
            return changed(STOPPED, "the kill switch was used".to_owned());
        }
        if let Some(stop) = stops_of(agent, now).iter().find(|it| !self.agent.stops.contains(it)) {
            return changed(STOPPED, format!("{name} was stopped, because {stop}"));
        }
        if now.statuses_of(agent) != self.expected_statuses {
            return changed("CHANGED", format!("{name} has other mandates now"));
        }
        Ok(())
    }

    /// `latest` is the tenant as it was last read, and is kept up to date.
    pub async fn carry_out(mut self, latest: &mut Snapshot) -> Result<()> {
        self.check_unchanged(latest).map_err(see_the_new_plan)?;
        if self.needs_new_key {
            let key_file =
                keys::next_key_file(&Home::find()?.key_path(&self.context.profile_name)?);
            let if_in_doubt = "Run the same command again, which makes another key.";
            keys::rotate(self.context, self.client, &self.agent.plan.agent, &key_file, if_in_doubt)
                .await?;
        }
        let mut granted = self.agent.plan.create_and_bind(self.client).await.map_err(resumable)?;
        for index in &self.new_grant_indexes {
            self.expected_statuses
                .insert(granted[*index].mandate_id.to_string(), granted[*index].status.clone());
        }
        self.read_and_check(latest, &granted).await?;

        let put_in_force = self.put_in_force(&granted).await;
        // An emergency is the likeliest reason for a refusal, and must be handled first.
        self.read_and_check_after(put_in_force, latest, &granted).await?;
        let present = latest.mandates_of(&self.agent.plan.agent);
        for mandate in &mut granted {
            if let Some(read) = present.iter().find(|it| it.mandate_id == mandate.mandate_id) {
                *mandate = read.clone();
            }
        }
        // A mandate that was in force with these terms before needs no more proof than it had.
        let in_force = self.agent.plan.check_in_force(&granted, |_| true)?;

        if self.agent.barrier.is_some() {
            self.agent.plan.to_revoke.extend(granted.last().cloned());
        }
        let start = if self.agent.stops.is_empty() { marks::APPLIED } else { RESTORED };
        let reason = format!("{start}the file no longer has these terms");
        let to_revoke = self.agent.plan.revoke_old(self.client, in_force, &reason).await;
        for old in &self.agent.plan.to_revoke {
            self.expected_statuses.insert(old.mandate_id.to_string(), Some(MandateStatus::Revoked));
        }
        self.read_and_check_after(to_revoke, latest, &granted).await?;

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

    async fn put_in_force(&mut self, granted: &[Mandate]) -> mandaitor_sdk::Result<()> {
        let is_a_person = self.client.credential().identity().is_some();
        for mandate in granted {
            let id = &mandate.mandate_id;
            match mandate.status {
                Some(MandateStatus::PendingApproval) if is_a_person => {
                    match self.client.approve_mandate(id).await {
                        // The service may want another person than the one who created it.
                        Err(error) if error.api().is_some_and(|it| it.status == 403) => continue,
                        approved => approved?,
                    }
                }
                Some(MandateStatus::Suspended) => self.client.reactivate_mandate(id).await?,
                _ => continue,
            };
            self.expected_statuses.insert(id.to_string(), Some(MandateStatus::Active));
            // From here on, another suspension of it is a new emergency.
            self.agent.stops.retain(|stop| *stop != Stop::MandateSuspended(id.to_string()));
        }
        Ok(())
    }

    /// As [`read_and_check`](Self::read_and_check), after calls that may have failed.
    async fn read_and_check_after(
        &self,
        calls: mandaitor_sdk::Result<()>,
        latest: &mut Snapshot,
        granted: &[Mandate],
    ) -> Result<()> {
        match (calls, self.read_and_check(latest, granted).await) {
            (_, Err(failure)) if failure.error == STOPPED => Err(failure),
            (Err(error), _) => Err(resumable(error)),
            (Ok(()), checked) => checked,
        }
    }

    async fn read_and_check(&self, latest: &mut Snapshot, granted: &[Mandate]) -> Result<()> {
        *latest = Snapshot::read(self.client).await.map_err(resumable)?;
        match self.check_unchanged(latest) {
            Err(failure) if failure.error == STOPPED => {
                self.roll_back(granted, latest).await.map_err(|error| {
                    let ids = Vec::from_iter(
                        self.new_grant_indexes.iter().map(|it| &granted[*it].mandate_id),
                    );
                    let message = format!(
                        "{}, and what was granted could not be taken back: {error}",
                        failure.message
                    );
                    Failure::new(Exit::MayHaveBeenTaken, STOPPED, message)
                        .hint(format!("Revoke these mandates at once: {}.", ui::listed(&ids)))
                })?;
                Err(failure.hint("What this run had granted it is no longer in force."))
            }
            checked => checked.map_err(see_the_new_plan),
        }
    }

    /// Revokes the new mandates. Once an old one has been revoked they are only suspended, because
    /// the agent's terms would otherwise be lost for good.
    async fn roll_back(&self, granted: &[Mandate], now: &Snapshot) -> mandaitor_sdk::Result<()> {
        let statuses = now.statuses_of(&self.agent.plan.agent);
        let was_killed = now.kill_switch_events != self.kill_switch_events;
        let has_begun_revoking = self.agent.plan.to_revoke.iter().any(|old| {
            self.expected_statuses.get(old.mandate_id.as_str())
                == Some(&Some(MandateStatus::Revoked))
        });
        // The kill switch stops the agent even if it had no mandate that could be revoked.
        let start = if was_killed { KILL_SWITCH_REASON } else { marks::APPLIED };
        let reason = format!("{start}the agent was stopped while this mandate was being made");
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
        Ok(())
    }
}

fn see_the_new_plan(failure: Failure) -> Failure {
    failure.hint("It went no further. Run this again to see the new plan.")
}

/// Exit 5 promises that nothing changed, and earlier steps may have changed something.
fn resumable(error: impl Into<Failure>) -> Failure {
    let failure: Failure = error.into();
    let exit =
        if failure.exit == Exit::Unreachable { Exit::MayHaveBeenTaken } else { failure.exit };
    failure
        .exit(exit)
        .hint("Run the same command again: it goes on from here, and duplicates nothing.")
}
