//! Sending a decision, and seeing it through.

use mandaitor_sdk::model::{Consent, ConsentChoice, ConsentStatus, ErrorCode};
use mandaitor_sdk::text::Card;
use mandaitor_sdk::{ApprovalDecision, Error, ErrorKind, Execution, NextStep, Progress, Wait};

use super::failures::{did_not_count, how_to_find_out, no_longer_pending, unusable_card};
use super::questions::Choice;
use super::reviewer::Reviewer;
use super::{card, lookup};
use crate::failure::{Exit, Failure, Result};
use crate::{execution_text, report, ui};

const UNREAD: &str =
    "Your approval was taken, but its outcome could not be read. The dashboard shows it.";

/// A decision that the API has taken.
pub enum Taken {
    Execution(Box<Execution>),
    Consent(Box<Consent>),
}

impl Reviewer<'_> {
    /// The inner error is the API's refusal, which the caller may be able to overcome.
    pub async fn send(
        &mut self,
        consent: &Consent,
        choice: Choice,
        digest: Option<String>,
        comment: &str,
    ) -> Result<Result<Taken, Error>> {
        const IN_DOUBT: &str = "sent, but it is not known whether the decision was taken";
        self.recap.note(consent, IN_DOUBT);
        let sent = self.post(consent, choice, digest, Some(comment).filter(|it| !it.is_empty()));
        let sent = sent.await;
        let ending = match &sent {
            Ok(Ok(_)) if choice == Choice::Approve => "approved".to_owned(),
            Ok(Ok(_)) => "rejected".to_owned(),
            Ok(Err(refusal)) => format!("your decision was refused: {refusal}"),
            Err(failure) if failure.exit == Exit::MayHaveBeenTaken => IN_DOUBT.to_owned(),
            Err(failure) => did_not_count(failure),
        };
        self.recap.note(consent, ending);
        sent
    }

    async fn post(
        &self,
        consent: &Consent,
        choice: Choice,
        digest: Option<String>,
        comment: Option<&str>,
    ) -> Result<Result<Taken, Error>> {
        let sent = match (&consent.execution, lookup::execution_id(consent)) {
            (None, _) => {
                let decision = if choice == Choice::Approve {
                    ConsentChoice::Approved
                } else {
                    ConsentChoice::Rejected
                };
                self.client
                    .resolve_consent(&consent.consent_id, decision, comment)
                    .await
                    .map(|it| Taken::Consent(it.into()))
            }
            (Some(_), None) => return Err(unusable_card("execution")),
            (Some(_), Some(execution_id)) => {
                let mut decision = match choice {
                    Choice::Approve => {
                        ApprovalDecision::approve(digest.ok_or_else(|| unusable_card("digest"))?)
                    }
                    Choice::Reject => ApprovalDecision::reject(),
                };
                if !consent.consent_id.is_empty() {
                    decision = decision.consent_id(&consent.consent_id);
                }
                if let Some(comment) = comment {
                    decision = decision.comment(comment);
                }
                self.client
                    .decide(execution_id, &decision)
                    .await
                    .map(|it| Taken::Execution(it.into()))
            }
        };
        match sent {
            Err(error) if error.may_have_been_taken() => {
                self.read_back(consent, choice, error).await.map(Ok)
            }
            Err(error)
                if consent.execution.is_none() && error.code() == Some(&ErrorCode::Conflict) =>
            {
                Err(Failure::from(error)
                    .exit(Exit::NothingDecided)
                    .hint("It was decided already, or has expired."))
            }
            sent => Ok(sent),
        }
    }

    /// A decision has no idempotency key, so a lost answer is settled by reading.
    async fn read_back(&self, sent_for: &Consent, choice: Choice, lost: Error) -> Result<Taken> {
        let execution_id = lookup::execution_id(sent_for);
        let Ok(now) = self.client.consent(&sent_for.consent_id).await else {
            return Err(Failure::from(lost).hint(how_to_find_out(sent_for)).about(execution_id));
        };
        let wanted = if choice == Choice::Approve {
            ConsentStatus::Approved
        } else {
            ConsentStatus::Rejected
        };
        // A 2xx says that it was taken, and an unread status says nothing.
        let was_accepted = matches!(lost.kind(), ErrorKind::Unreadable { .. });
        if now.status.is_none() || was_accepted && lookup::is_pending(&now) {
            return Err(Failure::from(lost).hint(how_to_find_out(sent_for)).about(execution_id));
        }
        if lookup::is_pending(&now) {
            let message =
                "the answer was lost, and a read-back shows that the decision was not taken";
            return Err(Failure::new(Exit::Unreachable, "NOT_TAKEN", message)
                .hint("It still waits, so decide again.")
                .about(execution_id));
        }
        if now.status == Some(ConsentStatus::Superseded) {
            return Err(self.superseded(sent_for, no_longer_pending(&now)).await);
        }
        if now.status != Some(wanted) || !lookup::is_pending(sent_for) {
            return Err(no_longer_pending(&now));
        }
        ui::note("The answer was lost, but a read-back shows that your decision was taken.");
        Ok(match execution_id {
            Some(id) => self
                .client
                .wait_for_execution(id, &Wait::not_at_all())
                .await
                .map_or(Taken::Consent(now.into()), |it| Taken::Execution(it.into())),
            None => Taken::Consent(now.into()),
        })
    }

    pub async fn see_through(
        &mut self,
        consent: &Consent,
        taken: Taken,
        choice: Choice,
    ) -> Result<Exit> {
        let out = self.context.out;
        if choice == Choice::Approve && consent.execution.is_some() {
            self.recap.note(consent, "approved; how the write ended was not read");
        }
        let execution = match (taken, choice) {
            (Taken::Consent(consent), Choice::Approve)
                if consent.execution.is_some() && self.follow =>
            {
                return out.done(&consent, UNREAD).map(|_| Exit::NotFinished);
            }
            (Taken::Consent(consent), Choice::Approve) => return out.done(&consent, "Approved."),
            (Taken::Consent(consent), Choice::Reject) => return out.done(&consent, "Rejected."),
            (Taken::Execution(execution), Choice::Reject) => {
                return out.done(&execution, "Rejected. This execution will write nothing.");
            }
            (Taken::Execution(execution), Choice::Approve) if !self.follow => {
                return out.done(&execution, "Approved. Mandaitor writes it next.");
            }
            (Taken::Execution(execution), Choice::Approve) => *execution,
        };
        ui::note("Approved.");
        let id = &execution.execution_id;
        let verifier = self.context.verifier()?;
        let spinner = ui::spinner("Waiting for the write");
        let followed = self.client.wait_for_outcome(id, &Wait::default(), &verifier).await;
        drop(spinner);
        let report = match Progress::from_result(followed) {
            Ok(progress) => progress.into_report(),
            Err(error) if matches!(error.kind(), ErrorKind::Receipt(_)) => {
                self.recap.note(consent, "approved; the receipt is NOT verified");
                let hint = "Your approval was taken, but what the service says of the write is \
                            not verified. Tell an administrator.";
                return Err(Failure::from(error).hint(hint));
            }
            Err(error) => {
                ui::warn(&error.to_string());
                return out.done(&execution, UNREAD).map(|_| Exit::NotFinished);
            }
        };
        self.recap.note(consent, format!("approved; {}", execution_text::effect(&report)));
        let exit = report::show(out, &report);
        let for_the_approver = match report.next_step {
            NextStep::AskAgain { .. } => " The agent may ask again.",
            NextStep::Resume { .. } => {
                " Do not do it by hand; `mandaitor executions show` tells how it stands."
            }
            NextStep::TellAPerson => " Tell an administrator.",
            _ => "",
        };
        ui::note(&(execution_text::summary(&report) + for_the_approver));
        // This comes last, because only the last few lines stay on the screen above the list.
        let outcome = format!("{}: {}.", Card::of(consent).stakes, execution_text::effect(&report));
        if exit == Exit::Done {
            ui::note(&outcome);
        } else {
            ui::to_stderr(&card::alert(&outcome).join("\n"));
        }
        Ok(exit)
    }
}
