use mandaitor_mock_server::Behavior;

use crate::support::*;

#[test]
fn the_demo_shows_the_guides_six_outcomes_and_touches_no_settings() {
    let user = User::new().with("BASE_URL", "not a URL");
    insta::assert_snapshot!(user.run("demo").exits(0).out, @r"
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

#[test]
fn each_outcome_has_its_exit_code() {
    let world = World::new();
    world.edit_requisition("1", Behavior::Inconclusive).unwrap();
    for (number, code, state) in [
        ("10000123", 0, "SUCCEEDED"),
        ("10000125", 6, "DENIED"),
        ("10000128", 7, "FAILED"),
        ("10000124", 8, "AWAITING_APPROVAL"),
        ("1", 9, "UNKNOWN"),
    ] {
        let id = text(
            &world
                .agent
                .json(&format!("{RELEASE}{number} --no-wait"), if code == 6 { 6 } else { 8 })["execution_id"],
        );
        assert_eq!(world.agent.json(&format!("get {id}"), code)["state"], state);
        assert_eq!(world.agent.json(&format!("wait {id} --timeout 1ms"), code)["state"], state);
        if state == "UNKNOWN" {
            world
                .admin
                .run(&format!("executions resolve {id} --outcome failed --evidence Looked"))
                .exits(2)
                .says("second write")
                .says("--yes");
            world
                .admin
                .run(&format!(
                    "executions resolve {id} --outcome succeeded --evidence Looked --yes"
                ))
                .exits(0);
            world.agent.run(&format!("get {id}")).exits(12).says("no receipt");
        }
    }
    assert_eq!(world.agent.json("get exe_0", 1)["error"], "EXECUTION_NOT_FOUND");
    assert_eq!(world.agent.json("request other.tool", 1)["error"], "TOOL_NOT_ENABLED");
    assert_eq!(
        world.agent.json(&format!("{RELEASE}1 --idempotency-key short"), 2)["error"],
        "INVALID_REQUEST"
    );
    assert_eq!(world.agent.json("request tool no-equals-sign", 2)["error"], "USAGE");
    assert_eq!(
        world.agent.with("AGENT_KEY_ID", "other").json("get exe_0", 4)["error"],
        "invalid_client"
    );
    assert_eq!(world.approver.json("get exe_0", 4)["error"], "NO_CREDENTIAL");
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
