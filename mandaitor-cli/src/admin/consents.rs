//! `mandaitor consents`: lists, shows and raises consent requests. The `approve` module decides
//! them.

use std::time::Duration;

use clap::{Args, Subcommand};
use mandaitor_sdk::model::{Amount, Consent, ConsentStatus, NewConsent, ToolCall, Urgency};
use mandaitor_sdk::text::Card;
use serde_json::Value;

use super::policies;
use crate::args::{example, one_of};
use crate::config::Context;
use crate::failure::{Exit, Result};
use crate::ui::{self, Details, or_not_known, warn_if_cut};
use crate::{approve, values};

/// List, show and raise consent requests. `approve` and `reject` decide them
#[derive(Subcommand)]
pub enum Consents {
    /// List the consent requests under a mandate, newest first
    #[command(after_help = example("consents list --mandate mdt_01J9 --status APPROVED"))]
    List {
        /// The mandate's id
        #[arg(long, value_name = "ID")]
        mandate: String,
        /// List only the requests in this status
        #[arg(long, ignore_case = true, value_parser = one_of::<ConsentStatus>(ConsentStatus::KNOWN))]
        status: Option<ConsentStatus>,
    },
    /// Show a consent request's card, with all of the requester's words
    #[command(after_help = example("consents show exe_01J9"))]
    Show {
        /// The consent request's id, its execution's id, or a link to either
        id: String,
    },
    Raise(RaiseConsent),
}

/// Raise a consent request, as an application would
#[derive(Args)]
#[command(after_help = example("consents raise payments.send to=ACME --mandate mdt_01J9 --amount 450 --currency EUR"))]
pub struct RaiseConsent {
    /// The name of the tool that needs the consent
    tool: String,
    /// The tool's arguments, as KEY=TEXT or KEY:=JSON
    #[arg(value_name = "KEY=VALUE", value_parser = values::assignment)]
    arguments: Vec<(String, Value)>,
    /// The mandate, whose principal decides
    #[arg(long, value_name = "ID")]
    mandate: String,
    /// The agent that it concerns
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
    /// Why the consent is needed, for the approver
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// The amount of money at stake
    #[arg(long, value_parser = policies::parse_amount, requires = "currency")]
    amount: Option<Amount>,
    /// The currency of that amount
    #[arg(long, value_name = "CODE")]
    currency: Option<String>,
    /// How urgent the request is
    #[arg(long, ignore_case = true, value_parser = one_of::<Urgency>(Urgency::KNOWN))]
    urgency: Option<Urgency>,
    /// How long the request waits for a decision; an hour unless set
    #[arg(long, value_name = "DURATION", value_parser = values::duration)]
    ttl: Option<Duration>,
}

impl Consents {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Show { id } => approve::show(context, &id).await,
            Self::List { mandate, status } => {
                let history =
                    context.administrator().await?.consent_history(&mandate, status).await?;
                warn_if_cut(&history);
                let headings = ["TIME", "CONSENT", "STATUS", "REQUEST", "APPROVER", "DECIDED BY"];
                context.out.list_as(&history.items, &headings, cells)
            }
            Self::Raise(raise) => {
                let call = ToolCall::new(
                    raise.tool,
                    values::assignments_to_object(raise.arguments)?.into(),
                );
                let mut consent = NewConsent::new(raise.mandate, call);
                consent.agent_id = raise.agent;
                consent.reason = raise.reason;
                consent.amount = raise.amount;
                consent.currency = raise.currency.map(|code| code.to_uppercase());
                consent.urgency = raise.urgency;
                consent.ttl_seconds =
                    raise.ttl.map(|ttl| ttl.as_secs().try_into().unwrap_or(u32::MAX));
                let raised = context.administrator().await?.raise_consent(&consent).await?;
                context.out.details(&raised, details(&raised))
            }
        }
    }
}

fn cells(consent: &Consent) -> Vec<String> {
    vec![
        or_not_known(ui::time(consent.created_at.as_ref())),
        consent.consent_id.clone(),
        or_not_known(consent.status.as_ref()),
        Card::of(consent).stakes,
        or_not_known(consent.approver_subject_id.as_ref()),
        consent.decided_by.clone().unwrap_or_default(),
    ]
}

fn details(consent: &Consent) -> Details {
    let mut rows = Details::default();
    rows.add("Consent", Some(&consent.consent_id));
    rows.add("Status", consent.status.as_ref());
    rows.add("Request", Some(Card::of(consent).stakes));
    rows.add("Approver", consent.approver_subject_id.as_ref());
    rows.add_if_present("Decided by", consent.decided_by.as_ref());
    rows.add_quoted("Comment", consent.comment.as_ref());
    rows.add("Expires", ui::time(consent.expires_at.as_ref()));
    rows
}
