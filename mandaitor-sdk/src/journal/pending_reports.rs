//! Tracks the journal writes that run in the background, most of which report an outcome.
//!
//! A caller who has been given a failure may ask again at once, and must then find its entry
//! closed. So before a call makes a request or lists the journal, it waits for the writes that the
//! `Journal` and its clones have started.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::watch;
use tracing::Instrument;

#[derive(Debug, Default)]
pub(super) struct PendingReports {
    next_number: AtomicU64,
    /// The id of each pending report's intent, by the report's number.
    intents: watch::Sender<BTreeMap<u64, String>>,
}

/// Removes its report from the pending ones when dropped, so that this happens even if the runtime
/// drops the task.
struct PendingReportGuard {
    reports: Arc<PendingReports>,
    number: u64,
}

impl PendingReports {
    /// Runs `write` in a new task, and counts it as pending until it ends.
    pub fn spawn(
        self: &Arc<Self>,
        intent_id: String,
        write: impl Future<Output = ()> + Send + 'static,
    ) {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        self.intents.send_modify(|intents| _ = intents.insert(number, intent_id));
        let guard = PendingReportGuard { reports: self.clone(), number };
        let task = async move {
            write.await;
            drop(guard);
        };
        tokio::spawn(task.in_current_span());
    }

    /// Waits for the reports that have been started so far, on one intent or, with `None`, on all.
    pub async fn wait_for(&self, intent_id: Option<&str>) {
        let next_number = self.next_number.load(Ordering::Relaxed);
        let are_written = |intents: &BTreeMap<u64, String>| {
            let mut earlier = intents.range(..next_number);
            !earlier.any(|(_, pending_id)| intent_id.is_none_or(|id| id == pending_id))
        };
        self.intents.subscribe().wait_for(are_written).await.ok();
    }
}

impl Drop for PendingReportGuard {
    fn drop(&mut self) {
        self.reports.intents.send_modify(|intents| _ = intents.remove(&self.number));
    }
}
