//! The page for one execution: its history, its approval, the rules that decided it, and its
//! receipt. The page also has the form that resolves an `UNKNOWN` execution.

use axum::Form;
use axum::extract::Path;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use mandaitor_sdk::internal::jws::unverified_claims;
use mandaitor_sdk::model::ErrorCode;
use maud::{Markup, html};

use super::card::card;
use super::context::{PageContext, SignedInContext};
use super::document::error_page;
use super::form_data::FormData;
use super::rules::rules;
use super::timeline::{cause_of_failure, timeline};
use super::widgets::{badge, json_block, live, optional, prose};
use crate::domain::caller::Resolve;
use crate::domain::execution::{ExecutionRow, Phase, ResolutionBody, SettledBy};
use crate::domain::{Refusal, Tenant};
use crate::submissions::Notice;

/// The tenant's id and the execution's id.
type ExecutionPath = Path<(String, String)>;

pub(super) async fn page(context: SignedInContext, Path((_, id)): ExecutionPath) -> Response {
    context.page("Execution", |tenant| {
        let row = tenant.execution(&id)?;
        let consent = match &row.approval {
            Some(approval) => Some(tenant.consent(&approval.consent_id)?),
            None => None,
        };
        let previously_seen = context.query.get("saw").and_then(|id| tenant.consent(id).ok());
        let approval = html! { @if let Some(consent) = consent {
            h2 { "Approval" } (card(&context, tenant, consent, previously_seen))
        } };
        // A card that awaits a decision goes at the top.
        let is_waiting = matches!(row.phase, Phase::AwaitingApproval { .. });
        Ok(html! {
            (live("state", html! { p .lead {
                (badge(row.state())) " " code { (row.state_reason()) }
                " · requisition " (row.requisition) " · " code { (row.execution_id) }
            } (cause_of_failure(row)) }))
            .columns {
                section .history { h2 { "What happened" } (live("history", timeline(tenant, row))) }
                (live("details", html! {
                    @if is_waiting { (approval) }
                    (resolution(&context, row))
                    (rules(tenant, row))
                    @if !is_waiting { (approval) }
                    (receipt(&context, row))
                }))
            }
        })
    })
}

pub(super) async fn download_receipt(
    context: SignedInContext,
    Path((_, id)): ExecutionPath,
) -> Response {
    let receipt = |tenant: &mut Tenant| {
        tenant
            .execution(&id)?
            .receipt()
            .map(str::to_owned)
            .ok_or_else(|| Refusal::not_found("receipt"))
    };
    context.tenant.run(receipt).map_or_else(error_page, |receipt| {
        let headers = [
            (header::CONTENT_TYPE, "application/jwt".to_owned()),
            (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{id}.jwt\"")),
        ];
        (headers, receipt + "\n").into_response()
    })
}

/// Records a person's resolution of an `UNKNOWN` execution. If a read-back or another person
/// settled the execution first, the notice says so.
pub(super) async fn resolve(
    context: PageContext,
    Path((_, id)): ExecutionPath,
    Form(form): Form<FormData>,
) -> Response {
    let resolve = |tenant: &mut Tenant| {
        let body = ResolutionBody {
            outcome: form.choice("outcome")?,
            evidence: form.text("evidence").to_owned(),
            transaction_ref: form.owned("transaction_ref"),
        };
        let resolved = tenant.resolve_execution(&context.allowed()?, &id, body);
        let row = tenant.execution(&id)?;
        let state = row.state();
        let was_settled_first = |refusal: &Refusal| {
            matches!(refusal.code(), Some(ErrorCode::NotUnknown | ErrorCode::OutcomeContradicted))
        };
        let notice = match resolved {
            Ok(_) if row.receipt().is_none() => format!("It is now {state}.").into(),
            Err(refusal) if !was_settled_first(&refusal) => return Err(refusal),
            _ => {
                let settled_by =
                    if row.receipt().is_some() { "A read-back" } else { "Someone else" };
                Notice::new(
                    "warn",
                    format!(
                        "{settled_by} settled it first, as {state}, so your evidence was not recorded."
                    ),
                )
            }
        };
        Ok(notice.on_page(format!("/executions/{id}")))
    };
    context.submit(&form, resolve).await
}

/// Renders the form that resolves an `UNKNOWN` execution, or the resolution that was recorded.
fn resolution(context: &PageContext, row: &ExecutionRow) -> Markup {
    let path = format!("/executions/{}/resolution", row.execution_id);
    let form = || {
        context.form(&path, "resolve", &row.execution_id, |inputs| html! {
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
            (context.role_hint::<Resolve>("resolve it"))
            (context.only_for::<Resolve>(form))
        } }
        Phase::Settled { ending: SettledBy::Operator(resolution), .. } => { h2 { "Resolution" } dl .card {
            dt { "By" } dd { (optional(resolution.resolved_by.as_ref())) }
            dt { "Evidence" } dd { (prose(resolution.evidence.as_deref().unwrap_or_default())) }
            dt { "Reference" } dd { (optional(resolution.transaction_ref.as_ref())) }
        } }
        _ => {}
    } }
}

fn receipt(context: &SignedInContext, row: &ExecutionRow) -> Markup {
    let Some(claims) = row.receipt().and_then(unverified_claims) else {
        return html! {};
    };
    html! {
        h2 { "Receipt" }
        p {
            a href=(context.link(&format!("/executions/{}/receipt", row.execution_id))) {
                "Download the receipt"
            }
            " and check it with " code { "mandaitor verify" } ". These are its claims, decoded:"
        }
        (json_block(&claims))
    }
}
