//! The approver's commands.

mod card;
mod decision;
mod inbox;
mod lookup;
mod review;

use clap::Args;

pub use self::inbox::Inbox;
use self::review::{Choice, Reviewer};
use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::ui;
use crate::ui::prompt::{self, Confirm};

/// Read what waits for you, and decide
///
/// With no ID it walks your inbox, one card at a time. With no terminal it needs --digest and
/// MANDAITOR_TOKEN.
#[derive(Args)]
#[command(after_help = example(
    "approve\napprove exe_01J9ZK3Q7V8D2M5N6P4R1S0T9W --digest sha-256:xOHyKqgWJ5RyB02kTXaav6Vm_dd5L7toyJHMYQp1qLc"
))]
pub struct Approve {
    /// An execution's id, a consent request's id, or a link to either
    id: Option<String>,
    /// The digest on the card that you saw
    #[arg(long, requires = "id")]
    digest: Option<String>,
    /// A comment for the audit trail
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
    /// Approve a plain consent request without a terminal. It never approves an execution
    #[arg(long, requires = "id")]
    yes: bool,
    /// Do not follow the execution to its outcome
    #[arg(long)]
    no_wait: bool,
}

/// Reject a request that waits for your decision
#[derive(Args)]
#[command(after_help = example("reject exe_01J9ZK3Q7V8D2M5N6P4R1S0T9W --comment 'Not in this quarter'"))]
pub struct Reject {
    /// An execution's id, a consent request's id, or a link to either
    id: String,
    /// A comment for the audit trail
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
    #[command(flatten)]
    confirm: Confirm,
}

impl Approve {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let is_prepared = self.digest.is_some() || self.yes;
        if !is_prepared && !prompt::is_interactive() {
            return Err(needs_digest());
        }
        let mut reviewer = Reviewer::open(context, self.comment, !self.no_wait).await?;
        let Some(id) = self.id else { return walk_inbox(&mut reviewer).await };
        let id = lookup::id_in(&id)?;
        // A stored sign-in never approves unasked, whatever the flags say.
        if is_prepared
            && context.settings.token.is_some()
            && (self.digest.is_some() || !prompt::is_interactive())
        {
            return reviewer.decide_unasked(&id, Choice::Approve, self.digest).await;
        }
        let consent = reviewer.find(&id).await?;
        let skipped =
            || Failure::new(Exit::NothingDecided, "SKIPPED", "nothing was decided; it still waits");
        reviewer.review(consent, self.digest, None).await?.ok_or_else(skipped)
    }
}

impl Reject {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let id = lookup::id_in(&self.id)?;
        let mut reviewer = Reviewer::open(context, self.comment, false).await?;
        if self.confirm.yes || !prompt::is_interactive() {
            return reviewer.decide_unasked(&id, Choice::Reject, None).await;
        }
        let consent = reviewer.find(&id).await?;
        let kept = || {
            Failure::new(Exit::NothingDecided, "SKIPPED", "nothing was rejected; it still waits")
        };
        reviewer.review(consent, None, Some(Choice::Reject)).await?.ok_or_else(kept)
    }
}

/// Prints a request's card, with all of the requester's words.
pub async fn show(context: &Context, id: &str) -> Result<Exit> {
    let id = lookup::id_in(id)?;
    let consent = lookup::consent(&context.administrator().await?, &id)
        .await?
        .ok_or_else(|| lookup::not_found(&id))?;
    if context.out.is_json() {
        return context.out.object(&consent);
    }
    let status =
        consent.status.as_ref().map(|status| format!("{} is {status}.", consent.consent_id));
    context.out.lines(&card::lines(&consent, true));
    context.out.done(&consent, &status.unwrap_or_default())
}

fn needs_digest() -> Failure {
    Failure::usage(
        "there is no terminal to show the card on: give the ID and, with --digest, the digest \
         that you saw",
    )
    .hint(
        "`mandaitor consents show ID` prints the card. A plain consent request takes --yes \
         instead.",
    )
}

/// Oldest first. Each card is read again just before it is shown.
async fn walk_inbox(reviewer: &mut Reviewer<'_>) -> Result<Exit> {
    let pending = reviewer.inbox().await?;
    ui::warn_if_cut(&pending);
    let total = pending.items.len();
    let mut exit = Exit::Done;
    let mut decided = 0;
    for (index, listed) in pending.items.into_iter().rev().enumerate() {
        ui::note(&format!("Request {} of {total}", index + 1));
        let reviewed = match reviewer.find(&listed.consent_id).await {
            Ok(consent) => reviewer.review(consent, None, None).await,
            Err(failure) => Err(failure),
        };
        let ended = match reviewed {
            Err(failure) if failure.error == prompt::CANCELLED => break,
            Err(failure) => reviewer.context.out.fail(&failure),
            Ok(Some(exit)) => {
                decided += 1;
                exit
            }
            Ok(None) => Exit::Done,
        };
        exit = if exit == Exit::Done { ended } else { exit };
        ui::to_stderr("");
    }
    ui::note(&if total == 0 {
        "Nothing waits for your decision.".to_owned()
    } else {
        format!("You decided {decided} of {total}.")
    });
    Ok(exit)
}
