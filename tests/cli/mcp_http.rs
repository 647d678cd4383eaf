//! `mandaitor mcp --http`.

use std::io::{self, Read, Write};
use std::net::TcpStream;

use mandaitor_mock_server::{Fault, FaultKind};
use serde_json::{Value, json};

use crate::support::*;

const TOKEN: &str = "Authorization: Bearer s3cret-0123456789";

pub struct HttpServer {
    pub process: Running,
    pub address: String,
}

impl HttpServer {
    /// `None` if it ends before it serves.
    pub fn start(user: &User, flags: &str) -> Option<Self> {
        let mut process = user
            .with("MCP_TOKEN", "s3cret-0123456789")
            .spawn(&format!("--json mcp --http 127.0.0.1:0 {flags}"));
        let first: Value = serde_json::from_str(&process.stdout_lines().next()?).unwrap();
        let address = first["url"].as_str()?.split('/').nth(2)?.to_owned();
        Some(Self { process, address })
    }
}

/// The status and the body. `headers` may replace `Host`.
fn post(address: &str, headers: &[&str], body: &Value) -> io::Result<(u16, String)> {
    let (head, body) = exchange(address, headers, body)?;
    Ok((head[9..12].parse().unwrap(), body))
}

/// The response's head and its body.
fn exchange(address: &str, headers: &[&str], body: &Value) -> io::Result<(String, String)> {
    let mut stream = TcpStream::connect(address)?;
    let host = format!("Host: {address}");
    let own_host = Some(host.as_str()).filter(|_| headers.iter().all(|it| !it.starts_with("Host")));
    let headers =
        String::from_iter(headers.iter().copied().chain(own_host).map(|it| format!("{it}\r\n")));
    let body = body.to_string();
    let fixed = "Content-Type: application/json\r\nAccept: application/json, text/event-stream\r\nConnection: close";
    let request = format!(
        "POST /mcp HTTP/1.1\r\n{headers}{fixed}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    stream.write_all(request.as_bytes())?;
    let mut response = String::new();
    stream.read_to_string(&mut response)?;
    let (head, body) = response.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok((head.to_owned(), body.to_owned()))
}

fn release_call(number: &str) -> Value {
    let call = json!({ "name": "sap_purchase_requisition_release", "arguments": { "purchase_requisition": number } });
    json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call })
}

/// What the model is told, or `null` if the server does not answer.
pub fn release_at(address: &str, number: &str) -> Value {
    let body = post(address, &[TOKEN], &release_call(number)).map(|(_, body)| body);
    let mut answer: Value = serde_json::from_str(&body.unwrap_or_default()).unwrap_or_default();
    answer["result"]["structuredContent"].take()
}

#[test]
fn only_a_caller_with_the_token_and_an_allowed_host_and_origin_gets_through() {
    let world = World::new();
    let server =
        HttpServer::start(&world.agent, "--allow-host mcp --allow-origin https://app.example")
            .unwrap();
    let status =
        |headers: &[&str]| post(&server.address, headers, &release_call("10000123")).unwrap().0;
    for (headers, refusal) in [
        (&[][..], 401),
        (&["Authorization: Bearer s3cre"], 401),
        (&["Authorization: Basic s3cret-0123456789"], 401),
        (&[TOKEN, "Host: other.example"], 403),
        (&[TOKEN, "Origin: https://app.example:8443"], 403),
        (&[TOKEN, "Origin: http://localhost:1"], 403),
        (&[TOKEN, "Origin: null"], 403),
    ] {
        assert_eq!(status(headers), refusal, "{headers:?}");
    }
    assert_eq!(world.log().len(), 0);
    assert_eq!(status(&[TOKEN, "Host: mcp:8080", "Origin: https://app.example"]), 200);
    assert_eq!(release_at(&server.address, "10000123")["replayed"], true);
}

#[test]
fn it_does_not_start_without_a_token_or_for_other_machines_without_a_chosen_journal() {
    let world = World::new();
    world.agent.run("mcp --http 127.0.0.1:0").exits(4).says("MANDAITOR_MCP_TOKEN");
    let with_token = world.agent.with("MCP_TOKEN", "s3cret-0123456789");
    world.agent.with("MCP_TOKEN", "abc").run("mcp --http 8080").exits(4).says("16 characters");
    with_token
        .run(&format!("mcp --http {}", world.fixture().base_url.split('/').nth(2).unwrap()))
        .exits(2)
        .says("another port");
    with_token.run("mcp --http 8080").exits(2).says("HOST:PORT");
    let mut exposed = with_token.command("mcp --http 0.0.0.0:0");
    let refused =
        exposed.env_remove("MANDAITOR_HOME").env("HOME", world.agent.path("")).output().unwrap();
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("needs MANDAITOR_JOURNAL"));
}

#[test]
fn on_sigterm_it_takes_no_new_call_and_finishes_the_one_under_way() {
    let world = World::new();
    world.configure(|it| it.hold_writes = true).unwrap();
    let mut server = HttpServer::start(&world.agent, "-v").unwrap();
    let mut log = server.process.stderr_lines();
    std::thread::scope(|threads| {
        let call = threads.spawn(|| release_at(&server.address, "10000123"));
        log.find(|line| line.contains("status=201") || line.contains("status=202")).unwrap();
        server.process.signal("TERM");
        log.find(|line| line.contains("Stopping")).unwrap();
        assert!(TcpStream::connect(&server.address).is_err());
        world.configure(|it| it.hold_writes = false).unwrap();
        assert_eq!(call.join().unwrap()["receipt_verified"], true);
    });
    assert!(server.process.0.wait().unwrap().success());
}

#[test]
fn a_request_may_have_1_mib() {
    let world = World::new();
    let server = HttpServer::start(&world.agent, "").unwrap();
    for (excess, status) in [(1, 413), (0, 200)] {
        let mut call = release_call("10000123");
        call["id"] = "".into();
        call["id"] = "1".repeat((1 << 20) + excess - call.to_string().len()).into();
        assert_eq!(post(&server.address, &[TOKEN], &call).unwrap().0, status);
    }
}

#[test]
fn its_log_shows_no_token() {
    let world = World::new();
    let mut server = HttpServer::start(&world.agent, "-v").unwrap();
    let log = server.process.stderr_lines();
    assert_eq!(release_at(&server.address, "10000123")["receipt_verified"], true);
    drop(server);
    let log = String::from_iter(log);
    assert!(log.contains("status=") && !log.contains("s3cret"), "{log}");
}

/// The header with which a new client names itself from then on.
fn initialize(address: &str) -> String {
    let client = json!({ "name": "test", "version": "1" });
    let params =
        json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
    let request = json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params });
    let (head, _) = exchange(address, &[TOKEN], &request).unwrap();
    head.lines().find(|line| line.starts_with("mcp-session-id:")).unwrap().to_owned()
}

fn cancel(address: &str, headers: &[&str]) -> u16 {
    let notification = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 1 } });
    post(address, headers, &notification).unwrap().0
}

/// Starts a call that has to retry, lets `meanwhile` act, and counts the writes once it has ended.
fn writes_of_a_retrying_call(
    world: &World,
    server: &mut HttpServer,
    headers: &[&str],
    meanwhile: impl FnOnce(&str),
) -> usize {
    world.arm(Fault::times(FaultKind::TargetUnavailable, 1000)).unwrap();
    let mut log = server.process.stderr_lines();
    std::thread::scope(|threads| {
        let call = threads.spawn(|| post(&server.address, headers, &release_call("10000123")));
        log.find(|line| line.contains("trying again")).unwrap();
        meanwhile(&server.address);
        world.arm(Fault::times(FaultKind::TargetUnavailable, 0)).unwrap();
        call.join().unwrap().unwrap();
    });
    world.writes().unwrap().len()
}

#[test]
fn a_call_that_a_notification_cancels_makes_no_further_attempt() {
    let world = World::new();
    let mut server = HttpServer::start(&world.agent, "-v").unwrap();
    let cancel_it = |address: &str| assert_eq!(cancel(address, &[TOKEN]), 202);
    assert_eq!(writes_of_a_retrying_call(&world, &mut server, &[TOKEN], cancel_it), 0);
}

#[test]
fn only_its_own_client_cancels_a_call() {
    let world = World::new();
    let mut server = HttpServer::start(&world.agent, "-v").unwrap();
    let (own, other) = (initialize(&server.address), initialize(&server.address));
    let others_try = |address: &str| {
        assert_eq!(cancel(address, &[TOKEN, &other]), 202);
        assert_eq!(cancel(address, &[TOKEN, &own, "Origin: https://other.example"]), 403);
    };
    assert_eq!(writes_of_a_retrying_call(&world, &mut server, &[TOKEN, &own], others_try), 1);
}

#[test]
fn a_cancellation_that_overtakes_its_call_still_counts() {
    let world = World::new();
    let server = HttpServer::start(&world.agent, "").unwrap();
    let session = initialize(&server.address);
    cancel(&server.address, &[TOKEN, &session]);
    post(&server.address, &[TOKEN, &session], &release_call("10000123")).unwrap();
    assert_eq!(world.writes().unwrap().len(), 0);
}

/// Sends `head` as it is, and gives the whole response.
fn raw(address: &str, head: &str, body: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    let length = body.len();
    write!(
        stream,
        "{head}\r\nHost: {address}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
    )
    .unwrap();
    io::read_to_string(stream).unwrap()
}

#[test]
fn a_health_check_a_client_of_plain_json_and_a_browser_are_answered() {
    let world = World::new();
    let server = HttpServer::start(&world.agent, "--allow-origin https://app.example").unwrap();
    let is_ok = |response: &str| response.starts_with("HTTP/1.1 200");
    assert!(is_ok(&raw(&server.address, "GET /health HTTP/1.1", "")));

    let preflight = |origin: &str| {
        let asked =
            "Access-Control-Request-Method: POST\r\nAccess-Control-Request-Headers: authorization";
        raw(&server.address, &format!("OPTIONS /mcp HTTP/1.1\r\nOrigin: {origin}\r\n{asked}"), "")
    };
    let allowed = preflight("https://app.example");
    assert!(is_ok(&allowed) && allowed.contains("access-control-allow-headers: authorization"));
    assert!(!preflight("https://other.example").contains("access-control"));

    let json_only = "Accept: application/json\r\nContent-Type: application/json";
    let head =
        format!("POST /mcp HTTP/1.1\r\n{TOKEN}\r\n{json_only}\r\nOrigin: https://app.example");
    let called = raw(&server.address, &head, &release_call("10000123").to_string());
    assert!(is_ok(&called) && called.contains("content-type: application/json"), "{called}");
    assert!(called.contains("access-control-allow-origin: https://app.example"));
}

#[test]
fn a_403_says_which_header_was_refused() {
    let world = World::new();
    let server = HttpServer::start(&world.agent, "").unwrap();
    for (header, flag, other_flag) in [
        ("Host: other.example", "--allow-host", "--allow-origin"),
        ("Origin: https://other.example", "--allow-origin", "--allow-host"),
    ] {
        let (_, body) = post(&server.address, &[TOKEN, header], &release_call("10000123")).unwrap();
        assert!(body.contains(flag) && !body.contains(other_flag), "{body}");
    }
}

#[test]
fn silent_connections_beyond_the_limit_of_open_files_keep_no_call_out() {
    let world = World::new();
    let serve = format!("-c 'ulimit -n 128; exec \"$0\" --json mcp --http 127.0.0.1:0' '{BINARY}'");
    let mut shell =
        world.agent.with("MCP_TOKEN", "s3cret-0123456789").program("sh".as_ref(), &serve);
    let mut process = Running(shell.stdout(std::process::Stdio::piped()).spawn().unwrap());
    let first: Value = serde_json::from_str(&process.stdout_lines().next().unwrap()).unwrap();
    let address = text(&first["url"]).split('/').nth(2).unwrap().to_owned();
    let _silent = Vec::from_iter((0..200).map(|_| TcpStream::connect(&address).unwrap()));
    assert_eq!(release_at(&address, "10000123")["receipt_verified"], true);
}

#[test]
fn on_sigterm_half_a_request_is_not_waited_for() {
    let world = World::new();
    world.configure(|it| it.hold_writes = true).unwrap();
    let mut server = HttpServer::start(&world.agent, "-v").unwrap();
    let mut log = server.process.stderr_lines();
    let mut half = TcpStream::connect(&server.address).unwrap();
    write!(half, "POST /mcp HTTP/1.1\r\nHo").unwrap();
    std::thread::scope(|threads| {
        let call = threads.spawn(|| release_at(&server.address, "10000123"));
        log.find(|line| line.contains("status=201")).unwrap();
        server.process.signal("TERM");
        // It is closed while the call is still in progress, and so long before any timeout.
        assert_eq!(half.read(&mut [0]).unwrap_or(0), 0);
        world.configure(|it| it.hold_writes = false).unwrap();
        assert_eq!(call.join().unwrap()["receipt_verified"], true);
    });
}
