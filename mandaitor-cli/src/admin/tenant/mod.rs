//! `mandaitor tenant`: keeps a tenant's mandates in a TOML file that can be reviewed like code.
//!
//! `file` reads the tenant file, `snapshot` reads the service, and `difference` compares the two by
//! their `mandate_terms`. `stop` finds the agents that a person has stopped. `show` and `estimate`
//! present the difference, and `apply` removes it. `export` writes a file from a snapshot.

mod apply;
mod difference;
mod estimate;
mod export;
mod file;
mod mandate_terms;
mod show;
mod snapshot;
mod stop;

use std::path::PathBuf;

use clap::{Args, Subcommand};

use self::difference::Difference;
use self::file::TenantFile;
use self::snapshot::Snapshot;
use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Result};
use crate::mock;

/// Keep the agents' mandates in a file: review a change, see what it would do, and apply it
#[derive(Subcommand)]
pub enum TenantCommand {
    /// Print the approvers and each agent's mandates, as TOML
    #[command(after_help = example("tenant export > tenant.toml"))]
    Export,
    Plan(PlanCommand),
    Apply(apply::Apply),
}

/// Show how the service differs from the file. It changes nothing
///
/// For a person who may read the executions, it also estimates what the new terms would have done to
/// the requests of the last 30 days.
#[derive(Args)]
#[command(after_help = example("tenant plan tenant.toml\ntenant plan tenant.toml --check"))]
pub struct PlanCommand {
    /// The file, as `tenant export` prints it, or - for stdin
    file: PathBuf,
    /// Exit 13 if there is a difference
    #[arg(long)]
    check: bool,
}

impl TenantCommand {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Export => export::run(context).await,
            Self::Plan(command) => command.run(context).await,
            Self::Apply(command) => command.run(context).await,
        }
    }
}

impl PlanCommand {
    async fn run(self, context: &Context) -> Result<Exit> {
        let client = context.administrator().await?;
        let file = TenantFile::read(&self.file, client.tenant_id()?)?;
        let now = mock::tenant_time(context, &client).await;
        let difference = Difference::between(&file, &Snapshot::read(&client).await?, &[], now)?;
        let estimate = estimate::estimate(&client, &difference, now).await;
        if context.out.is_json() {
            context.out.json(&show::json(&difference, &estimate));
        } else {
            context.out.lines(&[show::lines(&difference, &file), estimate.lines()].concat());
        }
        Ok(if self.check && difference.has_changes() { Exit::NeedsAPerson } else { Exit::Done })
    }
}
