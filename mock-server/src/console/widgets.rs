//! Small pieces that several pages use.

use jiff::Timestamp;
use mandaitor_sdk::internal::plain;
use mandaitor_sdk::model::Time;
use mandaitor_sdk::text::visible;
use maud::{Markup, html};
use serde_json::Value;

use super::extract::Visit;
use crate::domain::Tenant;

pub(super) const PAGE_SIZE: usize = 25;

/// Someone else's text. Invisible characters are spelled out, and its direction stays its own.
pub(super) fn text(foreign: &str) -> Markup {
    html! { bdi { (visible(foreign)) } }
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

pub(super) fn badge(status: impl ToString) -> Markup {
    let status = status.to_string();
    let tone = match status.as_str() {
        "SUCCEEDED" | "ACTIVE" | "APPROVED" | "AUTO_APPROVED" | "ALLOW" | "AVAILABLE" => "good",
        "DENIED" | "FAILED" | "REVOKED" | "REJECTED" | "EXPIRED" | "DENY" | "UNAVAILABLE" => "bad",
        "UNKNOWN" | "SUSPENDED" | "AWAITING_APPROVAL" | "PENDING" | "PENDING_APPROVAL"
        | "REQUIRE_APPROVAL" => "warn",
        _ => "",
    };
    html! { span class={ "badge " (tone) } { (status) } }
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

/// A form that posts `action` and `inner`'s fields to a page.
pub(super) fn form(visit: &Visit, path: &str, action: &str, inner: Markup) -> Markup {
    html! { form .row method="post" action=(visit.link(path)) { (hidden("action", action)) (inner) } }
}

/// A form that is one button, about the object `id`.
pub(super) fn button(visit: &Visit, path: &str, action: &str, id: &str, label: &str) -> Markup {
    form(
        visit,
        path,
        action,
        html! { (hidden("id", id)) button .quiet aria-label={ (label) " " (id) } { (label) } },
    )
}

/// Folds away a form that cannot be undone, so that it takes a second, deliberate step.
pub(super) fn irreversible(label: &str, warning: &str, form: Markup) -> Markup {
    html! { details .confirm { summary { (label) "…" } p { (warning) } (form) } }
}

pub(super) fn hidden(name: &str, value: &str) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}

pub(super) fn field(label: &str, name: &str, value: &str) -> Markup {
    html! { label { (label) input name=(name) value=(value) autocomplete="off"; } }
}

pub(super) fn select(
    label: &str,
    name: &str,
    options: impl IntoIterator<Item = impl ToString>,
    chosen: &str,
) -> Markup {
    html! { label { (label) select name=(name) {
        @for option in options.into_iter().map(|it| it.to_string()) {
            option selected[option == chosen] { (option) }
        }
    } } }
}

/// The newest rows from `rows` on, and the link to the older ones. `path` ends in `?` or `&`.
pub(super) fn paged<T>(
    visit: &Visit,
    path: &str,
    mut rows: impl Iterator<Item = (u64, T)>,
) -> (Vec<T>, Markup) {
    let page = rows.by_ref().take(PAGE_SIZE).map(|(_, row)| row).collect();
    let links = html! { p .pager {
        @if visit.here.contains("from=") {
            a href=(visit.link(path.trim_end_matches(['?', '&']))) { "← Newest" }
        }
        @if let Some((position, _)) = rows.next() {
            a rel="next" href=(visit.link(&format!("{path}from={position}"))) { "Older →" }
        }
    } };
    (page, links)
}
