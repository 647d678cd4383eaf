//! The driver, which takes one request to its checked outcome.
//!
//! It asks the journal's rules for the next step, does that step, and records what happened.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::AgentClient;
use super::client::validate_request;
use super::pool::SharedSchedule;
use super::sending::RequestSender;
use crate::journal::{Attempt, AttemptEvent, Caller, IntentCopy, IntentView, JournalStep};
use crate::model::{Execution, ToolRequest};
use crate::transport::Deadline;
use crate::wait::{ExecutionSource, ExpectedExecution, first_read, follow_alone};
use crate::{Asked, Error, JournalError, Origin, Outcome, Progress, Result, Wait};

/// What one call works with.
pub(crate) struct Driver {
    pub agent: AgentClient,
    wait: Wait,
    pub deadline: Deadline,
    /// Without one, the call reads on a schedule of its own.
    pub(super) schedule: Option<SharedSchedule>,
}

/// A result whose receipt has been checked, and that no caller has been given yet.
pub(crate) struct CheckedProgress {
    pub progress: Progress,
    /// The key that the call asked under.
    key: Option<String>,
    /// Where to record that a caller has been given it.
    pub view: Option<IntentView>,
}

impl Driver {
    pub fn new(agent: &AgentClient, wait: &Wait) -> Self {
        let deadline = wait.deadline(agent.clock());
        Self { agent: agent.clone(), wait: wait.clone(), deadline, schedule: None }
    }

    /// Makes the caller's request, or finds the execution that answers it, and follows that.
    pub async fn request(
        &self,
        mut caller: Caller,
        copy: Option<Arc<dyn IntentCopy>>,
    ) -> Result<CheckedProgress> {
        let (view, step) = self.begin(&mut caller, copy).await?;
        self.continue_request(view, caller, step).await
    }

    /// The start of [`request`](Self::request): checks it, and asks the rules for the first step.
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

    /// The rest of [`request`](Self::request), for a caller to whom the rules have given `step`.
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

    /// Follows an execution by its id. It is held against its request if `view` has that.
    pub async fn read(
        &self,
        execution_id: &str,
        view: Option<IntentView>,
    ) -> Result<CheckedProgress> {
        let first = first_read(&self.agent, execution_id, &self.wait, &self.deadline).await;
        self.continue_read(first, execution_id, view).await
    }

    /// The rest of [`read`](Self::read), after a first read.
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
        match view.as_ref().and_then(|view| view.intent().attempt_of(execution_id)) {
            Some(attempt) => Err(attempt.explain_execution(error)),
            None => {
                let exists = error.execution_id().is_some();
                Err(error.maybe_taken(exists))
            }
        }
    }

    /// Verifies an execution that was stored, with no call to the API.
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
            Err(error) => Err(error.maybe_taken(true).about_request(request)),
        }
    }

    /// For a request that is not sent because of `cause`: adds what the journal knows of its intent.
    /// If the rules would stop the request for a person, that takes the place of the cause.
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

    async fn run_steps(
        &self,
        view: &mut IntentView,
        caller: &mut Caller,
        mut step: JournalStep,
    ) -> Result<Progress> {
        // An attempt that the call has joined belongs in the copy before anything can fail.
        view.save_copy(caller).await?;
        let mut sender = RequestSender::new(&self.agent, view, caller);
        let progress = loop {
            step = match step {
                JournalStep::Stop(reason) => return Err(reason.into()),
                JournalStep::Read(id) => {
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
                JournalStep::WaitFor(id) => {
                    let first = self.read_stored(&id, sender.view).await?;
                    let other = sender.view.intent().attempt_of(&id);
                    let asked_at = other.map_or(self.now(), |other| other.asked_at);
                    let origin = Origin::Resumed { asked_at };
                    let progress = self.follow(first, origin, Some(sender.view)).await?;
                    if !progress.execution().state.is_final() {
                        break progress;
                    }
                    sender.record(AttemptEvent::Ended(progress.execution())).await
                }
                // A permit or a refusal answers only an event of `send`, which acts on it.
                JournalStep::GetReady | JournalStep::Send(_) | JournalStep::Refuse => {
                    Box::pin(sender.send(&self.deadline)).await?
                }
            };
        };
        let saved = view.finish_copy(caller, progress.execution(), self.now()).await;
        saved.map_err(|error| error.with_execution(progress.execution().clone()))?;
        Ok(progress)
    }

    /// Reads an execution that the journal names.
    async fn read_stored(&self, execution_id: &str, view: &IntentView) -> Result<Execution> {
        let read = Box::pin(first_read(&self.agent, execution_id, &self.wait, &self.deadline));
        match (read.await, view.intent().attempt_of(execution_id)) {
            (Err(error), Some(attempt)) if error.is_not_found() => {
                let entry = view.intent().entry_id(attempt.key());
                let execution_id = execution_id.to_owned();
                Err(JournalError::ExecutionGone { entry, execution_id }.into())
            }
            (read, _) => read,
        }
    }

    /// Reads the execution until the wait is over, and checks its receipt.
    async fn follow(
        &self,
        first: Execution,
        origin: Origin,
        view: Option<&IntentView>,
    ) -> Result<Progress> {
        let attempt = view.and_then(|view| view.intent().attempt_of(&first.execution_id));
        let asked = attempt.map(|Attempt { request, asked_at, .. }| (request, *asked_at));
        let expected = self.expected(&first, origin, asked);
        let last = match &self.schedule {
            Some(schedule) => schedule.follow(first, &self.wait, &self.deadline).await,
            None => Box::pin(follow_alone(&self.agent, first, &self.wait, &self.deadline)).await,
        };
        let mut progress = Box::pin(expected.check(last, self.now())).await?;
        if let Some(view) = view {
            add_earlier_success(&mut progress, view);
        }
        Ok(progress)
    }

    /// `asked` is the request that made the execution, and when it was first sent.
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

    /// A clock that runs ahead of the service's must not cut the history short.
    async fn prune_history(&self) {
        let correction = SignedDuration::from_secs(self.agent.0.session.skew_seconds().min(0));
        if let Ok(now) = self.now().checked_add(correction) {
            Box::pin(self.agent.journal().prune(now)).await;
        }
    }
}

impl CheckedProgress {
    /// Records that the caller is given this, and gives it.
    pub async fn hand_over(mut self, now: Timestamp) -> Result<Outcome> {
        if let Some((view, execution)) = self.take_report() {
            view.report(execution, now).await;
        }
        self.into_result()
    }

    /// What the journal must record when a caller is given this. It records no state in flight.
    pub fn take_report(&mut self) -> Option<(IntentView, Execution)> {
        match &self.progress {
            Progress::AtRest(outcome) => Some((self.view.take()?, outcome.execution().clone())),
            Progress::InFlight(_) => None,
        }
    }

    /// An execution that is still in flight becomes a timeout.
    pub fn into_result(self) -> Result<Outcome> {
        self.progress.into_result().map_err(|timeout| match &self.key {
            Some(key) => timeout.maybe_taken(true).with_key(key),
            None => timeout.maybe_taken(true),
        })
    }
}

pub(super) fn add_earlier_success(progress: &mut Progress, view: &IntentView) {
    if let Progress::AtRest(Outcome::Denied(denial)) = progress {
        denial.earlier_success = view.success_before(&denial.execution);
    }
}

/// A journal that cannot be read may hold an earlier request for the same intent.
pub(super) fn unreadable_journal_error(error: JournalError) -> Error {
    let may_hold_one = !matches!(error, JournalError::Location(_) | JournalError::Parameter { .. });
    Error::from(error).maybe_taken(may_hold_one)
}
