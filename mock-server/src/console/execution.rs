//! One execution's page.

use axum::Form;
use axum::extract::Path;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use mandaitor_sdk::internal::jws::unverified_claims;
use mandaitor_sdk::model::ErrorCode;
use maud::{Markup, html};

use super::card::card;
use super::context::{SignedInVisit, Visit};
use super::document::refused;
use super::form_data::Fields;
use super::rules::rules;
use super::timeline::{cause_of_failure, timeline};
use super::widgets::{badge, json_block, live, optional, prose};
use crate::domain::caller::Resolve;
use crate::domain::execution::{ExecutionRow, Phase, ResolutionBody, SettledBy};
use crate::domain::{Refusal, Tenant};
use crate::submissions::Notice;

type Id = Path<(String, String)>;

pub(super) async fn page(visit: SignedInVisit, Path((_, id)): Id) -> Response {
    visit.page("Execution", |tenant| {
        let row = tenant.execution(&id)?;
        let consent = row.approval.as_ref().map(|it| tenant.consent(&it.consent_id)).transpose()?;
        let seen = visit.query.get("saw").and_then(|id| tenant.consent(id).ok());
        let approval =
            consent.map(|it| html! { h2 { "Approval" } (card(&visit, tenant, it, seen)) });
        let is_waiting = matches!(row.phase, Phase::AwaitingApproval { .. });
        let (first, later) = if is_waiting { (approval, None) } else { (None, approval) };
        Ok(html! {
            (live("state", html! { p .lead {
                (badge(row.state())) " " code { (row.state_reason()) }
                " · requisition " (row.requisition) " · " code { (row.execution_id) }
            } (cause_of_failure(row)) }))
            .columns {
                section .history { h2 { "What happened" } (live("history", timeline(tenant, row))) }
                (live("details", html! {
                    (first.unwrap_or_default())
                    (resolution(&visit, row))
                    (rules(tenant, row))
                    (later.unwrap_or_default())
                    (receipt(&visit, row))
                }))
            }
        })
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

pub(super) async fn resolve(visit: Visit, Path((_, id)): Id, Form(form): Form<Fields>) -> Response {
    let resolve = |tenant: &mut Tenant| {
        let body = ResolutionBody {
            outcome: form.choice("outcome")?,
            evidence: form.text("evidence").to_owned(),
            transaction_ref: form.owned("transaction_ref"),
        };
        let resolved = tenant.resolve_execution(&visit.allowed()?, &id, body);
        let row = tenant.execution(&id)?;
        let state = row.state();
        let is_too_late = |refusal: &Refusal| {
            matches!(refusal.code(), Some(ErrorCode::NotUnknown | ErrorCode::OutcomeContradicted))
        };
        let notice = match resolved {
            Ok(_) if row.receipt().is_none() => format!("It is now {state}.").into(),
            Err(refusal) if !is_too_late(&refusal) => return Err(refusal),
            _ => {
                let who = if row.receipt().is_some() { "A read-back" } else { "Someone else" };
                Notice::new(
                    "warn",
                    format!(
                        "{who} settled it first, as {state}, so your evidence was not recorded."
                    ),
                )
            }
        };
        Ok(notice.on_page(format!("/executions/{id}")))
    };
    visit.submit(&form, resolve).await
}

fn resolution(visit: &Visit, row: &ExecutionRow) -> Markup {
    let path = format!("/executions/{}/resolution", row.execution_id);
    let form = || {
        visit.form(&path, "resolve", &row.execution_id, |inputs| html! {
        (inputs.select("Outcome", "outcome", ["SUCCEEDED", "FAILED"], ""))
        (inputs.prose("What you checked and saw", "evidence", true))
        (inputs.field("Target's reference (optional)", "transaction_ref", ""))
        (inputs.confirmation("Resolve", "This cannot be undone, and no receipt will cover it.", "Record this outcome"))
    })
    };
    html! { @match &row.phase {
        Phase::Unknown { .. } => { h2 { "Resolve it" } .card {
            p {
                "Look at the target system, then record what you found. "
                strong { "FAILED invites a second write" }
                ": be sure that the first is absent."
            }
            (visit.who_may::<Resolve>("resolve it"))
            (visit.only_for::<Resolve>(form))
        } }
        Phase::Settled { ending: SettledBy::Operator(resolution), .. } => { h2 { "Resolution" } dl .card {
            dt { "By" } dd { (optional(resolution.resolved_by.as_ref())) }
            dt { "Evidence" } dd { (prose(resolution.evidence.as_deref().unwrap_or_default())) }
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
            a href=(visit.link(&format!("/executions/{}/receipt", row.execution_id))) {
                "Download the receipt"
            }
            " and check it with " code { "mandaitor verify" } ". These are its claims, decoded:"
        }
        (json_block(&claims))
    }
}
