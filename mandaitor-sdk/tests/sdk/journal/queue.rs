//! What may be enqueued, and when it is no longer sent.

use mandaitor_sdk::model::RELEASE_TOOL;

use super::deliveries::{Service, event, gist};
use super::*;

#[tokio::test]
async fn a_journal_in_memory_takes_a_queue_only_if_the_caller_chose_it() {
    let server = MockServer::start().await.unwrap();
    let refusal = server.agent().enqueue(&release(RELEASED_AT_ONCE)).await.unwrap_err();
    assert!(refusal.to_string().contains("in memory") && !refusal.may_have_been_taken());

    let agent = server.agent_builder().journal(Journal::memory()).build().unwrap();
    agent.enqueue(&event(RELEASED_AT_ONCE, "a")).await.unwrap();
    let delivery = agent.deliveries().next().await.unwrap();
    assert_eq!(gist(&delivery), "a SUCCEEDED");
    delivery.ack().await.unwrap();
}

#[tokio::test]
async fn a_request_that_was_not_accepted_in_time_is_delivered_as_expired_or_in_doubt() {
    let service = Service::start().await;
    service.agent().enqueue_for(&event(RELEASED_AT_ONCE, "a"), HOUR).await.unwrap();
    service.rig.script([Mishap::DropResponse]);
    assert_eq!(service.drain().await, [""; 0]);
    service.enqueue(NEEDS_APPROVAL, "b").await;
    service.advance(24 * 3600);
    assert_eq!(service.drain().await, ["a IN_DOUBT", "b EXPIRED"]);

    assert!(!service.enqueue(NEEDS_APPROVAL, "b").await.is_new);
    let refused = service.agent().execute(&event(NEEDS_APPROVAL, "b")).await.unwrap_err();
    assert_eq!(refused.next_step(), NextStep::AskAgain { at: None });
    assert_eq!(service.rig.posts(), 1);
}

#[tokio::test]
async fn a_request_that_expired_in_doubt_is_still_delivered_if_its_execution_turns_up() {
    let service = Service::start().await;
    service.agent().enqueue_for(&event(RELEASED_AT_ONCE, "a"), HOUR).await.unwrap();
    service.rig.script([Mishap::DropResponse]);
    service.drain().await;
    service.advance(3600);
    assert_eq!(service.drain().await, ["a IN_DOUBT"]);
    service.rig.ask(release(RELEASED_AT_ONCE)).await;
    assert_eq!(service.drain().await, ["a SUCCEEDED"]);
    assert_eq!(service.rig.executions(), 1);
}

#[tokio::test]
async fn a_withdrawal_is_delivered_and_outlasts_a_second_enqueue() {
    let service = Service::start().await;
    let is_for = |key: &'static str| move |entry: &Entry| entry.request.key().ends_with(key);
    service.enqueue(RELEASED_AT_ONCE, "a").await;
    service.enqueue(NEEDS_APPROVAL, "b").await;
    assert_eq!(service.rig.journal().withdraw(is_for("a")).await.unwrap(), 1);
    assert_eq!(service.rig.journal().forget(is_for("b")).await.unwrap(), 1);
    assert_eq!(service.drain().await, ["a WITHDRAWN", "b WITHDRAWN"]);
    assert!(!service.enqueue(RELEASED_AT_ONCE, "a").await.is_new);
    assert_eq!(service.drain().await, [""; 0]);
    assert_eq!(service.rig.posts(), 0);
}

#[tokio::test]
async fn a_request_that_is_withdrawn_while_its_worker_retries_is_not_sent_again() {
    let rig = Rig::start().await;
    let agent = rig.agent();
    agent.enqueue(&event(RELEASED_AT_ONCE, "a")).await.unwrap();
    rig.script([Mishap::Page { status: 503, forwarded: false }; 1000]);
    let mut deliveries = agent.deliveries();
    let withdraw = async {
        rig.gateway.posted.notified().await;
        rig.journal().withdraw(|_| true).await.unwrap();
        rig.gateway.settle().await;
        rig.posts()
    };
    let (delivery, posts) = tokio::join!(deliveries.next(), withdraw);
    assert!(delivery.unwrap().outcome().unwrap_err().may_have_been_taken());
    assert_eq!(rig.posts(), posts);
}

#[tokio::test]
async fn acknowledged_deliveries_are_pruned_with_the_history() {
    let service = Service::start().await;
    service.enqueue(RELEASED_AT_ONCE, "a").await;
    service.enqueue("no number", "b").await;
    service.drain().await;
    let later = Clock::system().with_time_of_day(|| jiff::Timestamp::now() + DAY * 92);
    let pruning = service.rig.gateway.agent(&later).journal(service.rig.journal()).build().unwrap();
    let _ = pruning.execute(&release(ABOVE_THE_LIMIT)).await.unwrap();
    assert_eq!(service.rig.entries().await.len(), 1);
}

#[tokio::test]
async fn requests_are_counted_by_state() {
    let service = Service::start().await;
    service.enqueue(NEEDS_APPROVAL, "a").await;
    service.drain().await;
    service.enqueue(RELEASED_AT_ONCE, "b").await;
    service.enqueue(NEEDS_APPROVAL, "c").await;
    let counts = service.agent().request_counts().await.unwrap();
    assert_eq!(counts.queued, 1);
    assert_eq!(counts.awaiting_approval, 1);
    assert_eq!(counts.undelivered, 1);
    assert_eq!(counts.in_doubt + counts.in_flight + counts.unknown + counts.unreported, 0);
}

#[tokio::test]
async fn an_agent_is_ready_only_with_its_journal_the_api_and_the_tool() {
    let (server, mock) = skipping_mock();
    assert!(mock.agent().readiness(RELEASE_TOOL).await.is_ready());
    assert_eq!(mock.agent().readiness("other").await.is_tool_available, Some(false));

    let file = tempfile::NamedTempFile::new().unwrap();
    let agent = mock.agent_builder().journal(Journal::new(file.path())).build().unwrap();
    assert!(agent.readiness(RELEASE_TOOL).await.journal.is_err());

    mock.configure(|it| it.taxonomy_loaded = false).unwrap();
    assert!(!mock.agent().readiness(RELEASE_TOOL).await.is_ready());

    drop(server);
    let readiness = mock.agent().readiness(RELEASE_TOOL).await;
    assert!(readiness.api.is_err());
    assert_eq!(readiness.is_tool_available, None);
}
