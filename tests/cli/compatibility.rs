//! Each assumed field is dropped, renamed, retyped and nested in turn. Every command that reads it
//! must work with less or say what it could not read, state nothing false, and change nothing.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex};

use mandaitor_mock_server::{Behavior, RequisitionEdit};
use serde_json::{Value, json};

use crate::gateway::{Gateway, objects_in};
use crate::support::*;

/// A line with one of these says that something is not known.
const ADMISSIONS: [&str; 7] = [
    "not where this program expects it",
    "not known",
    "could not read",
    "cannot be read",
    "unknown amount",
    "unnamed record",
    "doctor --compatibility",
];
/// No line may gain one of these, unless it is such a line.
const DENIALS: [&str; 9] = [
    "none",
    "never",
    "not needed",
    "is not ",
    "no person",
    "no mandate",
    "Nothing waits",
    "unavailable",
    "PROBLEM",
];

#[derive(Clone, Copy, Debug)]
enum Mutation {
    Drop,
    Rename,
    Retype,
    Nest,
}

fn mutate(object: &mut Value, path: &str, mutation: Mutation) {
    if let Some((step, rest)) = path.split_once('.') {
        let inner = match object.get_mut(step.trim_end_matches("[]")) {
            Some(Value::Array(items)) => items.iter_mut().collect(),
            inner => Vec::from_iter(inner),
        };
        for inner in inner {
            mutate(inner, rest, mutation);
        }
        return;
    }
    let Some(value) = object.as_object_mut().and_then(|fields| fields.remove(path)) else { return };
    match mutation {
        Mutation::Drop => {}
        Mutation::Rename => object[format!("{path}_renamed")] = value,
        Mutation::Retype if value.is_string() => object[path] = json!([value]),
        Mutation::Retype => object[path] = value.to_string().into(),
        Mutation::Nest => object["nested"] = json!({ path: value }),
    }
}

/// The kind of object, as the table names it, that a path answers with.
fn object_at(path: &str) -> &'static str {
    match Vec::from_iter(path.split('/').skip(1))[..] {
        ["mcp", "token"] => "session",
        ["tools"] => "tool",
        ["tenants", _, "tools", ..] => "execution policy",
        ["tenants", _, "connectors", ..] => "connector",
        ["tenants", _, "executions", ..] => "execution",
        ["tenants", _, "kill-switch"] => "kill switch report",
        ["consents", ..] | ["mandates", _, "consents"] => "consent request",
        ["events"] | ["mandates", _, "events"] => "event",
        ["mandates", _, "evidence-pack"] => "evidence pack",
        ["mandates", ..] => "mandate",
        ["agents", ..] => "agent",
        ["consent-policies", ..] => "consent policy",
        _ => "",
    }
}

/// A tenant that its administrator has set up, with their own profile.
struct Scene {
    world: World,
    gateway: Gateway,
    admin: User,
    agent: String,
    mandate: String,
}

impl Scene {
    fn new() -> Self {
        let (world, gateway) = Gateway::start();
        let admin = world.admin.clone();
        let set_up = admin.json(&format!("{SETUP} --name Buyer"), 0);
        Self {
            agent: text(&set_up["agent_id"]),
            mandate: text(&set_up["mandate_id"]),
            world,
            gateway,
            admin,
        }
    }

    /// An execution that was approved and stays `UNKNOWN`.
    fn unknown(&self, number: &str) -> String {
        let edit = RequisitionEdit {
            amount: Some(eur("20000")),
            behavior: Some(Behavior::Inconclusive),
            ..Default::default()
        };
        self.world.edit_requisition(number, edit).unwrap();
        let waiting = self.admin.json(&format!("{RELEASE}{number} --purpose Spares"), 8);
        let id = text(&waiting["execution_id"]);
        let approval =
            json!({ "decision": "APPROVE", "approval_digest": waiting["approval"]["digest"] });
        self.admin
            .pipe(
                &format!("api POST /executions/{id}/approval --as tenant --data @-"),
                &approval.to_string(),
            )
            .exits(0);
        id
    }

    fn findings(&self, exit: i32) -> Vec<Value> {
        self.admin.run("doctor --compatibility --json").exits(exit).lines()
    }

    fn changes(&self) -> usize {
        let is_a_change = |call: &&mandaitor_mock_server::LoggedCall| {
            call.method != "GET"
                && !call.path.ends_with("/token")
                && !call.path.ends_with("/kill-switch")
        };
        self.world.log().iter().filter(is_a_change).count()
    }

    fn check(&self, object: &'static str, commands: &[&str]) {
        let table = self.admin.run("doctor --compatibility --json").lines();
        let fields = table.iter().filter(|row| row["object"] == object && row["field"].is_string());
        let fields = Vec::from_iter(fields.map(|row| text(&row["field"])));
        assert!(!fields.is_empty());

        // These words may appear only after a mutation, as labels or as the names of moved fields.
        let answers = Arc::new(Mutex::new(String::from("Also Fact Resource nested renamed below")));
        let seen = answers.clone();
        self.gateway
            .rewrite(move |answer| *seen.lock().unwrap() += &String::from_utf8_lossy(&answer.body));
        let truths = Vec::from_iter(commands.iter().map(|line| self.admin.run(line)));
        let answers = answers.lock().unwrap().clone();

        let mut faults = BTreeSet::new();
        for field in fields {
            for mutation in [Mutation::Drop, Mutation::Rename, Mutation::Retype, Mutation::Nest] {
                let path = field.clone();
                self.gateway.rewrite(move |answer| {
                    if object_at(&answer.path) == object && answer.status.is_success() {
                        answer.edit_json(|json| {
                            for found in objects_in(json) {
                                mutate(found, &path, mutation);
                            }
                        });
                    }
                });
                for (line, truth) in commands.iter().zip(&truths) {
                    let changes = self.changes();
                    let mut found = false_statements(truth, &self.admin.run(line), &answers);
                    if self.changes() > changes {
                        found.push("it made a change".to_owned());
                    }
                    faults.extend(
                        found
                            .iter()
                            .map(|fault| format!("{field}, {mutation:?}, `{line}`: {fault}")),
                    );
                }
            }
        }
        assert!(faults.is_empty(), "{faults:#?}");
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric())
        .filter(|word| word.starts_with(char::is_alphabetic))
}

/// The lines that neither admit to a gap, nor keep to the words of the true output and answers.
fn false_statements(truth: &Ran, ran: &Ran, answers: &str) -> Vec<String> {
    let (true_output, output) = (truth.transcript(), ran.transcript());
    let admits = |line: &str| ADMISSIONS.iter().any(|phrase| line.contains(phrase));
    let answers = steady(answers);
    let true_words = HashSet::<&str>::from_iter(words(&true_output).chain(words(&answers)));
    let is_false = |line: &&str| {
        let denies = DENIALS.iter().any(|it| line.contains(it) && !true_output.contains(it));
        !admits(line) && (denies || words(line).any(|word| !true_words.contains(word)))
    };
    let mut found = Vec::from_iter(output.lines().filter(is_false).map(str::to_owned));
    let is_explained = matches!(ran.code, 0 | 1) && admits(&output);
    if ran.code != truth.code && !is_explained {
        found.push(format!("it exits {} and not {}", ran.code, truth.code));
    }
    found
}

#[test]
fn every_object_of_the_table_has_a_test_here() {
    let rows = Scene::new().findings(0);
    let objects =
        rows.iter().filter(|row| row["field"].is_string()).map(|row| text(&row["object"]));
    for object in objects {
        let source = include_str!("compatibility.rs")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .replace("( ", "(");
        assert!(source.contains(&format!("check(\"{object}\",")), "{object}");
    }
}

#[test]
fn a_sessions_fields() {
    Scene::new().check("session", &["tools", "doctor"]);
}

#[test]
fn a_tools_fields() {
    Scene::new().check("tool", &["tools", "doctor", SETUP]);
}

#[test]
fn the_execution_policys_fields() {
    Scene::new().check("execution policy", &["connectors tools", "doctor", SETUP]);
}

#[test]
fn a_connectors_fields() {
    Scene::new().check("connector", &["connectors list", "doctor", SETUP]);
}

#[test]
fn an_agents_fields() {
    let scene = Scene::new();
    let show = format!("agents show {}", scene.agent);
    scene.check("agent", &["agents list", &show, "doctor", SETUP]);
}

#[test]
fn a_suspended_agent_is_never_called_active() {
    let scene = Scene::new();
    scene.admin.run(&format!("agents suspend {}", scene.agent)).exits(0);
    scene.check("agent", &["doctor", SETUP]);
}

#[test]
fn a_mandates_fields() {
    let scene = Scene::new();
    let show = format!("mandates show {}", scene.mandate);
    scene.check("mandate", &["mandates list", &show, "doctor", SETUP]);
}

#[test]
fn a_suspended_mandate_is_never_called_ready() {
    let scene = Scene::new();
    scene.admin.run(&format!("mandates suspend {}", scene.mandate)).exits(0);
    scene.check("mandate", &[SETUP]);
}

#[test]
fn a_consent_requests_fields() {
    let scene = Scene::new();
    scene.unknown("1");
    let id =
        text(&scene.admin.json(&format!("{RELEASE}10000124 --purpose Spares"), 8)["execution_id"]);
    let (list, revoke) = (
        format!("consents list --mandate {}", scene.mandate),
        format!("mandates revoke {}", scene.mandate),
    );
    scene.check("consent request", &["inbox", &list, &format!("consents show {id}"), &revoke]);
}

#[test]
fn an_executions_fields() {
    let scene = Scene::new();
    let (open, resolved) = (scene.unknown("1"), scene.unknown("2"));
    scene
        .admin
        .run(&format!("executions resolve {resolved} --outcome succeeded --evidence Seen --yes"))
        .exits(0);
    let list = format!("executions list --agent {}", scene.agent);
    let resolve = format!("executions resolve {open} --outcome failed --evidence Looked");
    scene.check("execution", &[&list, &format!("executions show {resolved}"), &resolve]);
}

#[test]
fn an_events_fields() {
    let scene = Scene::new();
    scene.unknown("1");
    scene.check(
        "event",
        &[
            "events",
            "events --since 1h --limit 500",
            &format!("events --mandate {}", scene.mandate),
        ],
    );
}

#[test]
fn a_consent_policys_fields() {
    let scene = Scene::new();
    let id = text(
        &scene.admin.json("policies create --name Small --action auto_approve", 0)["policy_id"],
    );
    scene.check("consent policy", &["policies list", &format!("policies show {id}")]);
}

#[test]
fn an_evidence_packs_fields() {
    let scene = Scene::new();
    scene.check("evidence pack", &[&format!("mandates evidence-pack {}", scene.mandate)]);
}

#[test]
fn the_kill_switchs_fields() {
    Scene::new().check("kill switch report", &["kill-switch --reason Drill --yes"]);
}

#[test]
fn against_the_mock_every_field_that_a_read_shows_holds() {
    let scene = Scene::new();
    let resolved = scene.unknown("2");
    scene.unknown("1");
    scene
        .admin
        .run(&format!("executions resolve {resolved} --outcome succeeded --evidence Seen --yes"))
        .exits(0);
    scene.admin.run("policies create --name Small --action auto_approve").exits(0);
    let changes = scene.changes();
    let is_unseen = |row: &&Value| row["verdict"] != "holds" && row["how"] != "no read shows it";
    let findings = scene.findings(0);
    let unseen = Vec::from_iter(
        findings
            .iter()
            .filter(is_unseen)
            .map(|row| row["field"].as_str().or(row["route"].as_str()).unwrap()),
    );
    assert_eq!(unseen, ["metadata", "approved_by"]);
    assert_eq!(scene.changes(), changes);
}

#[test]
fn a_difference_is_named_with_how_it_differs() {
    let scene = Scene::new();
    scene.gateway.intercept(|_, path| path.ends_with("/connectors").then_some(404));
    scene.gateway.rewrite(|answer| {
        let path = answer.path.clone();
        answer.edit_json(|json| {
            mutate(json, "next_cursor", if path == "/agents" { Mutation::Rename } else { return });
            for agent in objects_in(json) {
                mutate(agent, "did", Mutation::Retype);
                mutate(agent, "key_id", Mutation::Nest);
            }
        });
    });
    let ran = scene.admin.run("doctor --compatibility").exits(1);
    let differences = Vec::from_iter(ran.out.lines().filter(|line| line.starts_with("DIFFERS")));
    insta::assert_snapshot!(differences.join("\n"));
}

#[test]
fn the_report_holds_no_value_from_the_tenant() {
    let scene = Scene::new();
    scene.unknown("1");
    scene.gateway.rewrite(|answer| {
        answer.edit_json(|json| {
            for object in objects_in(json).into_iter().filter(|it| it.is_object()) {
                object["by_person"] = json!({ "lead@example.com": 1 });
                object["metadata"] = json!({ "projectfalcon": 1 });
                object["status"] = "SECRET".into();
            }
        });
    });
    let report = scene.admin.run("doctor --compatibility --json").exits(1).out;
    assert!(report.contains(r#""by_person":{"*":"number"}"#), "{report}");
    let fixture = scene.world.fixture();
    for value in [
        &fixture.tenant_id,
        &scene.agent,
        &scene.mandate,
        "Buyer",
        "Spares",
        "20000",
        "lead@",
        "falcon",
        "SECRET",
        "127.0.0.1",
    ] {
        assert!(!report.contains(value), "{value}");
    }
}

#[test]
fn a_refused_credential_is_not_a_compatible_service() {
    let world = World::new();
    world.key_holder().with("API_KEY", "tnt_x:mk_wrong").run("doctor --compatibility").exits(4);
}

#[test]
fn lists_are_found_under_their_resources_name_or_bare() {
    let scene = Scene::new();
    let lines = ["agents list", "mandates list", "connectors list", "tools", "doctor", SETUP];
    let outputs = || lines.map(|line| scene.admin.run(line).exits(0).transcript());
    let truth = outputs();
    for is_bare in [false, true] {
        scene.gateway.rewrite(move |answer| {
            let name = answer.path.rsplit('/').next().unwrap().to_owned();
            answer.edit_json(|json| {
                if let Some(items) = json.get("items").cloned() {
                    *json = if is_bare { items } else { json!({ name: items }) };
                }
            });
        });
        assert_eq!(outputs(), truth);
    }
}

#[test]
fn a_mandate_in_its_published_shape_is_not_condemned() {
    let scene = Scene::new();
    scene.gateway.rewrite(|answer| {
        let is_mandate = object_at(&answer.path) == "mandate";
        answer.edit_json(|json| {
            for mandate in objects_in(json).into_iter().filter(|_| is_mandate) {
                for field in ["created_by", "approved_by", "require_approval"] {
                    mutate(mandate, field, Mutation::Drop);
                }
                mandate["proof"] = json!({ "type": "JsonWebSignature2020" });
            }
        });
    });
    scene.admin.run("doctor").exits(0).says("not known: whether a person stands behind it");
    scene
        .admin
        .run(&format!("mandates replace {} --max-amount 200000 --yes", scene.mandate))
        .exits(0);
}
