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
const SHORTEST_LISTING_INTERVAL: Duration = Duration::from_millis(20);
const LISTING_PATIENCE: Duration = Duration::from_secs(10);

pub(super) enum Message {
    /// The open intents, each with its stamp.
    Listed(HashMap<String, String>),
    Changed(String),
    RoomForADelivery,
    Stop,
}

/// Lists the open intents once a second, and sooner when `list_soon` is notified.
pub(super) async fn list_every_second(
    journal: Journal,
    worker: UnboundedSender<Message>,
    list_soon: Arc<Notify>,
) {
    let mut was_failing = false;
    loop {
        let listed = journal.open_intents(LISTING_PATIENCE).await;
        if let (Err(error), false) = (&listed, was_failing) {
            tracing::warn!(error = ?explain(error), "the worker waits for its journal");
        }
        was_failing = listed.is_err();
        if let Ok(stamps) = listed {
            worker.send(Message::Listed(stamps)).ok();
        }
        tokio::time::sleep(SHORTEST_LISTING_INTERVAL).await;
        let rest = LISTING_INTERVAL - SHORTEST_LISTING_INTERVAL;
        tokio::time::timeout(rest, list_soon.notified()).await.ok();
    }
}

/// Tells the worker at once of what this process has enqueued, acknowledged or dropped.
pub(super) fn pass_on_changes(
    journal: Journal,
    worker: UnboundedSender<Message>,
) -> impl Future<Output = ()> {
    let mut changes = journal.new_work.subscribe();
    async move {
        loop {
            match changes.recv().await {
                Ok(intent_id) => _ = worker.send(Message::Changed(intent_id)),
                Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
            }
        }
    }
}
