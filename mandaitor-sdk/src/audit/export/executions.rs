//! Selects the period's executions from the tenant's list, and saves them to `executions.jsonl`.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::error::{ExportError, Result};
use super::slice::TrailSlice;
use super::staging::{SortedRows, Staging};
use crate::audit::files::EXECUTIONS;
use crate::audit::{Manifest, Period};
use crate::evidence::MAX_CLOCK_SKEW;
use crate::model::{ErrorCode, ExecutionState, Time};
use crate::{Error, TenantClient};

/// An export that continues an earlier one stops reading the list after this many executions from
/// before its own period. That is one page of the list.
const MAX_READ_AGAIN: usize = 50;

/// The fields of a listed execution that decide whether it belongs to the period.
#[derive(Deserialize)]
pub(super) struct ExecutionSummary {
    pub execution_id: String,
    pub state: ExecutionState,
    created_at: Time,
    updated_at: Time,
}

/// Decides which executions belong in the export, and how far back the list must be read.
pub(super) struct ExecutionSelection<'a> {
    period: Period,
    slice: &'a TrailSlice,
    /// An execution that was open at any time in this span must be on the trail. The span is
    /// narrower than the exported trail, because the list and the trail may date an execution
    /// slightly differently.
    covered: Period,
    /// The list is read back to this time.
    earliest: Option<Timestamp>,
    /// Set only when an earlier export is continued: the executions to fetch by id if reading the
    /// list back to `earliest` does not find them.
    by_id: Option<BTreeSet<String>>,
}

impl<'a> ExecutionSelection<'a> {
    pub fn new(period: Period, slice: &'a TrailSlice, exported_at: Timestamp) -> Self {
        let end = period.until.map_or(exported_at, |until| until.min(exported_at));
        let covered =
            Period::new(shifted(period.since, MAX_CLOCK_SKEW), shifted(Some(end), -MAX_CLOCK_SKEW));
        // If some events cannot be read, the trail does not show how old an open execution is.
        let earliest = if slice.has_unreadable_events { None } else { slice.earliest() };
        Self { period, slice, covered, earliest, by_id: None }
    }

    /// Adapts the selection to continue the export `earlier`, whose unfinished executions are
    /// `open`.
    ///
    /// Old executions are fetched by id, so that one that stays open does not make every export
    /// read the list back to it.
    pub fn after(self, earlier: &Manifest, mut open: BTreeSet<String>) -> Self {
        if self.slice.has_unreadable_events && !earlier.lists_executions {
            return self;
        }
        // The selection reaches back into the earlier period. The earlier export left the end of
        // its period out of `covered`, so this export has to check that time.
        let since = shifted(self.period.since, -MAX_CLOCK_SKEW)
            .max(shifted(earlier.period.since, MAX_CLOCK_SKEW));
        open.extend(self.slice.execution_ids().cloned());
        Self {
            covered: Period::new(since, self.covered.until),
            earliest: since.min(self.period.since),
            by_id: Some(open),
            ..self
        }
    }

    fn includes(&self, execution: &ExecutionSummary) -> bool {
        if self.slice.includes(&execution.execution_id) {
            return true;
        }
        // An execution that the trail lacks must be saved too, so that the audit can report it.
        let Some(created_at) = execution.created_at.timestamp() else { return true };
        let ended_at =
            if execution.state.is_final() { execution.updated_at.timestamp() } else { None };
        if self.slice.has_unreadable_events {
            return self.period.overlaps(created_at, ended_at);
        }
        !self.slice.mentions(&execution.execution_id) && self.covered.overlaps(created_at, ended_at)
    }

    /// Saves the selected executions. Returns false, and saves nothing, if the client may not read
    /// the list.
    pub async fn save(
        mut self,
        client: &TenantClient,
        staging: &mut Staging,
        on_progress: impl Fn(u64),
    ) -> Result<bool> {
        // An API key has no identity, and cannot read the list.
        if client.credential().identity().is_none() {
            return Ok(false);
        }
        let mut sorted = SortedRows::new(staging)?;
        let mut newest_first = client.raw_executions();
        let mut read_again = 0;
        for count in 1.. {
            let json = match newest_first.try_next().await {
                Ok(Some(json)) => json,
                Ok(None) => break,
                Err(error) if count == 1 && is_refusal(&error, 403) => return Ok(false),
                Err(error) => return Err(error.into()),
            };
            let execution: ExecutionSummary =
                serde_json::from_str(json.get()).map_err(ExportError::unusable)?;
            if let Some(created_at) = execution.created_at.timestamp() {
                if let Some(earliest) = self.earliest
                    && earliest.duration_since(created_at) > MAX_CLOCK_SKEW
                {
                    break;
                }
                if self.by_id.is_some() && self.period.begins_after(created_at) {
                    read_again += 1;
                }
            }
            if read_again > MAX_READ_AGAIN {
                break;
            }
            if self.includes(&execution) {
                sorted.add(execution.execution_id, &json)?;
            }
            on_progress(count);
        }
        for execution_id in self.by_id.take().unwrap_or_default() {
            if sorted.has(&execution_id) {
                continue;
            }
            match client.raw_execution(&execution_id).await {
                Ok(json) => sorted.add(execution_id, &json)?,
                // The audit will report the execution as `NOT_LISTED`.
                Err(error) if is_refusal(&error, 404) => {}
                Err(error) => return Err(error.into()),
            }
        }
        sorted.save(staging, EXECUTIONS)?;
        Ok(true)
    }
}

/// Whether the API itself answered with this status. A gateway's error page does not count, and is
/// recognized by having none of the API's error codes.
fn is_refusal(error: &Error, status: u16) -> bool {
    error.api().is_some_and(|refusal| {
        refusal.status == status && refusal.code.as_ref().is_some_and(ErrorCode::is_known)
    })
}

fn shifted(time: Option<Timestamp>, by: SignedDuration) -> Option<Timestamp> {
    time?.checked_add(by).ok()
}
