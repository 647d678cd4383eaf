//! Enqueued requests, and the background worker that delivers their outcomes at least once.
//!
//! `enqueue` stores a request in the journal. [`Deliveries`] starts the `worker`, which learns of
//! changes through `messages`, keeps each intent's state in `tracked`, and runs the `jobs` that the
//! intent needs. Each outcome reaches the caller as a [`Delivery`], through a channel that is
//! called the outbox.

mod delivery;
mod enqueue;
mod jobs;
mod messages;
mod tracked;
mod worker;

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::Instrument;

pub use self::delivery::Delivery;
pub use self::enqueue::Enqueued;
use self::messages::WorkerMessage;
use self::worker::{Worker, WorkerOptions};
use super::AgentClient;

/// The outbox's capacity: how many deliveries are prepared before the caller asks for them.
const PREPARED_DELIVERIES: usize = 64;

/// A background worker, and the stream of its deliveries. Create one with
/// [`AgentClient::deliveries`].
///
/// The worker starts at the first call to [`next`](Self::next). It sends the enqueued requests, and
/// follows each execution until it is final. It also watches executions that other calls have left
/// awaiting approval or `UNKNOWN`, but never sends those requests or closes their entries.
///
/// During an outage of the API or the journal, the worker logs through `tracing` and keeps
/// retrying. Any number of workers may share a journal. If one is dropped or killed, the others
/// take over within a minute.
#[must_use = "nothing is sent or delivered until you call `next`"]
pub struct Deliveries {
    agent: AgentClient,
    options: WorkerOptions,
    handle: Option<WorkerHandle>,
}

struct WorkerHandle {
    /// The worker's task. It is in a `JoinSet` so that dropping the handle aborts it.
    worker: JoinSet<()>,
    messages: mpsc::UnboundedSender<WorkerMessage>,
    prepared: mpsc::Receiver<Delivery>,
}

impl AgentClient {
    /// Returns a stream that delivers the outcome of each [enqueued](Self::enqueue) request at
    /// least once.
    ///
    /// Each idempotency key gets a delivery when its request awaits approval, is `UNKNOWN`, or is
    /// final. A state is skipped if the request leaves it before it has been delivered. An error
    /// that a retry cannot fix is delivered too.
    ///
    /// ```
    /// use mandaitor_sdk::{Journal, ToolRequest};
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let mock = mandaitor_mock_server::MockServer::start().await?;
    /// # let folder = tempfile::tempdir()?;
    /// # let agent = mock.agent_builder().journal(Journal::new(folder.path())).build()?;
    /// agent.enqueue(&ToolRequest::release("10000123").idempotency_key("event-4711")).await?;
    ///
    /// let mut deliveries = agent.deliveries();
    /// # deliveries = deliveries.until_idle();
    /// while let Some(delivery) = deliveries.next().await {
    ///     println!("{}: {:?}", delivery.id(), delivery.outcome()); // record it here
    ///     delivery.ack().await?;
    /// }
    /// # assert_eq!(mock.writes()?.len(), 1);
    /// # Ok(()) }
    /// ```
    pub fn deliveries(&self) -> Deliveries {
        Deliveries { agent: self.clone(), options: WorkerOptions::default(), handle: None }
    }
}

impl Deliveries {
    /// Sets how often the worker polls executions that await approval or are `UNKNOWN`. Call this
    /// before the first [`next`](Self::next).
    ///
    /// The worker reads one such execution per interval, and they take turns. With 20 of them, a
    /// decision is therefore seen within 20 intervals. By default, the interval stays within 4 s
    /// for two minutes after another execution starts to wait, and then grows to 20 s.
    pub fn read_interval(mut self, interval: Duration) -> Self {
        self.options.read_interval = Some(interval);
        self
    }

    /// Makes the stream end once nothing is in flight, and nothing can be sent or delivered right
    /// now. The stream stays open while a delivery is held, that is, neither acknowledged, dropped
    /// nor due again. Call this before the first [`next`](Self::next).
    pub fn until_idle(mut self) -> Self {
        self.options.until_idle = true;
        self
    }

    /// Waits for the next delivery. Returns `None` only with [`until_idle`](Self::until_idle).
    ///
    /// This method is cancel safe: no delivery is lost if it is used in a `select!`.
    pub async fn next(&mut self) -> Option<Delivery> {
        StreamExt::next(self).await
    }

    /// Stops the worker and releases its leases, so that other workers can take over at once.
    ///
    /// Requests in progress get up to five seconds to finish. A delivery that you hold can still be
    /// acknowledged.
    pub async fn stop(self) {
        let Some(WorkerHandle { mut worker, messages, prepared }) = self.handle else { return };
        messages.send(WorkerMessage::Stop).ok();
        drop(prepared);
        worker.join_next().await;
        self.agent.journal().wait_for_pending_reports().await;
    }

    fn start_once(&mut self) -> &mut WorkerHandle {
        self.handle.get_or_insert_with(|| {
            let (outbox, prepared) = mpsc::channel(PREPARED_DELIVERIES);
            let (messages, inbox) = mpsc::unbounded_channel();
            let run = Worker::new(&self.agent, self.options, outbox).run(messages.clone(), inbox);
            let mut worker = JoinSet::new();
            worker.spawn(run.in_current_span());
            WorkerHandle { worker, messages, prepared }
        })
    }
}

impl Stream for Deliveries {
    type Item = Delivery;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Delivery>> {
        let handle = self.start_once();
        while let Some(delivery) = ready!(handle.prepared.poll_recv(context)) {
            handle.messages.send(WorkerMessage::OutboxHasRoom).ok();
            if let Some(delivery) = delivery.hand_over() {
                return Poll::Ready(Some(delivery));
            }
        }
        if let Some(Err(error)) = ready!(handle.worker.poll_join_next(context))
            && let Ok(panic) = error.try_into_panic()
        {
            std::panic::resume_unwind(panic);
        }
        Poll::Ready(None)
    }
}

impl fmt::Debug for Deliveries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Deliveries").field("agent", &self.agent).finish_non_exhaustive()
    }
}
