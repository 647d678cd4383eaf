//! The jobs that a worker runs, each for one intent.
//!
//! Every job checks the stored intent again before it acts, so it does no harm if the worker's
//! information is out of date. A job returns the work that the intent needs next.

use std::sync::Weak;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc::{self, OwnedPermit};

use super::Delivery;
use crate::agent::pool::SharedSchedule;
use crate::agent::{CheckedProgress, Driver};
use crate::journal::queue::{self, WorkNeeded};
use crate::journal::{Intent, IntentView, PermanentError, SubscriptionStage};
use crate::model::{ErrorCode, Execution, ExecutionState};
use crate::wait::{ExecutionSource, read_once};
use crate::{AgentClient, Error, ErrorKind, NextStep, Result, Wait};

/// Runs a worker's jobs, and holds what they share. In each method, `id` is the intent's id.
pub(super) struct JobRunner {
    pub agent: AgentClient,
    /// Identifies the worker in leases.
    pub worker_id: String,
    pub schedule: SharedSchedule,
    pub read_interval: Option<Duration>,
    pub outbox: mpsc::Sender<Delivery>,
}

impl JobRunner {
    /// Reads the intent, and brings its subscriptions up to date. An intent of another agent or
    /// service needs no work from this worker.
    pub async fn refresh(&self, id: &str) -> Result<WorkNeeded> {
        let mut view = self.view(id)?;
        let now = self.agent.clock().now();
        let base_url = self.agent.base_url();
        let refresh = |intent: &mut Intent| {
            if intent.base_url != base_url || intent.agent_did != self.agent.did() {
                return WorkNeeded::default();
            }
            queue::watch_and_expire(intent, now);
            queue::work_needed(intent, now)
        };
        Ok(view.change(refresh).await?)
    }

    /// Puts one delivery that is due into the outbox.
    pub async fn deliver(
        &self,
        id: &str,
        outbox_slot: OwnedPermit<Delivery>,
    ) -> Result<WorkNeeded> {
        self.store_and_deliver(self.view(id)?, Some(outbox_slot), |_| {}).await
    }

    /// Takes the lease, sends the intent's oldest queued request, and waits for its execution.
    pub async fn send(&self, id: &str) -> Result<WorkNeeded> {
        let mut view = self.view(id)?;
        let now = self.agent.now();
        let begun = view.change(|intent| queue::begin_next(intent, &self.worker_id, now)).await?;
        let Some((caller, step)) = begun else {
            return Ok(queue::work_needed(view.intent(), now.local));
        };
        let key = caller.request().key().to_owned();
        let result =
            Box::pin(self.driver(&Wait::default()).continue_request(view, caller, step)).await;
        self.record(id, Some(&key), result).await
    }

    /// Takes the lease, and polls an execution in flight until it is final, awaits approval or is
    /// `UNKNOWN`, or the wait times out.
    pub async fn follow(&self, id: &str, execution_id: &str) -> Result<WorkNeeded> {
        let mut view = self.view(id)?;
        let now = self.agent.clock().now();
        let claim = |intent: &mut Intent| {
            let is_needed =
                queue::work_needed(intent, now).in_flight.as_deref() == Some(execution_id);
            is_needed && queue::take_lease(intent, &self.worker_id, now)
        };
        if !view.change(claim).await? {
            return Ok(queue::work_needed(view.intent(), now));
        }
        let result = Box::pin(self.driver(&Wait::default()).read(execution_id, Some(view))).await;
        self.record(id, None, result).await
    }

    /// Polls an execution that awaits approval until its state changes, or one that is `UNKNOWN`
    /// until it is final. Stops early once the worker drops the `Arc` behind `interest`.
    pub async fn watch(
        &self,
        id: &str,
        execution_id: &str,
        interest: Weak<()>,
    ) -> Result<WorkNeeded> {
        let mut view = self.view(id)?;
        let now = self.agent.clock().now();
        let claim = |intent: &mut Intent| {
            if !queue::work_needed(intent, now).waiting.iter().any(|it| it == execution_id) {
                return None;
            }
            // If another worker has the lease, the next refresh shows that and ends this watch.
            queue::take_lease(intent, &self.worker_id, now);
            intent.attempt_with_execution(execution_id)?.state().cloned()
        };
        let Some(state) = view.change(claim).await? else {
            return Ok(queue::work_needed(view.intent(), now));
        };
        let has_changed_state = move |read: &Execution| match state {
            ExecutionState::Unknown => read.state.is_final(),
            _ => read.state != state,
        };
        let mut wait =
            Wait::until(move |read| has_changed_state(read) || interest.strong_count() == 0);
        if let Some(interval) = self.read_interval {
            wait = wait.interval(interval);
        }
        // The watch has no timeout, but its first read has one, so that this job fails during an
        // outage like any other.
        let deadline = Wait::default().deadline(self.agent.clock());
        let first = Box::pin(read_once(&self.agent, execution_id, &deadline)).await;
        let first = first.map_err(|error| error.with_execution_id(execution_id, None));
        let driver = self.driver(&wait.timeout(Duration::MAX));
        let result = Box::pin(driver.continue_read(first, execution_id, Some(view))).await;
        self.record(id, None, result).await
    }

    pub async fn renew_lease(&self, id: &str) -> Result<WorkNeeded> {
        let now = self.agent.clock().now();
        let renew = |intent: &mut Intent| {
            if intent.has_open_subscription() {
                queue::take_lease(intent, &self.worker_id, now);
            }
            queue::work_needed(intent, now)
        };
        Ok(self.view(id)?.change(renew).await?)
    }

    pub async fn release_lease(&self, id: &str) -> Result<()> {
        Ok(self.view(id)?.change(|intent| queue::release_lease(intent, &self.worker_id)).await?)
    }

    /// Stores a job's result and releases the lease. `sent_key` is the idempotency key of the
    /// request that the job sent, if any.
    ///
    /// A permanent error is stored, to be delivered. Any other error is returned, so that the
    /// worker tries again later.
    async fn record(
        &self,
        id: &str,
        sent_key: Option<&str>,
        result: Result<CheckedProgress>,
    ) -> Result<WorkNeeded> {
        let now = self.agent.clock().now();
        let outbox_slot = self.outbox.clone().try_reserve_owned().ok();
        let release = |intent: &mut Intent| queue::release_lease(intent, &self.worker_id);
        match result {
            Ok(CheckedProgress { progress, view, .. }) => {
                let view = match view {
                    Some(view) => view,
                    None => self.view(id)?,
                };
                let store = |intent: &mut Intent| {
                    queue::record_execution(intent, progress.execution(), now);
                    release(intent);
                };
                self.store_and_deliver(view, outbox_slot, store).await
            }
            Err(error) if is_permanent(&error) => {
                let store = |intent: &mut Intent| {
                    give_up_for(intent, sent_key, &error, now);
                    release(intent);
                };
                self.store_and_deliver(self.view(id)?, outbox_slot, store).await
            }
            Err(error) => {
                // If the release fails too, the lease expires by itself.
                self.release_lease(id).await.ok();
                Err(error)
            }
        }
    }

    /// Applies `change` to the intent. Given a slot in the outbox, also claims a delivery that is
    /// due in the same write, and puts it into that slot.
    async fn store_and_deliver(
        &self,
        mut view: IntentView,
        outbox_slot: Option<OwnedPermit<Delivery>>,
        change: impl Fn(&mut Intent),
    ) -> Result<WorkNeeded> {
        let now = self.agent.clock().now();
        let store = |intent: &mut Intent| {
            change(intent);
            if outbox_slot.is_some() { queue::offer_delivery(intent, now) } else { None }
        };
        let offered_key = view.change(store).await?;
        let needs = queue::work_needed(view.intent(), now);
        if let (Some(outbox_slot), Some(key)) = (outbox_slot, offered_key) {
            let driver = self.driver(&Wait::not_at_all());
            if let Some(delivery) = Box::pin(Delivery::prepare(&driver, view, &key)).await {
                outbox_slot.send(delivery);
            }
        }
        Ok(needs)
    }

    fn driver(&self, wait: &Wait) -> Driver {
        let mut driver = Driver::new(&self.agent, wait);
        driver.schedule = Some(self.schedule.clone());
        driver
    }

    fn view(&self, id: &str) -> Result<IntentView> {
        let intent = Intent::empty(id, &self.agent.base_url(), self.agent.did());
        Ok(self.agent.journal().view(intent, &Wait::default().deadline(self.agent.clock()))?)
    }
}

/// Stores `error` as the permanent result of the request that was sent, and of every subscription
/// that is waiting for the error's execution.
fn give_up_for(intent: &mut Intent, sent_key: Option<&str>, error: &Error, now: Timestamp) {
    let mut reasons = Vec::new();
    for subscription in &intent.subscriptions {
        let execution_id = match subscription.stage(intent) {
            SubscriptionStage::Queued if Some(subscription.key()) == sent_key => None,
            SubscriptionStage::InFlight(id) if Some(id) == error.execution_id() => Some(id),
            SubscriptionStage::Waiting(execution)
                if Some(execution.execution_id.as_str()) == error.execution_id() =>
            {
                error.execution_id()
            }
            _ => continue,
        };
        let reason = PermanentError::from_error(error, execution_id, now);
        reasons.push((subscription.key().to_owned(), reason));
    }
    for (key, reason) in reasons {
        queue::give_up(intent, &key, reason);
    }
}

/// Whether the error is about this request or its execution, so that a retry cannot help.
///
/// Other errors, such as an outage or a refused agent key, would affect every request, and end once
/// someone fixes the cause.
fn is_permanent(error: &Error) -> bool {
    match error.kind() {
        ErrorKind::Journal(cause) => cause.concerns_one_request(),
        ErrorKind::Receipt(cause) => !cause.is_unchecked(),
        _ => {
            error.next_step() == NextStep::Correct
                || error.code() == Some(&ErrorCode::ToolNotEnabled)
                || (error.is_not_found() && error.execution_id().is_some())
        }
    }
}
