pub mod events;
pub mod lookup;
pub mod marks;
pub mod overlap;
pub mod plan;
mod replace;
pub mod terms;
pub mod view;
pub mod waiting;

use std::future::ready;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use futures_util::TryStreamExt;
use jiff::Timestamp;
use mandaitor_sdk::model::{Agent, Mandate, MandateStatus, NewMandate, RELEASE_ACTION, Subject};
use mandaitor_sdk::{ConfigError, TenantClient};
use serde_json::Value;

use self::terms::TermFlags;
use super::agents::did_of;
use super::limit::LimitFlag;
use crate::args::{example, one_of};
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::ui::prompt::ConfirmFlag;
use crate::ui::{self, Output};
use crate::{files, mock};

/// What the service adds to a mandate, and does not take in a new one.
const SET_BY_THE_SERVICE: [&str; 8] = [
    "mandate_id",
    "tenant_id",
    "status",
    "proof",
    "created_at",
    "created_by",
    "approved_by",
    "updated_at",
];

/// Manage mandates, which say what an agent may do and within which limits
#[derive(Subcommand)]
pub enum Mandates {
    /// List the tenant's mandates
    #[command(after_help = example("mandates list --status ACTIVE"))]
    List {
        /// List only the mandates in this status
        #[arg(long, ignore_case = true, value_parser = one_of::<MandateStatus>(MandateStatus::KNOWN))]
        status: Option<MandateStatus>,
        #[command(flatten)]
        limit: LimitFlag,
    },
    /// Show a mandate, and warn of anything that keeps it from allowing executions
    #[command(after_help = example("mandates show mdt_01J9"))]
    Show(MandateIdArg),
    /// Create a mandate that lets an agent release requisitions. Bind the agent to it afterwards
    #[command(after_help = example("mandates create --agent agt_01J9 --plant 1000 --approval-above 10000 --max-amount 100000\nmandates create --file mandate.json"))]
    Create {
        /// The agent's id
        #[arg(long, value_name = "ID", required_unless_present = "file")]
        agent: Option<String>,
        #[command(flatten)]
        terms: Box<TermFlags>,
        /// Take the whole mandate from a JSON file, such as `mandates show --json` prints; - is stdin
        #[arg(long, value_name = "FILE", conflicts_with_all = ["agent", "TermFlags"])]
        file: Option<PathBuf>,
    },
    Replace(Box<replace::Replace>),
    /// Approve a mandate that was created pending a person's approval, so that it takes effect
    #[command(after_help = example("mandates approve mdt_01J9"))]
    Approve {
        #[command(flatten)]
        mandate: MandateIdArg,
        #[command(flatten)]
        confirm: ConfirmFlag,
    },
    /// Suspend a mandate. Nothing is written under it until it is reactivated
    #[command(after_help = example("mandates suspend mdt_01J9 --reason 'Year-end close'"))]
    Suspend {
        #[command(flatten)]
        mandate: MandateIdArg,
        #[command(flatten)]
        reason: ReasonFlag,
    },
    /// Put a suspended mandate back in force
    #[command(after_help = example("mandates reactivate mdt_01J9"))]
    Reactivate(MandateIdArg),
    /// Revoke a mandate. This cannot be undone
    #[command(after_help = example("mandates revoke mdt_01J9 --reason 'The project has ended'"))]
    Revoke {
        #[command(flatten)]
        mandate: MandateIdArg,
        #[command(flatten)]
        reason: ReasonFlag,
        #[command(flatten)]
        confirm: ConfirmFlag,
    },
    /// Print a mandate with its events, Proofs-of-Mandate and receipts, as JSON
    #[command(after_help = example("mandates evidence-pack mdt_01J9 --json | mandaitor verify --expect-state any"))]
    EvidencePack(MandateIdArg),
}

#[derive(Args)]
pub struct MandateIdArg {
    /// The mandate's id
    id: String,
}

#[derive(Args)]
pub struct ReasonFlag {
    /// The reason, which goes on the audit trail
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

impl Mandates {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let client = context.administrator().await?;
        let out = context.out;
        let changed = match self {
            Self::List { status, limit } => {
                let agents = agents_for_names(&client, out).await;
                let cells = |mandate: &Mandate| view::cells(mandate, &agents);
                let is_wanted =
                    |it: &Mandate| status.is_none() || it.status.is_none() || it.status == status;
                let mandates = client.mandates().try_filter(|it| ready(is_wanted(it)));
                return out.stream(mandates, limit.limit, view::HEADINGS, cells).await;
            }
            Self::Show(MandateIdArg { id }) => {
                return show(&client, out, &client.mandate(&id).await?).await;
            }
            Self::EvidencePack(MandateIdArg { id }) => {
                let pack =
                    client.evidence_pack(&id).await.map_err(|error| match Failure::from(error) {
                        failure if failure.error == "UNREADABLE_ANSWER" => failure.hint(
                            "If the pack is too large, `mandaitor audit export` has no limit.",
                        ),
                        failure => failure,
                    });
                out.json(&pack?);
                return Ok(Exit::Done);
            }
            Self::Create { file: Some(path), .. } => {
                let mandate = client.create_mandate(&read_mandate(&path, &client)?).await?;
                warn_of_an_unknown_agent(&client, &mandate).await;
                return show(&client, out, &mandate).await;
            }
            Self::Create { agent, mut terms, .. } => {
                terms.now = mock::tenant_time(context, &client).await;
                let agent = client.agent(&agent.unwrap_or_default()).await?;
                let delegate = Subject::agent(did_of(&agent)?);
                let mut mandate = terms.new_mandate(context, &client, None)?;
                mandate.delegate = delegate;
                return show(&client, out, &client.create_mandate(&mandate).await?).await;
            }
            Self::Replace(replace) => return replace.run(context, &client).await,
            Self::Approve { mandate: MandateIdArg { id }, confirm } => {
                // A script has named the id itself; a person sees the terms first.
                if ui::prompt::is_interactive() {
                    let agents = client.agents().all().await.unwrap_or_default();
                    ui::to_stderr(
                        &view::details(&client.mandate(&id).await?, &agents).lines().join("\n"),
                    );
                    confirm.that("This lets the agent act on these terms.")?;
                }
                let approved = client.approve_mandate(&id).await?;
                if let Some(command) = marks::command_that_finishes(&approved) {
                    ui::note(&format!("To finish the replacement, run {command}."));
                }
                approved
            }
            Self::Suspend { mandate: MandateIdArg { id }, reason: ReasonFlag { reason } } => {
                let suspended = match reason {
                    Some(reason) => client.suspend_mandate_with_reason(&id, &reason).await?,
                    None => client.suspend_mandate(&id).await?,
                };
                waiting::print_list(&client, &id, waiting::AFTER_A_WITHDRAWAL).await;
                suspended
            }
            Self::Reactivate(MandateIdArg { id }) => client.reactivate_mandate(&id).await?,
            Self::Revoke {
                mandate: MandateIdArg { id },
                reason: ReasonFlag { reason },
                confirm,
            } => {
                waiting::print_list(&client, &id, waiting::AFTER_A_WITHDRAWAL).await;
                confirm.that(&format!("This revokes {id}, and cannot be undone."))?;
                match reason {
                    Some(reason) => client.revoke_mandate_with_reason(&id, &reason).await?,
                    None => client.revoke_mandate(&id).await?,
                }
            }
        };
        let sentence = match &changed.status {
            Some(status) => format!("{} is now {status}.", changed.mandate_id),
            None => format!(
                "The service accepted the change to {}; its status is not known.",
                changed.mandate_id
            ),
        };
        out.done(&changed, &sentence)
    }
}

fn read_mandate(path: &Path, client: &TenantClient) -> Result<NewMandate> {
    let mut mandate: NewMandate = files::read_json(path)?;
    // The field is removed below, so the SDK would not see it.
    if let Some(stated) = mandate.extra.get("tenant_id").and_then(Value::as_str)
        && stated != client.tenant_id()?
    {
        let named = client.tenant_id()?.to_owned();
        let refusal = Failure::from(ConfigError::ForeignObject { named, stated: stated.into() });
        return Err(refusal.hint(
            "To copy its terms, remove tenant_id from the file, and name this tenant's agent and \
             approver in it.",
        ));
    }
    let is_a_copy = mandate.extra.contains_key("mandate_id");
    mandate.extra.retain(|field, _| !SET_BY_THE_SERVICE.contains(&field.as_str()));
    if is_a_copy && mandate.metadata.is_some() {
        mandate.metadata = Some(marks::foreign_metadata(mandate.metadata.as_ref()).into());
    }
    Ok(mandate)
}

/// A delegate need not be a registered agent for `POST /verify`, so this is no reason to refuse.
async fn warn_of_an_unknown_agent(client: &TenantClient, mandate: &Mandate) {
    let Ok(agents) = client.agents().all().await else { return };
    let may_be_its_delegate =
        |agent: &Agent| agent.did.as_ref().is_none_or(|did| mandate.is_delegated_to(did));
    if !agents.iter().any(may_be_its_delegate) {
        ui::warn("its delegate is no agent of this tenant, so it can back no execution");
    }
}

/// Where the agents cannot be read, their DIDs stand for their names.
async fn agents_for_names(client: &TenantClient, out: Output) -> Vec<Agent> {
    if out.is_json() { Vec::new() } else { client.agents().all().await.unwrap_or_default() }
}

async fn show(client: &TenantClient, out: Output, mandate: &Mandate) -> Result<Exit> {
    out.details(mandate, view::details(mandate, &agents_for_names(client, out).await))?;
    for flaw in mandate.flaws(RELEASE_ACTION, Timestamp::now()) {
        ui::warn(&flaw.to_string());
    }
    match client.mandates().all().await {
        Ok(others) => {
            for warning in others.iter().filter_map(|other| overlap::warning(other, mandate)) {
                ui::warn(&warning);
            }
        }
        Err(error) => {
            ui::warn(&format!("it is not known whether another mandate overlaps it: {error}"))
        }
    }
    Ok(Exit::Done)
}
