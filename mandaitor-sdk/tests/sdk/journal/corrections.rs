//! A corrected request goes out under the key of the open attempt.

use super::*;

#[tokio::test]
async fn a_correction_goes_through_if_nothing_was_taken() {
    let rig = Rig::start().await;
    rig.script([Mishap::DropRequest]);
    let bad = release(RELEASED_AT_ONCE).tool_version(9);
    assert!(rig.agent().execute(&bad).await.unwrap_err().may_have_been_taken());

    let done = rig.ask(release(RELEASED_AT_ONCE)).await;
    assert!(done.receipt.is_some());
    assert_eq!(done.origin, Origin::New);
    assert_eq!(rig.entries().await[0].request.key(), bad.key());
}

#[tokio::test]
async fn a_conflict_leads_to_the_request_that_was_taken() {
    let rig = Rig::start().await;
    rig.fail(release(STAYS_UNKNOWN).purpose("Never arrived"), Mishap::DropRequest).await;
    rig.fail(release(STAYS_UNKNOWN).purpose("Taken"), Mishap::DropResponse).await;
    let found = rig.ask(release(STAYS_UNKNOWN).purpose("Corrected")).await;
    assert!(matches!(found.origin, Origin::Resumed { .. }));
    assert_eq!(serde_json::json!(rig.entries().await[0].request)["purpose"], "Taken");
    assert_eq!(rig.executions(), 1);
}

#[tokio::test]
async fn the_correction_of_a_denied_request_gets_a_key_of_its_own() {
    let rig = Rig::start().await;
    rig.fail(release(RELEASED_AT_ONCE).mandate_id("mdt_typo"), Mishap::DropResponse).await;
    let corrected = release(RELEASED_AT_ONCE);
    assert!(rig.ask(corrected.clone()).await.receipt.is_some());
    let entries = rig.entries().await;
    assert_eq!(entries[0].state, Some(ExecutionState::Denied));
    assert_eq!(entries[1].request.key(), corrected.key());
}

#[tokio::test]
async fn rewording_does_not_get_round_a_persons_rejection() {
    let rig = Rig::start().await;
    rig.fail(release(NEEDS_APPROVAL), Mishap::DropResponse).await;
    let approver = rig.mock.approver();
    let card = approver.pending_consents().await.unwrap().items.remove(0).execution.unwrap();
    approver.decide(&card.execution_id.unwrap(), &ApprovalDecision::reject()).await.unwrap();
    let found = rig.ask(release(NEEDS_APPROVAL).purpose("Please")).await;
    assert_eq!(found.next_step, NextStep::GiveUp);
    assert_eq!(rig.executions(), 1);
}

#[tokio::test]
async fn a_conflict_that_no_request_explains_stops_for_a_person() {
    let rig = Rig::start().await;
    let lost = release(STAYS_UNKNOWN);
    rig.fail(lost.clone(), Mishap::DropRequest).await;
    let strangers = release(ABOVE_THE_LIMIT).idempotency_key(lost.key());
    rig.mock.agent().request_execution(&strangers).await.unwrap();

    let error = rig.agent().execute(&release(STAYS_UNKNOWN).purpose("Other")).await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Journal(JournalError::KeyConflict { .. })));
    assert!(error.may_have_been_taken());
    assert_eq!(error.next_step(), NextStep::TellAPerson);
}

#[tokio::test]
async fn a_correction_does_not_restart_the_keys_time() {
    let rig = Rig::start().await;
    rig.fail(release(RELEASED_AT_ONCE), Mishap::DropRequest).await;
    let corrected = release(RELEASED_AT_ONCE).purpose("Corrected");
    rig.clock.sleep(HOUR * 20).await;
    rig.fail(corrected.clone(), Mishap::DropRequest).await;
    rig.clock.sleep(HOUR * 4).await;
    assert!(has_lapsed(&rig.agent().execute(&corrected).await.unwrap_err()));
}

#[tokio::test]
async fn a_correction_is_made_although_the_call_that_met_the_conflict_failed() {
    let rig = Rig::start().await;
    rig.fail(release(RELEASED_AT_ONCE).mandate_id("mdt_typo"), Mishap::DropResponse).await;
    rig.script([Mishap::None].into_iter().chain([Mishap::DropRequest; EVERY_ATTEMPT]));
    rig.agent().execute(&release(RELEASED_AT_ONCE)).await.unwrap_err();
    assert!(rig.ask(release(RELEASED_AT_ONCE)).await.receipt.is_some());
}
