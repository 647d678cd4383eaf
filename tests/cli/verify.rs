//! Tests `mandaitor verify`: its inputs, policies and exit codes, and pinned DID documents.

use insta::assert_snapshot;
use mandaitor_mock_server::Behavior;

use crate::support::*;

/// A pipeline with a pinned document, and each seeded outcome in `all/<number>.json`.
fn pipeline() -> (World, User) {
    let world = World::new();
    let ci = User::new().with("TENANT_ID", &world.fixture().tenant_id);
    ci.run(&format!("issuer fetch --base-url {} --out issuer.json", world.fixture().base_url))
        .exits(0);
    for number in ["10000123", "10000124", "10000125", "10000127", "10000128"] {
        ci.write(
            &format!("all/{number}.json"),
            world.agent.run(&format!("{RELEASE}{number} --json")).out,
        );
    }
    (world, ci.with("DID_DOCUMENT", "issuer.json"))
}

fn reasons(ran: &Ran) -> String {
    let reason = |line: &serde_json::Value| {
        assert_eq!(line["claims"].is_object(), line["verdict"] == "verified");
        line["reason"].as_str().unwrap_or("-").to_owned()
    };
    ran.lines().iter().map(reason).collect::<Vec<_>>().join(" ")
}

#[test]
fn by_default_only_a_receipted_success_passes() {
    let (_world, ci) = pipeline();
    assert_snapshot!(ci.run("verify all").transcript());
}

#[test]
fn other_states_pass_or_are_skipped_only_on_request() {
    let (_world, ci) = pipeline();
    assert_snapshot!(ci.run("verify all --expect-state any --skip-unreceipted").transcript());
}

#[test]
fn verifying_nothing_is_a_failure() {
    let (_world, ci) = pipeline();
    assert_snapshot!(ci.run("verify all/10000125.json --skip-unreceipted").transcript());
}

#[test]
fn a_receipt_is_held_to_the_policy() {
    let (_world, ci) = pipeline();
    ci.run("verify all/10000123.json --since 1h --record 10000123").exits(0);
    for (flag, reason) in
        [("--tenant tnt_other", "WRONG_TENANT"), ("--require-approval", "NOT_APPROVED")]
    {
        assert_eq!(
            reasons(&ci.run(&format!("verify all/10000123.json --json {flag}")).exits(3)),
            reason
        );
    }
}

#[test]
fn a_tenant_must_be_named_or_waived() {
    let (_world, ci) = pipeline();
    let ci = ci.with("TENANT_ID", "");
    assert_snapshot!(ci.run("verify all/10000123.json").transcript());
    ci.run("verify all/10000123.json --any-tenant").exits(0);
}

#[test]
fn quiet_prints_nothing_on_success() {
    let (_world, ci) = pipeline();
    assert_eq!(ci.run("verify all/10000123.json --quiet").transcript(), "exit 0\n");
}

#[test]
fn a_pinned_document_opens_no_socket() {
    let (world, ci) = pipeline();
    let calls = world.log().len();
    ci.run("verify all/10000123.json").exits(0);
    assert_eq!(world.log().len(), calls);
}

#[test]
fn nothing_to_verify_never_passes() {
    let (_world, ci) = pipeline();
    std::fs::create_dir(ci.path("empty")).unwrap();
    ci.write("failed/download.json", "");
    ci.run("verify empty --junit report.xml").exits(3).says("nothing to verify");
    assert!(std::fs::read_to_string(ci.path("report.xml")).unwrap().contains("NOTHING_VERIFIED"));
    ci.pipe("verify", r#"{ "items": [] }"#).exits(3);
    assert_eq!(
        reasons(&ci.run("verify all/10000123.json failed missing.json - --json").exits(3)),
        "- EMPTY UNREADABLE EMPTY"
    );
}

#[test]
fn an_unsigned_claim_of_success_is_never_skipped() {
    let (world, ci) = pipeline();
    world.edit_requisition("1", Behavior::Inconclusive).unwrap();
    let id = text(&world.agent.json(&format!("{RELEASE}1 --no-wait"), 8)["execution_id"]);
    let resolved = world
        .admin
        .json(&format!("executions resolve {id} --outcome SUCCEEDED --evidence Looked --yes"), 0);
    let stripped = std::fs::read_to_string(ci.path("all/10000123.json"))
        .unwrap()
        .replace("\"receipt\"", "\"was_receipt\"");
    assert_eq!(
        reasons(
            &ci.pipe("verify --skip-unreceipted --json", &format!("{resolved}\n{stripped}"))
                .exits(3)
        ),
        "RECEIPT_MISSING RECEIPT_MISSING"
    );
}

#[test]
fn an_unreachable_issuer_is_unchecked_and_invalid_wins() {
    let (world, ci) = pipeline();
    let online = ci.with("DID_DOCUMENT", "").with("BASE_URL", &world.fixture().base_url);
    online.run("verify all/10000123.json").exits(0);
    online
        .run(&format!("verify all/10000123.json --issuer {}:gone", world.fixture().issuer))
        .exits(3)
        .says("UNTRUSTED_ISSUER");
    drop(world);
    let ran = online.run("verify all/10000123.json all/10000127.json --json").exits(5);
    assert!(ran.lines().iter().all(|line| line["verdict"] == "unchecked"));
    online.run("verify all/10000123.json all/10000125.json").exits(3);
}

#[test]
fn an_evidence_packs_receipts_are_verified_with_their_proofs() {
    let (world, ci) = pipeline();
    let line = format!("mandates evidence-pack {} --json", world.mandate_id());
    let pack = world.key_holder().run(&line).exits(0).out;
    assert_snapshot!(ci.pipe("verify --expect-state any", &pack).transcript());
}

#[test]
fn a_page_of_executions_is_verified() {
    let (world, ci) = pipeline();
    let page = world.admin.run("api GET /tenants/{tenant}/executions").out;
    ci.pipe("verify --expect-state any --skip-unreceipted", &page).exits(0).says("3 verified");
}

/// Writes `log.jsonl`: 2,500 good lines, a cut one, a foreign one and a tampered one.
fn write_long_log(ci: &User) {
    let good = std::fs::read_to_string(ci.path("all/10000123.json")).unwrap();
    ci.write(
        "log.jsonl",
        format!(
            "{}{}\n<\u{1b}&\n{}",
            good.repeat(2500),
            &good[..99],
            good.replace("RELEASED", "BLOCKED")
        ),
    );
}

#[test]
fn bad_lines_are_reported_in_order() {
    let (_world, ci) = pipeline();
    write_long_log(&ci);
    let ran = ci.run("verify log.jsonl --json --junit report.xml").exits(3);
    assert!(reasons(&ran).ends_with("DUPLICATE MALFORMED MALFORMED RESULT_MISMATCH"));
    assert!(
        (1..)
            .zip(ran.lines())
            .all(|(number, line)| line["source"] == format!("log.jsonl:{number}"))
    );
    assert!(std::fs::read_to_string(ci.path("report.xml")).unwrap().contains(r#"tests="2503" "#));
}

#[test]
fn a_closed_pipe_hides_no_failure() {
    let (_world, ci) = pipeline();
    write_long_log(&ci);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(
        ci.command("verify log.jsonl").stdout(writer).output().unwrap().status.code(),
        Some(3)
    );
}

#[test]
fn fetching_a_changed_document_keeps_the_older_one() {
    let (world, ci) = pipeline();
    ci.write("issuer.json", "older");
    ci.run(&format!("issuer fetch --issuer {} -o issuer.json", world.fixture().issuer))
        .exits(0)
        .says("has changed");
    let files = std::fs::read_dir(ci.path(""))
        .unwrap()
        .filter_map(|file| std::fs::read_to_string(file.unwrap().path()).ok());
    assert_eq!(files.filter(|contents| contents == "older").count(), 1);
}

#[test]
fn a_receipt_counts_once_and_each_copy_is_still_held_against_its_execution() {
    let (_world, ci) = pipeline();
    let good = std::fs::read_to_string(ci.path("all/10000123.json")).unwrap();
    let bare = ci.read_json("all/10000123.json")["receipt"].to_string();
    let copies = format!("{good}{good}{bare}\n");
    assert_eq!(reasons(&ci.pipe("verify --json", &copies).exits(0)), "- DUPLICATE DUPLICATE");
    ci.pipe("verify", &good.repeat(1000)).exits(0).says("1 verified").says("999 duplicates");
    let tampered = copies + &good.replace("RELEASED", "BLOCKED");
    assert!(reasons(&ci.pipe("verify --json", &tampered).exits(3)).ends_with("RESULT_MISMATCH"));
}

#[test]
fn what_a_system_puts_into_a_folder_is_passed_over() {
    let (_world, ci) = pipeline();
    ci.write("share/done.json", std::fs::read(ci.path("all/10000123.json")).unwrap());
    ci.write("share/._done.json", b"\0\x05\x16\x07");
    ci.write("share/lost+found/#12", "scraps");
    assert_eq!(reasons(&ci.run("verify share --json").exits(0)), "-");
}

#[test]
fn the_folder_of_an_output_is_created() {
    let (world, ci) = pipeline();
    ci.run("verify all/10000123.json --junit reports/today/junit.xml").exits(0);
    ci.run(&format!("issuer fetch --issuer {} -o keys/issuer.json", world.fixture().issuer))
        .exits(0);
    world.agent.run(&format!("{RELEASE}10000123 --out receipts/done.json")).exits(0);
    assert!(ci.path("reports/today/junit.xml").is_file() && ci.path("keys/issuer.json").is_file());
    assert!(world.agent.path("receipts/done.json").is_file());
}

#[cfg(unix)]
#[test]
fn a_pipe_a_device_and_forking_links_in_a_folder_hold_nothing_up() {
    use std::os::unix::fs::symlink;
    let (_world, ci) = pipeline();
    ci.write("level0/done.json", std::fs::read(ci.path("all/10000123.json")).unwrap());
    for level in 1..=30 {
        std::fs::create_dir(ci.path(&format!("level{level}"))).unwrap();
        for name in ["a", "b"] {
            let link = ci.path(&format!("level{level}/{name}"));
            symlink(ci.path(&format!("level{}", level - 1)), link).unwrap();
        }
    }
    assert_eq!(reasons(&ci.run("verify level30 --json").exits(0)), "-");

    symlink("/dev/zero", ci.path("level0/endless")).unwrap();
    assert!(
        std::process::Command::new("mkfifo")
            .arg(ci.path("level0/pipe"))
            .status()
            .unwrap()
            .success()
    );
    let ran = ci.run("verify level0 level0/endless --json").exits(3);
    assert_eq!(reasons(&ran), "- UNREADABLE UNREADABLE UNREADABLE");
}

#[test]
fn several_records_each_need_a_verified_receipt() {
    let (_world, ci) = pipeline();
    let both = "verify all/10000123.json all/10000127.json --json --record 0010000123";
    assert_eq!(reasons(&ci.run(&format!("{both} --record 10000127")).exits(0)), "- -");
    let ran = ci.run(&format!("{both} --record 10000127 --record 7 --junit report.xml")).exits(3);
    assert_eq!(reasons(&ran), "- - RECORD_MISSING");
    assert_eq!(ran.lines()[2]["source"], "--record 7");
    assert_eq!(
        reasons(&ci.run(&format!("{both} --record 7")).exits(3)),
        "- WRONG_RECORD RECORD_MISSING"
    );

    let report = std::fs::read_to_string(ci.path("report.xml")).unwrap();
    assert!(report.contains("RECORD_MISSING"));
    for element in report.split('<').filter(|element| element.starts_with("test")) {
        assert!(element.contains(" time="), "{element}");
    }
}
