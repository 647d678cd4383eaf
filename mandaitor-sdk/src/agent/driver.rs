//! The driver takes one request to its verified outcome. Every journaled request goes through it.
//!
//! The journal's rules decide each step: send the request, read an existing execution, or stop. The
//! driver performs the step and reports back what happened. Once it has the execution, the driver
//! polls it until the wait ends and verifies its receipt.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::AgentClient;
use super::client::validate_request;
use super::pool::SharedSchedule;
use super::sending::RequestSender;
use crate::journal::{Attempt, AttemptEvent, Caller, IntentCopy, IntentView, JournalStep};
use crate::model::{Execution, ToolRequest};
use crate::transport::Deadline;
use crate::wait::{ExecutionSource, ExpectedExecution, first_read, poll_without_pool};
use crate::{Asked, Error, JournalError, Origin, Outcome, Progress, Result, Wait};

/// The client, wait and deadline of one call.
pub(crate) struct Driver {
    pub agent: AgentClient,
    wait: Wait,
    pub deadline: Deadline,
    /// The schedule of the pool that the call runs in. If `None`, the call polls by itself.
    pub(super) schedule: Option<SharedSchedule>,
}

/// A result whose receipt has been verified, but that has not been returned to a caller yet.
///
/// The journal entry stays open until then, so that an outcome is not lost if the call is
/// cancelled.
pub(crate) struct CheckedProgress {
    pub progress: Progress,
    /// The idempotency key that the call used. `None` if the call only read or replayed an
    /// execution.
    key: Option<String>,
    /// The intent in which to record that the caller got the outcome. If `None`, nothing is
    /// recorded.
    pub view: Option<IntentView>,
}

impl Driver {
    pub fn new(agent: &AgentClient, wait: &Wait) -> Self {
        let deadline = wait.deadline(agent.clock());
        Self { agent: agent.clone(), wait: wait.clone(), deadline, schedule: None }
    }

    /// Sends the caller's request, or finds an existing execution for it, and waits for the result.
    ///
    /// `copy` is a second place in which to store the attempts, such as a list's folder.
    pub async fn request(
        &self,
        mut caller: Caller,
        copy: Option<Arc<dyn IntentCopy>>,
    ) -> Result<CheckedProgress> {
        let (view, step) = self.begin(&mut caller, copy).await?;
        self.continue_request(view, caller, step).await
    }

    /// The first half of [`request`](Self::request): validates the request, and asks the journal's
    /// rules for the first step.
    pub async fn begin(
        &self,
        caller: &mut Caller,
        copy: Option<Arc<dyn IntentCopy>>,
    ) -> Result<(IntentView, JournalStep)> {
        if let Err(invalid) = validate_request(caller.request()) {
            let explained = self.explain_unsent(caller.clone(), invalid).await;
            return Err(explained.map_err(unreadable_journal_error)?);
        }
        let agent = &self.agent;
        let intent = agent.intent_of(caller.request());
        let begun = agent.journal().begin(intent, caller, copy, agent.now(), &self.deadline);
        begun.await.map_err(unreadable_journal_error)
    }

    /// The second half of [`request`](Self::request): performs `step` and all that follow. On
    /// failure, it adds the attempt's key and execution to the error.
    pub async fn continue_request(
        &self,
        mut view: IntentView,
        mut caller: Caller,
        step: JournalStep,
    ) -> Result<CheckedProgress> {
        match self.run_steps(&mut view, &mut caller, step).await {
            Ok(progress) => Ok(CheckedProgress {
                progress,
                key: Some(caller.key().to_owned()),
                view: Some(view),
            }),
            Err(error) => Err(view.explain(&caller, error)),
        }
    }

    /// Waits for an execution by its id. If `view` has the request that made the execution, the
    /// result is checked against that request.
    pub async fn read(
        &self,
        execution_id: &str,
        view: Option<IntentView>,
    ) -> Result<CheckedProgress> {
        let first = first_read(&self.agent, execution_id, &self.wait, &self.deadline).await;
        self.continue_read(first, execution_id, view).await
    }

    /// Like [`read`](Self::read), for a caller that has made the first read itself.
    pub async fn continue_read(
        &self,
        first: Result<Execution>,
        execution_id: &str,
        view: Option<IntentView>,
    ) -> Result<CheckedProgress> {
        let read = async { self.follow(first?, Origin::Read, view.as_ref()).await };
        let error = match read.await {
            Ok(progress) => return Ok(CheckedProgress { progress, key: None, view }),
            Err(error) => error,
        };
        match view.as_ref().and_then(|view| view.intent().attempt_with_execution(execution_id)) {
            Some(attempt) => Err(attempt.explain_execution(error)),
            None => {
                let exists = error.execution_id().is_some();
                Err(error.with_maybe_accepted(exists))
            }
        }
    }

    /// Verifies a stored execution, without reading it from the API again.
    pub async fn replay(
        &self,
        execution: Execution,
        request: &ToolRequest,
        asked_at: Timestamp,
        origin: Origin,
    ) -> Result<CheckedProgress> {
        let wait = Wait::not_at_all();
        let expected = self.expected(&execution, origin, Some((request, asked_at)));
        let checked =
            ExpectedExecution { wait: &wait, ..expected }.check(Ok(execution), self.now()).await;
        match checked {
            Ok(progress) => Ok(CheckedProgress { progress, key: None, view: None }),
            Err(error) => Err(error.with_maybe_accepted(true).with_request(request)),
        }
    }

    /// Returns the error for a request that is not sent because of `cause`, with what the journal
    /// knows about earlier attempts added.
    ///
    /// If the journal's rules would stop the request until a person looks at it, that reason
    /// replaces `cause`.
    pub async fn explain_unsent(
        &self,
        mut caller: Caller,
        cause: Error,
    ) -> Result<Error, JournalError> {
        let intent = self.agent.intent_of(caller.request());
        let mut view = self.agent.journal().read_view(intent, &self.deadline).await?;
        let error = match view.preview(&mut caller, self.agent.now()) {
            JournalStep::Stop(reason) => reason.into(),
            _ => cause,
        };
        Ok(view.explain(&caller, error))
    }

    pub fn now(&self) -> Timestamp {
        self.agent.clock().now()
    }

    /// Performs the steps that the journal's rules ask for, until there is a result for the caller.
    async fn run_steps(
        &self,
        view: &mut IntentView,
        caller: &mut Caller,
        mut step: JournalStep,
    ) -> Result<Progress> {
        // If the call has joined an existing attempt, save that in the copy before anything can
        // fail.
        view.save_copy(caller).await?;
        let mut sender = RequestSender::new(&self.agent, view, caller);
        let progress = loop {
            step = match step {
                JournalStep::Stop(reason) => return Err(reason.into()),
                JournalStep::Read(id) => {
                    // If this call's own send returned the execution, it need not be read again.
                    let (first, origin) = match sender.accepted.take() {
                        Some((execution, origin)) if execution.execution_id == id => {
                            (execution, origin)
                        }
                        _ => (self.read_stored(&id, sender.view).await?, sender.caller.origin()),
                    };
                    if origin == Origin::New {
                        self.prune_history().await;
                    }
                    break self.follow(first, origin, Some(sender.view)).await?;
                }
                // Another attempt's execution must end before this request may be sent again.
                JournalStep::WaitFor(id) => {
                    let first = self.read_stored(&id, sender.view).await?;
                    let other = sender.view.intent().attempt_with_execution(&id);
                    let asked_at = other.map_or(self.now(), |other| other.asked_at);
                    let origin = Origin::Resumed { asked_at };
                    let progress = self.follow(first, origin, Some(sender.view)).await?;
                    if !progress.execution().state.is_final() {
                        break progress;
                    }
                    sender.record(AttemptEvent::Ended(progress.execution())).await
                }
                // The rules return `Send` and `ReturnConflict` only inside `send`, which handles
                // both.
                JournalStep::GetReady | JournalStep::Send(_) | JournalStep::ReturnConflict => {
                    Box::pin(sender.send(&self.deadline)).await?
                }
            };
        };
        let saved = view.finish_copy(caller, progress.execution(), self.now()).await;
        saved.map_err(|error| error.with_execution(progress.execution().clone()))?;
        Ok(progress)
    }

    /// Reads an execution whose id is in the journal. If the API does not know the id, the error
    /// names the journal entry.
    async fn read_stored(&self, execution_id: &str, view: &IntentView) -> Result<Execution> {
        let read = Box::pin(first_read(&self.agent, execution_id, &self.wait, &self.deadline));
        match (read.await, view.intent().attempt_with_execution(execution_id)) {
            (Err(error), Some(attempt)) if error.is_not_found() => {
                let entry = view.intent().entry_id(attempt.key());
                let execution_id = execution_id.to_owned();
                Err(JournalError::ExecutionGone { entry, execution_id }.into())
            }
            (read, _) => read,
        }
    }

    /// Polls the execution until the wait ends, and verifies its receipt.
    async fn follow(
        &self,
        first: Execution,
        origin: Origin,
        view: Option<&IntentView>,
    ) -> Result<Progress> {
        let attempt =
            view.and_then(|view| view.intent().attempt_with_execution(&first.execution_id));
        let asked = attempt.map(|Attempt { request, asked_at, .. }| (request, *asked_at));
        let expected = self.expected(&first, origin, asked);
        let last = match &self.schedule {
            Some(schedule) => schedule.follow(first, &self.wait, &self.deadline).await,
            None => {
                Box::pin(poll_without_pool(&self.agent, first, &self.wait, &self.deadline)).await
            }
        };
        let mut progress = Box::pin(expected.check(last, self.now())).await?;
        if let Some(view) = view {
            add_earlier_success(&mut progress, view);
        }
        Ok(progress)
    }

    /// Collects what the receipt must match. `asked` is the request that made the execution, and
    /// when it was first sent.
    fn expected<'a>(
        &'a self,
        first: &Execution,
        origin: Origin,
        asked: Option<(&'a ToolRequest, Timestamp)>,
    ) -> ExpectedExecution<'a> {
        ExpectedExecution {
            verifier: self.agent.verifier(),
            agent_did: Some(self.agent.did()),
            request: asked.map(|(request, _)| request),
            request_digest: first.request_digest.clone(),
            origin,
            asked: asked.map(|(request, at)| Asked { arguments: request.arguments().clone(), at }),
            wait: &self.wait,
        }
    }

    /// Removes old closed entries from the journal. If this machine's clock is ahead of the
    /// service's, the service's time is used, so that no entry is removed early.
    async fn prune_history(&self) {
        let correction = SignedDuration::from_secs(self.agent.0.session.skew_seconds().min(0));
        if let Ok(now) = self.now().checked_add(correction) {
            Box::pin(self.agent.journal().prune(&self.agent.base_url(), now)).await;
        }
    }
}

impl CheckedProgress {
    /// Records in the journal that the caller gets this outcome, and returns the outcome.
    pub async fn report_and_return(mut self, now: Timestamp) -> Result<Outcome> {
        if let Some((view, execution)) = self.take_report() {
            view.report(execution, now).await;
        }
        self.into_result()
    }

    /// Takes what is needed to record that the caller gets this outcome. Returns `None` if there is
    /// no view, or the execution is still in flight.
    pub fn take_report(&mut self) -> Option<(IntentView, Execution)> {
        match &self.progress {
            Progress::AtRest(outcome) => Some((self.view.take()?, outcome.execution().clone())),
            Progress::InFlight(_) => None,
        }
    }

    /// Returns the outcome without recording anything. An execution that is still in flight becomes
    /// a timeout error.
    pub fn into_result(self) -> Result<Outcome> {
        self.progress.into_result().map_err(|timeout| match &self.key {
            Some(key) => timeout.with_maybe_accepted(true).with_key(key),
            None => timeout.with_maybe_accepted(true),
        })
    }
}

/// If the outcome is a denial that an earlier success of the same intent explains, adds that
/// success.
pub(super) fn add_earlier_success(progress: &mut Progress, view: &IntentView) {
    if let Progress::AtRest(Outcome::Denied(denial)) = progress {
        denial.earlier_success = view.success_before(&denial.execution);
    }
}

/// Converts an error from reading the journal. Such a journal may hold an earlier request for the
/// same intent, so the error says that the request may have been accepted. A journal whose location
/// or parameters are invalid is the exception.
pub(super) fn unreadable_journal_error(error: JournalError) -> Error {
    let may_hold_one = !matches!(error, JournalError::Location(_) | JournalError::Parameter { .. });
    Error::from(error).with_maybe_accepted(may_hold_one)
}
