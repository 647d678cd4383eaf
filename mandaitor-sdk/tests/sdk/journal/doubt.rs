//! A send is in doubt until the API itself says what became of it.

use mandaitor_mock_server::{Fault, FaultKind};

use super::*;

#[tokio::test]
async fn a_documented_refusal_leaves_nothing_behind() {
    let rig = Rig::start().await;
    rig.mock.arm(Fault::times(FaultKind::TargetUnavailable, 5)).unwrap();
    let error = rig.agent().execute(&release(RELEASED_AT_ONCE)).await.unwrap_err();
    assert!(!error.may_have_been_taken());
    assert_eq!(rig.entries().await, []);
}

#[tokio::test]
async fn a_refusal_clears_its_own_send_alone() {
    let rig = Rig::start().await;
    let lost = rig.fail(release(STAYS_UNKNOWN), Mishap::DropResponse).await;
    rig.mock.arm(Fault::times(FaultKind::RateLimited, 5)).unwrap();
    let refused = rig.agent().execute(&release(STAYS_UNKNOWN)).await.unwrap_err();
    assert!(refused.may_have_been_taken());
    assert_eq!(refused.idempotency_key(), lost.idempotency_key());
    assert_eq!(rig.entries().await[0].unanswered, 5);
}

#[tokio::test]
async fn a_proof_refused_as_replayed_clears_nothing() {
    let rig = Rig::start().await;
    let error = rig.fail(release(STAYS_UNKNOWN), Mishap::Duplicate).await;
    assert_eq!(error.code(), Some(&mandaitor_sdk::model::ErrorCode::InvalidDpopProof));
    assert!(error.may_have_been_taken());
    rig.ask(release(STAYS_UNKNOWN)).await;
    assert_eq!(rig.executions(), 1);
}

#[tokio::test]
async fn a_gateways_page_of_any_status_clears_nothing() {
    for status in [200, 204, 303, 307, 400, 401, 403, 404, 408, 409, 413, 429, 499, 500, 503] {
        let rig = Rig::start().await;
        let page = Mishap::Page { status, forwarded: true };
        let error = rig.fail(release(STAYS_UNKNOWN), page).await;
        assert!(error.may_have_been_taken(), "{status}");
        assert!(matches!(error.next_step(), NextStep::Retry { .. }), "{status}");
        rig.ask(release(STAYS_UNKNOWN)).await;
        assert_eq!(rig.executions(), 1, "{status}");
    }
}

#[tokio::test]
async fn a_key_is_resent_for_23_hours_and_50_minutes() {
    let rig = Rig::start().await;
    rig.fail(release(RELEASED_AT_ONCE), Mishap::DropResponse).await;
    rig.fail(release(STAYS_UNKNOWN), Mishap::DropResponse).await;
    rig.clock.sleep(DAY - Duration::from_secs(660)).await;
    assert!(rig.ask(release(RELEASED_AT_ONCE)).await.receipt.is_some());

    rig.clock.sleep(Duration::from_secs(60)).await;
    let posts = rig.posts();
    let error = rig.agent().execute(&release(STAYS_UNKNOWN)).await.unwrap_err();
    assert!(has_lapsed(&error) && error.may_have_been_taken());
    assert_eq!(error.next_step(), NextStep::TellAPerson);
    assert_eq!(rig.posts(), posts);
}

#[tokio::test]
async fn the_services_date_ends_a_key_that_the_local_clock_would_still_send() {
    let rig = Rig::start().await;
    rig.fail(release(RELEASED_AT_ONCE), Mishap::DropResponse).await;
    rig.clock.sleep(DAY * 2).await;
    rig.set_clock_error(-2);
    assert!(has_lapsed(&rig.agent().execute(&release(RELEASED_AT_ONCE)).await.unwrap_err()));
}

#[tokio::test]
async fn a_client_that_slept_asks_for_the_date_before_it_resends() {
    let rig = Rig::start().await;
    let agent = rig.agent();
    rig.script([Mishap::DropResponse; EVERY_ATTEMPT]);
    agent.execute(&release(RELEASED_AT_ONCE)).await.unwrap_err();
    // Two days pass that none of its clocks sees, and it still holds its session.
    rig.mock.advance(DAY * 2).unwrap();
    rig.set_clock_error(-2);
    rig.gateway.renew_sessions();
    assert!(has_lapsed(&agent.execute(&release(RELEASED_AT_ONCE)).await.unwrap_err()));
    assert_eq!(rig.executions(), 1);
}

#[tokio::test]
async fn a_clock_that_is_always_wrong_costs_nothing() {
    for days in [-400, 400] {
        let rig = Rig::start().await;
        rig.set_clock_error(days);
        rig.fail(release(RELEASED_AT_ONCE), Mishap::DropResponse).await;
        rig.clock.sleep(HOUR).await;
        assert!(rig.ask(release(RELEASED_AT_ONCE)).await.receipt.is_some());
    }
}

#[tokio::test]
async fn with_no_date_a_clock_that_went_backwards_stops_for_a_person() {
    let rig = Rig::start().await;
    rig.gateway.script().sends_no_date = true;
    rig.fail(release(RELEASED_AT_ONCE), Mishap::DropResponse).await;
    rig.set_clock_error(-1);
    assert!(has_lapsed(&rig.agent().execute(&release(RELEASED_AT_ONCE)).await.unwrap_err()));
}

#[tokio::test]
async fn a_long_outage_does_not_grow_the_entry_without_end() {
    let rig = Rig::start().await;
    for _ in 0..15 {
        rig.fail(release(RELEASED_AT_ONCE), Mishap::DropRequest).await;
    }
    assert_eq!(rig.entries().await[0].unanswered, 64);
}
