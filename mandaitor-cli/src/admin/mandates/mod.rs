//! `mandaitor mandates`, and the code for mandates that `setup`, `tenant` and `doctor` share.
//!
//! `terms` builds a mandate from flags, and `plan` puts new mandates in force before it revokes old
//! ones. `replace` combines the two. `marks` and `events` record and read why a mandate was created
//! or revoked. `view`, `overlap` and `waiting` produce what the user is shown.

pub mod events;
mod late_stop;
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

/// The fields that the service adds to a mandate, and does not accept in a new one.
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
            Self::List { status, limit } => return list(&client, out, status, limit.limit).await,
            Self::Show(MandateIdArg { id }) => {
                return show(&client, out, &client.mandate(&id).await?).await;
            }
            Self::EvidencePack(MandateIdArg { id }) => {
                return print_evidence_pack(&client, out, &id).await;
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
                approve(&client, &id, confirm).await?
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
                confirm.confirm(&format!("This revokes {id}, and cannot be undone."))?;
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

async fn list(
    client: &TenantClient,
    out: Output,
    status: Option<MandateStatus>,
    limit: Option<usize>,
) -> Result<Exit> {
    let agents = agents_for_names(client, out).await;
    let cells = |mandate: &Mandate| view::cells(mandate, &agents);
    // A mandate whose status cannot be read might match, so it is listed too.
    let is_wanted = |mandate: &Mandate| {
        status.is_none() || mandate.status.is_none() || mandate.status == status
    };
    let mandates = client.mandates().try_filter(|mandate| ready(is_wanted(mandate)));
    out.stream(mandates, limit, view::HEADINGS, cells).await
}

async fn print_evidence_pack(client: &TenantClient, out: Output, id: &str) -> Result<Exit> {
    match client.evidence_pack(id).await.map_err(Failure::from) {
        Ok(pack) => {
            out.json(&pack);
            Ok(Exit::Done)
        }
        Err(failure) if failure.error == "UNREADABLE_ANSWER" => {
            Err(failure.hint("If the pack is too large, `mandaitor audit export` has no limit."))
        }
        Err(failure) => Err(failure),
    }
}

async fn approve(client: &TenantClient, id: &str, confirm: ConfirmFlag) -> Result<Mandate> {
    // A person sees the terms first. A script has chosen the id itself, and is not asked.
    if ui::prompt::is_interactive() {
        let agents = client.agents().all().await.unwrap_or_default();
        let mandate = client.mandate(id).await?;
        ui::to_stderr(&view::details(&mandate, &agents).lines().join("\n"));
        confirm.confirm("This lets the agent act on these terms.")?;
    }
    let approved = client.approve_mandate(id).await?;
    if let Some(command) = marks::command_that_finishes(&approved) {
        ui::note(&format!("To finish the replacement, run {command}."));
    }
    Ok(approved)
}

/// Reads a new mandate from a JSON file. The fields that the service sets are removed. If the file
/// is a copy of an existing mandate, this program's marks are removed from its metadata too.
fn read_mandate(path: &Path, client: &TenantClient) -> Result<NewMandate> {
    let mut mandate: NewMandate = files::read_json(path)?;
    // The SDK refuses another tenant's mandate, but `tenant_id` is removed below, before the SDK
    // could check it.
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

/// Warns if the mandate's delegate is not a registered agent. That is not an error, because `POST
/// /verify` also works for delegates that are not registered.
async fn warn_of_an_unknown_agent(client: &TenantClient, mandate: &Mandate) {
    let Ok(agents) = client.agents().all().await else { return };
    let may_be_its_delegate =
        |agent: &Agent| agent.did.as_ref().is_none_or(|did| mandate.is_delegated_to(did));
    if !agents.iter().any(may_be_its_delegate) {
        ui::warn("its delegate is no agent of this tenant, so it can back no execution");
    }
}

/// Returns the agents, so that a mandate can be shown with its agent's name. Returns none for JSON
/// output or if they cannot be read, and the DID is then shown.
async fn agents_for_names(client: &TenantClient, out: Output) -> Vec<Agent> {
    if out.is_json() { Vec::new() } else { client.agents().all().await.unwrap_or_default() }
}

/// Prints the mandate, and warns of its flaws and of other mandates that overlap it.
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
