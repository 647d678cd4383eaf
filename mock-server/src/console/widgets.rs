//! Small pieces of HTML that several pages use, and the paging of their tables.

use jiff::Timestamp;
use mandaitor_sdk::internal::format_value;
use mandaitor_sdk::model::Time;
use mandaitor_sdk::text::visible;
use maud::{Markup, html};
use serde_json::Value;

use super::context::PageContext;
use crate::domain::Tenant;

const PAGE_SIZE: usize = 25;

/// Renders untrusted text. Invisible characters are spelled out, and right-to-left text cannot
/// reorder what surrounds it.
pub(super) fn text(untrusted: &str) -> Markup {
    html! { bdi { (visible(untrusted)) } }
}

/// Renders untrusted text like [`text`], but keeps its line breaks.
pub(super) fn prose(untrusted: &str) -> Markup {
    html! { @for (index, line) in untrusted.lines().enumerate() { @if index > 0 { br; } (text(line)) } }
}

/// Renders a JSON value as untrusted text.
pub(super) fn value(json: &Value) -> Markup {
    text(&format_value(json))
}

/// Renders untrusted text, or the word "none".
pub(super) fn optional(untrusted: Option<impl ToString>) -> Markup {
    untrusted.map_or_else(|| html! { span .muted { "none" } }, |it| text(&it.to_string()))
}

pub(super) fn json_block(json: &Value) -> Markup {
    let pretty = format!("{json:#}");
    html! { pre { @for line in pretty.lines() { (visible(line)) "\n" } } }
}

pub(super) fn time(at: Timestamp) -> Markup {
    html! { time datetime=(at) { (at.strftime("%Y-%m-%d %H:%M:%S UTC")) } }
}

/// Renders a time from one of the API's objects. A time that does not parse is shown as it is.
pub(super) fn wire_time(at: Option<&Time>) -> Markup {
    at.and_then(Time::timestamp).map_or_else(|| optional(at), time)
}

/// Returns the CSS class that colours a status, or an empty string for a neutral status.
pub(super) fn tone_of(status: &str) -> &'static str {
    match status {
        "SUCCEEDED" | "ACTIVE" | "APPROVED" | "AUTO_APPROVED" | "ALLOW" | "AVAILABLE" => "good",
        "DENIED" | "FAILED" | "REVOKED" | "REJECTED" | "EXPIRED" | "DENY" | "UNAVAILABLE" => "bad",
        "UNKNOWN" | "SUSPENDED" | "AWAITING_APPROVAL" | "PENDING" | "PENDING_APPROVAL"
        | "REQUIRE_APPROVAL" => "warn",
        _ => "",
    }
}

pub(super) fn badge(status: impl ToString) -> Markup {
    let status = status.to_string();
    html! { span class={ "badge " (tone_of(&status)) } { (status) } }
}

/// Renders the tenant's time without seconds, so that the page does not change at every refresh.
pub(super) fn clock(now: Timestamp) -> Markup {
    html! { time { (now.strftime("%Y-%m-%d %H:%M UTC")) } }
}

/// Renders a person's email address if the tenant knows it, and otherwise their subject id.
pub(super) fn person_name(tenant: &Tenant, subject_id: &str) -> Markup {
    let email = tenant.people.get(subject_id).and_then(|person| person.email.as_deref());
    text(email.unwrap_or(subject_id))
}

/// Renders a table in which each item of `rows` is one row's cells. If there are no rows, renders
/// the sentence `if_empty` instead.
pub(super) fn table(
    headings: &[&str],
    rows: impl IntoIterator<Item = Markup>,
    if_empty: &str,
) -> Markup {
    let rows = Vec::from_iter(rows);
    html! {
        @if rows.is_empty() { p .empty { (if_empty) } } @else {
            .scroll { table {
                thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
                tbody { @for cells in rows { tr { (cells) } } }
            } }
        }
    }
}

/// Marks a part of the page that `console.js` keeps up to date. `id` must be unique on the page.
pub(super) fn live(id: &str, inner: Markup) -> Markup {
    html! { div #(id) data-live { (inner) } }
}

/// Renders a search field that reloads the page with the query parameter `name`.
pub(super) fn filter(context: &PageContext, label: &str, name: &str) -> Markup {
    html! { form .row .filter action=(context.link(context.path())) {
        label .wide { (label) input type="search" name=(name) value=(context.query.text(name)); }
        button .quiet { "Find" }
    } }
}

pub(super) fn hidden(name: &str, value: &str) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}

/// Returns one page of rows, newest first, and the links to other pages.
///
/// The query parameter `name` has the table position at which the page starts. `rows_back_from`
/// returns the rows from that position backwards, each with its position.
pub(super) fn paged<T, Rows: Iterator<Item = (u64, T)>>(
    context: &PageContext,
    name: &str,
    rows_back_from: impl FnOnce(u64) -> Rows,
) -> (Vec<T>, Markup) {
    let start = context.query.text(name).parse().unwrap_or(u64::MAX);
    page_of(context, name, rows_back_from(start))
}

/// Like [`paged`], for rows that have no table positions. The query parameter `name` has the number
/// of rows to skip.
pub(super) fn paged_by_count<T>(
    context: &PageContext,
    name: &str,
    rows: impl IntoIterator<Item = T>,
) -> (Vec<T>, Markup) {
    let skipped = context.query.text(name).parse().unwrap_or(0);
    page_of(context, name, (0..).zip(rows).skip(skipped))
}

/// Takes one page from `rows`, and renders the links that set the query parameter `name`.
fn page_of<T>(
    context: &PageContext,
    name: &str,
    mut rows: impl Iterator<Item = (u64, T)>,
) -> (Vec<T>, Markup) {
    let page = rows.by_ref().take(PAGE_SIZE).map(|(_, row)| row).collect();
    let next = rows.next().map(|(position, _)| position.to_string());
    let is_past_first_page = context.query.get(name).is_some();
    let links = html! { @if is_past_first_page || next.is_some() { p .pager {
        @if is_past_first_page { a href=(context.link_with(name, None)) { "← First page" } }
        @if let Some(next) = &next { a rel="next" href=(context.link_with(name, Some(next))) { "Next page →" } }
    } } };
    (page, links)
}
