//! What a durable journal does with closed intents.

use super::*;

#[tokio::test]
async fn a_success_is_replayed_for_a_day_and_says_so() {
    let rig = Rig::start().await;
    let done = rig.ask(release(RELEASED_AT_ONCE)).await;
    rig.clock.sleep(DAY - Duration::from_secs(60)).await;
    let replayed = rig.ask(release(RELEASED_AT_ONCE)).await;
    assert!(matches!(replayed.origin, Origin::Replayed { .. }));
    assert_eq!(id(&replayed), id(&done));
    assert_eq!(replayed.asked, done.asked);
    rig.clock.sleep(Duration::from_secs(61)).await;
    assert_eq!(rig.ask(release(RELEASED_AT_ONCE)).await.origin, Origin::New);
}

#[tokio::test]
async fn a_rejection_is_replayed_for_a_day_from_its_report() {
    let rig = Rig::start().await;
    let waiting = rig.ask(release(NEEDS_APPROVAL)).await;
    rig.mock.approver().decide(id(&waiting), &ApprovalDecision::reject()).await.unwrap();
    rig.clock.sleep(DAY * 2).await;
    rig.ask(release(NEEDS_APPROVAL)).await;
    rig.clock.sleep(HOUR * 23).await;
    assert_eq!(id(&rig.ask(release(NEEDS_APPROVAL)).await), id(&waiting));
    rig.clock.sleep(HOUR).await;
    assert_eq!(rig.ask(release(NEEDS_APPROVAL)).await.origin, Origin::New);
}

#[tokio::test]
async fn any_other_ending_is_not_replayed() {
    let rig = Rig::start().await;
    for number in [ABOVE_THE_LIMIT, FAILS] {
        assert_ne!(id(&rig.ask(release(number)).await), id(&rig.ask(release(number)).await));
    }
}

#[tokio::test]
async fn the_same_request_value_keeps_its_execution_and_says_so() {
    let rig = Rig::start().await;
    let request = release(FAILS);
    let failed = rig.ask(request.clone()).await;
    rig.clock.sleep(DAY * 2).await;
    let again = rig.ask(request).await;
    assert_eq!(id(&again), id(&failed));
    assert_eq!(again.origin, Origin::KnownKey);
}

#[tokio::test]
async fn a_denial_for_a_released_record_names_the_earlier_success() {
    let rig = Rig::start().await;
    let done = rig.ask(release(RELEASED_AT_ONCE)).await;
    rig.clock.sleep(HOUR * 25).await;
    let denied = rig.ask(release(RELEASED_AT_ONCE)).await;
    assert_eq!(denied.execution.state_reason, StateReason::PreconditionFailed);
    assert_eq!(denied.earlier_success.unwrap().execution_id, id(&done));
}

#[tokio::test]
async fn a_success_whose_receipt_was_not_valid_is_not_named_as_an_earlier_success() {
    let stub = Stub::start().await;
    let folder = TempDir::new().unwrap();
    let agent = stub.builder().journal(Journal::new(folder.path())).build().unwrap();
    let calls = AtomicI64::new(0);
    let respond = move |_: &wiremock::Request| {
        if calls.fetch_add(1, Ordering::Relaxed) == 0 {
            return answer(201, with(execution("SUCCEEDED"), "/receipt", "a.b.c"));
        }
        let denied = with(execution("DENIED"), "/state_reason", "PRECONDITION_FAILED");
        answer(201, with(denied, "/execution_id", "exe_2"))
    };
    stub.on("POST", "/executions", respond).await;
    agent.execute(&release(RELEASED_AT_ONCE)).await.unwrap_err();
    let denied = agent.execute_afresh(&release(RELEASED_AT_ONCE), &Wait::default()).await;
    assert!(denied.unwrap().into_report().earlier_success.is_none());
}

#[tokio::test]
async fn a_receipt_is_kept_for_ninety_days() {
    let rig = Rig::start().await;
    let done = rig.ask(release(RELEASED_AT_ONCE)).await;
    for (days, is_kept) in [(89, true), (92, false)] {
        rig.set_clock_error(days);
        rig.ask(release(ABOVE_THE_LIMIT)).await;
        let kept = rig.entries().await.into_iter().filter_map(|entry| entry.execution);
        assert_eq!(kept.into_iter().any(|it| it == done.execution), is_kept, "after {days} days");
    }
}

#[tokio::test]
async fn a_clock_that_runs_ahead_of_the_service_prunes_nothing_early() {
    let stub = Stub::start().await;
    let folder = TempDir::new().unwrap();
    let journal = Journal::new(folder.path());
    let now = jiff::Timestamp::now();
    // By the service's `Date`, this machine is 200 days ahead, and the denial is 100 days old.
    let denied = with(execution("DENIED"), "/updated_at", (now - DAY * 100).to_string());
    let date = httpdate::fmt_http_date(std::time::SystemTime::now() - DAY * 200);
    stub.on("POST", "/executions", answer(201, denied).insert_header("date", date)).await;
    for (number, local_time) in [("1", now - DAY * 100), ("2", now)] {
        let clock = stub.clock.clone().with_time_of_day(move || local_time);
        let builder = stub.builder().connection(stub.connection().clock(clock));
        let agent = builder.journal(journal.clone()).build().unwrap();
        assert!(matches!(agent.execute(&release(number)).await.unwrap(), Outcome::Denied(_)));
    }
    assert_eq!(journal.entries().await.unwrap().readable.len(), 2);
}

#[tokio::test]
async fn a_mock_whose_clock_was_advanced_prunes_nothing_of_another_service() {
    let production = Rig::start().await;
    let done = production.ask(release(RELEASED_AT_ONCE)).await;
    let (_server, mock) = skipping_mock();
    mock.advance(DAY * 100).unwrap();
    let practice = mock.agent_builder().journal(production.journal()).build().unwrap();
    let admin = mock.admin();
    let expired = admin.connectors().await.unwrap().remove(0);
    let sandbox = admin.create_sandbox(&expired.r#type.unwrap()).await.unwrap();
    admin.enable_tool(mandaitor_sdk::model::RELEASE_TOOL, 1, &sandbox.connector_id).await.unwrap();
    let _denied = practice.execute(&release(ABOVE_THE_LIMIT)).await.unwrap();
    assert_eq!(id(&production.ask(release(RELEASED_AT_ONCE)).await), id(&done));
}

#[tokio::test]
async fn a_loop_of_denials_keeps_the_latest_hundred() {
    let rig = Rig::start().await;
    let agent = rig.agent();
    for _ in 0..102 {
        let _denied = agent.execute(&release(ABOVE_THE_LIMIT)).await.unwrap();
    }
    assert_eq!(rig.entries().await.len(), 100);
}
