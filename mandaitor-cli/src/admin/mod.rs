//! The administrator's commands: one file a resource.

mod agents;
mod api;
mod connectors;
mod consents;
mod executions;
mod mandates;
mod policies;
mod setup;
mod terms;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};

use crate::args::{Global, example};
use crate::config::Context;
use crate::failure::{Exit, Result};
use crate::ui::Out;
use crate::ui::prompt::Confirm;

#[derive(Subcommand)]
pub enum AdminCommand {
    Setup(Box<setup::Setup>),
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
    /// List the audit trail
    #[command(after_help = example("events --mandate mdt_01J9 --json"))]
    Events {
        /// List only this mandate's events
        #[arg(long, value_name = "ID")]
        mandate: Option<String>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Revoke every mandate for good, and end every waiting approval
    #[command(after_help = example("kill-switch --reason 'Agent key leaked'"))]
    KillSwitch {
        /// The reason, which goes on the audit trail
        #[arg(long, value_name = "TEXT")]
        reason: String,
        #[command(flatten)]
        confirm: Confirm,
    },
    Api(api::Api),
}

#[derive(Args)]
pub struct Limit {
    /// Stop after this many; all of them, or 50 on a terminal, unless set
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl AdminCommand {
    pub async fn run(self, global: &Global, out: Out) -> Result<Exit> {
        let context = &if matches!(self, Self::Setup(_)) {
            Context::load_to_save(global, out)
        } else {
            Context::load(global, out)
        }?;
        match self {
            Self::Setup(command) => command.run(context).await,
            Self::Executions(command) => command.run(context).await,
            Self::Mandates(command) => command.run(context).await,
            Self::Agents(command) => command.run(context).await,
            Self::Connectors(command) => command.run(context).await,
            Self::Policies(command) => command.run(context).await,
            Self::Consents(command) => command.run(context).await,
            Self::Api(command) => command.run(context).await,
            Self::Events { mandate, limit } => {
                let client = context.administrator().await?;
                let events =
                    mandate.map_or_else(|| client.events(), |id| client.mandate_events(&id));
                let columns = &[
                    ("TIME", "/timestamp"),
                    ("EVENT", "/event_type"),
                    ("EXECUTION", "/payload/execution_id"),
                    ("BY", "/actor/subject_id"),
                ];
                out.stream(events, limit.limit, columns).await
            }
            Self::KillSwitch { reason, confirm } => {
                let client = context.administrator().await?;
                confirm.that(&format!(
                    "This revokes every mandate of {} at {}, and cannot be undone.",
                    client.tenant_id()?,
                    context.base_url()
                ))?;
                let report = client.kill_switch(&reason).await?;
                out.done(
                    &report,
                    &format!("Mandates revoked: {}.", report.revoked_count.unwrap_or_default()),
                )
            }
        }
    }
}

/// One of a wire enum's known values.
fn known<T: for<'a> From<&'a str> + Clone + Send + Sync + 'static>(
    names: &'static [&str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names).map(|name| T::from(&name.to_uppercase()))
}
