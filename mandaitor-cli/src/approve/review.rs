//! Showing one request and asking, until it is decided.

use mandaitor_sdk::model::{ApprovalCard, Consent};
use mandaitor_sdk::text::Card;

use super::failures::{needs_digest, no_longer_pending};
use super::lookup::{self, Found};
use super::questions::{self, Action, Choice, Comment};
use super::reviewer::Reviewer;
use super::{card, mandate};
use crate::auth;
use crate::failure::{Exit, Failure, Result};
use crate::ui::{self, prompt};

pub enum Reviewed {
    Decided(Exit),
    Back,
    Quit,
}

impl Reviewer<'_> {
    /// Shows the card and asks, until it is decided or left. What is sent is always the digest and
    /// the consent id of the card that was on the screen.
    pub async fn review(
        &mut self,
        found: Found,
        expected_digest: Option<String>,
        only: Option<Choice>,
    ) -> Result<Reviewed> {
        let asked_for = found.consent.clone();
        let (mut consent, mut notice) = self.as_it_waits(found).await?;
        let mut comment = Comment::new(self.comment.clone());
        if !card::changed_rows(&asked_for, &consent).is_empty() {
            comment = comment.outdated();
        }
        if expected_digest.is_some() && expected_digest != Card::of(&consent).digest {
            notice.extend(card::alert(
                "The digest that you gave is not this card's. Read the card before you decide.",
            ));
        }
        loop {
            let card = Card::of(&consent);
            let has_mfa = self.client.credential().identity().is_some_and(|it| it.mfa);
            // Many providers leave MFA out of their tokens, so the API has the last word.
            let lacks_mfa = card.mfa_required == Some(true) && !has_mfa;
            let mut lines = card::heading(self.context, &self.client).await;
            lines.extend(card::lines(&consent, false, self.now().await));
            lines.append(&mut notice);
            let foreseen = mandate::what_approving_does(&self.client, &consent).await;
            lines.extend(foreseen.iter().flat_map(|text| card::alert(text)));
            if lacks_mfa {
                lines.extend(card::alert("This needs MFA, and your sign-in does not show it."));
            }
            ui::to_stderr(&lines.join("\n"));

            let action = match only {
                Some(choice) if !lacks_mfa => Action::Decide(choice),
                _ => questions::action(&card, self.has_list, lacks_mfa)?,
            };
            let choice = match action {
                Action::Decide(choice) => choice,
                Action::Back => return Ok(Reviewed::Back),
                Action::Quit => return Ok(Reviewed::Quit),
                Action::SignIn => {
                    self.client = auth::sign_in_again(self.context, &self.client).await?;
                    continue;
                }
            };
            let Some(text) = confirmed_comment(&card, choice, &comment)? else {
                if only.is_some() {
                    return Ok(Reviewed::Back);
                }
                ui::to_stderr("");
                notice = card::alert("You did not confirm, so that was not sent.");
                continue;
            };

            let error = match self.send(&consent, choice, card.digest, &text).await? {
                Ok(taken) => {
                    return self.see_through(&consent, taken, choice).await.map(Reviewed::Decided);
                }
                Err(error) => error,
            };
            comment = comment.after_sending(text);
            if !self.offer_sign_in(&error).await? {
                let newer = match self.successor(&consent, error).await {
                    Ok((newer, _)) => newer,
                    Err(failure) if foreseen.is_some() => return self.as_foreseen(failure),
                    Err(failure) => return Err(failure),
                };
                if !card::changed_rows(&consent, &newer).is_empty() {
                    comment = comment.outdated();
                }
                notice = card::differences(&consent, &newer);
                consent = newer;
            }
            ui::to_stderr("");
        }
    }

    /// For a caller who has seen the card elsewhere. The API judges the digest that they give.
    pub async fn decide_unasked(
        &mut self,
        name: &str,
        choice: Choice,
        digest: Option<String>,
    ) -> Result<Exit> {
        let found = lookup::only(lookup::search(&self.client, name).await?, name)?;
        let consent = found.map_or_else(|| unread_approval(name), |found| found.consent);
        match (choice, &consent.execution, &digest) {
            (Choice::Approve, Some(_), None) => return Err(needs_digest()),
            (Choice::Approve, None, Some(_)) => {
                return Err(Failure::usage(
                    "this is a plain consent request, which has no digest: pass --yes instead",
                ));
            }
            _ => {}
        }
        let comment = self.comment.clone().unwrap_or_default();
        let error = match self.send(&consent, choice, digest.clone(), &comment).await? {
            Ok(taken) => return self.see_through(&consent, taken, choice).await,
            Err(error) => error,
        };
        let (newer, refusal) = self.successor(&consent, error).await?;
        let changes =
            if newer == consent { Vec::new() } else { card::differences(&consent, &newer) };
        if !prompt::is_interactive() {
            let lines = [card::lines(&newer, false, self.now().await), changes].concat();
            ui::to_stderr(&lines.join("\n"));
            return Err(refusal);
        }
        let shown = self.client.consent(&consent.consent_id).await.unwrap_or(newer);
        let found = Found { consent: shown, may_be_in_inbox: true };
        match self.until_interrupted(async |it| it.review(found, digest, None).await).await? {
            Reviewed::Decided(exit) => Ok(exit),
            Reviewed::Back | Reviewed::Quit => Err(refusal),
        }
    }

    /// The request if it waits for this person, or else the one that has replaced it, along with
    /// what has changed.
    async fn as_it_waits(&self, found: Found) -> Result<(Consent, Vec<String>)> {
        if lookup::is_pending(&found.consent) {
            return Ok((self.own(found, None)?, Vec::new()));
        }
        let old = found.consent;
        let newer = lookup::replacement(&self.client, &old).await?;
        let newer = self.own(newer.ok_or_else(|| no_longer_pending(&old))?, None)?;
        let changes = card::differences(&old, &newer);
        Ok((newer, changes))
    }

    /// The card said that approving would end like this, so it is not shown as an error.
    fn as_foreseen(&self, failure: Failure) -> Result<Reviewed> {
        if failure.exit != Exit::NothingDecided || self.context.out.is_json() {
            return Err(failure);
        }
        ui::note(&format!("As the card said, nothing was released: {}.", failure.message));
        Ok(Reviewed::Decided(failure.exit))
    }
}

/// `None` unless the person confirms, which is the last thing that they are asked.
fn confirmed_comment(card: &Card, choice: Choice, comment: &Comment) -> Result<Option<String>> {
    let Some(text) = comment.ask(choice)? else { return Ok(None) };
    Ok(if questions::confirms(card, choice)? { Some(text) } else { None })
}

/// An approver may be allowed to decide what they cannot read. The API then says what `id` is.
fn unread_approval(id: &str) -> Consent {
    let mut card = ApprovalCard::default();
    card.execution_id = Some(id.to_owned());
    let mut consent = Consent::default();
    consent.execution = Some(card);
    consent
}
