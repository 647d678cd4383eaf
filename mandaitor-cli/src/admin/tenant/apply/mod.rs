//! `mandaitor tenant apply`: shows the plan, asks for confirmation, and then updates one agent
//! after another. `agent_update` makes the calls for each agent.

mod agent_update;

use std::path::PathBuf;

use clap::Args;
use mandaitor_sdk::TenantClient;

use self::agent_update::AgentUpdate;
use super::difference::{AgentDifference, Difference};
use super::file::TenantFile;
use super::snapshot::Snapshot;
use super::stop::Stop;
use super::{estimate, show};
use crate::admin::key_choice::KeyChoice;
use crate::admin::mandates::waiting;
use crate::args::example;
use crate::config::Context;
use crate::failure::{AGENT_STOPPED, Exit, Failure, Result};
use crate::ui::prompt::ConfirmFlag;
use crate::{mock, ui};

/// Make the service match the file, with no outage
///
/// It shows the plan and asks. New mandates are in force before old ones are revoked, and after a
/// failure it can be run again. It touches only the agents that the file names, and leaves a stopped
/// one as it is.
#[derive(Args)]
#[command(after_help = example("tenant apply tenant.toml\ntenant apply tenant.toml --restore 'Procurement agent' --new-key"))]
#[command(mut_arg("new_key", |arg| arg.requires("restore").help("Give each restored agent a new key, as after a leak")))]
#[command(mut_arg("keep_key", |arg| arg.requires("restore").help("Let each restored agent keep its key, although the kill switch was used")))]
pub struct Apply {
    /// The file, as `tenant export` prints it
    file: PathBuf,
    /// Let this stopped agent act again, by its name or id; may be repeated
    #[arg(long, value_name = "AGENT")]
    restore: Vec<String>,
    #[command(flatten)]
    key_choice: KeyChoice,
    #[command(flatten)]
    confirm: ConfirmFlag,
}

impl Apply {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let client = context.administrator().await?;
        let file = TenantFile::read(&self.file, client.tenant_id()?)?;
        let now = mock::tenant_time(context, &client).await;
        let shown = Snapshot::read(&client).await?;
        let difference = Difference::between(&file, &shown, &self.restore, now)?;
        let estimate = estimate::estimate(&client, &difference, now).await;
        let report = show::json(&difference, &estimate);
        let is_to_change =
            |agent: &AgentDifference| agent.has_changes() && !agent.is_blocked_by_stop();
        for agent in difference.agents.iter().filter(|agent| is_to_change(agent)) {
            for old in &agent.plan.to_revoke {
                waiting::print_list(&client, &old.mandate_id, waiting::AFTER_A_REPLACEMENT).await;
            }
        }
        for agent in &difference.agents {
            if agent.is_restored && agent.stops.is_empty() {
                ui::warn(&format!(
                    "{} is not stopped, so this run restores nothing and keeps its key. \
                     `mandaitor agents rotate-key` replaces a key",
                    agent.name
                ));
            }
        }
        // The terms are printed last, so that they are still on the screen at the prompt.
        ui::to_stderr(&[estimate.lines(), show::lines(&difference, &file)].concat().join("\n"));

        let differing = difference.agents.into_iter().filter(AgentDifference::has_changes);
        let (to_change, stopped): (Vec<_>, Vec<_>) = differing.partition(is_to_change);
        let mut updates = Vec::new();
        for agent in to_change {
            let needs_new_key = self.needs_new_key(&agent)?;
            updates.push(AgentUpdate::new(context, &client, agent, &shown, needs_new_key));
        }
        let sentence = if updates.is_empty() {
            "Nothing was changed."
        } else {
            self.confirm.confirm("This changes what these agents may release.")?;
            carry_out(&client, updates).await?;
            "The service now matches the file."
        };
        if stopped.is_empty() {
            return context.out.done(&report, sentence);
        }
        let names: Vec<_> = stopped.iter().map(|agent| &agent.name).collect();
        let message = format!(
            "these agents are stopped, and were left as they are: {}",
            ui::comma_separated(&names)
        );
        Err(Failure::new(Exit::NotFinished, AGENT_STOPPED, message).hint(
            "Every other agent of the file matches it. Once the emergency is over, run this again \
             with --restore AGENT.",
        ))
    }

    /// Returns whether to replace the key of an agent that is being restored, which may mean asking
    /// the user. Returns false if the agent is not stopped, and fails if its status is unknown.
    fn needs_new_key(&self, agent: &AgentDifference) -> Result<bool> {
        if agent.stops.contains(&Stop::StatusUnknown) {
            return Err(Failure::unreadable_answer(format_args!("the status of {}", agent.name)));
        }
        let most_serious = agent.stops.iter().find(|stop| stop.key_may_have_leaked());
        let Some(stop) = most_serious.or(agent.stops.first()) else { return Ok(false) };
        let stop_reason = format!("{} was stopped, because {stop}", agent.name);
        self.key_choice.decide(&stop_reason, stop.key_may_have_leaked())
    }
}

/// Checks that none of these agents has changed since the plan was shown, and then runs the updates
/// in order.
async fn carry_out(client: &TenantClient, updates: Vec<AgentUpdate<'_>>) -> Result<()> {
    // The prompt may have waited for a long time, so the tenant is read again.
    let mut latest = Snapshot::read(client).await?;
    for update in &updates {
        update.check_unchanged(&latest).map_err(|failure| {
            failure.hint("Nothing was changed. Run this again to see the new plan.")
        })?;
    }
    // An agent whose new mandates are not in force yet does not hold up the others. With an API
    // key, one run thus creates all the mandates that a person then has to approve.
    let mut unfinished = Vec::new();
    for update in updates {
        match update.carry_out(&mut latest).await {
            Err(failure) if failure.error == "NOT_FINISHED" => unfinished.push(failure),
            done => done?,
        }
    }
    let Some(last) = unfinished.pop() else { return Ok(()) };
    for failure in unfinished {
        ui::warn(&failure.message);
    }
    Err(last.hint(
        "A person must run this same command, or approve each new mandate with `mandaitor mandates \
         approve`. The old mandates stay in force until then.",
    ))
}
