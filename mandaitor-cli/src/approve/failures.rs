//! Failures that several steps of a review report, and the wording that they share.

use mandaitor_sdk::model::{Consent, ConsentStatus, ErrorCode};
use mandaitor_sdk::text::Card;

use super::lookup;
use crate::failure::{Exit, Failure};

/// The failure for an approval with no digest, when there is no terminal to show the card on.
pub fn needs_digest() -> Failure {
    Failure::usage(
        "there is no terminal to show the card on: give the ID and, with --digest, the digest \
         that you saw",
    )
    .hint(
        "`mandaitor consents show ID` prints the card. A plain consent request takes --yes \
         instead.",
    )
}

/// The failure for a request that has expired, was replaced or was already decided.
pub fn no_longer_pending(consent: &Consent) -> Failure {
    let what_happened = match &consent.status {
        Some(ConsentStatus::Expired) => "has expired".to_owned(),
        Some(ConsentStatus::Superseded) => "was withdrawn or replaced".to_owned(),
        Some(status) => format!("was already {}", status.as_str().to_lowercase()),
        None => "no longer waits".to_owned(),
    };
    let code = if consent.status == Some(ConsentStatus::Expired) {
        ErrorCode::ApprovalExpired
    } else {
        ErrorCode::NotAwaitingApproval
    };
    let failure = Failure::new(
        Exit::NothingDecided,
        code.as_str(),
        format!("the request of {} {what_happened}", Card::of(consent).stakes),
    );
    failure.hint(show_command_hint(consent)).with_execution_id(lookup::execution_id(consent))
}

/// The failure for a card that lacks a field which the decision must carry.
pub fn unusable_card(missing_field: &str) -> Failure {
    Failure::new(
        Exit::Other,
        "UNUSABLE_CARD",
        format!("the service's card names no {missing_field}, so nothing was sent"),
    )
    .hint("Decide it in the dashboard.")
}

/// Describes a failed decision for the recap, which is printed at the end of a review. The text
/// does not say that the request is undecided, because someone else's decision may have counted.
pub fn did_not_count(failure: &Failure) -> String {
    format!("your decision did not count: {}", failure.message)
}

/// Returns a hint that names the command which shows the request's current state.
pub fn show_command_hint(consent: &Consent) -> String {
    let command = if consent.execution.is_some() { "executions" } else { "consents" };
    format!("`mandaitor {command} show {}` shows its state.", lookup::display_id(consent))
}
