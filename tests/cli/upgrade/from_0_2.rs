//! What release 0.2.0 stored. `.ci/format-2` checks that release against what this one stores.

use super::*;
use crate::postgres::{new_schema, sql};

const OLD: OldData = OldData("format-2");

#[test]
fn every_entry_of_the_journal_is_kept_with_its_receipt() {
    let user = OLD.user();
    let listed = user.run("journal list --json").exits(0).lines();
    assert_eq!(facts(&listed), facts(&OLD.entries()));
    for (new, old) in listed.iter().zip(OLD.entries()) {
        assert_eq!(new["execution"], old["execution"]);
    }
    assert_eq!(user.read_json("home/journal/format.json")["format"], 3);
}

#[test]
fn an_open_entry_is_resumed_by_an_own_key() {
    let (mock, user) = OLD.mock_and_user();
    let writes = mock.writes().unwrap();
    let resumed = user.json(&format!("{RELEASE}1 --idempotency-key event-0001"), 9);
    assert_eq!(resumed["execution_id"], OLD.execution_of("1"));
    assert_eq!(mock.writes().unwrap(), writes);
}

#[test]
fn a_lists_rows_keep_their_outcomes_and_one_in_doubt_follows_the_other_request() {
    let (mock, user) = OLD.mock_and_user();
    let writes = mock.writes().unwrap();
    copy(&OLD.path("list"), &user.path("out"));
    user.write("list", fs::read(OLD.path("list.txt")).unwrap());
    let rows = user.run(&format!("--json {LIST}")).exits(9).lines();
    assert_eq!(rows.len(), 3);
    for row in rows {
        let number = text(&row["asked"]["arguments"]["purchase_requisition"]);
        assert_eq!(row["execution_id"], OLD.execution_of(&number));
    }
    assert_eq!(mock.writes().unwrap(), writes);
}

#[test]
fn a_request_in_doubt_is_superseded_by_the_override_that_had_succeeded() {
    let (_mock, user) = OLD.mock_and_user();
    let entries = OLD.entries();
    let in_doubt = entries.iter().find(|entry| entry["replaced_at"].is_string()).unwrap();
    let key = text(&in_doubt["request"]["idempotency_key"]);
    let done = user.json(&format!("{RELEASE}4 --idempotency-key {key}"), 0);
    assert_eq!(done["execution_id"], OLD.execution_of("4"));
    user.run("journal list").exits(0).says("superseded");
}

#[test]
fn a_request_in_doubt_with_a_large_integer_keeps_its_key() {
    let (_mock, user) = OLD.mock_and_user();
    let old = OLD.entries().into_iter().find(|entry| entry["request"]["tool"] == "pay").unwrap();
    let refused = user.json("request pay invoice:=9007199254740993", 11);
    assert_eq!(refused["idempotency_key"], old["request"]["idempotency_key"]);
    assert_eq!(listed_facts(&user).len(), OLD.entries().len());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_tables_in_postgresql_open_whole() {
    let url = new_schema();
    sql(&url, &fs::read_to_string(OLD.path("postgres.sql")).unwrap());
    let (mock, user) = OLD.mock_and_user();
    let user = user.with("JOURNAL", &url);
    let old = OLD.lines("postgres-list.jsonl");
    assert_eq!(listed_facts(&user), facts(&old));

    let writes = mock.writes().unwrap();
    let resumed = user.json(&format!("{RELEASE}7 --idempotency-key event-0001"), 9);
    assert_eq!(resumed["execution_id"], old[1]["execution_id"]);
    assert_eq!(mock.writes().unwrap(), writes);
}

#[test]
fn an_export_verifies_under_its_digest_unless_its_period_was_not_over() {
    let exports = OldData("export-1");
    let user = User::new().with("DID_DOCUMENT", exports.path("issuer.json").to_str().unwrap());
    let audit = |name: &str, code| {
        copy(&exports.path(name), &user.path(name));
        let digest = fs::read_to_string(exports.path(&format!("{name}.digest"))).unwrap();
        user.json(&format!("audit verify {name} --digest {}", digest.trim()), code)
    };
    assert_eq!(audit("whole", 0)["executions"]["verified"], 3);
    assert_eq!(audit("slice", 0)["executions"]["verified"], 2);
    let exceptions = audit("unfinished", 3)["exceptions"].clone();
    assert_eq!(exceptions.as_array().unwrap().len(), 1);
    assert_eq!(exceptions[0]["reason"], "PERIOD_NOT_OVER");
}
