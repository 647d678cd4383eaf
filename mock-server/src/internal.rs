//! What the `mandaitor` command uses of the mock. It is no part of the public API.

use jiff::Timestamp;
use mandaitor_sdk::model::{DecisionOutcome, Mandate, Money, RELEASE_ACTION};

use crate::domain::decision::{DecisionInput, decide};
pub use crate::duration::parse_duration;
pub use crate::listener::{accept, http1_server};

/// How the mock decides on the release of a record that is not yet released. `mandates` are those
/// of the agent, oldest first.
pub fn decide_release(
    mandates: &[&Mandate],
    resource: &str,
    amount: &Money,
    now: Timestamp,
) -> DecisionOutcome {
    let case = DecisionInput {
        action: RELEASE_ACTION,
        resource,
        amount: Some(amount),
        already_done: false,
        hint: None,
        session_mandates: None,
        action_requires_approval: false,
        is_execution: true,
        now,
    };
    decide(mandates, &case).ruling.outcome()
}
