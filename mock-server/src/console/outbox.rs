//! The Outbox page, which lists the emails to approvers and the consents for which none was sent.

use axum::response::Response;
use maud::html;

use super::card::why_not_sent;
use super::context::PageContext;
use super::widgets::{live, paged, table, text, time};

/// The page stands in for people's mailboxes, so it needs no sign-in.
pub(super) async fn page(context: PageContext) -> Response {
    context.page("Outbox", |tenant| {
        let (page, pager) = paged(&context, "from", |from| tenant.data.mail.range(..=from).rev());
        let (unsent, unsent_pager) = paged(&context, "unsent", |from| {
            tenant.data.consents.range(..=from).rev().filter_map(|(position, row)| {
                let why = why_not_sent(row.view.notification.as_ref()?)?;
                let id = &row.view.consent_id;
                let link = context.link(&format!("/inbox?focus={id}"));
                Some((position, html! { td { a href=(link) { code { (id) } } } td { (why) } }))
            })
        });
        Ok(live("mail", html! {
            @if page.is_empty() {
                p .empty { "No email yet. One is written when a request starts to wait for a person." }
            }
            @for mail in page { article .card {
                h3 { (mail.subject) }
                p .muted { "To " (text(&mail.to)) " · " (time(mail.at)) }
                p .letter { @for line in mail.text.lines() {
                    @if line == mail.link { a href=(line) { (line) } } @else { (line) } "\n"
                } }
            } }
            (pager)
            @if !unsent.is_empty() {
                h2 { "Requests with no email" }
                (table(&["Request", "Why"], unsent, "")) (unsent_pager)
            }
        }))
    })
}
