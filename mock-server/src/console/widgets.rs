//! Small pieces that several pages use.

use jiff::Timestamp;
use mandaitor_sdk::internal::plain;
use mandaitor_sdk::model::Time;
use mandaitor_sdk::text::visible;
use maud::{Markup, html};
use serde_json::Value;

use super::context::Visit;
use crate::domain::Tenant;

const PAGE_SIZE: usize = 25;

/// Someone else's text. Invisible characters are spelled out, and its direction stays its own.
pub(super) fn text(foreign: &str) -> Markup {
    html! { bdi { (visible(foreign)) } }
}

/// What a person wrote, with its line breaks.
pub(super) fn prose(foreign: &str) -> Markup {
    html! { @for (index, line) in foreign.lines().enumerate() { @if index > 0 { br; } (text(line)) } }
}

pub(super) fn value(json: &Value) -> Markup {
    text(&plain(json))
}

pub(super) fn optional(foreign: Option<impl ToString>) -> Markup {
    foreign.map_or_else(|| html! { span .muted { "none" } }, |it| text(&it.to_string()))
}

pub(super) fn json_block(json: &Value) -> Markup {
    let pretty = format!("{json:#}");
    html! { pre { @for line in pretty.lines() { (visible(line)) "\n" } } }
}

pub(super) fn time(at: Timestamp) -> Markup {
    html! { time datetime=(at) { (at.strftime("%Y-%m-%d %H:%M:%S UTC")) } }
}

pub(super) fn wire_time(at: Option<&Time>) -> Markup {
    at.and_then(Time::timestamp).map_or_else(|| optional(at), time)
}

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

/// To the minute, so that it does not change under a reader.
pub(super) fn clock(now: Timestamp) -> Markup {
    html! { time { (now.strftime("%Y-%m-%d %H:%M UTC")) } }
}

pub(super) fn person_name(tenant: &Tenant, subject_id: &str) -> Markup {
    let email = tenant.people.get(subject_id).and_then(|person| person.email.as_deref());
    text(email.unwrap_or(subject_id))
}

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

/// A part of a page that the script keeps current. `id` is its own on that page.
pub(super) fn live(id: &str, inner: Markup) -> Markup {
    html! { div #(id) data-live { (inner) } }
}

/// A field that narrows this page's list.
pub(super) fn filter(visit: &Visit, label: &str, name: &str) -> Markup {
    html! { form .row .filter action=(visit.link(visit.path())) {
        label .wide { (label) input type="search" name=(name) value=(visit.query.text(name)); }
        button .quiet { "Find" }
    } }
}

pub(super) fn hidden(name: &str, value: &str) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}

/// A page of a table whose rows `back_from` gives, newest first, and the links to the others.
pub(super) fn paged<T, Rows: Iterator<Item = (u64, T)>>(
    visit: &Visit,
    name: &str,
    back_from: impl FnOnce(u64) -> Rows,
) -> (Vec<T>, Markup) {
    page_of(visit, name, back_from(visit.query.text(name).parse().unwrap_or(u64::MAX)))
}

/// As [`paged`], for rows that have no positions of their own.
pub(super) fn paged_by_count<T>(
    visit: &Visit,
    name: &str,
    rows: impl IntoIterator<Item = T>,
) -> (Vec<T>, Markup) {
    page_of(visit, name, (0..).zip(rows).skip(visit.query.text(name).parse().unwrap_or(0)))
}

/// `name` is the parameter of the query that says where the page starts.
fn page_of<T>(
    visit: &Visit,
    name: &str,
    mut rows: impl Iterator<Item = (u64, T)>,
) -> (Vec<T>, Markup) {
    let page = rows.by_ref().take(PAGE_SIZE).map(|(_, row)| row).collect();
    let next = rows.next().map(|(position, _)| position.to_string());
    let is_later = visit.query.get(name).is_some();
    let links = html! { @if is_later || next.is_some() { p .pager {
        @if is_later { a href=(visit.link_with(name, None)) { "← First page" } }
        @if let Some(next) = &next { a rel="next" href=(visit.link_with(name, Some(next))) { "Next page →" } }
    } } };
    (page, links)
}
