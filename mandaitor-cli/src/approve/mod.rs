//! The approver's commands: `approve`, `reject`, `inbox`, `history` and `consents show`.
//!
//! Nothing is approved unseen: an execution's approval carries the digest of the card that was on
//! the screen, or the digest that the caller passed with `--digest`. A *plain* consent request
//! belongs to no execution and has no digest, so a script approves it with `--yes`.
//!
//! `session` loops over the inbox, and `lookup` finds a request by its id. `review` shows one
//! request's `card` and asks the `questions`. `decision` sends the answer and reports the outcome,
//! and `outdated` handles a card that changed in the meantime. They share one [`Reviewer`].

mod card;
mod decision;
mod failures;
mod history;
mod inbox;
mod listing;
mod lookup;
mod mandate;
mod outdated;
mod questions;
mod recap;
mod review;
mod reviewer;
mod session;

use clap::Args;

use self::failures::needs_digest;
pub use self::history::History;
pub use self::inbox::Inbox;
use self::questions::Choice;
use self::review::ReviewOutcome;
use self::reviewer::Reviewer;
use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::mock;
use crate::ui::prompt::{self, ConfirmFlag};

/// Read what waits for you, and decide
///
/// With no ID it lists what waits, soonest to expire first. With no terminal it needs --digest and
/// MANDAITOR_TOKEN.
#[derive(Args)]
#[command(after_help = example(
    "approve\napprove 10000124\napprove exe_01J9ZK3Q7V8D2M5N6P4R1S0T9W --digest sha-256:xOHyKqgWJ5RyB02kTXaav6Vm_dd5L7toyJHMYQp1qLc"
))]
pub struct Approve {
    /// The record's number, the id of the execution or consent request, or the link from the email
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
    /// The record's number, the id of the execution or consent request, or the link from the email
    id: String,
    /// A comment for the audit trail
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
    #[command(flatten)]
    confirm: ConfirmFlag,
}

impl Approve {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let has_confirming_flag = self.digest.is_some() || self.yes;
        if !has_confirming_flag && !prompt::is_interactive() {
            return Err(needs_digest());
        }
        let mut reviewer = Reviewer::open(context, self.comment, !self.no_wait).await?;
        let Some(id) = self.id else { return reviewer.review_inbox().await };
        let id = lookup::parse_id(&id)?;
        // Only MANDAITOR_TOKEN can approve without a prompt. With a stored sign-in the person is
        // always asked, whatever the flags say. On a terminal, --yes alone does not skip the card.
        let has_explicit_token = context.settings.token.is_some();
        if has_confirming_flag
            && has_explicit_token
            && (self.digest.is_some() || !prompt::is_interactive())
        {
            return reviewer.decide_without_prompt(&id, Choice::Approve, self.digest).await;
        }
        review_one(reviewer, &id, self.digest, None).await
    }
}

impl Reject {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let id = lookup::parse_id(&self.id)?;
        let mut reviewer = Reviewer::open(context, self.comment, false).await?;
        if self.confirm.yes || !prompt::is_interactive() {
            return reviewer.decide_without_prompt(&id, Choice::Reject, None).await;
        }
        review_one(reviewer, &id, None, Some(Choice::Reject)).await
    }
}

/// Reviews the one request that `id` names. Fails if the person leaves it undecided.
async fn review_one(
    mut reviewer: Reviewer<'_>,
    id: &str,
    digest: Option<String>,
    preset_choice: Option<Choice>,
) -> Result<Exit> {
    let review = async |reviewer: &mut Reviewer<'_>| {
        let found = reviewer.find(id).await?;
        match reviewer.review(found, digest, preset_choice).await? {
            ReviewOutcome::Decided(exit) => Ok(exit),
            ReviewOutcome::Back | ReviewOutcome::Quit => {
                Err(Failure::new(Exit::NothingDecided, "SKIPPED", "you left it undecided"))
            }
        }
    };
    let result = reviewer.until_interrupted(review).await;
    if result.as_ref().is_err_and(|failure| failure.exit == Exit::Interrupted) {
        reviewer.recap.print();
    }
    result
}

/// Prints a request's card for `consents show`, with nothing cut short.
pub async fn show(context: &Context, id: &str) -> Result<Exit> {
    let id = lookup::parse_id(id)?;
    let client = context.administrator().await?;
    let found = lookup::at_most_one(lookup::search(&client, &id).await?, &id)?;
    let Some(lookup::FoundConsent { consent, .. }) = found else {
        return Err(lookup::not_found(context, &id).await);
    };
    if context.out.is_json() {
        return context.out.object(&consent);
    }
    let status =
        consent.status.as_ref().map(|status| format!("{} is {status}.", consent.consent_id));
    context.out.lines(&card::lines(&consent, true, mock::tenant_time(context, &client).await));
    context.out.done(&consent, &status.unwrap_or_default())
}
