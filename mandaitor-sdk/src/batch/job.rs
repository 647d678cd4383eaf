//! Handles one row of a `Batch`. Each row is a request, and has a file that records its attempts in
//! earlier runs. From that file, the job decides whether to return the recorded outcome, resume the
//! latest attempt, or make a new request.

use std::sync::Arc;

use jiff::Timestamp;

use super::folder::{BatchFolder, RowFile};
use crate::agent::{CheckedProgress, Driver, StopState, StreamJob};
use crate::journal::{Attempt, Caller};
use crate::model::{ExecutionState, StateReason, ToolRequest};
use crate::{Error, ErrorKind, NextStep, Origin, Result};

pub(super) struct RowJob {
    pub request: ToolRequest,
    pub folder: Arc<BatchFolder>,
    /// Whether to ask again after an earlier failure or denial, as set by `Batch::retry`.
    pub retries: bool,
    /// The journal had the row's intent open when the run began.
    pub is_open_in_journal: bool,
}

impl StreamJob for RowJob {
    fn request(&self) -> &ToolRequest {
        &self.request
    }

    async fn run(self, driver: Driver) -> Result<CheckedProgress> {
        let file = self.open_file().await?;
        if let Some(latest) = file.latest_attempt() {
            let earlier = match self.recorded_outcome(&driver, &latest).await {
                Some(recorded) => recorded?,
                None => {
                    driver.request(self.caller(&file, Some(&latest)), Some(file.clone())).await?
                }
            };
            if !self.should_ask_again(&earlier, driver.now()) {
                return Ok(earlier);
            }
            // The earlier outcome is reported and discarded, which closes its attempt in the
            // journal so that the request below does not join it.
            let _ = earlier.report_and_return(driver.now()).await?;
        }
        driver.request(self.caller(&file, None), Some(file)).await
    }

    /// Answers for a row that is not sent because the run has stopped. A recorded outcome is still
    /// returned, unless the row was due to be asked for again.
    async fn skip(self, driver: Driver, stopped: StopState) -> Result<CheckedProgress> {
        let file = self.open_file().await?;
        if let Some(latest) = file.latest_attempt() {
            let Some(recorded) = self.recorded_outcome(&driver, &latest).await else {
                return Err(latest.explain(ErrorKind::NotSent.into()));
            };
            let recorded = recorded?;
            if !self.should_ask_again(&recorded, driver.now()) {
                return Ok(recorded);
            }
        }
        Err(stopped.not_sent_error(&driver, self.caller(&file, None)).await)
    }
}

impl RowJob {
    async fn open_file(&self) -> Result<Arc<RowFile>> {
        match RowFile::open(&self.folder, &self.request).await {
            Ok(file) => Ok(Arc::new(file)),
            // A file that cannot be read may record an earlier request that was accepted.
            Err(error) => Err(Error::from(error).with_maybe_accepted(true)),
        }
    }

    /// Returns the journal's caller for this row, which resumes `latest` if that is given.
    fn caller(&self, file: &RowFile, latest: Option<&Attempt>) -> Caller {
        // The key is renewed, because the request may carry that of an attempt which has ended.
        let request = self.request.clone().with_renewed_key();
        match latest {
            Some(latest) => Caller::resuming(request, latest, file.listed_at()),
            None => Caller::new(request, file.listed_at()),
        }
    }

    /// Returns the final outcome in the row's file, verified again, or `None` if it has none.
    async fn recorded_outcome(
        &self,
        driver: &Driver,
        latest: &Attempt,
    ) -> Option<Result<CheckedProgress>> {
        let origin = Origin::Replayed { ended_at: latest.reported_outcome()?.reported_at };
        let execution = latest.execution()?.clone();
        let mut recorded = driver.replay(execution, &latest.request, latest.asked_at, origin).await;
        // An earlier run may have saved the outcome and stopped before reporting it. Setting
        // `checked.view` makes this run close the journal's entry when it reports the outcome.
        if self.is_open_in_journal
            && let Ok(checked) = &mut recorded
        {
            let intent = driver.agent.intent_of(&self.request);
            checked.view = driver.agent.journal().read_view(intent, &driver.deadline).await.ok();
        }
        Some(recorded)
    }

    /// Whether to make a new request for a row that has this result. An execution that this run
    /// made is never retried.
    fn should_ask_again(&self, earlier: &CheckedProgress, now: Timestamp) -> bool {
        if earlier.progress.origin() == Origin::New {
            return false;
        }
        let execution = earlier.progress.execution();
        match (&execution.state, &execution.state_reason) {
            (ExecutionState::Denied, StateReason::ApprovalRejected) => false,
            (ExecutionState::Denied, StateReason::ApprovalLimitReached) => {
                match NextStep::for_execution(execution, None, now) {
                    NextStep::AskAgain { at: Some(at) } => at <= now,
                    _ => self.retries,
                }
            }
            (ExecutionState::Denied | ExecutionState::Failed, _) => self.retries,
            _ => false,
        }
    }
}
