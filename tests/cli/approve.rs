//! Deciding with no terminal.

use std::time::Duration;

use mandaitor_mock_server::{Fault, FaultKind};

use crate::support::*;

#[test]
fn the_main_job_runs_from_request_to_verified_receipt() {
    let world = World::new();
    let mut waiter =
        world.agent.spawn(&format!("{RELEASE}10000124 --wait-for-approval --out receipt.json"));
    let mut watch = world.approver.spawn("inbox --watch --json --interval 50ms");
    let card: serde_json::Value =
        serde_json::from_str(&watch.stdout_lines().next().unwrap()).unwrap();
    let link = &world.mail().unwrap()[0].link;
    let approved = world.approver.json(
        &format!(
            "approve {link} --digest {} --comment Fine",
            text(&card["execution"]["approval_digest"])
        ),
        0,
    );
    assert_eq!(text(&approved["state"]), "SUCCEEDED");
    assert_eq!(text(&approved["approver"]["comment"]), "Fine");
    assert!(waiter.0.wait().unwrap().success());
    world
        .agent
        .run(&format!(
            "verify receipt.json --require-approval --tenant {}",
            world.fixture().tenant_id
        ))
        .exits(0);
    assert_eq!(world.writes().unwrap().len(), 1);
}

#[test]
fn it_takes_a_digest_and_the_token_in_the_variable() {
    let world = World::new();
    let (id, digest) = world.waiting("10000124");
    for line in ["approve".to_owned(), format!("approve {id}"), format!("approve {id} --yes")] {
        world.approver.run(&line).exits(2).says("--digest");
    }
    let signed_in = world.agent.with("TENANT_ID", &world.fixture().tenant_id);
    signed_in.pipe("login --with-token", &world.fixture().approver.token).exits(0);
    signed_in.run("inbox").exits(0).says("10000124  EUR 38,500.00");
    let body = format!(r#"'{{"decision":"APPROVE","approval_digest":"{digest}"}}'"#);
    for line in [
        format!("approve {id} --digest {digest}"),
        format!("reject {id}"),
        format!("api POST /executions/{id}/approval -d {body}"),
        format!("api POST /executions/{id}/%61pproval --as tenant -d {body}"),
    ] {
        signed_in
            .with("API_KEY", &world.fixture().api_key)
            .run(&line)
            .exits(4)
            .says("MANDAITOR_TOKEN");
    }
    world.admin.run(&format!("approve {id} --digest {digest}")).exits(4).says("names someone else");
    assert!(world.writes().unwrap().is_empty());
}

#[test]
fn a_changed_expired_or_decided_approval_exits_10() {
    let world = World::new();
    let (id, digest) = world.waiting("10000124");
    let approve = format!("approve {id} --digest {digest}");
    world.edit_requisition("10000124", eur("91000.00")).unwrap();
    world.approver.run(&approve).exits(10).says("EUR 38,500.00  →  EUR 91,000.00");
    assert_eq!(world.approver.json(&approve, 10)["error"], "DIGEST_MISMATCH");
    assert_eq!(
        world.approver.json(&format!("reject {id} --comment No"), 0)["state_reason"],
        "APPROVAL_REJECTED"
    );
    assert_eq!(world.approver.json(&approve, 10)["error"], "NOT_AWAITING_APPROVAL");

    world.edit_requisition("5", eur("20000")).unwrap();
    let (id, digest) = world.waiting("5");
    world.advance(Duration::from_secs(86_400)).unwrap();
    world.approver.run(&format!("approve {id} --digest {digest}")).exits(10).says("must ask again");
    assert!(world.writes().unwrap().is_empty());
}

#[test]
fn a_lost_answer_is_read_back_and_never_sent_again() {
    let world = World::new();
    let (id, digest) = world.waiting("10000124");
    for (fault, code, said) in [
        (FaultKind::DropRequest, 5, "was not accepted"),
        (FaultKind::DropResponse, 0, "was accepted"),
    ] {
        world.arm(Fault::from(fault).changes_only()).unwrap();
        world.approver.run(&format!("approve {id} --digest {digest}")).exits(code).says(said);
    }
    assert_eq!(world.log().iter().filter(|call| call.path.ends_with("/approval")).count(), 2);
}

#[test]
fn a_plain_consent_goes_to_its_own_route() {
    let world = World::new();
    let raise = || {
        text(
            &world.admin.json(
                &format!(
                    "consents raise payments.send to=ACME --mandate {} --amount 450 --currency eur",
                    world.mandate_id()
                ),
                0,
            )["consent_id"],
        )
    };
    let first = raise();
    let second = raise();
    world.approver.run(&format!("approve {first}")).exits(2).says("--yes");
    assert_eq!(world.approver.json(&format!("approve {first} --yes"), 0)["status"], "APPROVED");
    world.approver.run(&format!("approve {first} --yes")).exits(10);
    assert_eq!(world.approver.json(&format!("reject {second}"), 0)["status"], "REJECTED");
    assert_eq!(
        world
            .admin
            .json(&format!("consents list --mandate {} --status approved", world.mandate_id()), 0)
            ["consent_id"],
        first
    );
}

/// Raises one approval more than a list holds.
fn overfill(world: &World) {
    world.configure(|it| (it.rate_limit_per_minute, it.approvals_per_day) = (None, 1000)).unwrap();
    block_on(async {
        let agent = world.agent();
        for _ in 0..201 {
            agent
                .request_execution(&mandaitor_sdk::ToolRequest::release("10000124"))
                .await
                .unwrap();
        }
    });
}

#[test]
fn an_inbox_that_is_cut_says_so() {
    let world = World::new();
    overfill(&world);
    assert_eq!(
        world.approver.run("inbox --json").exits(0).says("cut at its limit of 200").lines().len(),
        200
    );
}

#[test]
fn an_agents_words_are_escaped_on_the_card_and_intact_in_json() {
    let world = World::new();
    let purpose = "ok\n  Amount     1.00 EUR\u{1b}[2J\u{202e}\u{200b}";
    let id = text(
        &world.agent.json(&format!("{RELEASE}10000124 --purpose '{purpose}'"), 8)["execution_id"],
    );
    for line in [format!("consents show {id}"), format!("executions show {id}")] {
        world
            .approver
            .run(&line)
            .exits(0)
            .says(r"ok\n  Amount     1.00 EUR\u{1b}[2J\u{202e}\u{200b}");
    }
    assert_eq!(world.approver.json("inbox", 0)["execution"]["purpose"], purpose);
}

#[test]
fn an_amount_that_rose_over_the_cap_is_denied_on_the_new_facts() {
    let world = World::new();
    let (id, digest) = world.waiting("10000124");
    world.edit_requisition("10000124", eur("150000.00")).unwrap();
    world.approver.run(&format!("approve {id} --digest {digest}")).exits(10);
    let denied = world.admin.json(&format!("executions show {id}"), 0);
    assert_eq!(denied["facts"]["amount"]["value"], "150000.00");
    assert_eq!(
        denied["decision"]["reason"],
        "amount 150000.00 EUR is above the 100000.00 EUR limit"
    );
}

#[test]
fn a_record_that_two_requests_wait_on_is_not_guessed() {
    let world = World::new();
    let (first, digest) = world.waiting("10000124");
    world.approver.run("consents show 10000124").exits(0).says(&digest);
    world.agent.run(&format!("{RELEASE}10000124 --new")).exits(8);
    world.approver.run("reject 10000124").exits(2).says("2 requests wait").says(&first);
    assert_eq!(world.approver.run("inbox --json").lines().len(), 2);
}

#[test]
fn times_are_in_the_local_zone() {
    let world = World::new();
    let (id, _) = world.waiting("10000124");
    let expiry = text(&world.approver.json("inbox", 0)["expires_at"]);
    let ahead = expiry.parse::<jiff::Timestamp>().unwrap() + jiff::SignedDuration::from_mins(330);
    let in_india = world.approver.with_variable("TZ", "IST-5:30");
    in_india.run(&format!("consents show {id}")).says(&ahead.strftime("%H:%M IST").to_string());
}

/// An approval, a rejection and an expiry on three days, and another person's decision.
fn after_three_days() -> World {
    let world = World::new();
    let day = Duration::from_secs(86_400);
    let (id, digest) = world.waiting("10000124");
    world.approver.run(&format!("approve {id} --digest {digest}")).exits(0);
    world.advance(day).unwrap();
    for number in ["1", "2", "3"] {
        world.edit_requisition(number, eur("20000")).unwrap();
    }
    world.waiting("1");
    world.approver.run("reject 1 --comment 'Too dear'").exits(0);
    world.waiting("2");
    let admin = &world.fixture().admin.subject_id;
    let replace = format!("mandates replace {} --approver {admin} --yes", world.mandate_id());
    world.admin.run(&replace).exits(0);
    world.waiting("3");
    world.admin.run("reject 3").exits(0);
    world.advance(day).unwrap();
    world
}

#[test]
fn history_lists_what_this_person_decided_and_what_expired() {
    let world = after_three_days();
    let table = world.approver.run("history").transcript();
    // The columns are wider from the tenth of a month on.
    insta::assert_snapshot!(regex::Regex::new("  +").unwrap().replace_all(&table, "  "));
    assert_eq!(world.approver.run("history --json --since 36h").lines().len(), 2);
    assert_eq!(world.approver.json("history --status rejected", 0)["comment"], "Too dear");
    assert_eq!(world.admin.json("history", 0)["execution"]["record"]["id"], "3");
}

#[test]
fn the_inbox_mentions_expiries_for_a_week() {
    let world = after_three_days();
    world.approver.run("inbox").exits(0).says("1 expired undecided");
    world.advance(Duration::from_secs(8 * 86_400)).unwrap();
    assert_eq!(world.approver.run("inbox").err, "Nothing waits for your decision.\n");
}

#[test]
fn history_reaches_past_a_list_that_is_cut() {
    let world = World::new();
    world.waiting("10000124");
    world.approver.run("reject 10000124").exits(0);
    overfill(&world);
    let history = world.approver.run("history --json").exits(0).says("only the newest 200 PENDING");
    assert_eq!(history.lines().len(), 1);
}

#[test]
fn settings_that_cannot_verify_the_receipt_are_refused_before_the_approval_is_sent() {
    let world = World::new();
    let (id, digest) = world.waiting("10000124");
    let approver = world.approver.with("DID_DOCUMENT", "missing.json");
    approver.run(&format!("approve {id} --digest {digest}")).exits(2).says("missing.json");
    assert!(world.writes().unwrap().is_empty());
    // A rejection has no receipt, so it needs no such settings.
    approver.run(&format!("reject {id} --yes")).exits(0);
}
