//! Tests how the client polls an execution, and when a wait ends.

use std::time::Duration;

use mandaitor_sdk::*;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn an_instant_write_is_seen_by_the_first_read_and_a_slow_one_costs_few() {
    for (write_ms, most_reads, most_paused_ms) in [(0, 1, 100), (3000, 7, 4000)] {
        let (_server, mock) = skipping_mock();
        mock.configure(|settings| settings.write_delay_ms = write_ms).unwrap();
        assert!(matches!(
            mock.agent().execute(&release("10000123")).await.unwrap(),
            Outcome::Succeeded(_)
        ));
        // The tenant's clock is ahead of real time by exactly the pauses that were skipped.
        let paused = mock.now().unwrap().duration_since(jiff::Timestamp::now()).as_millis();
        assert!(
            calls(&mock, "GET", "/v1/executions") <= most_reads && paused <= most_paused_ms,
            "{paused} ms"
        );
    }
}

#[tokio::test]
async fn a_wait_goes_on_through_refusals_and_a_429_slows_it() {
    let stub = Stub::start().await;
    let busy = std::iter::repeat_n(answer(503, json!({})), 8);
    let limited = answer(429, json!({})).insert_header("retry-after", "30");
    let answers = [answer(200, execution("EXECUTING")), limited]
        .into_iter()
        .chain(busy)
        .chain([answer(200, execution("DENIED"))]);
    stub.on("GET", "/executions/exe_1", in_turn(answers)).await;
    assert_eq!(
        stub.agent().wait_for_execution("exe_1", &Wait::default()).await.unwrap().state,
        ExecutionState::Denied
    );
    assert!(stub.clock.skipped() > Duration::from_secs(29));
}

#[tokio::test]
async fn a_new_state_is_kept_as_sent_and_is_neither_final_nor_success() {
    let stub = Stub::start().await;
    let sent =
        with(with(execution("QUARANTINED"), "/novel", json!({ "a": 1 })), "/decision/novel", true);
    stub.on("POST", "/executions", answer(201, sent.clone())).await;
    stub.on(
        "GET",
        "/executions/exe_1",
        in_turn([answer(200, sent.clone()), answer(503, json!({}))]),
    )
    .await;
    let error = stub.agent().execute(&release("10000123")).await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Timeout));
    assert_eq!(json!(error.execution().unwrap()), sent);
    assert!(stub.clock.skipped() <= Duration::from_secs(60), "one deadline");
}

#[tokio::test]
async fn unknown_gets_a_grace_of_two_seconds() {
    for (reads_of_unknown, settles) in [(2, true), (50, false)] {
        let stub = Stub::start().await;
        stub.on("POST", "/executions", answer(201, execution("UNKNOWN"))).await;
        let unknown = std::iter::repeat_n(answer(200, execution("UNKNOWN")), reads_of_unknown);
        stub.on(
            "GET",
            "/executions/exe_1",
            in_turn(unknown.chain([answer(200, stub.issuer.succeeded())])),
        )
        .await;
        let outcome = stub.agent().execute(&release("10000123")).await.unwrap();
        assert!(if settles {
            matches!(outcome, Outcome::Succeeded(_))
        } else {
            matches!(outcome, Outcome::Unknown(_))
        });
        assert!(stub.clock.skipped() <= Duration::from_secs(2));
    }
}

#[tokio::test]
async fn a_wait_for_an_approval_lasts_until_it_expires_and_slows_down() {
    let (_server, mock) = skipping_mock();
    let agent = mock.agent();
    let id = agent.execute(&release("10000124")).await.unwrap().execution().execution_id.clone();
    let short = agent.resume_with(&id, &Wait::for_approval().timeout(Duration::from_secs(5))).await;
    assert!(matches!(short.unwrap(), Outcome::AwaitingApproval(_)));

    let reads_before = calls(&mock, "GET", "/v1/executions");
    mock.advance(Duration::from_secs(24 * 3600 - 600)).unwrap();
    let outcome = agent.resume_with(&id, &Wait::for_approval()).await.unwrap();
    assert_eq!(outcome.execution().state_reason, StateReason::ApprovalExpired);
    assert!(
        (75..100).contains(&(calls(&mock, "GET", "/v1/executions") - reads_before)),
        "reads slow from 4 s to 20 s in ten minutes"
    );
}

#[tokio::test]
async fn any_condition_can_end_a_wait() {
    let (_server, mock) = skipping_mock();
    mock.configure(|settings| settings.write_delay_ms = 3_600_000).unwrap();
    let agent = mock.agent();
    let id = agent.request_execution(&release("10000123")).await.unwrap().execution.execution_id;
    let wait =
        Wait::until(|it| it.state == ExecutionState::Executing).interval(Duration::from_secs(1));
    assert_eq!(
        agent.wait_for_execution(&id, &wait).await.unwrap().state_reason,
        StateReason::Dispatched
    );
}

#[tokio::test]
async fn a_condition_that_does_not_come_to_hold_is_a_timeout_even_at_rest() {
    let stub = Stub::start().await;
    stub.on("POST", "/executions", answer(201, execution("UNKNOWN"))).await;
    stub.on("GET", "/executions/exe_1", answer(200, execution("UNKNOWN"))).await;
    let wait = Wait::until(|execution| execution.state.is_final());
    let error = stub.agent().execute_with(&release("10000123"), &wait).await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Timeout));
    assert_eq!(error.last_state(), Some(&ExecutionState::Unknown));
}

#[tokio::test]
async fn a_wait_that_times_out_does_not_deny_that_the_request_was_taken() {
    let stub = Stub::start().await;
    stub.on("GET", "/executions/exe_1", answer(200, execution("EXECUTING"))).await;
    let error = stub.agent().wait_for_execution("exe_1", &Wait::default()).await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Timeout));
    assert!(error.may_have_been_taken());
}

#[tokio::test]
async fn a_wait_for_a_condition_ends_without_an_error_at_a_final_state() {
    let stub = Stub::start().await;
    stub.on("GET", "/executions/exe_1", answer(200, execution("DENIED"))).await;
    let wait = Wait::until(|execution| execution.state == ExecutionState::Executing);
    let last = stub.agent().wait_for_execution("exe_1", &wait).await.unwrap();
    assert_eq!(last.state, ExecutionState::Denied);
}

#[tokio::test]
async fn submit_does_not_wait_for_the_rate_limit() {
    let stub = Stub::start().await;
    let limited =
        answer(429, json!({ "error": "RATE_LIMITED" })).insert_header("retry-after", "60");
    stub.on("POST", "/executions", limited).await;
    let error = stub.agent().submit(&release("10000123")).await.unwrap_err();
    assert!(matches!(error.next_step(), NextStep::Retry { at: Some(_) }));
    assert_eq!(stub.clock.skipped(), Duration::ZERO);
}
