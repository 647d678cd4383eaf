//! The administrator's commands.
//!
//! Most modules are one subcommand for one of the API's resources. `setup` and `tenant` work on
//! several resources at once, and share `mandates::plan` to change an agent's mandates with no
//! outage. `keys`, `key_choice` and `limit` are helpers.

mod agents;
mod api;
pub mod connectors;
mod consents;
mod events;
mod executions;
mod key_choice;
mod keys;
mod kill_switch;
mod limit;
pub mod mandates;
mod policies;
mod setup;
mod tenant;

use clap::Subcommand;

use crate::args::GlobalFlags;
use crate::config::Context;
use crate::failure::{Exit, Result};
use crate::ui::Output;

#[derive(Subcommand)]
pub enum AdminCommand {
    Setup(Box<setup::Setup>),
    #[command(subcommand)]
    Tenant(tenant::TenantCommand),
    #[command(subcommand)]
    Executions(executions::Executions),
    #[command(subcommand)]
    Mandates(mandates::Mandates),
    #[command(subcommand)]
    Agents(agents::Agents),
    #[command(subcommand)]
    Connectors(connectors::Connectors),
    #[command(subcommand)]
    Policies(policies::Policies),
    #[command(subcommand)]
    Consents(consents::Consents),
    Events(events::Events),
    KillSwitch(kill_switch::KillSwitch),
    Api(api::Api),
}

impl AdminCommand {
    pub async fn run(self, global: &GlobalFlags, out: Output) -> Result<Exit> {
        let context = match self {
            Self::Setup(_) => Context::load_to_save(global, out)?,
            _ => Context::load(global, out)?,
        };
        match self {
            Self::Setup(command) => command.run(&context).await,
            Self::Tenant(command) => command.run(&context).await,
            Self::Executions(command) => command.run(&context).await,
            Self::Mandates(command) => command.run(&context).await,
            Self::Agents(command) => command.run(&context).await,
            Self::Connectors(command) => command.run(&context).await,
            Self::Policies(command) => command.run(&context).await,
            Self::Consents(command) => command.run(&context).await,
            Self::Api(command) => command.run(&context).await,
            Self::Events(command) => command.run(&context).await,
            Self::KillSwitch(command) => command.run(&context).await,
        }
    }
}
