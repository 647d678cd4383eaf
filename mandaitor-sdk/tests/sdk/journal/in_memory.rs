//! A client that is given no journal guards its open intents in memory.

use futures_util::future::join_all;

use super::*;

async fn unjournaled() -> (Rig, AgentClient) {
    let rig = Rig::start().await;
    let agent = rig.gateway.agent(&rig.clock).build().unwrap();
    (rig, agent)
}

#[tokio::test]
async fn a_new_request_for_an_unknown_write_resumes_it() {
    let (rig, agent) = unjournaled().await;
    for _ in 0..2 {
        assert!(matches!(
            agent.execute(&release(STAYS_UNKNOWN)).await.unwrap(),
            Outcome::Unknown(_)
        ));
    }
    assert_eq!(rig.mock.writes().unwrap().len(), 1);
}

#[tokio::test]
async fn a_reported_ending_is_forgotten() {
    let (_rig, agent) = unjournaled().await;
    let _released = agent.execute(&release(RELEASED_AT_ONCE)).await.unwrap();
    assert_eq!(agent.journal().entries().await.unwrap().readable, []);
    assert_eq!(agent.execute(&release(RELEASED_AT_ONCE)).await.unwrap().origin(), Origin::New);
}

#[tokio::test]
async fn the_same_request_value_keeps_its_key_and_says_so() {
    let (_rig, agent) = unjournaled().await;
    let request = release(FAILS);
    let failed = agent.execute(&request).await.unwrap();
    let again = agent.execute(&request).await.unwrap();
    assert_eq!(again.execution(), failed.execution());
    assert_eq!(again.origin(), Origin::KnownKey);
}

#[tokio::test]
async fn a_call_that_waits_its_turn_stays_with_an_execution_that_ends_meanwhile() {
    let (rig, agent) = unjournaled().await;
    rig.mock.configure(|settings| settings.rate_limit_per_minute = Some(1)).unwrap();
    let asked = (0..5).map(async |_| agent.execute(&release(RELEASED_AT_ONCE)).await.unwrap());
    assert!(join_all(asked).await.iter().all(|outcome| outcome.receipt().is_some()));
    assert_eq!(rig.executions(), 1);
}

#[tokio::test]
async fn rewording_a_lost_request_does_not_get_round_its_rejection() {
    let (rig, agent) = unjournaled().await;
    rig.script([Mishap::DropResponse; EVERY_ATTEMPT]);
    agent.execute(&release(NEEDS_APPROVAL)).await.unwrap_err();
    let approver = rig.mock.approver();
    let card = approver.pending_consents().await.unwrap().items.remove(0).execution.unwrap();
    approver.decide(&card.execution_id.unwrap(), &ApprovalDecision::reject()).await.unwrap();
    let found = agent.execute(&release(NEEDS_APPROVAL).purpose("Please")).await.unwrap();
    assert_eq!(found.next_step(), NextStep::GiveUp);
    assert_eq!(rig.executions(), 1);
}

#[tokio::test]
async fn a_request_stays_in_doubt_when_the_success_that_superseded_it_is_forgotten() {
    let (rig, agent) = unjournaled().await;
    rig.script([Mishap::DropRequest; EVERY_ATTEMPT]);
    let lost = agent.execute(&release(RELEASED_AT_ONCE)).await.unwrap_err();
    let _ = agent.execute_afresh(&release(RELEASED_AT_ONCE), &Wait::default()).await.unwrap();
    let open = agent.open_entries().await.unwrap().readable;
    assert_eq!(Some(open[0].request.key()), lost.idempotency_key());
}
