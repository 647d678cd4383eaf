//! Changes that the API accepts with a body that cannot be read.

use serde_json::json;

use crate::gateway::{Answer, Gateway};
use crate::support::*;

/// Makes each kind of change once, in a tenant that starts empty.
fn every_change_succeeds(garble: fn(&mut Answer)) {
    let (world, gateway) = Gateway::start();
    let empty = world.empty_tenant().unwrap();
    let admin = User::at(empty.fixture()).with("TOKEN", &empty.fixture().admin.token);
    gateway.rewrite(move |answer| {
        if answer.is_of_a_change() && answer.path != "/executions" {
            garble(answer);
        }
    });
    let set_up = admin.json(SETUP, 0);
    let (agent, mandate) = (text(&set_up["agent_id"]), text(&set_up["mandate_id"]));
    let waiting = admin.json(&format!("{RELEASE}10000124"), 8);
    let (id, digest) = (text(&waiting["execution_id"]), text(&waiting["approval"]["digest"]));
    admin.run(&format!("approve {id} --digest {digest}")).exits(0);
    let policy =
        text(&admin.json("policies create --name Small --action auto_reject", 0)["policy_id"]);
    for line in [
        format!("policies update {policy} --priority 5"),
        format!("consents raise pay --mandate {mandate}"),
        format!("agents suspend {agent}"),
        format!("agents reactivate {agent}"),
        format!("agents rotate-key {agent} --key-file new.pem --yes"),
        format!("mandates suspend {mandate}"),
        format!("mandates reactivate {mandate}"),
        format!("mandates replace {mandate} --plant 2000 --yes"),
        format!("{RELEASE}10000126"),
        "connectors disable".to_owned(),
        "kill-switch --reason Drill --yes".to_owned(),
    ] {
        admin.run(&line).exits(0);
    }
    gateway.behave();
    for (list, count) in [("agents", 1), ("mandates", 2), ("connectors", 1), ("policies", 1)] {
        assert_eq!(admin.run(&format!("{list} list --json")).lines().len(), count, "{list}");
    }
}

#[test]
fn with_no_body() {
    every_change_succeeds(|answer| answer.body.clear());
}

#[test]
fn with_the_object_in_an_envelope() {
    every_change_succeeds(|answer| answer.edit_json(|json| *json = json!({ "data": json.take() })));
}

#[test]
fn a_change_that_the_read_back_does_not_show_exits_11() {
    let (world, gateway) = Gateway::start();
    let (id, digest) = world.waiting("10000124");
    let (agent, mandate) = (&world.fixture().agent.as_ref().unwrap().agent_id, world.mandate_id());
    gateway.intercept(|method, _| (method != "GET").then_some(200));
    for line in [
        format!("agents suspend {agent}"),
        "agents register Second --key-file second.pem".to_owned(),
        format!("mandates revoke {mandate} --yes"),
        format!("mandates create --agent {agent} --plant 2000 --approval-above 1 --max-amount 2"),
        "connectors disable".to_owned(),
    ] {
        world.admin.run(&line).exits(11);
    }
    world.approver.run(&format!("approve {id} --digest {digest}")).exits(11);
}

#[test]
fn a_full_page_with_no_cursor_is_not_taken_for_the_whole_list() {
    let (world, gateway) = Gateway::start();
    gateway.rewrite(|answer| {
        answer.edit_json(|json| *json = json!({ "items": vec![json["items"][0].clone(); 200] }))
    });
    let ran =
        world.admin.run("agents list --json").exits(1).says("not known whether the list goes on");
    assert_eq!(ran.lines().len(), 201);
}
