//! The frame around each page of a tenant's console: the navigation, who is signed in, the result
//! of the last form, and the tenant's clock.

use axum::http::StatusCode;
use axum::response::{AppendHeaders, Html, IntoResponse, Response};
use maud::{Markup, html};

use super::context::PageContext;
use super::cookies::NOTICE_COOKIE;
use super::document::{document, error_page, status_of};
use super::widgets::{clock, live, person_name};
use crate::domain::caller::Caller;
use crate::domain::{Result, Tenant, wire_name};

const SECTIONS: [(&str, &str); 7] = [
    ("/inbox", "Consent inbox"),
    ("/executions", "Executions"),
    ("/governance", "Governance"),
    ("/connectors", "Connectors"),
    ("/audit", "Audit trail"),
    ("/outbox", "Outbox"),
    ("/lab", "Lab"),
];

impl PageContext {
    /// Renders a page under the tenant's lock. If `body` fails, the page shows the refusal instead,
    /// with the refusal's status.
    pub fn page(&self, title: &str, body: impl FnOnce(&Tenant) -> Result<Markup>) -> Response {
        let page = self.tenant.run(|tenant| {
            let (status, body) = match body(tenant) {
                Ok(body) => (StatusCode::OK, body),
                Err(refusal) => (status_of(&refusal), html! { p { (refusal.explanation()) } }),
            };
            Ok((status, Html(frame(self, tenant, title, body).into_string())))
        });
        // A notice is shown once. The sign-in page keeps it, so that a form which was refused for
        // an expired sign-in is filled in again afterwards.
        let consumes_notice = self.submission.is_some() && self.path() != "/sign-in";
        let clear_notice = consumes_notice.then(|| self.set_cookie(NOTICE_COOKIE, ""));
        match page {
            Ok(page) => (AppendHeaders(clear_notice), page).into_response(),
            Err(refusal) => error_page(refusal),
        }
    }
}

fn frame(context: &PageContext, tenant: &Tenant, title: &str, body: Markup) -> Markup {
    let is_current = |path: &str| {
        context.path_and_query.starts_with(path)
            || (path == "/inbox" && context.path_and_query == "/")
    };
    let after_sign_in =
        if context.path_and_query.starts_with("/sign-in") { "/" } else { &context.path_and_query };
    let page = html! {
        header {
            a .brand href=(context.link("/")) { "Mandaitor mock" }
            nav aria-label="Sections" {
                @for (path, name) in SECTIONS {
                    a href=(context.link(path)) aria-current=[is_current(path).then_some("page")] { (name) }
                }
            }
            span .who {
                @if let Some(Caller::Person { subject_id, role, mfa }) = &context.person {
                    (person_name(tenant, subject_id)) " · " (wire_name(role)) @if *mfa { " · MFA" } " · "
                    a href=(context.sign_in_link(after_sign_in)) { "Switch" }
                } @else {
                    a href=(context.sign_in_link(after_sign_in)) { "Sign in" }
                }
            }
        }
        main #main {
            h1 { (title) }
            (context.notice())
            (body)
        }
        footer { (live("footer", html! { "Tenant " code { (tenant.id) } " · its clock: " (clock(tenant.now)) })) }
        p #stale role="status" hidden {}
    };
    document(title, page)
}
