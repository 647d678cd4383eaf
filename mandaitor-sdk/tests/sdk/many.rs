//! Many requests as one stream, and all open intents on one budget of reads.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use mandaitor_mock_server::{Behavior, Fault, FaultKind, MockTenant};
use mandaitor_sdk::*;

use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);

async fn results(outcomes: Outcomes) -> Vec<Result<Outcome>> {
    outcomes.map(|(_, result)| result).collect().await
}

fn skipped(mock: &MockTenant) -> Duration {
    (mock.now().unwrap().duration_since(jiff::Timestamp::now())).unsigned_abs()
}

/// Notes the skipped time of each read.
fn watched(wait: Wait, mock: &MockTenant) -> (Wait, Arc<Mutex<Vec<Duration>>>) {
    let reads = Arc::new(Mutex::new(Vec::new()));
    let (noted, mock) = (reads.clone(), mock.clone());
    (wait.on_read(move |_| noted.lock().unwrap().push(skipped(&mock))), reads)
}

async fn raise_approvals(mock: &MockTenant, agent: &AgentClient, count: usize) -> Vec<Execution> {
    let requests = stocked(mock, count);
    for number in 1..=count {
        mock.edit_requisition(&number.to_string(), eur("20000")).unwrap();
    }
    let raised = results(agent.execute_all(requests, &Wait::default())).await;
    raised.into_iter().map(|it| it.unwrap().execution().clone()).collect()
}

#[tokio::test]
async fn two_hundred_requests_use_each_minute_fully_and_earn_one_refusal_in_it() {
    for (reads_count, write_delay_ms, pauses) in [(false, 0, 6), (true, 0, 13), (true, 700, 13)] {
        let (_server, mock) = skipping_mock();
        mock.configure(|it| {
            (it.rate_limit_reads, it.write_delay_ms) = (reads_count, write_delay_ms)
        })
        .unwrap();
        let done = results(mock.agent().execute_all(stocked(&mock, 200), &Wait::default())).await;
        assert!(done.iter().all(|it| matches!(it, Ok(Outcome::Succeeded(_)))));
        assert_eq!(done.len(), 200);
        assert_eq!(mock.writes().unwrap().len(), 200);
        assert_eq!(refusals(&mock), pauses, "{reads_count} {write_delay_ms}");
        assert!(skipped(&mock) <= (MINUTE * pauses as u32).mul_f64(1.03), "{:?}", skipped(&mock));
    }
}

#[tokio::test]
async fn each_kind_of_ending_is_the_one_that_execute_gives() {
    let [together, alone] = [(); 2].map(|()| skipping_mock());
    let mut numbers = vec!["x", STAYS_UNKNOWN];
    numbers.extend([RELEASED_AT_ONCE, NEEDS_APPROVAL, ABOVE_THE_LIMIT, "10000127", FAILS]);
    for (_, mock) in [&together, &alone] {
        mock.edit_requisition(STAYS_UNKNOWN, Behavior::Inconclusive).unwrap();
    }
    let gist = |result: Result<Outcome>| match result {
        Ok(it) => format!("{} {:?} {}", it.execution().state, it.origin(), it.receipt().is_some()),
        Err(error) => format!("{:?}", error.next_step()),
    };
    let requests = numbers.into_iter().map(release);
    let mut outcomes = together.1.agent().execute_all(requests, &Wait::default());
    let mut count = 0;
    while let Some((request, result)) = outcomes.next().await {
        assert_eq!(gist(result), gist(alone.1.agent().execute(&request).await));
        count += 1;
    }
    assert_eq!(count, 7);
}

#[tokio::test]
async fn twenty_approvals_that_wait_a_day_cost_under_five_thousand_reads() {
    let (_server, mock) = skipping_mock();
    let agent = mock.agent();
    raise_approvals(&mock, &agent, 20).await;
    let (wait, reads) = watched(Wait::for_approval(), &mock);
    let ended = results(agent.follow_open(&wait).await.unwrap()).await;
    let reasons =
        Vec::from_iter(ended.into_iter().map(|it| it.unwrap().execution().state_reason.clone()));
    assert_eq!(reasons, vec![StateReason::ApprovalExpired; 20]);
    assert!(reads.lock().unwrap().len() <= 5000, "{}", reads.lock().unwrap().len());
    assert!(agent.open_entries().await.unwrap().readable.is_empty());
}

#[tokio::test]
async fn a_lone_approval_is_read_every_five_seconds_for_two_minutes() {
    for is_followed_alone in [true, false] {
        let (_server, mock) = skipping_mock();
        let agent = mock.agent();
        let waiting = raise_approvals(&mock, &agent, 1).await.remove(0);
        let (wait, reads) = watched(Wait::for_approval().timeout(MINUTE * 3), &mock);
        let outcome = if is_followed_alone {
            agent.resume_with(&waiting.execution_id, &wait).await
        } else {
            results(agent.follow_open(&wait).await.unwrap()).await.remove(0)
        };
        assert!(matches!(outcome, Ok(Outcome::AwaitingApproval(_))));
        let reads = reads.lock().unwrap();
        let early = reads.windows(2).filter(|pair| pair[0] <= MINUTE * 2);
        assert!(
            early.map(|pair| pair[1].saturating_sub(pair[0])).max().unwrap()
                <= Duration::from_secs(5)
        );
        assert!((30..70).contains(&reads.len()), "{}", reads.len());
    }
}

#[tokio::test]
async fn approvals_that_are_decided_together_are_seen_together() {
    let (_server, mock) = skipping_mock();
    let agent = mock.agent();
    let waiting = raise_approvals(&mock, &agent, 20).await;
    approve(&mock, &waiting[0]).await;
    let mut outcomes = agent.follow_open(&Wait::for_approval()).await.unwrap();
    assert!(matches!(outcomes.next().await.unwrap().1, Ok(Outcome::Succeeded(_))));
    for execution in &waiting[1..] {
        approve(&mock, execution).await;
    }
    let rest = results(outcomes).await;
    assert_eq!(rest.iter().filter(|it| matches!(it, Ok(Outcome::Succeeded(_)))).count(), 19);
    assert!(skipped(&mock) < Duration::from_secs(5), "{:?}", skipped(&mock));
}

#[tokio::test]
async fn writes_that_do_not_end_share_their_reads_and_time_out() {
    let (_server, mock) = skipping_mock();
    mock.configure(|it| it.hold_writes = true).unwrap();
    let ended = results(mock.agent().execute_all(stocked(&mock, 25), &Wait::default())).await;
    let ended = Vec::from_iter(ended.into_iter().map(Progress::from_result));
    assert_eq!(ended.iter().filter(|it| matches!(it, Ok(Progress::InFlight(_)))).count(), 25);
    assert!(calls(&mock, "GET", "/v1/executions") <= 25 + 40);
}

#[tokio::test]
async fn an_outage_or_the_deadline_leaves_the_rest_unsent() {
    for (is_down, wait) in [(true, Wait::default()), (false, Wait::default().timeout(MINUTE / 2))] {
        let (_server, mock) = skipping_mock();
        mock.arm(Fault::times(FaultKind::BadGateway, if is_down { 10_000 } else { 0 })).unwrap();
        let ended = results(mock.agent().execute_all(stocked(&mock, 200), &wait)).await;
        let errors = ended.iter().filter_map(|it| it.as_ref().err());
        let unsent = Vec::from_iter(errors.filter(|it| matches!(it.kind(), ErrorKind::NotSent)));
        assert_eq!(ended.len(), 200);
        assert_eq!(unsent.len(), if is_down { 170 } else { 140 });
        assert!(unsent.iter().all(|it| !it.may_have_been_taken()));
        assert_eq!(unsent[0].next_step(), NextStep::Retry { at: None });
    }
}

#[tokio::test]
async fn the_client_can_be_used_between_two_items() {
    let (_server, mock) = skipping_mock();
    let agent = mock.agent();
    let mut outcomes = agent.execute_all(stocked(&mock, 70), &Wait::default());
    while let Some((request, first)) = outcomes.next().await {
        let again = agent.execute(&request).await.unwrap();
        assert_eq!(again.execution().execution_id, first.unwrap().execution().execution_id);
    }
    assert_eq!(mock.writes().unwrap().len(), 70);
}

#[tokio::test]
async fn status_and_following_send_nothing_and_only_following_reports() {
    let (_server, mock) = skipping_mock();
    let agent = mock.agent();
    let _ = agent.submit(&release(FAILS)).await.unwrap();
    mock.arm(Fault::times(FaultKind::DropRequest, 5)).unwrap();
    agent.execute(&release(RELEASED_AT_ONCE)).await.unwrap_err();
    mock.advance(MINUTE * 5).unwrap();
    let posts = calls(&mock, "POST", "/v1/executions");
    for (is_following, left_open) in [(false, 2), (true, 1)] {
        let outcomes = if is_following {
            agent.follow_open(&Wait::default()).await.unwrap()
        } else {
            agent.status(agent.open_entries().await.unwrap().readable)
        };
        let mut ended = results(outcomes).await;
        ended.sort_by_key(Result::is_err);
        let [Ok(Outcome::Failed(_)), Err(unanswered)] = &ended[..] else { panic!("{ended:?}") };
        assert!(unanswered.may_have_been_taken());
        assert_eq!(agent.open_entries().await.unwrap().readable.len(), left_open);
    }
    assert_eq!(calls(&mock, "POST", "/v1/executions"), posts);
}

#[tokio::test]
async fn a_stream_and_a_single_call_give_the_same_result_for_the_same_responses() {
    let limited = || answer(429, serde_json::json!({})).insert_header("retry-after", "61");
    let executing = || answer(200, execution("EXECUTING"));
    for (first, reads) in [("UNKNOWN", vec![]), ("EXECUTING", vec![limited(), executing()])] {
        for is_stream in [false, true] {
            let stub = Stub::start().await;
            stub.on("POST", "/executions", answer(201, execution(first))).await;
            let reads = reads.clone().into_iter().chain([answer(200, stub.issuer.succeeded())]);
            stub.on("GET", "/executions/exe_1", in_turn(reads)).await;
            let (agent, request) = (stub.agent(), release(RELEASED_AT_ONCE));
            let result = if is_stream {
                results(agent.execute_all([request], &Wait::default())).await.remove(0)
            } else {
                agent.execute(&request).await
            };
            assert!(matches!(result, Ok(Outcome::Succeeded(_))), "{first} {is_stream}: {result:?}");
        }
    }
}

#[tokio::test]
async fn once_the_time_is_up_a_database_that_hangs_is_not_waited_for_again() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("postgres://agent@{}/journal", silent.local_addr().unwrap());
    let (_server, mock) = skipping_mock();
    let agent = mock.agent_builder().journal(Journal::postgres(&url).unwrap()).build().unwrap();
    let requests = (0..300).map(|number| release(&number.to_string()));
    let outcomes = agent.execute_all(requests, &Wait::default().timeout(Duration::ZERO));

    tokio::time::pause();
    let started = tokio::time::Instant::now();
    let ended = results(outcomes).await;
    assert!(started.elapsed() < Duration::from_secs(3), "{:?}", started.elapsed());
    for error in ended.into_iter().map(Result::unwrap_err) {
        assert!(matches!(error.kind(), ErrorKind::NotSent));
        assert!(error.may_have_been_taken(), "the journal may hold an earlier request");
    }
}
