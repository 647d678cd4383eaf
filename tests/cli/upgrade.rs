//! What release 0.1.0 stored opens whole. The assertions hold however old the files become.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use mandaitor_mock_server::MockServer;
use serde_json::{Value, json};

use crate::support::*;

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/format-1").join(name)
}

fn copy(from: &Path, to: &Path) {
    for file in walkdir::WalkDir::new(from) {
        let file = file.unwrap();
        let target = to.join(file.path().strip_prefix(from).unwrap());
        if file.file_type().is_dir() {
            fs::create_dir_all(target).unwrap();
        } else {
            fs::copy(file.path(), target).unwrap();
        }
    }
}

fn user_with_old_home() -> User {
    let user = User::new();
    copy(&stored("home"), &user.path("home"));
    user
}

/// The data names the mock `mock.test`, which a proxy setting leads to loopback.
fn old_mock_and_user() -> (MockServer, User) {
    let user = user_with_old_home();
    copy(&stored("mock"), &user.path("mock"));
    let free_port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let builder = MockServer::builder().data_dir(user.path("mock")).port(free_port);
    let mock = builder.public_url("http://mock.test").control_token("sesame").start().unwrap();
    let user = user.behind_proxy(&format!("http://{}", mock.address()));
    (mock, user)
}

fn old_entries() -> Vec<Value> {
    let lines = fs::read_to_string(stored("journal-list.jsonl")).unwrap();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn old_execution_of(number: &str) -> String {
    let is_it = |entry: &Value| entry["request"]["arguments"]["purchase_requisition"] == number;
    text(&old_entries().into_iter().find(is_it).unwrap()["execution_id"])
}

/// The fields that say what may have been written.
fn facts(entries: &[Value]) -> Vec<Value> {
    let fields = ["base_url", "agent_did", "request", "asked_at", "unanswered"];
    let fields = fields.into_iter().chain(["execution_id", "state", "ended_at"]);
    entries.iter().map(|entry| fields.clone().map(|field| entry[field].clone()).collect()).collect()
}

fn listed_facts(user: &User) -> Vec<Value> {
    facts(&user.run("journal list --json").exits(0).lines())
}

fn json_files(user: &User) -> Vec<PathBuf> {
    let folders = ["home/journal", "home/journal/history"].map(|it| fs::read_dir(user.path(it)));
    let paths = folders.into_iter().flatten().flatten().map(|file| file.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "json")).collect()
}

#[test]
fn every_entry_of_the_journal_is_kept() {
    assert_eq!(listed_facts(&user_with_old_home()), facts(&old_entries()));
}

#[test]
fn an_unknown_write_that_a_denied_override_had_hidden_is_resumed() {
    let (mock, user) = old_mock_and_user();
    let writes = mock.writes().unwrap();
    assert_eq!(user.json(&format!("{RELEASE}1"), 9)["execution_id"], old_execution_of("1"));
    assert_eq!(mock.writes().unwrap(), writes);
}

#[test]
fn the_profile_and_the_mocks_data_give_a_verified_receipt_from_before_the_upgrade() {
    let (_mock, user) = old_mock_and_user();
    let done = user.json(&format!("get {}", old_execution_of("10000123")), 0);
    assert_eq!(done["asked"]["arguments"]["purchase_requisition"], "10000123");
}

#[test]
fn the_console_draws_the_history_of_each_execution_from_before_the_upgrade() {
    let (mock, _user) = old_mock_and_user();
    let connection = mock.connection().http(|builder| builder.no_proxy());
    let http =
        mandaitor_sdk::internal::http_client(&connection, connection.base_url().url()).unwrap();
    let console = format!("http://{}/t/{}", mock.address(), mock.fixture().tenant_id);
    block_on(async {
        let form = format!("subject_id={}", mock.fixture().admin.subject_id);
        let sign_in = http.post(format!("{console}/sign-in")).bearer_auth("sesame").body(form);
        let signed_in = sign_in
            .header("content-type", "application/x-www-form-urlencoded")
            .send()
            .await
            .unwrap();
        let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
        for id in old_entries().iter().filter_map(|entry| entry["execution_id"].as_str()) {
            let page = http
                .get(format!("{console}/executions/{id}"))
                .bearer_auth("sesame")
                .header("cookie", cookie);
            assert!(
                page.send().await.unwrap().text().await.unwrap().contains("Read and decided"),
                "{id}"
            );
        }
    });
}

#[test]
fn the_sign_in_is_sent_as_it_was_stored() {
    let (mock, user) = old_mock_and_user();
    user.run("mandates list");
    // Its token expires one day, and is then refused for that reason alone.
    let call = mock.log().pop().unwrap();
    let has_expired = call.reason.as_ref().is_some_and(|reason| reason.ends_with("it has expired"));
    assert!(call.status == Some(200) || has_expired, "{call:?}");
}

/// `.ci/format-1` runs that release itself.
#[test]
fn an_upgraded_folder_has_what_makes_release_0_1_0_refuse_it() {
    let user = user_with_old_home();
    listed_facts(&user);
    assert!(user.path("home/journal/pruned").is_dir());
    for path in json_files(&user) {
        assert_eq!(serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap()["format"], 2);
    }
}

#[test]
fn an_upgrade_that_stopped_after_any_of_its_writes_goes_on() {
    let upgraded = user_with_old_home();
    listed_facts(&upgraded);
    let mut intents = json_files(&upgraded);
    intents.retain(|path| !path.ends_with("format.json"));
    assert!(intents.iter().any(|path| path.parent().unwrap().ends_with("history")));
    for written in 0..1 << intents.len() {
        for has_moved_to_history in [false, true] {
            let user = user_with_old_home();
            for (_, path) in intents.iter().enumerate().filter(|(bit, _)| written >> bit & 1 == 1) {
                let first_place = user.path("home/journal").join(path.file_name().unwrap());
                fs::copy(path, &first_place).unwrap();
                if has_moved_to_history {
                    let last_place =
                        user.path("").join(path.strip_prefix(upgraded.path("")).unwrap());
                    fs::create_dir_all(last_place.parent().unwrap()).unwrap();
                    fs::rename(first_place, last_place).unwrap();
                }
            }
            assert_eq!(listed_facts(&user), facts(&old_entries()), "{written:b}");
        }
    }
}

#[test]
fn an_upgrade_that_is_killed_again_and_again_loses_nothing() {
    let user = user_with_old_home();
    let mut entries = old_entries();
    let replaced = entries.iter().rfind(|entry| entry["replaced_at"].is_string()).unwrap().clone();
    for number in 100..400 {
        let mut entry = replaced.clone();
        entry["request"]["arguments"]["purchase_requisition"] = json!(number.to_string());
        entry["asked_at"] = json!(format!("2{number}-01-01T00:00:00Z"));
        user.write(&format!("home/journal/{number:032}.json"), entry.to_string());
        entries.push(entry);
    }
    let unconverted =
        || json_files(&user).iter().filter(|it| it.to_string_lossy().contains("000000")).count();
    let mut killed_half_way = 0;
    while killed_half_way < 5 && unconverted() > 0 {
        let before = unconverted();
        let mut upgrade = user.spawn("journal forget 00000000-no-such-entry");
        while unconverted() >= before && upgrade.0.try_wait().unwrap().is_none() {}
        drop(upgrade);
        killed_half_way += usize::from(unconverted() > 0);
    }
    assert!(killed_half_way > 0, "it was never caught half-way");
    assert_eq!(listed_facts(&user), facts(&entries));
}

#[test]
fn a_damaged_entry_keeps_its_intent_stopped_and_its_replaced_entry_comes_back() {
    let user = user_with_old_home();
    let current = text(&old_entries().pop().unwrap()["id"]);
    user.write(&format!("home/journal/{current}.json"), "{");
    user.run(&format!("{RELEASE}2")).exits(1).says("is damaged");
    user.run(&format!("journal forget {current}")).exits(0);
    assert_eq!(listed_facts(&user), facts(&old_entries()[..4]));
}
