//! Every outcome and error says what to do next, with a time where there is one.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use mandaitor_mock_server::{Behavior, Fault, FaultKind, MockTenant};
use mandaitor_sdk::model::{AgentDid, NewMandate};
use mandaitor_sdk::*;
use serde_json::json;

use crate::support::*;

async fn outcome_of(mock: &MockTenant, number: &str) -> Outcome {
    mock.agent().execute(&release(number)).await.unwrap()
}

fn created_at(outcome: &Outcome) -> Timestamp {
    outcome.execution().created_at.timestamp().unwrap()
}

#[tokio::test]
async fn each_final_outcome_has_its_step() {
    let (_server, mock) = skipping_mock();
    for (number, step) in [
        (RELEASED_AT_ONCE, NextStep::Done),
        (RELEASED_AT_ONCE, NextStep::GiveUp),
        (FAILS, NextStep::AskAgain { at: None }),
        (ABOVE_THE_LIMIT, NextStep::TellAPerson),
        ("404", NextStep::Correct),
    ] {
        assert_eq!(outcome_of(&mock, number).await.next_step(), step, "{number}");
    }
}

#[tokio::test]
async fn a_denial_for_the_mandate_that_the_request_named_is_corrected() {
    let (_server, mock) = skipping_mock();
    let denied = mock.agent().execute(&release(RELEASED_AT_ONCE).mandate_id("mdt_typo")).await;
    assert_eq!(denied.unwrap().next_step(), NextStep::Correct);
}

#[tokio::test]
async fn an_approval_is_resumed_by_its_expiry() {
    let (_server, mock) = skipping_mock();
    let waiting = outcome_of(&mock, NEEDS_APPROVAL).await;
    let expiry = created_at(&waiting) + SignedDuration::from_hours(24);
    assert_eq!(waiting.next_step(), NextStep::Resume { at: Some(expiry) });
}

#[tokio::test]
async fn after_the_daily_limit_the_time_to_ask_again_is_the_first_that_works() {
    let (_server, mock) = skipping_mock();
    mock.configure(|settings| settings.approvals_per_day = 1).unwrap();
    let _first = outcome_of(&mock, NEEDS_APPROVAL).await;
    let step = outcome_of(&mock, NEEDS_APPROVAL).await.next_step();
    let NextStep::AskAgain { at: Some(at) } = step else { panic!("{step:?}") };
    assert!(at.to_string().ends_with("T00:00:00Z"));
    let until_then = at.duration_since(mock.now().unwrap());
    assert!(until_then <= SignedDuration::from_hours(24));
    mock.advance(until_then.unsigned_abs()).unwrap();
    assert!(matches!(outcome_of(&mock, NEEDS_APPROVAL).await, Outcome::AwaitingApproval(_)));
}

#[tokio::test]
async fn a_mandate_that_has_not_started_is_worth_asking_again() {
    let stub = Stub::start().await;
    let denied = with(execution("DENIED"), "/state_reason", "MANDATE_NOT_YET_VALID");
    stub.on("POST", "/executions", answer(201, denied)).await;
    let outcome = stub.agent().execute(&release("1")).await.unwrap();
    assert_eq!(outcome.next_step(), NextStep::AskAgain { at: None });
}

#[tokio::test]
async fn an_unknown_write_is_resumed_at_each_read_back_and_then_needs_a_person() {
    let (_server, mock) = skipping_mock();
    mock.edit_requisition(STAYS_UNKNOWN, Behavior::Inconclusive).unwrap();
    let mut outcome = outcome_of(&mock, STAYS_UNKNOWN).await;
    let id = outcome.execution().execution_id.clone();
    let mut read_backs = 0;
    while let NextStep::Resume { at: Some(at) } = outcome.next_step() {
        let details = mock.admin().execution(&id).await.unwrap().details;
        if let Some(next_at) = details.reconciliation.unwrap().next_at {
            assert_eq!(Some(at), next_at.timestamp());
            read_backs += 1;
        }
        mock.advance(at.duration_since(mock.now().unwrap()).unsigned_abs()).unwrap();
        outcome = mock.agent().resume(&id).await.unwrap();
    }
    assert_eq!(read_backs, 7);
    assert_eq!(outcome.next_step(), NextStep::TellAPerson);
}

#[tokio::test]
async fn a_request_under_the_rate_limit_is_retried_when_the_pause_ends() {
    let (_server, mock) = skipping_mock();
    mock.configure(|settings| settings.rate_limit_per_minute = Some(0)).unwrap();
    let wait = Wait::default().timeout(Duration::from_secs(5));
    let error = mock.agent().execute_with(&release("1"), &wait).await.unwrap_err();
    let NextStep::Retry { at: Some(at) } = error.next_step() else { panic!("{error}") };
    assert!((50..=60).contains(&at.duration_since(mock.now().unwrap()).as_secs()));
}

#[tokio::test]
async fn a_refused_request_is_corrected_or_shown_to_a_person() {
    let (_server, mock) = skipping_mock();
    for (request, step) in [
        (release("not a number"), NextStep::Correct),
        (release("1").tool_version(9), NextStep::Correct),
        (ToolRequest::new("other.tool"), NextStep::TellAPerson),
    ] {
        assert_eq!(mock.agent().execute(&request).await.unwrap_err().next_step(), step);
    }
}

#[tokio::test]
async fn a_lost_change_without_a_key_needs_a_person() {
    let (_server, mock) = skipping_mock();
    mock.arm(Fault::times(FaultKind::DropResponse, 1)).unwrap();
    let mandate = NewMandate::release("cognito:a", &AgentDid::new("did:x"), &["1"]);
    let error = mock.admin().create_mandate(&mandate).await.unwrap_err();
    assert_eq!(error.next_step(), NextStep::TellAPerson);
}

#[tokio::test]
async fn a_caller_who_does_not_wait_gets_in_flight_as_a_value() {
    let (_server, mock) = skipping_mock();
    let agent = mock.agent();
    let Progress::InFlight(report) = agent.submit(&release(RELEASED_AT_ONCE)).await.unwrap() else {
        panic!("the write follows the answer")
    };
    assert_eq!(report.origin, Origin::New);
    assert_eq!(report.next_step, NextStep::Resume { at: None });
    let polled = agent.poll(&report.execution.execution_id).await.unwrap();
    assert!(matches!(polled, Progress::AtRest(Outcome::Succeeded(_))));
}

#[tokio::test]
async fn a_person_gets_the_same_checked_outcome_as_the_agent() {
    let (_server, mock) = skipping_mock();
    let in_flight = mock.agent().submit(&release(RELEASED_AT_ONCE)).await.unwrap();
    let id = &in_flight.execution().execution_id;
    let admin = mock.admin();
    let wait = Wait::default();
    let outcome = admin.wait_for_outcome(id, &wait, &mock.verifier()).await.unwrap();
    assert!(matches!(outcome, Outcome::Succeeded(_)));
    let distrusted = admin.wait_for_outcome(id, &wait, &Issuer::new(ISSUER, 0).verifier()).await;
    assert!(matches!(distrusted.unwrap_err().kind(), ErrorKind::Receipt(_)));
}

#[tokio::test]
async fn an_outcome_serializes() {
    let (_server, mock) = skipping_mock();
    let outcome = outcome_of(&mock, RELEASED_AT_ONCE).await;
    let mut serialized = json!(outcome);
    assert!(serialized["asked"]["at"].take().is_string());
    let expected = json!({
        "outcome": "succeeded",
        "execution": outcome.execution(),
        "receipt": outcome.receipt().unwrap().claims(),
        "origin": { "kind": "new" },
        "next_step": { "step": "done" },
        "asked": { "arguments": { "purchase_requisition": RELEASED_AT_ONCE }, "at": null },
        "earlier_success": null,
    });
    assert_eq!(serialized, expected);
}
