//! The card on which a person decides.

use mandaitor_sdk::model::{Consent, ConsentStatus};
use mandaitor_sdk::text::{Card, changes};
use maud::{Markup, html};

use super::extract::SignedInVisit;
use super::widgets::{badge, hidden, person_name, table, text, wire_time};
use crate::domain::Tenant;

/// `before` is the approval that this one replaced, if the person had that one in front of them.
pub(super) fn card(
    visit: &SignedInVisit,
    tenant: &Tenant,
    consent: &Consent,
    before: Option<&Consent>,
) -> Markup {
    let card = Card::of(consent);
    let approver = consent.approver_subject_id.as_deref().unwrap_or_default();
    let is_pending = consent.status == Some(ConsentStatus::Pending);
    let replaced = before.filter(|old| {
        old.consent_id != consent.consent_id && Card::of(old).execution_id == card.execution_id
    });
    html! { article .card #(consent.consent_id) {
        h3 { (text(&card.headline)) @if let Some(status) = &consent.status { " " (badge(status)) } }
        @if let Some(old) = replaced {
            .notice.warn {
                p { strong { "This changed after you saw it. Nothing was approved." } }
                (table(
                    &["What", "You saw", "Now"],
                    changes(&Card::of(old), &card).iter().map(|(name, old, new)| html! {
                        th scope="row" { (text(name)) } td { del { (text(old)) } } td { strong { (text(new)) } }
                    }),
                    "The facts are the same, but a mandate or the execution policy has changed.",
                ))
            }
        }
        dl {
            @for (name, value) in &card.rows { dt { (text(name)) } dd { (text(value)) } }
            dt { "Expires" } dd { (wire_time(consent.expires_at.as_ref())) }
            dt { "Approver" } dd { (person_name(tenant, approver)) }
            @if let Some(comment) = &consent.comment { dt { "Comment" } dd { (text(comment)) } }
        }
        @if let Some(words) = &card.unchecked_words {
            figure {
                figcaption { "The requester's own words. Nobody has checked them." }
                blockquote tabindex="0" { (text(words)) }
            }
        }
        @if is_pending && approver == visit.1.subject_id() {
            form .row method="post" action=(visit.link(&format!("/inbox/{}", consent.consent_id))) {
                // Enter in the comment field presses a form's first button, so that one does nothing.
                button hidden disabled {}
                (hidden("digest", card.digest.as_deref().unwrap_or_default()))
                label .wide { "Comment (optional)" input name="comment" maxlength="2000" autocomplete="off"; }
                button name="decision" value="approve" { "Approve " (text(&card.stakes)) }
                button .danger name="decision" value="reject" { "Reject" }
            }
        } @else if is_pending {
            p {
                "Only " (person_name(tenant, approver)) " can decide this. "
                a href=(visit.sign_in_link(&visit.here)) { "Sign in as them" }
            }
        }
        @if let Some(id) = card.execution_id.as_ref().filter(|id| !visit.here.contains(*id)) {
            p { a href=(visit.link(&format!("/executions/{id}"))) { "Why this needs approval, step by step" } }
        }
    } }
}
