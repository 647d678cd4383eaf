//! How a worker hears that there is something to do.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::mpsc::UnboundedSender;

use crate::Journal;
use crate::advice::explain;

const LISTING_INTERVAL: Duration = Duration::from_secs(1);
const MIN_LISTING_INTERVAL: Duration = Duration::from_millis(20);
const LISTING_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) enum WorkerMessage {
    /// The open intents, each with its stamp.
    Listed(HashMap<String, String>),
    Changed(String),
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
        let listed = journal.open_intents(LISTING_TIMEOUT).await;
        if let Err(error) = &listed
            && !was_failing
        {
            tracing::warn!(error = ?explain(error), "the worker waits for its journal");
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

/// Tells the worker at once of what this process has enqueued, acknowledged or dropped.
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
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
            }
        }
    }
}
