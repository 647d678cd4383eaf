//! What an approver sees in a small window, and at a terminal that shows only plain lines.

use mandaitor_mock_server::Behavior;

use crate::sitting::{decisions_sent, with_waiting};
use crate::support::*;
use crate::terminal::*;

const LIST: &str = r"Esc quits\.";
const MENU: &str = r"> (Back to the list|Leave it undecided)\s+Approve\s+Reject(\s+Quit)?";
const CONFIRM: &str = r"\[y/N\]";

/// How a person gets from the list to a choice, on one kind of terminal.
struct Keys {
    open: fn(&mut Window, u32),
    /// Takes the item that is this many places below the first.
    choose: fn(&mut Window, usize),
}

/// Decides ten requests, last first. The 7th changes under its card, and the 4th is rejected.
fn work_through_ten(world: &World, window: &mut Window, keys: &Keys) {
    for record in (1..=10).rev() {
        (keys.open)(window, record);
        (keys.choose)(window, if record == 4 { 2 } else { 1 });
        window.press("Comment:", "Fine\r");
        let stakes = format!(r"EUR {}0,000\.00 for {record}\? {CONFIRM}", record + 1);
        if record == 7 {
            world.edit_requisition("7", eur("81000")).unwrap();
            window.press(&stakes, "y\r");
            (keys.choose)(window, 1);
            assert!(window.press("Comment:", ENTER).contains("earlier card was: Fine"));
            window.press(&format!(r"EUR 81,000\.00 for 7\? {CONFIRM}"), "y\r");
        } else {
            window.press(&stakes, "y\r");
        }
    }
    window.ends_with(r"Nothing waits for your decision\.");
    let written = world.writes().unwrap().into_iter().map(|write| write.purchase_requisition);
    assert_eq!(Vec::from_iter(written), ["10", "9", "8", "7", "6", "5", "3", "2", "1"]);
}

fn ten_waiting() -> World {
    let world = World::new();
    let raise_the_limit =
        format!("mandates replace {} --max-amount 200000 --yes", world.mandate_id());
    world.admin.run(&raise_the_limit).exits(0);
    with_waiting(world, 10)
}

#[test]
fn ten_requests_are_decided_in_a_small_window_that_changes_its_size() {
    let world = ten_waiting();
    let mut window = Window::run(&world.approver, "approve", 50, 14);
    let open = |window: &mut Window, record: u32| {
        window.ends_with(LIST);
        window.resize(
            if record.is_multiple_of(2) { 64 } else { 50 },
            if record.is_multiple_of(3) { 10 } else { 14 },
        );
        window.terminal.types(&format!("{record:0>10}"));
        let found = window.press(&format!("Find: {record:0>10}"), ENTER);
        assert_eq!(found.matches("RECORD").count(), 1, "{found}");
        assert!(found.contains(&format!("> {record} ")), "{found}");
    };
    let choose = |window: &mut Window, steps| _ = window.press(MENU, &(DOWN.repeat(steps) + ENTER));
    work_through_ten(&world, &mut window, &Keys { open, choose });
    window.terminal.exits(0);
}

#[test]
fn ten_requests_are_decided_by_numbers_with_no_escape_sequence() {
    for (variable, value) in [("TERM", "dumb"), ("MANDAITOR_PLAIN_PROMPTS", "1")] {
        let world = ten_waiting();
        let person =
            world.approver.with_variable(variable, value).with_variable("CLICOLOR_FORCE", "1");
        let mut window = Window::run(&person, "approve", 120, 40);
        let open = |window: &mut Window, record: u32| {
            // They are listed oldest first, so each has the number of its record.
            let list = window.press("q quits:", &format!("{record}\r"));
            assert!(list.contains(&format!("{record}. record {record}, amount EUR")), "{list}");
        };
        let choose = |window: &mut Window, steps: usize| {
            let menu = r"2\. Approve\s+3\. Reject\s+4\. Quit\s+Type a number from 1 to 4:";
            window.press(menu, &format!("{}\r", steps + 1));
        };
        work_through_ten(&world, &mut window, &Keys { open, choose });
        assert!(!window.written.contains(&0x1b), "{variable}");
        window.terminal.exits(0);
    }
}

#[test]
fn plain_prompts_keep_every_guard() {
    let world = with_waiting(World::new(), 1);
    let mut terminal = Terminal::run(&world.approver.with_variable("TERM", "dumb"), "approve 1");
    terminal.press("from 1 to 3:", "7\r");
    terminal.shows("none of the numbers");
    terminal.press("from 1 to 3:", "2\r\ry\r");
    terminal.press("Comment:", "\ry\r");
    terminal.press("[y/N]", "y\rmore\r");
    terminal.shows("that was not sent");
    terminal.press("from 1 to 3:", ENTER);
    terminal.exits(10);
    assert_eq!(decisions_sent(&world), 0);
}

#[test]
fn a_long_list_fits_the_window_and_keeps_its_selection_in_sight() {
    let world = World::new();
    for number in 101..=118 {
        world.edit_requisition(&number.to_string(), eur("20000")).unwrap();
        world.waiting(&number.to_string());
    }
    let mut window = Window::run(&world.approver, "approve", 50, 14);
    window.press(LIST, &DOWN.repeat(12));
    for (columns, rows) in [(50, 14), (44, 6), (100, 30)] {
        window.resize(columns, rows);
        let screen = window.ends_with(&format!(
            r"(?s)\A\s*18 requests wait.*> 113 .*{}",
            if rows == 6 { r"13/18[^\n]*\.\.\." } else { LIST }
        ));
        assert_eq!(screen.matches("RECORD").count(), 1, "{screen}");
        assert!(screen.contains("Procurement"), "{screen}");
    }
    window.press(LIST, "9");
    window.press(r"> 109 .*\n.*Find: 9", "9");
    window.press("Nothing matches.*", &format!("{ENTER}{ESC}"));
    window.press(LIST, ESC);
    window.terminal.exits(0);
}

#[test]
fn two_plain_requests_can_be_told_apart_and_found() {
    let world = World::new();
    for supplier in ["Alpha", "Beta"] {
        let raise =
            format!("consents raise payments.send to={supplier} --mandate {}", world.mandate_id());
        world.admin.run(&raise).exits(0);
    }
    let mut window = Window::run(&world.approver, "approve", 80, 24);
    let list = window.press(LIST, "beta");
    assert!(list.contains("to=Alpha") && list.contains("payments.send #"), "{list}");
    window.press("Find: beta", ENTER);
    assert!(window.ends_with(MENU).contains("Beta"));
}

#[test]
fn the_outcome_of_a_failed_release_stays_above_the_list() {
    let world = World::new();
    world.edit_requisition("1", Behavior::Refuse).unwrap();
    let world = with_waiting(world, 9);
    let mut window = Window::run(&world.approver, "approve --comment Fine", 80, 14);
    window.press(LIST, ENTER);
    window.press(MENU, &format!("{DOWN}{ENTER}"));
    window.press(CONFIRM, "y\r");
    let screen = window.ends_with(LIST);
    assert!(
        screen.contains("EUR 20,000.00 for 1: FAILED, so this wrote nothing.\n\n8 requests"),
        "{screen}"
    );
}

#[test]
fn the_arrow_keys_work_after_a_program_left_them_in_application_mode() {
    let world = with_waiting(World::new(), 2);
    let mut window = Window::run(&world.approver, "approve", 80, 24);
    window.receive("\u{1b}[?1h");
    window.press(LIST, "\u{1b}OB\r");
    assert!(window.ends_with(MENU).contains("EUR 30,000.00 for 2"));
    assert!(!window.has_application_arrows());
}
