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

#[test]
fn a_running_mock_is_controlled_from_the_command_line() {
    let mut server = User::new().with("MOCK_TOKEN", "sesame").spawn("mock serve --port 0 --json");
    let fixture = server.fixture();
    User::at(&fixture).run("mock log").exits(4).says("MANDAITOR_MOCK_TOKEN");
    let tester = User::agent_of(&fixture).with("MOCK_TOKEN", "sesame");
    assert_eq!(tester.json("mock env --as admin", 0)["MANDAITOR_TOKEN"], fixture.admin.token);
    tester
        .with("API_KEY", "x")
        .run("mock env")
        .exits(0)
        .says("export MANDAITOR_AGENT_KEY='-----BEGIN")
        .says("unset MANDAITOR_API_KEY");
    assert_eq!(
        tester.json("mock requisition 7 --amount 20,000.00 --behavior refuse", 0)["amount"]["value"],
        "20000.00"
    );
    assert_eq!(
        tester.json("mock settings rate_limit_per_minute=null approvals_per_day=1", 0)["approvals_per_day"],
        1
    );
    tester.run("mock fault target_unavailable").exits(0);
    let id = text(&tester.json(&format!("{RELEASE}7"), 8)["execution_id"]);
    tester.run("mock log").exits(0).says("TARGET_UNAVAILABLE");
    tester.run("mock mail").exits(0).says(&id);
    tester.run("mock advance 1d").exits(0);
    tester.run(&format!("get {id}")).exits(6).says("APPROVAL_EXPIRED");
    tester.run("mock writes").exits(0).says("none");
    tester.run("mock requisitions").exits(0).says("refuse");
    let other = text(&tester.json("mock tenant --empty", 0)["tenant_id"]);
    let viewer =
        text(&tester.json(&format!("mock person --role viewer --tenant {other}"), 0)["token"]);
    assert_eq!(tester.with("TOKEN", &viewer).json("whoami", 0)["tenant_id"], other);
    User::new().run("mock serve --host 0.0.0.0").exits(2).says("--public-url");
}

#[test]
fn after_a_kill_all_that_was_answered_is_there_and_nothing_is_written_twice() {
    let owner = User::new();
    let mut server = owner.spawn("mock serve --port 0 --data-dir data --json");
    let fixture = server.fixture();
    owner.run("mock serve --port 0 --data-dir data").exits(1).says("another mock is serving");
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
