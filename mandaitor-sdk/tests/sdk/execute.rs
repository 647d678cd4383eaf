//! Tests that executing or resuming a request returns an outcome only with a receipt that matches
//! it, wherever a receipt is required.

use mandaitor_sdk::*;
use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::support::*;

async fn answered_with(build: impl FnOnce(&Issuer) -> Value) -> Result<Outcome> {
    let stub = Stub::start().await;
    stub.on("POST", "/executions", answer(201, build(&stub.issuer))).await;
    let outcome = stub.agent().execute(&release("0010000123")).await;
    assert_eq!(
        stub.received("/executions").await.len(),
        1,
        "a receipt is never a reason to ask again"
    );
    outcome
}

fn receipt_code(error: &Error) -> &'static str {
    assert!(error.execution().is_some(), "{error} carries its execution");
    let ErrorKind::Receipt(cause) = error.kind() else { panic!("{error}") };
    cause.code()
}

#[tokio::test]
async fn an_approval_is_resumed_from_another_client() {
    let (_server, mock) = skipping_mock();
    let Outcome::AwaitingApproval(waiting) =
        mock.agent().execute(&release("10000124")).await.unwrap()
    else {
        panic!()
    };
    let id = &waiting.execution.execution_id;
    let approval = waiting.execution.approval.clone().unwrap();
    mock.approver()
        .decide(id, &ApprovalDecision::approve(approval.digest).consent_id(approval.consent_id))
        .await
        .unwrap();
    let Outcome::Succeeded(done) = mock.agent().resume(id).await.unwrap() else { panic!() };
    assert_eq!(done.receipt.claims().approved_by(), Some(&*mock.fixture().approver.subject_id));
}

#[tokio::test]
async fn a_write_that_comes_before_the_answer_is_verified_too() {
    assert!(matches!(answered_with(Issuer::succeeded).await.unwrap(), Outcome::Succeeded(_)));
}

#[tokio::test]
async fn a_sound_receipt_for_something_else_is_an_error() {
    let signed = |issuer: &Issuer, pointer, value: Value, beside: Value| {
        with(beside, "/receipt", issuer.sign(&with(issuer.claims(), pointer, value)))
    };
    let other_record = json!({ "purchase_requisition": "10000999" });
    let errors = [
        answered_with(|it| signed(it, "/sub", json!("did:example:other"), execution("SUCCEEDED")))
            .await,
        answered_with(|it| {
            signed(
                it,
                "/tool/id",
                json!("other"),
                with(execution("SUCCEEDED"), "/tool/id", "other"),
            )
        })
        .await,
        answered_with(|it| {
            signed(
                it,
                "/result_digest",
                digest::of_json(&other_record).into(),
                with(execution("SUCCEEDED"), "/result", other_record.clone()),
            )
        })
        .await,
        answered_with(|it| {
            signed(
                it,
                "/result_digest",
                digest::of_json(&json!({})).into(),
                with(execution("SUCCEEDED"), "/result", json!({})),
            )
        })
        .await,
    ];
    assert_eq!(errors.map(|error| receipt_code(&error.unwrap_err())), ["NOT_AS_REQUESTED"; 4]);
}

#[tokio::test]
async fn a_receipt_for_another_request_than_the_one_first_answered_is_an_error() {
    let stub = Stub::start().await;
    let first = with(execution("EXECUTING"), "/request_digest", "sha-256:first");
    stub.on("POST", "/executions", answer(201, first)).await;
    stub.on("GET", "/executions/exe_1", answer(200, stub.issuer.succeeded())).await;
    let error = stub.agent().execute(&release(RELEASED_AT_ONCE)).await.unwrap_err();
    assert_eq!(receipt_code(&error), "NOT_AS_REQUESTED");
}

#[tokio::test]
async fn a_result_beside_a_failures_receipt_is_not_verified() {
    let error = answered_with(|issuer| {
        let claims = with(with(issuer.claims(), "/state", "FAILED"), "/result_digest", Value::Null);
        with(with(execution("SUCCEEDED"), "/state", "FAILED"), "/receipt", issuer.sign(&claims))
    });
    assert_eq!(receipt_code(&error.await.unwrap_err()), "RESULT_MISMATCH");
}

#[tokio::test]
async fn another_execution_does_not_pass_for_the_one_asked_about() {
    let stub = Stub::start().await;
    stub.on("GET", "/executions/exe_2", answer(200, stub.issuer.succeeded())).await;
    let error = stub.agent().resume("exe_2").await.unwrap_err();
    assert!(matches!(
        error.kind(),
        ErrorKind::Receipt(ReceiptError::NotAsRequested { what: "execution", .. })
    ));
}

#[tokio::test]
async fn a_receipt_is_required_exactly_where_the_guide_promises_one() {
    for state in ["SUCCEEDED", "FAILED"] {
        assert_eq!(
            receipt_code(&answered_with(|_| execution(state)).await.unwrap_err()),
            "RECEIPT_MISSING"
        );
        let resolved =
            answered_with(|_| with(execution(state), "/state_reason", "RESOLVED_BY_OPERATOR"))
                .await;
        assert!(matches!(resolved.unwrap(), Outcome::ResolvedByOperator(_)));
    }
    let never_sent =
        answered_with(|_| with(execution("FAILED"), "/state_reason", "NOT_ATTEMPTED")).await;
    assert!(matches!(never_sent.unwrap(), Outcome::Failed(report) if report.receipt.is_none()));
    let denial_with_a_success =
        answered_with(|issuer| with(issuer.succeeded(), "/state", "DENIED")).await;
    assert_eq!(receipt_code(&denial_with_a_success.unwrap_err()), "CONTRADICTED");
}

#[tokio::test]
async fn a_result_with_a_repeated_key_is_a_bad_receipt() {
    let stub = Stub::start().await;
    let body = stub
        .issuer
        .succeeded()
        .to_string()
        .replace(r#""result":{"#, r#""result":{"release_state":"BLOCKED","#);
    stub.on("POST", "/executions", ResponseTemplate::new(201).set_body_string(body)).await;
    assert_eq!(
        receipt_code(&stub.agent().execute(&release("10000123")).await.unwrap_err()),
        "MALFORMED"
    );
}
