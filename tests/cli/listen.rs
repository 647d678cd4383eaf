//! `request --enqueue` and `listen`. tests/interop checks the signatures with another library.

use std::time::Duration;

use serde_json::{Value, json};
use wiremock::matchers::any;
use wiremock::{Mock, MockServer, ResponseTemplate};

use crate::support::*;

const SECRET: &str = "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz";

struct Receiver(MockServer);

impl Receiver {
    fn answering(response: ResponseTemplate) -> Self {
        block_on(async {
            let server = MockServer::builder().start().await;
            Mock::given(any()).respond_with(response).mount(&server).await;
            Self(server)
        })
    }

    fn listen(&self, world: &World) -> Ran {
        let line = format!("listen --until-idle --forward-to {}/hook/?code=hush", self.0.uri());
        world.agent.with("WEBHOOK_SECRET", SECRET).run(&line).exits(0)
    }

    /// Ordered by key, and then as they came.
    fn events(&self) -> Vec<Value> {
        let mut events = Vec::new();
        for request in block_on(self.0.received_requests()).unwrap() {
            let event: Value = request.body_json().unwrap();
            assert_eq!(request.headers["webhook-id"], text(&event["id"]));
            assert!(request.url.as_str().ends_with("/hook/?code=hush"));
            events.push(event);
        }
        events.sort_by_key(|event| text(&event["data"]["idempotency_key"]));
        events
    }

    fn types(&self) -> Vec<String> {
        self.events().iter().map(|event| text(&event["type"])).collect()
    }
}

fn enqueue(world: &World, number: &str, key: &str) -> Value {
    world.agent.json(&format!("{RELEASE}{number} --enqueue --idempotency-key {key}"), 8)
}

#[test]
fn what_is_enqueued_is_sent_by_listen_and_each_state_is_posted_once() {
    let world = World::new();
    assert_eq!(enqueue(&world, "10000123", "event-001")["is_new"], true);
    assert_eq!(enqueue(&world, "10000123", "event-001")["is_new"], false);
    enqueue(&world, "10000124", "event-002");
    enqueue(&world, "PR-1", "event-003");
    assert_eq!(world.log().len(), 0);
    world.agent.run("status").exits(0).says("QUEUED");

    let receiver = Receiver::answering(ResponseTemplate::new(204));
    assert!(!receiver.listen(&world).transcript().contains("hush"));
    let events = receiver.events();
    let mut printed =
        world.agent.json(&format!("get {}", text(&events[0]["data"]["execution_id"])), 0);
    printed["idempotency_key"] = json!("event-001");
    assert_eq!(events[0]["data"], printed);
    assert_eq!(events[2]["data"]["error"], "INVALID_ARGUMENTS");

    world.agent.run(&format!("mock approve {}", text(&events[1]["data"]["execution_id"]))).exits(0);
    receiver.listen(&world);
    let types = [
        "execution.succeeded",
        "execution.awaiting_approval",
        "execution.succeeded",
        "request.error",
    ];
    assert_eq!(receiver.types(), types);
    world.agent.run("status").exits(0).says("no open request");
}

#[test]
fn only_a_2xx_acknowledges_and_a_redirect_is_not_followed() {
    let world = World::new();
    enqueue(&world, "10000125", "event-001");
    let good = Receiver::answering(ResponseTemplate::new(200));
    let moved = ResponseTemplate::new(307).insert_header("location", good.0.uri());
    let mut ids = Vec::new();
    for response in [ResponseTemplate::new(500), ResponseTemplate::new(410), moved] {
        let refusing = Receiver::answering(response);
        refusing.listen(&world).says("will be posted again").says("1 to be delivered");
        ids.push(refusing.events()[0]["id"].clone());
        world.advance(Duration::from_secs(60)).unwrap();
    }
    assert_eq!(world.agent.run("status --json").exits(0).lines()[0]["undelivered"], 1);
    assert_eq!(good.events().len(), 0);
    good.listen(&world);
    assert_eq!(ids, vec![good.events()[0]["id"].clone(); 3]);
}

#[test]
fn a_request_that_is_withdrawn_or_too_old_is_posted_as_an_error_and_never_sent() {
    let world = World::new();
    enqueue(&world, "10000123", "event-001");
    world
        .agent
        .run(&format!("{RELEASE}10000124 --enqueue --send-within 1h --idempotency-key event-002"))
        .exits(8);
    world.agent.run("journal withdraw event-001").exits(0);
    world.agent.run("journal withdraw event-001").exits(1).says("is queued");
    world.advance(Duration::from_secs(3601)).unwrap();
    let receiver = Receiver::answering(ResponseTemplate::new(200));
    receiver.listen(&world);
    let codes = Vec::from_iter(receiver.events().iter().map(|it| text(&it["data"]["error"])));
    assert_eq!(codes, ["WITHDRAWN", "EXPIRED"]);
    assert_eq!(world.log().len(), 0);
    world.agent.run("journal list").exits(0).says("withdrawn");
}

#[test]
fn forgetting_an_entry_tells_each_key_that_waits_for_its_outcome() {
    let world = World::new();
    enqueue(&world, "10000124", "event-001");
    enqueue(&world, "10000124", "event-002");
    let receiver = Receiver::answering(ResponseTemplate::new(200));
    receiver.listen(&world);
    world.agent.run("journal forget event-002").exits(0).says("event-001 was enqueued");
    receiver.listen(&world).says("event-001  IN_DOUBT");
    let [waiting, error] = ["execution.awaiting_approval", "request.error"];
    assert_eq!(receiver.types(), [waiting, error, waiting, error]);
    let events = receiver.events();
    assert!(
        text(&events[1]["data"]["message"]).contains(&text(&events[0]["data"]["execution_id"]))
    );
    world.agent.run("status").exits(0).says("no open request");
}

#[test]
fn after_a_reset_of_the_mock_the_same_events_can_be_played_again() {
    let world = World::new();
    enqueue(&world, "10000124", "event-001");
    Receiver::answering(ResponseTemplate::new(200)).listen(&world);
    enqueue(&world, "10000123", "event-002");
    world.agent.run("mock reset").exits(0);
    assert_eq!(enqueue(&world, "10000124", "event-001")["is_new"], true);
    assert_eq!(enqueue(&world, "10000123", "event-002")["is_new"], true);
}

#[test]
fn a_withdrawal_leaves_the_requests_of_other_agents_alone() {
    let world = World::new();
    enqueue(&world, "10000123", "event-001");
    let other = world.agent.with("AGENT_DID", "did:example:another");
    other.run(&format!("{RELEASE}10000124 --enqueue --idempotency-key event-001")).exits(8);
    assert_eq!(other.json("journal withdraw event-001", 0)["withdrawn"], 1);
    assert_eq!(other.json("journal withdraw --all", 0)["withdrawn"], 0);
    world.agent.run("status").exits(0).says("event-001 waits for");
}

#[test]
fn it_takes_up_the_new_key_after_a_recovery_without_a_restart() {
    let world = World::new();
    let user = User::at(world.fixture());
    let admin = user.with("TOKEN", &world.fixture().admin.token);
    let setup = "setup --plant 1000 --approval-above 50000 --max-amount 90000";
    admin.run(setup).exits(0);
    let receiver = Receiver::answering(ResponseTemplate::new(200));
    let line = format!("listen --forward-to {}", receiver.0.uri());
    let mut listening = user.with("WEBHOOK_SECRET", SECRET).spawn(&line);
    let mut log = listening.stderr_lines();
    log.next().unwrap();

    admin.run("kill-switch --reason leak --yes").exits(0);
    admin.run(&format!("{setup} --new-key")).exits(0);
    user.run(&format!("{RELEASE}10000123 --enqueue --idempotency-key event-001")).exits(8);
    let delivered = listening.stdout_lines().next().unwrap();
    assert!(delivered.ends_with("execution.succeeded  event-001"), "{delivered}");
}

#[test]
fn it_refuses_to_start_without_a_secret_or_with_an_unsafe_address() {
    let world = World::new();
    let line = "listen --until-idle --forward-to";
    for secret in ["", "whsec_c2hvcnQ=", &SECRET[6..]] {
        let user = world.agent.with("WEBHOOK_SECRET", secret);
        user.run(&format!("{line} http://127.0.0.1:1")).exits(4).says("MANDAITOR_WEBHOOK_SECRET");
    }
    let user = world.agent.with("WEBHOOK_SECRET", SECRET);
    user.run(&format!("{line} http://hooks.example")).exits(2).says("--allow-http");
    user.run(&format!("{line} http://hooks.example --allow-http")).exits(0);
    user.run(&format!("{line} https://me:secret@hooks.example")).exits(2).says("password");
    user.run(&format!("{line} hooks.example")).exits(2).says("http or https");
    user.with("JOURNAL", "memory").run(&format!("{RELEASE}1 --enqueue")).exits(2).says("memory");
    user.with("JOURNAL", "memory")
        .run(&format!("{line} http://127.0.0.1:1"))
        .exits(2)
        .says("memory");
}

#[cfg(unix)]
#[test]
fn it_takes_requests_that_come_later_and_ends_cleanly_on_sigterm() {
    let world = World::new();
    let receiver = Receiver::answering(ResponseTemplate::new(200));
    let line = format!("listen --forward-to {}/hook/?code=hush", receiver.0.uri());
    let mut listening = world.agent.with("WEBHOOK_SECRET", SECRET).spawn(&line);
    let mut log = listening.stderr_lines();
    log.next().unwrap();
    enqueue(&world, "10000123", "event-001");
    let mut lines = listening.stdout_lines();
    assert!(lines.next().unwrap().ends_with("execution.succeeded  event-001"));
    listening.signal("TERM");
    assert!(listening.0.wait().unwrap().success());
    world.agent.run("status").exits(0).says("no open request");
}
