//! The emails that the mock has written.

use axum::extract::Query;
use axum::response::Response;
use maud::html;

use super::extract::{Fields, Visit};
use super::widgets::{paged, text, time};

/// It stands for people's mailboxes, so it needs no sign-in.
pub(super) async fn page(visit: Visit, Query(query): Query<Fields>) -> Response {
    visit.page("Outbox", |tenant| {
        let from = query.page_start()?;
        let (page, pager) = paged(&visit, "/outbox?", tenant.data.mail.range(..=from).rev());
        Ok(html! { #live data-live {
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
        } })
    })
}
