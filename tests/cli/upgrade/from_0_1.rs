//! What release 0.1.0 stored.

use super::*;

const OLD: OldData = OldData("format-1");

fn json_files(user: &User) -> Vec<PathBuf> {
    let folders = ["home/journal", "home/journal/history"].map(|it| fs::read_dir(user.path(it)));
    let paths = folders.into_iter().flatten().flatten().map(|file| file.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "json")).collect()
}

#[test]
fn every_entry_of_the_journal_is_kept() {
    assert_eq!(listed_facts(&OLD.user()), facts(&OLD.entries()));
}

#[test]
fn an_unknown_write_that_a_denied_override_had_hidden_is_resumed() {
    let (mock, user) = OLD.mock_and_user();
    let writes = mock.writes().unwrap();
    assert_eq!(user.json(&format!("{RELEASE}1"), 9)["execution_id"], OLD.execution_of("1"));
    assert_eq!(mock.writes().unwrap(), writes);
}

#[test]
fn the_profile_and_the_mocks_data_give_a_verified_receipt_from_before_the_upgrade() {
    let (_mock, user) = OLD.mock_and_user();
    let done = user.json(&format!("get {}", OLD.execution_of("10000123")), 0);
    assert_eq!(done["asked"]["arguments"]["purchase_requisition"], "10000123");
}

#[test]
fn the_console_draws_the_history_of_each_execution_from_before_the_upgrade() {
    let (mock, _user) = OLD.mock_and_user();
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
        for id in OLD.entries().iter().filter_map(|entry| entry["execution_id"].as_str()) {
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
    let (mock, user) = OLD.mock_and_user();
    user.run("mandates list");
    // Its token expires one day, and is then refused for that reason alone.
    let call = mock.log().pop().unwrap();
    let has_expired = call.reason.as_ref().is_some_and(|reason| reason.ends_with("it has expired"));
    assert!(call.status == Some(200) || has_expired, "{call:?}");
}

/// `.ci/format-1` runs that release itself.
#[test]
fn an_upgraded_folder_has_what_makes_release_0_1_0_refuse_it() {
    let user = OLD.user();
    listed_facts(&user);
    assert!(user.path("home/journal/pruned").is_dir());
    for path in json_files(&user) {
        assert_eq!(serde_json::from_slice::<Value>(&fs::read(path).unwrap()).unwrap()["format"], 3);
    }
}

#[test]
fn an_upgrade_that_stopped_after_any_of_its_writes_goes_on() {
    let upgraded = OLD.user();
    listed_facts(&upgraded);
    let mut intents = json_files(&upgraded);
    intents.retain(|path| !path.ends_with("format.json"));
    assert!(intents.iter().any(|path| path.parent().unwrap().ends_with("history")));
    for written in 0..1 << intents.len() {
        for has_moved_to_history in [false, true] {
            let user = OLD.user();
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
            assert_eq!(listed_facts(&user), facts(&OLD.entries()), "{written:b}");
        }
    }
}

#[test]
fn an_upgrade_that_is_killed_again_and_again_loses_nothing() {
    let user = OLD.user();
    let mut entries = OLD.entries();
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
    let user = OLD.user();
    let current = text(&OLD.entries().pop().unwrap()["id"]);
    user.write(&format!("home/journal/{current}.json"), "{");
    user.run(&format!("{RELEASE}2")).exits(1).says("is damaged");
    user.run(&format!("journal forget {current}")).exits(0);
    assert_eq!(listed_facts(&user), facts(&OLD.entries()[..4]));
}
