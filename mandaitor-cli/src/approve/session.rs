//! `mandaitor approve` with no id: shows the inbox, reviews the chosen request, and shows the inbox
//! again until it is empty or the person quits.

use mandaitor_sdk::model::Consent;

use super::review::ReviewOutcome;
use super::reviewer::Reviewer;
use super::{history, listing};
use crate::failure::{Exit, Result};
use crate::ui;
use crate::ui::picker::Picker;

#[derive(Default)]
struct InboxSession {
    /// The session's exit code: the most urgent one of the requests that did not end well.
    exit: Option<Exit>,
    /// The inbox as it was last read, soonest to expire first.
    waiting: Vec<Consent>,
    /// False for as long as the inbox has only been found empty.
    has_shown_requests: bool,
}

impl Reviewer<'_> {
    /// Works through the inbox. If any request was shown, the recap is printed however the session
    /// ends.
    pub async fn review_inbox(&mut self) -> Result<Exit> {
        let mut session = InboxSession::default();
        let result = self
            .until_interrupted(async |reviewer| reviewer.review_until_done(&mut session).await)
            .await;
        if session.has_shown_requests {
            self.recap.print();
        }
        match (result, session.exit) {
            (Ok(()), _) => {}
            // A decision's exit code matters more than a later failure to read or show the list.
            (Err(failure), Some(exit)) if failure.exit != Exit::Interrupted => {
                ui::warn(&failure.message);
                return Ok(exit);
            }
            (Err(failure), _) => return Err(failure),
        }
        if session.waiting.is_empty() {
            ui::note("Nothing waits for your decision.");
        } else {
            ui::note(&listing::totals(&session.waiting));
        }
        if !session.has_shown_requests {
            history::mention_expiries(self.context, &self.client, self.now().await).await;
        }
        Ok(session.exit.unwrap_or(Exit::Done))
    }

    async fn review_until_done(&mut self, session: &mut InboxSession) -> Result<()> {
        let mut cursor = 0;
        loop {
            let inbox = self.inbox().await?;
            if !session.has_shown_requests {
                ui::warn_if_cut(&inbox);
            }
            session.waiting = listing::soonest_first(inbox.items);
            if session.waiting.is_empty() {
                return Ok(());
            }
            // If only one request waits at the start, its card is opened without a list.
            self.has_list = session.has_shown_requests || session.waiting.len() > 1;
            session.has_shown_requests = true;
            if self.has_list {
                let Some(chosen) = self.pick(&session.waiting, cursor).await? else {
                    return Ok(());
                };
                cursor = chosen;
            }
            // The list may have been on the screen for hours, so the request is read again.
            let outcome = match self.find(&session.waiting[cursor].consent_id).await {
                Ok(found) => self.review(found, None, None).await,
                Err(failure) => Err(failure),
            };
            let exit = match outcome {
                Ok(ReviewOutcome::Decided(exit)) => exit,
                Ok(ReviewOutcome::Back) if self.has_list => Exit::Done,
                Ok(ReviewOutcome::Back | ReviewOutcome::Quit) => return Ok(()),
                Err(failure) if failure.exit == Exit::Interrupted => return Err(failure),
                Err(failure) => self.context.out.fail(&failure),
            };
            let is_most_urgent =
                session.exit.is_none_or(|earlier| exit.urgency_rank() < earlier.urgency_rank());
            if exit != Exit::Done && is_most_urgent {
                session.exit = Some(exit);
            }
            ui::to_stderr("");
        }
    }

    /// Lets the person choose a request, starting at `cursor`. Returns `None` if they quit.
    async fn pick(&self, waiting: &[Consent], cursor: usize) -> Result<Option<usize>> {
        let (headings, rows) = listing::table(waiting, self.now().await);
        Picker { title: &listing::totals(waiting), headings, rows: &rows }.pick(cursor)
    }
}
