//! Renders an execution's history as a list of steps, for the execution's page.

use mandaitor_sdk::internal::format_money;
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

/// One item of the timeline.
struct Step {
    name: &'static str,
    /// The CSS class: `done`, `waiting`, `doubt`, `stopped` or `skipped`.
    class: &'static str,
    description: Markup,
}

impl Step {
    fn new(name: &'static str, class: &'static str, description: Markup) -> Self {
        Self { name, class, description }
    }
}

pub(super) fn timeline(tenant: &Tenant, row: &ExecutionRow) -> Markup {
    html! { ol .timeline { @for (at, entry) in tenant.history(row) {
        @let Step { name, class, description } = step(tenant, row, entry);
        li .(class) { strong { (name) } @if let Some(at) = at { " " span .muted { (time(at)) } } br; (description) }
    } } }
}

fn step(tenant: &Tenant, row: &ExecutionRow, entry: HistoryEntry<'_>) -> Step {
    let approver = |card: &Consent| {
        person_name(tenant, card.approver_subject_id.as_deref().unwrap_or_default())
    };
    match entry {
        HistoryEntry::Requested => {
            let agent = tenant.agent_ref(row).name.unwrap_or_default();
            Step::new(
                "Requested",
                "done",
                html! { (text(&agent)) " asked to release " (row.requisition) "." },
            )
        }
        HistoryEntry::DecisionNotStored => Step::new(
            "Decided",
            "skipped",
            html! { "An earlier release of the mock did not keep this decision." },
        ),
        HistoryEntry::Decided(decision) => decision_step(decision),
        HistoryEntry::Answered => Step::new(
            "Answered",
            "done",
            html! { "The agent got the decision before anything was written." },
        ),
        HistoryEntry::CardRaised(card) => Step::new(
            "Card raised",
            "done",
            html! { "For " (approver(card)) ", until " (wire_time(card.expires_at.as_ref())) "." },
        ),
        HistoryEntry::Email(email) => match why_not_sent(email) {
            Some(why) => Step::new("Email", "doubt", html! { (why) }),
            None => Step::new("Email", "done", html! { "The approver was sent a link." }),
        },
        HistoryEntry::CardClosed(card) => match card.status {
            Some(ConsentStatus::Approved) => {
                Step::new("Approved", "done", html! { "By " (approver(card)) "." })
            }
            Some(ConsentStatus::Rejected) => {
                Step::new("Rejected", "stopped", html! { "By " (approver(card)) "." })
            }
            Some(ConsentStatus::Expired) => {
                Step::new("Card expired", "stopped", html! { "It was not decided." })
            }
            _ => Step::new("Card withdrawn", "doubt", why_withdrawn(row, card)),
        },
        HistoryEntry::Dispatched(_) if matches!(row.phase, Phase::Executing { .. }) => {
            Step::new("Write", "waiting", html! { "It is in flight." })
        }
        HistoryEntry::Dispatched(attempt) => write_step(attempt),
        HistoryEntry::ReadBack(seen) => read_back_step(seen),
        HistoryEntry::Denied(detail) => {
            Step::new("Denied", "stopped", html! { "Because " (text(detail)) "." })
        }
        HistoryEntry::CurrentPhase(phase) => current_step(phase),
    }
}

fn why_withdrawn(row: &ExecutionRow, card: &Consent) -> Markup {
    let is_latest_card =
        row.approval.as_ref().is_some_and(|approval| approval.consent_id == card.consent_id);
    match &row.phase {
        Phase::Denied { reason: StateReason::AuthorityWithdrawn, detail } if is_latest_card => {
            html! { "It approved nothing, because " (text(detail)) "." }
        }
        _ => html! { "What it covered had changed, so it approved nothing." },
    }
}

/// Renders why a `FAILED` execution failed. Renders nothing for an execution in any other state.
pub(super) fn cause_of_failure(row: &ExecutionRow) -> Markup {
    let Phase::Settled { state: ExecutionState::Failed, attempt, ending } = &row.phase else {
        return html! {};
    };
    let (_, write_answer) = describe_write_answer(attempt);
    html! { p .notice.bad {
        "It was allowed, but its write failed. " (write_answer) " "
        @match ending {
            SettledBy::ReadBack { .. } => "A read-back showed that this execution did not release it.",
            SettledBy::Operator(_) => "A person declared that nothing was written.",
            SettledBy::NotAttempted => "Nothing was written.",
        }
    } }
}

fn decision_step(Decision { point, reading, verdict, .. }: Decision<'_>) -> Step {
    let name = match point {
        DecisionPoint::Request => "Read and decided",
        DecisionPoint::Approval => "Decided again at the approval",
        DecisionPoint::Write => "Decided again before the write",
    };
    let class = if matches!(verdict.ruling, Ruling::Deny(_)) { "stopped" } else { "done" };
    let description = html! {
        @if let Some(read) = reading {
            "Plant " (read.plant) ", " (format_money(&read.amount)) ", version " (read.version) "." br;
        }
        (verdict.ruling.outcome()) ": " (text(&verdict.reason)) "."
    };
    Step::new(name, class, description)
}

fn write_step(attempt: &Dispatch) -> Step {
    let (class, description) = describe_write_answer(attempt);
    Step::new(
        "Write",
        class,
        html! { "For " (format_money(&attempt.reading.amount)) ". " (description) },
    )
}

/// Returns the CSS class and the sentence for SAP's answer to a write.
fn describe_write_answer(attempt: &Dispatch) -> (&'static str, &'static str) {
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

fn read_back_step(seen: ReadBack) -> Step {
    let (class, description) = match seen {
        ReadBack::Present { version } => {
            ("done", format!("Released by this execution, at version {version}."))
        }
        ReadBack::Absent { version } => ("stopped", format!("Not released, at version {version}.")),
        ReadBack::ReleasedByAnother => ("doubt", "Released, but not by this execution.".to_owned()),
        ReadBack::Unclear => ("doubt", "It showed neither state.".to_owned()),
    };
    Step::new("Read-back", class, html! { (description) })
}

/// Returns the last step, which says what the execution waits for or how it ended.
fn current_step(phase: &Phase) -> Step {
    match phase {
        Phase::AwaitingApproval { .. } => Step::new(
            "Now",
            "waiting",
            html! { "It waits for the approver. Nothing has been written." },
        ),
        Phase::Authorized { .. } => {
            Step::new("Now", "waiting", html! { "It is allowed, and not yet dispatched." })
        }
        Phase::Executing { .. } => {
            Step::new("Now", "waiting", html! { "It waits for the target's answer." })
        }
        Phase::Unknown { next_at: Some(next), .. } => Step::new(
            "Now",
            "waiting",
            html! { "The outcome is not established. The next read-back is at " (time(*next)) "." },
        ),
        Phase::Unknown { .. } => Step::new(
            "Now",
            "doubt",
            html! { "The read-backs are spent. A person must resolve it." },
        ),
        Phase::Settled { state, ending: SettledBy::ReadBack { .. }, .. } => {
            Step::new("Receipt", "done", html! { "It says " (state) "." })
        }
        Phase::Settled { state, ending: SettledBy::Operator(_), .. } => Step::new(
            "Resolved",
            "doubt",
            html! { "A person declared it " (state) ". There is no receipt." },
        ),
        Phase::Settled { .. } | Phase::Denied { .. } => {
            Step::new("Ended", "skipped", html! { "Nothing was written, and there is no receipt." })
        }
    }
}
