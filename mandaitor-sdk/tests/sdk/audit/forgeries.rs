//! Someone rewrites the trail with all its hashes, and leaves the list out.

use super::*;

async fn reasons_after(forge: impl FnOnce(&mut Files)) -> Vec<&'static str> {
    let mut files = Files::of_sound_history().await;
    files.leave_out_the_list();
    forge(&mut files);
    files.rehash();
    Vec::from_iter(files.reasons().await)
}

fn remove_event(files: &mut Files, event_type: &str) {
    let event = files.event(event_type, 0).clone();
    files.file(EVENTS).retain(|other| *other != event);
}

#[tokio::test]
async fn the_rewriting_alone_is_not_found() {
    assert_eq!(reasons_after(|_| {}).await, [""; 0]);
}

#[tokio::test]
async fn what_is_signed_contradicts_the_trail() {
    for (event_type, pointer) in [
        ("CONSENT_APPROVED", "/actor/subject_id"),
        ("CONSENT_APPROVED", "/payload/approval_digest"),
        ("EXECUTION_DECIDED", "/actor/subject_id"),
        ("EXECUTION_DECIDED", "/payload/record/id"),
        ("EXECUTION_DISPATCHED", "/event_id"),
        ("EXECUTION_DISPATCHED", "/payload/facts/plant"),
    ] {
        let forge = |files: &mut Files| {
            *files.event(event_type, 0).pointer_mut(pointer).unwrap() = "9".into()
        };
        assert_eq!(reasons_after(forge).await, ["CONTRADICTED"], "{event_type} {pointer}");
    }
}

#[tokio::test]
async fn an_amount_is_judged_by_the_mandate_and_by_the_approval() {
    for (nth, amount, reason) in [
        (0, "10000.01", "NOT_APPROVED"),
        (0, "100000.01", "ABOVE_LIMIT"),
        (1, "99000.00", "CONTRADICTED"),
    ] {
        let forge = |files: &mut Files| {
            files.event("EXECUTION_DISPATCHED", nth)["payload"]["facts"]["amount"] =
                json!(eur(amount));
        };
        assert_eq!(reasons_after(forge).await, [reason], "{amount}");
    }
}

#[tokio::test]
async fn a_story_with_a_step_missing_or_added_is_found() {
    for (event_type, reason) in [
        ("EXECUTION_DECIDED", "TRAIL_CUT"),
        ("CONSENT_APPROVED", "NOT_APPROVED"),
        ("EXECUTION_DISPATCHED", "NOT_ON_TRAIL"),
        ("EXECUTION_SUCCEEDED", "NOT_ON_TRAIL"),
    ] {
        assert!(
            reasons_after(|files| remove_event(files, event_type)).await.contains(&reason),
            "{event_type}"
        );
    }
    let dispatch_again = |files: &mut Files| {
        let again = with(files.event("EXECUTION_DISPATCHED", 0).clone(), "/event_id", "evt_again");
        let place =
            files.file(EVENTS).iter().position(|it| it["event_type"] == "EXECUTION_SUCCEEDED");
        files.file(EVENTS).insert(place.unwrap(), again);
    };
    assert_eq!(reasons_after(dispatch_again).await, ["WRITTEN_TWICE"]);
}

#[tokio::test]
async fn a_dispatch_with_no_outcome_and_no_receipt_is_overdue() {
    let hide_the_outcome = |files: &mut Files| {
        let receipt = files.event("EXECUTION_SUCCEEDED", 0)["payload"]["proof_token"].clone();
        files.file(PROOFS).retain(|token| *token != receipt);
        remove_event(files, "EXECUTION_SUCCEEDED");
    };
    assert_eq!(reasons_after(hide_the_outcome).await, ["NO_OUTCOME"]);
}

#[tokio::test]
async fn a_write_under_a_suspended_mandate_is_found() {
    let suspend_first = |files: &mut Files| {
        files.event("MANDATE_CREATED", 0)["event_type"] = "MANDATE_SUSPENDED".into()
    };
    assert_eq!(reasons_after(suspend_first).await, ["OUTSIDE_MANDATE"]);
}

#[tokio::test]
async fn the_exports_own_issuer_is_not_trusted() {
    let mut files = Files::of_sound_history().await;
    let did = files.file("issuer.json")[0]["id"].as_str().unwrap().to_owned();
    files.auditor = Auditor::new(Issuer::new(&did, 0).verifier());
    assert!(files.reasons().await.contains("BAD_SIGNATURE"));
}

/// Puts `forged` in the place of the first release's receipt, and lists each token once.
async fn reasons_with_receipt(forged: impl FnOnce(&mut Files) -> Value) -> Vec<&'static str> {
    reasons_after(|files| {
        let token = forged(files);
        let outcome = &mut files.event("EXECUTION_SUCCEEDED", 0)["payload"]["proof_token"];
        let receipt = std::mem::replace(outcome, token);
        files.file(PROOFS).retain(|token| *token != receipt);
    })
    .await
}

#[tokio::test]
async fn a_proof_of_mandate_in_the_place_of_a_receipt_is_not_a_receipt() {
    let own_proof = |files: &mut Files| files.file(PROOFS)[0].clone();
    assert_eq!(reasons_with_receipt(own_proof).await, ["NOT_A_RECEIPT"]);
}

#[tokio::test]
async fn another_executions_receipt_verifies_no_write() {
    let next_receipt = |files: &mut Files| files.file(PROOFS)[3].clone();
    assert_eq!(reasons_with_receipt(next_receipt).await, ["CONTRADICTED"]);
}
