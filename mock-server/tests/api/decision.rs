//! Tests how the mock decides a request from the agent's mandates, and a mandate's statuses and
//! limits.

use mandaitor_mock_server::RequisitionEdit;
use mandaitor_sdk::model::*;
use serde_json::{Value, json};

use crate::support::*;

const DONE: &str = "SUCCEEDED CONFIRMED";
const WAITS: &str = "AWAITING_APPROVAL APPROVAL_REQUIRED";
const UNCOVERED: &str = "DENIED NO_COVERING_MANDATE";

fn scoped(mut mandate: NewMandate, change: impl FnOnce(&mut Scope)) -> NewMandate {
    change(&mut mandate.scope);
    mandate
}

fn constrained(mut mandate: NewMandate, constraints: Value) -> NewMandate {
    mandate.constraints = Some(constraints);
    mandate
}

fn expiring(mut mandate: NewMandate, at: jiff::Timestamp) -> NewMandate {
    mandate.expires_at = Some(at.into());
    mandate
}

/// The outcome for EUR 500 in plant 3000 under these mandates.
async fn under(mandates: impl FnOnce(NewMandate, jiff::Timestamp) -> Vec<NewMandate>) -> String {
    let rig = Rig::new();
    rig.third_plant(eur("500.00"));
    for mandate in mandates(rig.terms(), rig.now().unwrap()) {
        rig.grant(mandate).await;
    }
    rig.outcome("3").await
}

#[tokio::test]
async fn the_outcome_follows_the_record_and_not_its_number() {
    let rig = Rig::new();
    for (number, amount, outcome) in [
        ("10000125", "10000.00", DONE),
        ("10000123", "10000.01", WAITS),
        ("7", "100000", WAITS),
        ("8", "100000.001", "DENIED AMOUNT_ABOVE_LIMIT"),
    ] {
        rig.edit_requisition(number, eur(amount)).unwrap();
        assert_eq!(rig.outcome(number).await, outcome);
    }
    rig.edit_requisition("9", Money::new("USD", "1").unwrap()).unwrap();
    rig.edit_requisition(
        "10",
        RequisitionEdit { plant: Some("10000".into()), ..Default::default() },
    )
    .unwrap();
    for (number, outcome) in [
        ("9", "DENIED CURRENCY_MISMATCH"),
        ("10", UNCOVERED),
        ("11", "DENIED RECORD_NOT_FOUND"),
        ("0010000125", "DENIED PRECONDITION_FAILED"),
    ] {
        assert_eq!(rig.outcome(number).await, outcome);
    }
    rig.admin().reset_sandbox(rig.fixture().connector_id.as_ref().unwrap()).await.unwrap();
    assert_eq!(rig.outcome("10000123").await, DONE);
    assert_eq!(rig.outcome("7").await, "DENIED RECORD_NOT_FOUND");
}

#[tokio::test]
async fn a_mandate_must_name_the_action_and_use_only_known_constraints() {
    let for_ever = json!({ "time": { "expires_at": "9999-12-31T23:59:59Z" } });
    assert_eq!(under(|terms, _| vec![constrained(terms, for_ever)]).await, DONE);
    for pattern in ["*", "procurement.*"] {
        assert_eq!(
            under(|terms, _| vec![scoped(terms, |it| it.actions = Some(vec![pattern.into()]))])
                .await,
            UNCOVERED
        );
    }
    for constraints in [
        json!({ "rate_limits": {} }),
        json!({ "transaction_limits": { "max_amount": ["EUR", "1000"] } }),
        json!({ "escalation_rules": { "deviation_above_percent": 5 } }),
        json!({ "transaction_limits": { "max_amount": 1000 } }),
        json!({ "transaction_limits.max_amount": eur("1000") }),
        json!({ "time": { "expires_at": "soon" } }),
    ] {
        assert_eq!(
            under(|terms, _| vec![constrained(terms, constraints)]).await,
            "DENIED UNSUPPORTED_CONSTRAINT"
        );
    }
    assert_eq!(
        under(|terms, _| vec![scoped(terms, |it| it.conditions = Some(json!({ "a": 1 })))]).await,
        "DENIED UNSUPPORTED_CONSTRAINT"
    );
    assert_eq!(
        under(|terms, _| vec![scoped(terms, |it| it.conditions = Some(json!([])))]).await,
        DONE
    );
}

#[tokio::test]
async fn the_earlier_expiry_and_the_start_are_in_force() {
    assert_eq!(
        under(|terms, now| vec![terms.valid_from(now + HOUR)]).await,
        "DENIED MANDATE_NOT_YET_VALID"
    );
    assert_eq!(
        under(|terms, now| vec![expiring(terms.valid_until(now), now + HOUR)]).await,
        "DENIED MANDATE_EXPIRED"
    );
    assert_eq!(
        under(|terms, now| vec![expiring(terms.valid_until(now + HOUR), now)]).await,
        "DENIED MANDATE_EXPIRED"
    );
    assert_eq!(
        under(|terms, now| vec![constrained(terms, json!({ "expires_at": now }))]).await,
        "DENIED MANDATE_EXPIRED"
    );
}

#[tokio::test]
async fn of_several_mandates_the_strictest_in_force_decides() {
    let forbidding = |terms| {
        scoped(terms, |it| (it.effect, it.actions) = (Some(Effect::Deny), Some(vec!["*".into()])))
    };
    assert_eq!(
        under(|terms, _| vec![terms.clone(), forbidding(terms)]).await,
        "DENIED EXPLICIT_DENY"
    );
    assert_eq!(
        under(|terms, now| vec![terms.clone(), forbidding(terms.valid_until(now))]).await,
        DONE
    );
    assert_eq!(
        under(|terms, now| vec![terms.clone().max_amount(&eur("1")).valid_until(now), terms]).await,
        DONE
    );
    assert_eq!(under(|terms, _| vec![terms.clone(), terms.approval_above(&eur("1"))]).await, WAITS);
    assert_eq!(
        under(|terms, _| vec![terms.clone().require_mfa(), terms.max_amount(&eur("1"))]).await,
        "DENIED AMOUNT_ABOVE_LIMIT"
    );
}

#[tokio::test]
async fn a_person_must_stand_behind_a_mandate() {
    let rig = Rig::new();
    rig.third_plant(eur("1"));
    let alone = rig.api_key().create_mandate(&rig.terms()).await.unwrap();
    let mut terms = rig.terms();
    terms.require_approval = Some(true);
    let pending = rig.api_key().create_mandate(&terms).await.unwrap();
    assert_eq!(alone.flaws(RELEASE_ACTION, rig.now().unwrap()), vec![MandateFlaw::NoPerson]);
    assert_eq!(pending.status, Some(MandateStatus::PendingApproval));
    assert_eq!(rig.outcome("3").await, UNCOVERED);
    rig.approver().approve_mandate(&pending.mandate_id).await.unwrap();
    assert_eq!(rig.outcome("3").await, DONE);
}

#[tokio::test]
async fn a_hint_or_a_narrowed_session_must_cover_the_call() {
    let rig = Rig::new();
    let other = rig.grant(rig.terms()).await;
    rig.admin().bind_agent(&rig.agent_ids().agent_id, &other).await.unwrap();
    let request = || ToolRequest::release("10000123");
    let narrowed = rig.agent_builder().mandate_ids([&other]).build().unwrap();
    assert_eq!(
        standing(&narrowed.request_execution(&request()).await.unwrap().execution),
        UNCOVERED
    );
    assert_eq!(
        standing(
            &rig.agent.request_execution(&request().mandate_id(other)).await.unwrap().execution
        ),
        UNCOVERED
    );
    let hinted = rig
        .agent
        .request_execution(&request().mandate_id(rig.mandate_id()))
        .await
        .unwrap()
        .execution;
    assert_eq!(standing(&hinted), "AUTHORIZED_NOT_EXECUTED ALLOWED");
}

#[tokio::test]
async fn a_mandate_moves_through_its_statuses() {
    let rig = Rig::new();
    let admin = rig.admin();
    let id = rig.grant(rig.terms().valid_until(rig.now().unwrap() + HOUR)).await;
    assert_eq!(refusal(admin.approve_mandate(&id).await), "409 CONFLICT");
    assert_eq!(admin.suspend_mandate(&id).await.unwrap().status, Some(MandateStatus::Suspended));
    assert_eq!(admin.reactivate_mandate(&id).await.unwrap().status, Some(MandateStatus::Active));
    rig.advance(HOUR).unwrap();
    assert_eq!(admin.mandate(&id).await.unwrap().status, Some(MandateStatus::Expired));
    assert_eq!(admin.revoke_mandate(&id).await.unwrap().status, Some(MandateStatus::Revoked));
    assert_eq!(refusal(admin.revoke_mandate(&id).await), "409 CONFLICT");
    assert_eq!(
        refusal(admin.create_mandate(&scoped(rig.terms(), |it| it.resources = None)).await),
        "400 BAD_REQUEST"
    );
}

#[tokio::test]
async fn a_mandate_may_have_100_actions_and_resources_of_1000_bytes() {
    let rig = Rig::new();
    for (count, bytes, fits) in [(100, 1000, true), (101, 1, false), (1, 1001, false)] {
        let patterns = || Some(vec!["a".repeat(bytes); count]);
        for mandate in [
            scoped(rig.terms(), |scope| scope.actions = patterns()),
            scoped(rig.terms(), |scope| scope.resources = patterns()),
        ] {
            let body = json!(mandate);
            let created = rig.admin().raw(reqwest::Method::POST, "mandates", Some(&body)).await;
            assert_eq!(created.is_ok(), fits, "{count} of {bytes}");
        }
    }
}
