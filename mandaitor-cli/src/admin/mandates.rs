use std::path::PathBuf;

use clap::{Args, Subcommand};
use jiff::Timestamp;
use mandaitor_sdk::internal::build;
use mandaitor_sdk::model::{Mandate, NewMandate, RELEASE_ACTION, Subject};

use super::Limit;
use super::terms::Terms;
use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Result};
use crate::files;
use crate::ui::prompt::Confirm;
use crate::ui::{self, Out};

/// Manage mandates, which say what an agent may do and within which limits
#[derive(Subcommand)]
pub enum Mandates {
    /// List the tenant's mandates
    #[command(after_help = example("mandates list"))]
    List(Limit),
    /// Show a mandate, and warn of anything that keeps it from allowing executions
    #[command(after_help = example("mandates show mdt_01J9"))]
    Show(Id),
    /// Create a mandate that lets an agent release requisitions. Bind the agent to it afterwards
    #[command(after_help = example("mandates create --agent agt_01J9 --plant 1000 --approval-above 10000 --max-amount 100000\nmandates create --file mandate.json"))]
    Create {
        /// The agent's id
        #[arg(long, value_name = "ID", required_unless_present = "file")]
        agent: Option<String>,
        #[command(flatten)]
        terms: Box<Terms>,
        /// Take the whole mandate from a JSON file, or from stdin for -
        #[arg(long, value_name = "FILE", conflicts_with_all = ["agent", "Terms"])]
        file: Option<PathBuf>,
    },
    /// Approve a mandate that was created pending a person's approval, so that it takes effect
    #[command(after_help = example("mandates approve mdt_01J9"))]
    Approve {
        #[command(flatten)]
        mandate: Id,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// Suspend a mandate. Nothing is written under it until it is reactivated
    #[command(after_help = example("mandates suspend mdt_01J9"))]
    Suspend(Id),
    /// Put a suspended mandate back in force
    #[command(after_help = example("mandates reactivate mdt_01J9"))]
    Reactivate(Id),
    /// Revoke a mandate. This cannot be undone
    #[command(after_help = example("mandates revoke mdt_01J9"))]
    Revoke {
        #[command(flatten)]
        mandate: Id,
        #[command(flatten)]
        confirm: Confirm,
    },
    /// Print a mandate with its events, Proofs-of-Mandate and receipts, as JSON
    #[command(after_help = example("mandates evidence-pack mdt_01J9 --json | mandaitor verify --expect-state any"))]
    EvidencePack(Id),
}

#[derive(Args)]
pub struct Id {
    /// The mandate's id
    id: String,
}

impl Mandates {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let client = context.administrator().await?;
        let out = context.out;
        let changed = match self {
            Self::List(limit) => {
                let columns = &[
                    ("MANDATE", "/mandate_id"),
                    ("STATUS", "/status"),
                    ("RESOURCES", "/scope/resources"),
                ];
                return out.stream(client.mandates(), limit.limit, columns).await;
            }
            Self::Show(Id { id }) => return show(out, &client.mandate(&id).await?),
            Self::EvidencePack(Id { id }) => {
                out.json(&client.evidence_pack(&id).await?);
                return Ok(Exit::Done);
            }
            Self::Create { file: Some(path), .. } => {
                return show(out, &client.create_mandate(&files::read_json(&path)?).await?);
            }
            Self::Create { agent, terms, .. } => {
                let did = client.agent(&agent.unwrap_or_default()).await?.did.unwrap_or_default();
                let mandate = build!(NewMandate {
                    delegate: Subject::agent(did),
                    ..terms.settle(context, &client)?
                });
                return show(out, &client.create_mandate(&mandate).await?);
            }
            Self::Approve { mandate: Id { id }, confirm } => {
                // A script has named the id itself; a person sees the terms first.
                if ui::prompt::is_interactive() {
                    confirm.that(&format!(
                        "This lets the agent act. {}",
                        summary(&client.mandate(&id).await?)
                    ))?;
                }
                client.approve_mandate(&id).await?
            }
            Self::Suspend(Id { id }) => client.suspend_mandate(&id).await?,
            Self::Reactivate(Id { id }) => client.reactivate_mandate(&id).await?,
            Self::Revoke { mandate: Id { id }, confirm } => {
                confirm.that(&format!("This revokes {id}, and cannot be undone."))?;
                client.revoke_mandate(&id).await?
            }
        };
        let status = changed.status.as_ref().map_or("changed", |status| status.as_str());
        out.done(&changed, &format!("{} is now {status}.", changed.mandate_id))
    }
}

pub fn summary(mandate: &Mandate) -> String {
    let limits = mandate.limits();
    let terms = [
        Some(format!(
            "{} covers {} on {}",
            mandate.mandate_id,
            mandate.actions().join(", "),
            mandate.resources().join(", ")
        )),
        Some(limits.approval_above.map_or("no amount needs an approval".to_owned(), |it| {
            format!("{} approves above {it}", limits.approver)
        })),
        Some(
            limits
                .max_amount
                .map_or("no amount is too high".to_owned(), |cap| format!("nothing above {cap}")),
        ),
        limits.require_mfa.then(|| "every release needs an approval with MFA".to_owned()),
        limits.expires_at.map(|end| format!("until {end:.0}")),
    ];
    terms.into_iter().flatten().collect::<Vec<_>>().join("; ") + "."
}

fn show(out: Out, mandate: &Mandate) -> Result<Exit> {
    out.object(mandate)?;
    for flaw in mandate.flaws(RELEASE_ACTION, Timestamp::now()) {
        ui::warn(&flaw.to_string());
    }
    Ok(Exit::Done)
}
