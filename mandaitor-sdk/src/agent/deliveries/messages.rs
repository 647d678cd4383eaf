//! The messages that wake a worker, and the two background tasks that tell it about changes in the
//! journal.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::mpsc::UnboundedSender;

use crate::Journal;
use crate::advice::error_with_root_cause;

const LISTING_INTERVAL: Duration = Duration::from_secs(1);
const MIN_LISTING_INTERVAL: Duration = Duration::from_millis(20);
const LISTING_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) enum WorkerMessage {
    /// The id and the current version of every open intent.
    Listed(HashMap<String, String>),
    /// This process has changed the intent with this id.
    Changed(String),
    /// The caller has taken a delivery from the outbox.
    OutboxHasRoom,
    Stop,
}

/// Lists the open intents once a second, and sooner when `list_soon` is notified.
pub(super) async fn list_every_second(
    journal: Journal,
    worker: UnboundedSender<WorkerMessage>,
    list_soon: Arc<Notify>,
) {
    let mut was_failing = false;
    loop {
        let listed = journal.open_intent_versions(LISTING_TIMEOUT).await;
        if let Err(error) = &listed
            && !was_failing
        {
            tracing::warn!(error = ?error_with_root_cause(error), "the worker waits for its journal");
        }
        was_failing = listed.is_err();
        if let Ok(versions) = listed {
            worker.send(WorkerMessage::Listed(versions)).ok();
        }
        tokio::time::sleep(MIN_LISTING_INTERVAL).await;
        let rest = LISTING_INTERVAL - MIN_LISTING_INTERVAL;
        tokio::time::timeout(rest, list_soon.notified()).await.ok();
    }
}

/// Tells the worker at once when a request is enqueued, or a delivery is acknowledged or dropped,
/// through a clone of `journal`.
///
/// This is not an `async fn`, because it must subscribe before the future is first polled.
pub(super) fn forward_local_changes(
    journal: Journal,
    worker: UnboundedSender<WorkerMessage>,
) -> impl Future<Output = ()> {
    let mut changes = journal.new_work.subscribe();
    async move {
        loop {
            match changes.recv().await {
                Ok(intent_id) => {
                    worker.send(WorkerMessage::Changed(intent_id)).ok();
                }
                // The next listing finds the changes that were missed.
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
            }
        }
    }
}
