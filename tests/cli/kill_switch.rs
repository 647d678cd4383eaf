//! Tests the kill switch, including when the API refuses or skips part of it, and setting a tenant
//! up again afterwards.

use insta::assert_snapshot;
use mandaitor_sdk::model::{Effect, NewMandate};
use serde_json::json;

use crate::gateway::Gateway;
use crate::support::*;

const KILL: &str = "kill-switch --reason 'key leaked' --yes";

fn live_mandates(world: &World) -> usize {
    world
        .admin
        .run("mandates list --json")
        .lines()
        .iter()
        .filter(|it| it["status"] != "REVOKED")
        .count()
}

/// Adds a mandate that waits for a person, which the service's own switch skips.
fn add_pending(world: &World) {
    let (agent, approver) =
        (&world.fixture().agent.as_ref().unwrap().agent_id, &world.fixture().approver.subject_id);
    let terms = format!("--plant 2000 --approval-above 1 --max-amount 2 --approver {approver}");
    world.key_holder().run(&format!("mandates create --agent {agent} {terms}")).exits(0);
}

fn add_forbidding(world: &World) {
    let mut forbids =
        NewMandate::release("cognito:a", &world.fixture().agent.as_ref().unwrap().did, &["1000"]);
    forbids.scope.effect = Some(Effect::Deny);
    world.admin.pipe("mandates create --file -", &json!(forbids).to_string()).exits(0);
}

#[test]
fn what_the_switch_skips_is_revoked_too() {
    let world = World::new();
    add_pending(&world);
    assert_snapshot!(world.admin.run(KILL).transcript());
    assert_eq!(live_mandates(&world), 0);
}

#[test]
fn where_the_route_is_refused_missing_or_down_each_mandate_is_revoked() {
    for status in [403, 404, 503] {
        let (world, gateway) = Gateway::start();
        add_pending(&world);
        let (id, digest) = world.waiting("10000124");
        gateway.intercept(move |_, path| path.ends_with("/kill-switch").then_some(status));
        assert_eq!(world.admin.json(KILL, 0)["revoked_directly"].as_array().unwrap().len(), 2);
        world.approver.run(&format!("approve {id} --digest {digest}")).exits(10);
        assert!(live_mandates(&world) == 0 && world.writes().unwrap().is_empty());
    }
}

#[test]
fn what_cannot_be_revoked_is_reported_and_a_mandate_that_forbids_then_stays() {
    let (world, gateway) = Gateway::start();
    add_forbidding(&world);
    let stubborn = format!("{}/revoke", world.mandate_id());
    gateway.intercept(move |_, path| {
        (path.ends_with("/kill-switch") || path.ends_with(&stubborn)).then_some(403)
    });
    assert_snapshot!(world.admin.run(KILL).transcript());
    assert_eq!(live_mandates(&world), 2);
}

#[test]
fn a_list_that_cannot_be_read_is_not_an_empty_one() {
    let (world, gateway) = Gateway::start();
    gateway.intercept(|_, path| (path == "/mandates").then_some(200));
    world.admin.run(KILL).exits(1).says("It is not known whether all are revoked");
}

#[test]
fn setup_does_not_arm_the_same_key_again_unasked() {
    let world = World::new();
    world.admin.run(SETUP).exits(0);
    world.admin.run(KILL).exits(0);
    assert_snapshot!(world.admin.run(SETUP).transcript());
    assert_eq!(live_mandates(&world), 0);
    world.admin.run(&format!("{SETUP} --keep-key")).exits(0);
}

#[test]
fn after_a_plain_revocation_setup_warns_and_goes_on() {
    let world = World::new();
    let mandate = text(&world.admin.json(SETUP, 0)["mandate_id"]);
    world.admin.run(&format!("mandates revoke {mandate} --yes")).exits(0);
    world.admin.run(SETUP).exits(0).says("It keeps its key");
}

#[test]
fn an_expired_mandate_is_no_way_round_the_question_of_the_key() {
    let world = World::new();
    let mandate = text(&world.admin.json(&format!("{SETUP} --expires 1d"), 0)["mandate_id"]);
    world.advance(std::time::Duration::from_secs(2 * 86_400)).unwrap();
    world.admin.run(KILL).exits(0);
    world.admin.run(SETUP).exits(2).says("--new-key");
    world.admin.run(&format!("mandates replace {mandate} --expires 90d --yes")).exits(2);
}

#[test]
fn whoever_recovers_does_not_become_the_approver() {
    let world = World::new();
    world.admin.run(&format!("{SETUP} --approver cognito:lead")).exits(0);
    world.admin.run(KILL).exits(0);
    world.admin.run("doctor").exits(4).says("every mandate of this agent is revoked");
    let mandate = text(&world.admin.json(&format!("{SETUP} --new-key"), 0)["mandate_id"]);
    assert_eq!(
        world.admin.json(&format!("mandates show {mandate}"), 0)["principal"]["subject_id"],
        "cognito:lead"
    );
}

#[test]
fn a_mandate_that_forbids_stays_while_the_rest_of_the_list_is_unread() {
    let (world, gateway) = Gateway::start();
    add_forbidding(&world);
    gateway.intercept(|_, path| path.ends_with("/kill-switch").then_some(403));
    // The granting mandate is on a page that is never reached.
    gateway.rewrite(|answer| {
        if answer.path == "/mandates" {
            answer.status = axum::http::StatusCode::OK;
            answer.edit_json(|page| {
                if page["items"].is_array() {
                    *page = json!({ "items": [page["items"][1]], "next_cursor": "broken" });
                }
            });
        }
    });
    world.admin.run(KILL).exits(1).says("It is not known whether all are revoked");
    gateway.behave();
    assert_eq!(live_mandates(&world), 2);
}

#[test]
fn the_longest_reason_does_not_keep_a_mandate_from_being_revoked() {
    let (world, gateway) = Gateway::start();
    gateway.intercept(|_, path| path.contains("kill-switch").then_some(403));
    world.admin.run(&format!("kill-switch --reason {} --yes", "é".repeat(1_999))).exits(0);
    world.agent.run(&format!("{RELEASE}10000123"));
    assert_eq!(world.writes().unwrap().len(), 0);
}

#[test]
fn setup_knows_the_hosted_kill_switch_by_its_mark_on_the_event() {
    let (world, gateway) = Gateway::start();
    let mandate = text(&world.admin.json(SETUP, 0)["mandate_id"]);
    world.admin.run(&format!("mandates revoke {mandate} --reason Emergency --yes")).exits(0);
    gateway.rewrite(|answer| {
        if answer.path == "/events" {
            answer.edit_json(|page| {
                for event in page["events"].as_array_mut().unwrap() {
                    event["details"] = json!({ "kill_switch_triggered": true });
                }
            });
        }
    });
    world.admin.run(SETUP).exits(2).says("(Emergency), so its key may have leaked");
}
