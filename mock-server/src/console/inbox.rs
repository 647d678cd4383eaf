//! The Consent inbox page, which lists the consents that await the user's decision. This file also
//! handles the form on each card.

use axum::Form;
use axum::extract::Path;
use axum::response::Response;
use mandaitor_sdk::internal::ApprovalChoice;
use mandaitor_sdk::model::{ConsentChoice, ErrorCode, StateReason};
use maud::html;

use super::card::card;
use super::context::{PageContext, SignedInContext};
use super::form_data::FormData;
use super::forms::refusal_notice;
use super::widgets::{live, paged};
use crate::domain::execution::{ApprovalBody, Phase};
use crate::domain::{Refusal, Result, Tenant};
use crate::submissions::Notice;

pub(super) async fn page(context: SignedInContext) -> Response {
    context.page("Consent inbox", |tenant| {
        // A link, such as the one in an email, can name a consent to show first.
        let focus = context.query.get("focus").map(|id| tenant.consent(id)).transpose()?;
        let is_first_page = context.query.get("from").is_none();
        let (mut cards, pager) = paged(&context, "from", |from| {
            tenant
                .pending_consents_from(&context.caller, from)
                .filter(|(_, consent)| Some(*consent) != focus)
        });
        if is_first_page && let Some(focus) = focus {
            cards.insert(0, focus);
        }
        Ok(live(
            "cards",
            html! {
                @for consent in &cards { (card(&context, tenant, consent, None)) }
                @if cards.is_empty() && !is_first_page {
                    p .empty { "No older request waits for you." }
                } @else if cards.is_empty() {
                    p .empty {
                        "Nothing here waits for your decision. Ask for 10000124 in the "
                        a href=(context.link("/lab")) { "lab" }
                        " to raise an approval."
                    }
                }
                (pager)
            },
        ))
    })
}

pub(super) async fn decide(
    context: PageContext,
    Path((_, consent_id)): Path<(String, String)>,
    Form(form): Form<FormData>,
) -> Response {
    context.submit(&form, |tenant| decide_on(&context, tenant, &consent_id, &form)).await
}

/// Approves or rejects a consent. An execution's approval is decided through its execution, with
/// the digest of the card that the user saw.
fn decide_on(
    context: &PageContext,
    tenant: &mut Tenant,
    consent_id: &str,
    form: &FormData,
) -> Result<Notice> {
    let (approval_choice, consent_choice, message) = match form.text("decision") {
        "approve" => (ApprovalChoice::Approve, ConsentChoice::Approved, "You approved it."),
        "reject" => (ApprovalChoice::Reject, ConsentChoice::Rejected, "You rejected it."),
        _ => return Err(Refusal::bad_request("Choose Approve or Reject")),
    };
    let by = context.allowed()?;
    let comment = form.owned("comment");
    let card = tenant.consent(consent_id)?.execution.as_ref();
    let Some(execution_id) = card.and_then(|card| card.execution_id.clone()) else {
        tenant.resolve_consent(&by, consent_id, &consent_choice, comment)?;
        return Ok(message.into());
    };
    let page = format!("/executions/{execution_id}");
    let body = ApprovalBody {
        decision: approval_choice,
        approval_digest: form.owned("digest"),
        consent_id: Some(consent_id.to_owned()),
        comment,
    };
    let Err(refusal) = tenant.decide_approval(&by, &execution_id, body) else {
        return Ok(Notice::from(message).on_page(page));
    };
    Ok(match refusal.code() {
        Some(ErrorCode::DigestMismatch | ErrorCode::ApprovalSuperseded) => {
            refusal_notice(&refusal).on_page(format!("{page}?saw={consent_id}"))
        }
        Some(ErrorCode::NotAwaitingApproval) => {
            let row = tenant.execution(&execution_id)?;
            let message = match &row.phase {
                Phase::Denied { reason: StateReason::AuthorityWithdrawn, detail } => {
                    format!("It had been denied, because {detail}. So this changed nothing.")
                }
                _ => format!(
                    "It had been decided already, so this changed nothing. It is {}.",
                    row.state()
                ),
            };
            Notice::new("warn", message).on_page(page)
        }
        _ => refusal_notice(&refusal).on_page(page),
    })
}
