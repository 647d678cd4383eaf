//! Signing in as one of the tenant's people, and the control token that guards it beyond loopback.

use axum::Form;
use axum::extract::{OriginalUri, Request};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};

use super::context::Visit;
use super::cookies::{CONTROL_COOKIE, PERSON_COOKIE, cookie, set_cookie};
use super::document::{bare, refused};
use super::form_data::Fields;
use super::urls::local_path;
use super::widgets::{hidden, live, paged_by_count, person_name, table, text};
use crate::api::{CurrentService, bearer_token};
use crate::domain::people::{PERSON_TOKEN_TYPE, Person, PersonClaims};
use crate::domain::{Refusal, Result, Tenant, wire_name};
use crate::keys::same_secret;

const SIGN_IN_SECONDS: i64 = 12 * 3600;

pub(super) async fn page(visit: Visit) -> Response {
    let others = visit.service.tenant_ids().into_iter().rev().filter(|id| *id != visit.tenant.id);
    let (others, pager) = paged_by_count(&visit, "tenants", others);
    visit.page("Sign in", |tenant| {
        let (people, people_pager) = paged_by_count(&visit, "people", tenant.people.iter());
        let carried = hidden("next", visit.query.text("next"));
        Ok(live("people", html! {
            @if visit.person.is_none() && visit.query.get("next").is_some() { p { "That page needs a sign-in." } }
            (chooser(tenant, people, &visit.link("/sign-in"), carried))
            (people_pager)
            @if !others.is_empty() {
                h2 { "Other tenants" }
                ul { @for id in others { li { a href={ "/t/" (id) } { code { (id) } } } } }
                (pager)
            }
        }))
    })
}

pub(super) async fn sign_in(visit: Visit, Form(form): Form<Fields>) -> Response {
    let token = visit.tenant.run(|tenant| {
        Ok(tenant
            .site
            .keys
            .sign_as_provider(PERSON_TOKEN_TYPE, &chosen(tenant, &form, SIGN_IN_SECONDS)?))
    });
    let next = Redirect::to(&visit.link(local_path(form.text("next"))));
    token.map_or_else(refused, |token| {
        ([visit.set_cookie(PERSON_COOKIE, &token)], next).into_response()
    })
}

/// The tenant's people, each with buttons that post to `action` along with `carried`.
pub(super) fn chooser<'a>(
    tenant: &Tenant,
    people: impl IntoIterator<Item = &'a Person>,
    action: &str,
    carried: Markup,
) -> Markup {
    let rows = people.into_iter().map(|person| {
        let is_approver = person.subject_id == tenant.credentials.approver.subject_id;
        html! {
            td { (person_name(tenant, &person.subject_id)) br; code .muted { (text(&person.subject_id)) } }
            td { (wire_name(&person.role)) @if is_approver { br; span .muted { "the fixture's approver" } } }
            td { form .row method="post" action=(action) {
                (carried) (hidden("subject_id", &person.subject_id))
                button name="mfa" value="true" { "Sign in with MFA" }
                button .quiet name="mfa" value="false" { "Without MFA" }
            } }
        }
    });
    html! {
        p { "Choose who to be. The mock asks for no password." }
        (table(&["Person", "Role", "Sign in"], rows, ""))
    }
}

pub(super) fn chosen(
    tenant: &Tenant,
    form: &Fields,
    lifetime_seconds: i64,
) -> Result<PersonClaims> {
    let person =
        tenant.people.get(form.text("subject_id")).ok_or_else(|| Refusal::not_found("person"))?;
    Ok(tenant.claims_of(person, form.text("mfa") == "true", lifetime_seconds))
}

/// Whoever reaches the console can be anyone, so it is guarded like the control routes.
pub(super) async fn require_control_token(
    CurrentService(service): CurrentService,
    OriginalUri(uri): OriginalUri,
    request: Request,
    next: Next,
) -> Response {
    let given = cookie(request.headers(), CONTROL_COOKIE)
        .or_else(|| bearer_token(request.headers()).map(str::to_owned));
    match &service.control_token {
        Some(token) if !same_secret(&given.unwrap_or_default(), token) => {
            locked(&uri.to_string(), false)
        }
        _ => next.run(request).await,
    }
}

pub(super) async fn unlock(
    CurrentService(service): CurrentService,
    Form(form): Form<Fields>,
) -> Response {
    match &service.control_token {
        Some(token) if same_secret(form.text("token"), token) => {
            ([set_cookie(CONTROL_COOKIE, token, "/")], Redirect::to(local_path(form.text("next"))))
                .into_response()
        }
        _ => locked(form.text("next"), true),
    }
}

fn locked(next: &str, was_wrong: bool) -> Response {
    let body = html! { @if was_wrong { p .notice.bad role="alert" { "That is not the token that the mock was started with." } } form .row method="post" action="/unlock" {
        (hidden("next", next))
        label { "The value of MANDAITOR_MOCK_TOKEN" input type="password" name="token" required autofocus; }
        button { "Unlock" }
    } };
    (StatusCode::UNAUTHORIZED, bare("This mock needs its control token", body)).into_response()
}
