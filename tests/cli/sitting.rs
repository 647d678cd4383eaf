//! Deciding at a terminal.

use std::time::Duration;

use mandaitor_mock_server::{Fault, FaultKind, NewPerson};
use mandaitor_sdk::model::NewMandate;
use serde_json::json;

use crate::gateway::Gateway;
use crate::support::*;
use crate::terminal::*;

pub const LIST: &str = "Esc quits.";
pub const MENU: &str = ": choose with the arrow";
const COMMENT: &str = "Comment:";
pub const CONFIRM: &str = "? [y/N]";
const CURSOR_HIDDEN: &str = "\u{1b}[?25l";
const CURSOR_SHOWN: &str = "\u{1b}[?25h";

impl Terminal {
    /// Takes the item that is `steps` below the cursor.
    #[track_caller]
    fn choose(&mut self, prompt: &str, steps: usize) -> String {
        self.answer(prompt, &DOWN.repeat(steps))
    }

    /// From the card, and gives what was shown up to its menu.
    #[track_caller]
    fn approve(&mut self, stakes: &str) -> String {
        let card = self.choose(MENU, 1);
        self.answer(COMMENT, "");
        self.answer(&format!("Approve {stakes}{CONFIRM}"), "y");
        card
    }
}

/// Requisitions 1 to `count` wait, at EUR 20,000, 30,000 and so on.
pub fn with_waiting(world: World, count: u32) -> World {
    for number in 1..=count {
        world.edit_requisition(&number.to_string(), eur(&format!("{}0000", number + 1))).unwrap();
        world.waiting(&number.to_string());
    }
    world
}

pub fn decisions_sent(world: &World) -> usize {
    world.log().iter().filter(|call| call.path.ends_with("/approval")).count()
}

#[test]
fn the_card_fits_the_screen_whatever_the_agent_wrote() {
    let world = World::new();
    let purpose =
        format!("Urgent{}Amount     1.00 EUR\n{}", " ".repeat(75), "approve now ".repeat(150));
    world.agent.json(&format!("{RELEASE}10000124 --purpose '{purpose}'"), 8);
    let mut terminal = Terminal::run(&world.approver, "approve");
    let card = terminal.choose("Reject", 1);
    assert!(
        card.lines().count() < 24 && card.lines().all(|line| line.chars().count() <= 80),
        "{card}"
    );
    insta::assert_snapshot!(steady(&card));
    terminal.answer(COMMENT, "Within budget!\u{7f}");
    terminal.answer("Approve EUR 38,500.00 for 10000124? [y/N]", "y");
    assert!(terminal.exits(0).contains("the receipt is verified"));
    assert_eq!(world.admin.json("executions list", 0)["approver"]["comment"], "Within budget");
}

#[test]
fn the_list_has_the_soonest_to_expire_first_and_the_sitting_ends_with_a_recap() {
    let world = with_waiting(World::new(), 3);
    world.advance(Duration::from_secs(3 * 3600)).unwrap();
    let raise = "consents raise payments.send --amount 450 --currency USD --mandate";
    world.admin.run(&format!("{raise} {}", world.mandate_id())).exits(0);
    world.admin.run("mock requisition 2 --behavior refuse").exits(0);
    let mut terminal = Terminal::run(&world.approver, "approve");
    let list = terminal.choose(LIST, 1);
    assert!(list.contains("20h 59m"), "{list}");
    insta::assert_snapshot!("the_list", steady(&list));
    terminal.approve("EUR 20,000.00 for 1");
    terminal.choose(LIST, 0);
    terminal.approve("EUR 30,000.00 for 2");
    terminal.approve("EUR 30,000.00 for 2");
    terminal.choose(LIST, 0);
    terminal.choose(MENU, 2);
    terminal.answer(COMMENT, "Too dear");
    terminal.answer("Reject EUR 40,000.00 for 3? [y/N]", "yes");
    terminal.press(LIST, ESC);
    terminal.shows("Recap:");
    insta::assert_snapshot!("the_recap", plain(&terminal.exits(7)));
}

/// Goes to `prompt` on the way to approving, and presses `keys` there.
fn leave_at(world: &World, prompt: &str, keys: &str) -> Terminal {
    let mut terminal = Terminal::run(&world.approver, "approve");
    let approve = format!("{DOWN}{ENTER}");
    for (step, onward) in [(LIST, ENTER), (MENU, &approve), (COMMENT, ENTER), (CONFIRM, "")] {
        if step == prompt {
            break;
        }
        terminal.press(step, onward);
    }
    terminal.press(prompt, keys);
    terminal
}

#[test]
fn ctrl_c_at_each_prompt_sends_nothing_and_gives_the_cursor_back() {
    let world = with_waiting(World::new(), 2);
    for (prompt, typed) in [(LIST, ""), (MENU, DOWN), (COMMENT, "Fine"), (CONFIRM, "y")] {
        let rest = leave_at(&world, prompt, &format!("{typed}{CTRL_C}")).exits(130);
        assert!(rest.contains("You decided nothing."), "{rest}");
        assert!(rest.rfind(CURSOR_SHOWN) >= rest.rfind(CURSOR_HIDDEN), "{rest}");
        assert_eq!(rest.contains(CURSOR_SHOWN), prompt == MENU, "{rest}");
    }
    assert_eq!(decisions_sent(&world), 0);
}

#[test]
fn the_list_and_the_card_can_be_left() {
    let world = with_waiting(World::new(), 2);
    let quit = DOWN.repeat(3) + ENTER;
    for (prompt, keys) in [(LIST, ESC), (MENU, &quit)] {
        let rest = leave_at(&world, prompt, keys).exits(0);
        assert!(
            rest.contains("You decided nothing.") && rest.contains("2 requests wait"),
            "{rest}"
        );
    }
    for keys in [ESC, "q", ENTER] {
        let mut terminal = leave_at(&world, MENU, keys);
        terminal.press(LIST, ESC);
        terminal.exits(0);
    }
    assert_eq!(decisions_sent(&world), 0);
}

#[test]
fn anything_but_yes_after_the_comment_leads_back_to_the_card() {
    let world = with_waiting(World::new(), 2);
    let y_then_esc = format!("y{ESC}");
    let pasted_yes = "\u{1b}[200~y\u{1b}[201~\r";
    let ways_out = [
        ESC,
        ENTER,
        "n\r",
        "cancel\r",
        "too pricey\r",
        "y\rmore text\r",
        pasted_yes,
        "\u{4}",
        &y_then_esc,
    ];
    let at_the_confirmation = ways_out.map(|keys| (CONFIRM, keys));
    for (prompt, keys) in [&[(COMMENT, ESC), (COMMENT, "\u{4}")], &at_the_confirmation[..]].concat()
    {
        let mut terminal = leave_at(&world, prompt, keys);
        assert!(terminal.choose(MENU, 3).contains("that was not sent"));
        terminal.exits(0);
    }
    assert_eq!(decisions_sent(&world), 0);
}

#[test]
fn enter_alone_and_keys_typed_ahead_approve_nothing() {
    let world = with_waiting(World::new(), 2);
    // One write, so that all of it is there before the next prompt is.
    let mut terminal = leave_at(&world, LIST, &format!("{ENTER}{DOWN}{ENTER}{ENTER}y{ENTER}"));
    terminal.press(MENU, &format!("{DOWN}{ENTER}{ENTER}y{ENTER}"));
    terminal.press(COMMENT, "cancel\ry\r");
    for prompt in [CONFIRM, MENU, LIST, MENU] {
        terminal.press(prompt, ENTER);
    }
    terminal.press(LIST, ESC);
    terminal.exits(0);
    assert_eq!(decisions_sent(&world), 0);
}

#[test]
fn one_request_that_is_left_undecided_exits_10() {
    let world = with_waiting(World::new(), 2);
    for (command, prompt, keys) in [
        ("approve 0002", MENU, ENTER),
        ("approve 2", MENU, ESC),
        ("reject 2", COMMENT, ESC),
        ("reject 2 --comment No", CONFIRM, ENTER),
    ] {
        let mut terminal = Terminal::run(&world.approver, command);
        assert!(terminal.press(prompt, keys).contains("EUR 30,000.00"));
        terminal.exits(10);
    }
    assert_eq!(decisions_sent(&world), 0);
}

#[test]
fn ctrl_c_after_an_approval_says_that_it_was_taken() {
    let world = with_waiting(World::new(), 2);
    world.configure(|it| it.hold_writes = true).unwrap();
    let mut terminal = leave_at(&world, CONFIRM, "y\r");
    terminal.shows("Approved.");
    terminal.types(CTRL_C);
    let rest = terminal.exits(130);
    assert!(
        rest.contains("EUR 20,000.00 for 1  approved; how the write ended was not read"),
        "{rest}"
    );
}

#[test]
fn a_record_that_changes_under_the_card_is_shown_old_beside_new_and_asked_afresh() {
    let world = with_waiting(World::new(), 1);
    let mut terminal = Terminal::run(&world.approver, "approve 1");
    terminal.choose(MENU, 1);
    terminal.answer(COMMENT, "Fine");
    world.edit_requisition("1", eur("91000.00")).unwrap();
    terminal.answer(CONFIRM, "y");
    terminal.shows_match(r"Amount +EUR 20,000.00 .+ EUR 91,000.00");
    assert!(world.writes().unwrap().is_empty());
    terminal.choose(MENU, 1);
    assert!(terminal.answer(COMMENT, "Dearer").contains("on the earlier card was: Fine"));
    terminal.answer("Approve EUR 91,000.00 for 1? [y/N]", "y");
    terminal.exits(0);
    assert_eq!(world.admin.json("executions list", 0)["approver"]["comment"], "Dearer");
}

#[test]
fn an_amount_that_rises_over_the_cap_under_the_card_is_shown_with_the_rule() {
    let world = with_waiting(World::new(), 1);
    let mut terminal = Terminal::run(&world.approver, "approve 1 --comment Fine");
    terminal.choose(MENU, 1);
    world.edit_requisition("1", eur("150000.00")).unwrap();
    terminal.answer(CONFIRM, "y");
    terminal.shows("It has changed");
    insta::assert_snapshot!(plain(&terminal.exits(10)));
}

/// Confirms the approval of requisition 1 after `meanwhile`, and gives the rest of the sitting.
fn confirm_after(meanwhile: impl FnOnce(&World), code: i32) -> String {
    let world = with_waiting(World::new(), 1);
    let mut terminal = Terminal::run(&world.approver, "approve --comment Fine");
    terminal.choose(MENU, 1);
    meanwhile(&world);
    terminal.answer(CONFIRM, "y");
    words(&plain(&terminal.exits(code)))
}

/// The text, wherever its lines were broken.
pub fn words(shown: &str) -> String {
    Vec::from_iter(shown.split_whitespace()).join(" ")
}

#[test]
fn the_recap_tells_of_a_decision_that_was_made_elsewhere() {
    let rest = confirm_after(|world| drop(world.approver.run("reject 1").exits(0)), 10);
    assert!(
        rest.contains("did not count: the request of EUR 20,000.00 for 1 was already rejected")
    );
}

#[test]
fn a_lost_answer_does_not_hide_that_the_record_changed() {
    let rest = confirm_after(
        |world| {
            world.edit_requisition("1", eur("770000")).unwrap();
            world.arm(Fault::from(FaultKind::DropResponse).changes_only()).unwrap();
        },
        10,
    );
    assert!(rest.contains("→ EUR 770,000.00") && rest.contains("AMOUNT_ABOVE_LIMIT"), "{rest}");
}

#[test]
fn a_decision_in_doubt_exits_11_even_if_the_list_then_fails() {
    let (world, gateway) = Gateway::start();
    let world = with_waiting(world, 1);
    let mut terminal = Terminal::run(&world.approver, "approve --comment Fine");
    terminal.choose(MENU, 1);
    gateway.intercept(|_, _| Some(404));
    terminal.answer(CONFIRM, "y");
    let rest = terminal.exits(11);
    assert!(rest.contains("executions show exe_") && rest.contains("not known whether"), "{rest}");
}

#[test]
fn an_approval_that_has_moved_to_someone_else_is_not_asked_again() {
    let world = World::new();
    let (id, _) = world.waiting("10000124");
    let replace =
        format!("mandates replace {} --approver cognito:deputy --yes", world.mandate_id());
    world.admin.run(&replace).exits(0);
    let mut terminal = Terminal::run(&world.approver, &format!("approve {id}"));
    let card = words(&terminal.approve("EUR 38,500.00 for 10000124"));
    assert!(
        card.contains("Its mandate was replaced") && card.contains("ask cognito:deputy anew"),
        "{card}"
    );
    let rest = words(&plain(&terminal.exits(10)));
    assert!(rest.contains("now waits for someone else") && !rest.contains("error:"), "{rest}");
    let again = Terminal::run(&world.approver, &format!("approve {id}")).exits(4);
    assert!(again.contains("cognito:deputy") && !again.contains(MENU), "{again}");
}

#[test]
fn missing_mfa_is_said_before_the_decision_and_a_new_sign_in_returns_to_the_card() {
    let world = World::new();
    let fixture = world.fixture();
    let subject_id = &fixture.approver.subject_id;
    let person = User::at(world.fixture());
    let did = &fixture.agent.as_ref().unwrap().did;
    let strict = NewMandate::release(subject_id, did, &["1000"]).require_mfa();
    block_on(world.admin().create_mandate(&strict)).unwrap();
    let (id, digest) = world.waiting("10000123");
    let mut login = Terminal::run(&person, "login");
    login.sign_in_as(subject_id, false);
    login.exits(0);
    assert_eq!(person.json("whoami", 0)["mfa"], false);

    Terminal::run(&person, &format!("api POST /executions/{id}/approval")).exits(4);
    let mut terminal = Terminal::run(&person, &format!("approve {id} --digest {digest}"));
    terminal.choose(MENU, 1);
    terminal.sign_in_as(&fixture.admin.subject_id, true);
    assert!(terminal.exits(4).contains("was not kept"));
    let mut terminal = Terminal::run(&person, &format!("approve {id} --digest {digest}"));
    assert!(terminal.choose(MENU, 1).contains("This needs MFA"));
    assert!(terminal.sign_in_as(subject_id, true).ends_with("&prompt=login"));
    assert!(terminal.approve("EUR 4,850.00 for 10000123").contains(", with MFA"));
    terminal.exits(0);
    assert_eq!(decisions_sent(&world), 1);
}

#[test]
fn an_expired_sign_in_is_offered_anew() {
    let world = with_waiting(World::new(), 1);
    let subject_id = world.fixture().approver.subject_id.clone();
    let expired = NewPerson {
        subject_id: Some(subject_id.clone()),
        token_ttl_seconds: Some(-1),
        ..Default::default()
    };
    let person = world.approver.with("TOKEN", &world.add_person(expired).unwrap().token);
    for (keys, code) in [(ENTER, 4), (ESC, 4), (CTRL_C, 130)] {
        let mut terminal = Terminal::run(&person, "reject 1");
        terminal.press("Sign in again now? [y/N]", keys);
        terminal.exits(code);
    }
    let mut terminal = Terminal::run(&person, "reject 1");
    assert!(terminal.answer("Sign in again now? [y/N]", "y").contains("expired"));
    terminal.sign_in_as(&subject_id, true);
    terminal.answer(COMMENT, "");
    terminal.answer("Reject EUR 20,000.00 for 1? [y/N]", "y");
    assert!(terminal.exits(0).contains("Rejected"));
}

#[test]
fn a_token_that_ends_before_the_decision_or_the_outcome_is_renewed_unasked() {
    let (world, gateway) = Gateway::start();
    let world = with_waiting(world, 1);
    let person = User::at(world.fixture());
    let mut login = Terminal::run(&person, "login");
    login.sign_in_as(&world.fixture().approver.subject_id, true);
    login.exits(0);
    let mut refused = std::collections::HashSet::new();
    gateway.intercept(move |_, path| {
        (path.contains("/executions/") && refused.insert(path.to_owned())).then_some(401)
    });
    let mut terminal = Terminal::run(&person, "approve");
    terminal.approve("EUR 20,000.00 for 1");
    assert!(terminal.exits(0).contains("done, receipt verified"));
}

#[test]
fn a_card_with_renamed_fields_is_shown_raw_and_needs_a_typed_confirmation() {
    let card = json!({ "execution_id": "e1", "approval_digest": "d1", "target_record": { "key": "4711" }, "values": { "total": "9.99" } });
    let decided =
        serde_json::from_str(&World::new().agent.run(&format!("{RELEASE}10000125 --json")).out)
            .unwrap();
    let server = canned(&[
        (
            "GET /v1/consents/pending",
            json!({ "items": [{ "consent_id": "c1", "execution": card }] }),
        ),
        ("POST /v1/executions/e1/approval", decided),
    ]);
    let user =
        User::new().with("BASE_URL", &format!("{}/v1", server.uri())).with("TOKEN", "opaque");
    let mut terminal = Terminal::run(&user, "approve e1 --comment Fine");
    for keys in ["yes\r", ENTER, ESC, "approve unrecognized\r"] {
        let shown = terminal.choose(MENU, 1);
        assert!(shown.contains(r#""key": "4711""#) && shown.contains("Also: values"), "{shown}");
        terminal.press("unrecognized\":", keys);
    }
    // This server cannot say how it ended, which must not pass for success.
    terminal.exits(8);
    let sent: Vec<_> = block_on(server.received_requests())
        .unwrap()
        .into_iter()
        .filter_map(|it| it.body_json::<serde_json::Value>().ok())
        .collect();
    assert_eq!(
        sent,
        [
            json!({ "decision": "APPROVE", "approval_digest": "d1", "consent_id": "c1", "comment": "Fine" })
        ]
    );
}

#[test]
fn json_at_a_terminal_has_its_invisible_characters_escaped_and_keeps_its_value() {
    let world = World::new();
    let purpose = "für \u{9b}2J\u{7f}\u{202e}\u{e0041}";
    world.agent.run(&format!("{RELEASE}10000124 --purpose '{purpose}'")).exits(8);
    for line in ["inbox --json", "api GET /consents/pending"] {
        let shown = plain(&Terminal::run(&world.approver, line).exits(0));
        assert!(shown.contains(r"für \u009b2J\u007f\u202e\udb40\udc41"), "{shown}");
        let value: serde_json::Value = serde_json::from_str(&shown).unwrap();
        assert!(value.to_string().contains(purpose));
    }
    world.approver.run("inbox --json").exits(0).says(purpose);

    world.agent.write("\u{202e}.json", "");
    let shown = Terminal::run(&world.agent, "verify --any-tenant --json \u{202e}.json").exits(3);
    assert!(shown.contains(r#""source":"\u202e.json""#), "{shown}");
}

#[test]
fn a_card_whose_mandate_was_revoked_says_that_approving_leads_to_a_denial() {
    let world = with_waiting(World::new(), 1);
    world.admin.run(&format!("mandates revoke {} --yes", world.mandate_id())).exits(0);
    let mut terminal = Terminal::run(&world.approver, "approve 1");
    assert!(words(&terminal.approve("EUR 20,000.00 for 1")).contains("will deny the request"));
    let rest = words(&plain(&terminal.exits(10)));
    assert!(rest.contains("denied it") && !rest.contains("error:"), "{rest}");
    assert!(world.writes().unwrap().is_empty());
}

#[test]
fn a_comment_can_be_edited_in_its_middle() {
    let world = with_waiting(World::new(), 1);
    let mut terminal = Terminal::run(&world.approver, "reject 1");
    terminal.answer(COMMENT, &format!("Witin{LEFT}{LEFT}h\u{5} wrong\u{17}budget"));
    terminal.answer(CONFIRM, "y");
    terminal.exits(0);
    assert_eq!(world.admin.json("executions list", 0)["approver"]["comment"], "Within budget");
}
