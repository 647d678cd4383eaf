//! Each state in which a request comes to rest is delivered until it is acknowledged.

use mandaitor_mock_server::{Fault, FaultKind};

use super::*;

/// A rig whose clock moves only when a test moves it, so that no approval expires by itself.
pub struct Service {
    pub rig: Rig,
}

impl Service {
    pub async fn start() -> Self {
        let mut rig = Rig::start().await;
        let mock = rig.mock.clone();
        rig.clock = Clock::system().with_time_of_day(move || mock.now().unwrap());
        Self { rig }
    }

    /// A new process, which makes each call once.
    pub fn agent(&self) -> AgentClient {
        let connection =
            self.rig.gateway.connection(&self.rig.clock).retry(RetryPolicy::retries(0));
        let builder = self.rig.gateway.agent(&self.rig.clock).connection(connection);
        builder.journal(self.rig.journal()).build().unwrap()
    }

    pub async fn enqueue(&self, number: &str, key: &str) -> Enqueued {
        self.agent().enqueue(&event(number, key)).await.unwrap()
    }

    /// Runs a new worker until it is idle, and acknowledges everything. Gives `KEY STATE` for each.
    pub async fn drain(&self) -> Vec<String> {
        let mut deliveries = self.agent().deliveries().until_idle();
        let mut delivered = Vec::new();
        while let Some(delivery) = deliveries.next().await {
            delivered.push(gist(&delivery));
            delivery.ack().await.unwrap();
        }
        delivered.sort();
        delivered
    }

    /// Runs a new worker until it is idle, and acknowledges nothing. Gives each id and attempt.
    async fn drop_all(&self) -> Vec<(String, u32)> {
        let mut deliveries = self.agent().deliveries().until_idle();
        let mut delivered = Vec::new();
        while let Some(delivery) = deliveries.next().await {
            delivered.push((delivery.id().to_owned(), delivery.attempt()));
        }
        delivered
    }

    pub fn advance(&self, seconds: u64) {
        self.rig.mock.advance(Duration::from_secs(seconds)).unwrap();
    }

    async fn execution_of(&self, number: &str) -> String {
        let is_it = |entry: &Entry| entry.request.arguments()["purchase_requisition"] == number;
        self.rig.entries().await.into_iter().find(is_it).unwrap().execution_id.unwrap()
    }
}

pub fn event(number: &str, key: &str) -> ToolRequest {
    release(number).idempotency_key(format!("event-00{key}"))
}

pub fn gist(delivery: &Delivery) -> String {
    let state = match delivery.outcome() {
        Ok(outcome) => outcome.execution().state.as_str(),
        Err(error) => error.name(),
    };
    format!("{} {state}", delivery.request().key().trim_start_matches("event-00"))
}

#[tokio::test]
async fn each_kind_of_ending_is_delivered_once_and_closes_its_entry() {
    let service = Service::start().await;
    for (number, key) in [(RELEASED_AT_ONCE, "a"), (ABOVE_THE_LIMIT, "b"), ("no number", "c")] {
        assert!(service.enqueue(number, key).await.is_new);
    }
    assert_eq!(service.rig.posts(), 0);
    assert_eq!(service.drain().await, ["a SUCCEEDED", "b DENIED", "c INVALID_ARGUMENTS"]);

    service.advance(30 * 24 * 3600);
    assert!(!service.enqueue(ABOVE_THE_LIMIT, "b").await.is_new);
    assert_eq!(service.drain().await, [""; 0]);
    assert_eq!(service.rig.posts(), 3);
    assert_eq!(service.rig.journal().open_entries().await.unwrap().readable, []);
}

#[tokio::test]
async fn an_approval_and_an_unknown_write_are_delivered_and_then_their_endings() {
    let service = Service::start().await;
    service.enqueue(NEEDS_APPROVAL, "a").await;
    service.enqueue(STAYS_UNKNOWN, "b").await;
    assert_eq!(service.drain().await, ["a AWAITING_APPROVAL", "b UNKNOWN"]);
    assert_eq!(service.drain().await, [""; 0]);

    service.rig.mock.approve(&service.execution_of(NEEDS_APPROVAL).await).unwrap();
    service.rig.mock.edit_requisition(STAYS_UNKNOWN, Behavior::Normal).unwrap();
    service.advance(3600);
    assert_eq!(service.drain().await, ["a SUCCEEDED", "b FAILED"]);
    assert_eq!(service.rig.posts(), 2);
}

#[tokio::test]
async fn a_running_worker_sees_a_later_request_and_a_later_decision() {
    let service = Service::start().await;
    let mut deliveries = service.agent().deliveries().read_interval(Duration::from_millis(5));
    assert!(futures_util::FutureExt::now_or_never(deliveries.next()).is_none());
    service.enqueue(NEEDS_APPROVAL, "a").await;
    let waiting = deliveries.next().await.unwrap();
    let execution_id = waiting.outcome().unwrap().execution().execution_id.clone();
    waiting.ack().await.unwrap();
    service.rig.mock.reject(&execution_id).unwrap();
    let rejected = deliveries.next().await.unwrap();
    assert_eq!(rejected.outcome().unwrap().next_step(), NextStep::GiveUp);
}

#[tokio::test]
async fn one_that_is_not_acknowledged_comes_again_under_its_id_after_a_growing_pause() {
    let service = Service::start().await;
    service.enqueue(ABOVE_THE_LIMIT, "a").await;
    let id = service.drop_all().await.remove(0).0;
    for attempt in 2..=7 {
        service.advance(60);
        let (delivered_id, delivered_attempt) = service.drop_all().await.remove(0);
        assert_eq!(delivered_id, id);
        assert_eq!(delivered_attempt, attempt);
    }
    service.advance(50);
    service.enqueue(RELEASED_AT_ONCE, "b").await;
    assert_eq!(service.drain().await, ["b SUCCEEDED"]);
    service.advance(20);
    assert_eq!(service.drain().await, ["a DENIED"]);
}

#[tokio::test]
async fn a_later_state_replaces_one_that_is_not_acknowledged() {
    let service = Service::start().await;
    service.enqueue(NEEDS_APPROVAL, "a").await;
    service.drop_all().await;
    service.rig.mock.approve(&service.execution_of(NEEDS_APPROVAL).await).unwrap();
    let _ = service.agent().resume(&service.execution_of(NEEDS_APPROVAL).await).await.unwrap();
    assert_eq!(service.drain().await, ["a SUCCEEDED"]);
}

#[tokio::test]
async fn neither_another_reader_nor_pruning_takes_a_delivery_away() {
    let service = Service::start().await;
    service.enqueue(NEEDS_APPROVAL, "a").await;
    service.drain().await;
    service.advance(2 * 24 * 3600);
    service.rig.ask(release(NEEDS_APPROVAL)).await;
    let later = Clock::system().with_time_of_day(|| jiff::Timestamp::now() + DAY * 200);
    let pruning = service.rig.gateway.agent(&later).journal(service.rig.journal()).build().unwrap();
    let _ = pruning.execute(&release(ABOVE_THE_LIMIT)).await.unwrap();
    assert_eq!(service.agent().request_counts().await.unwrap().undelivered, 1);
    assert_eq!(service.drain().await, ["a DENIED"]);
}

#[tokio::test]
async fn keys_for_one_intent_share_its_execution_and_each_gets_its_deliveries() {
    let service = Service::start().await;
    service.enqueue(NEEDS_APPROVAL, "a").await;
    service.enqueue(NEEDS_APPROVAL, "b").await;
    assert_eq!(service.drain().await, ["a AWAITING_APPROVAL", "b AWAITING_APPROVAL"]);
    service.enqueue(NEEDS_APPROVAL, "c").await;
    assert_eq!(service.drain().await, ["c AWAITING_APPROVAL"]);
    service.advance(2 * 24 * 3600);
    assert_eq!(service.drain().await, ["a DENIED", "b DENIED", "c DENIED"]);
    assert_eq!(service.rig.posts(), 1);
}

#[tokio::test]
async fn what_another_call_left_waiting_is_watched_and_neither_sent_nor_closed() {
    let service = Service::start().await;
    let waiting = service.rig.ask(event(NEEDS_APPROVAL, "a")).await;
    service.rig.script([Mishap::DropRequest]);
    service.agent().execute(&release(RELEASED_AT_ONCE)).await.unwrap_err();
    assert_eq!(service.drain().await, ["a AWAITING_APPROVAL"]);
    service.rig.mock.approve(id(&waiting)).unwrap();
    assert_eq!(service.drain().await, ["a SUCCEEDED"]);
    assert_eq!(service.rig.posts(), 2);
    assert!(service.rig.entries().await.iter().all(Entry::is_open));
}

#[tokio::test]
async fn an_outage_of_the_api_loses_nothing_and_needs_no_restart() {
    let service = Service::start().await;
    service.rig.mock.arm(Fault::times(FaultKind::TargetUnavailable, 1)).unwrap();
    service.rig.script([Mishap::None, Mishap::DropResponse]);
    service.enqueue(RELEASED_AT_ONCE, "a").await;
    let mut deliveries = service.agent().deliveries();
    let delivery = loop {
        tokio::select! {
            delivery = deliveries.next() => break delivery.unwrap(),
            () = service.rig.gateway.posted.notified() => service.advance(1),
        }
    };
    assert_eq!(gist(&delivery), "a SUCCEEDED");
    assert_eq!(service.rig.executions(), 1);
}

#[tokio::test]
async fn a_killed_workers_send_and_delivery_are_taken_over_within_a_minute() {
    let service = Service::start().await;
    service.enqueue(ABOVE_THE_LIMIT, "a").await;
    let mut killed = service.agent().deliveries();
    std::mem::forget(killed.next().await.unwrap());
    service.rig.script([Mishap::Hang { forwarded: true }]);
    tokio::join!(service.rig.gateway.hung.notified(), service.enqueue(RELEASED_AT_ONCE, "b"));
    drop(killed);
    service.advance(50);
    assert_eq!(service.drain().await, ["a DENIED", "b SUCCEEDED"]);
    assert_eq!(service.rig.executions(), 2);
}

#[tokio::test]
async fn a_worker_that_is_stopped_leaves_its_work_to_the_next_at_once() {
    let service = Service::start().await;
    for (number, key) in [(ABOVE_THE_LIMIT, "a"), ("10000126", "b"), (NEEDS_APPROVAL, "c")] {
        service.enqueue(number, key).await;
    }
    let mut stopped = service.agent().deliveries();
    let held = stopped.next().await.unwrap();
    stopped.stop().await;
    held.ack().await.unwrap();
    let before = service.rig.mock.now().unwrap();
    assert_eq!(service.drain().await.len(), 2);
    assert!(
        service.rig.mock.now().unwrap() < before + Duration::from_secs(25),
        "it waited for a lease"
    );
}

#[tokio::test]
async fn two_workers_send_each_request_once_and_deliver_it_once() {
    let service = Service::start().await;
    service.rig.mock.configure(|it| it.rate_limit_per_minute = None).unwrap();
    for request in stocked(&service.rig.mock, 40).into_iter().skip(1) {
        service.agent().enqueue(&request).await.unwrap();
    }
    let (one, other) = tokio::join!(service.drain(), service.drain());
    assert_eq!(one.len() + other.len(), 39);
    assert_eq!(service.rig.posts(), 39);
}

#[tokio::test]
async fn a_receipt_that_does_not_verify_is_delivered_as_an_error_and_stays_open() {
    let service = Service::start().await;
    service.enqueue(RELEASED_AT_ONCE, "a").await;
    let distrustful = service.rig.gateway.agent(&service.rig.clock);
    let distrustful = distrustful.verifier(Issuer::new(ISSUER, 0).verifier());
    let mut deliveries = distrustful.journal(service.rig.journal()).build().unwrap().deliveries();
    let delivery = deliveries.next().await.unwrap();
    let error = delivery.outcome().unwrap_err();
    assert!(error.execution_id().is_some() && error.may_have_been_taken());
    assert_eq!(error.next_step(), NextStep::TellAPerson);
    delivery.ack().await.unwrap();
    assert!(service.rig.entries().await[0].is_open());
}

#[tokio::test]
async fn twenty_approvals_that_wait_a_day_cost_a_worker_under_five_thousand_reads() {
    let rig = Rig::start().await;
    let agent = rig.agent();
    for number in 1..=20 {
        rig.mock.edit_requisition(&number.to_string(), eur("20000")).unwrap();
        agent.enqueue(&release(&number.to_string())).await.unwrap();
    }
    let mut deliveries = agent.deliveries();
    let mut expired = 0;
    while expired < 20 {
        let delivery = deliveries.next().await.unwrap();
        expired += usize::from(matches!(delivery.outcome(), Ok(Outcome::Denied(_))));
        delivery.ack().await.unwrap();
    }
    let reads = rig.gateway.script().read_count;
    assert!((4000..5000).contains(&reads), "{reads}");
}
