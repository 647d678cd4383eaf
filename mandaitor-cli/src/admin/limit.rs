//! The `--limit` flag, which the `list` subcommands share.

use clap::Args;

#[derive(Args)]
pub struct LimitFlag {
    /// Stop after this many; all of them, or 50 on a terminal, unless set
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
}
