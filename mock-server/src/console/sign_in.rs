//! Signs a user in to the console as any of the tenant's people. There is no password, so a server
//! with a control token asks for that token first.

use axum::Form;
use axum::extract::{OriginalUri, Request};
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};

use super::context::PageContext;
use super::cookies::{CONTROL_COOKIE, PERSON_COOKIE, cookie, set_cookie};
use super::document::{error_page, standalone_page};
use super::form_data::FormData;
use super::urls::safe_redirect_path;
use super::widgets::{hidden, live, paged_by_count, person_name, table, text};
use crate::api::{CurrentService, bearer_token};
use crate::domain::people::{PERSON_TOKEN_TYPE, Person, PersonClaims};
use crate::domain::{Refusal, Result, Tenant, wire_name};
use crate::keys::same_secret;

const SIGN_IN_SECONDS: i64 = 12 * 3600;

pub(super) async fn page(context: PageContext) -> Response {
    let other_tenants =
        context.service.tenant_ids().into_iter().rev().filter(|id| *id != context.tenant.id);
    let (other_tenants, pager) = paged_by_count(&context, "tenants", other_tenants);
    context.page("Sign in", |tenant| {
        let (people, people_pager) = paged_by_count(&context, "people", tenant.people.iter());
        let hidden_fields = hidden("next", context.query.text("next"));
        Ok(live("people", html! {
            @if context.person.is_none() && context.query.get("next").is_some() { p { "That page needs a sign-in." } }
            (person_chooser(tenant, people, &context.link("/sign-in"), hidden_fields))
            (people_pager)
            @if !other_tenants.is_empty() {
                h2 { "Other tenants" }
                ul { @for id in other_tenants { li { a href={ "/t/" (id) } { code { (id) } } } } }
                (pager)
            }
        }))
    })
}

/// Stores a token for the chosen person in a cookie, and redirects to the page in `next`.
pub(super) async fn sign_in(context: PageContext, Form(form): Form<FormData>) -> Response {
    let token = context.tenant.run(|tenant| {
        let claims = chosen_person_claims(tenant, &form, SIGN_IN_SECONDS)?;
        Ok(tenant.site.keys.sign_as_provider(PERSON_TOKEN_TYPE, &claims))
    });
    let next = Redirect::to(&context.link(safe_redirect_path(form.text("next"))));
    token.map_or_else(error_page, |token| {
        ([context.set_cookie(PERSON_COOKIE, &token)], next).into_response()
    })
}

/// Renders a table of people, each with sign-in buttons that post to `action` along with
/// `hidden_fields`.
pub(super) fn person_chooser<'a>(
    tenant: &Tenant,
    people: impl IntoIterator<Item = &'a Person>,
    action: &str,
    hidden_fields: Markup,
) -> Markup {
    let rows = people.into_iter().map(|person| {
        let is_approver = person.subject_id == tenant.credentials.approver.subject_id;
        html! {
            td { (person_name(tenant, &person.subject_id)) br; code .muted { (text(&person.subject_id)) } }
            td { (wire_name(&person.role)) @if is_approver { br; span .muted { "the fixture's approver" } } }
            td { form .row method="post" action=(action) {
                (hidden_fields) (hidden("subject_id", &person.subject_id))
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

/// Returns the token claims for the person whom the user picked in a [`person_chooser`].
pub(super) fn chosen_person_claims(
    tenant: &Tenant,
    form: &FormData,
    lifetime_seconds: i64,
) -> Result<PersonClaims> {
    let person =
        tenant.people.get(form.text("subject_id")).ok_or_else(|| Refusal::not_found("person"))?;
    Ok(tenant.new_person_claims(person, form.text("mfa") == "true", lifetime_seconds))
}

/// A middleware that requires the control token, if the server has one, in a cookie or as a bearer
/// token. Whoever reaches the console can sign in as anyone, so the console needs the same
/// protection as the control routes.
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
            control_token_page(&uri.to_string(), false)
        }
        _ => next.run(request).await,
    }
}

/// Checks the control token that the user entered, and stores it in a cookie.
pub(super) async fn unlock(
    CurrentService(service): CurrentService,
    Form(form): Form<FormData>,
) -> Response {
    match &service.control_token {
        Some(token) if same_secret(form.text("token"), token) => (
            [set_cookie(CONTROL_COOKIE, token, "/")],
            Redirect::to(safe_redirect_path(form.text("next"))),
        )
            .into_response(),
        _ => control_token_page(form.text("next"), true),
    }
}

fn control_token_page(next: &str, was_wrong: bool) -> Response {
    let body = html! {
        @if was_wrong {
            p .notice.bad role="alert" { "That is not the token that the mock was started with." }
        }
        form .row method="post" action="/unlock" {
            (hidden("next", next))
            label { "The value of MANDAITOR_MOCK_TOKEN" input type="password" name="token" required autofocus; }
            button { "Unlock" }
        }
    };
    (StatusCode::UNAUTHORIZED, standalone_page("This mock needs its control token", body))
        .into_response()
}
