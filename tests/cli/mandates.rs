//! Tests the `mandaitor mandates` commands, above all replacing a mandate that is in use.

use insta::assert_snapshot;
use mandaitor_mock_server::{Fault, FaultKind};
use serde_json::Value;

use crate::gateway::Gateway;
use crate::support::*;

fn statuses(admin: &User) -> Vec<String> {
    admin.run("mandates list --json").lines().iter().map(|it| text(&it["status"])).collect()
}

fn reason_of_last_event(admin: &User) -> Value {
    admin.json("events --limit 1", 0)["payload"]["reason"].take()
}

fn replace(world: &World, flags: &str) -> String {
    format!("mandates replace {} {flags}", world.mandate_id())
}

#[test]
fn replace_shows_old_beside_new_and_what_becomes_of_waiting_approvals() {
    let world = World::new();
    world.waiting("10000124");
    assert_snapshot!(
        world
            .admin
            .run(&replace(&world, "--max-amount 250000 --plant 1000,2000 --yes"))
            .transcript()
    );
    assert_eq!(statuses(&world.admin), ["REVOKED", "ACTIVE"]);
}

#[test]
fn an_approval_that_waited_through_a_replacement_is_asked_for_again() {
    let world = World::new();
    let (id, digest) = world.waiting("10000124");
    world.admin.run(&replace(&world, "--max-amount 250000 --yes")).exits(0);
    world.approver.run(&format!("approve {id} --digest {digest}")).exits(10);
    let (same, digest) = world.waiting("10000124");
    world.approver.run(&format!("approve {same} --digest {digest}")).exits(0);
    assert_eq!(same, id);
    assert_eq!(world.writes().unwrap().len(), 1);
}

#[test]
fn replace_changes_nothing_unasked_or_for_no_change() {
    let world = World::new();
    world.admin.run(&replace(&world, "--max-amount 250000")).exits(2).says("--yes");
    world
        .admin
        .run(&replace(&world, "--plant 1000 --max-amount 100000 --yes"))
        .exits(2)
        .says("changes nothing");
    world.admin.run(&replace(&world, "--max-amount 5 --yes")).exits(2).says("swapped");
    world
        .admin
        .run(&replace(&world, "--max-amount 50000 --currency USD --yes"))
        .exits(2)
        .says("same currency");
    assert_eq!(statuses(&world.admin), ["ACTIVE"]);
}

#[test]
fn replace_goes_on_after_each_lost_answer_with_no_outage() {
    let world = World::new();
    let line = replace(&world, "--expires 200d --approval-above 20000 --yes");
    // One run each loses the answer to the creation, the binding and the revocation.
    for number in 1..=3 {
        world.arm(Fault::from(FaultKind::DropResponse).changes_only()).unwrap();
        world.admin.run(&line).exits(11).says("Run the same command again");
        world.edit_requisition(&number.to_string(), eur("5")).unwrap();
        world.agent.run(&format!("{RELEASE}{number}")).exits(0);
    }
    world.admin.run(&line).exits(0);
    assert_eq!(statuses(&world.admin), ["REVOKED", "ACTIVE"]);
}

#[test]
fn an_api_keys_replacement_leaves_the_old_mandate_until_a_person_approves() {
    let world = World::new();
    let line = replace(&world, "--max-amount 250000 --yes");
    assert_snapshot!(world.key_holder().run(&line).transcript());
    assert_eq!(statuses(&world.admin), ["ACTIVE", "PENDING_APPROVAL"]);
    let new = text(&world.admin.run("mandates list --json").lines()[1]["mandate_id"]);
    world.approver.run(&format!("mandates approve {new}")).exits(0);
    assert_eq!(world.key_holder().json(&line, 0)["mandate_id"], new);
    assert_eq!(statuses(&world.admin), ["REVOKED", "ACTIVE"]);
}

#[test]
fn an_unfinished_replacement_with_other_terms_is_not_doubled() {
    let world = World::new();
    world.key_holder().run(&replace(&world, "--max-amount 250000 --yes")).exits(8);
    world.admin.run(&replace(&world, "--max-amount 300000 --yes")).exits(2).says("other terms");
    assert_eq!(statuses(&world.admin).len(), 2);
}

#[test]
fn a_binding_that_is_refused_leaves_the_old_mandate() {
    let (world, gateway) = Gateway::start();
    gateway.intercept(|_, path| path.ends_with("/bind").then_some(403));
    world.admin.run(&replace(&world, "--max-amount 250000 --yes")).exits(4);
    assert_eq!(statuses(&world.admin), ["ACTIVE", "ACTIVE"]);
}

#[test]
fn a_suspended_mandate_is_not_put_back_in_force_by_replacing_it() {
    let world = World::new();
    world.admin.run(&format!("mandates suspend {} --reason Audit", world.mandate_id())).exits(0);
    assert_eq!(reason_of_last_event(&world.admin), "Audit");
    world.admin.run(&replace(&world, "--max-amount 250000 --yes")).exits(2).says("is suspended");
}

#[test]
fn mfa_is_turned_on_and_off() {
    let world = World::new();
    let with_mfa =
        text(&world.admin.json(&replace(&world, "--require-mfa --yes"), 0)["mandate_id"]);
    world.agent.run(&format!("{RELEASE}10000123")).exits(8);
    world.admin.run(&format!("mandates replace {with_mfa} --no-mfa --yes")).exits(0);
    world.agent.run(&format!("{RELEASE}10000127")).exits(0);
}

#[test]
fn revoking_lists_the_waiting_approvals_and_records_its_reason() {
    let world = World::new();
    world.waiting("10000124");
    let line = format!("mandates revoke {} --reason 'Project ended' --yes", world.mandate_id());
    assert_snapshot!(world.admin.run(&line).transcript());
    assert_eq!(reason_of_last_event(&world.admin), "Project ended");
}

#[test]
fn a_second_mandate_for_the_same_records_is_warned_of() {
    let world = World::new();
    let agent = &world.fixture().agent.as_ref().unwrap().agent_id;
    let create = |plant| {
        world.admin.run(&format!("mandates create --agent {agent} --plant {plant} --approval-above 1 --max-amount 900000")).exits(0)
    };
    assert_eq!(create("10000").err, "");
    create("1000").says("the stricter one decides");
    world
        .agent
        .with("TOKEN", &world.fixture().admin.token)
        .run("doctor")
        .exits(0)
        .says("the stricter one decides");
}

#[test]
fn what_show_prints_as_json_can_be_created() {
    let world = World::new();
    let shown = world.admin.json(&format!("mandates show {}", world.mandate_id()), 0);
    let copy = world
        .admin
        .pipe("mandates create --file - --json", &shown.to_string())
        .exits(0)
        .lines()
        .remove(0);
    assert!(
        copy["constraints"] == shown["constraints"] && copy["mandate_id"] != shown["mandate_id"]
    );
}

#[test]
fn a_second_replacement_lists_what_still_waits_under_the_first_mandate() {
    let world = World::new();
    let (id, _) = world.waiting("10000124");
    let second =
        text(&world.admin.json(&replace(&world, "--plant 1000,2000 --yes"), 0)["mandate_id"]);
    world
        .admin
        .run(&format!("mandates replace {second} --approver cognito:new --yes"))
        .exits(0)
        .says(&id);
}

#[test]
fn the_id_of_a_replaced_mandate_leads_to_the_present_one() {
    let world = World::new();
    let second =
        text(&world.admin.json(&replace(&world, "--plant 1000,2000 --yes"), 0)["mandate_id"]);
    world
        .admin
        .run(&replace(&world, "--max-amount 250000 --yes"))
        .exits(2)
        .says(&format!("newest mandate is {second}"));
}

#[test]
fn an_expiry_that_cannot_be_read_is_not_left_out_of_a_replacement() {
    let (world, gateway) = Gateway::start();
    let path = format!("/mandates/{}", world.mandate_id());
    gateway.rewrite(move |answer| {
        if answer.path == path {
            answer.edit_json(|mandate| mandate["expires_at"] = 1_900_000_000.into());
        }
    });
    world.admin.run(&replace(&world, "--max-amount 250000 --yes")).exits(1).says("its expiry");
    assert_eq!(statuses(&world.admin), ["ACTIVE"]);
}

#[test]
fn a_mandate_that_expired_while_it_was_suspended_is_not_renewed() {
    let world = World::new();
    let id = world.mandate_id();
    world.admin.run(&format!("mandates suspend {id}")).exits(0);
    world.advance(std::time::Duration::from_secs(400 * 24 * 3600)).unwrap();
    let renew = format!("mandates replace {id} --expires 90d --yes");
    world.admin.run(&renew).exits(2).says("was suspended when it expired");
    assert_eq!(world.admin.run("mandates list --json").lines().len(), 1);
}

#[test]
fn another_currency_needs_its_amounts() {
    let world = World::new();
    let replace = format!("mandates replace {} --expires 30d --yes", world.mandate_id());
    world.admin.run(&format!("{replace} --currency USD")).exits(2).says("--currency");
    world.admin.run(&format!("{replace} --currency EUR")).exits(0);
}
