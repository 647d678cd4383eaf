//! An attempt in doubt, beside another attempt of the same intent.

use std::collections::HashSet;

use super::*;

/// Leaves a row in doubt that was never taken, and that only its folder knows of.
async fn rig_with_a_row_in_doubt(number: &str) -> Rig {
    let rig = Rig::start().await;
    rig.script([Mishap::DropRequest; EVERY_ATTEMPT]);
    rig.run_one(number).await.unwrap_err();
    rig.place.wipe();
    rig
}

fn id_of(outcome: Result<Outcome>) -> String {
    outcome.unwrap().execution().execution_id.clone()
}

#[tokio::test]
async fn a_row_in_doubt_follows_another_request_that_is_open() {
    let rig = rig_with_a_row_in_doubt(STAYS_UNKNOWN).await;
    let other = rig.ask(release(STAYS_UNKNOWN)).await;
    for _ in 0..2 {
        assert_eq!(id_of(rig.run_one(STAYS_UNKNOWN).await), id(&other));
        rig.place.wipe();
    }
    assert_eq!(rig.mock.writes().unwrap().len(), 1);
}

#[tokio::test]
async fn a_row_in_doubt_is_superseded_by_a_success_however_old() {
    for pause in [Duration::ZERO, DAY * 7] {
        let rig = rig_with_a_row_in_doubt(RELEASED_AT_ONCE).await;
        let other = rig.ask(release(RELEASED_AT_ONCE)).await;
        rig.clock.sleep(pause).await;
        assert_eq!(id_of(rig.run_one(RELEASED_AT_ONCE).await), id(&other));
        assert_eq!(rig.executions(), 1);
        let entries = rig.entries().await;
        assert_eq!(entries[0].superseded_by.as_ref(), Some(&entries[1].id));
        assert!(!entries[0].is_open());
    }
}

#[tokio::test]
async fn a_row_in_doubt_is_superseded_by_a_rejection_that_it_is_the_first_to_see() {
    let rig = rig_with_a_row_in_doubt(NEEDS_APPROVAL).await;
    let other = rig.ask(release(NEEDS_APPROVAL)).await;
    rig.mock.approver().decide(id(&other), &ApprovalDecision::reject()).await.unwrap();
    assert_eq!(id_of(rig.run_one(NEEDS_APPROVAL).await), id(&other));
    assert_eq!(rig.journal().open_entries().await.unwrap().readable, []);
}

#[tokio::test]
async fn after_the_others_failure_it_goes_on_under_its_own_key_and_the_failure_stays_unreported() {
    let rig = rig_with_a_row_in_doubt(FAILS).await;
    let other = rig.agent().submit(&release(FAILS)).await.unwrap().into_report();
    assert_ne!(id_of(rig.run_one(FAILS).await), id(&other));
    let open = rig.journal().open_entries().await.unwrap().readable;
    assert_eq!(open.len(), 1);
    assert_eq!(open[0].execution_id.as_deref(), Some(id(&other)));
    let keys = HashSet::<String>::from_iter(rig.posted_keys());
    assert_eq!(keys.len(), 2);
}

#[tokio::test]
async fn a_success_from_long_before_does_not_supersede_a_row() {
    let rig = Rig::start().await;
    rig.ask(release(RELEASED_AT_ONCE)).await;
    rig.clock.sleep(DAY * 2).await;
    rig.script([Mishap::DropRequest; EVERY_ATTEMPT]);
    rig.run_one(RELEASED_AT_ONCE).await.unwrap_err();
    rig.journal().forget(Entry::is_open).await.unwrap();
    assert_eq!(rig.run_one(RELEASED_AT_ONCE).await.unwrap().origin(), Origin::New);
}

#[tokio::test]
async fn two_attempts_in_doubt_stop_for_a_person_until_one_is_forgotten() {
    let rig = rig_with_a_row_in_doubt(STAYS_UNKNOWN).await;
    rig.fail(release(STAYS_UNKNOWN), Mishap::DropResponse).await;
    let posts = rig.posts();
    let error = rig.run_one(STAYS_UNKNOWN).await.unwrap_err();
    let ErrorKind::Journal(JournalError::TwoInDoubt { entry: rows, .. }) = error.kind() else {
        panic!("{error}")
    };
    assert_eq!(error.next_step(), NextStep::TellAPerson);
    rig.agent().execute(&release(STAYS_UNKNOWN)).await.unwrap_err();
    assert_eq!(rig.posts(), posts);

    rig.journal().forget(|entry| entry.id == *rows).await.unwrap();
    rig.ask(release(STAYS_UNKNOWN)).await;
    assert_eq!(rig.executions(), 1);
}

#[tokio::test]
async fn an_override_counts_only_for_its_own_call() {
    let rig = Rig::start().await;
    let unknown = rig.ask(release(STAYS_UNKNOWN)).await;
    rig.script([Mishap::DropRequest; EVERY_ATTEMPT]);
    rig.ask_afresh(release(STAYS_UNKNOWN)).await.unwrap_err();
    assert_eq!(rig.posts(), 1 + EVERY_ATTEMPT);
    assert_eq!(id(&rig.ask(release(STAYS_UNKNOWN)).await), id(&unknown));
}

#[tokio::test]
async fn integers_that_a_double_cannot_tell_apart_are_two_intents() {
    let stub = Stub::start().await;
    stub.on("POST", "/executions", answer(201, execution("AWAITING_APPROVAL"))).await;
    let agent = stub.agent();
    for number in [(1_u64 << 53) + 1, 1 << 53, (1 << 60) + 1, (1 << 60) + 2] {
        let request = ToolRequest::new("pay").argument("invoice", number);
        assert_eq!(agent.execute(&request).await.unwrap().origin(), Origin::New);
    }
}

#[tokio::test]
async fn a_row_that_joined_another_callers_misused_key_goes_on_under_its_own() {
    let rig = Rig::start().await;
    rig.ask(release(ABOVE_THE_LIMIT).idempotency_key("event-shared")).await;
    rig.fail(release(RELEASED_AT_ONCE).idempotency_key("event-shared"), Mishap::DropRequest).await;
    rig.script([Mishap::DropRequest; EVERY_ATTEMPT]);
    rig.run_one(RELEASED_AT_ONCE).await.unwrap_err();
    assert!(matches!(rig.run_one(RELEASED_AT_ONCE).await, Ok(Outcome::Succeeded(_))));
}
