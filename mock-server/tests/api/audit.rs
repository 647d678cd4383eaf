//! Tests the mock's evidence: receipts, Proofs-of-Mandate, the audit trail, and the decisions on
//! questions about a mandate.

use mandaitor_sdk::digest;
use mandaitor_sdk::internal::{jws, release_resource};
use mandaitor_sdk::model::*;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn a_receipt_has_every_claim_and_its_proof_is_in_the_pack() {
    let rig = Rig::new();
    let approved = rig.approve(&rig.ask("10000124").await).await.unwrap();
    let done = rig.agent.get_execution(&approved.execution_id).await.unwrap();
    let claims = json!(rig.verifier().verify_execution(&done).await.unwrap().claims());
    let names =
        |value: &Value| value.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ");
    assert_eq!(
        names(&claims),
        "approval authorization contract execution_id iat iss jti request_digest result_digest \
         state sub target tenant_id timeline tool"
    );
    assert_eq!(names(&claims["target"]), "connector_id record system version_after version_before");
    assert_eq!(names(&claims["timeline"]), "completed_at decided_at dispatched_at");

    let pack = rig.api_key().evidence_pack(rig.mandate_id()).await.unwrap();
    let [proof, receipt] = &pack.proof_tokens.unwrap()[..] else { panic!("a proof and a receipt") };
    assert_eq!(Some(receipt), done.receipt.as_ref());
    assert_eq!(json!(digest::of_bytes(proof.as_bytes())), claims["authorization"]["pom_digest"]);
    assert_eq!(
        jws::unverified_claims::<Value>(proof).unwrap()["requested_resource"],
        "procurement:plant:1000/requisition:10000124"
    );
    assert_eq!(rig.verifier().verify(proof).await.unwrap_err().code(), "NOT_A_RECEIPT");
    assert!(!json!(done).to_string().contains(proof), "the agent never gets the proof");
    let events = pack.events.unwrap();
    assert!(events.iter().any(|event| claims["authorization"]["event_id"] == event.event_id));
    assert_eq!(rig.api_key().mandate_events(rig.mandate_id()).all().await.unwrap(), events);
}

#[tokio::test]
async fn the_chain_is_unbroken_across_pages() {
    let rig = Rig::new();
    rig.configure(|it| it.rate_limit_per_minute = None).unwrap();
    for _ in 0..205 {
        rig.ask("10000125").await;
    }
    let events = rig.api_key().events().all().await.unwrap();
    assert_eq!(events.len(), 210);
    assert_unbroken(&events);
    assert_eq!(rig.api_key().mandate_events(rig.mandate_id()).all().await.unwrap().len(), 207);
}

#[tokio::test]
async fn a_question_is_decided_on_what_the_asker_states_and_raises_nothing() {
    let rig = Rig::new();
    let did = &rig.agent_ids().did;
    rig.grant(rig.terms().require_mfa()).await;
    let mut pending = NewMandate::release("cognito:a", did, &["4000"]);
    pending.require_approval = Some(true);
    rig.grant(pending).await;
    for (plant, amount, code) in [
        ("1000", "10000", None),
        ("1000", "10001", Some("ESCALATION_REQUIRED")),
        ("2000", "1", Some("NO_MATCHING_MANDATE")),
        ("3000", "1", Some("MFA_REQUIRED")),
        ("4000", "1", Some("APPROVAL_REQUIRED")),
    ] {
        let mut own = Question::default();
        own.action = RELEASE_ACTION.into();
        own.resource = release_resource(plant, "1");
        own.context = Some(json!({ "amount": eur(amount) }));
        let mut about = own.clone();
        about.delegate_subject_id = Some(did.to_string());
        let with_proof = rig.api_key().verify_with_proof(&about).await.unwrap();
        let proof = with_proof.proof_of_mandate.clone().unwrap().compact.unwrap();
        let claims: Value = jws::unverified_claims(proof.trim_end_matches('~')).unwrap();
        assert_eq!(claims["decision"], json!(with_proof.decision));
        assert_eq!(claims["_sd_alg"], json!("sha-256"));
        for answer in [
            with_proof,
            rig.api_key().verify(&about).await.unwrap(),
            rig.agent.authorize(&own).await.unwrap(),
        ] {
            assert_eq!(answer.is_allowed(), code.is_none());
            assert_eq!(answer.constraints_remaining.is_some(), code == Some("ESCALATION_REQUIRED"));
            assert_eq!(answer.reason_codes.unwrap(), Vec::from_iter(code));
        }
    }
    assert!(
        rig.approver().pending_consents().await.unwrap().items.is_empty()
            && rig.writes().unwrap().is_empty()
    );
}

#[tokio::test]
async fn an_unknown_constraint_denies_only_an_execution_and_an_unreadable_limit_denies_all() {
    let tutorial = json!({ "time": { "duration": "P30D" }, "rate_limits": { "per_hour": 10 } });
    let unreadable = json!({ "transaction_limits": { "max_amount": 5 } });
    for (constraints, is_allowed) in [(tutorial, true), (unreadable, false)] {
        let rig = Rig::new();
        rig.third_plant(eur("1"));
        let mut terms = rig.terms();
        terms.constraints = Some(constraints);
        rig.grant(terms).await;
        let mut question = Question::default();
        question.action = RELEASE_ACTION.into();
        question.resource = release_resource("3000", "3");
        assert_eq!(rig.agent.authorize(&question).await.unwrap().is_allowed(), is_allowed);
        assert_eq!(rig.outcome("3").await, "DENIED UNSUPPORTED_CONSTRAINT");
    }
}

#[tokio::test]
async fn a_context_that_is_no_object_is_refused() {
    let rig = Rig::new();
    let mut question = Question::default();
    question.action = RELEASE_ACTION.into();
    question.resource = release_resource("1000", "1");
    question.context = Some(json!({ "amount": eur("999999") }).to_string().into());
    let error = rig.agent.authorize(&question).await.unwrap_err();
    assert_eq!(error.api().unwrap().status, 400);
}

#[tokio::test]
async fn events_are_filtered_by_type_and_a_revocation_keeps_its_reason() {
    let rig = Rig::new();
    rig.admin().revoke_mandate_with_reason(rig.mandate_id(), "Project ended").await.unwrap();
    let events = rig.api_key().events_of_type("MANDATE_REVOKED").all().await.unwrap();
    let reasons = Vec::from_iter(events.into_iter().map(|it| it.payload.unwrap()["reason"].take()));
    assert_eq!(reasons, ["Project ended"]);
}
