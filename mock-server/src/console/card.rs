//! Renders the card on which a person approves or rejects a consent, in the inbox and on an
//! execution's page.

use mandaitor_sdk::model::{Consent, ConsentStatus, Notification};
use mandaitor_sdk::text::{Card, changes};
use maud::{Markup, html};

use super::context::SignedInContext;
use super::widgets::{badge, hidden, person_name, prose, table, text, wire_time};
use crate::domain::Tenant;

/// Renders the card for `consent`.
///
/// `previously_seen` is a card that the user tried to decide on. If `consent` has replaced it, the
/// differences between the two are shown.
pub(super) fn card(
    context: &SignedInContext,
    tenant: &Tenant,
    consent: &Consent,
    previously_seen: Option<&Consent>,
) -> Markup {
    let card = Card::of(consent);
    let approver = consent.approver_subject_id.as_deref().unwrap_or_default();
    let is_pending = consent.status == Some(ConsentStatus::Pending);
    let replaced = previously_seen.filter(|old| {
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
        @if is_pending { (decision_form(context, tenant, consent, &card)) }
        @if let Some(id) = card.execution_id.as_ref().filter(|id| !context.path_and_query.contains(*id)) {
            p { a href=(context.link(&format!("/executions/{id}"))) { "Why this needs approval, step by step" } }
        }
    } }
}

/// Renders the Approve and Reject buttons or, if the user may not decide, the reason why.
fn decision_form(
    context: &SignedInContext,
    tenant: &Tenant,
    consent: &Consent,
    card: &Card,
) -> Markup {
    let approver = consent.approver_subject_id.as_deref().unwrap_or_default();
    let needs_mfa = consent.execution.as_ref().is_some_and(|it| it.mfa_required == Some(true));
    let sign_in = context.sign_in_link(&context.path_and_query);
    if approver != context.caller.subject_id() {
        return html! { p { "Only " (person_name(tenant, approver)) " can decide this. " a href=(sign_in) { "Sign in as them" } } };
    }
    if needs_mfa && !context.caller.has_mfa() {
        return html! { p { "Its mandate requires a sign-in with MFA, and yours had none. " a href=(sign_in) { "Sign in again" } } };
    }
    // The form is identified by its execution, so that a typed comment is kept when a new card
    // replaces this one.
    let id = card.execution_id.as_ref().unwrap_or(&consent.consent_id);
    context.form(&format!("/inbox/{}", consent.consent_id), "decide", id, |inputs| {
        html! {
            (inputs.disable_enter_key())
            (hidden("digest", card.digest.as_deref().unwrap_or_default()))
            (inputs.prose("Comment (optional)", "comment", false))
            button name="decision" value="approve" data-decision { "Approve " (text(&card.stakes)) }
            button .danger name="decision" value="reject" { "Reject" }
        }
    })
}

/// Returns why an approver's email was not sent, or `None` if it was sent.
pub(super) fn why_not_sent(email: &Notification) -> Option<&'static str> {
    Some(match email.reason.as_deref()? {
        "NO_ADDRESS" => "None was sent, because the approver has no verified address.",
        "RATE_LIMITED" => "None was sent, because the approver has had 20 in the last hour.",
        _ => "None was sent, because a policy decided it.",
    })
}
