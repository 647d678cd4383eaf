//! A caller's own key goes through the journal like any other request.

use mandaitor_sdk::model::ErrorCode;

use super::*;

fn keyed(number: &str, key: &str) -> ToolRequest {
    release(number).idempotency_key(format!("event-{key}"))
}

#[tokio::test]
async fn a_request_with_no_key_resumes_what_an_own_key_left_unknown() {
    let rig = Rig::start().await;
    let unknown = rig.ask(keyed(STAYS_UNKNOWN, "first")).await;
    assert_eq!(id(&rig.ask(release(STAYS_UNKNOWN)).await), id(&unknown));
    assert_eq!(rig.mock.writes().unwrap().len(), 1);
}

#[tokio::test]
async fn a_known_key_gets_its_execution_however_it_is_worded_and_weeks_later() {
    let rig = Rig::start().await;
    let mut firsts = Vec::new();
    for number in [RELEASED_AT_ONCE, NEEDS_APPROVAL, ABOVE_THE_LIMIT, FAILS] {
        firsts.push((number, rig.ask(keyed(number, number)).await));
    }
    for pause in [Duration::ZERO, DAY * 2, DAY * 60] {
        rig.clock.sleep(pause).await;
        for (number, first) in &firsts {
            let again = rig.ask(keyed(number, number).purpose("Reworded")).await;
            assert_eq!(id(&again), id(first));
            assert_eq!(again.origin, Origin::KnownKey);
        }
    }
    assert_eq!(rig.posts(), 4);
}

#[tokio::test]
async fn a_new_key_joins_an_open_intent_and_is_remembered_for_it() {
    let rig = Rig::start().await;
    let waiting = rig.ask(release(NEEDS_APPROVAL)).await;
    assert_eq!(id(&rig.ask(keyed(NEEDS_APPROVAL, "second")).await), id(&waiting));
    rig.clock.sleep(DAY * 2).await;
    rig.ask(release(NEEDS_APPROVAL)).await;
    assert_eq!(rig.ask(release(NEEDS_APPROVAL)).await.origin, Origin::New);
    assert_eq!(id(&rig.ask(keyed(NEEDS_APPROVAL, "second")).await), id(&waiting));
}

#[tokio::test]
async fn a_new_key_takes_a_success_of_the_last_day_and_is_otherwise_sent_as_it_is() {
    let rig = Rig::start().await;
    let done = rig.ask(release(RELEASED_AT_ONCE)).await;
    assert_eq!(id(&rig.ask(keyed(RELEASED_AT_ONCE, "second")).await), id(&done));
    rig.clock.sleep(DAY * 2).await;
    assert_eq!(rig.ask(keyed(RELEASED_AT_ONCE, "third")).await.origin, Origin::New);
    assert_eq!(rig.entries().await[1].request.key(), "event-third");
}

#[tokio::test]
async fn a_reworded_request_finds_the_lost_one_under_its_key() {
    let rig = Rig::start().await;
    rig.fail(keyed(ABOVE_THE_LIMIT, "first"), Mishap::DropResponse).await;
    let found = rig.ask(keyed(ABOVE_THE_LIMIT, "first").purpose("Reworded")).await;
    assert_eq!(found.execution.state, ExecutionState::Denied);
    assert_eq!(rig.executions(), 1);
}

#[tokio::test]
async fn a_key_that_another_intent_has_used_is_refused_and_leaves_nothing_open() {
    let rig = Rig::start().await;
    rig.ask(keyed(ABOVE_THE_LIMIT, "shared")).await;
    let error = rig.agent().execute(&keyed(RELEASED_AT_ONCE, "shared")).await.unwrap_err();
    assert_eq!(error.code(), Some(&ErrorCode::IdempotencyConflict));
    assert!(!error.may_have_been_taken());
    assert_eq!(rig.journal().open_entries().await.unwrap().readable, []);
}

#[tokio::test]
async fn an_override_with_an_own_key_makes_one_more_execution_and_can_be_retried() {
    let rig = Rig::start().await;
    rig.ask(release(NEEDS_APPROVAL)).await;
    for _ in 0..2 {
        let _ = rig.ask_afresh(keyed(NEEDS_APPROVAL, "override")).await.unwrap();
    }
    assert_eq!(rig.executions(), 2);
}
