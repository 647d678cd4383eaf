//! Tests the mock's writes to SAP: the last check before a write, read-backs, and how a person
//! resolves an `UNKNOWN` execution.

use mandaitor_mock_server::{Behavior, Fault, FaultKind, RequisitionEdit};
use mandaitor_sdk::model::*;

use crate::support::*;

async fn asked_under(behavior: Behavior) -> (Rig, Execution) {
    let rig = Rig::new();
    rig.edit_requisition("1", behavior).unwrap();
    let execution = rig.ask("1").await;
    (rig, execution)
}

#[tokio::test]
async fn each_behavior_of_the_target_has_its_outcome() {
    for (behavior, outcome, has_receipt, applied) in [
        (Behavior::Normal, "SUCCEEDED CONFIRMED", true, Some(true)),
        (Behavior::TimeoutAfterWrite, "SUCCEEDED RESOLVED_BY_READ_BACK", true, Some(true)),
        (Behavior::Unavailable, "FAILED RESOLVED_BY_READ_BACK", true, Some(false)),
        (Behavior::Refuse, "FAILED TARGET_REFUSED", true, Some(false)),
        (Behavior::Unreachable, "FAILED NOT_ATTEMPTED", false, None),
        (Behavior::Inconclusive, "UNKNOWN TARGET_TIMEOUT", false, Some(false)),
        (Behavior::AcknowledgedNotVisible, "UNKNOWN READ_BACK_INCONCLUSIVE", false, Some(true)),
    ] {
        let (rig, asked) = asked_under(behavior).await;
        let ended = rig.read(&asked).await.execution;
        assert_eq!(standing(&ended), outcome);
        assert_eq!(rig.verifier().verify_execution(&ended).await.is_ok(), has_receipt);
        assert_eq!(
            rig.writes().unwrap().iter().map(|write| write.applied).collect::<Vec<_>>(),
            Vec::from_iter(applied)
        );
    }
}

#[tokio::test]
async fn the_decision_is_made_again_before_the_write() {
    for (change, outcome) in [
        "AUTHORITY_WITHDRAWN",
        "AUTHORITY_WITHDRAWN",
        "AUTHORITY_WITHDRAWN",
        "RECORD_CHANGED",
        "PRECONDITION_FAILED",
        "DECISION_EXPIRED",
    ]
    .into_iter()
    .enumerate()
    {
        let rig = Rig::new();
        rig.configure(|it| it.hold_writes = true).unwrap();
        let held = rig.ask("10000123").await;
        let admin = rig.admin();
        match change {
            0 => drop(admin.revoke_mandate(rig.mandate_id()).await),
            1 => drop(admin.suspend_mandate(rig.mandate_id()).await),
            2 => drop(admin.suspend_agent(&rig.agent_ids().agent_id).await),
            3 => drop(rig.edit_requisition("10000123", eur("20000"))),
            4 => drop(rig.edit_requisition(
                "10000123",
                RequisitionEdit { released: Some(true), ..Default::default() },
            )),
            _ => drop(rig.advance(MINUTE * 15)),
        }
        rig.configure(|it| it.hold_writes = false).unwrap();
        assert_eq!(rig.standing(&held).await, format!("DENIED {outcome}"));
        assert!(rig.writes().unwrap().is_empty());
    }
}

#[tokio::test]
async fn what_was_not_dispatched_stays_denied_when_the_agent_may_act_again() {
    for is_killed in [true, false] {
        let rig = Rig::new();
        rig.configure(|it| it.hold_writes = true).unwrap();
        let executions = [rig.ask("10000123").await, rig.ask("10000124").await];
        let (admin, agent_id) = (rig.admin(), &rig.agent_ids().agent_id);
        if is_killed {
            admin.kill_switch("Leak").await.unwrap();
            rig.grant(rig.terms()).await;
        } else {
            admin.suspend_agent(agent_id).await.unwrap();
            admin.reactivate_agent(agent_id).await.unwrap();
        }
        rig.configure(|it| it.hold_writes = false).unwrap();
        for execution in executions {
            assert_eq!(rig.standing(&execution).await, "DENIED AUTHORITY_WITHDRAWN");
        }
        assert!(rig.writes().unwrap().is_empty());
    }
}

#[tokio::test]
async fn a_record_that_changes_after_its_approval_is_not_written() {
    let rig = Rig::new();
    rig.configure(|it| it.hold_writes = true).unwrap();
    let approved = rig.approve(&rig.ask("10000124").await).await.unwrap();
    rig.edit_requisition("10000124", eur("39000")).unwrap();
    rig.configure(|it| it.hold_writes = false).unwrap();
    assert_eq!(rig.standing(&approved).await, "DENIED RECORD_CHANGED");
}

#[tokio::test]
async fn a_dispatched_write_cannot_be_recalled() {
    let rig = Rig::new();
    rig.configure(|it| it.write_delay_ms = 3_600_000).unwrap();
    let asked = rig.ask("10000123").await;
    assert_eq!(rig.standing(&asked).await, "EXECUTING DISPATCHED");
    rig.admin().revoke_mandate(rig.mandate_id()).await.unwrap();
    rig.advance(HOUR).unwrap();
    assert_eq!(rig.standing(&asked).await, "SUCCEEDED CONFIRMED");
}

#[tokio::test]
async fn what_happens_around_a_write_does_not_falsify_its_record() {
    let rig = Rig::new();
    rig.configure(|it| (it.hold_writes, it.write_delay_ms) = (true, 3_600_000)).unwrap();
    let edited = rig.ask("10000123").await;
    rig.edit_requisition("10000123", eur("9999.00")).unwrap();
    rig.configure(|it| it.hold_writes = false).unwrap();
    rig.edit_requisition(
        "10000123",
        RequisitionEdit { released: Some(true), ..Default::default() },
    )
    .unwrap();
    rig.advance(HOUR).unwrap();
    let written = rig.read(&edited).await;
    assert_eq!(written.details.dispatch.unwrap()["facts"]["amount"]["value"], "9999.00");
    let receipt = rig.verifier().verify_execution(&written.execution).await.unwrap();
    assert_eq!(receipt.claims().target["version_before"], "2");
    assert_eq!(receipt.claims().target["version_after"], "3");

    let undone = rig.ask("10000127").await;
    rig.admin().reset_sandbox(rig.fixture().connector_id.as_ref().unwrap()).await.unwrap();
    rig.advance(HOUR).unwrap();
    assert_eq!(rig.standing(&undone).await, "UNKNOWN TARGET_TIMEOUT");
}

#[tokio::test]
async fn a_dispatch_that_cannot_be_recorded_is_taken_up_again_for_fifteen_minutes() {
    for (failures, outcome) in [(2, "SUCCEEDED CONFIRMED"), (100, "DENIED DECISION_EXPIRED")] {
        let rig = Rig::new();
        rig.arm(Fault::times(FaultKind::DispatchAuditUnavailable, failures)).unwrap();
        let asked = rig.ask("10000123").await;
        rig.advance(MINUTE).unwrap();
        assert_eq!(rig.standing(&asked).await, "AUTHORIZED_NOT_EXECUTED ALLOWED");
        assert_eq!(rig.writes().unwrap().len(), 0);
        rig.advance(MINUTE * 14).unwrap();
        assert_eq!(rig.standing(&asked).await, outcome);
    }
}

#[tokio::test]
async fn an_unknown_execution_is_read_back_seven_more_times_and_never_written_again() {
    let (rig, asked) = asked_under(Behavior::AcknowledgedNotVisible).await;
    let mut due = asked.created_at.timestamp().unwrap();
    for (done, minutes) in (1..).zip([1, 5, 15, 60, 240, 720, 1440]) {
        due += MINUTE * minutes;
        let reconciliation = rig.read(&asked).await.details.reconciliation.unwrap();
        assert_eq!(reconciliation.read_backs, done);
        assert_eq!(reconciliation.next_at, Some(due.into()));
        rig.advance(MINUTE * minutes).unwrap();
    }
    rig.advance(HOUR * 100).unwrap();
    let spent = rig.read(&asked).await;
    assert_eq!(
        serde_json::json!(spent)["reconciliation"],
        serde_json::json!({ "read_backs": 8, "next_at": null })
    );
    assert_eq!(spent.execution.state, ExecutionState::Unknown);
    assert_eq!(rig.writes().unwrap().len(), 1);
}

#[tokio::test]
async fn a_later_read_back_settles_what_it_can_prove() {
    let normal = |released| RequisitionEdit {
        behavior: Some(Behavior::Normal),
        released,
        ..Default::default()
    };
    for (behavior, edit, outcome) in [
        (Behavior::Inconclusive, normal(None), "FAILED RESOLVED_BY_READ_BACK"),
        (Behavior::AcknowledgedNotVisible, normal(None), "SUCCEEDED RESOLVED_BY_READ_BACK"),
        (Behavior::AcknowledgedNotVisible, normal(Some(false)), "UNKNOWN READ_BACK_INCONCLUSIVE"),
        (Behavior::Inconclusive, normal(Some(true)), "UNKNOWN TARGET_TIMEOUT"),
    ] {
        let (rig, asked) = asked_under(behavior).await;
        rig.edit_requisition("1", edit).unwrap();
        rig.advance(HOUR * 42).unwrap();
        assert_eq!(rig.standing(&asked).await, outcome);
    }
}

#[tokio::test]
async fn a_person_resolves_what_no_read_back_settles() {
    let (rig, asked) = asked_under(Behavior::Inconclusive).await;
    let found = NewResolution::new(ResolvedAs::Succeeded, "Seen in ME53N").transaction_ref("4711");
    let resolved = rig.admin().resolve_execution(&asked.execution_id, &found).await.unwrap();
    assert_eq!(standing(&resolved.execution), "SUCCEEDED RESOLVED_BY_OPERATOR");
    assert_eq!(resolved.execution.receipt, None);
    assert_eq!(resolved.details.resolution.unwrap().transaction_ref.as_deref(), Some("4711"));
    let events = rig.admin().events().all().await.unwrap();
    assert!(serde_json::json!(events.last()).to_string().contains("Seen in ME53N"));
}

#[tokio::test]
async fn a_resolution_needs_a_final_outcome_short_evidence_and_an_execution() {
    let (rig, asked) = asked_under(Behavior::Inconclusive).await;
    for (id, outcome, evidence, refused) in [
        (&*asked.execution_id, "DENIED", "x", "400 INVALID_REQUEST"),
        (&asked.execution_id, "FAILED", &"x".repeat(2001), "400 INVALID_REQUEST"),
        ("exe_0", "FAILED", "x", "404 EXECUTION_NOT_FOUND"),
    ] {
        let path = format!("tenants/{}/executions/{id}/resolution", rig.fixture().tenant_id);
        let body = serde_json::json!({ "outcome": outcome, "evidence": evidence });
        assert_eq!(
            refusal(rig.admin().raw(reqwest::Method::POST, &path, Some(&body)).await),
            refused
        );
    }
}

#[tokio::test]
async fn a_resolution_outlasts_faults_and_is_taken_once() {
    let (rig, asked) = asked_under(Behavior::Inconclusive).await;
    let admin = rig.person(&rig.fixture().admin);
    let found = NewResolution::new(ResolvedAs::Failed, "Looked");
    let resolve = async || admin.resolve_execution(&asked.execution_id, &found).await;
    for (fault, refused) in [
        (FaultKind::ResolutionInProgress, "409 RESOLUTION_IN_PROGRESS"),
        (FaultKind::AuditUnavailable, "503 AUDIT_UNAVAILABLE"),
    ] {
        rig.arm(fault).unwrap();
        assert_eq!(refusal(resolve().await), refused);
    }
    resolve().await.unwrap();
    assert_eq!(conflict(resolve().await).0, "409 NOT_UNKNOWN");
}

#[tokio::test]
async fn the_targets_record_comes_before_a_persons_word() {
    for said in [ResolvedAs::Succeeded, ResolvedAs::Failed] {
        let (rig, asked) = asked_under(Behavior::AcknowledgedNotVisible).await;
        rig.edit_requisition("1", Behavior::Normal).unwrap();
        let answer = rig
            .admin()
            .resolve_execution(&asked.execution_id, &NewResolution::new(said, "Looked"))
            .await;
        assert_eq!(
            answer.is_err().then(|| conflict(answer).0),
            (said == ResolvedAs::Failed).then(|| "409 OUTCOME_CONTRADICTED".to_owned())
        );
        assert_eq!(rig.standing(&asked).await, "SUCCEEDED RESOLVED_BY_READ_BACK");
    }
}
