//! Tests the verification of evidence packs, including packs with changed or missing events and
//! tokens, and the Proof-of-Mandate that each receipt cites.

use futures_util::FutureExt;
use mandaitor_sdk::internal::jws;
use mandaitor_sdk::model::{NewResolution, RELEASE_ACTION, ResolvedAs};
use mandaitor_sdk::receipt::InputReader;

use super::*;

fn verdicts(verifier: &ReceiptVerifier, input: &Value) -> String {
    verdicts_on_text(verifier, &input.to_string())
}

fn verdicts_on_text(verifier: &ReceiptVerifier, text: &str) -> String {
    let verdicts = InputReader::new(text.as_bytes()).map(|input| {
        let verdict = verifier.verify_evidence(&input.unwrap().evidence).now_or_never().unwrap();
        verdict.map_or_else(|error| error.code(), |_| "ok")
    });
    Vec::from_iter(verdicts).join(" ")
}

async fn pack_of(mock: &MockTenant) -> (ReceiptVerifier, Value) {
    let pack = mock.api_key().evidence_pack(mock.fixture().mandate_id.as_ref().unwrap()).await;
    (pinned(std::slice::from_ref(&mock.fixture().did_document)), json!(pack.unwrap()))
}

/// Its tokens are a proof and a receipt, twice. The second release was approved.
async fn two_releases() -> (ReceiptVerifier, Value) {
    let (_server, mock) = skipping_mock();
    request(&mock, RELEASED_AT_ONCE).await;
    approve(&mock, &request(&mock, NEEDS_APPROVAL).await).await;
    pack_of(&mock).await
}

#[tokio::test]
async fn a_token_that_is_deleted_or_copied_over_leaves_a_gap() {
    let (verifier, pack) = two_releases().await;
    for (kept, expected) in [
        (&[0, 1, 2, 3][..], "ok ok"),
        (&[0, 1, 2], "ok RECEIPT_MISSING"),
        (&[0, 1, 2, 1], "ok ok RECEIPT_MISSING"),
        (&[0, 1, 3], "ok PROOF_MISSING"),
        (&[0, 1], "ok PROOF_MISSING"),
    ] {
        let tokens = Vec::from_iter(kept.iter().map(|&index| pack["proof_tokens"][index].clone()));
        assert_eq!(verdicts(&verifier, &with(pack.clone(), "/proof_tokens", tokens)), expected);
    }
}

#[tokio::test]
async fn a_changed_event_or_mandate_is_invalid() {
    let (verifier, pack) = two_releases().await;
    let place = |event_type: &str| {
        pack["events"]
            .as_array()
            .unwrap()
            .iter()
            .position(|it| it["event_type"] == event_type)
            .unwrap()
    };
    for (pointer, expected) in [
        (
            format!("/events/{}/payload/facts/amount/value", place("EXECUTION_DISPATCHED")),
            "ok ok HASH_MISMATCH",
        ),
        (
            format!("/events/{}/actor/subject_id", place("CONSENT_APPROVED")),
            "ok CONTRADICTED HASH_MISMATCH",
        ),
        ("/mandate/tenant_id".to_owned(), "ok ok WRONG_TENANT"),
        ("/mandate/mandate_id".to_owned(), "CONTRADICTED CONTRADICTED"),
        ("/mandate/constraints/transaction_limits/max_amount/value".to_owned(), "ok ABOVE_LIMIT"),
    ] {
        let mut changed = pack.clone();
        *changed.pointer_mut(&pointer).unwrap() = "5000".into();
        assert_eq!(verdicts(&verifier, &changed), expected, "{pointer}");
    }
}

#[tokio::test]
async fn another_token_in_the_place_of_a_receipt_leaves_a_gap() {
    let (verifier, pack) = two_releases().await;
    for (token, expected) in [(0, "ok NOT_A_RECEIPT"), (3, "ok CONTRADICTED")] {
        let mut forged = pack.clone();
        let receipt = forged["proof_tokens"].as_array_mut().unwrap().remove(1);
        for event in forged["events"].as_array_mut().unwrap() {
            if event["payload"]["proof_token"] == receipt {
                event["payload"]["proof_token"] = pack["proof_tokens"][token].clone();
                recompute_hash(event);
            }
        }
        assert_eq!(verdicts(&verifier, &forged), expected);
    }
}

fn remove_events(pack: &mut Value, is_removed: impl Fn(&str) -> bool) {
    let events = pack["events"].as_array_mut().unwrap();
    events.retain(|event| !is_removed(event["event_type"].as_str().unwrap()));
}

#[tokio::test]
async fn an_approval_that_a_receipt_signs_must_be_among_the_events() {
    let (verifier, mut pack) = two_releases().await;
    remove_events(&mut pack, |event_type| event_type.starts_with("CONSENT_"));
    assert_eq!(verdicts(&verifier, &pack), "ok NOT_APPROVED");
    remove_events(&mut pack, |event_type| event_type == "EXECUTION_DECIDED");
    assert_eq!(verdicts(&verifier, &pack), "ok NOT_ON_TRAIL");
}

#[tokio::test]
async fn a_dispatch_whose_outcome_was_deleted_with_its_receipt_is_overdue() {
    let (_server, mock) = sound_history().await;
    let (verifier, mut pack) = pack_of(&mock).await;
    remove_events(&mut pack, |event_type| event_type == "EXECUTION_SUCCEEDED");
    let tokens = pack["proof_tokens"].as_array_mut().unwrap();
    tokens.remove(3);
    tokens.remove(1);
    assert_eq!(verdicts(&verifier, &pack), "ok NO_OUTCOME NO_OUTCOME NO_RECEIPT");
}

#[tokio::test]
async fn a_pack_of_an_unknown_shape_is_unchecked() {
    let (verifier, pack) = two_releases().await;
    for (pointer, value, expected) in [
        ("/events", json!(null), "ok ok UNRECOGNIZED"),
        ("/events", json!({ "items": [] }), "ok ok UNRECOGNIZED"),
        ("/mandate", json!("mdt_1"), "ok ok UNRECOGNIZED"),
        ("/proof_tokens", json!([{ "compact": "x" }]), "UNRECOGNIZED"),
        ("/proof_tokens", json!({}), "UNRECOGNIZED"),
        ("/mandate/metadata", json!(vec![json!({}); 400_000]), "ok ok TOO_LARGE UNRECOGNIZED"),
    ] {
        assert_eq!(verdicts(&verifier, &with(pack.clone(), pointer, value)), expected, "{pointer}");
    }
}

#[tokio::test]
async fn writes_without_a_receipt_get_the_verdicts_of_the_tenants_list() {
    let (_server, mock) = skipping_mock();
    let mut listed = Vec::new();
    for (number, behavior, declared) in [
        ("1", Behavior::Inconclusive, None),
        ("2", Behavior::Inconclusive, Some(ResolvedAs::Succeeded)),
        ("3", Behavior::Inconclusive, Some(ResolvedAs::Failed)),
        ("4", Behavior::Unreachable, None),
    ] {
        mock.edit_requisition(number, behavior).unwrap();
        let id = request(&mock, number).await.execution_id;
        if let Some(outcome) = declared {
            mock.admin()
                .resolve_execution(&id, &NewResolution::new(outcome, "Looked"))
                .await
                .unwrap();
        }
        listed.push(mock.admin().execution(&id).await.unwrap());
    }
    let (verifier, pack) = pack_of(&mock).await;
    assert_eq!(verdicts(&verifier, &pack), "NO_RECEIPT RECEIPT_MISSING NO_RECEIPT NO_RECEIPT");
    assert_eq!(verdicts(&verifier, &pack), verdicts(&verifier, &json!(listed)));
}

/// The verdicts on a pack with no events, in which each execution's receipt cites this proof.
fn verdicts_with_proof(proof: &str, execution_ids: &[&str]) -> String {
    let [issuer, prover] = [0, 1].map(|key| Issuer::new(ISSUER, key));
    let mut document = issuer.document();
    document["assertionMethod"].as_array_mut().unwrap().push(prover.method("#pom-key-1"));
    let claims =
        with(issuer.claims(), "/authorization/pom_digest", digest::of_bytes(proof.as_bytes()));
    let claims = with(claims, "/timeline/dispatched_at", "2027-01-15T08:00:00Z");
    let mut tokens = vec![proof.to_owned()];
    for id in execution_ids {
        tokens.push(issuer.sign(&with(claims.clone(), "/execution_id", *id)));
    }
    verdicts(&pinned(&[document]), &json!({ "proof_tokens": tokens }))
}

/// The verdict on the one receipt of a pack, which cites this proof.
fn verdict_with_proof(proof: &str) -> String {
    verdicts_with_proof(proof, &["exe_1"]).split(' ').next().unwrap().to_owned()
}

fn proof_claims() -> Value {
    json!({
        "vct": "ProofOfMandate", "iss": ISSUER, "iat": 1_800_000_000, "exp": 1_800_000_300,
        "decision": "ALLOW", "delegate_subject_id": AGENT, "mandate_id": "mdt_1",
        "requested_action": RELEASE_ACTION, "requested_resource": "procurement:plant:1000/requisition:10000123",
    })
}

fn signed_proof(key: usize, kid: &str, claims: &Value) -> String {
    let header = json!({ "typ": "dc+sd-jwt", "alg": "PS256", "kid": format!("{ISSUER}{kid}") });
    Issuer::new(ISSUER, key).sign_text(&header.to_string(), &claims.to_string()) + "~"
}

#[test]
fn the_cited_proof_must_allow_this_agent_this_write_at_that_time() {
    for (pointer, value, expected) in [
        ("/decision", json!("ALLOW"), "ok"),
        ("/decision", json!("DENY"), "PROOF_INVALID"),
        ("/requested_action", json!("payments.send"), "PROOF_INVALID"),
        ("/exp", json!(1_799_999_999), "PROOF_INVALID"),
        ("/iat", json!(1_800_000_100), "PROOF_INVALID"),
        ("/delegate_subject_id", json!("did:example:other"), "CONTRADICTED"),
        ("/mandate_id", json!("mdt_2"), "CONTRADICTED"),
        ("/requested_resource", json!("procurement:plant:1000/requisition:7"), "CONTRADICTED"),
        ("/iss", json!("did:web:other.example"), "UNTRUSTED_ISSUER"),
    ] {
        let proof = signed_proof(1, "#pom-key-1", &with(proof_claims(), pointer, value));
        assert_eq!(verdict_with_proof(&proof), expected, "{pointer}");
    }
}

#[test]
fn the_cited_proof_must_be_signed_by_the_issuers_key_for_proofs() {
    for (key, kid, expected) in [
        (0, "#pom-key-1", "BAD_SIGNATURE"),
        (0, "#receipt-key-1", "BAD_SIGNATURE"),
        (1, "#pom-key-2", "UNRECOGNIZED"),
    ] {
        assert_eq!(verdict_with_proof(&signed_proof(key, kid, &proof_claims())), expected, "{kid}");
    }
}

#[test]
fn one_proof_covers_one_write() {
    let proof = signed_proof(1, "#pom-key-1", &proof_claims());
    let verdicts = verdicts_with_proof(&proof, &["exe_1", "exe_2"]);
    assert!(verdicts.starts_with("ok PROOF_MISSING"), "{verdicts}");
}

#[test]
fn a_receipt_that_cites_no_proof_is_still_held_against_the_mandate() {
    let issuer = Issuer::new(ISSUER, 0);
    let receipt = issuer.sign(&with(issuer.claims(), "/authorization/pom_digest", "md5:p"));
    let pack = json!({ "mandate": { "mandate_id": "mdt_2" }, "proof_tokens": [receipt] });
    let verdicts = verdicts(&pinned(&[issuer.document()]), &pack);
    assert!(verdicts.starts_with("CONTRADICTED"), "{verdicts}");
}

#[test]
fn a_disclosure_counts_only_if_the_proof_lists_it() {
    let [denies, allows] =
        ["DENY", "ALLOW"].map(|it| base64url(json!(["salt", "decision", it]).to_string()));
    let mut claims =
        with(proof_claims(), "/_sd", json!([jws::sha256_base64url(denies.as_bytes())]));
    claims.as_object_mut().unwrap().remove("decision");
    let proof = signed_proof(1, "#pom-key-1", &claims);
    assert_eq!(verdict_with_proof(&format!("{proof}{allows}~{denies}~")), "PROOF_INVALID");
}

#[tokio::test]
async fn an_event_of_over_1_mib_is_refused() {
    let (verifier, mut pack) = two_releases().await;
    pack["events"][0]["padding"] = " ".repeat(1 << 20).into();
    assert_eq!(verdicts(&verifier, &pack), "ok ok TOO_LARGE");
}

#[tokio::test]
async fn a_mandate_that_repeats_a_key_is_invalid() {
    let (verifier, mut pack) = two_releases().await;
    pack["mandate"]["repeated"] = 1.into();
    let text = pack.to_string().replace(r#""repeated":"#, r#""repeated":2,"repeated":"#);
    assert!(verdicts_on_text(&verifier, &text).contains("MALFORMED"));
}
