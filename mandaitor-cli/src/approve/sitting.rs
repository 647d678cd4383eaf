//! Working through the inbox: the list, a card, and the list again.

use mandaitor_sdk::model::Consent;

use super::review::Reviewed;
use super::reviewer::Reviewer;
use super::{history, listing};
use crate::failure::{Exit, Result};
use crate::ui;
use crate::ui::picker::Picker;

#[derive(Default)]
struct Sitting {
    /// Of a decision that is in doubt, or else of the first request that did not end well.
    exit: Option<Exit>,
    /// At the last look.
    waiting: Vec<Consent>,
    has_begun: bool,
}

impl Reviewer<'_> {
    /// However it ends, it ends with the recap.
    pub async fn sit(&mut self) -> Result<Exit> {
        let mut sitting = Sitting::default();
        let ended = self.until_interrupted(async |it| it.go_through(&mut sitting).await).await;
        if sitting.has_begun {
            self.recap.print();
        }
        match (ended, sitting.exit) {
            (Ok(()), _) => {}
            // How a decision ended matters more than that the list could not be read again.
            (Err(failure), Some(exit)) if failure.exit != Exit::Interrupted => {
                ui::warn(&failure.message);
                return Ok(exit);
            }
            (Err(failure), _) => return Err(failure),
        }
        if sitting.waiting.is_empty() {
            ui::note("Nothing waits for your decision.");
        } else {
            ui::note(&listing::totals(&sitting.waiting));
        }
        if !sitting.has_begun {
            history::mention_expiries(self.context, &self.client, self.now().await).await;
        }
        Ok(sitting.exit.unwrap_or(Exit::Done))
    }

    async fn go_through(&mut self, sitting: &mut Sitting) -> Result<()> {
        let mut cursor = 0;
        loop {
            let inbox = self.inbox().await?;
            if !sitting.has_begun {
                ui::warn_if_cut(&inbox);
            }
            sitting.waiting = listing::soonest_first(inbox.items);
            if sitting.waiting.is_empty() {
                return Ok(());
            }
            self.has_list = sitting.has_begun || sitting.waiting.len() > 1;
            sitting.has_begun = true;
            if self.has_list {
                let Some(chosen) = self.pick(&sitting.waiting, cursor).await? else {
                    return Ok(());
                };
                cursor = chosen;
            }
            // The list may have stood for hours, so the card is read again.
            let reviewed = match self.find(&sitting.waiting[cursor].consent_id).await {
                Ok(found) => self.review(found, None, None).await,
                Err(failure) => Err(failure),
            };
            let exit = match reviewed {
                Ok(Reviewed::Decided(exit)) => exit,
                Ok(Reviewed::Back) if self.has_list => Exit::Done,
                Ok(Reviewed::Back | Reviewed::Quit) => return Ok(()),
                Err(failure) if failure.exit == Exit::Interrupted => return Err(failure),
                Err(failure) => self.context.out.fail(&failure),
            };
            if exit == Exit::MayHaveBeenTaken || sitting.exit.is_none() && exit != Exit::Done {
                sitting.exit = Some(exit);
            }
            ui::to_stderr("");
        }
    }

    async fn pick(&self, waiting: &[Consent], cursor: usize) -> Result<Option<usize>> {
        let (headings, rows) = listing::table(waiting, self.now().await);
        Picker { title: &listing::totals(waiting), headings, rows: &rows }.pick(cursor)
    }
}
