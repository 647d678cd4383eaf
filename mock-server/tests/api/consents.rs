//! Tests consent requests in the mock: deciding them, their policies, and the emails to approvers.

use mandaitor_mock_server::NewPerson;
use mandaitor_sdk::model::*;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

async fn raise(rig: &Rig, mandate_id: &str, changes: Value) -> Consent {
    let mut body = json!({
        "mandate_id": mandate_id, "agent_id": "agt_pay", "tool_call": { "tool_name": "payments.send", "arguments": { "to": "ACME" } },
        "amount": 450, "currency": "EUR", "urgency": "HIGH", "drift_score": 0.3,
    });
    changes.as_object().unwrap().iter().for_each(|(key, value)| body[key] = value.clone());
    rig.api_key().raise_consent(&NewConsent::deserialize(body).unwrap()).await.unwrap()
}

async fn policy(rig: &Rig, action: &str, mut rules: Value) -> String {
    (rules["name"], rules["action"]) = (json!(format!("{action} policy")), json!(action));
    rig.admin()
        .create_consent_policy(&PolicyRules::deserialize(rules).unwrap())
        .await
        .unwrap()
        .policy_id
}

async fn notification(rig: &Rig, consent: &Consent) -> Option<String> {
    let notification = rig.admin().consent(&consent.consent_id).await.unwrap().notification?;
    notification.reason.or(notification.status)
}

#[tokio::test]
async fn a_request_is_resolved_once_by_its_approver_or_expires() {
    let rig = Rig::new();
    let first = raise(&rig, rig.mandate_id(), json!({})).await;
    let second = raise(&rig, rig.mandate_id(), json!({ "ttl_seconds": 7200 })).await;
    let third = raise(&rig, rig.mandate_id(), json!({})).await;
    let approver = rig.approver();
    let ids =
        |list: Limited<Consent>| list.items.into_iter().map(|it| it.consent_id).collect::<Vec<_>>();
    assert_eq!(
        ids(approver.pending_consents().await.unwrap()),
        [&third, &second, &first].map(|it| it.consent_id.clone())
    );
    assert!(rig.admin().pending_consents().await.unwrap().items.is_empty());

    assert_eq!(
        refusal(
            rig.admin().resolve_consent(&third.consent_id, ConsentChoice::Approved, None).await
        ),
        "403 FORBIDDEN"
    );
    let resolved = approver
        .resolve_consent(&third.consent_id, ConsentChoice::Approved, Some("Fine"))
        .await
        .unwrap();
    assert_eq!(resolved.decided_by.as_ref(), Some(&rig.fixture().approver.subject_id));
    assert_eq!(resolved.comment.as_deref(), Some("Fine"));
    rig.advance(HOUR).unwrap();
    for over in [&third, &first] {
        assert_eq!(
            refusal(
                approver.resolve_consent(&over.consent_id, ConsentChoice::Rejected, None).await
            ),
            "409 CONFLICT"
        );
    }
    assert_eq!(ids(approver.pending_consents().await.unwrap()), [second.consent_id]);
    assert_eq!(
        ids(approver
            .consent_history(rig.mandate_id(), Some(ConsentStatus::Expired))
            .await
            .unwrap()),
        [first.consent_id]
    );
}

#[tokio::test]
async fn every_filter_and_operator_of_a_policy_holds_or_not() {
    let rig = Rig::new();
    let when = |field: &str, operator: &str, value: Value| json!({ "conditions": [{ "field": field, "operator": operator, "value": value }] });
    for (holding, failing) in [
        (json!({ "trusted_agent_ids": ["agt_pay"] }), json!({ "trusted_agent_ids": [] })),
        (
            json!({ "trusted_tool_patterns": ["x", "pay*.s?nd"] }),
            json!({ "trusted_tool_patterns": ["payments.?"] }),
        ),
        (json!({ "max_drift_score": 0.3 }), json!({ "max_drift_score": 0.29 })),
        (
            json!({ "max_auto_amount": 450, "max_auto_currency": "EUR" }),
            json!({ "max_auto_amount": 449.99 }),
        ),
        (json!({ "enabled": true }), json!({ "max_auto_amount": 500, "max_auto_currency": "USD" })),
        (when("amount", "eq", json!(450.0)), json!({ "enabled": false })),
        (when("agent_id", "neq", json!("x")), when("agent_id", "neq", json!("agt_pay"))),
        (when("amount", "lte", json!(450)), when("amount", "lt", json!(450))),
        (when("drift_score", "gte", json!(0.3)), when("drift_score", "gt", json!(0.3))),
        (when("urgency", "gt", json!("MEDIUM")), when("urgency", "eq", json!("LOW"))),
        (when("urgency", "lt", json!("CRITICAL")), when("urgency", "in", json!(["LOW"]))),
        (
            when("tool_name", "matches", json!("payments.*")),
            when("tool_name", "matches", json!("payments")),
        ),
        (when("urgency", "in", json!(["LOW", "HIGH"])), when("tool_name", "eq", json!("other"))),
    ] {
        for (rules, status) in
            [(holding, ConsentStatus::AutoApproved), (failing, ConsentStatus::Pending)]
        {
            let id = policy(&rig, "AUTO_APPROVE", rules.clone()).await;
            assert_eq!(
                raise(&rig, rig.mandate_id(), json!({})).await.status,
                Some(status),
                "{rules}"
            );
            rig.admin().delete_consent_policy(&id).await.unwrap();
        }
    }
    policy(&rig, "AUTO_APPROVE", json!({ "max_auto_amount": 500 })).await;
    assert_eq!(
        raise(&rig, rig.mandate_id(), json!({ "amount": null })).await.status,
        Some(ConsentStatus::Pending)
    );
}

#[tokio::test]
async fn the_first_policy_by_priority_applies_and_never_to_an_execution() {
    let rig = Rig::new();
    let approving = policy(&rig, "AUTO_APPROVE", json!({})).await;
    assert_eq!(rig.outcome("10000124").await, "AWAITING_APPROVAL APPROVAL_REQUIRED");
    policy(&rig, "AUTO_REJECT", json!({ "priority": 50 })).await;
    let rejected = raise(&rig, rig.mandate_id(), json!({})).await;
    assert_eq!(rejected.status, Some(ConsentStatus::Rejected));
    assert_eq!(rejected.decided_by.as_deref(), Some("system:policy-engine"));
    assert!(rejected.comment.as_ref().unwrap().contains("AUTO_REJECT policy"));
    assert_eq!(notification(&rig, &rejected).await.unwrap(), "DECIDED_BY_POLICY");

    let mut changes = PolicyRules::default();
    changes.priority = Some(1);
    changes.action = Some(PolicyAction::RequireApproval);
    let updated = rig.admin().update_consent_policy(&approving, &changes).await.unwrap();
    assert_eq!(updated.rules.name.as_deref(), Some("AUTO_APPROVE policy"));
    assert_eq!(updated.rules.enabled, Some(true));
    assert_eq!(
        rig.admin().consent_policies().await.unwrap().items[0],
        rig.admin().consent_policy(&approving).await.unwrap()
    );
    assert_eq!(raise(&rig, rig.mandate_id(), json!({})).await.status, Some(ConsentStatus::Pending));
    let condition = json!({ "field": "amount", "operator": "neq", "value": "500" });
    let mut mistyped = updated.rules;
    mistyped.conditions = Vec::deserialize(json!([condition])).ok();
    for rules in [changes, mistyped] {
        assert_eq!(refusal(rig.admin().create_consent_policy(&rules).await), "400 BAD_REQUEST");
    }
}

#[tokio::test]
async fn the_email_tells_nothing_of_the_request() {
    let rig = Rig::new();
    let asked = rig
        .agent
        .request_execution(&ToolRequest::release("10000124").purpose("Click here"))
        .await
        .unwrap()
        .execution;
    let [mail] = &rig.mail().unwrap()[..] else { panic!("one email") };
    let approval = asked.approval.unwrap();
    let whole = format!("{} {}", mail.subject, mail.text);
    assert!(
        [&approval.consent_id, approval.expires_at.as_str(), &mail.link]
            .iter()
            .all(|needed| whole.contains(needed))
    );
    assert!(
        ["38500", "EUR", "10000124", "Click here", &approval.digest]
            .iter()
            .all(|ruled_out| !whole.contains(ruled_out))
    );
    assert!(
        !json!(rig.admin().consent(&approval.consent_id).await.unwrap())
            .to_string()
            .contains(&mail.to)
    );
}

#[tokio::test]
async fn the_address_is_the_verified_one_then_the_roles_then_none() {
    let rig = Rig::new();
    let address = |text: &str| Some(text.to_owned());
    let person = |verified, role_email| NewPerson {
        email: address("own@example.com"),
        email_verified: Some(verified),
        role_email,
        ..Default::default()
    };
    let stranger = rig.server.new_tenant().unwrap().fixture().approver.clone();
    for (approver, to) in [
        (
            rig.add_person(person(true, address("role@example.com"))).unwrap(),
            address("own@example.com"),
        ),
        (
            rig.add_person(person(false, address("role@example.com"))).unwrap(),
            address("role@example.com"),
        ),
        (rig.add_person(person(false, None)).unwrap(), None),
        (stranger.clone(), None),
    ] {
        let mut terms = rig.terms();
        terms.principal = Subject::person(&approver.subject_id);
        let mandate = rig.grant(terms).await;
        let consent = raise(&rig, &mandate, json!({})).await;
        assert_eq!(
            notification(&rig, &consent).await.unwrap(),
            if to.is_some() { "SENT" } else { "NO_ADDRESS" }
        );
        assert_eq!(
            rig.mail()
                .unwrap()
                .into_iter()
                .find(|mail| mail.text.contains(&consent.consent_id))
                .map(|mail| mail.to),
            to
        );
    }
    assert!(rig.person(&stranger).pending_consents().await.unwrap().items.is_empty());
}

#[tokio::test]
async fn twenty_emails_an_hour_go_out_and_none_for_what_is_decided_first() {
    let rig = Rig::new();
    let notified =
        async || notification(&rig, &raise(&rig, rig.mandate_id(), json!({})).await).await;
    for _ in 0..20 {
        assert_eq!(notified().await.unwrap(), "SENT");
    }
    assert_eq!(notified().await.unwrap(), "RATE_LIMITED");
    rig.advance(HOUR).unwrap();
    assert_eq!(notified().await.unwrap(), "SENT");

    rig.configure(|it| it.mail_delay_ms = 600_000).unwrap();
    let quick = raise(&rig, rig.mandate_id(), json!({})).await;
    rig.approver().resolve_consent(&quick.consent_id, ConsentChoice::Rejected, None).await.unwrap();
    rig.advance(HOUR).unwrap();
    assert_eq!(notification(&rig, &quick).await, None);
    assert_eq!(rig.mail().unwrap().len(), 21);
}

#[tokio::test]
async fn a_request_ends_with_its_mandate() {
    let rig = Rig::new();
    let raised = raise(&rig, rig.mandate_id(), json!({})).await;
    rig.admin().kill_switch("Drill").await.unwrap();
    let approved =
        rig.approver().resolve_consent(&raised.consent_id, ConsentChoice::Approved, None).await;
    assert_eq!(refusal(approved), "409 CONFLICT");
}
