//! The reports that are being written in the background.
//!
//! A caller who has been given a failure may ask again at once, and must then find its entry
//! closed. So whoever reads the journal first waits for the reports that this process has begun.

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

/// Takes its report off the list, even if the runtime drops the task.
struct PendingReportGuard {
    reports: Arc<PendingReports>,
    number: u64,
}

impl PendingReports {
    pub fn spawn(
        self: &Arc<Self>,
        intent_id: String,
        write: impl Future<Output = ()> + Send + 'static,
    ) {
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        self.intents.send_modify(|intents| _ = intents.insert(number, intent_id));
        let pending = PendingReportGuard { reports: self.clone(), number };
        let task = async move {
            write.await;
            drop(pending);
        };
        tokio::spawn(task.in_current_span());
    }

    /// Waits for the reports that have begun by now, on one intent or on all.
    pub async fn wait_for(&self, intent_id: Option<&str>) {
        let first_later = self.next_number.load(Ordering::Relaxed);
        let are_written = |intents: &BTreeMap<u64, String>| {
            let mut earlier = intents.range(..first_later);
            !earlier.any(|(_, pending)| intent_id.is_none_or(|id| id == pending))
        };
        self.intents.subscribe().wait_for(are_written).await.ok();
    }
}

impl Drop for PendingReportGuard {
    fn drop(&mut self) {
        self.reports.intents.send_modify(|intents| _ = intents.remove(&self.number));
    }
}
