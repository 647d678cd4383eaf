//! Tests `mandaitor setup`: the input that it refuses, and running it again after an interruption.

use insta::assert_snapshot;
use mandaitor_mock_server::{Fault, FaultKind, MockTenant};

use crate::support::*;

/// A tenant with nothing set up, and its administrator.
fn empty_tenant(world: &World) -> (MockTenant, User) {
    let empty = world.empty_tenant().unwrap();
    let admin = User::at(empty.fixture()).with("TOKEN", &empty.fixture().admin.token);
    (empty, admin)
}

/// What setup says to `terms`, which it must refuse before it changes anything.
fn refusal_of(terms: &str) -> String {
    let world = World::new();
    let (empty, admin) = empty_tenant(&world);
    let refused = admin.run(&format!("setup --plant 1000 {terms}"));
    assert!(empty.log().iter().all(|call| call.method == "GET") && !admin.path("home").exists());
    refused.transcript()
}

#[test]
fn a_missing_cap_is_refused() {
    assert_snapshot!(refusal_of("--approval-above 10000"));
}

#[test]
fn an_ambiguous_amount_is_refused() {
    assert_snapshot!(refusal_of("--approval-above 10.000 --max-amount 1"));
}

#[test]
fn the_profile_that_it_saves_is_enough_to_make_a_request() {
    let world = World::new();
    let (_empty, admin) = empty_tenant(&world);
    admin.run(SETUP).exits(0);
    admin.with("BASE_URL", "").with("TOKEN", "").run(&format!("{RELEASE}10000123")).exits(0);
}

#[test]
fn it_goes_on_after_any_lost_answer_and_duplicates_nothing() {
    let world = World::new();
    let (empty, admin) = empty_tenant(&world);
    // Each run loses the answer to its first change: sandbox, tool, agent, mandate, binding.
    empty.arm(Fault::times(FaultKind::DropResponse, 5).changes_only()).unwrap();
    for _ in 0..5 {
        admin.run(SETUP).exits(11).says("Run setup again");
    }
    let key = std::fs::read(admin.path("home/keys/default.pem")).unwrap();
    admin.run(SETUP).exits(0);
    for list in ["connectors list", "agents list", "mandates list"] {
        assert_eq!(admin.run(&format!("{list} --json")).lines().len(), 1, "{list}");
    }
    assert_eq!(std::fs::read(admin.path("home/keys/default.pem")).unwrap(), key);
    assert_eq!(admin.json("connectors tools", 0)["version"], 1);
}

#[test]
fn a_second_run_keeps_the_terms_and_refuses_others() {
    let world = World::new();
    let (_empty, admin) = empty_tenant(&world);
    admin.run(SETUP).exits(0);
    assert_eq!(admin.json(SETUP, 0), admin.json("setup", 0));
    admin.run("setup --max-amount 5").exits(2).says("other terms");
}

#[test]
fn a_file_that_is_no_key_is_not_overwritten() {
    let world = World::new();
    let admin = &world.admin;
    admin.write("taken.pem", "someone's notes");
    admin.run(&format!("{SETUP} --key-file taken.pem")).exits(2).says("never overwrites");
    assert_eq!(std::fs::read(admin.path("taken.pem")).unwrap(), b"someone's notes");
}

#[test]
fn an_api_key_must_name_the_approver() {
    let world = World::new();
    assert_snapshot!(world.key_holder().run(SETUP).transcript());
}

#[test]
fn what_an_api_key_sets_up_waits_for_a_person() {
    let world = World::new();
    let key = world.key_holder();
    let approver = &world.fixture().approver.subject_id;
    let report = key.json(&format!("{SETUP} --approver {approver} --save-as buyer"), 0);
    assert_snapshot!(steady(&format!("{:#}", report["still_to_do"])));
    key.run(&format!("--profile buyer {RELEASE}10000123")).exits(6);
    world.approver.run(&format!("mandates approve {}", text(&report["mandate_id"]))).exits(0);
    key.run(&format!("--profile buyer {RELEASE}10000123")).exits(0);
}

#[test]
fn an_unavailable_tool_is_said_to_be_so() {
    let world = World::new();
    world.configure(|it| it.taxonomy_loaded = false).unwrap();
    world.admin.run(SETUP).exits(0).says("not available at this service yet");
}

#[test]
fn another_expiry_points_to_replace() {
    let world = World::new();
    world.admin.run(&format!("{SETUP} --expires 30d")).exits(0);
    world.admin.run("setup --expires 30d").exits(0);
    assert_snapshot!(world.admin.run("setup --expires 365d").transcript());
}

#[test]
fn with_mfa_no_threshold_is_needed() {
    let world = World::new();
    world.admin.run("setup --plant 1000 --max-amount 100000 --require-mfa").exits(0);
    world.admin.run(&format!("{RELEASE}10000123")).exits(8);
}
