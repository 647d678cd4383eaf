//! Compares the mock with Prism, which serves fixed responses from the mock's own OpenAPI document.

use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use mandaitor_mock_server::MockServer;
use mandaitor_sdk::Connection;
use mandaitor_sdk::internal::http_client;
use mandaitor_sdk::reqwest::Client;

use crate::measure::*;
use crate::rig::{Mock, Server, mandaitor, saved, tests_folder};

pub async fn run() {
    heading(&BESIDE_A_PEER);
    let mock = Mock::start(false);
    let http = mock.http();
    let fixture = &mock.fixture;
    let document = http
        .get(format!("{}/openapi.json", fixture.base_url))
        .send()
        .await
        .unwrap()
        .bytes()
        .await
        .unwrap();
    std::fs::write(saved("openapi.json"), document).unwrap();

    let mut starts = [Vec::new(), Vec::new()];
    for run in 0..25 {
        let (is_prism, command) =
            if run % 5 == 0 { (1, prism()) } else { (0, mandaitor("mock serve")) };
        starts[is_prism].push(serve(http, command).await.2);
    }
    let [ours, theirs] = starts.map(median);
    beside("`mock serve`, start to first answer, beside Prism", ours, theirs, "ms", "0.1 or less");

    let agent = mock.agent();
    let id = mock.one_execution().await;
    let (_prism, prism_url, _) = serve(http, prism()).await;
    let reads = async |url: String, token: &str| {
        // Use new connections, because Node closes idle ones at about the time that the other
        // server's measurement ends.
        let connection = Connection::new(mock.connection.base_url().clone());
        let http = http_client(&connection, connection.base_url().url()).unwrap();
        throughput(async || {
            drop(
                http.get(&url)
                    .bearer_auth(token)
                    .send()
                    .await
                    .unwrap()
                    .error_for_status()
                    .unwrap()
                    .bytes()
                    .await,
            )
        })
        .await
    };
    let api_key = format!("{}:{}", fixture.tenant_id, fixture.api_key);
    for (who, token, path) in [
        ("an API key", &api_key, format!("/mandates/{}", fixture.mandate_id.as_ref().unwrap())),
        (
            "a person's token",
            &fixture.approver.token,
            format!("/tenants/{}/executions/{id}", fixture.tenant_id),
        ),
    ] {
        let ours = reads(format!("{}{path}", fixture.base_url), token).await;
        let theirs = reads(format!("{prism_url}{path}"), token).await;
        beside(&format!("Reads with {who}, beside Prism"), ours, theirs, "/s", "5 or more");
    }
    let ours = throughput(async || drop(agent.get_execution(&id).await.unwrap())).await;
    beside(
        "Reads with a DPoP session, beside Prism",
        ours,
        reads(format!("{prism_url}/executions/{id}"), "any").await,
        "/s",
        "5 or more",
    );

    alone("`MockServer::start()`, after the first", library_start(), "ms", "under 5 ms");
    let mut in_debug = Command::new(env!("CARGO"));
    in_debug.args(["bench", "--quiet", "--profile", "dev", "--bench", "peers", "--", "start"]);
    alone("The same in a debug build", printed(&mut in_debug), "ms", "under 5 ms");
}

pub fn library_start() -> f64 {
    let once = |_| {
        let start = Instant::now();
        let _running = MockServer::builder().start().unwrap();
        millis_since(start)
    };
    median(Vec::from_iter((0..51).map(once).skip(1)))
}

fn prism() -> Command {
    let mut command = Command::new("node");
    command
        .arg(tests_folder().join("bench/node_modules/@stoplight/prism-cli/dist/index.js"))
        .arg("mock")
        .arg(saved("openapi.json"));
    command.args(["--host", "127.0.0.1", "--verboseLevel", "silent"]);
    command
}

/// Starts a server on a free port. Returns the server, its base URL, and the time that passed until
/// it served the issuer's DID document.
async fn serve(http: &Client, mut command: Command) -> (Server, String, f64) {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let base_url = format!("http://127.0.0.1:{port}/v1");
    let start = Instant::now();
    let server = Server(
        command
            .args(["--port", &port.to_string()])
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    while !http
        .get(format!("{base_url}/did.json"))
        .send()
        .await
        .is_ok_and(|answer| answer.status() == 200)
    {
        assert!(start.elapsed() < Duration::from_secs(60), "{command:?} did not start");
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    (server, base_url, millis_since(start))
}
