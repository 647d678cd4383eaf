//! An execution's history, step by step.

use mandaitor_sdk::internal::grouped;
use mandaitor_sdk::model::{Consent, ConsentStatus, ExecutionState, StateReason};
use maud::{Markup, html};

use super::card::why_not_sent;
use super::widgets::{person_name, text, time, wire_time};
use crate::domain::Tenant;
use crate::domain::decision::Ruling;
use crate::domain::execution::{
    Decision, DecisionPoint, Dispatch, ExecutionRow, HistoryEntry, Phase, SettledBy,
};
use crate::sandbox::{ReadBack, WriteAnswer};

/// A step's name, its look, and what is said of it.
type Step = (&'static str, &'static str, Markup);

pub(super) fn timeline(tenant: &Tenant, row: &ExecutionRow) -> Markup {
    html! { ol .timeline { @for (at, happening) in tenant.history(row) {
        @let (name, look, said) = step(tenant, row, happening);
        li .(look) { strong { (name) } @if let Some(at) = at { " " span .muted { (time(at)) } } br; (said) }
    } } }
}

fn step(tenant: &Tenant, row: &ExecutionRow, happening: HistoryEntry<'_>) -> Step {
    let approver = |card: &Consent| {
        person_name(tenant, card.approver_subject_id.as_deref().unwrap_or_default())
    };
    match happening {
        HistoryEntry::Requested => {
            let agent = tenant.agent_of(row).name.unwrap_or_default();
            (
                "Requested",
                "done",
                html! { (text(&agent)) " asked to release " (row.requisition) "." },
            )
        }
        HistoryEntry::NotKept => (
            "Decided",
            "skipped",
            html! { "An earlier release of the mock did not keep this decision." },
        ),
        HistoryEntry::Decided(decision) => decided(decision),
        HistoryEntry::Answered => (
            "Answered",
            "done",
            html! { "The agent got the decision before anything was written." },
        ),
        HistoryEntry::CardRaised(card) => (
            "Card raised",
            "done",
            html! { "For " (approver(card)) ", until " (wire_time(card.expires_at.as_ref())) "." },
        ),
        HistoryEntry::Email(email) => match why_not_sent(email) {
            Some(why) => ("Email", "doubt", html! { (why) }),
            None => ("Email", "done", html! { "The approver was sent a link." }),
        },
        HistoryEntry::CardClosed(card) => match card.status {
            Some(ConsentStatus::Approved) => {
                ("Approved", "done", html! { "By " (approver(card)) "." })
            }
            Some(ConsentStatus::Rejected) => {
                ("Rejected", "stopped", html! { "By " (approver(card)) "." })
            }
            Some(ConsentStatus::Expired) => {
                ("Card expired", "stopped", html! { "It was not decided." })
            }
            _ => ("Card withdrawn", "doubt", why_withdrawn(row, card)),
        },
        HistoryEntry::Dispatched(_) if matches!(row.phase, Phase::Executing { .. }) => {
            ("Write", "waiting", html! { "It is in flight." })
        }
        HistoryEntry::Dispatched(attempt) => written(attempt),
        HistoryEntry::ReadBack(seen) => read_back(seen),
        HistoryEntry::Denied(detail) => {
            ("Denied", "stopped", html! { "Because " (text(detail)) "." })
        }
        HistoryEntry::Now(phase) => present(phase),
    }
}

fn why_withdrawn(row: &ExecutionRow, card: &Consent) -> Markup {
    let is_the_last = row.approval.as_ref().is_some_and(|it| it.consent_id == card.consent_id);
    match &row.phase {
        Phase::Denied { reason: StateReason::AuthorityWithdrawn, detail } if is_the_last => {
            html! { "It approved nothing, because " (text(detail)) "." }
        }
        _ => html! { "What it covered had changed, so it approved nothing." },
    }
}

/// Why a FAILED execution failed, and nothing for any other.
pub(super) fn cause_of_failure(row: &ExecutionRow) -> Markup {
    let Phase::Settled { state: ExecutionState::Failed, attempt, ending } = &row.phase else {
        return html! {};
    };
    html! { p .notice.bad {
        "It was allowed, but its write failed. " (answer_to_the_write(attempt).1) " "
        @match ending {
            SettledBy::ReadBack { .. } => "A read-back showed that this execution did not release it.",
            SettledBy::Operator(_) => "A person declared that nothing was written.",
            SettledBy::NotAttempted => "Nothing was written.",
        }
    } }
}

fn decided(Decision { occasion, reading, verdict, .. }: Decision<'_>) -> Step {
    let name = match occasion {
        DecisionPoint::Request => "Read and decided",
        DecisionPoint::Approval => "Decided again at the approval",
        DecisionPoint::Write => "Decided again before the write",
    };
    let look = if matches!(verdict.ruling, Ruling::Deny(_)) { "stopped" } else { "done" };
    let said = html! {
        @if let Some(read) = reading {
            "Plant " (read.plant) ", " (grouped(&read.amount)) ", version " (read.version) "." br;
        }
        (verdict.ruling.outcome()) ": " (text(&verdict.reason)) "."
    };
    (name, look, said)
}

fn written(attempt: &Dispatch) -> Step {
    let (look, said) = answer_to_the_write(attempt);
    ("Write", look, html! { "For " (grouped(&attempt.reading.amount)) ". " (said) })
}

/// Its look, and its words.
fn answer_to_the_write(attempt: &Dispatch) -> (&'static str, &'static str) {
    match attempt.answer {
        WriteAnswer::Applied => ("done", "The target acknowledged it."),
        WriteAnswer::Refused => ("stopped", "The target refused it."),
        WriteAnswer::Unavailable => ("doubt", "The target answered 503."),
        WriteAnswer::TimedOut => ("doubt", "The target's answer timed out."),
        WriteAnswer::Lost => ("doubt", "The mock restarted before the target answered."),
        WriteAnswer::NotSent => {
            ("stopped", "The target could not be reached, so it was never sent.")
        }
    }
}

fn read_back(seen: ReadBack) -> Step {
    let (look, said) = match seen {
        ReadBack::Present { version } => {
            ("done", format!("Released by this execution, at version {version}."))
        }
        ReadBack::Absent { version } => ("stopped", format!("Not released, at version {version}.")),
        ReadBack::ReleasedByAnother => ("doubt", "Released, but not by this execution.".to_owned()),
        ReadBack::Unclear => ("doubt", "It showed neither state.".to_owned()),
    };
    ("Read-back", look, html! { (said) })
}

fn present(phase: &Phase) -> Step {
    match phase {
        Phase::AwaitingApproval { .. } => {
            ("Now", "waiting", html! { "It waits for the approver. Nothing has been written." })
        }
        Phase::Authorized { .. } => {
            ("Now", "waiting", html! { "It is allowed, and not yet dispatched." })
        }
        Phase::Executing { .. } => {
            ("Now", "waiting", html! { "It waits for the target's answer." })
        }
        Phase::Unknown { next_at: Some(next), .. } => (
            "Now",
            "waiting",
            html! { "The outcome is not established. The next read-back is at " (time(*next)) "." },
        ),
        Phase::Unknown { .. } => {
            ("Now", "doubt", html! { "The read-backs are spent. A person must resolve it." })
        }
        Phase::Settled { state, ending: SettledBy::ReadBack { .. }, .. } => {
            ("Receipt", "done", html! { "It says " (state) "." })
        }
        Phase::Settled { state, ending: SettledBy::Operator(_), .. } => (
            "Resolved",
            "doubt",
            html! { "A person declared it " (state) ". There is no receipt." },
        ),
        Phase::Settled { .. } | Phase::Denied { .. } => {
            ("Ended", "skipped", html! { "Nothing was written, and there is no receipt." })
        }
    }
}
