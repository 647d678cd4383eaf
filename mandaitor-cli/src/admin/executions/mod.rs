//! `mandaitor executions`: lists and shows the tenant's executions, and resolves those that are
//! `UNKNOWN`. `view` formats them.

mod view;

use std::future::ready;

use clap::{Args, Subcommand, ValueEnum};
use futures_util::TryStreamExt;
use mandaitor_sdk::internal::normalize_requisition;
use mandaitor_sdk::model::{NewResolution, ResolvedAs, TenantExecution};
use mandaitor_sdk::{ExecutionState, TenantClient};

use super::agents::{agent_named, did_of};
use super::limit::LimitFlag;
use crate::args::{example, one_of};
use crate::config::Context;
use crate::execution_text::state_and_reason;
use crate::failure::{Exit, Result};
use crate::filter::{Filter, PeriodFlags, is_wanted};
use crate::ui;
use crate::ui::prompt::ConfirmFlag;

/// List, show and resolve the tenant's executions
#[derive(Subcommand)]
pub enum Executions {
    /// List the tenant's executions, newest first
    #[command(after_help = example("executions list --state UNKNOWN\nexecutions list --since 7d --record 10000124"))]
    List(ListExecutions),
    /// Show an execution with the facts and the approval behind it. Its receipt is not verified
    /// here
    #[command(after_help = example("executions show exe_01J9 --json | mandaitor verify"))]
    Show {
        /// The execution's id
        id: String,
    },
    /// End an UNKNOWN execution with what you found in the target system
    #[command(after_help = example("executions resolve exe_01J9 --outcome SUCCEEDED --evidence 'ME53N shows it released at 12:01'"))]
    Resolve {
        /// The execution's id
        id: String,
        /// Whether the target system shows the write as applied
        #[arg(long, ignore_case = true)]
        outcome: DeclaredOutcome,
        /// What you checked in the target system, and what you saw
        #[arg(long, value_name = "TEXT")]
        evidence: String,
        /// The target system's own reference to the write
        #[arg(long, value_name = "REF")]
        transaction_ref: Option<String>,
        #[command(flatten)]
        confirm: ConfirmFlag,
    },
}

#[derive(Args)]
pub struct ListExecutions {
    /// List only the executions in this state
    #[arg(long, ignore_case = true, value_parser = one_of::<ExecutionState>(ExecutionState::KNOWN))]
    state: Option<ExecutionState>,
    /// List only the executions for this record, such as a requisition's number
    #[arg(long, value_name = "ID")]
    record: Option<String>,
    /// List only this agent's executions; its id or its name
    #[arg(long, value_name = "AGENT")]
    agent: Option<String>,
    /// List only the executions that this mandate decided
    #[arg(long, value_name = "ID")]
    mandate: Option<String>,
    #[command(flatten)]
    period: PeriodFlags,
    #[command(flatten)]
    limit: LimitFlag,
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "UPPER")]
pub enum DeclaredOutcome {
    Succeeded,
    Failed,
}

impl Executions {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let client = context.administrator().await?;
        let out = context.out;
        match self {
            Self::List(list) => list.run(context, &client).await,
            Self::Show { id } => {
                let found = client.execution(&id).await?;
                out.details(&found, view::details(&found))
            }
            Self::Resolve { id, outcome, evidence, transaction_ref, confirm } => {
                let (resolved_as, outcome) = match outcome {
                    DeclaredOutcome::Succeeded => {
                        (ResolvedAs::Succeeded, ExecutionState::Succeeded)
                    }
                    DeclaredOutcome::Failed => (ResolvedAs::Failed, ExecutionState::Failed),
                };
                let found = client.execution(&id).await?;
                ui::to_stderr(&view::details_of_write(&found).lines().join("\n"));
                if resolved_as == ResolvedAs::Failed {
                    warn_of_a_second_write(&found);
                }
                confirm
                    .confirm(&format!("This records {id} as {outcome}, and cannot be undone."))?;
                let mut resolution = NewResolution::new(resolved_as, evidence);
                if let Some(reference) = transaction_ref {
                    resolution = resolution.transaction_ref(reference);
                }
                let resolved = client.resolve_execution(&id, &resolution).await?;
                let state = state_and_reason(&resolved.execution);
                out.done(&resolved, &format!("{id} is now {state}."))
            }
        }
    }
}

fn warn_of_a_second_write(found: &TenantExecution) {
    if view::was_acknowledged(&found.details) {
        ui::warn("the target acknowledged this write, so it has very likely happened.");
    }
    ui::warn(
        "FAILED invites a second write: the agent may ask again. Be sure that the first write is \
         absent.",
    );
}

impl ListExecutions {
    async fn run(self, context: &Context, client: &TenantClient) -> Result<Exit> {
        let period = self.period.period(context, client).await?;
        if let Some(id) = &self.mandate {
            // A mistyped id must not look like a mandate that decided nothing.
            client.mandate(id).await?;
        }
        let agent_did = match &self.agent {
            Some(name) => Some(did_of(&agent_named(client, name).await?)?.clone()),
            None => None,
        };
        let record = self.record.as_deref().map(|id| normalize_requisition(id).unwrap_or(id));
        // Executions are listed newest first, so reading can stop at the first one before the
        // period.
        let is_recent = |found: &TenantExecution| {
            let time = found.execution.created_at.timestamp();
            ready(Ok(time.is_none() || time >= period.since))
        };
        let filter = Filter::default();
        let executions = client
            .executions(self.state.clone())
            .try_take_while(is_recent)
            .try_filter(|TenantExecution { execution, details, .. }| {
                ready(filter.passes(&[
                    period.contains(Some(&execution.created_at)),
                    is_wanted(record, view::record(details)),
                    is_wanted(
                        agent_did.as_deref(),
                        details.agent.as_ref().and_then(|agent| agent.did.as_deref()),
                    ),
                    Some(self.mandate.is_none() || self.mandate == execution.decision.mandate_id),
                ]))
            });
        context.out.stream(executions, self.limit.limit, view::HEADINGS, view::cells).await?;
        filter.warn_of_uncertain_matches();
        Ok(Exit::Done)
    }
}
