use std::time::Duration;

use mandaitor_mock_server::{Fault, FaultKind};
use serde_json::{Value, json};

use crate::support::*;

const SETUP: &str = "setup --plant 1000 --approval-above 10000 --max-amount 100000";

#[test]
fn setup_goes_on_after_any_lost_answer_and_duplicates_nothing() {
    let world = World::new();
    let empty = world.empty_tenant().unwrap();
    let admin = User::at(empty.fixture()).with("TOKEN", &empty.fixture().admin.token);
    admin.run("setup --plant 1000 --approval-above 10000").exits(2).says("--max-amount");
    admin
        .run("setup --plant 1000 --approval-above 10.000 --max-amount 1")
        .exits(2)
        .says("two ways");
    assert!(empty.log().iter().all(|call| call.method == "GET") && !admin.path("home").exists());

    // Each run loses the answer to its first change: sandbox, tool, agent, mandate, binding.
    empty.arm(Fault::times(FaultKind::DropResponse, 5).changes_only()).unwrap();
    for _ in 0..5 {
        admin.run(SETUP).exits(11).says("Run setup again");
    }
    let key = std::fs::read(admin.path("home/keys/default.pem")).unwrap();
    assert_eq!(admin.json(SETUP, 0), admin.json("setup", 0));
    admin.run("setup --max-amount 5").exits(2).says("other terms");
    for list in ["connectors list", "agents list", "mandates list"] {
        admin.json(list, 0);
    }
    assert_eq!(std::fs::read(admin.path("home/keys/default.pem")).unwrap(), key);
    assert_eq!(admin.json("connectors tools", 0)["version"], 1);
    admin.with("BASE_URL", "").with("TOKEN", "").run(&format!("{RELEASE}10000123")).exits(0);
}

#[test]
fn setup_says_what_still_needs_a_person() {
    let world = World::new();
    let fixture = world.fixture();
    let key =
        User::at(fixture).with("API_KEY", &format!("{}:{}", fixture.tenant_id, fixture.api_key));
    key.run(SETUP).exits(2).says("--approver");
    key.write("taken.pem", "someone's notes");
    key.run(&format!("{SETUP} --key-file taken.pem")).exits(2).says("never overwrites");
    let report =
        key.json(&format!("{SETUP} --approver {} --save-as buyer", fixture.approver.subject_id), 0);
    assert!(
        report["still_to_do"].to_string().contains("mandates approve")
            && report["still_to_do"].to_string().contains("administrator")
    );
    key.run(&format!("--profile buyer {RELEASE}10000123")).exits(4);
    world.approver.run(&format!("mandates approve {}", text(&report["mandate_id"]))).exits(0);
    key.run(&format!("--profile buyer {RELEASE}10000123")).exits(0);

    world.configure(|it| it.taxonomy_loaded = false).unwrap();
    world.admin.run(SETUP).exits(0).says("not available at this service yet");
}

#[test]
fn doctor_finds_each_trap_and_writes_nothing() {
    let world = World::new();
    let fixture = world.fixture();
    let doctor = world.agent.with("TOKEN", &world.fixture().admin.token);
    let events = || world.admin.run("events --json").lines().len();
    let before = events();
    assert!(
        doctor
            .run("doctor --json")
            .exits(0)
            .lines()
            .iter()
            .all(|finding| finding["status"] == "ok")
    );
    assert!(events() == before && !doctor.path("home").exists());
    doctor.with("AGENT_KEY", "junk").run("doctor").exits(4).says("neither PEM nor a JWK");
    doctor.with("AGENT_KEY_ID", "other").run("doctor").exits(4).says("its active key is");
    doctor
        .with("ISSUER", &format!("{}:x", fixture.issuer))
        .run("doctor")
        .exits(5)
        .says("for want of the key");

    let sound = json!(mandaitor_sdk::model::NewMandate::release(
        "cognito:a",
        &fixture.agent.as_ref().unwrap().did,
        &["1000"]
    ));
    let key =
        User::at(fixture).with("API_KEY", &fixture.api_key).with("TENANT_ID", &fixture.tenant_id);
    world.admin.run(&format!("mandates suspend {}", world.mandate_id())).exits(0);
    for (creator, pointer, value, said) in [
        (&key, "/scope/effect", json!("ALLOW"), "no person stands behind it"),
        (&world.admin, "/scope/actions/0", json!("*"), "is a pattern"),
        (&world.admin, "/principal/subject_id", json!("lead@example.com"), "neither cognito:"),
        (&world.admin, "/constraints", json!({ "rate_limits": 1 }), "rate_limits is not supported"),
        (
            &world.admin,
            "/constraints",
            json!({ "expires_at": "2020-01-01T00:00:00Z" }),
            "expired at 2020",
        ),
    ] {
        let mut mandate = sound.clone();
        mandate["constraints"] = Value::Null;
        *mandate.pointer_mut(pointer).unwrap() = value;
        creator.pipe("mandates create --file -", &mandate.to_string()).exits(0).says(said);
        doctor.run("doctor").exits(4).says(said).says("not bound to it");
    }
    world.advance(Duration::from_secs(31 * 86_400)).unwrap();
    doctor.run("doctor").says("sandbox that has expired");
    world.configure(|it| it.taxonomy_loaded = false).unwrap();
    doctor.run("doctor").says("unavailable at this service");
    drop(world);
    doctor.run("doctor").exits(5).says("PROBLEM  reach");
}

#[test]
fn each_resource_is_managed_by_its_commands() {
    let world = World::new();
    let admin = &world.admin;
    let agent = text(&admin.json("agents register Second --key-file second.pem", 0)["agent_id"]);
    let mandate = text(
        &admin.json(
            &format!(
                "mandates create --agent {agent} --plant 2000 --approval-above 1 --max-amount 2 \
                 --require-mfa"
            ),
            0,
        )["mandate_id"],
    );
    let connector = text(&admin.json("connectors create", 0)["connector_id"]);
    let policy = text(
        &admin.json(
            "policies create --name Small --action auto_approve --max-amount 500 --tool-pattern \
             'pay.*'",
            0,
        )["policy_id"],
    );
    for (line, pointer, expected) in [
        (format!("agents bind {agent} {mandate}"), "/mandate_ids/0", json!(mandate)),
        (format!("agents suspend {agent}"), "/status", json!("SUSPENDED")),
        (format!("agents reactivate {agent}"), "/status", json!("ACTIVE")),
        (
            format!("agents rotate-key {agent} --key-file third.pem --yes"),
            "/agent_id",
            json!(agent),
        ),
        (format!("agents show {agent}"), "/name", json!("Second")),
        (format!("mandates show {mandate}"), "/constraints/require_mfa", json!(true)),
        (format!("mandates suspend {mandate}"), "/status", json!("SUSPENDED")),
        (format!("mandates reactivate {mandate}"), "/status", json!("ACTIVE")),
        (format!("mandates revoke {mandate} --yes"), "/status", json!("REVOKED")),
        (format!("events --mandate {mandate} --limit 1"), "/event_type", json!("MANDATE_CREATED")),
        (format!("connectors enable {connector}"), "/tools/0/connector_id", json!(connector)),
        ("connectors disable".to_owned(), "/tools", json!([])),
        (format!("policies update {policy} --priority 5"), "/max_auto_amount", json!(500)),
        (format!("policies show {policy}"), "/priority", json!(5)),
        ("policies list".to_owned(), "/trusted_tool_patterns/0", json!("pay.*")),
        (format!("policies delete {policy} --yes"), "/deleted", json!(true)),
        ("api get '/tenants/{tenant}/executions?limit=1'".to_owned(), "/items", json!([])),
    ] {
        assert_eq!(admin.json(&line, 0).pointer(pointer), Some(&expected), "{line}");
    }
    for line in [
        format!("mandates revoke {}", world.mandate_id()),
        "kill-switch --reason x".to_owned(),
        format!("connectors reset {connector}"),
    ] {
        admin.run(&line).exits(2).says("--yes");
    }
    admin.run("api GET ../_mock/fixture").exits(2).says("not a path under");
    world.agent.run("api GET /executions/exe_0").exits(1).says("EXECUTION_NOT_FOUND");
    world.approver.run("connectors create").exits(4).says("tenant:write");
}
