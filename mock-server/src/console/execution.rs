//! One execution's page.

use axum::Form;
use axum::extract::{Path, Query};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use mandaitor_sdk::internal::jws::unverified_claims;
use mandaitor_sdk::model::Mandate;
use maud::{Markup, html};

use super::card::card;
use super::extract::{Fields, SignedInVisit, refused};
use super::timeline::timeline;
use super::widgets::{badge, field, form, json_block, optional, table, text, time};
use crate::domain::decision::{Finding, Ruling};
use crate::domain::execution::{Ending, ExecutionRow, Phase, ResolutionBody};
use crate::domain::{Refusal, Tenant};
use crate::sandbox::ReadBack;

type Id = Path<(String, String)>;

pub(super) async fn page(
    visit: SignedInVisit,
    Path((_, id)): Id,
    Query(query): Query<Fields>,
) -> Response {
    visit.page("Execution", |tenant| {
        let row = tenant.execution(&id)?;
        let consent = row
            .approval
            .as_ref()
            .map(|approval| tenant.consent(&approval.consent_id))
            .transpose()?;
        let seen = query.get("saw").and_then(|id| tenant.consent(id).ok());
        let approval = consent
            .map(|consent| html! { h2 { "Approval" } (card(&visit, tenant, consent, seen)) });
        let is_waiting = matches!(row.phase, Phase::AwaitingApproval { .. });
        let (first, later) = if is_waiting { (approval, None) } else { (None, approval) };
        let is_in_flight = matches!(row.phase, Phase::Authorized { .. } | Phase::Executing { .. });
        Ok(html! { #live data-live[is_in_flight] {
            p .lead {
                (badge(row.state())) " " code { (row.state_reason()) }
                " · requisition " (row.requisition) " · " code { (row.execution_id) }
            }
            .columns {
                section { h2 { "What happened" } (timeline(tenant, row)) }
                section {
                    (first.unwrap_or_default())
                    (resolution(&visit, row))
                    h2 { "The facts and the mandates" }
                    @for finding in &row.verdict.findings {
                        @if let Some(mandate) = tenant.data.mandates.get(&finding.mandate_id) {
                            (comparison(row, mandate, finding))
                        }
                    }
                    @if row.verdict.findings.is_empty() {
                        p .empty { "No mandate was looked at: " (text(&row.verdict.reason)) "." }
                    }
                    (read_backs(row))
                    (later.unwrap_or_default())
                    (receipt(&visit, row))
                }
            }
        } })
    })
}

pub(super) async fn download_receipt(visit: SignedInVisit, Path((_, id)): Id) -> Response {
    let receipt = |tenant: &mut Tenant| {
        tenant
            .execution(&id)?
            .receipt()
            .map(str::to_owned)
            .ok_or_else(|| Refusal::not_found("receipt"))
    };
    visit.tenant.run(receipt).map_or_else(refused, |receipt| {
        let headers = [
            (header::CONTENT_TYPE, "application/jwt".to_owned()),
            (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{id}.jwt\"")),
        ];
        (headers, receipt + "\n").into_response()
    })
}

pub(super) async fn resolve(
    visit: SignedInVisit,
    Path((_, id)): Id,
    Form(form): Form<Fields>,
) -> Response {
    let mut next = "/executions".to_owned();
    let result = visit.tenant.run(|tenant| {
        next = format!("/executions/{}", tenant.execution(&id)?.execution_id);
        let evidence = form.text("evidence").to_owned();
        let body = ResolutionBody {
            outcome: form.choice("outcome")?,
            evidence,
            transaction_ref: form.owned("transaction_ref"),
        };
        Ok(format!(
            "It is now {}.",
            tenant.resolve_execution(&visit.allowed()?, &id, body)?.execution.state
        ))
    });
    visit.done(&next, result)
}

/// Each of a mandate's rules beside the fact that it was held against.
fn comparison(row: &ExecutionRow, mandate: &Mandate, finding: &Finding) -> Markup {
    let limits = mandate.limits();
    let read = row.reading.as_ref();
    let amount = || optional(read.map(|read| &read.amount));
    let rules = [
        (
            "scope.resources",
            "Covers",
            html! { code { (text(&mandate.resources().join(", "))) } },
            html! { "plant " (optional(read.map(|read| &read.plant))) },
        ),
        ("transaction_limits.max_amount", "Denies above", optional(limits.max_amount), amount()),
        (
            "escalation_rules.amount_above",
            "Asks a person above",
            optional(limits.approval_above),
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
            time(row.decided_at),
        ),
    ];
    let said = match &finding.ruling {
        Some(Ruling::Allow) => "ALLOW",
        Some(Ruling::Ask(_)) => "REQUIRE_APPROVAL",
        Some(Ruling::Deny(_)) => "DENY",
        None => "SET ASIDE",
    };
    let rows = rules.into_iter().map(|(rule, name, limit, fact)| {
        html! {
            th scope="row" .decisive[rule == finding.rule] { (name) } td { (limit) } td { (fact) }
        }
    });
    html! { article .card {
        h3 {
            code { (mandate.mandate_id) } " " (badge(said))
            @if row.verdict.mandate_id.as_deref() == Some(mandate.mandate_id.as_str()) {
                " " span .muted { "this mandate decided" }
            }
        }
        p { code { (finding.rule) } ": " (text(&finding.reason)) "." }
        (table(&["Rule", "The mandate", "The facts"], rows, ""))
    } }
}

fn read_backs(row: &ExecutionRow) -> Markup {
    let Some(attempt) = row.phase.attempt().filter(|attempt| !attempt.read_backs.is_empty()) else {
        return html! {};
    };
    let rows = attempt.read_backs.iter().map(|(at, seen)| {
        html! { td { (time(*at)) } td { @match seen {
            ReadBack::Present { version } => { "Released by this execution, at version " (version) }
            ReadBack::Absent { version } => { "Not released, at version " (version) }
            ReadBack::ReleasedByAnother => "Released, but not by this execution",
            ReadBack::Unclear => "Neither state",
        } } }
    });
    html! { h2 { "Read-backs" } (table(&["When", "What it showed"], rows, "")) }
}

fn resolution(visit: &SignedInVisit, row: &ExecutionRow) -> Markup {
    html! { @match &row.phase {
        Phase::Unknown { .. } => { h2 { "Resolve it" } .card {
            p {
                "Look at the target system, then record what you found. "
                strong { "FAILED invites a second write" }
                ": be sure that the first is absent."
            }
            (form(visit, &format!("/executions/{}/resolution", row.execution_id), "resolve", html! {
                label {
                    "Outcome"
                    select name="outcome" required {
                        option value="" { "Choose…" } option { "SUCCEEDED" } option { "FAILED" }
                    }
                }
                label .wide { "What you checked and saw" input name="evidence" required maxlength="2000"; }
                (field("Target's reference (optional)", "transaction_ref", ""))
                button { "Resolve" }
            }))
        } }
        Phase::Settled { ending: Ending::Operator(resolution), .. } => { h2 { "Resolution" } dl .card {
            dt { "By" } dd { (optional(resolution.resolved_by.as_ref())) }
            dt { "Evidence" } dd { (optional(resolution.evidence.as_ref())) }
            dt { "Reference" } dd { (optional(resolution.transaction_ref.as_ref())) }
        } }
        _ => {}
    } }
}

fn receipt(visit: &SignedInVisit, row: &ExecutionRow) -> Markup {
    let Some(claims) = row.receipt().and_then(unverified_claims) else {
        return html! {};
    };
    html! {
        h2 { "Receipt" }
        p {
            a href=(visit.link(&format!("/executions/{}/receipt", row.execution_id))) download {
                "Download the receipt"
            }
            " and check it with " code { "mandaitor verify" } ". These are its claims, decoded:"
        }
        (json_block(&claims))
    }
}
