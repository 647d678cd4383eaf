//! Running the mock, and controlling one that runs.

mod add_agent;
mod clock;
mod control;
mod environment;
mod remote;
mod serve;

pub use clock::{TenantClock, agent_on_tenant_clock, mock_clock, tenant_time};

use clap::Subcommand;

use crate::args::GlobalFlags;
use crate::failure::{Exit, Result};
use crate::ui::Output;

const TOKEN_VARIABLE: &str = "MANDAITOR_MOCK_TOKEN";

/// Run and control a mock of the API, with its SAP sandbox and console
#[derive(Subcommand)]
pub enum MockCommand {
    Serve(serve::Serve),
    Exec(serve::Exec),
    #[command(flatten)]
    Control(control::Control),
}

impl MockCommand {
    pub async fn run(self, global: &GlobalFlags, out: Output) -> Result<Exit> {
        match self {
            Self::Serve(command) => command.run(out).await,
            Self::Exec(command) => command.run().await,
            Self::Control(command) => command.run(global, out).await,
        }
    }
}
