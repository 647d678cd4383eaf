//! Shows one request's card, and asks until the person decides it or leaves it.
//!
//! If the API refuses a decision because the card has changed, the new card is shown and the person
//! is asked again. A decision never carries over to a card that they have not seen.

use mandaitor_sdk::model::{ApprovalCard, Consent, ErrorCode};
use mandaitor_sdk::text::Card;

use super::failures::{needs_digest, no_longer_pending};
use super::lookup::{self, FoundConsent};
use super::questions::{self, Choice, Comment, MenuAction};
use super::reviewer::Reviewer;
use super::{card, mandate};
use crate::auth;
use crate::failure::{Exit, Failure, Result};
use crate::ui::{self, prompt};

/// How the review of one card ended.
pub enum ReviewOutcome {
    /// A decision was sent, and ended with this exit code.
    Decided(Exit),
    /// The person left this request undecided.
    Back,
    /// The person wants to stop reviewing altogether.
    Quit,
}

impl Reviewer<'_> {
    /// Shows the card and asks, until the request is decided or left. What is sent is always the
    /// digest and the consent id of the card that was on the screen.
    ///
    /// `expected_digest` is never sent: it only causes a warning if the card has another digest.
    /// `preset_choice` skips the menu, unless the menu has to offer a sign-in with MFA. It never
    /// skips the confirmation.
    pub async fn review(
        &mut self,
        found: FoundConsent,
        expected_digest: Option<String>,
        preset_choice: Option<Choice>,
    ) -> Result<ReviewOutcome> {
        let requested = found.consent.clone();
        let (mut consent, mut notice) = self.pending_version(found).await?;
        let mut comment = Comment::new(self.comment.clone());
        if !card::changed_rows(&requested, &consent).is_empty() {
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
            // Many providers leave MFA out of their tokens, so this only causes a warning and an
            // offer to sign in again. The API decides whether the sign-in is enough.
            let lacks_mfa = card.mfa_required == Some(true) && !has_mfa;
            let mut lines = card::heading(self.context, &self.client).await;
            lines.extend(card::lines(&consent, false, self.now().await));
            lines.append(&mut notice);
            let prediction = mandate::predict_approval(&self.client, &consent).await;
            if let Some(text) = &prediction {
                lines.extend(card::alert(text));
            }
            if lacks_mfa {
                lines.extend(card::alert("This needs MFA, and your sign-in does not show it."));
            }
            ui::to_stderr(&lines.join("\n"));

            let action = match preset_choice {
                Some(choice) if !lacks_mfa => MenuAction::Decide(choice),
                _ => questions::choose_action(&card, self.has_list, lacks_mfa)?,
            };
            let choice = match action {
                MenuAction::Decide(choice) => choice,
                MenuAction::Back => return Ok(ReviewOutcome::Back),
                MenuAction::Quit => return Ok(ReviewOutcome::Quit),
                MenuAction::SignIn => {
                    self.client = auth::sign_in_again(self.context, &self.client).await?;
                    continue;
                }
            };
            let Some(text) = confirmed_comment(&card, choice, &comment)? else {
                if preset_choice.is_some() {
                    return Ok(ReviewOutcome::Back);
                }
                ui::to_stderr("");
                notice = card::alert("You did not confirm, so that was not sent.");
                continue;
            };

            let error = match self.send(&consent, choice, card.digest, &text).await? {
                Ok(accepted) => {
                    return self
                        .report_outcome(&consent, accepted, choice)
                        .await
                        .map(ReviewOutcome::Decided);
                }
                Err(error) => error,
            };
            // The API refused the decision. The loop asks again after a new sign-in, or about the
            // card that now waits in place of this one.
            comment = comment.after_sending(text);
            if !self.offer_sign_in(&error).await? {
                let newer = match self.replacement_after_refusal(&consent, error).await {
                    Ok((newer, _)) => newer,
                    Err(failure) if prediction.is_some() => {
                        return self.report_predicted_ending(failure);
                    }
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

    /// Sends a decision without showing the card, for a caller who has seen it elsewhere. An
    /// approval carries the caller's `digest`, and the API checks that it is the current one.
    ///
    /// If the API refuses the digest and a card still waits, that card is shown. On a terminal the
    /// person can then review it as usual.
    pub async fn decide_without_prompt(
        &mut self,
        name: &str,
        choice: Choice,
        digest: Option<String>,
    ) -> Result<Exit> {
        let found = lookup::at_most_one(lookup::search(&self.client, name).await?, name)?;
        let consent = match found {
            Some(found) => found.consent,
            None => placeholder_approval(name),
        };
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
            Ok(accepted) => return self.report_outcome(&consent, accepted, choice).await,
            Err(error) => error,
        };
        let (newer, refusal) = self.replacement_after_refusal(&consent, error).await?;
        let changes =
            if newer == consent { Vec::new() } else { card::differences(&consent, &newer) };
        if !prompt::is_interactive() {
            let lines = [card::lines(&newer, false, self.now().await), changes].concat();
            ui::to_stderr(&lines.join("\n"));
            return Err(refusal);
        }
        // The review starts from the refused request if that can be read, so that it shows what
        // has changed since.
        let refused = self.client.consent(&consent.consent_id).await.unwrap_or(newer);
        let found = FoundConsent { consent: refused, may_be_in_inbox: true };
        let review = async |reviewer: &mut Self| reviewer.review(found, digest, None).await;
        match self.until_interrupted(review).await? {
            ReviewOutcome::Decided(exit) => Ok(exit),
            ReviewOutcome::Back | ReviewOutcome::Quit => Err(refusal),
        }
    }

    /// Returns the request if it is pending. Otherwise returns the request that replaced it, with
    /// lines that show what changed. Fails if nothing is pending, or if it waits for someone else.
    async fn pending_version(&self, found: FoundConsent) -> Result<(Consent, Vec<String>)> {
        if lookup::is_pending(&found.consent) {
            return Ok((self.require_own(found, None)?, Vec::new()));
        }
        let old = found.consent;
        let Some(replacement) = lookup::replacement(&self.client, &old).await? else {
            return Err(no_longer_pending(&old));
        };
        let newer = self.require_own(replacement, None)?;
        let changes = card::differences(&old, &newer);
        Ok((newer, changes))
    }

    /// Prints "nothing was decided" as a note and not as an error, because the card warned that
    /// approving would release nothing. Any other failure, and any with `--json`, stays an error.
    fn report_predicted_ending(&self, failure: Failure) -> Result<ReviewOutcome> {
        // After these refusals, someone else's approval may have released the record.
        let may_be_released = [ErrorCode::NotAwaitingApproval, ErrorCode::ApprovalInProgress]
            .iter()
            .any(|code| failure.error == code.as_str());
        if failure.exit != Exit::NothingDecided || may_be_released || self.context.out.is_json() {
            return Err(failure);
        }
        ui::note(&format!("As the card said, nothing was released: {}.", failure.message));
        Ok(ReviewOutcome::Decided(failure.exit))
    }
}

/// Asks for the comment and then for the confirmation, which is always the last question. Returns
/// the comment, or `None` if the person does not confirm.
fn confirmed_comment(card: &Card, choice: Choice, comment: &Comment) -> Result<Option<String>> {
    let Some(text) = comment.ask(choice)? else { return Ok(None) };
    Ok(if questions::confirms(card, choice)? { Some(text) } else { None })
}

/// Stands in for a request that could not be found, treating `id` as an execution's id.
///
/// An approver may be allowed to decide an execution that they cannot read, so the decision is sent
/// anyway. The API refuses it if there is no such execution.
fn placeholder_approval(id: &str) -> Consent {
    let mut card = ApprovalCard::default();
    card.execution_id = Some(id.to_owned());
    let mut consent = Consent::default();
    consent.execution = Some(card);
    consent
}
