//! The emails that the mock has written, and those that it has not.

use axum::response::Response;
use maud::html;

use super::card::why_not_sent;
use super::context::Visit;
use super::widgets::{live, paged, table, text, time};

/// It stands for people's mailboxes, so it needs no sign-in.
pub(super) async fn page(visit: Visit) -> Response {
    visit.page("Outbox", |tenant| {
        let (page, pager) = paged(&visit, "from", |from| tenant.data.mail.range(..=from).rev());
        let (unsent, unsent_pager) = paged(&visit, "unsent", |from| {
            tenant.data.consents.range(..=from).rev().filter_map(|(position, row)| {
                let why = why_not_sent(row.view.notification.as_ref()?)?;
                let id = &row.view.consent_id;
                let link = visit.link(&format!("/inbox?focus={id}"));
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
