use clap::{Subcommand, ValueEnum};
use mandaitor_sdk::ExecutionState;
use mandaitor_sdk::model::{NewResolution, ResolvedAs};

use super::{Limit, known};
use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Result};
use crate::ui;
use crate::ui::prompt::Confirm;

/// List, show and resolve the tenant's executions
#[derive(Subcommand)]
pub enum Executions {
    /// List the tenant's executions, newest first
    #[command(after_help = example("executions list --state UNKNOWN"))]
    List {
        /// List only the executions in this state
        #[arg(long, ignore_case = true, value_parser = known::<ExecutionState>(ExecutionState::KNOWN))]
        state: Option<ExecutionState>,
        #[command(flatten)]
        limit: Limit,
    },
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
        outcome: Finding,
        /// What you checked in the target system, and what you saw
        #[arg(long, value_name = "TEXT")]
        evidence: String,
        /// The target system's own reference to the write
        #[arg(long, value_name = "REF")]
        transaction_ref: Option<String>,
        #[command(flatten)]
        confirm: Confirm,
    },
}

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "UPPER")]
pub enum Finding {
    Succeeded,
    Failed,
}

impl Executions {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let client = context.administrator().await?;
        let out = context.out;
        match self {
            Self::List { state, limit } => {
                let columns = &[
                    ("EXECUTION", "/execution_id"),
                    ("RECORD", "/record/id"),
                    ("AMOUNT", "/facts/amount"),
                    ("STATE", "/state"),
                ];
                out.stream(client.executions(state), limit.limit, columns).await
            }
            Self::Show { id } => {
                let mut found = client.execution(&id).await?;
                if let Some(receipt) = found.execution.receipt.as_mut().filter(|_| !out.is_json()) {
                    *receipt = "present, and not checked here: pipe --json into `mandaitor verify`"
                        .to_owned();
                }
                out.object(&found)
            }
            Self::Resolve { id, outcome, evidence, transaction_ref, confirm } => {
                let (resolved_as, outcome) = match outcome {
                    Finding::Succeeded => (ResolvedAs::Succeeded, ExecutionState::Succeeded),
                    Finding::Failed => (ResolvedAs::Failed, ExecutionState::Failed),
                };
                if resolved_as == ResolvedAs::Failed {
                    ui::warn(
                        "FAILED invites a second write: the agent may ask again. Be sure that the \
                         first write is absent.",
                    );
                }
                confirm.that(&format!("This records {id} as {outcome}, and cannot be undone."))?;
                let mut resolution = NewResolution::new(resolved_as, evidence);
                if let Some(reference) = transaction_ref {
                    resolution = resolution.transaction_ref(reference);
                }
                let resolved = client.resolve_execution(&id, &resolution).await?;
                out.done(
                    &resolved,
                    &format!(
                        "{id} is now {} ({}).",
                        resolved.execution.state, resolved.execution.state_reason
                    ),
                )
            }
        }
    }
}
