//! Stores a request in the journal, for a worker to send later.

use std::time::Duration;

use jiff::Timestamp;

use crate::agent::client::validate_request;
use crate::agent::driver::unreadable_journal_error;
use crate::journal::queue;
use crate::model::ToolRequest;
use crate::transport::Deadline;
use crate::wait::ExecutionSource;
use crate::{AgentClient, JournalError, Result};

const DEFAULT_LIFETIME: Duration = Duration::from_secs(24 * 3600);
const NO_JOURNAL_CHOSEN: &str = "this client has only the default journal in memory, which would \
                                 lose its queue in a restart: give it one with \
                                 `AgentClientBuilder::journal`, or use `AgentClient::from_env`";

/// The result of [`AgentClient::enqueue`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Enqueued {
    /// False if this idempotency key was already enqueued for this intent, so nothing changed.
    pub is_new: bool,
}

impl AgentClient {
    /// Stores the request in the journal without sending it. A worker sends it later, and you get
    /// its outcomes from [`deliveries`](Self::deliveries).
    ///
    /// Use the id of the event that caused the request as its
    /// [`idempotency_key`](ToolRequest::idempotency_key). Enqueuing it again then changes nothing,
    /// so you can repeat the call after any error.
    ///
    /// If the API has not accepted the request within 24 hours, it is not sent again, and an error
    /// is delivered instead.
    ///
    /// Fails if the request is invalid, the journal cannot be written, or the client has only its
    /// default journal in memory.
    pub async fn enqueue(&self, request: &ToolRequest) -> Result<Enqueued> {
        self.enqueue_for(request, DEFAULT_LIFETIME).await
    }

    /// Like [`enqueue`](Self::enqueue), but the request may be sent for `lifetime` instead of 24
    /// hours.
    pub async fn enqueue_for(&self, request: &ToolRequest, lifetime: Duration) -> Result<Enqueued> {
        validate_request(request)?;
        if !self.0.has_explicit_journal {
            return Err(JournalError::Location(NO_JOURNAL_CHOSEN).into());
        }
        // Deliveries are tied to one key. The journal may replace a generated key, so the key is
        // marked as the caller's own.
        let request = request.clone().idempotency_key(request.key());
        let now = self.clock().now();
        let send_until = now.checked_add(lifetime).unwrap_or(Timestamp::MAX);
        let store = async {
            let intent = self.intent_of(&request);
            let deadline = Deadline::new(self.clock(), None);
            let mut view = self.journal().view_for_request(intent, &request, &deadline).await?;
            let is_new =
                view.change(|intent| queue::enqueue(intent, &request, send_until, now)).await?;
            view.announce_work();
            Ok(Enqueued { is_new })
        };
        store.await.map_err(unreadable_journal_error)
    }
}
