//! Lists and `show`, as people read and filter them.

use std::time::Duration;

use insta::assert_snapshot;
use mandaitor_mock_server::Behavior;

use crate::support::*;

/// A world with a success, a waiting approval and a denial, in that order.
fn busy() -> World {
    let world = World::new();
    for number in ["10000123", "10000124", "10000125"] {
        world.agent.run(&format!("{RELEASE}{number} --purpose Spares"));
    }
    world
}

fn field_of_each(world: &World, line: &str, pointer: &str) -> Vec<String> {
    let items = world.admin.run(&format!("{line} --json")).exits(0).lines();
    items.iter().map(|item| text(item.pointer(pointer).unwrap())).collect()
}

#[test]
fn each_list_has_the_columns_that_tell_its_rows_apart() {
    let world = busy();
    let consents = format!("consents list --mandate {}", world.mandate_id());
    let lines = ["mandates list", "agents list", "executions list", &consents, "events --limit 4"];
    assert_snapshot!(lines.map(|line| world.admin.run(line).transcript()).join("\n"));
}

#[test]
fn show_is_written_for_people() {
    let world = busy();
    let id = &field_of_each(&world, "executions list", "/execution_id")[1];
    let lines = [format!("mandates show {}", world.mandate_id()), format!("executions show {id}")];
    assert_snapshot!(lines.map(|line| world.admin.run(&line).transcript()).join("\n"));
}

#[test]
fn executions_are_filtered_by_what_they_concern() {
    let world = busy();
    let records =
        |flags: &str| field_of_each(&world, &format!("executions list {flags}"), "/record/id");
    let other =
        text(&world.admin.json("agents register Other --key-file other.pem", 0)["agent_id"]);
    assert_eq!(records("--record 010000124"), ["10000124"]);
    assert_eq!(
        records(&format!("--agent {}", world.fixture().agent.as_ref().unwrap().agent_id)).len(),
        3
    );
    assert_eq!(records(&format!("--mandate {}", world.mandate_id())).len(), 3);
    assert!(records(&format!("--agent {other}")).is_empty() && records("--agent Other").is_empty());
}

#[test]
fn executions_and_events_are_filtered_by_time() {
    let world = busy();
    let noon = world.advance(Duration::from_secs(3600)).unwrap();
    let id = text(&world.agent.json(&format!("{RELEASE}10000126"), 6)["execution_id"]);
    let noon = noon - Duration::from_secs(1);
    assert_eq!(
        field_of_each(&world, &format!("executions list --since {noon}"), "/execution_id"),
        [id.as_str()]
    );
    assert_eq!(
        field_of_each(&world, &format!("executions list --until {noon}"), "/execution_id").len(),
        3
    );
    assert_eq!(
        field_of_each(&world, &format!("events --since {noon}"), "/payload/execution_id"),
        [id]
    );
}

#[test]
fn events_are_filtered_by_type_execution_and_agent() {
    let world = busy();
    let types = |flags: &str| field_of_each(&world, &format!("events {flags}"), "/event_type");
    let id = &field_of_each(&world, "executions list", "/execution_id")[2];
    let other =
        text(&world.admin.json("agents register Other --key-file other.pem", 0)["agent_id"]);
    assert_eq!(
        types(&format!("--execution {id}")),
        ["EXECUTION_DECIDED", "EXECUTION_DISPATCHED", "EXECUTION_SUCCEEDED"]
    );
    assert_eq!(types("--type execution_decided").len(), 3);
    assert_eq!(types(&format!("--agent {other}")), ["AGENT_REGISTERED"]);
}

#[test]
fn a_limit_keeps_the_newest_events_in_their_order() {
    let world = busy();
    let all = field_of_each(&world, "events", "/event_id");
    assert_eq!(field_of_each(&world, "events --limit 3", "/event_id"), all[all.len() - 3..]);
}

#[test]
fn resolving_shows_that_the_target_acknowledged_the_write_before_it_asks() {
    let world = World::new();
    world.edit_requisition("1", Behavior::AcknowledgedNotVisible).unwrap();
    let id = text(&world.agent.json(&format!("{RELEASE}1 --no-wait"), 8)["execution_id"]);
    assert_snapshot!(
        world
            .admin
            .run(&format!("executions resolve {id} --outcome FAILED --evidence Looked"))
            .transcript()
    );
}

#[test]
fn a_filter_that_can_match_nothing_is_an_error_and_not_an_empty_list() {
    let world = busy();
    for (flags, code) in
        [("--mandate mdt_typo", 1), ("--agent Nobody", 2), ("--since 1d --until 2d", 2)]
    {
        for list in ["executions list", "events"] {
            world.admin.run(&format!("{list} {flags}")).exits(code);
        }
    }
}

#[test]
fn mandates_are_filtered_by_status() {
    let world = World::new();
    world
        .admin
        .run(&format!("mandates replace {} --plant 2000 --yes", world.mandate_id()))
        .exits(0);
    assert_eq!(
        field_of_each(&world, "mandates list --status revoked", "/mandate_id"),
        [world.mandate_id()]
    );
}

#[test]
fn a_length_counts_from_an_advanced_mocks_own_time() {
    let world = busy();
    let now = world.advance(Duration::from_secs(20 * 86_400)).unwrap();
    assert!(field_of_each(&world, "executions list --since 2d", "/execution_id").is_empty());
    let new = world
        .admin
        .json(&format!("mandates replace {} --expires 90d --yes", world.mandate_id()), 0);
    let end: jiff::Timestamp = text(&new["constraints"]["time"]["expires_at"]).parse().unwrap();
    assert_eq!((end.duration_since(now).as_mins() + 1) / (24 * 60), 90);
}
