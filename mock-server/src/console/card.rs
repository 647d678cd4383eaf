//! The card on which a person decides.

use mandaitor_sdk::model::{Consent, ConsentStatus, Notification};
use mandaitor_sdk::text::{Card, changes};
use maud::{Markup, html};

use super::context::SignedInVisit;
use super::widgets::{badge, hidden, person_name, prose, table, text, wire_time};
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
        is_pending
            && old.consent_id != consent.consent_id
            && Card::of(old).execution_id == card.execution_id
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
            @if let Some(why) = consent.notification.as_ref().and_then(why_not_sent) { dt { "Email" } dd { (why) } }
            @if let Some(comment) = &consent.comment { dt { "Comment" } dd { (prose(comment)) } }
        }
        @if let Some(words) = &card.unchecked_words {
            figure {
                figcaption { "The requester's own words. Nobody has checked them." }
                blockquote tabindex="0" { (prose(words)) }
            }
        }
        @if is_pending { (decision(visit, tenant, consent, &card)) }
        @if let Some(id) = card.execution_id.as_ref().filter(|id| !visit.here.contains(*id)) {
            p { a href=(visit.link(&format!("/executions/{id}"))) { "Why this needs approval, step by step" } }
        }
    } }
}

/// The form, or else who may use it.
fn decision(visit: &SignedInVisit, tenant: &Tenant, consent: &Consent, card: &Card) -> Markup {
    let approver = consent.approver_subject_id.as_deref().unwrap_or_default();
    let needs_mfa = consent.execution.as_ref().is_some_and(|it| it.mfa_required == Some(true));
    let sign_in = visit.sign_in_link(&visit.here);
    if approver != visit.1.subject_id() {
        return html! { p { "Only " (person_name(tenant, approver)) " can decide this. " a href=(sign_in) { "Sign in as them" } } };
    }
    if needs_mfa && !visit.1.has_mfa() {
        return html! { p { "Its mandate requires a sign-in with MFA, and yours had none. " a href=(sign_in) { "Sign in again" } } };
    }
    // A comment goes on to the card that replaces this one.
    let id = card.execution_id.as_ref().unwrap_or(&consent.consent_id);
    visit.form(&format!("/inbox/{}", consent.consent_id), "decide", id, |inputs| {
        html! {
            (inputs.without_enter())
            (hidden("digest", card.digest.as_deref().unwrap_or_default()))
            (inputs.prose("Comment (optional)", "comment", false))
            button name="decision" value="approve" data-decision { "Approve " (text(&card.stakes)) }
            button .danger name="decision" value="reject" { "Reject" }
        }
    })
}

/// `None` if it was sent.
pub(super) fn why_not_sent(email: &Notification) -> Option<&'static str> {
    Some(match email.reason.as_deref()? {
        "NO_ADDRESS" => "None was sent, because the approver has no verified address.",
        "RATE_LIMITED" => "None was sent, because the approver has had 20 in the last hour.",
        _ => "None was sent, because a policy decided it.",
    })
}
