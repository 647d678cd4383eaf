//! The parts of the mock that the `mandaitor` command also uses. They are not part of the public
//! API.

use jiff::Timestamp;
use mandaitor_sdk::model::{DecisionOutcome, Mandate, Money, RELEASE_ACTION};

use crate::domain::decision::{DecisionInput, decide};
pub use crate::duration::parse_duration;
pub use crate::listener::{accept, http1_server};

/// Returns what the mock would decide about releasing a record that is not yet released.
///
/// `mandates` are the agent's mandates, oldest first.
pub fn decide_release(
    mandates: &[&Mandate],
    resource: &str,
    amount: &Money,
    now: Timestamp,
) -> DecisionOutcome {
    let input = DecisionInput {
        action: RELEASE_ACTION,
        resource,
        amount: Some(amount),
        already_done: false,
        mandate_hint: None,
        session_mandates: None,
        action_requires_approval: false,
        is_execution: true,
        now,
    };
    decide(mandates, &input).ruling.outcome()
}
