//! What a run does with one row, given what the folder records of it.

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
            // The folder keeps this outcome, and the caller has asked for another.
            let _ = earlier.hand_over(driver.now()).await?;
        }
        driver.request(self.caller(&file, None), Some(file)).await
    }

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
        Err(stopped.not_sent(&driver, self.caller(&file, None)).await)
    }
}

impl RowJob {
    async fn open_file(&self) -> Result<Arc<RowFile>> {
        match RowFile::open(&self.folder, &self.request).await {
            Ok(file) => Ok(Arc::new(file)),
            // A file that cannot be read may hold an earlier request.
            Err(error) => Err(Error::from(error).maybe_taken(true)),
        }
    }

    fn caller(&self, file: &RowFile, latest: Option<&Attempt>) -> Caller {
        // The key that the request came with may be that of an attempt which has ended.
        let request = self.request.clone().with_renewed_key();
        match latest {
            Some(latest) => Caller::resuming(request, latest, file.listed_at()),
            None => Caller::new(request, file.listed_at()),
        }
    }

    /// The outcome in the row's file, verified again. `None` if the row has not ended.
    async fn recorded_outcome(
        &self,
        driver: &Driver,
        latest: &Attempt,
    ) -> Option<Result<CheckedProgress>> {
        let origin = Origin::Replayed { ended_at: latest.ending()?.reported_at };
        let execution = latest.execution()?.clone();
        let mut recorded = driver.replay(execution, &latest.request, latest.asked_at, origin).await;
        // An earlier run saved the outcome, and stopped before it had handed it over.
        if self.is_open_in_journal
            && let Ok(checked) = &mut recorded
        {
            let intent = driver.agent.intent_of(&self.request);
            checked.view = driver.agent.journal().read_view(intent, &driver.deadline).await.ok();
        }
        Some(recorded)
    }

    /// Whether an execution from before this run leaves the row to be asked for again.
    fn should_ask_again(&self, earlier: &CheckedProgress, now: Timestamp) -> bool {
        if earlier.progress.origin() == Origin::New {
            return false;
        }
        let execution = earlier.progress.execution();
        match (&execution.state, &execution.state_reason) {
            (ExecutionState::Denied, StateReason::ApprovalRejected) => false,
            (ExecutionState::Denied, StateReason::ApprovalLimitReached) => {
                match NextStep::after(execution, None, now) {
                    NextStep::AskAgain { at: Some(at) } => at <= now,
                    _ => self.retries,
                }
            }
            (ExecutionState::Denied | ExecutionState::Failed, _) => self.retries,
            _ => false,
        }
    }
}
