//! Tests the administrator's commands for agents, keys, mandates, tools and policies, and
//! `mandaitor api`.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::*;

/// Runs each line in turn, and holds its JSON at the pointer to the value.
#[track_caller]
fn expect_fields(user: &User, steps: &[(&str, &str, Value)]) {
    for (line, pointer, expected) in steps {
        assert_eq!(user.json(line, 0).pointer(pointer), Some(expected), "{line}");
    }
}

fn second_agent(admin: &User) -> String {
    text(&admin.json("agents register Second --key-file second.pem", 0)["agent_id"])
}

fn mandate_for(admin: &User, agent: &str) -> String {
    let terms = "--plant 2000 --approval-above 1 --max-amount 2 --require-mfa";
    text(&admin.json(&format!("mandates create --agent {agent} {terms}"), 0)["mandate_id"])
}

#[test]
fn an_agent_is_bound_suspended_and_reactivated() {
    let world = World::new();
    let agent = second_agent(&world.admin);
    let mandate = mandate_for(&world.admin, &agent);
    expect_fields(
        &world.admin,
        &[
            (&format!("agents bind {agent} {mandate}"), "/mandate_ids/0", json!(mandate)),
            (&format!("agents suspend {agent}"), "/status", json!("SUSPENDED")),
            (&format!("agents reactivate {agent}"), "/status", json!("ACTIVE")),
            (&format!("agents show {agent}"), "/name", json!("Second")),
        ],
    );
}

#[test]
fn after_a_rotation_only_the_new_key_opens_a_session() {
    let world = World::new();
    let agent = &world.fixture().agent.as_ref().unwrap().agent_id;
    let rotated =
        world.admin.json(&format!("agents rotate-key {agent} --key-file new.pem --yes"), 0);
    let new_key = std::fs::read_to_string(world.admin.path("new.pem")).unwrap();
    let with_new_id = world.agent.with("AGENT_KEY_ID", &text(&rotated["key_id"]));
    for with_old_key in [&world.agent, &with_new_id] {
        assert_eq!(with_old_key.json("tools", 4)["error"], "invalid_client");
    }
    with_new_id.with("AGENT_KEY", &new_key).run(&format!("{RELEASE}10000123")).exits(0);
}

#[test]
fn a_mandate_is_suspended_reactivated_and_revoked() {
    let world = World::new();
    let mandate = mandate_for(&world.admin, &second_agent(&world.admin));
    expect_fields(
        &world.admin,
        &[
            (&format!("mandates show {mandate}"), "/constraints/require_mfa", json!(true)),
            (&format!("mandates suspend {mandate}"), "/status", json!("SUSPENDED")),
            (&format!("mandates reactivate {mandate}"), "/status", json!("ACTIVE")),
            (&format!("mandates revoke {mandate} --yes"), "/status", json!("REVOKED")),
            (
                &format!("events --mandate {mandate} --limit 1"),
                "/event_type",
                json!("MANDATE_REVOKED"),
            ),
        ],
    );
}

#[test]
fn the_tool_is_enabled_on_a_new_connector_and_disabled() {
    let world = World::new();
    let connector = text(&world.admin.json("connectors create", 0)["connector_id"]);
    expect_fields(
        &world.admin,
        &[
            (&format!("connectors enable {connector}"), "/tools/0/connector_id", json!(connector)),
            ("connectors disable", "/tools", json!([])),
        ],
    );
}

#[test]
fn an_update_keeps_the_rest_of_a_policy() {
    let world = World::new();
    let rules = "--name Small --action auto_approve --max-amount 500 --tool-pattern 'pay.*'";
    let policy = text(&world.admin.json(&format!("policies create {rules}"), 0)["policy_id"]);
    expect_fields(
        &world.admin,
        &[
            (&format!("policies update {policy} --priority 5"), "/max_auto_amount", json!(500)),
            (&format!("policies show {policy}"), "/priority", json!(5)),
            ("policies list", "/trusted_tool_patterns/0", json!("pay.*")),
            (&format!("policies delete {policy} --yes"), "/deleted", json!(true)),
        ],
    );
}

#[test]
fn what_cannot_be_undone_needs_a_yes() {
    let world = World::new();
    let connector = world.fixture().connector_id.as_ref().unwrap();
    for line in [
        &format!("mandates revoke {}", world.mandate_id()),
        "kill-switch --reason x",
        &format!("connectors reset {connector}"),
    ] {
        world.admin.run(line).exits(2).says("--yes");
    }
    assert!(world.log().iter().all(|call| call.method == "GET"));
}

#[test]
fn a_change_without_the_right_names_the_right() {
    let world = World::new();
    assert_snapshot!(world.approver.run("connectors create").transcript());
}

#[test]
fn api_fills_in_the_tenant_and_passes_a_refusal_on() {
    let world = World::new();
    let page = world.admin.json("api get '/tenants/{tenant}/executions?limit=1'", 0);
    assert_eq!(page["items"], json!([]));
    world.agent.run("api GET /executions/exe_0").exits(1).says("EXECUTION_NOT_FOUND");
}

#[test]
fn api_stays_under_the_base_url() {
    let world = World::new();
    world.admin.run("api GET ../_mock/fixture").exits(2).says("not a path under");
}

#[test]
fn rotating_to_the_present_key_is_refused_and_keeps_its_id() {
    let world = World::new();
    let agent = world.fixture().agent.as_ref().unwrap();
    world.admin.write("same.pem", &agent.private_key);
    let line = format!("agents rotate-key {} --key-file same.pem --yes", agent.agent_id);
    world.admin.run(&line).exits(2).says("nothing was rotated");
    world.agent.run("tools").exits(0);
}

#[test]
fn a_key_on_stdin_is_registered_and_no_other_is_made() {
    let world = World::new();
    let agent = &world.fixture().agent.as_ref().unwrap().agent_id;
    for line in ["agents register Second".to_owned(), format!("agents rotate-key {agent} --yes")] {
        let key = json!(mandaitor_sdk::AgentKey::generate().unwrap().public_jwk());
        let ran = world.admin.pipe(&format!("{line} --key-file - --json"), &key.to_string());
        assert_eq!(ran.exits(0).lines()[0]["public_key"], key, "{line}");
        assert!(!world.admin.path("-").exists());
    }
}
