//! Tests that `mandaitor doctor` passes a correct setup, and names each problem in a broken one.

use std::time::Duration;

use insta::assert_snapshot;
use mandaitor_mock_server::{Fixture, NewAgent};
use mandaitor_sdk::model::NewMandate;
use serde_json::{Value, json};

use crate::support::*;

/// An agent who can also read the tenant's mandates.
fn doctor(world: &World) -> User {
    world.agent.with("TOKEN", &world.fixture().admin.token)
}

/// The exit code, and each finding that is not "ok".
fn complaints(doctor: &User) -> String {
    let ran = doctor.run("doctor --json");
    let mut lines = vec![format!("exit {}", ran.code)];
    for finding in ran.lines().iter().filter(|finding| finding["status"] != "ok") {
        lines.push(["status", "check", "message"].map(|field| text(&finding[field])).join(" | "));
    }
    steady(&lines.join("\n"))
}

/// Replaces the agent's mandate by one with `value` at `pointer`. Gives what its creator is told,
/// and then the doctor's complaints.
fn with_mandate(world: &World, creator: &User, pointer: &str, value: Value) -> String {
    let agent = world.fixture().agent.as_ref().unwrap();
    let mut mandate = json!(NewMandate::release("cognito:a", &agent.did, &["1000"]));
    mandate["constraints"] = Value::Null;
    *mandate.pointer_mut(pointer).unwrap() = value;
    world.admin.run(&format!("mandates suspend {}", world.mandate_id())).exits(0);
    let created = creator.pipe("mandates create --file -", &mandate.to_string()).exits(0);
    steady(&created.err) + &complaints(&doctor(world))
}

#[test]
fn a_sound_setup_passes_and_nothing_is_written() {
    let world = World::new();
    let doctor = doctor(&world);
    let events = || world.admin.run("events --json").lines().len();
    let before = events();
    assert_eq!(complaints(&doctor), "exit 0");
    assert!(events() == before && !doctor.path("home").exists());
}

#[test]
fn a_key_that_cannot_be_read() {
    assert_snapshot!(complaints(&doctor(&World::new()).with("AGENT_KEY", "junk")));
}

#[test]
fn a_key_id_that_is_not_the_active_one() {
    assert_snapshot!(complaints(&doctor(&World::new()).with("AGENT_KEY_ID", "other")));
}

#[test]
fn an_issuer_with_no_document() {
    let world = World::new();
    let issuer = format!("{}:x", world.fixture().issuer);
    assert_snapshot!(complaints(&doctor(&world).with("ISSUER", &issuer)));
}

#[test]
fn a_mandate_with_no_person_behind_it() {
    let world = World::new();
    assert_snapshot!(with_mandate(&world, &world.key_holder(), "/scope/effect", json!("ALLOW")));
}

#[test]
fn a_mandate_whose_action_is_a_pattern() {
    let world = World::new();
    assert_snapshot!(with_mandate(&world, &world.admin, "/scope/actions/0", json!("*")));
}

#[test]
fn a_mandate_whose_approver_cannot_sign_in() {
    let world = World::new();
    let email = json!("lead@example.com");
    assert_snapshot!(with_mandate(&world, &world.admin, "/principal/subject_id", email));
}

#[test]
fn a_mandate_with_an_unsupported_constraint() {
    let world = World::new();
    let constraints = json!({ "rate_limits": 1 });
    assert_snapshot!(with_mandate(&world, &world.admin, "/constraints", constraints));
}

#[test]
fn a_mandate_that_has_expired() {
    let world = World::new();
    let constraints = json!({ "expires_at": "2020-01-01T00:00:00Z" });
    assert_snapshot!(with_mandate(&world, &world.admin, "/constraints", constraints));
}

#[test]
fn a_sandbox_that_has_expired() {
    let world = World::new();
    world.advance(Duration::from_secs(31 * 86_400)).unwrap();
    assert_snapshot!(complaints(&doctor(&world)));
}

#[test]
fn a_tool_that_is_unavailable() {
    let world = World::new();
    world.configure(|it| it.taxonomy_loaded = false).unwrap();
    assert_snapshot!(complaints(&doctor(&world)));
}

#[test]
fn a_service_that_does_not_answer() {
    let world = World::new();
    let doctor = doctor(&world);
    drop(world);
    doctor.run("doctor").exits(5).says("PROBLEM  reach");
}

#[test]
fn a_sandbox_and_a_mandate_that_expire_soon() {
    let world = World::new();
    world
        .admin
        .run(&format!("mandates replace {} --expires 35d --yes", world.mandate_id()))
        .exits(0);
    world.advance(Duration::from_secs(25 * 86_400)).unwrap();
    assert_snapshot!(complaints(&doctor(&world)));
}

#[test]
fn an_execution_that_is_still_unknown() {
    let world = World::new();
    world.edit_requisition("1", mandaitor_mock_server::Behavior::Inconclusive).unwrap();
    world.agent.run(&format!("{RELEASE}1 --no-wait")).exits(8);
    assert_snapshot!(complaints(&doctor(&world)));
}

#[test]
fn strict_needs_no_agent_and_exits_13_for_an_approval_that_is_about_to_expire() {
    let world = World::new();
    world.waiting("10000124");
    let operators = [&world.admin, &world.key_holder()];
    for operator in &operators {
        operator.run("doctor --strict").exits(0).says("none expires within 6 hours");
    }
    world.advance(Duration::from_secs(19 * 3600)).unwrap();
    for operator in &operators {
        operator.run("doctor --strict").exits(13).says("10000124 waits for");
        operator.run("doctor").exits(0);
    }
}

#[test]
fn strict_names_what_is_beyond_its_rights_and_fails_for_any_other_check_that_it_cannot_make() {
    let (world, gateway) = crate::gateway::Gateway::start();
    world.key_holder().run("doctor --strict").exits(0).says("only a person can read");
    for (route, status) in
        [("/executions", 500), ("/executions", 404), ("/mandates", 500), ("/agents", 404)]
    {
        gateway.intercept(move |_, path| path.ends_with(route).then_some(status));
        let ran = world.admin.run("doctor --strict");
        assert!(![0, 13].contains(&ran.code), "{route} {status}: {ran:?}");
    }
}

#[test]
fn an_agents_profile_is_checked_with_the_api_key_in_the_environment() {
    let world = World::new();
    world
        .admin
        .run("setup --save-as second --name Second --plant 2000 --approval-above 1 --max-amount 2")
        .exits(0);
    let fixture = world.fixture();
    let key = format!("{}:{}", fixture.tenant_id, fixture.api_key);
    let operator = world.admin.with("TOKEN", "").with("API_KEY", &key);
    let findings = operator.run("--profile second doctor --json").exits(0).lines();
    assert!(findings.iter().all(|finding| finding["status"] != "skipped"), "{findings:?}");
    assert!(findings.iter().any(|finding| text(&finding["check"]).starts_with("mandate")));
}

#[test]
fn strict_checks_the_other_agents_too_and_is_quiet_about_one_that_is_retired() {
    let world = World::new();
    let other = world.add_agent(NewAgent::default()).unwrap();
    let Fixture { agent: Some(agent), mandate_id: Some(mandate_id), .. } = other.fixture() else {
        panic!()
    };
    world.admin.run(&format!("agents suspend {}", agent.agent_id)).exits(0);
    doctor(&world).run("doctor --strict").exits(13).says("is suspended");
    world.admin.run(&format!("mandates revoke {mandate_id} --yes")).exits(0);
    doctor(&world).run("doctor --strict").exits(0);
}
