//! What a review at a terminal says and exits with when things change under it.

use crate::sitting::{CONFIRM, LIST, MENU, with_waiting, words};
use crate::support::*;
use crate::terminal::*;

#[test]
fn a_request_that_was_released_elsewhere_is_not_said_to_have_released_nothing() {
    let world = World::new();
    let (id, _) = world.waiting("10000124");
    world.admin.run(&format!("mandates suspend {}", world.mandate_id())).exits(0);
    let mut terminal = Terminal::run(&world.approver, &format!("approve {id} --comment Fine"));
    terminal.answer(MENU, DOWN);
    world.admin.run(&format!("mandates reactivate {}", world.mandate_id())).exits(0);
    // The first approval only replaces the card, because its mandate has changed since.
    world.approve(&id).unwrap_err();
    world.approve(&id).unwrap();
    terminal.answer(CONFIRM, "y");
    let rest = words(&plain(&terminal.exits(10)));
    assert!(!rest.contains("nothing was released"), "{rest}");
}

#[test]
fn the_most_urgent_ending_of_a_review_decides_its_exit_code() {
    let world = World::new();
    world.edit_requisition("2", mandaitor_mock_server::Behavior::Unreachable).unwrap();
    let world = with_waiting(world, 2);
    let mut terminal = Terminal::run(&world.approver, "approve");
    terminal.answer(LIST, "");
    terminal.answer(MENU, DOWN);
    world.approver.run("reject 1 --yes").exits(0);
    terminal.answer("Comment:", "");
    terminal.answer(CONFIRM, "y");
    terminal.answer(LIST, "");
    terminal.answer(MENU, DOWN);
    terminal.answer("Comment:", "");
    terminal.answer(CONFIRM, "y");
    terminal.exits(7);
}
