//! Failures that several steps of a review report, and the wording that they share.

use mandaitor_sdk::model::{Consent, ConsentStatus, ErrorCode};
use mandaitor_sdk::text::Card;

use super::lookup;
use crate::failure::{Exit, Failure};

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

pub fn no_longer_pending(consent: &Consent) -> Failure {
    let fate = match &consent.status {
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
        format!("the request of {} {fate}", Card::of(consent).stakes),
    );
    failure.hint(how_to_find_out(consent)).about(lookup::execution_id(consent))
}

pub fn unusable_card(lacks: &str) -> Failure {
    Failure::new(
        Exit::Other,
        "UNUSABLE_CARD",
        format!("the service's card names no {lacks}, so nothing was sent"),
    )
    .hint("Decide it in the dashboard.")
}

/// For the recap. Someone else's decision may have counted.
pub fn did_not_count(failure: &Failure) -> String {
    format!("your decision did not count: {}", failure.message)
}

pub fn how_to_find_out(consent: &Consent) -> String {
    let command = if consent.execution.is_some() { "executions" } else { "consents" };
    format!("`mandaitor {command} show {}` tells how it stands.", lookup::id_of(consent))
}
