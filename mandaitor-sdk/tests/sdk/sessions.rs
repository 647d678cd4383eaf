//! Tests an agent's session: requesting and renewing its token, DPoP proofs, nonces and clock skew.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use mandaitor_mock_server::FaultKind;
use mandaitor_sdk::internal::jws;
use mandaitor_sdk::model::ErrorCode;
use mandaitor_sdk::*;
use serde_json::{Value, json};
use wiremock::Request;

use crate::support::*;

fn form(request: &Request) -> HashMap<String, String> {
    url::form_urlencoded::parse(&request.body).into_owned().collect()
}

#[tokio::test]
async fn a_hundred_callers_share_one_token_request_and_one_renewal() {
    let (_server, mock) = skipping_mock();
    let agent = mock.agent();
    let burst =
        async || assert!(join_all((0..100).map(|_| agent.tools())).await.iter().all(Result::is_ok));
    burst().await;
    assert_eq!(calls(&mock, "POST", "/v1/mcp/token"), 1);
    mock.arm(FaultKind::EndSessions).unwrap();
    burst().await;
    assert_eq!(
        calls(&mock, "POST", "/v1/mcp/token"),
        2,
        "a 401 drops only the token that was refused"
    );
}

#[tokio::test]
async fn callers_who_waited_share_a_refused_token_request() {
    let stub = Stub::bare().await;
    stub.on("POST", "/mcp/token", answer(401, json!({ "error": "invalid_client" }))).await;
    let agent = stub.agent();
    for refused in join_all((0..20).map(|_| agent.tools())).await {
        assert_eq!(refused.unwrap_err().code(), Some(&ErrorCode::InvalidClient));
    }
    assert_eq!(stub.received("/mcp/token").await.len(), 1);
}

#[tokio::test]
async fn a_nonce_is_taken_up_at_both_endpoints_and_the_session_is_kept() {
    let (_server, mock) = skipping_mock();
    mock.configure(|settings| settings.require_dpop_nonce = true).unwrap();
    let agent = mock.agent();
    agent.tools().await.unwrap();
    agent.tools().await.unwrap();
    assert_eq!(
        mock.log().iter().filter_map(|call| call.status).collect::<Vec<_>>(),
        [400, 200, 401, 200, 200]
    );
}

#[tokio::test]
async fn a_session_is_renewed_before_it_ends() {
    let stub = Stub::start().await;
    let agent = stub.agent();
    for (seconds, requests) in [(0, 1), (800, 1), (50, 2)] {
        stub.clock.sleep(Duration::from_secs(seconds)).await;
        agent.session().await.unwrap();
        assert_eq!(stub.received("/mcp/token").await.len(), requests);
    }
}

#[tokio::test]
async fn a_clock_that_is_minutes_off_is_corrected_from_the_date() {
    let stub = Stub::bare().await;
    let ahead = SystemTime::now() + Duration::from_secs(600);
    stub.on("POST", "/mcp/token", move |request: &Request| {
        let assertion: Value = jws::unverified_claims(&form(request)["client_assertion"]).unwrap();
        let server_time = jiff::Timestamp::try_from(ahead).unwrap().as_second();
        let is_timely = [assertion, proof_of(request)]
            .iter()
            .all(|it| (it["iat"].as_i64().unwrap() - server_time).abs() < 60);
        let answer =
            if is_timely { grant() } else { answer(401, json!({ "error": "invalid_client" })) };
        answer.insert_header("date", httpdate::fmt_http_date(ahead))
    })
    .await;
    assert!((540..=600).contains(&stub.agent().session().await.unwrap().clock_skew_seconds));
}

#[tokio::test]
async fn a_refused_form_is_sent_once_as_json_and_that_is_kept() {
    let stub = Stub::bare().await;
    stub.on("POST", "/mcp/token", in_turn([answer(415, json!({})), grant()])).await;
    let agent = stub
        .builder()
        .token_audience("urn:mandaitor")
        .mandate_ids(["mdt_1", "mdt_2"])
        .build()
        .unwrap();
    agent.session().await.unwrap();
    stub.clock.sleep(Duration::from_secs(900)).await;
    agent.session().await.unwrap();

    let [first, second, third] = &stub.received("/mcp/token").await[..] else {
        panic!("three token requests")
    };
    let first = form(first);
    let second = second.body_json::<Value>().unwrap();
    assert_eq!(first["mandate_ids"], "mdt_1 mdt_2");
    assert_eq!(second["mandate_ids"], json!(["mdt_1", "mdt_2"]));
    assert_ne!(second["client_assertion"], first["client_assertion"]);
    assert_eq!(
        jws::unverified_claims::<Value>(&first["client_assertion"]).unwrap()["aud"],
        "urn:mandaitor"
    );
    assert_eq!(third.headers["content-type"], "application/json");
}

#[tokio::test]
async fn a_bearer_token_goes_as_bearer_and_htu_has_no_query() {
    let stub = Stub::bare().await;
    stub.on(
        "POST",
        "/mcp/token",
        answer(200, json!({ "access_token": "mcp_plain", "token_type": "Bearer" })),
    )
    .await;
    stub.on("GET", "/tools", answer(200, json!({}))).await;
    stub.agent().raw(reqwest::Method::GET, "tools?limit=1", None).await.unwrap();
    let sent = &stub.received("/tools").await[0];
    assert_eq!(sent.headers["authorization"], "Bearer mcp_plain");
    assert_eq!(proof_of(sent)["htu"], format!("{}/v1/tools", stub.server.uri()));
}

#[tokio::test]
async fn each_client_proves_with_a_key_of_its_own_and_sends_only_its_public_part() {
    let stub = Stub::start().await;
    for agent in [stub.agent(), stub.agent()] {
        agent.session().await.unwrap();
    }
    let key_of = |request: &Request| {
        let header: Value =
            jws::unverified_header(request.headers["dpop"].to_str().unwrap()).unwrap();
        header["jwk"].as_object().unwrap().clone()
    };
    let keys = Vec::from_iter(stub.received("/mcp/token").await.iter().map(key_of));
    assert_ne!(keys[0], keys[1]);
    assert_eq!(Vec::from_iter(keys[0].keys()), ["crv", "kty", "x", "y"]);
}
