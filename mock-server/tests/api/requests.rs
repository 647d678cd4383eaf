//! Tests how the mock accepts requests and lists executions: validation, the tool's availability,
//! idempotency keys and the rate limit.

use futures_util::future::join_all;
use mandaitor_mock_server::{FaultKind, MockServer};
use mandaitor_sdk::model::*;
use mandaitor_sdk::{AgentClient, AgentCredentials, AgentKey, Outcome};
use reqwest::Method;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn every_problem_of_a_request_is_listed() {
    let rig = Rig::new();
    let body = json!({ "contract": "v2", "tool": RELEASE_TOOL, "arguments": {}, "idempotency_key": "short", "amount": 1 });
    let refused = rig.agent.raw(Method::POST, "executions", Some(&body)).await;
    let paths: Vec<_> = refused
        .as_ref()
        .unwrap_err()
        .api()
        .unwrap()
        .problems
        .iter()
        .map(|it| it.path.clone())
        .collect();
    assert_eq!(paths, ["/contract", "/idempotency_key", "/amount"]);
    assert_eq!(refusal(refused), "400 INVALID_REQUEST");

    let release = |number: &str| ToolRequest::release(number);
    for request in [
        release("1").argument("amount", "1"),
        release("12345678901"),
        release("1a"),
        release("1").argument(REQUISITION_ARGUMENT, 1),
        ToolRequest::new(RELEASE_TOOL),
    ] {
        assert_eq!(refusal(rig.agent.request_execution(&request).await), "400 INVALID_ARGUMENTS");
    }
    for request in [ToolRequest::new("no.such.tool"), release("1").tool_version(2)] {
        assert_eq!(refusal(rig.agent.request_execution(&request).await), "403 TOOL_NOT_ENABLED");
    }
}

#[tokio::test]
async fn the_tool_runs_only_while_it_is_available_enabled_and_on_a_live_sandbox() {
    let rig = Rig::new();
    let admin = rig.admin();
    let connector = rig.fixture().connector_id.clone().unwrap();
    let is_refused = async || {
        refusal(rig.agent.request_execution(&ToolRequest::release("10000123")).await)
            == "403 TOOL_NOT_ENABLED"
    };
    rig.configure(|it| it.taxonomy_loaded = false).unwrap();
    assert!(is_refused().await && rig.agent.tools().await.unwrap()[0].available == Some(false));
    assert_eq!(refusal(admin.enable_tool(RELEASE_TOOL, 1, &connector).await), "409 CONFLICT");
    rig.configure(|it| it.taxonomy_loaded = true).unwrap();
    assert_eq!(admin.disable_tool(RELEASE_TOOL).await.unwrap().version, Some(2));
    assert!(is_refused().await);
    assert_eq!(
        admin.enable_tool(RELEASE_TOOL, 1, &connector).await.unwrap(),
        admin.execution_policy().await.unwrap()
    );
    rig.advance(HOUR * 24 * 30).unwrap();
    assert!(
        is_refused().await
            && admin.connectors().await.unwrap()[0].status.as_deref() == Some("EXPIRED")
    );
    assert_eq!(
        refusal(admin.create_connector(&json!({ "type": SAP_CONNECTOR })).await),
        "400 CONNECTOR_NOT_SUPPORTED"
    );
}

#[tokio::test]
async fn an_empty_tenant_is_set_up_in_the_guides_four_steps() {
    let server = MockServer::start().await.unwrap();
    let mock = server.empty_tenant().unwrap();
    let admin = mock.admin();
    let key = AgentKey::generate().unwrap();
    let connector = admin.create_sandbox(SAP_CONNECTOR).await.unwrap();
    admin.enable_tool(RELEASE_TOOL, 1, &connector.connector_id).await.unwrap();
    let agent = mock.api_key().register_agent("Buyer", &key.public_jwk()).await.unwrap();
    let did = agent.did.unwrap();
    let client = AgentClient::builder(AgentCredentials::new(&did, &agent.key_id.unwrap(), key))
        .connection(mock.connection())
        .build()
        .unwrap();
    assert_eq!(refusal(client.session().await), "400 invalid_grant");
    let mandate =
        admin.create_mandate(&NewMandate::release("cognito:lead", &did, &["1000"])).await.unwrap();
    admin.bind_agent(&agent.agent_id, &mandate.mandate_id).await.unwrap();
    assert!(matches!(
        client.execute(&ToolRequest::release("10000125")).await.unwrap(),
        Outcome::Succeeded(_)
    ));
    assert!(server.writes().unwrap().is_empty(), "tenants share nothing");
}

#[tokio::test]
async fn a_key_names_one_execution_until_a_day_after_it_ends() {
    let rig = Rig::new();
    let request = ToolRequest::release("10000124").idempotency_key("key-0001");
    let first: Vec<_> = join_all((0..8).map(|_| rig.agent.request_execution(&request)))
        .await
        .into_iter()
        .map(Result::unwrap)
        .collect();
    assert_eq!(first.iter().filter(|it| !it.replayed).count(), 1);
    assert!(
        rig.agent
            .request_execution(&request.clone().argument(REQUISITION_ARGUMENT, "010000124"))
            .await
            .unwrap()
            .replayed
    );
    assert_eq!(
        refusal(rig.agent.request_execution(&request.clone().purpose("other")).await),
        "409 IDEMPOTENCY_CONFLICT"
    );
    rig.advance(HOUR * 48 - MINUTE).unwrap();
    assert_eq!(
        standing(&rig.agent.request_execution(&request).await.unwrap().execution),
        "DENIED APPROVAL_EXPIRED"
    );
    rig.advance(MINUTE).unwrap();
    assert!(!rig.agent.request_execution(&request).await.unwrap().replayed);
}

#[tokio::test]
async fn a_retryable_refusal_leaves_one_execution_at_most() {
    let rig = Rig::new();
    let request = ToolRequest::release("10000123");
    let stored = async || rig.admin().executions(None).all().await.unwrap();
    for (fault, refused) in [
        (FaultKind::TargetUnavailable, "503 TARGET_UNAVAILABLE"),
        (FaultKind::AuditUnavailable, "503 AUDIT_UNAVAILABLE"),
    ] {
        rig.arm(fault).unwrap();
        assert_eq!(refusal(rig.agent.request_execution(&request).await), refused);
        assert!(stored().await.is_empty());
    }
    rig.arm(FaultKind::IdempotencyInProgress).unwrap();
    let busy = rig.agent.request_execution(&request).await;
    let named = busy.as_ref().unwrap_err().api().unwrap().clone();
    assert_eq!(refusal(busy), "409 IDEMPOTENCY_IN_PROGRESS");
    assert!(named.retry_after.is_some());
    assert_eq!(
        Some(rig.agent.request_execution(&request).await.unwrap().execution.execution_id),
        named.execution_id
    );
    assert_eq!(stored().await.len(), 1);
}

#[tokio::test]
async fn the_thirty_first_request_in_a_minute_is_told_when_to_come_back() {
    let rig = Rig::new();
    for _ in 0..30 {
        rig.ask("1").await;
    }
    rig.advance(MINUTE / 3).unwrap();
    let limited = rig.agent.request_execution(&ToolRequest::release("1")).await;
    let pause = limited.as_ref().unwrap_err().api().unwrap().retry_after.unwrap();
    assert_eq!(refusal(limited), "429 RATE_LIMITED");
    assert!(pause.as_secs() <= 40);
    rig.advance(pause).unwrap();
    Rig::on(rig.server).ask("1").await;
}

#[tokio::test]
async fn the_tenants_list_is_filtered_after_it_is_read() {
    let rig = Rig::new();
    let waiting = rig
        .agent
        .request_execution(
            &ToolRequest::release("10000124").purpose("Retrofit").idempotency_key("secret-key"),
        )
        .await
        .unwrap()
        .execution;
    for _ in 0..25 {
        rig.ask("1").await;
    }
    let path = format!("tenants/{}/executions?state=AWAITING_APPROVAL", rig.fixture().tenant_id);
    let first = rig.admin().raw(Method::GET, &path, None).await.unwrap();
    assert!(first["items"] == json!([]) && first["next_cursor"].is_string());
    let listed =
        rig.admin().executions(Some(ExecutionState::AwaitingApproval)).all().await.unwrap();
    assert_eq!(listed, [rig.read(&waiting).await]);
    assert_eq!(
        listed[0].details.facts,
        Some(json!({ "plant": "1000", "amount": eur("38500.00") }))
    );
    assert!(
        listed[0].details.purpose.is_some() && !json!(listed).to_string().contains("secret-key")
    );
    for query in ["&limit=0", "&limit=51", "&cursor=x", "S"] {
        assert_eq!(
            refusal(rig.admin().raw(Method::GET, &format!("{path}{query}"), None).await),
            "400 BAD_REQUEST"
        );
    }
}
