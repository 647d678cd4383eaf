//! Assertions and proofs made by hand, each wrong in one way.

use mandaitor_sdk::internal::jws;
use mandaitor_sdk::internal::jws::UnsignedToken;
use mandaitor_sdk::{AgentKey, Signer};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::support::*;

/// Sets one field, as `header.NAME` or `NAME`.
type Change<'a> = Option<(&'a str, Value)>;

async fn sign(key: &AgentKey, mut header: Value, mut claims: Value, change: Change<'_>) -> String {
    (claims["jti"], claims["iat"]) = (json!(ulid::Ulid::generate().to_string()), json!(now()));
    match change.map(|(name, value)| (name.strip_prefix("header."), name, value)) {
        Some((Some(name), _, value)) => header[name] = value,
        Some((None, name, value)) => claims[name] = value,
        None => {}
    }
    let unsigned = UnsignedToken::new(&header, &claims).unwrap();
    let signature = key.sign(unsigned.signing_input()).await.unwrap();
    unsigned.with_signature(&signature.0)
}

fn now() -> i64 {
    jiff::Timestamp::now().as_second()
}

async fn assertion(rig: &Rig, change: Change<'_>) -> String {
    let agent = rig.agent_ids();
    let claims = json!({ "iss": agent.did, "sub": agent.did, "aud": rig.url("/v1/mcp/token"), "exp": now() + 60 });
    sign(
        &AgentKey::parse(&agent.private_key).unwrap(),
        json!({ "alg": "ES256", "kid": agent.key_id }),
        claims,
        change,
    )
    .await
}

fn token_request(rig: &Rig, assertion: &str) -> RequestBuilder {
    let body = json!({ "grant_type": "client_credentials", "client_assertion_type": "urn:ietf:params:oauth:client-assertion-type:jwt-bearer", "client_assertion": assertion });
    rig.http(Method::POST, "/v1/mcp/token")
        .header("content-type", "application/json")
        .body(body.to_string())
}

async fn proof(key: &AgentKey, claims: Value, change: Change<'_>) -> String {
    sign(key, json!({ "typ": "dpop+jwt", "alg": "ES256", "jwk": key.public_jwk() }), claims, change)
        .await
}

fn last_reason(rig: &Rig) -> String {
    rig.log().pop().unwrap().reason.unwrap()
}

#[tokio::test]
async fn an_assertion_is_refused_with_its_exact_reason() {
    let rig = Rig::new();
    for (name, value, reason) in [
        ("header.kid", json!("other"), "kid"),
        ("header.alg", json!("HS256"), "alg"),
        ("sub", json!("did:other"), "sub"),
        ("iss", json!("did:other"), "iss"),
        ("aud", json!(rig.url("/v1")), "aud"),
        ("exp", json!(now() - 120), "expired"),
        ("exp", json!(now() + 400), "five minutes"),
        ("iat", json!(now() + 120), "future"),
        ("jti", json!(null), "malformed"),
    ] {
        let (status, body) =
            send(token_request(&rig, &assertion(&rig, Some((name, value))).await)).await;
        assert_eq!(status, 401);
        assert_eq!(body["error"].as_str(), Some("invalid_client"));
        assert!(last_reason(&rig).contains(reason), "{name}: {}", last_reason(&rig));
    }
    let sound = assertion(&rig, None).await;
    let (_, grant) = send(token_request(&rig, &sound)).await;
    assert_eq!(grant["token_type"], json!("Bearer"));
    assert_eq!(grant["expires_in"], json!(900));
    assert_eq!(
        send(
            rig.http(Method::GET, "/v1/tools").bearer_auth(grant["access_token"].as_str().unwrap())
        )
        .await
        .0,
        200
    );
    assert_eq!(send(token_request(&rig, &sound)).await.0, 401);
    assert!(last_reason(&rig).contains("used before"));
    assert!(!json!(rig.log()).to_string().contains("mcp_"));
}

#[tokio::test]
async fn a_proof_passes_every_check_of_rfc_9449() {
    let rig = Rig::new();
    let key = AgentKey::generate().unwrap();
    let opening =
        proof(&key, json!({ "htm": "POST", "htu": rig.url("/v1/mcp/token") }), None).await;
    let (_, grant) =
        send(token_request(&rig, &assertion(&rig, None).await).header("dpop", opening)).await;
    let token = grant["access_token"].as_str().unwrap();
    let claims = json!({ "htm": "GET", "htu": rig.url("/v1/tools"), "ath": jws::sha256_base64url(token.as_bytes()) });
    let call = || {
        rig.http(Method::GET, "/v1/tools?limit=1").header("authorization", format!("DPoP {token}"))
    };

    let mut private = json!(key.public_jwk());
    let stranger = AgentKey::generate().unwrap();
    private["d"] = "AA".into();
    for (name, value, reason) in [
        ("header.typ", json!("JWT"), "typ"),
        ("header.alg", json!("none"), "alg"),
        ("header.jwk", private, "private"),
        ("header.jwk", json!(stranger.public_jwk()), "signature"),
        ("htm", json!("POST"), "htm"),
        ("htu", json!(rig.url("/v1/events")), "htu"),
        ("htu", json!("http://other.example/v1/tools"), "htu"),
        ("iat", json!(now() - 90), "iat"),
        ("iat", json!(now() + 90), "iat"),
        ("ath", json!(null), "ath"),
    ] {
        let (status, body) =
            send(call().header("dpop", proof(&key, claims.clone(), Some((name, value))).await))
                .await;
        assert_eq!(status, 401);
        assert_eq!(body["error"].as_str(), Some("invalid_dpop_proof"));
        assert!(last_reason(&rig).contains(reason), "{name}: {}", last_reason(&rig));
    }
    let sound = proof(&key, claims.clone(), None).await;
    for (request, status) in [
        (call(), 401),
        (call().header("dpop", &sound).header("dpop", &sound), 401),
        (call().header("dpop", proof(&stranger, claims.clone(), None).await), 401),
        (rig.http(Method::GET, "/v1/tools").bearer_auth(token).header("dpop", &sound), 401),
        (call().header("dpop", &sound), 200),
        (call().header("dpop", &sound), 401),
    ] {
        assert_eq!(send(request).await.0, status);
    }
    for host in ["LOCALHOST", "[::1]"] {
        let htu = json!(rig.url("/v1/tools").replace("127.0.0.1", host));
        assert_eq!(
            send(call().header("dpop", proof(&key, claims.clone(), Some(("htu", htu))).await))
                .await
                .0,
            200
        );
    }
}

#[tokio::test]
async fn suspending_an_agent_ends_its_sessions() {
    let rig = Rig::new();
    let admin = rig.admin();
    let id = &rig.agent_ids().agent_id;
    rig.agent.tools().await.unwrap();
    admin.suspend_agent(id).await.unwrap();
    assert_eq!(refusal(rig.agent.tools().await), "401 invalid_client");
    assert_eq!(rig.log().iter().rev().nth(1).unwrap().error.as_deref(), Some("invalid_token"));
    admin.reactivate_agent(id).await.unwrap();
    rig.agent.tools().await.unwrap();
}

#[tokio::test]
async fn rotating_a_key_ends_its_sessions_and_only_the_new_key_opens_one() {
    let rig = Rig::new();
    let old = rig.agent_ids();
    rig.agent.tools().await.unwrap();
    let new_key = AgentKey::generate().unwrap();
    let rotated = rig.admin().rotate_agent_key(&old.agent_id, &new_key.public_jwk()).await.unwrap();
    let new_id = rotated.key_id.unwrap();
    assert_eq!(refusal(rig.agent.tools().await), "401 invalid_client");

    rig.agent.rotate_key(&new_id, AgentKey::parse(&old.private_key).unwrap());
    assert_eq!(refusal(rig.agent.tools().await), "401 invalid_client");
    rig.agent.rotate_key(&old.key_id, new_key.clone());
    assert_eq!(refusal(rig.agent.tools().await), "401 invalid_client");
    rig.agent.rotate_key(&new_id, new_key);
    assert_eq!(rig.outcome("10000123").await, "SUCCEEDED CONFIRMED");
}

#[tokio::test]
async fn the_token_endpoint_names_what_it_cannot_read() {
    let rig = Rig::new();
    for (media_type, body, status, code) in [
        ("text/plain", "", 415, "invalid_request"),
        ("application/x-www-form-urlencoded", "grant_type=password", 400, "unsupported_grant_type"),
        ("application/x-www-form-urlencoded", "grant_type=a&grant_type=b", 400, "invalid_request"),
    ] {
        let (answered, body) = send(
            rig.http(Method::POST, "/v1/mcp/token").header("content-type", media_type).body(body),
        )
        .await;
        assert_eq!(answered, status);
        assert_eq!(body["error"].as_str(), Some(code));
    }
}

#[tokio::test]
async fn an_agent_can_read_its_executions_after_a_revocation() {
    let rig = Rig::new();
    let id = rig.ask("10000123").await.execution_id;
    rig.admin().revoke_mandate(rig.mandate_id()).await.unwrap();
    let restarted = rig.agent_builder().build().unwrap();
    assert!(restarted.get_execution(&id).await.unwrap().receipt.is_some());
    assert_eq!(rig.outcome("10000127").await, "DENIED NO_COVERING_MANDATE");
}
