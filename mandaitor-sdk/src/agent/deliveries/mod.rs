//! Requests that are stored for a worker to send, and outcomes that are delivered at least once.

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

/// How many deliveries are made ready before anyone asks for them.
const PREPARED_DELIVERIES: usize = 64;

/// A worker, and the stream of what it delivers. Make one with [`AgentClient::deliveries`].
///
/// The worker starts at the first call to [`next`](Self::next), and then runs in the background. It
/// sends what has been enqueued, and follows each execution to its end. It also watches what other
/// calls have left awaiting an approval or `UNKNOWN`, and never sends or closes those.
///
/// It waits out any outage of the API or the journal, and logs it through `tracing`. Any number of
/// workers may share a journal. If one is dropped or killed, the others take over within a minute.
#[must_use = "nothing is sent or delivered until you call `next`"]
pub struct Deliveries {
    agent: AgentClient,
    options: WorkerOptions,
    handle: Option<WorkerHandle>,
}

struct WorkerHandle {
    /// Holds the one task, so that dropping it stops the worker.
    worker: JoinSet<()>,
    messages: mpsc::UnboundedSender<WorkerMessage>,
    prepared: mpsc::Receiver<Delivery>,
}

impl AgentClient {
    /// Starts to deliver the outcome of each [enqueued](Self::enqueue) request at least once.
    ///
    /// A key gets one delivery for each state in which its request comes to rest: awaiting an
    /// approval, `UNKNOWN`, or final. An error that retrying cannot mend is delivered too.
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
    /// Sets the budget of reads: one read at this interval, for all the executions that await an
    /// approval or are `UNKNOWN`. They take turns, so with 20 of them a decision is seen within 20
    /// intervals.
    ///
    /// By default the interval is at most 4 s after one has arrived, and slows to 20 s. Set it before
    /// the first call to [`next`](Self::next).
    pub fn read_interval(mut self, interval: Duration) -> Self {
        self.options.read_interval = Some(interval);
        self
    }

    /// Ends the stream once nothing is in flight, or left to send or deliver right now. Set it before
    /// the first call to [`next`](Self::next).
    pub fn until_idle(mut self) -> Self {
        self.options.until_idle = true;
        self
    }

    /// The next delivery. It gives `None` only with [`until_idle`](Self::until_idle), and loses
    /// nothing if it is cancelled, as in a `select!`.
    pub async fn next(&mut self) -> Option<Delivery> {
        StreamExt::next(self).await
    }

    /// Stops the worker, so that others can take over at once. Requests that are under way get up to
    /// five seconds to end. A delivery that you hold can still be acknowledged.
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
