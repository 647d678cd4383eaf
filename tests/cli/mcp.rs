//! What a model is told by `mandaitor mcp`.

use std::io::Write;
use std::time::Duration;

use mandaitor_mock_server::{Behavior, Fault, FaultKind};
use serde_json::{Value, json};

use crate::support::*;

const RELEASE_TOOL: &str = "sap_purchase_requisition_release";

struct Host {
    server: Running,
    replies: Box<dyn Iterator<Item = String>>,
    last_id: u32,
}

struct Reply {
    is_error: bool,
    content: Value,
}

impl Host {
    fn start(user: &User, line: &str) -> Self {
        let mut server = user.spawn(line);
        let mut host = Self { replies: Box::new(server.stdout_lines()), server, last_id: 0 };
        let client = json!({ "name": "test", "version": "1" });
        host.ask(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }),
        );
        host
    }

    fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = json!("2.0");
        writeln!(self.server.0.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn send(&mut self, method: &str, params: Value) -> u32 {
        self.last_id += 1;
        self.write(json!({ "id": self.last_id, "method": method, "params": params }));
        self.last_id
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        let mut replies =
            self.replies.by_ref().map(|line| serde_json::from_str::<Value>(&line).unwrap());
        replies.find(|reply| reply["id"] == id).unwrap()["result"].take()
    }

    fn call(&mut self, name: &str, arguments: Value) -> Reply {
        let mut result = self.ask("tools/call", json!({ "name": name, "arguments": arguments }));
        Reply { is_error: result["isError"] == true, content: result["structuredContent"].take() }
    }

    fn release(&mut self, number: &str) -> Reply {
        self.call(RELEASE_TOOL, json!({ "purchase_requisition": number }))
    }
}

impl Reply {
    /// With its times left out.
    fn next(&self) -> String {
        let next = text(&self.content["next"]);
        let words = next.split(' ').map(|word| if word.starts_with("20") { "TIME" } else { word });
        Vec::from_iter(words).join(" ")
    }
}

#[test]
fn a_file_of_tools_serves_in_place_of_the_route() {
    let world = World::new();
    world.agent.write("tools.json", world.agent.run("tools --json").out);
    let mut host = Host::start(&world.agent, "mcp --tools-file tools.json");
    assert_eq!(host.ask("tools/list", json!({}))["tools"].as_array().unwrap().len(), 3);
    assert_eq!(world.log().iter().filter(|call| call.path == "/v1/tools").count(), 1);
}

#[test]
fn a_denial_is_a_result() {
    let world = World::new();
    let denied = Host::start(&world.agent, "mcp").release("10000125");
    assert!(!denied.is_error && denied.content["receipt_verified"] == false);
    assert_eq!(denied.content["state_reason"], "AMOUNT_ABOVE_LIMIT");
    insta::assert_snapshot!(denied.next(), @"This execution wrote nothing. Do not ask again as it is; tell a person.");
}

#[test]
fn a_model_cannot_choose_the_key() {
    let world = World::new();
    let arguments = json!({ "purchase_requisition": "10000123", "idempotency_key": "made-up-key" });
    let refused = Host::start(&world.agent, "mcp").call(RELEASE_TOOL, arguments);
    assert!(refused.is_error && refused.content["error"] == "INVALID_ARGUMENTS");
    insta::assert_snapshot!(refused.next(), @"This call asked for nothing. Correct the request, and ask again.");
}

#[test]
fn an_approval_is_followed_with_get_execution() {
    let world = World::new();
    let mut host = Host::start(&world.agent, "mcp");
    let waiting = host.release("10000124");
    insta::assert_snapshot!(waiting.next(), @"A person must approve it first. Do not make a new request; call get_execution later. Expect an update by TIME");
    world.advance(Duration::from_secs(86_400)).unwrap();
    let arguments = json!({ "execution_id": waiting.content["execution_id"], "wait_seconds": 1e9 });
    assert_eq!(host.call("get_execution", arguments).content["state_reason"], "APPROVAL_EXPIRED");
}

#[test]
fn a_request_under_the_rate_limit_is_a_result_that_says_when() {
    let world = World::new();
    world.configure(|settings| settings.rate_limit_per_minute = Some(0)).unwrap();
    let limited = Host::start(&world.agent, "mcp").release("10000123");
    assert!(!limited.is_error && limited.content["execution_id"].is_null());
    insta::assert_snapshot!(limited.next(), @"The request has not been accepted yet. At TIME or later, call this tool again with the same arguments; that cannot write twice.");
}

#[test]
fn an_execution_that_cannot_be_read_is_not_called_unaccepted() {
    let world = World::new();
    let mut host = Host::start(&world.agent, "mcp");
    let done = host.release("10000123").content;
    world
        .configure(|settings| {
            settings.rate_limit_per_minute = Some(0);
            settings.rate_limit_reads = true;
        })
        .unwrap();
    let unread = host.release("10000123");
    assert_eq!(unread.content["execution_id"], done["execution_id"]);
    assert_eq!(unread.content["state"], "SUCCEEDED");
    assert_eq!(unread.content["receipt_verified"], false);
    insta::assert_snapshot!(unread.next(), @"Its outcome could not be checked, so do not rely on it. At TIME or later, call get_execution; do not make a new request.");
}

#[test]
fn a_call_that_is_cancelled_during_a_pause_makes_no_further_attempt() {
    let world = World::new();
    world.arm(Fault::times(FaultKind::RateLimited, 1)).unwrap();
    let mut host = Host::start(&world.agent, "-v mcp");
    let call = json!({ "name": RELEASE_TOOL, "arguments": { "purchase_requisition": "10000123" } });
    let id = host.send("tools/call", call);
    let mut log = host.server.stderr_lines();
    log.find(|line| line.contains("trying again")).unwrap();
    host.write(json!({ "method": "notifications/cancelled", "params": { "requestId": id } }));

    // Calls go on in the order in which they came, so the first would have gone before this one.
    assert_eq!(host.release("10000125").content["state"], "DENIED");
    assert_eq!(world.log().iter().filter(|call| call.path == "/v1/executions").count(), 2);
    assert_eq!(world.agent.json("journal list", 0)["state"], "DENIED");
}

#[test]
fn a_rotated_key_is_taken_up_from_the_profile_without_a_restart() {
    let world = World::new();
    let user = User::at(world.fixture());
    let admin = user.with("TOKEN", &world.fixture().admin.token);
    admin.run("setup --plant 1000 --approval-above 5000 --max-amount 9000").exits(0);
    let mut host = Host::start(&user, "mcp");
    assert_eq!(host.release("10000125").content["state"], "DENIED");

    let mut profile = user.read_json("home/profiles/default.json");
    let agents = block_on(world.admin().agents().all()).unwrap();
    let agent = agents.iter().find(|agent| agent.did.as_deref() == profile["agent_did"].as_str());
    let key = mandaitor_sdk::AgentKey::generate().unwrap();
    let agent_id = &agent.unwrap().agent_id;
    let public_key = key.public_jwk();
    let rotated = block_on(world.admin().rotate_agent_key(agent_id, &public_key)).unwrap();
    let pem = key.to_pem().unwrap();
    user.write("home/keys/default.pem", mandaitor_sdk::secrecy::ExposeSecret::expose_secret(&pem));
    profile["agent_key_id"] = json!(rotated.key_id);
    user.write("home/profiles/default.json", profile.to_string());

    assert_eq!(host.release("10000123").content["receipt_verified"], true);
}

#[test]
fn the_release_keeps_its_argument_where_the_service_sends_no_schema() {
    let (world, gateway) = crate::gateway::Gateway::start();
    gateway.rewrite(|answer| {
        if answer.path == "/tools" {
            answer.edit_json(|json| json["items"][0]["arguments_schema"] = Value::Null);
        }
    });
    let mut host = Host::start(&world.agent, "mcp");
    let tools = host.ask("tools/list", json!({}));
    assert_eq!(tools["tools"][0]["inputSchema"]["required"], json!(["purchase_requisition"]));
    assert!(!host.release("10000123").is_error);
}

#[test]
fn a_number_is_taken_for_a_string_wherever_that_loses_nothing() {
    let world = World::new();
    let mut host = Host::start(&world.agent, "mcp");
    let mut ask = |number| {
        host.call(RELEASE_TOOL, json!({ "purchase_requisition": number, "purpose": null })).content
    };
    let waiting = ask(json!("10000124"));
    for number in [json!(10000124), json!(10000124.0)] {
        assert_eq!(ask(number)["execution_id"], waiting["execution_id"]);
    }
    for number in [json!(10000124.5), json!(1e21), json!(-7), json!(true)] {
        assert_eq!(ask(number)["error"], "INVALID_ARGUMENTS");
    }
    let again = json!({ "execution_id": waiting["execution_id"], "wait_seconds": "0" });
    assert_eq!(host.call("get_execution", again).content["state"], "AWAITING_APPROVAL");
}

#[test]
fn a_result_names_its_record_and_what_really_happened() {
    let world = World::new();
    let mut host = Host::start(&world.agent, "mcp");
    let failed = host.release("10000128").content;
    assert_eq!(failed["record"], "10000128");
    assert_eq!(
        failed["detail"],
        "A read-back shows that the target system did not apply the write."
    );
    let waiting = host.release("10000124").content;
    let stored = block_on(world.admin().execution(&text(&waiting["execution_id"]))).unwrap();
    assert_eq!(
        waiting["approval_expires_at"],
        json!(stored.execution.approval.unwrap().expires_at)
    );
    world.approver.run("reject 10000124").exits(0);
    let rejected =
        host.call("get_execution", json!({ "execution_id": waiting["execution_id"] })).content;
    assert_eq!(rejected["record"], json!("10000124"));
    assert_eq!(rejected["detail"], json!("The approver rejected it."));
    assert!(rejected["approval_expires_at"].is_null());
}

#[test]
fn a_model_that_lost_its_context_finds_what_is_open() {
    let world = World::new();
    world.edit_requisition("1", Behavior::Inconclusive).unwrap();
    for line in ["1 --no-wait", "10000123", "10000124", "10000128 --no-wait"] {
        world.agent.run(&format!("{RELEASE}{line}"));
    }
    world.arm(Fault::times(FaultKind::DropRequest, 5)).unwrap();
    world.agent.run(&format!("{RELEASE}10000125")).exits(11);
    let mut host = Host::start(&world.agent, "mcp");
    let open = host.call("list_open_executions", json!({})).content;
    let gist =
        |it: &Value| format!("{} {} {} {}", it["record"], it["state"], it["error"], it["next"]);
    let lines = Vec::from_iter(open["executions"].as_array().unwrap().iter().map(gist));
    insta::assert_snapshot!(steady(&lines.join("\n")));
    host.call("get_execution", json!({ "execution_id": open["executions"][3]["execution_id"] }));
    assert_eq!(
        host.call("list_open_executions", json!({})).content["executions"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
}

#[test]
fn the_list_of_tools_follows_the_api_and_the_host_is_told() {
    let world = World::new();
    world.configure(|it| it.taxonomy_loaded = false).unwrap();
    let mut host = Host::start(&world.agent, "mcp");
    let count =
        |host: &mut Host| host.ask("tools/list", json!({}))["tools"].as_array().unwrap().len();
    assert_eq!(count(&mut host), 2);
    world.configure(|it| it.taxonomy_loaded = true).unwrap();
    host.send(
        "tools/call",
        json!({ "name": RELEASE_TOOL, "arguments": { "purchase_requisition": "10000123" } }),
    );
    let told = String::from_iter(host.replies.by_ref().take(2));
    assert!(
        told.contains("notifications/tools/list_changed") && told.contains("SUCCEEDED"),
        "{told}"
    );
    world.configure(|it| it.taxonomy_loaded = false).unwrap();
    assert_eq!(count(&mut host), 2);
    let gone = host.release("10000124").content;
    assert!(
        gone["error"] == "TOOL_NOT_AVAILABLE"
            && text(&gone["next"]).contains("list_open_executions")
    );
}

#[test]
fn the_sessions_audience_and_mandates_come_from_the_settings() {
    let world = World::new();
    let works = |user: &User| {
        Host::start(user, "mcp").release("10000124").content["state"] == "AWAITING_APPROVAL"
    };
    assert!(works(&world.agent.with("MANDATE_IDS", &format!("{}, ", world.mandate_id()))));
    assert!(!works(&world.agent.with("MANDATE_IDS", "mdt_other")));
    assert!(!works(&world.agent.with("TOKEN_AUDIENCE", "https://other.example")));
    let fixture = world.fixture();
    let profile = json!({ "format": 1, "base_url": fixture.base_url, "token_audience": "https://other.example" });
    world.agent.write("home/profiles/default.json", profile.to_string());
    world.agent.run(&format!("{RELEASE}10000123")).exits(4);
    let doctor = world.agent.with("MANDATE_IDS", "mdt_other").run("doctor");
    doctor.says("MANDAITOR_TOKEN_AUDIENCE").says("MANDAITOR_MANDATE_IDS");
}
