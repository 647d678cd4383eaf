//! The nightly job, and the auditor's reports.

use std::time::Duration;

use insta::assert_snapshot;
use mandaitor_mock_server::{Behavior, NewPerson};

use crate::gateway::{Gateway, objects_in};
use crate::support::*;

/// Three releases, one of them approved, and a denial. The pipeline has an API key and the pinned
/// document, and nothing else.
fn pipeline(world: World) -> (World, User) {
    let (id, digest) = world.waiting("10000124");
    world.approver.run(&format!("approve {id} --digest {digest}")).exits(0);
    for number in ["10000123", "10000125", "10000127"] {
        world.agent.run(&format!("{RELEASE}{number}"));
    }
    let ci = world.key_holder();
    ci.run("issuer fetch --out issuer.json").exits(0);
    (world, ci.with("DID_DOCUMENT", "issuer.json"))
}

fn leave_a_write_unknown(world: &World) {
    world.edit_requisition("1", Behavior::AcknowledgedNotVisible).unwrap();
    world.agent.run(&format!("{RELEASE}1 --no-wait"));
}

/// Runs the script of a nightly job in docs/pipelines.md on a fresh runner, which has only the cache.
#[cfg(unix)]
fn nightly_job(ci: &User, job: &str) -> Option<i32> {
    let page = include_str!("../../docs/pipelines.md").replace("\r\n", "\n");
    let script = page.split_once(job).unwrap().1.split_once(" |\n").unwrap().1;
    let indent = &script[..script.len() - script.trim_start().len()];
    let script = script.lines().take_while(|line| line.starts_with(indent));
    ci.write("job.sh", Vec::from_iter(script).join("\n"));
    std::fs::remove_dir_all(ci.path("audit")).ok();
    let folder = std::path::Path::new(BINARY).parent().unwrap().display();
    let ci = ci.with_variable("PATH", &format!("{folder}:{}", std::env::var("PATH").unwrap()));
    ci.program("bash".as_ref(), "-eo pipefail job.sh").output().unwrap().status.code()
}

#[cfg(unix)]
#[test]
fn the_documented_nightly_jobs_fail_for_as_long_as_a_write_has_no_receipt() {
    for job in ["\n  audit:\n", "\nnightly-audit:\n"] {
        let (world, ci) = pipeline(World::new());
        assert_eq!(nightly_job(&ci, job), Some(0));
        leave_a_write_unknown(&world);
        for _ in 0..2 {
            world.advance(Duration::from_secs(5 * 86_400)).unwrap();
            assert_eq!(nightly_job(&ci, job), Some(3));
        }
        let id = text(&world.admin.json("executions list --state UNKNOWN", 0)["execution_id"]);
        world
            .admin
            .run(&format!("executions resolve {id} --outcome SUCCEEDED --evidence Seen --yes"));
        assert_eq!(nightly_job(&ci, job), Some(3));
        assert_eq!(nightly_job(&ci, job), Some(0));
        assert!(ci.read_json("audit/export/manifest.json")["after"].is_string());
    }
}

#[test]
fn an_api_keys_export_passes_offline_and_names_what_was_not_checked() {
    let (world, ci) = pipeline(World::new());
    let exported = ci.run("audit export --out export").exits(0).says("list is left out");
    assert!(!ci.path("export/executions.jsonl").exists());
    drop(world);
    assert_snapshot!(ci.run("audit verify export").transcript());
    let pinned = ci.run(&format!("audit verify export --digest {}", exported.out)).exits(0);
    assert!(!pinned.out.contains("unnoticed"));
}

#[test]
fn a_copy_with_other_line_ends_and_another_encoding_has_the_same_digest() {
    let (world, ci) = pipeline(World::new());
    let admin = ci.with("TOKEN", &world.fixture().admin.token);
    let digest = text(&admin.json("audit export --out export", 0)["digest"]);
    for file in ci.path("export").read_dir().unwrap().map(|file| file.unwrap().path()) {
        let saved =
            format!("\u{feff}{}", std::fs::read_to_string(&file).unwrap().replace('\n', "\r\n"));
        std::fs::write(file, Vec::from_iter(saved.encode_utf16().flat_map(u16::to_le_bytes)))
            .unwrap();
    }
    assert_eq!(
        ci.json(&format!("audit verify export --digest {digest}"), 0)["executions"]["verified"],
        3
    );
}

#[test]
fn what_is_no_export_or_would_replace_one_is_refused() {
    let (_world, ci) = pipeline(World::new());
    ci.run("audit verify nowhere").exits(3).says("no audit export");
    ci.run("audit export --out export --since 2999-01-01").exits(2).says("has not begun");
    ci.run("audit export --out export --until 2999-01-01").exits(2).says("is not over");
    ci.run("audit export --out export --after nowhere").exits(2).says("no audit export");
    ci.run("audit export --out export").exits(0);
    ci.run("audit export --out export").exits(2).says("replaces nothing");
    ci.run("audit verify export --report report.pdf").exits(2).says(".html or .csv");
    ci.run("audit verify export --did-document export/issuer.json").says("could forge");
    ci.write("export/manifest.json", r#"{ "format": 3 }"#);
    ci.run("audit verify export").exits(5).says("newer release");
}

#[test]
fn the_reports_put_exceptions_first_and_keep_other_peoples_text_as_text() {
    let (world, ci) = pipeline(World::new());
    leave_a_write_unknown(&world);
    let odd_name = "cognito:<b>x</b>;=1+1";
    let person = NewPerson { subject_id: Some(odd_name.to_owned()), ..Default::default() };
    let person = world.approver.with("TOKEN", &world.add_person(person).unwrap().token);
    world
        .admin
        .run(&format!("mandates replace {} --approver '{odd_name}' --yes", world.mandate_id()))
        .exits(0);
    world.edit_requisition("2", eur("20000")).unwrap();
    world.waiting("2");
    person.run("reject 2").exits(0);
    ci.run("audit export --out export").exits(0);
    let ran = ci.run("audit verify export --report out/a.html --report out/a.csv").exits(3);
    assert!(ran.out.ends_with("Failed, with 1 exception.\n"), "{}", ran.out);

    let [html, csv] =
        ["out/a.html", "out/a.csv"].map(|it| std::fs::read_to_string(ci.path(it)).unwrap());
    let places = ["Failed, with", "NO_RECEIPT", "<h2>Totals", "cognito:&lt;b&gt;x"]
        .map(|it| html.find(it).unwrap());
    assert!(places.is_sorted(), "{places:?}");
    let grand_total = r#"<td>Total</td><td class="number">3</td><td class="number">EUR 44,300.00"#;
    for shown in [
        grand_total,
        "APPROVAL_REJECTED: the approver",
        "above 10000.00 EUR",
        "Revoked by cognito:",
        "directly in SAP",
    ] {
        assert!(html.contains(shown), "{shown}");
    }
    let undated = regex::Regex::new(r"\d{4}-\d\d-\d\d [\d:]+").unwrap().replace_all(&csv, "TIME");
    assert_snapshot!(steady(undated.strip_prefix('\u{feff}').unwrap()));
}

#[test]
fn a_release_counts_in_the_totals_of_one_period_only() {
    let (world, ci) = pipeline(World::new());
    world.edit_requisition("2", eur("77777")).unwrap();
    let (id, digest) = world.waiting("2");
    world.advance(Duration::from_secs(3600)).unwrap();
    let midnight = world.now().unwrap();
    world.advance(Duration::from_secs(3600)).unwrap();
    world.approver.run(&format!("approve {id} --digest {digest}")).exits(0);
    // Its row and the summary name it in both. Only one has it in the total, by plant and by approver.
    for (flag, mentions, is_counted) in [("until", 2, "no"), ("since", 5, "yes")] {
        ci.run(&format!("audit export --out {flag} --{flag} {midnight}")).exits(0);
        ci.run(&format!("audit verify {flag} --report a.html --report a.csv")).exits(0);
        let csv = std::fs::read_to_string(ci.path("a.csv")).unwrap();
        let row = csv.lines().find(|row| row.contains("77777.00")).unwrap();
        assert!(row.ends_with(&format!("\"{is_counted}\"")), "{row}");
        let html = std::fs::read_to_string(ci.path("a.html")).unwrap();
        assert_eq!(html.matches("77,777.00").count(), mentions, "{flag}");
    }
}

#[test]
fn an_unknown_recipe_for_hashes_exits_5_until_that_check_is_allowed() {
    let (world, gateway) = Gateway::start();
    let (world, ci) = pipeline(world);
    gateway.rewrite(|answer| {
        answer.edit_json(|json| {
            let events = match json.get_mut("proof_tokens") {
                Some(_) => json["events"].as_array_mut().unwrap().iter_mut().collect(),
                None => objects_in(json),
            };
            for event in events.into_iter().filter(|it| it.get("event_hash").is_some()) {
                event["signing_algorithm"] = "none".into();
            }
        })
    });
    ci.run("audit export --out export").exits(0);
    let pack = ci.run(&format!("mandates evidence-pack {} --json", world.mandate_id())).out;
    ci.write("pack.json", pack);
    for command in ["audit verify export", "verify pack.json"] {
        ci.run(command).exits(5).says("--allow-unchecked");
        ci.run(&format!("{command} --allow-unchecked events")).exits(5);
        ci.run(&format!("{command} --allow-unchecked chain")).exits(0).says(": chain");
    }
}

#[test]
fn a_pack_does_not_pass_over_a_write_whose_outcome_is_unknown() {
    let (world, ci) = pipeline(World::new());
    leave_a_write_unknown(&world);
    let pack = ci.run(&format!("mandates evidence-pack {} --json", world.mandate_id())).out;
    ci.pipe("verify --expect-state any", &pack).exits(3).says("NO_RECEIPT");
    ci.pipe("verify --expect-state any --skip-unreceipted", &pack).exits(0).says("1 skipped");
}

#[test]
fn an_export_goes_into_the_working_directory_or_onto_a_fresh_disk() {
    let (_world, ci) = pipeline(World::new());
    let ci = ci.with("DID_DOCUMENT", ci.path("issuer.json").to_str().unwrap());
    std::fs::create_dir_all(ci.path("disk/lost+found")).unwrap();
    let exported =
        ci.command("audit export --out .").current_dir(ci.path("disk")).output().unwrap();
    assert!(exported.status.success(), "{exported:?}");
    assert_eq!(ci.path("disk").read_dir().unwrap().count(), 7);
    ci.run(&format!("audit verify disk --digest {}", String::from_utf8_lossy(&exported.stdout)))
        .exits(0);
}

#[cfg(unix)]
#[test]
fn an_export_that_is_told_to_stop_leaves_nothing() {
    let (world, gateway) = Gateway::start();
    let (_world, ci) = pipeline(world);
    let (arrive, arrived) = std::sync::mpsc::channel();
    gateway.intercept(move |_, path| {
        path.ends_with("/mandates").then(|| {
            arrive.send(()).ok();
            503
        })
    });
    let mut export = ci.spawn("audit export --out audits/export");
    arrived.recv().unwrap();
    export.signal("TERM");
    assert_eq!(export.0.wait().unwrap().code(), Some(130));
    assert_eq!(ci.path("audits").read_dir().unwrap().count(), 0);
}

#[test]
fn an_export_says_when_it_could_not_use_the_earlier_ones_cursor() {
    let (_world, ci) = pipeline(World::new());
    let first = ci.run("audit export --out first").exits(0).out;
    ci.run("audit export --out second --after first").exits(0).says(first.trim());
    ci.run("audit verify second").exits(0).says(first.trim());
    let mut manifest = ci.read_json("second/manifest.json");
    manifest["cursor"] = "expired".into();
    ci.write("second/manifest.json", manifest.to_string());
    ci.run("audit export --out third --after second").exits(0).says("read from its beginning");
}

#[test]
fn saps_list_confirms_the_releases_and_names_the_others() {
    let (_world, ci) = pipeline(World::new());
    ci.run("audit export --out export").exits(0);
    ci.write(
        "sap.csv",
        "Banf;Pos.\n0010000123;10\n0010000123;20\n0010000124;10\n0010000127;10\n0010000900;10\n",
    );
    let command = "audit verify export --reconcile sap.csv --column purchase_requisition=Banf";
    let ran = ci.run(&format!("{command} --report a.html --report a.csv --decimal-comma")).exits(0);
    ran.says("3 released through Mandaitor, and 1 not made through").says("Confirmed by SAP");
    let [html, csv] = ["a.html", "a.csv"].map(|it| std::fs::read_to_string(ci.path(it)).unwrap());
    assert!(html.contains("<p>10000900</p>"));
    assert!(csv.contains(r#";"38500,00";"EUR";"#));
    assert!(csv.contains(r#""SAP";"not_through_mandaitor";"";"";"";"";"10000900""#));

    ci.write("sap.csv", "Banf\n10000123\n10000124\n10000125\n");
    let exceptions = ci.json(command, 3)["exceptions"].clone();
    assert_eq!(exceptions[0]["reason"], "RELEASED_ANYWAY");
    assert_eq!(exceptions[1]["reason"], "NOT_IN_SAP");
    ci.write("sap.csv", "Banf\n");
    assert_eq!(ci.json(command, 3)["executions"]["exception"], 3);
    for (list, message) in [("", "has no rows"), ("Banf\n1,00E+07\n", "nothing was verified")] {
        ci.write("sap.csv", list);
        ci.run(command).exits(2).says(message);
    }
}

#[test]
fn a_failed_write_is_no_release_and_a_denial_is_in_no_total() {
    let (world, ci) = pipeline(World::new());
    world.agent.run(&format!("{RELEASE}10000128")).exits(7);
    ci.run("audit export --out export").exits(0);
    ci.run("audit verify export").exits(0).says("3 verified releases, 1 verified failure,");
    ci.write("sap.txt", "10000123\n10000124\n10000125\n10000127\n");
    ci.run("audit verify export --reconcile sap.txt --report a.html").exits(3);
    let html = std::fs::read_to_string(ci.path("a.html")).unwrap();
    let totals = html.split_once("<h2>Totals").unwrap().1.split_once("</table>").unwrap().0;
    assert!(!totals.contains("240,000"), "{totals}");
}

#[test]
fn a_report_never_replaces_saps_list() {
    let (_world, ci) = pipeline(World::new());
    ci.run("audit export --out export").exits(0);
    ci.write("sap.csv", "10000123\n");
    ci.run("audit verify export --reconcile sap.csv --report ./sap.csv").exits(2).says("--report");
    assert_eq!(std::fs::read_to_string(ci.path("sap.csv")).unwrap(), "10000123\n");
}

#[test]
fn allowing_one_unchecked_check_of_a_pack_waives_no_other() {
    let (world, ci) = pipeline(World::new());
    let mut pack = ci.json(&format!("mandates evidence-pack {}", world.mandate_id()), 0);
    // Without the key for proofs, `proofs` is unchecked. Without the plants, `events` is.
    let mut document = serde_json::json!(world.fixture().did_document);
    for list in ["verificationMethod", "assertionMethod"] {
        if let Some(keys) = document[list].as_array_mut() {
            keys.retain(|key| !key.to_string().contains("#pom-key"));
        }
    }
    ci.write("partial.json", document.to_string());
    for event in pack["events"].as_array_mut().unwrap() {
        if let Some(facts) = event.pointer_mut("/payload/facts").and_then(|it| it.as_object_mut()) {
            facts.remove("plant");
        }
        event["signing_algorithm"] = "none".into();
    }
    ci.write("pack.json", pack.to_string());
    let verify = "verify pack.json --did-document partial.json --allow-unchecked chain,proofs";
    ci.run(verify).exits(5);
    ci.run(&format!("{verify},events")).exits(0).says("3 verified");
}
