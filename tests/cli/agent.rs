//! Tests `mandaitor demo`, and the output and exit code of `mandaitor request` for each outcome.

use insta::assert_snapshot;
use mandaitor_mock_server::Behavior;

use crate::support::*;

#[test]
fn the_demo_shows_the_guides_six_outcomes_and_touches_no_settings() {
    let user = User::new().with("BASE_URL", "not a URL");
    assert_snapshot!(user.run("demo").exits(0).out, @r"
    REQUISITION  PLANT  AMOUNT         STATE      REASON                 RECEIPT
    10000123     1000   4850.00 EUR    SUCCEEDED  CONFIRMED              verified
    10000124     1000   38500.00 EUR   SUCCEEDED  CONFIRMED              verified
    10000125     1000   240000.00 EUR  DENIED     AMOUNT_ABOVE_LIMIT     none
    10000126     2000   3200.00 EUR    DENIED     NO_COVERING_MANDATE    none
    10000127     1000   950.00 EUR     SUCCEEDED  RESOLVED_BY_READ_BACK  verified
    10000128     1000   620.00 EUR     FAILED     RESOLVED_BY_READ_BACK  verified
    ");
    let lines = user.run("demo --json").exits(0).lines();
    assert_eq!(
        lines.iter().map(|line| line["receipt_verified"] == true).collect::<Vec<_>>(),
        [true, true, false, false, true, true]
    );
    assert!(
        lines[1]["execution"]["approval"]["approved_at"].is_string() && !user.path("home").exists()
    );
}

/// What `request` prints for a requisition. `get` and `wait` must then agree with it.
fn outcome_of(world: &World, number: &str, state: &str) -> String {
    let requested = world.agent.run(&format!("{RELEASE}{number}"));
    let id = text(&world.admin.json("executions list", 0)["execution_id"]);
    for line in [format!("get {id}"), format!("wait {id} --timeout 1ms")] {
        assert_eq!(world.agent.json(&line, requested.code)["state"], state);
    }
    requested.transcript()
}

#[test]
fn a_success_exits_0() {
    assert_snapshot!(outcome_of(&World::new(), "10000123", "SUCCEEDED"));
}

#[test]
fn a_denial_exits_6() {
    assert_snapshot!(outcome_of(&World::new(), "10000125", "DENIED"));
}

#[test]
fn a_failure_exits_7() {
    assert_snapshot!(outcome_of(&World::new(), "10000128", "FAILED"));
}

#[test]
fn a_waiting_approval_exits_8() {
    assert_snapshot!(outcome_of(&World::new(), "10000124", "AWAITING_APPROVAL"));
}

/// A world with an execution that no read-back settles, and its id.
fn unknown_execution() -> (World, String) {
    let world = World::new();
    world.edit_requisition("1", Behavior::Inconclusive).unwrap();
    let id = text(&world.agent.json(&format!("{RELEASE}1 --no-wait"), 8)["execution_id"]);
    (world, id)
}

#[test]
fn an_unknown_outcome_exits_9() {
    let (world, id) = unknown_execution();
    assert_eq!(world.agent.json(&format!("wait {id} --timeout 1ms"), 9)["state"], "UNKNOWN");
    assert_snapshot!(world.agent.run(&format!("get {id}")).transcript());
}

#[test]
fn resolving_as_failed_warns_of_a_second_write_and_needs_a_yes() {
    let (world, id) = unknown_execution();
    let line = format!("executions resolve {id} --outcome failed --evidence Looked");
    assert_snapshot!(world.admin.run(&line).transcript());
    world.agent.run(&format!("get {id}")).exits(9);
}

#[test]
fn a_success_on_a_persons_word_exits_12() {
    let (world, id) = unknown_execution();
    let line = format!("executions resolve {id} --outcome succeeded --evidence Looked --yes");
    world.admin.run(&line).exits(0);
    assert_snapshot!(world.agent.run(&format!("get {id}")).transcript());
}

#[test]
fn each_refusal_has_its_exit_code_and_its_name() {
    let world = World::new();
    let with_wrong_key = world.agent.with("AGENT_KEY_ID", "other");
    for (user, line, code, error) in [
        (&world.agent, "get exe_0", 1, "EXECUTION_NOT_FOUND"),
        (&world.agent, "request other.tool", 1, "TOOL_NOT_ENABLED"),
        (&world.agent, &format!("{RELEASE}1 --idempotency-key short"), 2, "INVALID_REQUEST"),
        (&world.agent, "request tool no-equals-sign", 2, "USAGE"),
        (&with_wrong_key, "get exe_0", 4, "invalid_client"),
        (&world.approver, "get exe_0", 4, "NO_CREDENTIAL"),
    ] {
        assert_eq!(user.json(line, code)["error"], error, "{line}");
    }
}

#[test]
fn success_is_never_reported_without_a_verified_receipt() {
    let world = World::new();
    let refused =
        world.agent.with("ISSUER", "did:web:other.example").json(&format!("{RELEASE}10000123"), 3);
    assert!(refused["error"] == "UNTRUSTED_ISSUER" && refused["idempotency_key"].is_string());
    assert_eq!(
        world.agent.json(&format!("{RELEASE}10000123"), 0)["execution_id"],
        refused["execution_id"]
    );
}

#[test]
fn a_result_that_cannot_be_saved_is_not_asked_for() {
    let world = World::new();
    world.agent.write("no", "a file, so no folder can be made there");
    world
        .agent
        .run(&format!("{RELEASE}10000123 --out no/such/folder.json"))
        .exits(2)
        .says("cannot write");
    assert!(world.log().is_empty());
}

#[test]
fn resetting_from_the_cli_clears_only_its_own_journal_entries() {
    let world = World::new();
    let other = World::new();
    let fixture = other.fixture().agent.as_ref().unwrap();
    let elsewhere = world
        .agent
        .with("BASE_URL", &other.fixture().base_url)
        .with("AGENT_DID", &fixture.did)
        .with("AGENT_KEY_ID", &fixture.key_id)
        .with("AGENT_KEY", &fixture.private_key);
    elsewhere.run(&format!("{RELEASE}10000124")).exits(8);
    for reset in [
        format!("connectors reset {} --yes", world.fixture().connector_id.as_ref().unwrap()),
        "mock reset".to_owned(),
    ] {
        world.agent.run(&format!("{RELEASE}10000123")).exits(0);
        world.agent.with("TOKEN", &world.fixture().admin.token).run(&reset).exits(0);
        assert_eq!(world.agent.json("journal list", 0)["agent_did"], fixture.did.as_str());
    }
    other.reset().unwrap();
    elsewhere.run(&format!("{RELEASE}10000124")).exits(1).says("--new");
}

#[test]
fn a_flag_for_a_list_or_a_queue_is_never_ignored() {
    let world = World::new();
    for flags in [
        "--send-within 1h --no-wait",
        "--send-within 1h --timeout 5s",
        "--retry --idempotency-key event-4711",
        "--out-dir out --new",
        "--sheet Week --enqueue",
    ] {
        world.agent.run(&format!("{RELEASE}10000123 {flags}")).exits(2);
    }
    assert!(world.writes().unwrap().is_empty());
}
