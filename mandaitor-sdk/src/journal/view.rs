//! One call's view of an intent. It joins the journal's rules to its store.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use jiff::Timestamp;
use tokio::sync::oneshot;

use super::intent::{Attempt, Intent, TwoClockTime};
use super::rules::{self, AttemptEvent, Caller, JournalStep};
use super::store::{IntentFilter, StoreGuard};
use super::{Journal, updates};
use crate::model::{Execution, ExecutionState, StateReason, ToolRequest};
use crate::random::random_id;
use crate::transport::Deadline;
use crate::{EarlierSuccess, Error, JournalError, Result};

/// An intent as a call last saw it.
pub(crate) struct IntentView {
    journal: Journal,
    intent: Intent,
    deadline: Deadline,
    copy: Option<Arc<dyn IntentCopy>>,
    _hold: Option<StoreGuard>,
}

/// A second place that keeps a caller's attempts, and can outlive the journal.
///
/// It is merged into the intent before the rules are asked, and saved before each send.
pub(crate) trait IntentCopy: Send + Sync {
    fn open_attempts(&self) -> Vec<Attempt>;

    /// `own_key` names the caller's attempt, if the intent has one for it.
    fn save(&self, intent: &Intent, own_key: &str) -> BoxFuture<'static, Result<()>>;
}

impl Journal {
    /// Reads the intent, and tells the rules that `caller` begins.
    pub(crate) async fn begin(
        &self,
        intent: Intent,
        caller: &mut Caller,
        copy: Option<Arc<dyn IntentCopy>>,
        now: TwoClockTime,
        deadline: &Deadline,
    ) -> Result<(IntentView, JournalStep), JournalError> {
        let mut view = self.view_for(intent, caller.request(), deadline).await?;
        view.copy = copy;
        let begin = |intent: &mut Intent| view.next(intent, caller, AttemptEvent::Begin, now);
        let (intent, (updated_caller, step)) =
            self.update(&view.intent, deadline.for_attempt(), begin).await?;
        (view.intent, *caller) = (intent, updated_caller);
        Ok((view, step))
    }

    /// A [`view`](Self::view) of the intent of `request`, for a call that may add to it.
    pub(crate) async fn view_for(
        &self,
        intent: Intent,
        request: &ToolRequest,
        deadline: &Deadline,
    ) -> Result<IntentView, JournalError> {
        let view = self.view(intent, deadline)?;
        self.pending_reports.wait_for(Some(&view.intent.id)).await;
        self.move_from_format_2_id(&view.intent, request, deadline.for_attempt()).await?;
        Ok(view)
    }

    /// Reading an execution works without the journal, so a failure here only finds nothing.
    pub(crate) async fn view_of_execution(
        &self,
        execution_id: &str,
        deadline: &Deadline,
    ) -> Option<IntentView> {
        let filter = IntentFilter::Execution(execution_id.to_owned());
        let listing = self.store().ok()?.list(filter, deadline.for_attempt()).await.ok()?;
        let intent =
            listing.intents.into_iter().find(|it| it.attempt_of(execution_id).is_some())?;
        self.view(intent, deadline).ok()
    }

    /// Reads an intent by its id. One that is not stored has no attempts.
    pub(crate) async fn read_view(
        &self,
        known: Intent,
        deadline: &Deadline,
    ) -> Result<IntentView, JournalError> {
        let mut view = self.view(known, deadline)?;
        view.intent = self.read(&view.intent, deadline.for_attempt()).await?;
        Ok(view)
    }

    /// A view of an intent that has not been read. Its first change finds out what is stored.
    pub(crate) fn view(
        &self,
        intent: Intent,
        deadline: &Deadline,
    ) -> Result<IntentView, JournalError> {
        let _hold = self.store()?.hold(&intent.id);
        let deadline = deadline.clone();
        Ok(IntentView { journal: self.clone(), intent, deadline, copy: None, _hold })
    }
}

impl IntentView {
    pub fn intent(&self) -> &Intent {
        &self.intent
    }

    /// Stores what `change` makes of the intent. It is repeated if another process writes first.
    pub async fn change<T>(
        &mut self,
        change: impl Fn(&mut Intent) -> T,
    ) -> Result<T, JournalError> {
        let timeout = self.deadline.for_attempt();
        let (intent, result) =
            self.journal.update_optimistically(&self.intent, timeout, change).await?;
        self.intent = intent;
        Ok(result)
    }

    /// Makes a change in the background, and then tells this process's workers. Outside a runtime
    /// it does nothing.
    pub fn change_later(mut self, change: impl Fn(&mut Intent) + Send + Sync + 'static) {
        if tokio::runtime::Handle::try_current().is_err() {
            return;
        }
        let journal = self.journal.clone();
        journal.pending_reports.spawn(self.intent.id.clone(), async move {
            match self.change(change).await {
                Ok(()) => self.announce_work(),
                Err(error) => warn_not_recorded(None, &error),
            }
        });
    }

    /// Tells this process's workers to look at the intent now, if it has anything for them.
    pub fn announce_work(&self) {
        if self.intent.has_open_subscription() {
            self.journal.new_work.send(self.intent.id.clone()).ok();
        }
    }

    /// While the result lives, a journal in memory keeps this intent's closed attempts.
    #[cfg(feature = "llm")]
    pub fn hold(&self) -> Option<StoreGuard> {
        self.journal.store().ok()?.hold(&self.intent.id)
    }

    /// What the rules would tell a caller who began now. Nothing is stored.
    pub fn preview(&mut self, caller: &mut Caller, now: TwoClockTime) -> JournalStep {
        rules::next(&mut self.intent, caller, AttemptEvent::Begin, now)
    }

    /// Asks whether the caller may send now. It gets a permit only once that send is on disk, in
    /// the journal and in the copy.
    pub async fn ask_to_send(
        &mut self,
        caller: &mut Caller,
        now: TwoClockTime,
    ) -> Result<JournalStep> {
        let step = self.store(caller, AttemptEvent::Ready { send_id: &random_id() }, now).await?;
        let saved = self.save_copy(caller).await;
        if let (Err(_), JournalStep::Send(permit)) = (&saved, &step) {
            self.note(caller, AttemptEvent::NotTaken(permit), now).await;
        }
        saved.map(|()| step)
    }

    /// Records what has happened already. If that fails, the journal keeps its doubt, which is
    /// safe, and this call goes on with what it has learnt.
    pub async fn note(
        &mut self,
        caller: &mut Caller,
        event: AttemptEvent<'_>,
        now: TwoClockTime,
    ) -> JournalStep {
        let step = match self.store(caller, event, now).await {
            Ok(step) => step,
            Err(error) => {
                let step = rules::next(&mut self.intent, caller, event, now);
                warn_not_recorded(self.execution_id(caller), &error);
                step
            }
        };
        if let Err(error) = self.save_copy(caller).await {
            warn_not_recorded(self.execution_id(caller), &error);
        }
        step
    }

    pub async fn save_copy(&self, caller: &Caller) -> Result<()> {
        match &self.copy {
            Some(copy) => copy.save(&self.intent, caller.key()).await,
            None => Ok(()),
        }
    }

    /// Saves a checked execution in the copy, whose owner has asked for it there, and is then done
    /// with the copy. The journal hears of it later, when the caller is given the outcome.
    pub async fn finish_copy(
        &mut self,
        caller: &Caller,
        execution: &Execution,
        now: Timestamp,
    ) -> Result<()> {
        let Some(copy) = self.copy.take() else { return Ok(()) };
        let mut intent = self.intent.clone();
        updates::report(&mut intent, execution, now);
        copy.save(&intent, caller.key()).await
    }

    /// Records that the caller is given this checked execution, which closes a final one. If the
    /// future is dropped, the caller never got it, and the entry is opened again.
    pub async fn report(mut self, execution: Execution, now: Timestamp) {
        let (recorded_sender, recorded) = oneshot::channel();
        let (received_sender, received) = oneshot::channel();
        let journal = self.journal.clone();
        journal.pending_reports.spawn(self.intent.id.clone(), async move {
            self.try_to_store(&execution, |it| updates::report(it, &execution, now)).await;
            recorded_sender.send(()).ok();
            if received.await.is_err() {
                self.try_to_store(&execution, |it| updates::reopen(it, &execution, now)).await;
            }
        });
        recorded.await.ok();
        received_sender.send(()).ok();
    }

    /// Records, in the background, that a caller has been given this checked execution. `guard` is
    /// dropped when that is done.
    pub fn report_later(
        mut self,
        execution: Execution,
        now: Timestamp,
        guard: impl Send + 'static,
    ) {
        let journal = self.journal.clone();
        journal.pending_reports.spawn(self.intent.id.clone(), async move {
            self.try_to_store(&execution, |it| updates::report(it, &execution, now)).await;
            drop((self, guard));
        });
    }

    /// The agent's own earlier success, which explains a denial for a record that is in the wanted
    /// state already.
    pub fn success_before(&self, denial: &Execution) -> Option<EarlierSuccess> {
        if denial.state_reason != StateReason::PreconditionFailed {
            return None;
        }
        let attempts = &self.intent.attempts;
        let denied = attempts.iter().position(|it| it.execution_id() == Some(&denial.execution_id));
        let earlier = &attempts[..denied.unwrap_or(attempts.len())];
        let success = earlier.iter().rfind(|it| it.state() == Some(&ExecutionState::Succeeded))?;
        let execution_id = success.execution_id()?.to_owned();
        Some(EarlierSuccess { execution_id, asked_at: success.asked_at })
    }

    /// Adds to an error what is known of the caller's attempt, from this call and earlier ones.
    pub fn explain(&self, caller: &Caller, error: Error) -> Error {
        match self.intent.attempt(caller.key()) {
            Some(attempt) => attempt.explain(error),
            None => error.with_key(caller.key()),
        }
    }

    fn execution_id(&self, caller: &Caller) -> Option<&str> {
        self.intent.attempt(caller.key())?.execution_id()
    }

    /// A failure leaves the entry open, which is safe, so it must not hide an outcome.
    async fn try_to_store(&mut self, execution: &Execution, change: impl Fn(&mut Intent)) {
        if let Err(error) = self.change(change).await {
            warn_not_recorded(Some(&execution.execution_id), &error);
        }
    }

    async fn store(
        &mut self,
        caller: &mut Caller,
        event: AttemptEvent<'_>,
        now: TwoClockTime,
    ) -> Result<JournalStep, JournalError> {
        let next = |intent: &mut Intent| self.next(intent, caller, event, now);
        let timeout = self.deadline.for_attempt();
        let (intent, (updated_caller, step)) =
            self.journal.update_optimistically(&self.intent, timeout, next).await?;
        (self.intent, *caller) = (intent, updated_caller);
        Ok(step)
    }

    /// Works on a clone of the caller, because it is repeated if another process writes first.
    fn next(
        &self,
        intent: &mut Intent,
        caller: &Caller,
        event: AttemptEvent<'_>,
        now: TwoClockTime,
    ) -> (Caller, JournalStep) {
        for attempt in self.copy.iter().flat_map(|copy| copy.open_attempts()) {
            updates::merge(intent, &attempt);
        }
        let mut caller = caller.clone();
        let step = rules::next(intent, &mut caller, event, now);
        (caller, step)
    }
}

impl Attempt {
    /// Adds to an error what is known of this attempt.
    pub fn explain(&self, error: Error) -> Error {
        self.explain_execution(error.with_key(self.key()))
    }

    /// As [`explain`](Self::explain), for a call that named the execution and no key.
    pub fn explain_execution(&self, error: Error) -> Error {
        let mut error = error.maybe_taken(true);
        if let Some(execution_id) = self.execution_id() {
            error = error.with_execution_id(execution_id, self.state());
        }
        match self.execution() {
            Some(last_seen) => error.with_execution(last_seen.clone()),
            None => error,
        }
    }
}

fn warn_not_recorded(execution_id: Option<&str>, error: &dyn std::error::Error) {
    tracing::warn!(execution_id, %error, "the journal entry stays open");
}
