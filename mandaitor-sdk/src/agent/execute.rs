//! Request, wait, verify.

use super::client::check;
use super::journal::{Intent, Step};
use super::{AgentClient, Journal, JournalError, Origin, Outcome, Report, Requested};
use crate::model::{Execution, ExecutionState, StateReason, ToolRequest};
use crate::wait::{Source, Waiting};
use crate::{Error, ErrorKind, ReceiptError, Result, VerifiedReceipt, Wait};

impl AgentClient {
    /// Requests the operation, waits up to 60 s for it to come to rest, and verifies its receipt.
    ///
    /// The receipt must be for this execution, agent and tool, and the result must name the
    /// record asked for. With a [`Journal`], asking again for the same thing resumes the same
    /// execution. After an error, look at [`Error::execution_id`] and
    /// [`Error::may_have_been_taken`] before you make a new request.
    pub async fn execute(&self, request: &ToolRequest) -> Result<Outcome> {
        self.execute_with(request, &Wait::default()).await
    }

    /// [`execute`](Self::execute), with a wait of your choice. If that ends while the execution
    /// is in flight, the error is [`ErrorKind::Timeout`].
    pub async fn execute_with(&self, request: &ToolRequest, wait: &Wait) -> Result<Outcome> {
        self.run(request, wait, false).await
    }

    /// [`execute_with`](Self::execute_with), but a new request whatever the journal holds. The
    /// older entry stays listed. This can write a second time.
    pub async fn execute_afresh(&self, request: &ToolRequest, wait: &Wait) -> Result<Outcome> {
        self.run(request, wait, true).await
    }

    /// The same checked outcome as [`execute`](Self::execute), later and from any process. The
    /// result is held against the request only if the journal has that.
    pub async fn resume(&self, execution_id: &str) -> Result<Outcome> {
        self.resume_with(execution_id, &Wait::default()).await
    }

    /// [`resume`](Self::resume), with a wait of your choice.
    #[tracing::instrument(name = "resume", skip(self, wait))]
    pub async fn resume_with(&self, execution_id: &str, wait: &Wait) -> Result<Outcome> {
        let waiting = Waiting::start(self, wait);
        let first = waiting.first_read(execution_id).await?;
        let intent = match &self.0.journal {
            Some(journal) => journal.intent_of(execution_id, self.clock()).await,
            None => None,
        };
        let request = intent.as_ref().map(|intent| &intent.request);
        self.conclude(first, Origin::Read, request, intent.as_ref(), &waiting).await
    }

    #[tracing::instrument(name = "execute", skip_all, fields(tool = request.tool()))]
    async fn run(&self, request: &ToolRequest, wait: &Wait, afresh: bool) -> Result<Outcome> {
        check(request)?;
        let waiting = Waiting::start(self, wait);
        if let Some(journal) = self.0.journal.as_ref().filter(|_| request.key_is_generated()) {
            return self.run_journaled(journal, request, &waiting, afresh).await;
        }
        let Requested { execution, replayed } = self.request_by(request, waiting.deadline).await?;
        let origin = if replayed { Origin::KnownKey } else { Origin::New };
        let outcome = self.conclude(execution, origin, Some(request), None, &waiting).await;
        outcome.map_err(|error| error.with_key(request.key()))
    }

    async fn run_journaled(
        &self,
        journal: &Journal,
        request: &ToolRequest,
        waiting: &Waiting<'_, Self>,
        afresh: bool,
    ) -> Result<Outcome> {
        let base_url = self.0.transport.connection.base_url();
        let (intent, step, origin) =
            journal.begin(base_url, self.did(), request, afresh, self.clock()).await?;
        let request = &intent.request;
        let first = match step {
            Step::Send { time_left } => {
                let answer =
                    self.request_by(request, waiting.deadline.min(self.clock().after(time_left)));
                let answer = answer.await.map(|requested| requested.execution);
                intent.note_answer(answer.as_ref()).await;
                answer
            }
            Step::Read(id) => match waiting.first_read(&id).await {
                Err(error) if error.api().is_some_and(|refusal| refusal.status == 404) => {
                    Err(JournalError::ExecutionGone { entry: intent.id(), execution_id: id }.into())
                }
                read => read,
            },
        };
        let outcome = match first {
            Ok(first) => self.conclude(first, origin, Some(request), Some(&intent), waiting).await,
            // An earlier attempt may have been taken, whatever became of this one.
            Err(error) => Err(error.maybe_taken(intent.was_unanswered)),
        };
        outcome.map_err(|error| error.with_key(request.key()))
    }

    async fn conclude(
        &self,
        first: Execution,
        origin: Origin,
        request: Option<&ToolRequest>,
        intent: Option<&Intent>,
        waiting: &Waiting<'_, Self>,
    ) -> Result<Outcome> {
        let request_digest = first.request_digest.clone();
        let followed = waiting.follow_with_grace(first).await;
        let execution = match followed {
            Ok(execution) => execution,
            // An approval that outlasts the wait for it is still an outcome.
            Err(error) => match (error.kind(), error.execution()) {
                (ErrorKind::Timeout, Some(last)) if last.is_at_rest() => last.clone(),
                _ => return Err(error.with_origin(origin)),
            },
        };
        let failed =
            |error: Error| error.with_execution(Some(execution.clone())).with_origin(origin);
        let receipt = self.checked_receipt(&execution, request, &request_digest).await;
        let receipt = receipt.map_err(|error| failed(error.into()))?;
        if !execution.is_at_rest() {
            return Err(failed(ErrorKind::Timeout.into()));
        }
        if let Some(intent) = intent {
            intent.note_reported(&execution).await;
        }
        Ok(outcome(execution, receipt, origin))
    }

    /// A receipt is checked wherever there is one, and required wherever one is promised.
    async fn checked_receipt(
        &self,
        execution: &Execution,
        request: Option<&ToolRequest>,
        request_digest: &str,
    ) -> Result<Option<VerifiedReceipt>, ReceiptError> {
        if !execution.promises_receipt() && execution.receipt.is_none() {
            return Ok(None);
        }
        let receipt = self.0.verifier.verify_execution(execution).await?;
        receipt.check_answers(self.did(), request_digest, request, execution)?;
        Ok(Some(receipt))
    }
}

fn outcome(execution: Execution, receipt: Option<VerifiedReceipt>, origin: Origin) -> Outcome {
    let unsigned = |execution| Report { execution, receipt: (), origin };
    match (&execution.state, receipt) {
        (ExecutionState::Succeeded, Some(receipt)) => {
            Outcome::Succeeded(Report { execution, receipt, origin })
        }
        (ExecutionState::Succeeded | ExecutionState::Failed, None)
            if execution.state_reason == StateReason::ResolvedByOperator =>
        {
            Outcome::ResolvedByOperator(unsigned(execution))
        }
        (ExecutionState::Failed, receipt) => Outcome::Failed(Report { execution, receipt, origin }),
        (ExecutionState::Denied, _) => Outcome::Denied(unsigned(execution)),
        (ExecutionState::AwaitingApproval, _) => Outcome::AwaitingApproval(unsigned(execution)),
        _ => Outcome::Unknown(unsigned(execution)),
    }
}
