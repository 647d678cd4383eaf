//! Tests receipt verification: finding the issuer's key, canonical JSON, tampering and policies.

use std::time::Duration;

use futures_util::FutureExt;
use mandaitor_sdk::receipt::Evidence;
use mandaitor_sdk::*;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::support::*;

fn verdict(
    verifier: &ReceiptVerifier,
    execution: impl ToString,
) -> Result<VerifiedReceipt, &'static str> {
    let evidence = Evidence::Execution(execution.to_string().into());
    verifier
        .verify_evidence(&evidence)
        .now_or_never()
        .expect("a pinned verifier never waits")
        .map_err(|error| error.code())
}

#[tokio::test]
async fn nothing_is_fetched_for_a_wrong_header_or_an_untrusted_issuer() {
    let stub = Stub::start().await;
    let issuer = &stub.issuer;
    let verifier = stub.verifier();
    let with_header = |pointer, value: Value| {
        issuer.sign_text(
            &with(issuer.header(), pointer, value).to_string(),
            &issuer.claims().to_string(),
        )
    };
    let stranger = Issuer::new(&format!("{}:other", issuer.did), 0);
    for (token, code) in [
        (with_header("/typ", json!("dc+sd-jwt")), "NOT_A_RECEIPT"),
        (with_header("/alg", json!("none")), "NOT_A_RECEIPT"),
        (with_header("/alg", json!("RS256")), "NOT_A_RECEIPT"),
        (with_header("/kid", json!(format!("{}#pom-key-1", issuer.did))), "NOT_A_RECEIPT"),
        (with_header("/crit", json!(["b64"])), "MALFORMED"),
        (
            issuer.sign(&with(issuer.claims(), "/contract", "mandaitor.execution-receipt/v2")),
            "NOT_A_RECEIPT",
        ),
        (issuer.sign(&with(issuer.claims(), "/state", "DENIED")), "MALFORMED"),
        (stranger.sign(&stranger.claims()), "UNTRUSTED_ISSUER"),
        ("a".repeat(70_000), "TOO_LARGE"),
    ] {
        assert_eq!(verifier.verify(&token).await.unwrap_err().code(), code);
    }
    assert!(stub.server.received_requests().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_changed_key_costs_one_fetch_and_the_cache_expires() {
    let stub = Stub::bare().await;
    let old = &stub.issuer;
    let new = Issuer::new(&stub.issuer.did, 1);
    stub.on(
        "GET",
        "/did.json",
        in_turn([
            answer(200, old.document()),
            answer(200, new.document()),
            answer(200, new.document()),
            answer(200, new.document()),
            answer(404, json!({})),
        ]),
    )
    .await;
    let verifier = stub.verifier();
    let by_old = old.sign(&old.claims());
    let by_new = new.sign(&new.claims());
    for (seconds_later, token, code, fetches) in [
        (0, &by_old, None, 1),
        (0, &by_old, None, 1),
        (0, &by_new, None, 2),
        (0, &by_old, Some("BAD_SIGNATURE"), 2),
        (25, &by_old, Some("BAD_SIGNATURE"), 2),
        (6, &by_old, Some("BAD_SIGNATURE"), 3),
        (290, &by_new, None, 3),
        (11, &by_new, None, 4),
        (0, &by_old, Some("ISSUER_UNAVAILABLE"), 5),
        (0, &by_old, Some("ISSUER_UNAVAILABLE"), 5),
        (0, &by_new, None, 5),
    ] {
        stub.clock.sleep(Duration::from_secs(seconds_later)).await;
        assert_eq!(verifier.verify(token).await.err().map(|error| error.code()), code);
        assert_eq!(stub.received("/did.json").await.len(), fetches);
    }
}

#[tokio::test]
async fn a_document_of_another_issuer_or_past_the_limit_checks_nothing() {
    let padded = |issuer: &Issuer| with(issuer.document(), "/padding", " ".repeat(1 << 20));
    for document in [|_: &Issuer| Issuer::new(ISSUER, 0).document(), padded] {
        let stub = Stub::bare().await;
        stub.on("GET", "/did.json", answer(200, document(&stub.issuer))).await;
        assert!(
            stub.verifier()
                .verify(&stub.issuer.sign(&stub.issuer.claims()))
                .await
                .unwrap_err()
                .is_unchecked()
        );
    }
}

#[test]
fn the_key_must_be_an_assertion_method_in_any_of_its_forms() {
    let issuer = Issuer::new(ISSUER, 0);
    let relative = issuer.method("#receipt-key-1");
    let foreign = json!({ "id": "#other", "publicKeyMultibase": "z6Mk" });
    for (methods, assertions, expected) in [
        (json!([foreign, relative]), json!(["#other", format!("{ISSUER}#receipt-key-1")]), None),
        (json!(null), json!([foreign, relative]), None),
        (json!([relative]), json!([]), Some("KEY_NOT_LISTED")),
        (
            json!([issuer.method("did:web:other#receipt-key-1")]),
            json!(["did:web:other#receipt-key-1"]),
            Some("KEY_NOT_LISTED"),
        ),
    ] {
        let verifier = pinned(&[
            json!({ "id": ISSUER, "verificationMethod": methods, "assertionMethod": assertions }),
        ]);
        assert_eq!(verdict(&verifier, issuer.succeeded()).err(), expected);
    }
}

#[test]
fn pinning_both_documents_verifies_receipts_from_before_a_key_change() {
    let issuers = [0, 1].map(|key| Issuer::new(ISSUER, key));
    let both = pinned(&issuers.each_ref().map(Issuer::document));
    assert!(issuers.iter().all(|issuer| verdict(&both, issuer.succeeded()).is_ok()));
    assert_eq!(verdict(&issuers[1].verifier(), issuers[0].succeeded()), Err("BAD_SIGNATURE"));
}

#[test]
fn keys_are_sorted_by_utf_16() {
    let result: model::StrictValue =
        serde_json::from_str(r#"{"\uFB33":2,"\uD83D\uDE00":1}"#).unwrap();
    assert_eq!(digest::of_json(&result), "sha-256:KqP1CG4yu5DOOcUIpvQP1y55JoTxMNDzuJbqGRNo8eM");
}

#[test]
fn a_result_is_any_json_value_and_numbers_count_by_their_value() {
    let issuer = Issuer::new(ISSUER, 0);
    let claims = with(issuer.claims(), "/result_digest", digest::of_bytes(b"[56,1e+21,0.1]"));
    let sent =
        with(with(execution("SUCCEEDED"), "/receipt", issuer.sign(&claims)), "/tool/version", 1.0);
    let sent = with(sent, "/result", "RESULT")
        .to_string()
        .replace(r#""RESULT""#, "[5.60e1, 1000000000000000000000, 0.10]");
    assert!(verdict(&issuer.verifier(), sent).is_ok());
}

#[test]
fn a_repeated_key_is_invalid_wherever_it_stands() {
    let issuer = Issuer::new(ISSUER, 0);
    let header = issuer.header().to_string();
    let claims = issuer.claims().to_string();
    let carrying = |header: &str, claims: &str| {
        with(execution("SUCCEEDED"), "/receipt", issuer.sign_text(header, claims)).to_string()
    };
    for execution in [
        carrying(&header.replacen('{', r#"{"alg":"PS256","#, 1), &claims),
        carrying(&header.replacen('{', r#"{"x":1,"x":1,"#, 1), &claims),
        carrying(&header, &claims.replacen('{', r#"{"state":"SUCCEEDED","#, 1)),
        carrying(&header, &claims.replacen('{', r#"{"new":{"x":1,"\u0078":1},"#, 1)),
        carrying(&header, &claims.replace(r#""target":{"#, r#""target":{"record":"1","#)),
        issuer
            .succeeded()
            .to_string()
            .replace(r#""result":{"#, r#""result":{"release_state":"RELEASED","#),
        issuer.succeeded().to_string().replacen('{', r#"{"state":"FAILED","#, 1),
    ] {
        assert_eq!(verdict(&issuer.verifier(), &execution), Err("MALFORMED"), "{execution}");
    }
}

#[test]
fn the_types_in_target_and_timeline_never_fail_a_receipt() {
    let issuer = Issuer::new(ISSUER, 0);
    let claims = with(
        with(issuer.claims(), "/target", json!({ "record": { "id": 7 }, "version_after": [1] })),
        "/timeline",
        5,
    );
    let receipt =
        verdict(&issuer.verifier(), with(execution("SUCCEEDED"), "/receipt", issuer.sign(&claims)))
            .unwrap();
    assert_eq!(receipt.claims().record().as_deref(), Some("7"));
}

#[test]
fn no_change_to_the_token_or_to_a_bound_field_verifies() {
    const BOUND: [&str; 17] = [
        "/execution_id",
        "/state",
        "/request_digest",
        "/tool/id",
        "/tool/version",
        "/approval",
        "/approval/consent_id",
        "/approval/digest",
        "/result",
        "/result/release_state",
        "/result/purchase_requisition",
        "/result/added",
        "/receipt",
        "/tenant_id",
        "/agent/did",
        "/record/id",
        "/arguments/purchase_requisition",
    ];
    let issuer = Issuer::new(ISSUER, 0);
    let verifier = issuer.verifier();
    let sound = issuer.succeeded();
    assert!(verdict(&verifier, &sound).is_ok());
    let token = sound["receipt"].as_str().unwrap().to_owned();
    let mut runner = TestRunner::new(Config {
        cases: 1500,
        rng_seed: RngSeed::Fixed(8785),
        failure_persistence: None,
        ..Config::default()
    });

    // Half of the edits fall at the end, where base64 has spare bits.
    let place = prop_oneof![0..token.len(), token.len() - 2..token.len()];
    let edited = (place, 0..3_usize, "[ -~]{0,2}").prop_map(|(at, cut, new)| {
        format!("{}{new}{}", &token[..at], &token[(at + cut).min(token.len())..])
    });
    let token_edit = edited.prop_map(|token| ("/receipt", json!(token)));
    let text = prop_oneof!["\\PC{0,12}", "SUCCEEDED |FAILED|succeeded|exe_2|sha-256:R"]
        .prop_map(Value::from);
    let of_any_type = (
        prop::sample::select(&BOUND[..13]),
        prop_oneof![any::<u32>().prop_map(Value::from), Just(json!(null)), Just(json!({}))],
    );
    let changes = prop_oneof![token_edit, (prop::sample::select(&BOUND[..]), text), of_any_type];
    let run = runner.run(&changes, |(pointer, value)| {
        let changed = with(sound.clone(), pointer, value);
        prop_assume!(changed != sound);
        prop_assert!(verdict(&verifier, &changed).is_err());
        Ok(())
    });
    run.unwrap();
}

#[test]
fn a_policy_holds_each_signed_claim() {
    let issuer = Issuer::new(ISSUER, 0);
    let receipt = verdict(&issuer.verifier(), issuer.succeeded()).unwrap();
    let text = |text: &str| Some(text.to_owned());
    let mut met = ReceiptPolicy::for_tenant("tnt_1");
    met.agent = text(AGENT);
    met.tool = text(model::RELEASE_TOOL);
    met.mandate_id = text("mdt_1");
    met.connector_id = text("con_1");
    met.record = text("010000123");
    met.approver = text("cognito:lead");
    met.require_approval = true;
    met.since = receipt.claims().issued_at();
    assert_eq!(met.check(&receipt), Ok(()));

    let broken = |change: &dyn Fn(&mut ReceiptPolicy)| {
        let mut policy = met.clone();
        change(&mut policy);
        policy.check(&receipt).unwrap_err().code()
    };
    assert_eq!(broken(&|it| it.tenant_id = text("x")), "WRONG_TENANT");
    assert_eq!(broken(&|it| it.state = Some(ExecutionState::Failed)), "WRONG_STATE");
    assert_eq!(broken(&|it| it.agent = text("x")), "WRONG_AGENT");
    assert_eq!(broken(&|it| it.tool = text("x")), "WRONG_TOOL");
    assert_eq!(broken(&|it| it.mandate_id = text("x")), "WRONG_MANDATE");
    assert_eq!(broken(&|it| it.connector_id = text("x")), "WRONG_CONNECTOR");
    assert_eq!(broken(&|it| it.record = text("1000012")), "WRONG_RECORD");
    assert_eq!(broken(&|it| it.approver = text("x")), "WRONG_APPROVER");
    assert_eq!(broken(&|it| it.since = Some(jiff::Timestamp::MAX)), "TOO_OLD");
}

/// The tenant's view of an approved release from a mock.
async fn tenant_view(number: &str) -> (ReceiptVerifier, Value) {
    let (_server, mock) = skipping_mock();
    mock.edit_requisition(number, model::Money::new("EUR", "20000").unwrap()).unwrap();
    let waiting = mock.agent().execute(&release(number)).await.unwrap().execution().clone();
    let decision = ApprovalDecision::approve(waiting.approval.unwrap().digest);
    mock.approver().decide(&waiting.execution_id, &decision).await.unwrap();
    let _ended = mock.agent().resume(&waiting.execution_id).await.unwrap();
    let view = mock.admin().execution(&waiting.execution_id).await.unwrap();
    (pinned(std::slice::from_ref(&mock.fixture().did_document)), json!(view))
}

#[tokio::test]
async fn each_field_of_the_tenants_view_that_is_signed_too_is_compared_in_any_type() {
    for number in [RELEASED_AT_ONCE, FAILS] {
        let (verifier, sound) = tenant_view(number).await;
        let as_a_number = with(sound.clone(), "/record/id", number.parse::<u64>().unwrap());
        assert!(verdict(&verifier, as_a_number).is_ok());
        let mut passed = Vec::new();
        for pointer in [
            "/agent/did",
            "/approval/approved_at",
            "/approver/decided_at",
            "/approver/decided_by",
            "/approver/subject_id",
            "/arguments/purchase_requisition",
            "/dispatch/connector_id",
            "/dispatch/dispatched_at",
            "/dispatch/event_id",
            "/dispatch/mandate_id",
            "/dispatch/record_version",
            "/record",
            "/record/id",
            "/record/system",
        ] {
            for value in [json!("2020-01-01T00:00:00Z"), json!(10000125), json!(true), json!([1])] {
                let changed = with(sound.clone(), pointer, value.clone());
                let as_json = verdict(&verifier, &changed);
                if let Ok(typed) = serde_json::from_value(changed) {
                    let typed = verifier.verify_tenant_execution(&typed).await;
                    assert_eq!(typed.map_err(|error| error.code()), as_json, "{pointer}");
                }
                if !matches!(as_json, Err("CONTRADICTED" | "MALFORMED")) {
                    passed.push(format!("{pointer} = {value}"));
                }
            }
        }
        assert!(passed.is_empty(), "{passed:#?}");
    }
}

#[test]
fn a_number_that_canonical_json_cannot_tell_from_the_signed_one_is_not_verified() {
    let issuer = Issuer::new(ISSUER, 0);
    for (signed, other) in [
        ("1234567890123456800", "1234567890123456700"),
        ("-9007199254740992", "-9007199254740993"),
        ("9007199254740992", "9007199254740993.0"),
        ("9007199254740992", "9.007199254740993e15"),
        ("1e+21", "1000000000000000000001"),
        ("0.1", "0.10000000000000000001"),
        ("0", "1e-999"),
    ] {
        assert_eq!(verdict_on_number(&issuer, signed, signed), Ok(()), "{signed}");
        assert_eq!(verdict_on_number(&issuer, signed, other), Err("RESULT_MISMATCH"), "{other}");
    }
}

#[test]
fn a_double_may_be_written_with_17_digits() {
    let issuer = Issuer::new(ISSUER, 0);
    for (signed, written) in [
        ("0.1", "0.10000000000000001"),
        ("222222222.2222222", "222222222.22222221"),
        ("-1e+23", "-9.9999999999999992e+22"),
    ] {
        assert_eq!(verdict_on_number(&issuer, signed, written), Ok(()), "{written}");
    }
}

/// The verdict on a result that holds the number `written`, if the receipt signs `signed`.
fn verdict_on_number(issuer: &Issuer, signed: &str, written: &str) -> Result<(), &'static str> {
    let result = |number| format!(r#"{{"n":{number},"s":"\"1.00000000000000000001"}}"#);
    let digest = digest::of_bytes(result(signed).as_bytes());
    let receipt = issuer.sign(&with(issuer.claims(), "/result_digest", digest));
    let sent = with(with(execution("SUCCEEDED"), "/receipt", receipt), "/result", "RESULT");
    verdict(&issuer.verifier(), sent.to_string().replace(r#""RESULT""#, &result(written))).map(drop)
}

#[test]
fn a_pinned_document_may_have_1_mib() {
    let document = Issuer::new(ISSUER, 0).document().to_string();
    let padded = |bytes: usize| document.clone() + &" ".repeat(bytes - document.len());
    assert!(receipt::DidDocument::parse(&padded(1 << 20)).is_ok());
    assert!(receipt::DidDocument::parse(&padded((1 << 20) + 1)).is_err());
}
