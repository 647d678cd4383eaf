//! What guards the server, and its control routes.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use mandaitor_mock_server::{MockError, MockServer};
use mandaitor_sdk::internal::http_client;
use mandaitor_sdk::{BaseUrl, Connection, ToolRequest};
use reqwest::Method;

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
        (post(" ".repeat((1 << 20) - 1) + "[]"), 413, "1 MiB"),
        (post(" ".repeat((1 << 20) - 2) + "[]"), 400, "object"),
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
async fn beyond_loopback_it_needs_a_control_token() {
    let everywhere = || MockServer::builder().host([0, 0, 0, 0].into());
    for builder in [
        everywhere(),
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
    let done = agent.execute(&ToolRequest::release("10000123")).await.unwrap();
    assert_eq!(done.receipt().unwrap().claims().iss, "did:web:mock.test:v1");
    let http = http_client(&connection, connection.base_url().url()).unwrap();
    for path in [
        "/_mock/fixture",
        &format!("/t/{}/lab", server.fixture().tenant_id),
        "/oidc/authorize",
        "/oidc/activate",
    ] {
        let get = || http.get(format!("http://mock.test{path}"));
        assert_eq!(send(get()).await.0, 401);
        assert_eq!(send(get().bearer_auth("wrong")).await.0, 401);
        assert_ne!(send(get().bearer_auth("sesame")).await.0, 401);
    }
}

#[tokio::test]
async fn a_port_that_is_mapped_after_the_start_serves_receipts_too() {
    let rig = Rig::new();
    let outer = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, inner) = (outer.local_addr().unwrap().port(), rig.server.address());
    tokio::spawn(async move {
        while let Ok((mut from, _)) = outer.accept().await {
            let mut to = tokio::net::TcpStream::connect(inner).await.unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut from, &mut to).await });
        }
    });
    let asked = rig.http(Method::GET, "/_mock/fixture").header("host", format!("127.0.0.1:{port}"));
    let base_url = BaseUrl::parse(send(asked).await.1["base_url"].as_str().unwrap()).unwrap();
    assert_eq!(base_url.url().port(), Some(port));

    let connection = Connection::new(base_url).http(|builder| builder.no_proxy());
    let agent = rig.agent_builder().connection(connection).build().unwrap();
    let done = agent.execute(&ToolRequest::release("10000123")).await.unwrap();
    assert!(done.receipt().unwrap().claims().iss.contains(&port.to_string()));
}

#[tokio::test]
async fn the_health_route_needs_no_token() {
    let rig = Rig::on(MockServer::builder().control_token("sesame").start().unwrap());
    assert_eq!(send(rig.http(Method::GET, "/_mock/health")).await.0, 200);
}

#[test]
fn a_client_that_stalls_is_cut_off() {
    let server = MockServer::builder().client_timeout(Duration::from_millis(20)).start().unwrap();
    let half_a_body = "POST /v1/mandates HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{";
    for sent in ["", "GET / HT", half_a_body] {
        let mut stream = TcpStream::connect(server.address()).unwrap();
        stream.set_read_timeout(Some(MINUTE)).unwrap();
        stream.write_all(sent.as_bytes()).unwrap();
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
}
