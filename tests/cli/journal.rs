//! The journal, as the commands use it and show it.

use std::fs;
use std::time::Duration;

use mandaitor_mock_server::{Behavior, Fault, FaultKind};
use mandaitor_sdk::{AgentClient, Outcome, ToolRequest};

use crate::support::*;

/// The id and the file of the intent that waits for an approval, which is damaged.
fn damage_one_of_two(world: &World) -> String {
    world.waiting("10000124");
    let id = text(&world.agent.json("journal list", 0)["intent_id"]);
    world.agent.run(&format!("{RELEASE}10000123")).exits(0);
    world.agent.write(&format!("home/journal/{id}.json"), "{");
    id
}

/// It runs itself as the program, because a test cannot set its own process's variables.
#[test]
fn a_program_made_from_the_environment_shares_the_commands_journal() {
    if std::env::var_os("MANDAITOR_TEST_IS_THE_PROGRAM").is_some() {
        let agent = AgentClient::from_env().unwrap();
        let outcome = block_on(agent.execute(&ToolRequest::release("1"))).unwrap();
        return assert!(matches!(outcome, Outcome::Unknown(_)));
    }
    let world = World::new();
    world.edit_requisition("1", Behavior::Inconclusive).unwrap();
    let name = "journal::a_program_made_from_the_environment_shares_the_commands_journal";
    let user = world.agent.with("TEST_IS_THE_PROGRAM", "1");
    let mut program = user.program(&std::env::current_exe().unwrap(), &format!("--exact {name}"));
    assert!(program.output().unwrap().status.success());
    assert_eq!(world.writes().unwrap().len(), 1);
    world.agent.run(&format!("{RELEASE}1 --no-wait")).exits(9).says("Resumed");
    assert_eq!(world.writes().unwrap().len(), 1);
}

#[test]
fn the_variable_chooses_the_journals_folder() {
    let world = World::new();
    let user = world.agent.with("JOURNAL", "elsewhere");
    user.run(&format!("{RELEASE}10000124")).exits(8);
    assert_eq!(user.json("journal list", 0)["state"], "AWAITING_APPROVAL");
    assert!(user.path("elsewhere/format.json").exists() && !user.path("home").exists());
}

#[test]
fn a_journal_in_memory_leaves_nothing_on_disk() {
    let world = World::new();
    world.agent.with("JOURNAL", "memory").run(&format!("{RELEASE}10000124")).exits(8);
    assert_eq!(fs::read_dir(world.agent.path("")).unwrap().count(), 0);
}

#[test]
fn a_journal_that_cannot_be_used_stops_request_doctor_and_mcp_at_once() {
    let world = World::new();
    world.agent.write("a-file", "");
    for place in ["a-file/journal", "mysql://user:hunter2@db/journal", "~/journal"] {
        let user = world.agent.with("JOURNAL", place);
        for line in [&format!("{RELEASE}10000123"), "doctor", "mcp"] {
            let ran = user.run(line).exits(1).says("MANDAITOR_JOURNAL");
            assert!(!(ran.out + &ran.err).contains("hunter2"));
        }
    }
    assert!(world.log().iter().all(|call| call.path != "/v1/executions"));
}

#[test]
fn a_lock_that_another_process_holds_ends_the_request_at_its_deadline() {
    let world = World::new();
    world.waiting("10000124");
    let lock = fs::File::open(world.agent.path("home/journal/lock")).unwrap();
    lock.lock().unwrap();
    world
        .agent
        .run(&format!("{RELEASE}10000123 --timeout 1ms"))
        .exits(1)
        .says("holds the journal's lock");
}

#[test]
fn an_unanswered_request_is_resumed_by_the_same_command() {
    let world = World::new();
    world.arm(FaultKind::DropResponse).unwrap();
    let lost = world.agent.json(&format!("{RELEASE}10000123 --timeout 1ms"), 11);
    assert!(text(&lost["hint"]).contains("without --new"));
    let entry = world.agent.json("journal list", 0);
    assert_eq!(entry["request"]["idempotency_key"], lost["idempotency_key"]);
    world.agent.run(&format!("{RELEASE}10000123 --purpose Reworded")).exits(0).says("Resumed");
    assert_eq!(world.writes().unwrap().len(), 1);
}

#[test]
fn an_entry_is_forgotten_by_its_key() {
    let world = World::new();
    world.arm(FaultKind::DropRequest).unwrap();
    let lost = world.agent.json(&format!("{RELEASE}10000123 --timeout 1ms"), 11);
    let forget = format!("journal forget {}", text(&lost["idempotency_key"]));
    assert_eq!(world.agent.json(&forget, 0)["forgotten"], 1);
    world.agent.run(&forget).exits(1).says("has no entry");
}

#[test]
fn a_replay_says_so_in_the_result_itself() {
    let world = World::new();
    let first = world.agent.json(&format!("{RELEASE}10000123"), 0);
    let again = world.agent.json(&format!("{RELEASE}010000123"), 0);
    assert_eq!(first["asked"]["replayed"], false);
    assert_eq!(again["asked"]["replayed"], true);
    assert_eq!(again["asked"]["at"], first["asked"]["at"]);
    assert!(world.agent.run(&format!("{RELEASE}10000123")).exits(0).out.contains("Replayed"));
}

#[test]
fn a_denial_for_a_released_record_names_the_earlier_success() {
    let world = World::new();
    let id = text(&world.agent.json(&format!("{RELEASE}10000123"), 0)["execution_id"]);
    let denied = world.agent.run(&format!("{RELEASE}10000123 --new --json")).exits(6);
    assert_eq!(denied.lines()[0]["earlier_success"]["execution_id"], id);
    assert!(denied.err.contains(&id));
    world.agent.run("journal list").exits(0).says("SUCCEEDED, replaced");
}

#[test]
fn with_the_api_down_the_error_names_the_execution_and_its_last_state() {
    let world = World::new();
    let done = world.agent.json(&format!("{RELEASE}10000123"), 0);
    world.arm(Fault::times(FaultKind::DropRequest, 9)).unwrap();
    let error = world.agent.json(&format!("{RELEASE}10000123 --timeout 1ms"), 5);
    assert_eq!(error["execution_id"], done["execution_id"]);
    assert_eq!(error["state"], done["state"]);
}

#[test]
fn a_receipt_from_the_history_verifies() {
    let world = World::new();
    let id = text(&world.agent.json(&format!("{RELEASE}10000123"), 0)["execution_id"]);
    let shown = world.agent.run(&format!("journal show {id}")).exits(0).out;
    world.agent.pipe("verify --any-tenant", &shown).exits(0);
    assert_eq!(world.agent.run("journal list --open --json").exits(0).out, "");
}

#[test]
fn a_damaged_entry_is_named_after_the_rest() {
    let world = World::new();
    let id = damage_one_of_two(&world);
    world
        .agent
        .run("journal list")
        .exits(1)
        .says("SUCCEEDED")
        .says(&format!("journal forget {id}"));
    world.agent.run(&format!("journal forget {id}")).exits(0);
    world.agent.run("journal list").exits(0).says("SUCCEEDED");
}

#[test]
fn forgetting_everything_takes_damaged_entries_too() {
    let world = World::new();
    damage_one_of_two(&world);
    assert_eq!(world.agent.json("journal forget --all --yes", 0)["forgotten"], 2);
    assert_eq!(world.agent.run("journal list --json").exits(0).out, "");
}

#[test]
fn resetting_a_connector_leaves_open_intents() {
    let world = World::new();
    let (waiting, _) = world.waiting("10000124");
    let reset =
        format!("connectors reset {} --yes", world.fixture().connector_id.as_ref().unwrap());
    world.agent.with("TOKEN", &world.fixture().admin.token).run(&reset).exits(0);
    assert_eq!(world.waiting("10000124").0, waiting);
}

#[test]
fn the_daily_approval_limit_says_when_to_ask_again() {
    let world = World::new();
    world.configure(|settings| settings.approvals_per_day = 0).unwrap();
    world
        .agent
        .run(&format!("{RELEASE}10000124"))
        .exits(6)
        .says("T00:00:00Z or later, make a new request");
}

#[test]
fn a_wait_for_the_rate_limit_is_explained() {
    let world = World::new();
    world.configure(|settings| settings.rate_limit_per_minute = Some(0)).unwrap();
    let mut waiting = world.agent.spawn(&format!("{RELEASE}10000123"));
    assert_eq!(waiting.stderr_lines().next().unwrap(), "Waiting 60 s for the API's rate limit.");
}

#[test]
fn out_keeps_a_receipt_and_saves_a_later_denial_beside_it() {
    let world = World::new();
    let done = world.agent.json(&format!("{RELEASE}10000123 --out f.json"), 0);
    world.advance(Duration::from_secs(25 * 3600)).unwrap();
    world
        .agent
        .run(&format!("{RELEASE}10000123 --new --out f.json"))
        .exits(6)
        .says("f.later-1.json");
    assert_eq!(world.agent.read_json("f.json")["receipt"], done["receipt"]);
    assert_eq!(world.agent.read_json("f.later-1.json")["state"], "DENIED");
}

#[test]
fn out_gives_its_name_to_a_success_and_keeps_the_receipt_that_was_there() {
    let world = World::new();
    let failed = world.agent.json(&format!("{RELEASE}10000128 --out f.json"), 7);
    world.edit_requisition("10000128", Behavior::Normal).unwrap();
    let done = world.agent.json(&format!("{RELEASE}10000128 --out f.json"), 0);
    world.agent.run(&format!("{RELEASE}10000128 --out f.json")).exits(0);
    assert_eq!(world.agent.read_json("f.json")["receipt"], done["receipt"]);
    assert_eq!(world.agent.read_json("f.kept-1.json")["receipt"], failed["receipt"]);
    assert!(!world.agent.path("f.kept-2.json").exists());
}

#[test]
fn out_keeps_a_receipt_in_a_file_that_an_edit_has_broken() {
    let world = World::new();
    let broken =
        format!("{:#}", world.agent.json(&format!("{RELEASE}10000123"), 0)).replace("\n}", ",\n}");
    world.agent.write("f.json", &broken);
    world.agent.run(&format!("{RELEASE}10000125 --out f.json")).exits(6);
    assert_eq!(std::fs::read_to_string(world.agent.path("f.json")).unwrap(), broken);
}

#[test]
fn out_replaces_a_file_that_holds_no_receipt() {
    let world = World::new();
    world.agent.run(&format!("{RELEASE}10000123 --no-wait --out f.json")).exits(8);
    world.agent.run(&format!("{RELEASE}10000123 --out f.json")).exits(0);
    assert_eq!(world.agent.read_json("f.json")["state"], "SUCCEEDED");
}

#[test]
fn a_databases_settings_are_honoured_or_refused_by_name() {
    let user = User::new().with("JOURNAL", "postgres://me@127.0.0.1:9/journal");
    user.with_variable("PGSSLMODE", "strict").run("journal list").says("unknown sslmode");
    user.with_variable("PGSSLROOTCERT", "absent.pem").run("journal list").says("PEM certificates");
    user.with("JOURNAL", "postgres://me@127.0.0.1:9/journal?schema=agents")
        .run("journal list")
        .says("the parameter schema is not supported");
}

#[test]
fn a_key_that_has_lapsed_by_the_mocks_clock_stops_a_single_request() {
    let world = World::new();
    world.arm(Fault::times(FaultKind::DropResponse, 5)).unwrap();
    world.agent.run(&format!("{RELEASE}10000124")).exits(11);
    world.advance(Duration::from_secs(3 * 24 * 3600)).unwrap();
    assert_eq!(world.agent.json(&format!("{RELEASE}10000124"), 11)["error"], "KEY_LAPSED");
}

#[test]
fn a_gateways_403_is_not_taken_for_a_missing_role() {
    let (world, gateway) = crate::gateway::Gateway::start();
    gateway.rewrite(|answer| {
        answer.status = axum::http::StatusCode::FORBIDDEN;
        answer.body = "<html>Blocked</html>".into();
    });
    world.agent.run("tools").exits(4).says("a gateway");
}

#[test]
fn a_key_that_names_the_entries_of_two_agents_forgets_neither() {
    let world = World::new();
    let other = world.add_agent(Default::default()).unwrap();
    let journal = world.agent.path("shared");
    let agents = [world.agent.clone(), User::agent_of(other.fixture())]
        .map(|agent| agent.with("JOURNAL", journal.to_str().unwrap()));
    for agent in &agents {
        agent.run(&format!("{RELEASE}10000124 --idempotency-key event-4711")).exits(8);
    }
    for verb in ["forget", "show"] {
        agents[0].run(&format!("journal {verb} event-4711")).exits(2).says("names 2 entries");
    }
    assert_eq!(agents[0].run("journal list --json").lines().len(), 2);
}
