//! Storing a request for a worker to send.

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
    /// False if this key had been enqueued for this intent already, so that nothing has changed.
    pub is_new: bool,
}

impl AgentClient {
    /// Stores the request in the journal, and sends nothing. A worker sends it, and its outcomes
    /// come from [`deliveries`](Self::deliveries).
    ///
    /// Give the request the id of the event that caused it as its
    /// [`idempotency_key`](ToolRequest::idempotency_key). Enqueuing it again then changes nothing,
    /// so after any error you can simply repeat the call.
    ///
    /// A request that the API has not accepted within 24 hours is never sent again, and is delivered
    /// as an error. This call refuses the journal in memory that a client has by default.
    pub async fn enqueue(&self, request: &ToolRequest) -> Result<Enqueued> {
        self.enqueue_for(request, DEFAULT_LIFETIME).await
    }

    /// [`enqueue`](Self::enqueue), with another time than 24 hours within which it may be sent.
    pub async fn enqueue_for(&self, request: &ToolRequest, lifetime: Duration) -> Result<Enqueued> {
        validate_request(request)?;
        if !self.0.has_explicit_journal {
            return Err(JournalError::Location(NO_JOURNAL_CHOSEN).into());
        }
        // A delivery is for one key, so even a generated key must never be renewed.
        let request = request.clone().idempotency_key(request.key());
        let now = self.clock().now();
        let send_until = now.checked_add(lifetime).unwrap_or(Timestamp::MAX);
        let store = async {
            let intent = self.intent_of(&request);
            let deadline = Deadline::new(self.clock(), None);
            let mut view = self.journal().view_for(intent, &request, &deadline).await?;
            let is_new =
                view.change(|intent| queue::enqueue(intent, &request, send_until, now)).await?;
            view.announce_work();
            Ok(Enqueued { is_new })
        };
        store.await.map_err(unreadable_journal_error)
    }
}
