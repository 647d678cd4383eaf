//! Sends a decision, finds out whether the API accepted it, and reports the outcome of the write.
//!
//! Each step updates the recap, so that the recap is true even if the command is interrupted.

use mandaitor_sdk::model::{Consent, ConsentChoice, ConsentStatus, ErrorCode};
use mandaitor_sdk::text::Card;
use mandaitor_sdk::{ApprovalDecision, Error, ErrorKind, Execution, NextStep, Progress, Wait};

use super::failures::{did_not_count, no_longer_pending, show_command_hint, unusable_card};
use super::questions::Choice;
use super::reviewer::Reviewer;
use super::{card, lookup};
use crate::failure::{Exit, Failure, Result};
use crate::{execution_text, report, ui};

const OUTCOME_NOT_READ: &str =
    "Your approval was accepted, but its outcome could not be read. The dashboard shows it.";

/// The execution or consent request, as the API shows it after accepting a decision.
pub enum AcceptedDecision {
    Execution(Box<Execution>),
    /// A plain consent request, or an execution's consent if the execution itself could not be
    /// read.
    Consent(Box<Consent>),
}

impl Reviewer<'_> {
    /// Sends the decision, and records the result in the recap. An empty `comment` is left out.
    ///
    /// The inner error is the API's refusal, which the caller may overcome with a new sign-in or a
    /// newer card. The outer error ends the review of this request.
    pub async fn send(
        &mut self,
        consent: &Consent,
        choice: Choice,
        digest: Option<String>,
        comment: &str,
    ) -> Result<Result<AcceptedDecision, Error>> {
        const IN_DOUBT: &str = "sent, but it is not known whether the decision was accepted";
        self.recap.record(consent, IN_DOUBT);
        let comment = if comment.is_empty() { None } else { Some(comment) };
        let sent = self.post(consent, choice, digest, comment).await;
        let ending = match &sent {
            Ok(Ok(_)) if choice == Choice::Approve => "approved".to_owned(),
            Ok(Ok(_)) => "rejected".to_owned(),
            Ok(Err(refusal)) => format!("your decision was refused: {refusal}"),
            Err(failure) if failure.exit == Exit::InDoubt => IN_DOUBT.to_owned(),
            Err(failure) => did_not_count(failure),
        };
        self.recap.record(consent, ending);
        sent
    }

    /// Makes the call for a plain consent request or for an execution, and reads the request back
    /// if the answer is lost. The two errors are those of [`send`](Self::send).
    async fn post(
        &self,
        consent: &Consent,
        choice: Choice,
        digest: Option<String>,
        comment: Option<&str>,
    ) -> Result<Result<AcceptedDecision, Error>> {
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
                    .map(|resolved| AcceptedDecision::Consent(resolved.into()))
            }
            (Some(_), None) => return Err(unusable_card("execution")),
            (Some(_), Some(execution_id)) => {
                let mut decision = match choice {
                    Choice::Approve => {
                        if self.waits_for_outcome {
                            // A mistake in the verifier's settings must show before the write.
                            self.context.verifier()?;
                        }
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
                    .map(|execution| AcceptedDecision::Execution(execution.into()))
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

    /// Reads the request again to learn whether a decision whose answer was lost was accepted. A
    /// decision has no idempotency key, so it is not simply sent again.
    async fn read_back(
        &self,
        consent: &Consent,
        choice: Choice,
        send_error: Error,
    ) -> Result<AcceptedDecision> {
        let execution_id = lookup::execution_id(consent);
        let Ok(current) = self.client.consent(&consent.consent_id).await else {
            return Err(Failure::from(send_error)
                .hint(show_command_hint(consent))
                .with_execution_id(execution_id));
        };
        let wanted = if choice == Choice::Approve {
            ConsentStatus::Approved
        } else {
            ConsentStatus::Rejected
        };
        // The decision stays in doubt if the request has no status, or if it still reads as pending
        // although the API answered the decision with a 2xx whose body could not be read.
        let got_success_status = matches!(send_error.kind(), ErrorKind::Unreadable { .. });
        if current.status.is_none() || (got_success_status && lookup::is_pending(&current)) {
            return Err(Failure::from(send_error)
                .hint(show_command_hint(consent))
                .with_execution_id(execution_id));
        }
        if lookup::is_pending(&current) {
            let message =
                "the answer was lost, and a read-back shows that the decision was not accepted";
            return Err(Failure::new(Exit::Unreachable, "NOT_TAKEN", message)
                .hint("It still waits, so decide again.")
                .with_execution_id(execution_id));
        }
        if current.status == Some(ConsentStatus::Superseded) {
            return Err(self.explain_superseded(consent, no_longer_pending(&current)).await);
        }
        // If the request was not pending when the decision was sent, its status is an earlier
        // decision's, even if it is the wanted one.
        if current.status != Some(wanted) || !lookup::is_pending(consent) {
            return Err(no_longer_pending(&current));
        }
        ui::note("The answer was lost, but a read-back shows that your decision was accepted.");
        if let Some(id) = execution_id
            && let Ok(execution) = self.client.wait_for_execution(id, &Wait::not_at_all()).await
        {
            return Ok(AcceptedDecision::Execution(execution.into()));
        }
        Ok(AcceptedDecision::Consent(current.into()))
    }

    /// Reports an accepted decision. After an execution's approval it also waits for the write,
    /// unless `--no-wait` was given.
    pub async fn report_outcome(
        &mut self,
        consent: &Consent,
        accepted: AcceptedDecision,
        choice: Choice,
    ) -> Result<Exit> {
        let out = self.context.out;
        if choice == Choice::Approve && consent.execution.is_some() {
            self.recap.record(consent, "approved; how the write ended was not read");
        }
        let execution = match (accepted, choice) {
            (AcceptedDecision::Consent(consent), Choice::Approve)
                if consent.execution.is_some() && self.waits_for_outcome =>
            {
                return out.done(&consent, OUTCOME_NOT_READ).map(|_| Exit::NotFinished);
            }
            (AcceptedDecision::Consent(consent), Choice::Approve) => {
                return out.done(&consent, "Approved.");
            }
            (AcceptedDecision::Consent(consent), Choice::Reject) => {
                return out.done(&consent, "Rejected.");
            }
            (AcceptedDecision::Execution(execution), Choice::Reject) => {
                return out.done(&execution, "Rejected. This execution will write nothing.");
            }
            (AcceptedDecision::Execution(execution), Choice::Approve)
                if !self.waits_for_outcome =>
            {
                return out.done(&execution, "Approved. Mandaitor writes it next.");
            }
            (AcceptedDecision::Execution(execution), Choice::Approve) => *execution,
        };
        ui::note("Approved.");
        self.wait_for_write(consent, execution).await
    }

    /// Waits for the write of an approved execution, verifies its receipt, and reports how it
    /// ended.
    async fn wait_for_write(&mut self, consent: &Consent, execution: Execution) -> Result<Exit> {
        let out = self.context.out;
        let id = &execution.execution_id;
        let verifier = self.context.verifier()?;
        let spinner = ui::spinner("Waiting for the write");
        let followed = self.client.wait_for_outcome(id, &Wait::default(), &verifier).await;
        drop(spinner);
        let report = match Progress::from_result(followed) {
            Ok(progress) => progress.into_report(),
            Err(error) if matches!(error.kind(), ErrorKind::Receipt(_)) => {
                self.recap.record(consent, "approved; the receipt is NOT verified");
                let hint = "Your approval was accepted, but what the service says of the write is \
                            not verified. Tell an administrator.";
                return Err(Failure::from(error).hint(hint));
            }
            Err(error) => {
                ui::warn(&error.to_string());
                return out.done(&execution, OUTCOME_NOT_READ).map(|_| Exit::NotFinished);
            }
        };
        self.recap.record(consent, format!("approved; {}", execution_text::effect(&report)));
        let exit = report::show(out, &report);
        let advice = match report.next_step {
            NextStep::AskAgain { .. } => " The agent may ask again.",
            NextStep::Resume { .. } => {
                " Do not do it by hand; `mandaitor executions show` shows its state."
            }
            NextStep::TellAPerson => " Tell an administrator.",
            _ => "",
        };
        ui::note(&(execution_text::outcome_summary(&report) + advice));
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
