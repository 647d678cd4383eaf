//! While an intent is open, asking again finds the same execution.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn an_open_intent_is_resumed_however_it_is_worded() {
    let rig = Rig::start().await;
    for number in [NEEDS_APPROVAL, STAYS_UNKNOWN] {
        let first = rig.ask(release(number)).await;
        let again = rig.ask(release(&format!("00{number}")).purpose("Reworded")).await;
        assert_eq!(id(&again), id(&first));
        assert!(matches!(again.origin, Origin::Resumed { .. }));
    }
    assert_eq!(rig.posts(), 2);
}

#[tokio::test]
async fn callers_at_the_same_time_share_one_execution() {
    let rig = Rig::start().await;
    let asked =
        (0..10).map(|caller| rig.ask(release(RELEASED_AT_ONCE).purpose(caller.to_string())));
    let reports = join_all(asked).await;
    assert!(reports.iter().all(|report| report.receipt.is_some()));
    assert_eq!(rig.executions(), 1);
}

#[tokio::test]
async fn a_denied_override_leaves_the_unknown_execution_in_charge() {
    let rig = Rig::start().await;
    let unknown = rig.ask(release(STAYS_UNKNOWN)).await;
    let typo = release(STAYS_UNKNOWN).mandate_id("mdt_typo");
    assert!(matches!(rig.ask_afresh(typo).await.unwrap(), Outcome::Denied(_)));
    assert_eq!(id(&rig.ask(release(STAYS_UNKNOWN)).await), id(&unknown));
    assert_eq!(rig.mock.writes().unwrap().len(), 1);
}

#[tokio::test]
async fn a_refused_override_leaves_no_entry() {
    let rig = Rig::start().await;
    let waiting = rig.ask(release(NEEDS_APPROVAL)).await;
    let refused = rig.ask_afresh(release(NEEDS_APPROVAL).tool_version(9)).await.unwrap_err();
    assert!(!refused.may_have_been_taken());
    let [entry] = &rig.entries().await[..] else { panic!("one entry") };
    assert_eq!(entry.execution_id.as_deref(), Some(id(&waiting)));
    assert_eq!(entry.replaced_at, None);
}

#[tokio::test]
async fn an_open_intent_outlasts_pruning() {
    let rig = Rig::start().await;
    let in_flight = rig.agent().submit(&release(STAYS_UNKNOWN)).await.unwrap().into_report();
    rig.fail(release(RELEASED_AT_ONCE), Mishap::DropRequest).await;
    rig.set_clock_error(400);
    rig.ask(release(ABOVE_THE_LIMIT)).await;
    assert_eq!(id(&rig.ask(release(STAYS_UNKNOWN)).await), id(&in_flight));
    assert!(has_lapsed(&rig.agent().execute(&release(RELEASED_AT_ONCE)).await.unwrap_err()));
}

#[tokio::test]
async fn an_ending_frees_the_intent_only_once_it_has_been_reported() {
    let rig = Rig::start().await;
    let waiting = rig.ask(release(NEEDS_APPROVAL)).await;
    rig.clock.sleep(DAY).await;
    let expired = rig.ask(release(NEEDS_APPROVAL)).await;
    assert_eq!(id(&expired), id(&waiting));
    assert_eq!(expired.execution.state_reason, StateReason::ApprovalExpired);
    assert_eq!(rig.ask(release(NEEDS_APPROVAL)).await.origin, Origin::New);
}

#[tokio::test]
async fn resuming_by_id_reports_an_ending_too() {
    let rig = Rig::start().await;
    let waiting = rig.ask(release(NEEDS_APPROVAL)).await;
    rig.clock.sleep(DAY).await;
    assert!(matches!(rig.agent().resume(id(&waiting)).await.unwrap(), Outcome::Denied(_)));
    assert_eq!(rig.ask(release(NEEDS_APPROVAL)).await.origin, Origin::New);
}

#[tokio::test]
async fn a_failure_whose_receipt_does_not_verify_stays_open() {
    let rig = Rig::start().await;
    let distrustful = rig.gateway.agent(&rig.clock).verifier(Issuer::new(ISSUER, 0).verifier());
    let agent = distrustful.journal(rig.journal()).build().unwrap();
    for _ in 0..2 {
        let error = agent.execute(&release(FAILS)).await.unwrap_err();
        assert_eq!(error.next_step(), NextStep::TellAPerson);
    }
    assert_eq!(rig.executions(), 1);
}

#[tokio::test]
async fn an_execution_that_the_api_no_longer_knows_stops_for_a_person() {
    let rig = Rig::start().await;
    let waiting = rig.ask(release(NEEDS_APPROVAL)).await;
    rig.mock.reset().unwrap();
    let gone = rig.agent().execute(&release(NEEDS_APPROVAL)).await.unwrap_err();
    assert!(matches!(gone.kind(), ErrorKind::Journal(JournalError::ExecutionGone { .. })));
    assert_eq!(gone.execution_id(), Some(id(&waiting)));
    assert!(gone.may_have_been_taken());
    assert_eq!(rig.journal().forget(Entry::is_open).await.unwrap(), 1);
    assert_eq!(rig.ask(release(NEEDS_APPROVAL)).await.origin, Origin::New);
}

#[tokio::test]
async fn a_gateways_404_is_not_a_vanished_execution() {
    let rig = Rig::start().await;
    rig.ask(release(NEEDS_APPROVAL)).await;
    rig.gateway.script().reads = [Mishap::Page { status: 404, forwarded: false }].into();
    let error = rig.agent().execute(&release(NEEDS_APPROVAL)).await.unwrap_err();
    assert_eq!(error.next_step(), NextStep::Resume { at: None });
}

#[tokio::test]
async fn with_the_api_down_the_error_names_the_execution_and_its_last_state() {
    let rig = Rig::start().await;
    let done = rig.ask(release(RELEASED_AT_ONCE)).await;
    rig.gateway.script().reads = [Mishap::DropRequest; EVERY_ATTEMPT].into();
    let error = rig.agent().execute(&release(RELEASED_AT_ONCE)).await.unwrap_err();
    assert_eq!(error.execution_id(), Some(id(&done)));
    assert_eq!(error.last_state(), Some(&ExecutionState::Succeeded));
    assert!(error.may_have_been_taken());
    assert!(error.to_string().starts_with(&format!("{} was last seen as SUCCEEDED", id(&done))));
}

#[tokio::test]
async fn an_invalid_request_does_not_hide_its_open_intent() {
    let rig = Rig::start().await;
    let waiting = rig.ask(release(NEEDS_APPROVAL)).await;
    let too_long = release(NEEDS_APPROVAL).purpose("x".repeat(2001));
    let error = rig.agent().execute(&too_long).await.unwrap_err();
    assert_eq!(error.execution_id(), Some(id(&waiting)));
    assert_eq!(error.next_step(), NextStep::Correct);
}
