//! One call's view of an intent, which connects the journal's rules to its store.
//!
//! An `IntentView` remembers the intent as the call last saw it. Each method applies a pure
//! function from `rules`, `queue` or `updates`, and stores the result with a compare-and-swap.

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

/// An intent as one call last saw it, through which that call changes the stored intent.
pub(crate) struct IntentView {
    journal: Journal,
    intent: Intent,
    deadline: Deadline,
    copy: Option<Arc<dyn IntentCopy>>,
    /// Keeps a journal in memory from dropping the intent's closed attempts during the call.
    _hold: Option<StoreGuard>,
}

/// A second place that keeps a caller's attempts and can outlive the journal: a batch's row file.
///
/// The copy is merged into the intent before the rules are asked, and is saved before each send.
pub(crate) trait IntentCopy: Send + Sync {
    fn open_attempts(&self) -> Vec<Attempt>;

    /// Updates the copy from `intent`. `own_key` is the key of the caller's attempt, if there is
    /// one.
    fn save(&self, intent: &Intent, own_key: &str) -> BoxFuture<'static, Result<()>>;
}

impl Journal {
    /// Reads the intent, and asks the rules for the first step of `caller`.
    pub(crate) async fn begin(
        &self,
        intent: Intent,
        caller: &mut Caller,
        copy: Option<Arc<dyn IntentCopy>>,
        now: TwoClockTime,
        deadline: &Deadline,
    ) -> Result<(IntentView, JournalStep), JournalError> {
        let mut view = self.view_for_request(intent, caller.request(), deadline).await?;
        view.copy = copy;
        let begin = |intent: &mut Intent| view.run_rules(intent, caller, AttemptEvent::Begin, now);
        let (intent, (updated_caller, step)) =
            self.update(&view.intent, deadline.attempt_timeout(), begin).await?;
        view.intent = intent;
        *caller = updated_caller;
        Ok((view, step))
    }

    /// Returns a [`view`](Self::view) for a call that may add `request` to its intent. It first
    /// waits for pending reports on the intent, and moves over what format 2 stored under another
    /// id.
    pub(crate) async fn view_for_request(
        &self,
        intent: Intent,
        request: &ToolRequest,
        deadline: &Deadline,
    ) -> Result<IntentView, JournalError> {
        let view = self.view(intent, deadline)?;
        self.pending_reports.wait_for(Some(&view.intent.id)).await;
        self.move_from_format_2_id(&view.intent, request, deadline.attempt_timeout()).await?;
        Ok(view)
    }

    /// Returns a view of the intent that has this execution. An execution can be read without the
    /// journal, so an error is treated as finding nothing.
    pub(crate) async fn view_of_execution(
        &self,
        execution_id: &str,
        deadline: &Deadline,
    ) -> Option<IntentView> {
        let filter = IntentFilter::Execution(execution_id.to_owned());
        let listing = self.store().ok()?.list(filter, deadline.attempt_timeout()).await.ok()?;
        let intent = listing
            .intents
            .into_iter()
            .find(|it| it.attempt_with_execution(execution_id).is_some())?;
        self.view(intent, deadline).ok()
    }

    /// Returns a view of the stored version of `known`, which is empty if none is stored.
    pub(crate) async fn read_view(
        &self,
        known: Intent,
        deadline: &Deadline,
    ) -> Result<IntentView, JournalError> {
        let mut view = self.view(known, deadline)?;
        view.intent = self.read(&view.intent, deadline.attempt_timeout()).await?;
        Ok(view)
    }

    /// Returns a view without reading the store. The view's first change finds out what is stored.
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

    /// Applies `change` to the intent, and stores the result. `change` runs again if someone else
    /// writes first.
    pub async fn change<T>(
        &mut self,
        change: impl Fn(&mut Intent) -> T,
    ) -> Result<T, JournalError> {
        let timeout = self.deadline.attempt_timeout();
        let (intent, result) =
            self.journal.update_optimistically(&self.intent, timeout, change).await?;
        self.intent = intent;
        Ok(result)
    }

    /// Makes a change in the background, and then calls [`announce_work`](Self::announce_work).
    /// Does nothing outside a Tokio runtime.
    pub fn change_in_background(mut self, change: impl Fn(&mut Intent) + Send + Sync + 'static) {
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

    /// Notifies the workers that use a clone of this journal, if the intent has an open
    /// subscription.
    pub fn announce_work(&self) {
        if self.intent.has_open_subscription() {
            self.journal.new_work.send(self.intent.id.clone()).ok();
        }
    }

    /// Returns a guard that keeps a journal in memory from dropping this intent's closed attempts.
    #[cfg(feature = "llm")]
    pub fn hold(&self) -> Option<StoreGuard> {
        self.journal.store().ok()?.hold(&self.intent.id)
    }

    /// Returns the first step that the rules would give `caller`. This changes the view, but stores
    /// nothing.
    pub fn preview(&mut self, caller: &mut Caller, now: TwoClockTime) -> JournalStep {
        rules::next(&mut self.intent, caller, AttemptEvent::Begin, now)
    }

    /// Asks the rules whether the caller may send now. A permit is returned only once the send is
    /// recorded in both the journal and the copy.
    pub async fn ask_to_send(
        &mut self,
        caller: &mut Caller,
        now: TwoClockTime,
    ) -> Result<JournalStep> {
        let step =
            self.store_event(caller, AttemptEvent::Ready { send_id: &random_id() }, now).await?;
        if let Err(error) = self.save_copy(caller).await {
            if let JournalStep::Send(permit) = &step {
                // The request will not be sent, so it must not stay in doubt.
                self.record_event(caller, AttemptEvent::NotAccepted(permit), now).await;
            }
            return Err(error);
        }
        Ok(step)
    }

    /// Records an event that has already happened, and returns the next step.
    ///
    /// If the event cannot be stored, the journal's attempt stays open or in doubt, which is safe.
    /// The call then continues with the event applied to its own view only.
    pub async fn record_event(
        &mut self,
        caller: &mut Caller,
        event: AttemptEvent<'_>,
        now: TwoClockTime,
    ) -> JournalStep {
        let step = match self.store_event(caller, event, now).await {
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

    /// Saves a checked execution in the copy as if the caller had been given it, and detaches the
    /// copy from the view. The journal records the execution later, when the caller is given the
    /// outcome.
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

    /// Records that the caller is being given this checked execution. A final one closes its
    /// attempt.
    ///
    /// If the future is dropped, the caller never gets the outcome, so the attempt is reopened. The
    /// write runs in its own task in order to notice that.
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
    pub fn report_in_background(
        mut self,
        execution: Execution,
        now: Timestamp,
        guard: impl Send + 'static,
    ) {
        let journal = self.journal.clone();
        journal.pending_reports.spawn(self.intent.id.clone(), async move {
            self.try_to_store(&execution, |it| updates::report(it, &execution, now)).await;
            drop(self);
            drop(guard);
        });
    }

    /// Returns the agent's own earlier success for this intent, if `denial` is for a failed
    /// precondition. That success explains why the record is already in the wanted state.
    pub fn success_before(&self, denial: &Execution) -> Option<EarlierSuccess> {
        if denial.state_reason != StateReason::PreconditionFailed {
            return None;
        }
        let attempts = &self.intent.attempts;
        let denied = attempts.iter().position(|it| it.execution_id() == Some(&denial.execution_id));
        let earlier = &attempts[..denied.unwrap_or(attempts.len())];
        // An attempt whose receipt did not verify has this state too, but has not ended.
        let success = earlier
            .iter()
            .rfind(|it| it.state() == Some(&ExecutionState::Succeeded) && it.has_ended())?;
        let execution_id = success.execution_id()?.to_owned();
        Some(EarlierSuccess { execution_id, asked_at: success.asked_at })
    }

    /// Adds to `error` what is known of the caller's attempt, from this call and earlier ones.
    pub fn explain(&self, caller: &Caller, error: Error) -> Error {
        match self.intent.attempt(caller.key()) {
            Some(attempt) => attempt.explain(error),
            None => error.with_key(caller.key()),
        }
    }

    fn execution_id(&self, caller: &Caller) -> Option<&str> {
        self.intent.attempt(caller.key())?.execution_id()
    }

    /// Stores a change, and only logs a failure. The entry then stays open, which is safe, and the
    /// caller must still get its outcome.
    async fn try_to_store(&mut self, execution: &Execution, change: impl Fn(&mut Intent)) {
        if let Err(error) = self.change(change).await {
            warn_not_recorded(Some(&execution.execution_id), &error);
        }
    }

    /// Runs the rules on `event`, and stores the changed intent.
    async fn store_event(
        &mut self,
        caller: &mut Caller,
        event: AttemptEvent<'_>,
        now: TwoClockTime,
    ) -> Result<JournalStep, JournalError> {
        let run_rules = |intent: &mut Intent| self.run_rules(intent, caller, event, now);
        let timeout = self.deadline.attempt_timeout();
        let (intent, (updated_caller, step)) =
            self.journal.update_optimistically(&self.intent, timeout, run_rules).await?;
        self.intent = intent;
        *caller = updated_caller;
        Ok(step)
    }

    /// Merges the copy into `intent`, and runs the rules. It returns a changed clone of the caller,
    /// because it runs again with the original if someone else writes first.
    fn run_rules(
        &self,
        intent: &mut Intent,
        caller: &Caller,
        event: AttemptEvent<'_>,
        now: TwoClockTime,
    ) -> (Caller, JournalStep) {
        if let Some(copy) = &self.copy {
            for attempt in copy.open_attempts() {
                updates::merge(intent, &attempt);
            }
        }
        let mut caller = caller.clone();
        let step = rules::next(intent, &mut caller, event, now);
        (caller, step)
    }
}

impl Attempt {
    /// Adds to `error` this attempt's key and what is known of its execution.
    pub fn explain(&self, error: Error) -> Error {
        self.explain_execution(error.with_key(self.key()))
    }

    /// Works like [`explain`](Self::explain) but adds no key, for a call that read the execution by
    /// its id.
    pub fn explain_execution(&self, error: Error) -> Error {
        let mut error = error.with_maybe_accepted(true);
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
