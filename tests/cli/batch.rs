//! `request --from`, and `status`.

use std::time::Duration;

use insta::assert_snapshot;
use mandaitor_mock_server::{Behavior, Fault, FaultKind};
use serde_json::json;

use crate::support::*;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Rows end in any order, and ids differ in length from their stand-ins.
fn sorted(ran: &Ran) -> String {
    let mut lines = Vec::from_iter(ran.out.lines());
    lines.sort_unstable();
    steady(&format!("exit {}\n{}\n{}", ran.code, lines.join("\n"), ran.err))
}

#[test]
fn a_list_ends_with_a_summary_and_running_it_again_sends_nothing() {
    let world = World::new();
    world.agent.write("list", "10000123\n10000124\n10000125\n10000126\n10000128\n0010000123\n");
    assert_snapshot!(sorted(&world.agent.run(LIST)));
    let writes = world.writes().unwrap().len();
    world.advance(DAY * 7).unwrap();
    std::fs::remove_dir_all(world.agent.path("home")).unwrap();
    assert_snapshot!(sorted(&world.agent.run(LIST)));
    assert_eq!(world.writes().unwrap().len(), writes);
}

#[test]
fn it_exits_as_its_most_urgent_row_would() {
    let world = World::new();
    world.edit_requisition("1", Behavior::Inconclusive).unwrap();
    let mut list = String::new();
    for (number, code) in
        [("10000123", 0), ("10000124", 8), ("10000125", 6), ("10000128", 7), ("1", 9)]
    {
        list = format!("{number}\n{list}");
        world.agent.write("list", &list);
        let lines = world.agent.run(&format!("{LIST} --json")).exits(code).lines();
        let first = lines.iter().find(|it| it["line"] == 1).unwrap();
        assert_eq!(first["asked"]["arguments"], json!({ "purchase_requisition": number }));
        assert_eq!(lines.len(), list.lines().count());
    }
}

#[test]
fn verify_reads_the_folder_and_passes_once_every_row_has_succeeded() {
    let world = World::new();
    let verify = || world.agent.run("verify out --any-tenant");
    world.agent.write("list", "10000123\n10000124\n10000128\n");
    world.configure(|it| it.rate_limit_per_minute = Some(0)).unwrap();
    world.agent.run(&format!("{LIST} --timeout 2s")).exits(5);
    assert_eq!(verify().exits(3).out.matches("NO_EXECUTION").count(), 3);
    world.configure(|it| it.rate_limit_per_minute = None).unwrap();
    world.agent.run(LIST).exits(7);
    verify().exits(3).says("1 verified, 2 invalid");
    let (id, digest) = world.waiting("10000124");
    world.approver.run(&format!("approve {id} --digest {digest}")).exits(0);
    world.edit_requisition("10000128", Behavior::Normal).unwrap();
    world.agent.run(&format!("{LIST} --retry")).exits(0);
    verify().exits(0).says("3 verified");
}

#[test]
fn the_approval_limit_passes_with_the_mocks_day() {
    let world = World::new();
    world.configure(|it| it.approvals_per_day = 0).unwrap();
    world.agent.write("list", "10000124");
    world.agent.run(LIST).exits(6).says("T00:00:00Z or later");
    world.configure(|it| it.approvals_per_day = 1).unwrap();
    world.advance(DAY).unwrap();
    world.agent.run(LIST).exits(8);
}

#[test]
fn a_lapsed_key_stops_its_row_until_a_person_has_done_what_the_message_says() {
    let world = World::new();
    world.agent.write("list", "10000123");
    // The list of tools is read first, and must get through.
    world.agent.write("tools.json", world.agent.run("tools --json").out);
    world.arm(Fault::times(FaultKind::DropRequest, 5)).unwrap();
    world.agent.run(&format!("{LIST} --tools-file tools.json")).exits(11);
    world.advance(DAY * 2).unwrap();
    let stopped = world.agent.json(&format!("{LIST} --retry"), 11);
    assert_eq!(stopped["error"], "KEY_LAPSED");
    let last_word = |field: &str| text(&stopped[field]).rsplit(' ').next().unwrap().to_owned();
    world.agent.run(&format!("journal forget {}", last_word("message"))).exits(0);
    let hint = text(&stopped["hint"]);
    let file = hint.split([' ', ',']).find(|word| word.ends_with(".json")).unwrap();
    std::fs::remove_file(world.agent.path(file)).unwrap();
    world.agent.run(LIST).exits(0);
}

#[test]
fn status_shows_what_is_open_and_neither_sends_nor_reports() {
    let world = World::new();
    world.agent.run("status").exits(0).says("no open request");
    world.agent.run(&format!("{RELEASE}10000123")).exits(0);
    world.waiting("10000124");
    world.agent.run(&format!("{RELEASE}10000128 --no-wait")).exits(8);
    world.arm(Fault::times(FaultKind::DropRequest, 5)).unwrap();
    world.agent.run(&format!("{RELEASE}10000125")).exits(11);
    let posts = || {
        world.log().iter().filter(|it| it.method == "POST" && it.path == "/v1/executions").count()
    };
    let before = posts();
    // The widths of the columns depend on the date.
    let table = world.agent.run("status").transcript();
    assert_snapshot!(regex::Regex::new("  +").unwrap().replace_all(&table, "  "));
    assert_eq!(world.agent.run("status --json").exits(0).lines().len(), 3);
    assert_eq!(world.agent.run("status --json --all").exits(0).lines().len(), 4);
    // The failure is still news to the agent, so asking again is no new request.
    world.agent.run(&format!("{RELEASE}10000128")).exits(7).says("Resumed");
    assert_eq!(posts(), before);
}

#[test]
fn status_never_hides_a_release_behind_a_later_denial() {
    let world = World::new();
    world.agent.run(&format!("{RELEASE}10000123")).exits(0);
    for _ in 0..2 {
        world.agent.run(&format!("{RELEASE}10000123 --new")).exits(6);
    }
    let shown = world.agent.run("status --all --json").exits(0).lines();
    let mut states = Vec::from_iter(shown.iter().map(|line| text(&line["state"])));
    states.sort();
    assert_eq!(states, ["DENIED", "SUCCEEDED"]);
}

#[test]
fn status_leaves_out_other_agents_and_names_what_it_cannot_read() {
    let world = World::new();
    world.waiting("10000124");
    world
        .agent
        .with("AGENT_DID", "did:example:other")
        .run("status")
        .exits(0)
        .says("no open request");
    world.agent.write("home/journal/0123456789abcdef.json", "{");
    world.agent.run("status").exits(1).says("AWAITING_APPROVAL").says("is damaged");
}

#[test]
fn the_timeout_holds_when_the_service_never_answers() {
    let world = World::new();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let agent =
        world.agent.with("BASE_URL", &format!("http://{}/v1", silent.local_addr().unwrap()));
    agent.write("list", "10000123");
    agent.run(&format!("{LIST} --timeout 1s")).exits(5).says("within --timeout");
}
