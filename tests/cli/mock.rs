//! Tests the `mandaitor mock` commands, which start and control the mock.

use insta::assert_snapshot;
use mandaitor_mock_server::{Fixture, MockServer};

use crate::support::*;

#[test]
fn exec_runs_a_command_against_a_fresh_mock_and_passes_its_exit_code_on() {
    let user =
        User::new().with("TOKEN", "for-production").with("ISSUER", "did:web:production.example");
    let exec = |flags: &str, line: &str| {
        user.run(&format!("mock exec {flags} -- {} {line}", shlex::try_quote(BINARY).unwrap()))
    };
    exec("--save-issuer issuer.json", &format!("{RELEASE}10000123 --out done.json")).exits(0);
    user.with("ISSUER", "")
        .run("verify done.json --any-tenant --did-document issuer.json")
        .exits(0);
    exec("", &format!("{RELEASE}10000125")).exits(6);
    exec("", "whoami").exits(4).says("not signed in");
    exec("--as approver", "whoami").exits(0).says("approver@example.com");
    assert!(!user.path("home").exists(), "its journal is a temporary one");
}

/// A mock in its own process, and its agent, who knows the control token.
fn running_mock() -> (Running, Fixture, User) {
    let mut server = User::new().with("MOCK_TOKEN", "sesame").spawn("mock serve --port 0 --json");
    let fixture = server.fixture();
    let tester = User::agent_of(&fixture).with("MOCK_TOKEN", "sesame");
    (server, fixture, tester)
}

#[test]
fn control_needs_the_token() {
    let (_server, fixture, _) = running_mock();
    assert_snapshot!(User::at(&fixture).run("mock log").transcript());
}

#[test]
fn serving_beyond_loopback_needs_a_token() {
    assert_snapshot!(User::new().run("mock serve --host 0.0.0.0").transcript());
}

#[test]
fn env_gives_one_users_variables_and_unsets_the_others() {
    let (_server, fixture, tester) = running_mock();
    assert_eq!(tester.json("mock env --as admin", 0)["MANDAITOR_TOKEN"], fixture.admin.token);
    let printed = tester.with("API_KEY", "x").run("mock env").exits(0);
    printed.says("export MANDAITOR_AGENT_KEY='-----BEGIN").says("unset MANDAITOR_API_KEY");
}

#[test]
fn a_requisition_is_added_and_listed() {
    let (_server, _, tester) = running_mock();
    tester.run("mock requisition 7 --amount 20,000.00 --behavior refuse").exits(0);
    assert_snapshot!(tester.run("mock requisitions").transcript());
}

#[test]
fn a_changed_setting_takes_effect() {
    let (_server, _, tester) = running_mock();
    let settings = tester.json("mock settings rate_limit_per_minute=null approvals_per_day=0", 0);
    assert!(settings["rate_limit_per_minute"].is_null());
    let denied = tester.json(&format!("{RELEASE}10000124"), 6);
    assert_eq!(denied["state_reason"], "APPROVAL_LIMIT_REACHED");
}

#[test]
fn an_armed_fault_strikes_and_shows_in_the_log() {
    let (_server, _, tester) = running_mock();
    tester.run("mock fault target_unavailable").exits(0);
    tester.run(&format!("{RELEASE}10000124")).exits(8);
    tester.run("mock log").exits(0).says("TARGET_UNAVAILABLE");
}

#[test]
fn the_approvers_email_names_the_execution() {
    let (_server, _, tester) = running_mock();
    let id = text(&tester.json(&format!("{RELEASE}10000124"), 8)["execution_id"]);
    tester.run("mock mail").exits(0).says(&id);
}

#[test]
fn advancing_the_clock_expires_an_approval_with_no_write() {
    let (_server, _, tester) = running_mock();
    let id = text(&tester.json(&format!("{RELEASE}10000124"), 8)["execution_id"]);
    tester.run("mock advance 1d").exits(0);
    assert_eq!(tester.json(&format!("get {id}"), 6)["state_reason"], "APPROVAL_EXPIRED");
    assert_snapshot!(tester.run("mock writes").transcript());
}

#[test]
fn a_person_is_added_to_a_new_tenant() {
    let (_server, _, tester) = running_mock();
    let other = text(&tester.json("mock tenant --empty", 0)["tenant_id"]);
    let viewer = tester.json(&format!("mock person --role viewer --tenant {other}"), 0);
    assert_eq!(tester.with("TOKEN", &text(&viewer["token"])).json("whoami", 0)["tenant_id"], other);
}

#[test]
fn a_data_folder_has_one_server() {
    let owner = User::new();
    let mut server = owner.spawn("mock serve --port 0 --data-dir data --json");
    server.fixture();
    assert_snapshot!(owner.run("mock serve --port 0 --data-dir data").transcript());
}

#[test]
fn after_a_kill_all_that_was_answered_is_there_and_nothing_is_written_twice() {
    let owner = User::new();
    let mut server = owner.spawn("mock serve --port 0 --data-dir data --json");
    let fixture = server.fixture();
    let agent = User::agent_of(&fixture);
    let done = agent.json(&format!("{RELEASE}10000127"), 0);
    agent.run("mock settings write_delay_ms=3600000").exits(0);
    let id = text(&agent.json(&format!("{RELEASE}10000123 --no-wait"), 8)["execution_id"]);
    assert_eq!(agent.json(&format!("get {id}"), 8)["state"], "EXECUTING");
    drop(server);

    let mut server = owner.spawn("mock serve --data-dir data --json");
    assert_eq!(server.fixture(), fixture);
    assert_eq!(agent.json(&format!("get {}", text(&done["execution_id"])), 0), done);
    assert_eq!(agent.json(&format!("get {id}"), 0)["state_reason"], "RESOLVED_BY_READ_BACK");
    assert_eq!(agent.run("mock writes --json").lines().len(), 2);
}

#[cfg(unix)]
#[test]
fn exec_passes_a_signal_on_and_the_exit_code_back() {
    let script = "trap 'exit 42' TERM; echo ready; while :; do sleep 0.05; done";
    let mut running = User::new().spawn(&format!("mock exec -- /bin/sh -c \"{script}\""));
    assert_eq!(running.stdout_lines().next().unwrap(), "ready");
    running.signal("TERM");
    assert_eq!(running.0.wait().unwrap().code(), Some(42));
}

#[test]
fn the_health_check_passes_only_while_the_mock_serves() {
    let (server, fixture, _) = running_mock();
    User::at(&fixture).run("mock health").exits(0);
    drop(server);
    User::at(&fixture).run("mock health").exits(5);
}

#[test]
fn plain_http_needs_no_root_certificates() {
    // A proxy setting leads the name to loopback.
    let mock = MockServer::builder().public_url("http://mock.test").control_token("sesame").start();
    let mock = mock.unwrap();
    let tester = User::agent_of(mock.fixture()).behind_proxy(&format!("http://{}", mock.address()));
    tester.write("none.pem", "");
    let bare = tester.with_variable("SSL_CERT_FILE", "none.pem").with_variable("SSL_CERT_DIR", "");
    bare.run(&format!("{RELEASE}10000123 --allow-http")).exits(0);
}

#[cfg(target_os = "linux")]
#[test]
fn a_write_that_the_disk_refuses_is_explained_and_the_mock_recovers() {
    use std::process::{Command, Stdio};

    let owner = User::new();
    // Past the limit a write fails, as on a full disk, once the signal is ignored.
    let serve =
        format!("-c \"trap '' XFSZ; exec '{BINARY}' mock serve --port 0 --data-dir data --json\"");
    let mut command = owner.program("/bin/sh".as_ref(), &serve);
    let mut server =
        Running(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let agent = User::agent_of(&server.fixture());
    let limit = |size: &str| {
        let flags = [format!("--pid={}", server.0.id()), format!("--fsize={size}:")];
        assert!(Command::new("prlimit").args(flags).status().unwrap().success());
    };
    limit("1");
    agent.run("mock requisition 7").says("data folder");
    limit("unlimited");
    agent.run(&format!("{RELEASE}10000123")).exits(0);
    assert!(server.stderr_lines().any(|line| line.contains("File too large")));
}

#[test]
fn an_added_agent_has_its_own_limits_and_its_approvals_are_decided_in_one_call() {
    let world = World::new();
    let variables =
        world.agent.json("mock agent --plant 2000 --approval-above 500 --max-amount 5000", 0);
    let mut added = User::at(world.fixture());
    for (name, value) in variables.as_object().unwrap() {
        added = added.with_variable(name, &text(value));
    }
    added.run(&format!("{RELEASE}10000123")).exits(6);
    let id = text(&added.json(&format!("{RELEASE}10000126"), 8)["execution_id"]);
    added.run(&format!("mock reject {id}")).exits(0).says("DENIED");
    added.run(&format!("mock approve {id}")).exits(10);
    added.run("mock approve exe_0").exits(1);
    added.run("mock agent --name ''").exits(1).says("1 to 200");
}

#[test]
fn an_agent_whose_mandate_is_refused_is_not_added() {
    let world = World::new();
    let plants = Vec::from_iter((1000..=1100).map(|plant| plant.to_string())).join(",");
    world.agent.run(&format!("mock agent --plant {plants}")).exits(1);
    assert_eq!(block_on(world.admin().agents().all()).unwrap().len(), 1);
}

#[test]
fn env_gives_the_present_tenant_when_the_variable_names_one_from_before_a_restart() {
    let (_server, fixture, tester) = running_mock();
    let stale = tester.with("TENANT_ID", "tnt_before");
    assert_eq!(stale.json("mock env", 0)["MANDAITOR_TENANT_ID"], fixture.tenant_id);
    tester.run("mock env --tenant tnt_before").exits(1).says("If the mock has restarted");
}
