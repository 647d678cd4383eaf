//! Tests the SDK's HTTP layer: retries, timeouts, redirects, paging and size limits, and whether an
//! error says that the request may have been accepted.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use mandaitor_mock_server::{Fault, FaultKind};
use mandaitor_sdk::model::{AgentDid, ErrorCode, NewMandate};
use mandaitor_sdk::*;
use serde_json::json;
use wiremock::ResponseTemplate;

use crate::support::*;

fn refusal(status: u16, code: &str) -> ResponseTemplate {
    answer(status, json!({ "error": code, "message": "no" }))
}

#[tokio::test]
async fn a_retry_has_the_same_body_and_a_new_proof() {
    let stub = Stub::start().await;
    let answers = [
        refusal(409, "IDEMPOTENCY_IN_PROGRESS"),
        refusal(429, "RATE_LIMITED"),
        refusal(503, "AUDIT_UNAVAILABLE"),
        refusal(503, "TARGET_UNAVAILABLE"),
        ResponseTemplate::new(504).set_body_string("<html>"),
        answer(200, execution("DENIED")),
    ];
    stub.on("POST", "/executions", in_turn(answers)).await;
    let agent = stub
        .builder()
        .connection(stub.connection().retry(RetryPolicy::retries(5)))
        .build()
        .unwrap();
    assert!(agent.request_execution(&release("1")).await.unwrap().replayed);
    let sent = stub.received("/executions").await;
    assert_eq!(HashSet::<_>::from_iter(sent.iter().map(|it| &it.body)).len(), 1);
    assert_eq!(
        HashSet::<_>::from_iter(sent.iter().map(|it| proof_of(it)["jti"].to_string())).len(),
        6
    );
}

#[tokio::test]
async fn a_refusal_is_typed_and_not_retried() {
    let stub = Stub::start().await;
    let body = json!({ "error": "INVALID_ARGUMENTS", "message": "no", "errors": [{ "path": "/a", "message": "unknown", "code": "x" }] });
    stub.on("POST", "/executions", answer(400, body).insert_header("x-request-id", "req_1")).await;
    let error = stub.agent().execute(&release("1")).await.unwrap_err();
    let api = error.api().unwrap();
    assert_eq!(api.code, Some(ErrorCode::InvalidArguments));
    assert_eq!(api.request_id.as_deref(), Some("req_1"));
    assert_eq!(&*api.problems[0].path, "/a");
    assert!(!error.may_have_been_taken());
    assert_eq!(stub.received("/executions").await.len(), 1);
}

#[tokio::test]
async fn a_request_that_is_not_valid_is_not_sent() {
    let stub = Stub::start().await;
    let error = stub
        .agent()
        .execute(&release("1").purpose("é".repeat(2001)).idempotency_key("a b"))
        .await
        .unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::InvalidRequest(problems) if problems.len() == 2));
    assert!(stub.server.received_requests().await.unwrap().is_empty());
}

#[tokio::test]
async fn retry_after_is_seconds_a_date_or_junk() {
    let now = SystemTime::now();
    let date = httpdate::fmt_http_date(now + Duration::from_secs(20));
    for (header, pause) in
        [("7", 6.0..7.01), (&date, 19.0..20.01), ("soon", 0.0..0.21), ("-1", 0.0..0.21)]
    {
        let stub = Stub::start().await;
        let limited = refusal(429, "RATE_LIMITED")
            .insert_header("retry-after", header)
            .insert_header("date", httpdate::fmt_http_date(now));
        stub.on("POST", "/executions", in_turn([limited, answer(201, execution("DENIED"))])).await;
        stub.agent().request_execution(&release("1")).await.unwrap();
        assert!(
            pause.contains(&stub.clock.skipped().as_secs_f64()),
            "{header}: {:?}",
            stub.clock.skipped()
        );
    }
}

#[tokio::test]
async fn a_retry_after_past_the_deadline_returns_at_once_and_says_when() {
    for seconds in [3600, u64::MAX] {
        let stub = Stub::start().await;
        stub.on(
            "POST",
            "/executions",
            refusal(429, "RATE_LIMITED").insert_header("retry-after", seconds.to_string()),
        )
        .await;
        let agent = stub.agent();
        let error = agent.execute(&release("1")).await.unwrap_err();
        assert_eq!(error.api().unwrap().retry_after, Some(Duration::from_secs(seconds)));
        assert!(
            agent.execute(&release("2")).await.unwrap_err().to_string().contains("try again in")
        );
        assert_eq!(stub.clock.skipped(), Duration::ZERO);
        assert_eq!(stub.received("/executions").await.len(), 1);
    }
}

#[tokio::test]
async fn with_no_answer_the_error_has_the_key_and_says_that_it_may_have_been_taken() {
    for kind in [FaultKind::BadGateway, FaultKind::DropRequest, FaultKind::DropResponse] {
        let (_server, mock) = skipping_mock();
        mock.arm(Fault::times(kind, 5)).unwrap();
        let agent = mock.agent();
        let request = release("10000123");
        let error = agent.execute(&request).await.unwrap_err();
        assert!(
            error.may_have_been_taken() && error.to_string().contains(request.key()),
            "{error}"
        );
        assert!(matches!(agent.execute(&request).await.unwrap(), Outcome::Succeeded(_)));
        assert_eq!(mock.writes().unwrap().len(), 1);
    }
}

#[tokio::test]
async fn a_refusal_after_an_unanswered_attempt_still_leaves_it_open() {
    let stub = Stub::start().await;
    stub.on(
        "POST",
        "/executions",
        in_turn([ResponseTemplate::new(502), refusal(403, "TOOL_NOT_ENABLED")]),
    )
    .await;
    assert!(stub.agent().execute(&release("1")).await.unwrap_err().may_have_been_taken());
}

#[tokio::test]
async fn a_server_that_is_down_took_nothing() {
    let (server, mock) = skipping_mock();
    drop(server);
    let error = mock.agent().execute(&release("10000123")).await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::NoAnswer { .. }) && !error.may_have_been_taken());
}

#[tokio::test]
async fn an_attempt_that_hangs_is_timed_out() {
    let stub = Stub::bare().await;
    stub.on("GET", "/tools", ResponseTemplate::new(200).set_delay(Duration::from_secs(3600))).await;
    let connection =
        stub.connection().timeout(Duration::from_millis(1)).retry(RetryPolicy::retries(0));
    let error = TenantClient::new(connection, Credential::person(&"token".into()).unwrap())
        .tools()
        .await
        .unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::NoAnswer { .. }));
}

#[tokio::test]
async fn a_change_without_a_key_is_not_sent_again() {
    let (_server, mock) = skipping_mock();
    mock.arm(FaultKind::DropResponse).unwrap();
    let error = mock
        .admin()
        .create_mandate(&NewMandate::release("cognito:a", &AgentDid::new("did:x"), &["1"]))
        .await
        .unwrap_err();
    assert!(error.may_have_been_taken());
    assert_eq!(calls(&mock, "POST", "/v1/mandates"), 1);
}

#[tokio::test]
async fn redirects_and_proxies_stay_off_whatever_the_caller_sets() {
    let stub = Stub::start().await;
    let proxy = Stub::bare().await;
    stub.on("GET", "/tools", ResponseTemplate::new(307).insert_header("location", "/elsewhere"))
        .await;
    let proxy_url = proxy.server.uri();
    let connection = stub.connection().http(move |builder| {
        builder
            .user_agent("mine")
            .redirect(reqwest::redirect::Policy::limited(5))
            .proxy(reqwest::Proxy::all(&proxy_url).unwrap())
    });
    let error = stub.builder().connection(connection).build().unwrap().tools().await.unwrap_err();
    assert!(
        matches!(error.kind(), ErrorKind::Redirect { location, .. } if location == "/elsewhere")
    );
    assert_eq!(stub.received("/tools").await[0].headers["user-agent"], "mine");
    assert!(proxy.server.received_requests().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_list_goes_on_past_an_empty_page_and_refuses_a_cursor_that_repeats() {
    let stub = Stub::bare().await;
    let pages = [
        json!({ "events": [], "next_cursor": "a" }),
        json!({ "events": [{ "event_id": "1" }], "pagination": { "next_cursor": "b" } }),
        json!({ "events": [], "next_cursor": "a" }),
    ];
    stub.on("GET", "/events", in_turn(pages.map(|page| answer(200, page)))).await;
    let mut events = stub.person().events();
    assert_eq!(events.try_next().await.unwrap().unwrap().event_id, "1");
    assert!(events.try_next().await.unwrap_err().to_string().contains("repeats"));
}

#[tokio::test]
async fn a_wrong_guess_at_a_shape_costs_a_field_and_loses_nothing() {
    let stub = Stub::bare().await;
    let sent = json!({ "consent_id": "cns_1", "status": "ESCALATED", "amount": "12", "execution": { "record": 7, "new": [1] } });
    stub.on("GET", "/consents/cns_1", answer(200, sent.clone())).await;
    let consent = stub.person().consent("cns_1").await.unwrap();
    assert_eq!(consent.amount, None);
    assert_eq!(consent.execution.as_ref().unwrap().record, None);
    assert_eq!(json!(consent), sent);
}

#[tokio::test]
async fn a_connection_set_after_the_settings_serves_the_verifier_too() {
    let stub = Stub::start().await;
    stub.on("POST", "/executions", answer(201, stub.issuer.succeeded())).await;
    let mut settings = Settings::default();
    settings.base_url = Some(stub.connection().base_url().to_string());
    settings.agent_did = Some(AGENT.to_owned());
    settings.agent_key_id = Some("key_1".to_owned());
    settings.agent_key = Some(AgentKey::generate().unwrap().to_pem().unwrap());
    let connection = stub.connection().http(|builder| builder.user_agent("mine"));
    let agent = settings.agent().unwrap().connection(connection).build().unwrap();
    assert!(agent.execute(&release("10000123")).await.unwrap().receipt().is_some());
    assert_eq!(stub.received("/did.json").await[0].headers["user-agent"], "mine");
}

#[tokio::test]
async fn only_the_apis_own_refusal_shows_that_a_change_without_a_key_was_not_taken() {
    for (response, maybe_taken) in [
        (refusal(403, "SOME_NEW_CODE"), false),
        (ResponseTemplate::new(403), true),
        (ResponseTemplate::new(408), true),
        (ResponseTemplate::new(429), true),
        (ResponseTemplate::new(303).insert_header("location", "/done"), true),
    ] {
        let stub = Stub::bare().await;
        stub.on("POST", "/mandates", response).await;
        let mandate = NewMandate::release("cognito:a", &AgentDid::new("did:x"), &["1"]);
        let error = stub.person().create_mandate(&mandate).await.unwrap_err();
        assert_eq!(error.may_have_been_taken(), maybe_taken, "{error}");
        assert_eq!(stub.received("/mandates").await.len(), 1);
    }
}

#[test]
fn clients_and_their_futures_move_between_threads() {
    fn shareable<T: Clone + Send + Sync>(client: T) -> T {
        client
    }
    let (_server, mock) = skipping_mock();
    let agent = shareable(mock.agent());
    let admin = shareable(mock.admin());
    let verifier = shareable(mock.verifier());
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let task = runtime.spawn(async move {
        let id =
            agent.execute(&release("10000123")).await.unwrap().execution().execution_id.clone();
        verifier
            .verify_execution(&admin.wait_for_execution(&id, &Wait::default()).await.unwrap())
            .await
    });
    assert!(runtime.block_on(task).unwrap().unwrap().matches_execution());
}

#[tokio::test]
async fn an_answer_of_over_256_mib_is_refused() {
    let stub = Stub::start().await;
    let endless = wiremock::ResponseTemplate::new(200).set_body_bytes(vec![0; (256 << 20) + 1]);
    stub.on("GET", "/tools", endless).await;
    let error = stub.agent().tools().await.unwrap_err();
    assert!(error.to_string().contains("larger than 256 MiB"), "{error}");
}

#[tokio::test]
async fn a_rule_that_was_read_as_null_and_is_then_set_is_sent_once() {
    let (_server, mock) = skipping_mock();
    let parse = |rules| serde_json::from_value::<model::PolicyRules>(rules).unwrap();
    let rules = parse(json!({ "name": "Old", "action": "AUTO_REJECT" }));
    let policy = mock.admin().create_consent_policy(&rules).await.unwrap();
    let mut changes = parse(json!({ "name": null }));
    changes.name = Some("New".to_owned());
    let updated = mock.admin().update_consent_policy(&policy.policy_id, &changes).await.unwrap();
    assert_eq!(updated.rules.name.as_deref(), Some("New"));
}
