//! `tenant apply` causes no outage, allows nothing on the way that neither file allows, and never
//! undoes an emergency.

use std::sync::mpsc;

use mandaitor_mock_server::NewPerson;
use mandaitor_sdk::model::NewMandate;
use serde_json::json;

use crate::support::*;
use crate::tenant_support::*;

/// Which agent asks, in which plant, for what amount, and the states in which that may end.
type Probe = (usize, &'static str, &'static str, &'static [&'static str]);

const RELEASED: &[&str] = &["SUCCEEDED"];
const WAITS: &[&str] = &["AWAITING_APPROVAL"];
const DENIED: &[&str] = &["DENIED"];

impl Company {
    #[track_caller]
    fn probe(&self, probes: &[Probe]) {
        for (agent, plant, amount, states) in probes {
            let outcome = self.request(*agent, plant, amount);
            let state = outcome["state"].as_str().unwrap_or("refused");
            assert!(states.contains(&state), "{amount} in {plant}: {outcome}");
        }
    }

    /// Kills `line` at ever later calls, and after each change that it makes, until it ends by
    /// itself. The probes are made in each state on the way.
    fn apply_through_kills(&self, line: &str, probes: &[Probe]) {
        let mut changes = 0;
        let mut fatal_call = 1;
        loop {
            let (sender, changed) = mpsc::channel();
            let mut calls = 0;
            let ended = self.run_until(line, move |answer| {
                calls += 1;
                if answer.is_of_a_change() {
                    sender.send(()).unwrap();
                }
                calls == fatal_call || answer.is_of_a_change()
            });
            if let Some((code, said)) = ended {
                assert_eq!(code, 0, "{said}");
                break;
            }
            if changed.try_recv().is_ok() {
                changes += 1;
                assert!(changes < 40, "it does not get on");
                self.probe(probes);
            } else {
                fatal_call += 1;
            }
        }
        assert!(changes > 0);
        self.run(CHECK).exits(0);
    }

    fn approver_of_a_new_request(&self, agent: usize, plant: &str) -> String {
        let id = text(&self.request(agent, plant, "50000")["execution_id"]);
        text(&self.world.admin.json(&format!("executions show {id}"), 0)["approver"]["subject_id"])
    }

    /// Runs a command, and calls `act` just before the answer to its call with this number arrives.
    /// Returns `None` if it makes fewer calls.
    fn run_while(&self, line: &str, call: usize, act: impl Fn() + Send + 'static) -> Option<Ran> {
        let (sender, acted) = mpsc::channel();
        let mut calls = 0;
        self.gateway.rewrite(move |_| {
            calls += 1;
            if calls == call {
                act();
                sender.send(()).unwrap();
            }
        });
        let ran = self.run(line);
        self.gateway.behave();
        acted.try_recv().ok().map(|()| ran)
    }
}

/// A command that goes to the mock directly, because the gateway is busy with the answer that it holds back.
fn behind_the_gateway(company: &Company, line: &str) -> impl Fn() + Send + use<> {
    let url = format!("http://{}/v1", company.world.address());
    let admin =
        User::new().with("BASE_URL", &url).with("TOKEN", &company.world.fixture().admin.token);
    let line = line.to_owned();
    move || _ = admin.run(&line).exits(0)
}

#[test]
fn three_agents_go_through_a_quarters_changes_while_apply_is_killed() {
    let company = Company::start();
    company.run(CHECK).exits(0);

    // A lower threshold.
    company.edit("Procurement agent", "10000.00 EUR", "5000.00 EUR");
    company
        .apply_through_kills(APPLY, &[(0, "1000", "5000", RELEASED), (0, "1000", "10001", WAITS)]);
    company.probe(&[(0, "1000", "5001", WAITS)]);

    // A new plant.
    company.edit("Spares", r#"["2000"]"#, r#"["2000", "5000"]"#);
    company.apply_through_kills(
        APPLY,
        &[(1, "2000", "10000", RELEASED), (1, "5000", "100001", DENIED)],
    );
    company.probe(&[(1, "5000", "10000", RELEASED)]);

    // A deputy, and the return. Each is a change of one line.
    let approver = &company.world.fixture().approver.subject_id;
    let deputy = company.world.add_person(NewPerson::default()).unwrap().subject_id;
    let all_work =
        [(0, "1000", "1", RELEASED), (1, "5000", "1", RELEASED), (2, "4000", "1", RELEASED)];
    for (old, new) in [(approver, &deputy), (&deputy, approver)] {
        company.edit("[approvers]", old, new);
        company.apply_through_kills(APPLY, &all_work);
        for (agent, plant, ..) in all_work {
            assert_eq!(&company.approver_of_a_new_request(agent, plant), new);
        }
    }

    // Drift by hand: a second, stricter mandate.
    let tools = company.agent_id(2);
    company
        .run(&format!(
            "mandates create --agent {tools} --plant 3000,6000 --approval-above 10 --max-amount 20"
        ))
        .exits(0);
    company.run(CHECK).exits(13);
    company.apply_through_kills(APPLY, &[(2, "3000", "10", RELEASED), (2, "6000", "21", DENIED)]);
    company.probe(&[(2, "3000", "10000", RELEASED), (2, "6000", "1", DENIED)]);

    // The kill switch, and the recovery of one agent and then of the others.
    company.run("kill-switch --reason Leak --yes").exits(0);
    let changes = company.changes();
    company.run(APPLY).exits(8).says("--restore");
    company.run(&format!("{APPLY} --restore Spares")).exits(2).says("--new-key");
    assert_eq!(company.changes(), changes);
    company.run(&format!("{APPLY} --restore Spares --keep-key")).exits(8).says("Tools");
    const STOPPED: &[&str] = &["DENIED", "refused"];
    company.probe(&[
        (0, "1000", "1", STOPPED),
        (1, "2000", "1", RELEASED),
        (2, "3000", "1", STOPPED),
    ]);
    let restore = format!("{APPLY} --restore 'Procurement agent' --restore {tools} --keep-key");
    company.apply_through_kills(
        &restore,
        &[(1, "2000", "1", RELEASED), (0, "1000", "100001", STOPPED)],
    );
    company.probe(&all_work);

    for agent in 0..3 {
        let mut statuses = company.statuses(agent);
        statuses.retain(|status| status != "REVOKED");
        assert_eq!(statuses, ["ACTIVE"]);
    }
    assert_eq!(company.run("tenant export").out, company.file());
}

#[test]
fn a_run_that_is_killed_at_any_one_call_is_finished_by_the_next_with_no_duplicate() {
    for fatal_call in 1.. {
        let company = Company::start();
        company.edit("Spares", "10000.00", "5000.00");
        let mut calls = 0;
        let ended = company.run_until(APPLY, move |_| {
            calls += 1;
            calls == fatal_call
        });
        company.probe(&[(1, "2000", "1", RELEASED)]);
        company.run(APPLY).exits(0);
        assert_eq!(company.statuses(1), ["REVOKED", "ACTIVE"], "killed at call {fatal_call}");
        if ended.is_some() {
            return assert!(fatal_call > 20);
        }
    }
}

#[test]
fn a_plant_that_is_dropped_is_never_left_to_the_laxer_of_its_two_mandates() {
    let company = Company::start();
    let spares = company.agent_id(1);
    company.run(&format!("mandates create --agent {spares} --plant 2000 --approval-above 50000 --max-amount 900000")).exits(0);
    company.edit("Spares", r#"["2000"]"#, r#"["5000"]"#);
    company.apply_through_kills(APPLY, &[(1, "2000", "100001", DENIED)]);
    company.probe(&[(1, "2000", "1", DENIED), (1, "5000", "1", RELEASED)]);
}

/// Stops "Spares" at each call of an apply in turn, each time in a new tenant.
fn stop_at_each_call(command: impl Fn(&Company) -> String) {
    for call in 1.. {
        let company = Company::start();
        company.edit("Spares", "100000.00", "200000.00");
        let stop = behind_the_gateway(&company, &command(&company));
        let Some(ran) = company.run_while(APPLY, call, stop) else { return assert!(call > 20) };
        for _ in 0..2 {
            let outcome = company.request(1, "2000", "1");
            assert_ne!(outcome["state"], "SUCCEEDED", "stopped at call {call}: {ran:?}");
            company.run(APPLY).exits(8);
        }
    }
}

#[test]
fn a_kill_switch_at_any_call_of_an_apply_holds() {
    stop_at_each_call(|_| "kill-switch --reason Leak --yes".to_owned());
}

#[test]
fn an_agent_that_is_suspended_at_any_call_of_an_apply_stays_so() {
    stop_at_each_call(|company| format!("agents suspend {}", company.agent_id(1)));
}

#[test]
fn a_mandate_that_is_revoked_or_suspended_while_its_replacement_is_made_stops_the_agent() {
    for verb in ["revoke --yes", "suspend"] {
        let company = Company::start();
        company.edit("Spares", "100000.00", "200000.00");
        let stop = behind_the_gateway(
            &company,
            &format!("mandates {verb} {}", company.first_mandate_id(1)),
        );
        company.gateway.rewrite(move |answer| {
            if answer.path.ends_with("/approve") {
                stop();
            }
        });
        company.run(APPLY).exits(10).says("no longer in force");
        company.gateway.behave();
        company.run(APPLY).exits(8);
        assert!(!company.statuses(1).contains(&"ACTIVE".to_owned()));
        company.run(&format!("{APPLY} --restore Spares")).exits(0);
        company.probe(&[(1, "2000", "150000", WAITS)]);
        company.run(CHECK).exits(0);
    }
}

#[test]
fn it_stops_if_the_service_has_changed_since_the_plan_was_shown() {
    let company = Company::start();
    company.edit("Spares", "100000.00", "200000.00");
    let replace =
        format!("mandates replace {} --max-amount 50000 --yes", company.first_mandate_id(1));
    let mut change = Some(behind_the_gateway(&company, &replace));
    company.gateway.rewrite(move |answer| {
        // The estimate is the last thing that is read for the plan.
        if let Some(change) = change.take_if(|_| answer.path.ends_with("/executions")) {
            change();
        }
    });
    company.run(APPLY).exits(10).says("changed since the plan was shown");
    assert_eq!(company.statuses(1), ["REVOKED", "ACTIVE"]);
    // A replacement is no emergency.
    company.run(APPLY).exits(0);
}

#[test]
fn restoring_with_a_new_key_locks_the_old_one_out() {
    let company = Company::start();
    company.run("kill-switch --reason Leak --yes").exits(0);
    company.run(&format!("{APPLY} --restore Spares --new-key")).exits(8);
    assert_eq!(company.statuses(1), ["REVOKED", "ACTIVE"]);
    User::agent_of(company.agents[1].fixture()).run(&format!("{RELEASE}10000123")).exits(4);
}

#[test]
fn what_an_api_key_applies_waits_for_a_person_and_the_old_terms_hold_meanwhile() {
    let company = Company::start();
    company.edit("Spares", "10000.00", "20000.00");
    let pipeline = company.world.key_holder();
    pipeline.write("tenant.toml", company.file());
    pipeline.run(APPLY).exits(8).says("A person must");
    assert_eq!(company.statuses(1), ["ACTIVE", "PENDING_APPROVAL"]);
    company.probe(&[(1, "2000", "15000", WAITS)]);
    company.run(APPLY).exits(0);
    assert_eq!(company.statuses(1), ["REVOKED", "ACTIVE"]);
    company.probe(&[(1, "2000", "15000", RELEASED)]);
}

#[test]
fn replace_does_not_finish_half_of_a_split_that_apply_has_begun() {
    let company = Company::start();
    let file = company.file();
    let (_, last) = file.rsplit_once("[[agents.mandates]]").unwrap();
    let second = last.replace(r#""3000", "#, "");
    let pipeline = company.world.key_holder();
    pipeline.write(
        "tenant.toml",
        format!("{}[[agents.mandates]]{second}", file.replace(r#", "4000""#, "")),
    );
    pipeline.run(APPLY).exits(8);
    let half = text(
        &company.run("mandates list --status PENDING_APPROVAL --json").lines()[0]["mandate_id"],
    );
    company.run(&format!("mandates approve {half} --yes")).exits(0);
    company.run("doctor").says("tenant apply");
    let replace = format!("mandates replace {} --yes", company.first_mandate_id(2));
    company.run(&replace).exits(2).says("tenant apply");
    company.probe(&[(2, "3000", "1", RELEASED), (2, "4000", "1", RELEASED)]);
}

#[test]
fn an_agent_of_unknown_status_is_not_restored_even_after_the_kill_switch() {
    let company = Company::start();
    company.run("kill-switch --reason Leak --yes").exits(0);
    company.gateway.rewrite(|answer| {
        if answer.path == "/agents" {
            answer.edit_json(|page| {
                for agent in page["items"].as_array_mut().unwrap() {
                    agent["status"] = "FROZEN".into();
                }
            });
        }
    });
    let changes = company.changes();
    company.run(&format!("{APPLY} --restore Spares --keep-key")).says("the status of Spares");
    assert_eq!(company.changes(), changes);
}

#[test]
fn a_kill_switch_at_any_call_of_a_replacement_holds() {
    for call in 1.. {
        let company = Company::start();
        let replace =
            format!("mandates replace {} --max-amount 50000 --yes", company.first_mandate_id(1));
        let stop = behind_the_gateway(&company, "kill-switch --reason Leak --yes");
        let Some(ran) = company.run_while(&replace, call, stop) else {
            assert!(call > 6);
            return;
        };
        assert!(company.statuses(1).iter().all(|status| status == "REVOKED"), "{call}: {ran:?}");
        company.run(&format!("{APPLY} --restore Spares")).exits(2).says("--new-key");
    }
}

#[test]
fn replace_does_not_lift_a_suspension_that_came_while_it_ran() {
    // The agents are read before the question is asked, and the mandate is bound after it.
    for (path_end, statuses) in
        [("/agents", &["SUSPENDED"][..]), ("/bind", &["SUSPENDED", "REVOKED"])]
    {
        let company = Company::start();
        let id = company.first_mandate_id(1);
        let mut stop = Some(behind_the_gateway(&company, &format!("mandates suspend {id}")));
        company.gateway.rewrite(move |answer| {
            if let Some(stop) = stop.take_if(|_| answer.path.ends_with(path_end)) {
                stop();
            }
        });
        company.run(&format!("mandates replace {id} --max-amount 50000 --yes")).exits(10);
        assert_eq!(company.statuses(1), statuses);
    }
}

#[test]
fn a_stop_just_before_replace_revokes_the_old_mandate_holds() {
    for verb in ["suspend", "revoke --yes"] {
        let company = Company::start();
        let old = company.first_mandate_id(1);
        let mut stop = Some(behind_the_gateway(&company, &format!("mandates {verb} {old}")));
        let path_of_old = format!("/mandates/{old}");
        company.gateway.rewrite(move |answer| {
            // Reading the new mandate is the last call before the old one is revoked.
            let reads_the_new_one =
                answer.path.starts_with("/mandates/") && !answer.path.starts_with(&path_of_old);
            if let Some(stop) = stop.take_if(|_| reads_the_new_one) {
                stop();
            }
        });
        let ran = company.run(&format!("mandates replace {old} --max-amount 50000 --yes"));
        company.gateway.behave();
        assert_eq!(company.statuses(1), ["REVOKED", "SUSPENDED"], "{verb}");
        ran.exits(10).says("mandates reactivate");
    }
}

#[test]
fn a_mandate_that_was_restored_is_suspended_again_after_a_new_stop() {
    let company = Company::start();
    company.run(&format!("mandates suspend {}", company.first_mandate_id(1))).exits(0);
    let stop = behind_the_gateway(&company, &format!("agents suspend {}", company.agent_id(1)));
    company.gateway.rewrite(move |answer| {
        if answer.path.ends_with("/reactivate") {
            stop();
        }
    });
    company.run(&format!("{APPLY} --restore Spares")).exits(10).says("no longer in force");
    assert_eq!(company.statuses(1), ["SUSPENDED"]);
}

#[test]
fn a_new_mandate_that_allows_nothing_does_not_lift_a_stop() {
    for (pointer, value) in [("/scope/effect", json!("DENY")), ("/require_approval", json!(true))] {
        let company = Company::start();
        company.run(&format!("mandates revoke {} --yes", company.first_mandate_id(1))).exits(0);
        let did = &company.agents[1].fixture().agent.as_ref().unwrap().did;
        let mut mandate = json!(NewMandate::release("cognito:a", did, &["9000"]));
        mandate["scope"]["effect"] = json!("ALLOW");
        mandate["require_approval"] = json!(false);
        *mandate.pointer_mut(pointer).unwrap() = value;
        company.world.admin.pipe("mandates create --file -", &mandate.to_string()).exits(0);
        company.run(APPLY).exits(8).says("--restore");
    }
}

#[test]
fn restoring_an_agent_that_is_not_stopped_says_that_its_key_stays() {
    let company = Company::start();
    company.run(&format!("{APPLY} --restore Spares --new-key")).exits(0).says("agents rotate-key");
}
