use axum::Form;
use axum::extract::Path;
use axum::response::Response;
use mandaitor_sdk::internal::ApprovalChoice;
use mandaitor_sdk::model::{ConsentChoice, ErrorCode, StateReason};
use maud::html;

use super::card::card;
use super::context::{SignedInVisit, Visit};
use super::form_data::Fields;
use super::forms::refusal_notice;
use super::widgets::{live, paged};
use crate::domain::execution::{ApprovalBody, Phase};
use crate::domain::{Refusal, Result, Tenant};
use crate::submissions::Notice;

pub(super) async fn page(visit: SignedInVisit) -> Response {
    visit.page("Consent inbox", |tenant| {
        let focus = visit.query.get("focus").map(|id| tenant.consent(id)).transpose()?;
        let is_first_page = visit.query.get("from").is_none();
        let (waiting, pager) = paged(&visit, "from", |from| {
            tenant.pending_consents_from(&visit.1, from).filter(|(_, it)| Some(*it) != focus)
        });
        let cards = Vec::from_iter(focus.filter(|_| is_first_page).into_iter().chain(waiting));
        Ok(live(
            "cards",
            html! {
                @for consent in &cards { (card(&visit, tenant, consent, None)) }
                @if cards.is_empty() && !is_first_page {
                    p .empty { "No older request waits for you." }
                } @else if cards.is_empty() {
                    p .empty {
                        "Nothing here waits for your decision. Ask for 10000124 in the "
                        a href=(visit.link("/lab")) { "lab" }
                        " to raise an approval."
                    }
                }
                (pager)
            },
        ))
    })
}

pub(super) async fn decide(
    visit: Visit,
    Path((_, consent_id)): Path<(String, String)>,
    Form(form): Form<Fields>,
) -> Response {
    visit.submit(&form, |tenant| decide_on(&visit, tenant, &consent_id, &form)).await
}

fn decide_on(
    visit: &Visit,
    tenant: &mut Tenant,
    consent_id: &str,
    form: &Fields,
) -> Result<Notice> {
    let (choice, plain_choice, said) = match form.text("decision") {
        "approve" => (ApprovalChoice::Approve, ConsentChoice::Approved, "You approved it."),
        "reject" => (ApprovalChoice::Reject, ConsentChoice::Rejected, "You rejected it."),
        _ => return Err(Refusal::bad_request("Choose Approve or Reject")),
    };
    let by = visit.allowed()?;
    let comment = form.owned("comment");
    let card = tenant.consent(consent_id)?.execution.as_ref();
    let Some(execution_id) = card.and_then(|it| it.execution_id.clone()) else {
        return tenant
            .resolve_consent(&by, consent_id, &plain_choice, comment)
            .map(|_| said.into());
    };
    let page = format!("/executions/{execution_id}");
    let body = ApprovalBody {
        decision: choice,
        approval_digest: form.owned("digest"),
        consent_id: Some(consent_id.to_owned()),
        comment,
    };
    let Err(refusal) = tenant.decide_approval(&by, &execution_id, body) else {
        return Ok(Notice::from(said).on_page(page));
    };
    Ok(match refusal.code() {
        Some(ErrorCode::DigestMismatch | ErrorCode::ApprovalSuperseded) => {
            refusal_notice(&refusal).on_page(format!("{page}?saw={consent_id}"))
        }
        Some(ErrorCode::NotAwaitingApproval) => {
            let row = tenant.execution(&execution_id)?;
            let said = match &row.phase {
                Phase::Denied { reason: StateReason::AuthorityWithdrawn, detail } => {
                    format!("It had been denied, because {detail}. So this changed nothing.")
                }
                _ => format!(
                    "It had been decided already, so this changed nothing. It is {}.",
                    row.state()
                ),
            };
            Notice::new("warn", said).on_page(page)
        }
        _ => refusal_notice(&refusal).on_page(page),
    })
}
