//! The `mandaitor mock` commands.
//!
//! `serve` runs a mock in this process. `control` and `add_agent` control a running mock through
//! `client`, and `environment` prints its credentials. `clock` lets the other commands follow a
//! mock tenant's clock.

mod add_agent;
mod client;
mod clock;
mod control;
mod environment;
mod serve;

pub use clock::{TenantClock, agent_on_tenant_clock, mock_clock, tenant_time};

use clap::Subcommand;

use crate::args::GlobalFlags;
use crate::failure::{Exit, Result};
use crate::ui::Output;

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
