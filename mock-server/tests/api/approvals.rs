//! Tests approvals in the mock: the card and its digest, who may decide, expiry and the daily
//! limit.

use mandaitor_mock_server::{FaultKind, NewPerson, RequisitionEdit};
use mandaitor_sdk::model::*;
use reqwest::Method;
use serde_json::json;

use crate::support::*;

const WAITS: &str = "AWAITING_APPROVAL APPROVAL_REQUIRED";

async fn waiting() -> (Rig, Execution) {
    let rig = Rig::new();
    let execution = rig.ask("10000124").await;
    (rig, execution)
}

#[track_caller]
fn assert_conflict(result: Result<Execution, mandaitor_sdk::Error>, refusal: &str, state: &str) {
    let (actual_refusal, actual_state) = conflict(result);
    assert_eq!(actual_refusal, refusal);
    assert_eq!(actual_state, state);
}

#[tokio::test]
async fn the_card_shows_what_is_approved_and_the_write_follows_the_answer() {
    let (rig, execution) = waiting().await;
    let consent = rig.approver().pending_consents().await.unwrap().items.remove(0);
    let card = json!(consent.execution);
    assert_eq!(card["approval_digest"], execution.approval.as_ref().unwrap().digest);
    assert_eq!(card["record"], json!({ "system": "sap-s4hana", "id": "10000124", "version": "1" }));
    assert_eq!(card["reason"], "amount 38500.00 EUR is above the 10000.00 EUR approval threshold");
    assert_eq!(
        refusal(
            rig.approver()
                .resolve_consent(&consent.consent_id, ConsentChoice::Approved, None)
                .await
        ),
        "409 EXECUTION_APPROVAL"
    );

    assert_eq!(
        standing(&rig.approve(&execution).await.unwrap()),
        "AUTHORIZED_NOT_EXECUTED APPROVED"
    );
    assert_conflict(
        rig.approve(&execution).await,
        "409 NOT_AWAITING_APPROVAL",
        "SUCCEEDED CONFIRMED",
    );
    assert!(rig.approver().pending_consents().await.unwrap().items.is_empty());
}

#[tokio::test]
async fn a_rejection_needs_no_digest_and_an_approval_does() {
    let (rig, execution) = waiting().await;
    let approver = rig.approver();
    let id = &execution.execution_id;
    assert_eq!(
        refusal(
            approver
                .raw(
                    Method::POST,
                    &format!("executions/{id}/approval"),
                    Some(&json!({ "decision": "APPROVE" }))
                )
                .await
        ),
        "400 INVALID_REQUEST"
    );
    assert_conflict(
        approver.decide(id, &ApprovalDecision::approve("sha-256:x")).await,
        "409 DIGEST_MISMATCH",
        WAITS,
    );
    assert_eq!(
        rig.read(&execution).await.execution.approval,
        execution.approval,
        "a wrong digest replaces nothing"
    );
    assert_eq!(
        standing(&approver.decide(id, &ApprovalDecision::reject().comment("No")).await.unwrap()),
        "DENIED APPROVAL_REJECTED"
    );
    assert_eq!(rig.read(&execution).await.details.approver.unwrap().comment.as_deref(), Some("No"));
}

#[tokio::test]
async fn any_change_to_what_it_covered_replaces_an_approval() {
    let (rig, mut shown) = waiting().await;
    for change in 0..4 {
        match change {
            0 => drop(rig.edit_requisition("10000124", eur("40000.00"))),
            1 => drop(rig.edit_requisition("10000124", RequisitionEdit::default())),
            2 => drop(
                rig.admin()
                    .enable_tool(RELEASE_TOOL, 1, rig.fixture().connector_id.as_ref().unwrap())
                    .await,
            ),
            _ => drop(
                rig.grant(NewMandate::release("cognito:x", &rig.agent_ids().did, &["1000"])).await,
            ),
        }
        assert_conflict(rig.approve(&shown).await, "409 DIGEST_MISMATCH", WAITS);
        assert_conflict(rig.approve(&shown).await, "409 APPROVAL_SUPERSEDED", WAITS);
        let old = shown.approval.unwrap();
        assert_eq!(
            rig.approver().consent(&old.consent_id).await.unwrap().status,
            Some(ConsentStatus::Superseded)
        );
        shown = rig.agent.get_execution(&shown.execution_id).await.unwrap();
        assert_ne!(shown.approval.as_ref().unwrap().digest, old.digest);
    }
    assert_eq!(rig.writes().unwrap().len(), 0);
    assert_eq!(rig.mail().unwrap().len(), 5);
    rig.approve(&shown).await.unwrap();
    assert_eq!(rig.standing(&shown).await, "SUCCEEDED CONFIRMED");
}

#[tokio::test]
async fn an_approval_is_never_spent_on_what_nobody_approved() {
    for (amount, denied) in
        [("5.00", "DENIED RECORD_CHANGED"), ("200000.00", "DENIED AMOUNT_ABOVE_LIMIT")]
    {
        let (rig, execution) = waiting().await;
        rig.edit_requisition("10000124", eur(amount)).unwrap();
        assert_conflict(rig.approve(&execution).await, "409 EXECUTION_DENIED", denied);
    }
    let (rig, execution) = waiting().await;
    rig.admin().revoke_mandate(rig.mandate_id()).await.unwrap();
    assert_conflict(
        rig.approve(&execution).await,
        "409 EXECUTION_DENIED",
        "DENIED AUTHORITY_WITHDRAWN",
    );
}

#[tokio::test]
async fn only_the_named_person_decides_and_with_mfa_where_it_is_required() {
    let rig = Rig::new();
    let named = rig.add_person(NewPerson::default()).unwrap();
    rig.third_plant(eur("1"));
    rig.grant(rig.terms().escalate_to(&named.subject_id).require_mfa()).await;
    let execution = rig.ask("3").await;
    let id = &execution.execution_id;
    let decision = as_shown(&execution);
    assert_eq!(refusal(rig.api_key().decide(id, &decision).await), "403 NOT_A_PERSON");
    assert_eq!(
        refusal(
            rig.agent
                .raw(Method::POST, &format!("executions/{id}/approval"), Some(&json!(decision)))
                .await
        ),
        "403 NOT_A_PERSON"
    );
    assert_eq!(refusal(rig.approve(&execution).await), "403 NOT_THE_APPROVER");
    assert_eq!(refusal(rig.admin().decide(id, &decision).await), "403 NOT_THE_APPROVER");
    assert_eq!(refusal(rig.person(&named).decide(id, &decision).await), "403 MFA_REQUIRED");
    let with_mfa = rig
        .add_person(NewPerson {
            subject_id: Some(named.subject_id),
            mfa: true,
            ..Default::default()
        })
        .unwrap();
    rig.person(&with_mfa).decide(id, &decision).await.unwrap();
}

#[tokio::test]
async fn an_approval_lasts_a_day_and_never_past_its_mandate() {
    let (rig, for_a_day) = waiting().await;
    rig.third_plant(eur("1"));
    rig.grant(rig.terms().valid_until(rig.now().unwrap() + HOUR)).await;
    rig.configure(|it| it.action_requires_approval = true).unwrap();
    let for_an_hour = rig.ask("3").await;
    for (later, expired, left) in [(HOUR, &for_an_hour, 1), (HOUR * 23, &for_a_day, 0)] {
        rig.advance(later - MINUTE).unwrap();
        assert_eq!(rig.standing(expired).await, WAITS);
        rig.advance(MINUTE).unwrap();
        assert_conflict(
            rig.approve(expired).await,
            "409 APPROVAL_EXPIRED",
            "DENIED APPROVAL_EXPIRED",
        );
        assert_eq!(rig.approver().pending_consents().await.unwrap().items.len(), left);
    }
}

#[tokio::test]
async fn an_agent_raises_twenty_approvals_in_a_utc_day() {
    let rig = Rig::new();
    let past_midnight = || {
        rig.advance(std::time::Duration::from_secs(
            86_400 - rig.now().unwrap().as_second() as u64 % 86_400,
        ))
        .unwrap()
    };
    past_midnight();
    for _ in 0..20 {
        assert_eq!(standing(&rig.ask("10000124").await), WAITS);
    }
    assert_eq!(rig.outcome("10000124").await, "DENIED APPROVAL_LIMIT_REACHED");
    past_midnight();
    assert_eq!(rig.outcome("10000124").await, WAITS);
}

#[tokio::test]
async fn a_fault_leaves_an_approval_waiting_and_the_kill_switch_ends_it() {
    let (rig, execution) = waiting().await;
    for (fault, refused) in [
        (FaultKind::TargetUnavailable, "503 TARGET_UNAVAILABLE"),
        (FaultKind::AuditUnavailable, "503 AUDIT_UNAVAILABLE"),
    ] {
        rig.arm(fault).unwrap();
        assert_eq!(refusal(rig.approve(&execution).await), refused);
    }
    rig.arm(FaultKind::ApprovalInProgress).unwrap();
    assert_conflict(rig.approve(&execution).await, "409 APPROVAL_IN_PROGRESS", WAITS);

    let mut pending = rig.terms();
    pending.require_approval = Some(true);
    rig.grant(pending).await;
    let report = rig.admin().kill_switch("Leak").await.unwrap();
    assert_eq!(report.revoked_count, Some(1));
    assert_eq!(report.skipped_count, Some(1));
    assert_conflict(
        rig.approve(&execution).await,
        "409 NOT_AWAITING_APPROVAL",
        "DENIED AUTHORITY_WITHDRAWN",
    );
    assert_eq!(
        rig.approver()
            .consent_history(rig.mandate_id(), Some(ConsentStatus::Superseded))
            .await
            .unwrap()
            .items
            .len(),
        1
    );
    assert!(rig.approver().pending_consents().await.unwrap().items.is_empty());
}

#[tokio::test]
async fn a_mandate_that_was_suspended_meanwhile_needs_a_new_approval() {
    let (rig, shown) = waiting().await;
    rig.admin().suspend_mandate(rig.mandate_id()).await.unwrap();
    rig.advance(MINUTE).unwrap();
    rig.admin().reactivate_mandate(rig.mandate_id()).await.unwrap();
    assert_conflict(rig.approve(&shown).await, "409 DIGEST_MISMATCH", WAITS);
}

#[tokio::test]
async fn a_comment_may_have_2000_characters() {
    let (rig, execution) = waiting().await;
    let path = format!("executions/{}/approval", execution.execution_id);
    let decide = async |characters: usize| {
        let mut body = json!(as_shown(&execution));
        body["comment"] = "ü".repeat(characters).into();
        rig.approver().raw(Method::POST, &path, Some(&body)).await
    };
    assert_eq!(refusal(decide(2001).await), "400 INVALID_REQUEST");
    decide(2000).await.unwrap();
}
