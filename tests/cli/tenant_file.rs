//! `tenant export` and `tenant plan`, and mistakes in the file.

use std::time::Duration;

use insta::assert_snapshot;
use mandaitor_mock_server::NewAgent;
use mandaitor_sdk::model::NewMandate;
use serde_json::json;

use crate::gateway::objects_in;
use crate::support::*;
use crate::tenant_support::*;

#[test]
fn the_file_can_be_read_by_a_buyer() {
    assert_snapshot!(steady(&Company::start().file()));
}

#[test]
fn a_plan_shows_old_beside_new_with_an_estimate_and_changes_nothing() {
    let company = Company::start();
    for amount in ["100", "7000", "60000"] {
        company.request(0, "1000", amount);
    }
    company.request(1, "2000", "15000");
    company.edit("Procurement agent", "10000.00", "5000.00");
    company.edit("Procurement agent", "100000.00", "50000.00");
    company.edit("Spares", "10000.00", "20000.00");
    let changes = company.changes();
    assert_snapshot!(company.run("tenant plan tenant.toml").transcript());
    company.run("tenant apply tenant.toml").exits(2).says("--yes");
    assert_eq!(company.changes(), changes);
}

#[test]
fn the_estimate_warns_of_a_day_with_too_many_approvals_and_forgets_after_30_days() {
    let company = Company::start();
    // So that all of the requests fall on one day.
    let seconds_today = company.world.now().unwrap().as_second().unsigned_abs() % 86_400;
    company.world.advance(Duration::from_secs(86_400 - seconds_today)).unwrap();
    company.edit("Spares", "10000.00", "10.00");
    let estimate = || company.world.admin.json("tenant plan tenant.toml", 0)["estimate"].take();
    for _ in 0..20 {
        company.request(1, "2000", "11");
    }
    assert_eq!(estimate()["days_over_the_approval_limit"], json!([]));
    company.request(1, "2000", "11");
    assert_eq!(estimate()["days_over_the_approval_limit"][0]["approvals"], 21);
    company.world.advance(Duration::from_secs(31 * 86_400)).unwrap();
    assert_eq!(estimate()["requests"], 0);
}

#[test]
fn an_api_key_checks_for_drift_and_says_that_it_made_no_estimate() {
    let company = Company::start();
    let pipeline = company.world.key_holder();
    pipeline.write("tenant.toml", company.file());
    pipeline.run(CHECK).exits(0).says("matches the file");
    company
        .run(&format!("mandates replace {} --require-mfa --yes", company.first_mandate_id(2)))
        .exits(0);
    pipeline.run(CHECK).exits(13).says("required  ->  not required").says("was not estimated");
}

#[test]
fn each_mistake_is_named_with_its_line_and_nothing_is_applied() {
    let company = Company::start();
    company.edit("Procurement agent", "10000.00", "5000.00");
    let sound = company.file();
    let changes = company.changes();
    let second = "mfa = false\nexpires = \"never\"\napprover = \"approver-1\"\nmax_amount = \"none\"\n\
                  approval_above = \"none\"\nplants = [\"4000\"]\n[[agents.mandates]]\nplants = [\"3000\"";
    for (old, new, marks_the_line, cause) in [
        ("mfa = false", "mfa = no", "mfa = no", "true or false"),
        ("mfa = ", "mfa =\u{a0}", "\u{a0}", "no-break space"),
        ("mfa = false", "mfa = false\nmax_amuont = 1", "max_amuont", "unknown field"),
        ("mfa = false", "mfa = \"no\"", "mfa = \"no", "boolean"),
        ("\"100000.00 EUR\"", "100000", "= 100000", "in quotes with its currency"),
        ("100000.00 EUR", "100,000 EUR", "100,000", "100,000"),
        ("10000.00 EUR", "200000.00 EUR", "200000", "swapped"),
        ("10000.00 EUR", "10000.00 USD", "USD", "same currency"),
        ("\"approver-1\"", "\"anna\"", "anna", "not a name under [approvers]"),
        ("expires = ", "expires = \"90d\" # ", "90d", "UTC date"),
        ("expires = ", "expires = 2020-01-01 # ", "\"3000\"", "has passed"),
        ("\"4000\"", "\"3000\"", "\"3000\"", "named twice"),
        ("Tools", "Tool", "\"Tool\"", "is called \"Tools\""),
        ("plants = [\"3000\"", second, "\"3000\"", "covers the plant 4000 too"),
    ] {
        company.world.admin.write("tenant.toml", &sound);
        company.edit("Tools", old, new);
        let line =
            company.file().lines().position(|line| line.contains(marks_the_line)).unwrap() + 1;
        company.run(APPLY).exits(2).says(&format!("line {line}:")).says(cause);
    }
    assert_eq!(company.changes(), changes);
}

#[test]
fn a_limit_that_is_left_out_is_a_mistake_and_not_the_end_of_that_limit() {
    let company = Company::start();
    company.edit("Tools", "max_amount", "# max_amount");
    company.run(APPLY).exits(2).says("max_amount");
}

#[test]
fn another_tenants_file_is_refused() {
    let company = Company::start();
    company.edit("tenant = ", "tnt_", "tnt_X");
    company.run(APPLY).exits(4).says("line 2");
}

#[test]
fn an_agent_that_the_file_does_not_name_is_left_alone() {
    let company = Company::start();
    let file = company.file();
    let (others, _) = file.rsplit_once("[[agents]]").unwrap();
    company.world.admin.write("tenant.toml", others.replace("100000.00", "90000.00"));
    company.run(APPLY).exits(0).says("left alone: Tools");
    assert_eq!(company.statuses(2), ["ACTIVE"]);
}

#[test]
fn a_mandate_that_the_file_cannot_express_or_that_cannot_be_read_is_reported_and_stays() {
    let company = Company::start();
    let did = &company.agents[1].fixture().agent.as_ref().unwrap().did;
    let mut mandate = json!(NewMandate::release("cognito:a", did, &["2000"]));
    mandate["scope"]["effect"] = json!("DENY");
    company.world.admin.pipe("mandates create --file -", &mandate.to_string()).exits(0);
    company.run("tenant export").exits(0).says("stays as it is, because it forbids");
    company.run(APPLY).exits(0).says("Left alone");
    assert_eq!(company.statuses(1), ["ACTIVE", "ACTIVE"]);

    let unreadable = company.first_mandate_id(2).to_owned();
    company.gateway.rewrite(move |answer| {
        answer.edit_json(|json| {
            for mandate in objects_in(json).into_iter().filter(|it| it["mandate_id"] == unreadable)
            {
                mandate["scope"] = json!(7);
            }
        });
    });
    company.run(APPLY).says("cannot be read");
    company.gateway.behave();
    assert_eq!(company.statuses(2)[0], "ACTIVE");
}

#[test]
fn a_name_with_quotes_and_control_characters_stays_text_and_is_read_back() {
    let company = Company::start();
    let name = "A \"b\"\\ \u{202e}c\"\nmandates = []".to_owned();
    company.world.add_agent(NewAgent { name, ..NewAgent::default() }).unwrap();
    let file = company.run("tenant export").exits(0).out;
    assert!(!file.contains('\u{202e}'));
    company.world.admin.write("tenant.toml", file);
    company.run(CHECK).exits(0);
}

#[test]
fn a_name_is_found_however_its_accents_and_spaces_are_saved() {
    let company = Company::start();
    company
        .world
        .add_agent(NewAgent { name: "Lager Köln".to_owned(), ..NewAgent::default() })
        .unwrap();
    let file = company.run("tenant export").out;
    company.world.admin.write("tenant.toml", file.replace(" Kö", "\u{a0}Ko\u{308}"));
    company.run(CHECK).exits(0);
}
