//! The latest decision on an execution: its facts, and each mandate's rules beside them.

use mandaitor_sdk::internal::grouped;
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
    // A check other than a mandate's rule can deny what the mandate would let through.
    let has_decided = |finding: &MandateRuling| {
        latest.verdict.mandate_id.as_ref() == Some(&finding.mandate_id)
            && denial.is_none_or(|(_, detail)| *detail == finding.reason)
    };
    html! {
        h2 { "The facts and the mandates" }
        @if let Some((reason, detail)) = denial {
            p .notice.bad { "It was denied with " code { (reason) } ", because " (text(detail)) "." }
        }
        @if let (Some(old), Some(new)) = (earlier.and_then(|it| it.reading), latest.reading) { (changes(old, new)) }
        p .muted { "As they were decided on at " (time(latest.at)) "." }
        @for finding in &latest.verdict.findings {
            @if let Some(mandate) = tenant.data.mandates.get(&finding.mandate_id) {
                article .card {
                    h3 {
                        code { (mandate.mandate_id) } " "
                        @match &finding.ruling {
                            None if !has_decided(finding) => (badge("SET ASIDE")),
                            Some(Ruling::Allow | Ruling::Ask(_)) if denial.is_some() => (badge("DID NOT DENY")),
                            Some(ruling) => (badge(ruling.outcome())),
                            None => (badge("DENY")),
                        }
                        @if has_decided(finding) { " " span .muted { "this mandate decided" } }
                    }
                    p { code { (finding.rule) } ": " (text(&finding.reason)) "." }
                    (comparison(latest, mandate, finding))
                }
            }
        }
        @if latest.verdict.findings.is_empty() { p .empty { "No mandate was looked at." } }
    }
}

fn changes(old: &RecordSnapshot, new: &RecordSnapshot) -> Markup {
    let facts = |it: &RecordSnapshot| {
        let released = if it.released { "yes" } else { "no" }.to_owned();
        [
            ("Amount", grouped(&it.amount)),
            ("Plant", it.plant.clone()),
            ("Released", released),
            ("Version", it.version.to_string()),
        ]
    };
    let changed = facts(old).into_iter().zip(facts(new)).filter(|(old, new)| old != new);
    let rows = changed.map(|((name, old), (_, new))| {
        html! { th scope="row" { (name) } td { del { (old) } } td { strong { (new) } } }
    });
    table(&["The record changed", "Before", "At the latest decision"], rows, "")
}

fn comparison(decision: &Decision<'_>, mandate: &Mandate, finding: &MandateRuling) -> Markup {
    let limits = mandate.limits();
    let amount = || optional(decision.reading.map(|read| grouped(&read.amount)));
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
            optional(limits.max_amount.as_ref().map(grouped)),
            amount(),
        ),
        (
            "escalation_rules.amount_above",
            "Asks a person above",
            optional(limits.approval_above.as_ref().map(grouped)),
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
        html! { th scope="row" .decisive[rule == finding.rule] { (name) } td { (limit) } td { (fact) } }
    });
    table(&["Rule", "The mandate", "The facts"], rows, "")
}
