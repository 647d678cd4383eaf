//! What guards the server, and its control routes.

use mandaitor_mock_server::{MockError, MockServer};
use mandaitor_sdk::internal::http_client;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn foreign_hosts_and_origins_are_refused() {
    let rig = Rig::new();
    let own = format!("http://localhost:{}", rig.server.address().port());
    for (name, value, status) in [
        ("host", "evil.example", 403),
        ("host", "localhost.evil.example", 403),
        ("origin", "https://evil.example", 403),
        ("origin", "http://localhost:1", 403),
        ("origin", "null", 403),
        ("sec-fetch-site", "cross-site", 403),
        ("host", "[::1]:9", 201),
        ("origin", &own, 201),
    ] {
        assert_eq!(
            send(rig.http(Method::POST, "/_mock/tenants").header(name, value)).await.0,
            status,
            "{name}: {value}"
        );
    }
}

#[tokio::test]
async fn a_bad_body_or_route_gets_the_apis_error_form() {
    let rig = Rig::new();
    let nested = |depth| format!("{{\"metadata\":{}{}}}", "[".repeat(depth), "]".repeat(depth));
    let post = |body: String| {
        rig.http(Method::POST, "/v1/mandates").bearer_auth(&rig.fixture().admin.token).body(body)
    };
    for (request, status, said) in [
        (post(" ".repeat(4 << 20)), 413, "1 MiB"),
        (post(nested(32)), 400, "32 levels"),
        (post(nested(100_000)), 400, "recursion"),
        (post("[]".into()), 400, "object"),
        (post(r#"{"metadata":{"$serde_json::private::RawValue":"[]"}}"#.into()), 400, "reserved"),
        (post(r#"{"a":1,"a":2}"#.into()), 400, "repeated"),
        (rig.http(Method::GET, "/v1/nothing"), 404, "route"),
        (rig.http(Method::DELETE, "/v1/mandates"), 405, "method"),
        (
            rig.http(Method::GET, "/v1/mandates/%ff").bearer_auth(&rig.fixture().admin.token),
            400,
            "path",
        ),
    ] {
        let (answered, body) = send(request).await;
        assert!(
            answered == status && body["error"].is_string() && body.to_string().contains(said),
            "{answered} {body}"
        );
    }
}

#[tokio::test]
async fn beyond_loopback_it_needs_a_public_url_and_a_control_token() {
    let everywhere = || MockServer::builder().host([0, 0, 0, 0].into());
    for builder in [
        everywhere().control_token("t"),
        everywhere().public_url("http://mock:7447"),
        MockServer::builder().public_url("http://mock:7447"),
    ] {
        assert!(matches!(builder.start(), Err(MockError::Exposed(_))));
    }
    let hosted =
        MockServer::builder().public_url("https://api.mandaitor.io/v1").control_token("t").start();
    assert!(matches!(hosted, Err(MockError::PublicUrl(_))));

    // The name `mock.test` is resolved to the loopback listener, as a CI network would resolve it.
    let server = MockServer::builder()
        .public_url("http://mock.test")
        .control_token("sesame")
        .start()
        .unwrap();
    let address = server.address();
    let connection =
        server.connection().http(move |builder| builder.no_proxy().resolve("mock.test", address));
    let agent = server.agent_builder().connection(connection.clone()).build().unwrap();
    let done = agent.execute(&mandaitor_sdk::ToolRequest::release("10000123")).await.unwrap();
    assert_eq!(done.receipt().unwrap().claims().iss, "did:web:mock.test:v1");
    let http = http_client(&connection, connection.base_url().url()).unwrap();
    for path in
        ["/_mock/fixture", &format!("/t/{}/lab", server.fixture().tenant_id), "/oidc/authorize"]
    {
        let get = || http.get(format!("http://mock.test{path}"));
        assert_eq!([send(get()).await.0, send(get().bearer_auth("wrong")).await.0], [401, 401]);
        assert_ne!(send(get().bearer_auth("sesame")).await.0, 401);
    }
}

#[tokio::test]
async fn the_control_routes_do_what_the_handle_does() {
    let rig = Rig::new();
    let tenant = &rig.fixture().tenant_id;
    let call = async |method: Method, route: &str, body: Value| {
        send(rig.http(method, &format!("/_mock/tenants/{tenant}/{route}")).body(body.to_string()))
            .await
    };
    assert_eq!(send(rig.http(Method::GET, "/_mock/fixture")).await.1, json!(rig.fixture()));
    let (_, empty) = send(rig.http(Method::POST, "/_mock/tenants").body(r#"{"empty":true}"#)).await;
    assert!(
        empty["agent"].is_null() && rig.server.tenant(empty["tenant_id"].as_str().unwrap()).is_ok()
    );

    let edit = json!({ "plant": "1000", "amount": eur("20000"), "behavior": "refuse" });
    assert_eq!(call(Method::PUT, "requisitions/010000123", edit).await.1["version"], 2);
    assert_eq!(
        call(Method::PATCH, "settings", json!({ "rate_limit_per_minute": null })).await.1["approvals_per_day"],
        20
    );
    assert_eq!(
        call(Method::POST, "faults", json!({ "kind": "audit_unavailable", "times": 3 })).await.1["count"],
        1
    );
    assert_eq!(
        call(Method::POST, "faults", json!({ "kind": "audit_unavailable", "times": 0 })).await.1["count"],
        0
    );
    assert!(
        call(
            Method::POST,
            "people",
            json!({ "role": "viewer", "subject_id": rig.fixture().admin.subject_id })
        )
        .await
        .1["token"]
            .is_string()
    );
    let approved = rig.approve(&rig.ask("10000123").await).await.unwrap();
    let write = json!([{ "execution_id": approved.execution_id, "purchase_requisition": "10000123", "applied": false }]);
    assert_eq!(call(Method::GET, "writes", json!({})).await.1["items"], write);
    assert_eq!(
        call(Method::GET, "mail", json!({})).await.1["items"][0]["to"],
        "approver@example.com"
    );
    assert_eq!(call(Method::GET, "log", json!({})).await.1["items"], json!(rig.log()));
    call(Method::POST, "clock", json!({ "advance_seconds": 3600 })).await;
    assert!(rig.now().unwrap() > jiff::Timestamp::now() + HOUR - MINUTE);

    for (method, route, body) in [
        (Method::POST, "clock", json!({ "advance_seconds": -1 })),
        (Method::POST, "clock", json!({ "advance_seconds": 1e18 })),
        (Method::PATCH, "settings", json!({ "hold_write": true })),
        (Method::POST, "faults", json!({ "kind": "fire" })),
        (Method::PUT, "requisitions/1", json!({ "plant": "1/2" })),
    ] {
        assert_eq!(call(method, route, body).await.0, 400, "{route}");
    }
    assert_eq!(call(Method::POST, "reset", json!({})).await.1, json!(rig.fixture()));
    assert!(
        rig.writes().unwrap().is_empty() && rig.now().unwrap() < jiff::Timestamp::now() + MINUTE
    );
    assert_eq!(rig.outcome("10000123").await, "SUCCEEDED CONFIRMED");
    rig.admin().disable_tool(mandaitor_sdk::model::RELEASE_TOOL).await.unwrap();
}
