use axum::Form;
use axum::extract::{Path, Query};
use axum::response::Response;
use mandaitor_sdk::internal::ApprovalChoice;
use mandaitor_sdk::model::{ConsentChoice, ErrorCode};
use maud::html;

use super::card::card;
use super::extract::{Fields, SignedInVisit};
use crate::domain::Refusal;
use crate::domain::execution::ApprovalBody;

const MOST_CARDS: usize = 50;

pub(super) async fn page(visit: SignedInVisit, Query(query): Query<Fields>) -> Response {
    visit.page("Consent inbox", |tenant| {
        let focus = query.get("focus").map(|id| tenant.consent(id)).transpose()?;
        let mut waiting = tenant.pending_consents(&visit.1).filter(|it| Some(*it) != focus);
        let cards: Vec<_> = focus.into_iter().chain(waiting.by_ref().take(MOST_CARDS)).collect();
        Ok(html! {
            // Only an empty inbox updates by itself: a card must not move under the pointer.
            #live data-live[cards.is_empty()] {
                @for consent in &cards { (card(&visit, tenant, consent, None)) }
                @if cards.is_empty() {
                    p .empty {
                        "Nothing waits for your decision. Ask for 10000124 in the "
                        a href=(visit.link("/lab")) { "lab" }
                        " to raise an approval."
                    }
                }
            }
            @if waiting.next().is_some() { p { "These are the newest " (MOST_CARDS) ". More are waiting." } }
        })
    })
}

pub(super) async fn decide(
    visit: SignedInVisit,
    Path((_, consent_id)): Path<(String, String)>,
    Form(form): Form<Fields>,
) -> Response {
    let mut next = "/inbox".to_owned();
    let result = visit.tenant.run(|tenant| {
        let (choice, plain_choice, said) = match form.text("decision") {
            "approve" => (ApprovalChoice::Approve, ConsentChoice::Approved, "You approved it."),
            "reject" => (ApprovalChoice::Reject, ConsentChoice::Rejected, "You rejected it."),
            _ => return Err(Refusal::bad_request("Choose Approve or Reject")),
        };
        let by = visit.allowed()?;
        let comment = form.owned("comment");
        let Some(execution_id) =
            tenant.consent(&consent_id)?.execution.as_ref().and_then(|it| it.execution_id.clone())
        else {
            return tenant.resolve_consent(&by, &consent_id, &plain_choice, comment).map(|_| said);
        };
        next = format!("/executions/{execution_id}");
        let body = ApprovalBody {
            decision: choice,
            approval_digest: form.owned("digest"),
            consent_id: Some(consent_id.clone()),
            comment,
        };
        tenant.decide_approval(&by, &execution_id, body).map(|_| said).inspect_err(|refusal| {
            if matches!(
                refusal.code(),
                Some(ErrorCode::DigestMismatch | ErrorCode::ApprovalSuperseded)
            ) {
                next = format!("{next}?saw={consent_id}");
            }
        })
    });
    visit.done(&next, result)
}
