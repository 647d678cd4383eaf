//! Renders the latest decision on an execution, with each mandate's rules beside the facts that
//! they were applied to.

use mandaitor_sdk::internal::format_money;
use mandaitor_sdk::model::Mandate;
use maud::{Markup, html};

use super::widgets::{badge, optional, table, text, time};
use crate::domain::Tenant;
use crate::domain::decision::{MandateRuling, Ruling};
use crate::domain::execution::{Decision, ExecutionRow, Phase};
use crate::sandbox::RecordSnapshot;

pub(super) fn rules(tenant: &Tenant, row: &ExecutionRow) -> Markup {
    let decisions = row.decisions();
    let Some(latest) = decisions.last() else { return html! {} };
    let earlier = decisions.iter().rev().find(|earlier| earlier.reading != latest.reading);
    let denial = match &row.phase {
        Phase::Denied { reason, detail } => Some((reason, detail)),
        _ => None,
    };
    // An execution can be denied although its mandate allows it, for example when the approver
    // rejects it. So after a denial, the verdict's mandate is marked as deciding only if the denial
    // has that mandate's reason.
    let is_deciding_mandate = |result: &MandateRuling| {
        latest.verdict.mandate_id.as_ref() == Some(&result.mandate_id)
            && denial.is_none_or(|(_, detail)| *detail == result.reason)
    };
    html! {
        h2 { "The facts and the mandates" }
        @if let Some((reason, detail)) = denial {
            p .notice.bad { "It was denied with " code { (reason) } ", because " (text(detail)) "." }
        }
        @if let (Some(old), Some(new)) = (earlier.and_then(|decision| decision.reading), latest.reading) { (record_changes(old, new)) }
        p .muted { "As they were decided on at " (time(latest.at)) "." }
        @for result in &latest.verdict.findings {
            @if let Some(mandate) = tenant.data.mandates.get(&result.mandate_id) {
                article .card {
                    h3 {
                        code { (mandate.mandate_id) } " "
                        @match &result.ruling {
                            None if !is_deciding_mandate(result) => (badge("SET ASIDE")),
                            Some(Ruling::Allow | Ruling::Ask(_)) if denial.is_some() => (badge("DID NOT DENY")),
                            Some(ruling) => (badge(ruling.outcome())),
                            None => (badge("DENY")),
                        }
                        @if is_deciding_mandate(result) { " " span .muted { "this mandate decided" } }
                    }
                    p { code { (result.rule) } ": " (text(&result.reason)) "." }
                    (rules_table(latest, mandate, result))
                }
            }
        }
        @if latest.verdict.findings.is_empty() { p .empty { "No mandate was looked at." } }
    }
}

/// Renders a table of the facts that differ between two readings of the record.
fn record_changes(old: &RecordSnapshot, new: &RecordSnapshot) -> Markup {
    let facts = |record: &RecordSnapshot| {
        let released = if record.released { "yes" } else { "no" }.to_owned();
        [
            ("Amount", format_money(&record.amount)),
            ("Plant", record.plant.clone()),
            ("Released", released),
            ("Version", record.version.to_string()),
        ]
    };
    let changed = facts(old).into_iter().zip(facts(new)).filter(|(old, new)| old != new);
    let rows = changed.map(|((name, old), (_, new))| {
        html! { th scope="row" { (name) } td { del { (old) } } td { strong { (new) } } }
    });
    table(&["The record changed", "Before", "At the latest decision"], rows, "")
}

/// Renders a mandate's limits beside the facts, and highlights the rule that decided.
fn rules_table(decision: &Decision<'_>, mandate: &Mandate, result: &MandateRuling) -> Markup {
    let limits = mandate.limits();
    let amount = || optional(decision.reading.map(|read| format_money(&read.amount)));
    let rules = [
        (
            "scope.resources",
            "Covers",
            html! { code { (text(&mandate.resources().join(", "))) } },
            html! { "plant " (optional(decision.reading.map(|read| &read.plant))) },
        ),
        (
            "transaction_limits.max_amount",
            "Denies above",
            optional(limits.max_amount.as_ref().map(format_money)),
            amount(),
        ),
        (
            "escalation_rules.amount_above",
            "Asks a person above",
            optional(limits.approval_above.as_ref().map(format_money)),
            amount(),
        ),
        (
            "require_mfa",
            "Requires MFA",
            html! { @if limits.require_mfa { "yes" } @else { "no" } },
            html! {},
        ),
        (
            "time",
            "Valid until",
            limits.expires_at.map_or_else(|| optional(None::<&str>), time),
            time(decision.at),
        ),
    ];
    let rows = rules.into_iter().map(|(rule, name, limit, fact)| {
        html! { th scope="row" .decisive[rule == result.rule] { (name) } td { (limit) } td { (fact) } }
    });
    table(&["Rule", "The mandate", "The facts"], rows, "")
}
