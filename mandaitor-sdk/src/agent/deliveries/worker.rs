//! The worker's event loop, which finds the intents that need work and starts jobs for them.
//!
//! Once a second the worker lists the open intents, and reads those whose version has changed. An
//! idle worker therefore costs one journal query a second, and no call to the API.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use futures_util::{StreamExt, stream};
use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};
use tokio::task::JoinSet;

use super::Delivery;
use super::jobs::JobRunner;
use super::messages::{WorkerMessage, forward_local_changes, list_every_second};
use super::tracked::{Backoff, TrackedIntent};
use crate::advice::error_with_root_cause;
use crate::agent::pool::{Pool, PoolEvent};
use crate::journal::queue::WorkNeeded;
use crate::random::random_id;
use crate::wait::ExecutionSource;
use crate::{AgentClient, Result};

/// The limit on concurrent send jobs. A send job lasts until its execution is final, awaits
/// approval or is `UNKNOWN`, or its wait times out.
const MAX_SENDS: usize = 128;
/// No intent is visited while this many jobs are active. It is larger than `MAX_SENDS`, so that
/// other jobs can run while every send waits for the rate limit.
const MAX_ACTIVE_JOBS: usize = MAX_SENDS + 32;
const STOP_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default)]
pub(super) struct WorkerOptions {
    pub read_interval: Option<Duration>,
    pub until_idle: bool,
}

pub(super) struct Worker {
    jobs: Arc<JobRunner>,
    until_idle: bool,
    /// The ids of the waiting executions that have been read. It is filled only with `until_idle`,
    /// which reads each of them once.
    already_read: HashSet<String>,
    pool: Pool<FinishedJob>,
    intents: HashMap<String, TrackedIntent>,
    /// The intents for which [`visit`](Self::visit) must decide what to do next.
    to_visit: VecDeque<String>,
    /// The intents that are waiting for a send job, oldest first.
    to_send: BTreeSet<(Timestamp, String)>,
    /// The intents that have a delivery due, and are waiting for room in the outbox.
    to_deliver: VecDeque<String>,
    active_sends: usize,
    /// Pauses all sends after a failed one. Until a send succeeds, only one is tried at a time.
    send_backoff: Backoff,
}

enum WorkerEvent {
    Pool(PoolEvent<FinishedJob>),
    Message(WorkerMessage),
}

/// Which method of [`JobRunner`] a job runs. Renewing a lease counts as `Refresh`.
enum JobKind {
    Refresh,
    Deliver,
    Send,
    Follow,
    Watch,
}

struct FinishedJob {
    intent_id: String,
    kind: JobKind,
    result: Result<WorkNeeded>,
}

impl Worker {
    pub fn new(
        agent: &AgentClient,
        options: WorkerOptions,
        outbox: mpsc::Sender<Delivery>,
    ) -> Self {
        let pool = Pool::new(agent);
        let jobs = JobRunner {
            agent: agent.clone(),
            worker_id: random_id(),
            schedule: pool.schedule(),
            read_interval: options.read_interval,
            outbox,
        };
        Self {
            jobs: Arc::new(jobs),
            until_idle: options.until_idle,
            already_read: HashSet::new(),
            pool,
            intents: HashMap::new(),
            to_visit: VecDeque::new(),
            to_send: BTreeSet::new(),
            to_deliver: VecDeque::new(),
            active_sends: 0,
            send_backoff: Backoff::default(),
        }
    }

    /// Runs until the worker is told to stop or, with `until_idle`, has nothing left to do.
    pub async fn run(
        mut self,
        to_self: UnboundedSender<WorkerMessage>,
        mut inbox: UnboundedReceiver<WorkerMessage>,
    ) {
        let journal = self.jobs.agent.journal().clone();
        let mut helpers = JoinSet::new();
        helpers.spawn(forward_local_changes(journal.clone(), to_self.clone()));
        let list_soon = Arc::new(Notify::new());
        helpers.spawn(list_every_second(journal, to_self, list_soon.clone()));
        loop {
            let event = self.next_event(&mut inbox).await;
            let is_listing = matches!(event, WorkerEvent::Message(WorkerMessage::Listed(_)));
            match event {
                WorkerEvent::Pool(PoolEvent::Finished { output, .. }) => {
                    self.handle_finished_job(output)
                }
                WorkerEvent::Pool(PoolEvent::Accepted | PoolEvent::Read) => {}
                WorkerEvent::Message(WorkerMessage::Listed(versions)) => {
                    self.handle_listing(versions);
                    if self.until_idle && self.is_idle() {
                        break;
                    }
                }
                WorkerEvent::Message(WorkerMessage::Changed(intent_id)) => {
                    self.intents.entry(intent_id.clone()).or_default().is_stale = true;
                    self.to_visit.push_back(intent_id);
                }
                WorkerEvent::Message(WorkerMessage::OutboxHasRoom) => {}
                WorkerEvent::Message(WorkerMessage::Stop) => break,
            }
            self.start_jobs();
            // Idleness is checked only after a listing, so ask for one now instead of waiting a
            // second.
            if self.until_idle && !is_listing && self.active_sends == 0 {
                list_soon.notify_one();
            }
        }
        drop(helpers);
        self.stop().await;
    }

    /// Waits for a message or an event of the pool. Messages have priority.
    async fn next_event(&mut self, inbox: &mut UnboundedReceiver<WorkerMessage>) -> WorkerEvent {
        let event = async {
            match self.pool.step().await {
                Some(event) => event,
                None => std::future::pending().await,
            }
        };
        match select(pin!(inbox.recv()), pin!(event)).await {
            Either::Left((message, _)) => {
                WorkerEvent::Message(message.unwrap_or(WorkerMessage::Stop))
            }
            Either::Right((event, _)) => WorkerEvent::Pool(event),
        }
    }

    /// Stops tracking the intents that have closed, and queues a visit to each open one that has
    /// changed or has something due.
    fn handle_listing(&mut self, versions: HashMap<String, String>) {
        let now = self.now();
        self.intents.retain(|id, tracked| versions.contains_key(id) || tracked.is_busy());
        for (id, version) in versions {
            let tracked = self.intents.entry(id.clone()).or_default();
            let changes_at = tracked.needs.as_ref().and_then(|needs| needs.changes_at);
            tracked.is_stale |=
                tracked.version != version || changes_at.is_some_and(|at| at <= now);
            tracked.version = version;
            if tracked.backoff.end_if_due(now) || tracked.is_stale || tracked.must_renew_lease(now)
            {
                self.to_visit.push_back(id);
            }
        }
    }

    fn handle_finished_job(&mut self, FinishedJob { intent_id, kind, result }: FinishedJob) {
        let now = self.now();
        let tracked = self.intents.entry(intent_id.clone()).or_default();
        match &kind {
            JobKind::Refresh => tracked.is_refreshing = false,
            JobKind::Deliver => tracked.is_delivering = false,
            JobKind::Send | JobKind::Follow => tracked.is_sending_or_following = false,
            JobKind::Watch => tracked.watches.retain(|_, interest| Arc::weak_count(interest) > 0),
        }
        if !matches!(kind, JobKind::Refresh) {
            // The job's result may be older than the latest refresh, so make the next listing
            // trigger another one.
            tracked.version.clear();
        }
        let is_send = matches!(kind, JobKind::Send);
        if is_send {
            self.active_sends -= 1;
        }
        match result {
            Ok(needs) => {
                if is_send {
                    self.send_backoff = Backoff::default();
                }
                if is_send && needs.queued_since.is_some() && needs.lease.is_none() {
                    // A request is still queued, for example because it is in doubt and must wait
                    // for another execution to end. The pause keeps it from being tried in a loop.
                    tracked.backoff.record_failure(now);
                } else if !matches!(kind, JobKind::Refresh) {
                    tracked.backoff = Backoff::default();
                }
                tracked.needs = Some(needs);
                self.to_visit.push_back(intent_id);
            }
            Err(error) => {
                let idempotency_key = error.idempotency_key();
                let error = error_with_root_cause(&error);
                tracing::warn!(idempotency_key, ?error, "the worker will try again");
                // Sends that fail at the same time count as one failure.
                if is_send && !self.send_backoff.is_pausing(now) {
                    self.send_backoff.record_failure(now);
                }
                tracked.backoff.record_failure(now);
                tracked.needs = None;
            }
        }
    }

    fn start_jobs(&mut self) {
        let now = self.now();
        self.start_deliveries();
        self.start_sends(now);
        let sends_waiting = self.to_send.len();
        let deliveries_waiting = self.to_deliver.len();
        while self.pool.active_calls() < MAX_ACTIVE_JOBS
            && let Some(id) = self.to_visit.pop_front()
        {
            self.visit(id, now);
        }
        // The visits may have queued sends or deliveries that can start at once.
        if self.to_send.len() > sends_waiting || self.to_deliver.len() > deliveries_waiting {
            self.start_jobs();
        }
    }

    fn start_deliveries(&mut self) {
        while !self.to_deliver.is_empty()
            && let Ok(outbox_slot) = self.jobs.outbox.clone().try_reserve_owned()
            && let Some(id) = self.to_deliver.pop_front()
        {
            self.spawn(id, JobKind::Deliver, |jobs, id| async move {
                jobs.deliver(&id, outbox_slot).await
            });
        }
    }

    fn start_sends(&mut self, now: Timestamp) {
        let max_sends = if self.send_backoff.failures > 0 { 1 } else { MAX_SENDS };
        while self.active_sends < max_sends
            && !self.send_backoff.is_pausing(now)
            && let Some((_, id)) = self.to_send.pop_first()
        {
            let Some(tracked) = self.intents.get_mut(&id) else { continue };
            tracked.send_queue_position = None;
            if !tracked.is_sending_or_following {
                tracked.is_sending_or_following = true;
                tracked.lease_renewed_at = Some(now);
                self.active_sends += 1;
                self.spawn(id, JobKind::Send, |jobs, id| async move { jobs.send(&id).await });
            }
        }
    }

    /// Starts the jobs that the intent needs, or queues the intent for them.
    fn visit(&mut self, id: String, now: Timestamp) {
        let Some(tracked) = self.intents.get_mut(&id) else { return };
        if tracked.is_refreshing {
            return;
        }
        if tracked.must_renew_lease(now) {
            tracked.is_refreshing = true;
            tracked.lease_renewed_at = Some(now);
            self.spawn(id, JobKind::Refresh, |jobs, id| async move { jobs.renew_lease(&id).await });
            return;
        }
        let needs = match &tracked.needs {
            Some(needs) if !tracked.is_stale => needs,
            _ => {
                tracked.is_stale = false;
                tracked.is_refreshing = true;
                self.spawn(id, JobKind::Refresh, |jobs, id| async move { jobs.refresh(&id).await });
                return;
            }
        };
        if needs.has_delivery_due && !tracked.is_delivering {
            tracked.is_delivering = true;
            self.to_deliver.push_back(id.clone());
        }
        let is_leased_elsewhere =
            needs.lease.as_ref().is_some_and(|lease| lease.worker != self.jobs.worker_id);
        tracked
            .watches
            .retain(|watched, _| !is_leased_elsewhere && needs.waiting.contains(watched));
        if tracked.is_sending_or_following || tracked.backoff.is_pausing(now) {
            return;
        }
        if !is_leased_elsewhere && let Some(execution_id) = needs.in_flight.clone() {
            tracked.is_sending_or_following = true;
            tracked.lease_renewed_at = Some(now);
            self.spawn(id, JobKind::Follow, |jobs, id| async move {
                jobs.follow(&id, &execution_id).await
            });
            return;
        }
        if !is_leased_elsewhere
            && tracked.send_queue_position.is_none()
            && let Some(queued_since) = needs.queued_since
        {
            // A request that keeps failing goes to the back, so that it holds up no other.
            let position = if tracked.backoff.failures > 0 { now } else { queued_since };
            tracked.send_queue_position = Some(position);
            self.to_send.insert((position, id.clone()));
        }
        self.start_next_watch(id, is_leased_elsewhere, now);
    }

    /// Starts to watch one of the intent's waiting executions, and queues a visit for the rest.
    fn start_next_watch(&mut self, id: String, is_leased_elsewhere: bool, now: Timestamp) {
        let Some(tracked) = self.intents.get_mut(&id) else { return };
        let Some(needs) = &tracked.needs else { return };
        let unwatched = needs.waiting.iter().find(|execution_id| {
            !tracked.watches.contains_key(*execution_id)
                && !self.already_read.contains(*execution_id)
        });
        let Some(execution_id) = unwatched.cloned() else { return };
        let interest = if self.until_idle {
            // A dangling `Weak` ends the watch after its first read. The read is made even if
            // another worker has the lease, because that worker may be dead.
            self.already_read.insert(execution_id.clone());
            Weak::new()
        } else if is_leased_elsewhere {
            return;
        } else {
            tracked.lease_renewed_at = Some(now);
            Arc::downgrade(tracked.watches.entry(execution_id.clone()).or_default())
        };
        self.to_visit.push_back(id.clone());
        self.spawn(id, JobKind::Watch, |jobs, id| async move {
            jobs.watch(&id, &execution_id, interest).await
        });
    }

    fn spawn<F>(
        &mut self,
        intent_id: String,
        kind: JobKind,
        job: impl FnOnce(Arc<JobRunner>, String) -> F,
    ) where
        F: Future<Output = Result<WorkNeeded>> + Send + 'static,
    {
        let job = job(self.jobs.clone(), intent_id.clone());
        // A busy worker always has sends in progress, so reads must not wait for those to finish.
        self.pool.spawn_without_delaying_reads(async move {
            FinishedJob { result: job.await, intent_id, kind }
        });
    }

    /// Whether nothing is in flight, and nothing can be sent or delivered right now.
    fn is_idle(&self) -> bool {
        let are_sends_paused = self.send_backoff.is_pausing(self.now());
        self.pool.active_calls() == 0
            && !self.intents.values().any(|tracked| tracked.has_work(are_sends_paused))
    }

    /// Gives the jobs in progress a few seconds to finish, aborts the rest, and releases their
    /// leases.
    async fn stop(mut self) {
        let deadline = Instant::now() + STOP_TIMEOUT;
        while self
            .intents
            .values()
            .any(|tracked| tracked.is_sending_or_following || tracked.is_refreshing)
            || self.pool.active_calls() > 0
        {
            match tokio::time::timeout_at(deadline.into(), self.pool.step()).await {
                Ok(Some(PoolEvent::Finished { output, .. })) => self.handle_finished_job(output),
                Ok(Some(_)) => {}
                Ok(None) | Err(_) => break,
            }
        }
        let Self { jobs, intents, pool, .. } = self;
        drop(pool);
        let leased = intents.into_iter().filter(|(_, tracked)| tracked.has_leasing_job());
        let release = stream::iter(leased).for_each_concurrent(MAX_SENDS, |(id, _)| {
            let jobs = jobs.clone();
            // A lease that cannot be released expires by itself.
            async move {
                jobs.release_lease(&id).await.ok();
            }
        });
        tokio::time::timeout(STOP_TIMEOUT, release).await.ok();
    }

    fn now(&self) -> Timestamp {
        self.jobs.agent.clock().now()
    }
}
