use axum::http::StatusCode;
use axum::response::{AppendHeaders, Html, IntoResponse, Response};
use maud::{Markup, html};

use super::context::Visit;
use super::cookies::NOTICE_COOKIE;
use super::document::{document, refused, status_of};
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

impl Visit {
    pub fn page(&self, title: &str, body: impl FnOnce(&Tenant) -> Result<Markup>) -> Response {
        let page = self.tenant.run(|tenant| {
            let (status, body) = match body(tenant) {
                Ok(body) => (StatusCode::OK, body),
                Err(refusal) => (status_of(&refusal), html! { p { (refusal.explanation()) } }),
            };
            Ok((status, Html(console(self, tenant, title, body).into_string())))
        });
        // The refused form comes after the sign-in.
        let is_told = self.submission.is_some() && self.path() != "/sign-in";
        let seen = is_told.then(|| self.set_cookie(NOTICE_COOKIE, ""));
        page.map_or_else(refused, |page| (AppendHeaders(seen), page).into_response())
    }
}

fn console(visit: &Visit, tenant: &Tenant, title: &str, body: Markup) -> Markup {
    let is_current =
        |path: &str| visit.here.starts_with(path) || path == "/inbox" && visit.here == "/";
    let back_here = if visit.here.starts_with("/sign-in") { "/" } else { &visit.here };
    let page = html! {
        header {
            a .brand href=(visit.link("/")) { "Mandaitor mock" }
            nav aria-label="Sections" {
                @for (path, name) in SECTIONS {
                    a href=(visit.link(path)) aria-current=[is_current(path).then_some("page")] { (name) }
                }
            }
            span .who {
                @if let Some(Caller::Person { subject_id, role, mfa }) = &visit.person {
                    (person_name(tenant, subject_id)) " · " (wire_name(role)) @if *mfa { " · MFA" } " · "
                    a href=(visit.sign_in_link(back_here)) { "Switch" }
                } @else {
                    a href=(visit.sign_in_link(back_here)) { "Sign in" }
                }
            }
        }
        main #main {
            h1 { (title) }
            (visit.notice())
            (body)
        }
        footer { (live("footer", html! { "Tenant " code { (tenant.id) } " · its clock: " (clock(tenant.now)) })) }
        p #stale role="status" hidden {}
    };
    document(title, page)
}
