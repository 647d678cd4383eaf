//! The auditor's commands, `audit export` and `audit verify`. The SDK's `audit` module does the
//! exporting and the checking.
//!
//! `verify` can compare the export with a `sap_list`. It prints a `summary`, and writes reports as
//! `html` or `csv`. Those share their sentences in `wording`, and their sums in `totals`.

mod csv;
mod export;
mod html;
mod sap_list;
mod summary;
mod totals;
mod verify;
mod wording;

use clap::Subcommand;

use crate::config::Context;
use crate::failure::{Exit, Result};

/// Show that every release of a period was authorized, and that none is missing
#[derive(Subcommand)]
pub enum AuditCommand {
    Export(export::Export),
    Verify(verify::VerifyExport),
}

impl AuditCommand {
    pub async fn run(self, context: Context) -> Result<Exit> {
        match self {
            Self::Export(command) => command.run(&context).await,
            Self::Verify(command) => command.run(context).await,
        }
    }
}
