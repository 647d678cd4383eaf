//! Tests profiles, stored sign-ins and environment variables, that secrets stay private, and
//! behavior that all commands share.

use crate::support::*;

/// An administrator who has signed in and run setup, so that a profile holds an agent.
fn signed_in(world: &World) -> User {
    let user = User::at(world.fixture());
    let token = format!("\u{feff}{}\r\n", world.fixture().admin.token);
    user.pipe("login --with-token", &token).exits(0);
    user.run("setup --plant 1000 --approval-above 1 --max-amount 2").exits(0);
    user
}

#[test]
fn a_token_that_is_refused_is_not_stored() {
    let world = World::new();
    let user = User::at(world.fixture());
    user.pipe("login --with-token", "not.a.token").exits(4).says("Nothing was stored");
    user.run("whoami").exits(4);
}

#[test]
fn a_sign_in_is_found_by_its_profile_or_its_url() {
    let world = World::new();
    let user = signed_in(&world).with("BASE_URL", "");
    assert_eq!(user.json("whoami", 0)["subject_id"], world.fixture().admin.subject_id);
    user.run(&format!("inbox --base-url {}/", world.fixture().base_url)).exits(0);
}

#[test]
fn a_stored_credential_goes_only_to_its_own_url() {
    let world = World::new();
    let other = World::new();
    let other_url = &other.fixture().base_url;
    let moved = signed_in(&world).with("BASE_URL", other_url);
    for line in ["inbox", "tools", &format!("tools --profile default --base-url {other_url}")] {
        moved.run(line).exits(4).says("go nowhere else");
    }
    assert!(other.log().is_empty());
}

#[test]
fn a_named_profile_overrides_the_variables() {
    let world = World::new();
    let other = World::new();
    let moved = signed_in(&world).with("BASE_URL", &other.fixture().base_url);
    let moved = moved.with("TOKEN", &other.fixture().admin.token);
    moved.run("mandates list --profile default").exits(0).says(world.mandate_id());
    assert!(other.log().is_empty());
}

#[test]
fn a_profile_must_exist_and_be_a_name() {
    let user = signed_in(&World::new());
    user.run("tools --profile missing").exits(2).says("no profile missing");
    user.run("tools --profile ../default").exits(2);
}

#[test]
fn logout_removes_the_sign_in() {
    let world = World::new();
    let user = signed_in(&world);
    user.run("logout").exits(0);
    user.run("whoami").exits(4).says("mandaitor login");
}

#[cfg(unix)]
#[test]
fn secrets_are_for_their_owner_alone_and_agents_never_read_a_sign_in() {
    use std::os::unix::fs::PermissionsExt;
    let world = World::new();
    let user = User::at(world.fixture());
    user.pipe("login --with-token", &world.fixture().admin.token).exits(0);
    user.run("setup --plant 1000 --approval-above 5000 --max-amount 9000").exits(0);
    for folder in ["home/keys", "home/sign-ins"] {
        let file = std::fs::read_dir(user.path(folder)).unwrap().next().unwrap().unwrap().path();
        assert_eq!(user.path(folder).metadata().unwrap().permissions().mode() & 0o777, 0o700);
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        if folder.ends_with("sign-ins") {
            std::fs::write(file, "damaged").unwrap();
        }
    }
    user.run("whoami").exits(1).says("is damaged");
    user.run(&format!("{RELEASE}10000123")).exits(0);
}

#[test]
fn a_profile_in_format_1_opens_and_a_later_one_is_refused() {
    let world = World::new();
    let fixture = world.fixture();
    let user = User::new();
    let agent = fixture.agent.as_ref().unwrap();
    user.write("key.pem", &agent.private_key);
    let mut profile = serde_json::json!({
        "format": 1, "base_url": fixture.base_url, "agent_did": agent.did, "agent_key_id": agent.key_id, "agent_key_file": user.path("key.pem"),
    });
    user.write("home/profiles/default.json", profile.to_string());
    user.run("tools").exits(0);
    profile["format"] = 2.into();
    user.write("home/profiles/default.json", profile.to_string());
    user.run("tools").exits(1).says("newer release");
}

#[test]
fn no_secret_is_shown_in_help_logs_or_errors() {
    let world = World::new();
    let fixture = world.fixture();
    let key = &world.fixture().agent.as_ref().unwrap().private_key;
    let user = world.agent.with("TOKEN", &fixture.admin.token).with("API_KEY", &fixture.api_key);
    let misplaced = user.with("AGENT_KEY", "").with("AGENT_KEY_FILE", key).run("tools").exits(4);
    let lines = [
        "--help",
        "request --help",
        &format!("-v {RELEASE}10000123"),
        "-v mandates show x",
        "-v doctor",
        "whoami",
    ];
    for ran in lines.map(|line| user.run(line)).into_iter().chain([misplaced]) {
        let shown = ran.out + &ran.err;
        assert!(
            ["mcp_", "eyJ", &fixture.api_key, key.lines().nth(2).unwrap(), "\u{1b}"]
                .iter()
                .all(|secret| !shown.contains(secret)),
            "{shown}"
        );
    }
}

#[test]
fn plain_http_is_for_loopback_and_loopback_takes_no_proxy() {
    let world = World::new();
    world.agent.run("tools --base-url http://mock.example/v1").exits(2).says("--allow-http");
    let proxy = canned(&[]);
    assert!(
        world
            .agent
            .command("tools")
            .env("HTTP_PROXY", proxy.uri())
            .env("NO_PROXY", "")
            .output()
            .unwrap()
            .status
            .success()
    );
    assert!(block_on(proxy.received_requests()).unwrap().is_empty());
}

#[test]
fn a_reader_that_goes_away_ends_it_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = User::new().command("completions bash").stdout(writer).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
    User::new().run("completions zsh").exits(0).says("kill-switch");
}

#[test]
fn help_lists_the_commands_by_kind_of_user() {
    insta::assert_snapshot!(User::new().run("--help").transcript());
}

#[test]
fn an_api_key_with_its_parts_swapped_is_never_taken_for_the_tenant() {
    let world = World::new();
    let user = User::at(world.fixture())
        .with("TOKEN", &world.fixture().admin.token)
        .with("API_KEY", "mk_SECRET:tnt_x");
    let ran = user.run("mandates list");
    assert!(!format!("{ran:?}").contains("mk_SECRET"), "{ran:?}");
}

#[test]
fn setup_reads_the_variables_again_for_a_profile_of_the_service_in_the_flag() {
    let world = World::new();
    let admin = User::new().with("TOKEN", &world.fixture().admin.token);
    let setup = format!("{SETUP} --profile mock --base-url {}", world.fixture().base_url);
    for _ in 0..2 {
        admin.run(&setup).exits(0);
    }
}
