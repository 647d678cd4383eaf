//! What has become of a card that was out of date when it was decided.

use mandaitor_sdk::model::{Consent, ErrorCode};
use mandaitor_sdk::{Error, ExecutionState};

use super::card;
use super::failures::{did_not_count, no_longer_pending};
use super::lookup::{self, Found};
use super::reviewer::Reviewer;
use crate::failure::{Exit, Failure, Result};
use crate::{execution_text, ui};

impl Reviewer<'_> {
    /// The card that now waits for this person in place of `shown`, along with the refusal. With no
    /// such card, the error says why.
    pub async fn successor(&mut self, shown: &Consent, error: Error) -> Result<(Consent, Failure)> {
        let code = error.code().cloned();
        let refusal = Failure::from(error);
        let failure = match code {
            Some(ErrorCode::DigestMismatch | ErrorCode::ApprovalSuperseded) => {
                match self.replacement(shown, refusal).await {
                    Ok(replaced) => return Ok(replaced),
                    Err(failure) => failure,
                }
            }
            Some(ErrorCode::ExecutionDenied) => self.denial(shown, refusal).await,
            Some(ErrorCode::NotAwaitingApproval) => {
                match self.client.consent(&shown.consent_id).await {
                    Ok(now) if !lookup::is_pending(&now) => {
                        let ended = no_longer_pending(&now);
                        refusal
                            .message(&ended.message)
                            .hint(ended.hint.as_deref().unwrap_or_default())
                    }
                    _ => refusal,
                }
            }
            _ => return Err(refusal),
        };
        self.recap.note(shown, did_not_count(&failure));
        Err(failure)
    }

    /// Shows what became of a card that a read-back found replaced or withdrawn.
    pub async fn superseded(&self, shown: &Consent, failure: Failure) -> Failure {
        let Ok(Some(newer)) = lookup::replacement(&self.client, shown).await else {
            return self.denial(shown, failure).await;
        };
        ui::to_stderr(&card::differences(shown, &newer.consent).join("\n"));
        failure.message("it has changed, and a new approval waits in its place")
    }

    async fn replacement(&self, shown: &Consent, refusal: Failure) -> Result<(Consent, Failure)> {
        let Ok(Some(newer)) = lookup::replacement(&self.client, shown).await else {
            return Err(refusal.hint(
                "Nothing was approved. If `mandaitor inbox` does not list it, it no longer waits \
                 for you.",
            ));
        };
        match self.own(newer, shown.approver_subject_id.clone()) {
            Ok(newer) => Ok((newer, refusal)),
            Err(moved) => {
                let message = format!("its mandate has changed, and {}", moved.message);
                Err(refusal.message(message).hint("Nothing was approved, and you need do no more."))
            }
        }
    }

    /// Refuses a request that waits for another person than `me`, so that nobody is asked in vain.
    pub fn own(&self, found: Found, me: Option<String>) -> Result<Consent> {
        let me = me.or_else(|| self.context.subject_id(&self.client));
        match (&found.consent.approver_subject_id, me) {
            (Some(approver), Some(me)) if !found.may_be_in_inbox && *approver != me => {
                let message = format!("it now waits for someone else, {approver}");
                Err(Failure::new(Exit::Credential, ErrorCode::NotTheApprover.as_str(), message)
                    .hint(format!("Only they can decide it. You are {me}."))
                    .about(lookup::execution_id(&found.consent)))
            }
            _ => Ok(found.consent),
        }
    }

    /// Shows what has changed, and names the rule that denied it.
    async fn denial(&self, shown: &Consent, failure: Failure) -> Failure {
        let id = lookup::id_of(shown);
        let read = self.client.execution(id).await.ok();
        let mut now = shown.clone();
        if let (Some(card), Some(read)) = (&mut now.execution, &read) {
            card.facts = read.details.facts.clone().or(card.facts.take());
            card.record = read.details.record.clone().or(card.record.take());
        }
        let changed = card::changed_rows(shown, &now);
        if !changed.is_empty() {
            let title = card::alert("It has changed since that card:");
            ui::to_stderr(&[title, changed].concat().join("\n"));
        }
        let execution = read.map(|read| read.execution);
        let Some(execution) = execution.filter(|it| it.state == ExecutionState::Denied) else {
            return failure;
        };
        let rule = execution_text::denial_reason(&execution);
        failure.message(format!("Mandaitor decided afresh, and denied it: {rule}"))
    }
}
