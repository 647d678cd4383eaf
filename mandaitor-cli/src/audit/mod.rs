//! The auditor's commands.

mod csv;
mod export;
mod html;
mod sap_list;
mod summary;
mod totals;
mod verify;
mod words;

use clap::Subcommand;

use crate::config::Context;
use crate::failure::{Exit, Result};

/// Show that every release of a period was authorized, and that none is missing
#[derive(Subcommand)]
pub enum AuditCommand {
    Export(export::Export),
    Verify(verify::Verify),
}

impl AuditCommand {
    pub async fn run(self, context: Context) -> Result<Exit> {
        match self {
            Self::Export(command) => command.run(&context).await,
            Self::Verify(command) => command.run(context).await,
        }
    }
}
