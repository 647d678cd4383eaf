//! Handles a card that was out of date by the time that the person decided it.
//!
//! The record or the mandate can change while a card is on the screen. Mandaitor then evaluates the
//! request again, and may ask for a new approval or deny it. This module finds out which happened.

use mandaitor_sdk::model::{Consent, ErrorCode};
use mandaitor_sdk::{Error, ExecutionState};

use super::card;
use super::failures::{did_not_count, no_longer_pending};
use super::lookup::{self, FoundConsent};
use super::reviewer::Reviewer;
use crate::failure::{Exit, Failure, Result};
use crate::{execution_text, ui};

impl Reviewer<'_> {
    /// After the API has refused a decision on `shown`, returns the card that now waits for this
    /// person, along with the refusal. If there is no such card, the error says why.
    pub async fn replacement_after_refusal(
        &mut self,
        shown: &Consent,
        error: Error,
    ) -> Result<(Consent, Failure)> {
        let code = error.code().cloned();
        let refusal = Failure::from(error);
        let failure = match code {
            Some(ErrorCode::DigestMismatch | ErrorCode::ApprovalSuperseded) => {
                match self.own_replacement(shown, refusal).await {
                    Ok(replaced) => return Ok(replaced),
                    Err(failure) => failure,
                }
            }
            Some(ErrorCode::ExecutionDenied) => self.explain_denial(shown, refusal).await,
            Some(ErrorCode::NotAwaitingApproval) => {
                match self.client.consent(&shown.consent_id).await {
                    Ok(current) if !lookup::is_pending(&current) => {
                        let explanation = no_longer_pending(&current);
                        refusal
                            .message(&explanation.message)
                            .hint(explanation.hint.as_deref().unwrap_or_default())
                    }
                    _ => refusal,
                }
            }
            _ => return Err(refusal),
        };
        self.recap.record(shown, did_not_count(&failure));
        Err(failure)
    }

    /// Explains a request that a read-back found superseded: prints what has changed, and rewords
    /// `failure` to say whether a new approval waits or the request was denied.
    pub async fn explain_superseded(&self, shown: &Consent, failure: Failure) -> Failure {
        let Ok(Some(newer)) = lookup::replacement(&self.client, shown).await else {
            return self.explain_denial(shown, failure).await;
        };
        ui::to_stderr(&card::differences(shown, &newer.consent).join("\n"));
        failure.message("it has changed, and a new approval waits in its place")
    }

    /// Returns the pending approval for the execution of `shown`, along with `refusal`. Fails if
    /// none is found, or if it waits for someone else.
    async fn own_replacement(
        &self,
        shown: &Consent,
        refusal: Failure,
    ) -> Result<(Consent, Failure)> {
        let Ok(Some(newer)) = lookup::replacement(&self.client, shown).await else {
            return Err(refusal.hint(
                "Nothing was approved. If `mandaitor inbox` does not list it, it no longer waits \
                 for you.",
            ));
        };
        match self.require_own(newer, shown.approver_subject_id.clone()) {
            Ok(newer) => Ok((newer, refusal)),
            Err(not_own) => {
                let message = format!("its mandate has changed, and {}", not_own.message);
                Err(refusal.message(message).hint("Nothing was approved, and you need do no more."))
            }
        }
    }

    /// Fails if the request is known to wait for someone other than `me`, so that nobody is asked
    /// for a decision that the API would refuse. `me` defaults to the signed-in person.
    ///
    /// A request that may be in the person's inbox always passes, whichever approver it names.
    pub fn require_own(&self, found: FoundConsent, me: Option<String>) -> Result<Consent> {
        let me = me.or_else(|| self.context.subject_id(&self.client));
        match (&found.consent.approver_subject_id, me) {
            (Some(approver), Some(me)) if !found.may_be_in_inbox && *approver != me => {
                let message = format!("it now waits for someone else, {approver}");
                Err(Failure::new(Exit::Credential, ErrorCode::NotTheApprover.as_str(), message)
                    .hint(format!("Only they can decide it. You are {me}."))
                    .with_execution_id(lookup::execution_id(&found.consent)))
            }
            _ => Ok(found.consent),
        }
    }

    /// Prints what has changed since `shown`. If the execution was denied, rewords `failure` to
    /// name the rule that denied it.
    async fn explain_denial(&self, shown: &Consent, failure: Failure) -> Failure {
        let id = lookup::display_id(shown);
        let read = self.client.execution(id).await.ok();
        let mut current = shown.clone();
        if let (Some(card), Some(read)) = (&mut current.execution, &read) {
            card.facts = read.details.facts.clone().or(card.facts.take());
            card.record = read.details.record.clone().or(card.record.take());
        }
        let changed = card::changed_rows(shown, &current);
        if !changed.is_empty() {
            let title = card::alert("It has changed since that card:");
            ui::to_stderr(&[title, changed].concat().join("\n"));
        }
        let execution = match read {
            Some(read) if read.execution.state == ExecutionState::Denied => read.execution,
            _ => return failure,
        };
        let rule = execution_text::denial_reason(&execution);
        failure.message(format!("Mandaitor decided again, and denied it: {rule}"))
    }
}
