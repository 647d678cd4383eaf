//! The seven steps of one execution, and how far it came.

use jiff::Timestamp;
use mandaitor_sdk::model::StateReason;
use maud::{Markup, html};

use super::widgets::{person_name, text, time};
use crate::domain::Tenant;
use crate::domain::decision::Ruling;
use crate::domain::execution::{Ending, ExecutionRow, Phase};
use crate::sandbox::WriteAnswer;

/// A step's look, when it happened, and what is said of it.
type Step = (&'static str, Option<Timestamp>, Markup);

pub(super) fn timeline(tenant: &Tenant, row: &ExecutionRow) -> Markup {
    let asked_at = Some(row.created_at);
    let at = Some(row.decided_at);
    let agent = tenant.agent_of(row).name.unwrap_or_default();
    let read = match &row.reading {
        Some(read) => (
            "done",
            at,
            html! { "Plant " (read.plant) ", " (read.amount) ", version " (read.version) "." },
        ),
        None => ("stopped", at, html! { "The target has no such record." }),
    };
    let decided = if matches!(row.verdict.ruling, Ruling::Deny(_)) { "stopped" } else { "done" };
    let steps = [
        (
            "Requested",
            ("done", asked_at, html! { (text(&agent)) " asked to release " (row.requisition) "." }),
        ),
        ("Record read", read),
        (
            "Decided",
            (decided, at, html! { (row.decision_outcome()) ": " (text(&row.verdict.reason)) "." }),
        ),
        ("Approval", approval(tenant, row)),
        (
            "Answered",
            ("done", at, html! { "The agent got the decision before anything was written." }),
        ),
        ("Write", write(row)),
        ("Receipt", outcome(row)),
    ];
    html! { ol .timeline { @for (name, (look, at, said)) in steps {
        li .(look) { strong { (name) } @if let Some(at) = at { " " span .muted { (time(at)) } } br; (said) }
    } } }
}

fn approval(tenant: &Tenant, row: &ExecutionRow) -> Step {
    let Some(approval) = &row.approval else {
        return ("skipped", None, html! { "None was raised." });
    };
    let who = person_name(tenant, &approval.approver);
    match &row.phase {
        _ if approval.approved => ("done", approval.decided_at, html! { (who) " approved." }),
        Phase::Denied { reason: StateReason::ApprovalRejected, .. } => {
            ("stopped", approval.decided_at, html! { (who) " rejected it." })
        }
        Phase::Denied { detail, .. } => {
            ("stopped", Some(row.updated_at), html! { "It ended undecided: " (text(detail)) "." })
        }
        _ => (
            "waiting",
            None,
            html! { "Waits for " (who) " until " (time(approval.expires_at)) "." },
        ),
    }
}

fn write(row: &ExecutionRow) -> Step {
    let was_authorized =
        row.approval.as_ref().map_or(row.verdict.ruling == Ruling::Allow, |it| it.approved);
    match (&row.phase, row.phase.attempt()) {
        (Phase::Executing { attempt, .. }, _) => {
            ("waiting", Some(attempt.dispatched_at), html! { "The write is in flight." })
        }
        (_, Some(attempt)) => {
            let (look, said) = match attempt.answer {
                WriteAnswer::Applied => ("done", "The target acknowledged the write."),
                WriteAnswer::Refused => ("stopped", "The target refused the write."),
                WriteAnswer::Unavailable => ("doubt", "The target answered 503."),
                WriteAnswer::TimedOut => ("doubt", "The target's answer timed out."),
                WriteAnswer::Lost => ("doubt", "The mock restarted before the target answered."),
                WriteAnswer::NotSent => {
                    ("stopped", "The target could not be reached, so the write was never sent.")
                }
            };
            (
                look,
                Some(attempt.dispatched_at),
                html! {
                    "Decided again, on " (attempt.reading.amount) " at version "
                    (attempt.reading.version) ". " (said)
                },
            )
        }
        (Phase::Authorized { .. }, _) => {
            ("waiting", None, html! { "Allowed, and not yet dispatched." })
        }
        (Phase::Denied { detail, .. }, _) if was_authorized => {
            ("stopped", Some(row.updated_at), html! { "Not written: " (text(detail)) "." })
        }
        _ => ("skipped", None, html! { "Nothing has been written." }),
    }
}

fn outcome(row: &ExecutionRow) -> Step {
    let at = Some(row.updated_at);
    match &row.phase {
        Phase::Settled { state, ending: Ending::ReadBack { .. }, .. } => {
            ("done", at, html! { "A read-back showed it " (state) ", and the receipt says so." })
        }
        Phase::Settled { state, ending: Ending::Operator(_), .. } => {
            ("doubt", at, html! { "A person declared it " (state) ". There is no receipt." })
        }
        Phase::Unknown { next_at: Some(next), .. } => (
            "waiting",
            None,
            html! { "Not established. The next read-back is at " (time(*next)) "." },
        ),
        Phase::Unknown { .. } => {
            ("doubt", None, html! { "The read-backs are spent. A person must resolve it." })
        }
        _ => ("skipped", None, html! { "There is no receipt." }),
    }
}
