//! The HTML document around every page, and the pages that belong to no tenant, such as errors.

use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use crate::domain::Refusal;

pub(super) fn document(title: &str, page: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Mandaitor mock" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="/console.css";
                script type="module" src="/console.js" {}
            }
            body {
                a .skip href="#main" { "Skip to content" }
                p .mock { "This is a mock. Nothing here reaches Mandaitor, SAP or anyone's mailbox." }
                (page)
            }
        }
    }
}

/// Renders a page without a tenant's navigation.
pub(super) fn standalone_page(title: &str, body: Markup) -> Html<String> {
    Html(document(title, html! { main #main .narrow { h1 { (title) } (body) } }).into_string())
}

/// Renders a refusal as a page, with the refusal's status.
pub(crate) fn error_page(refusal: Refusal) -> Response {
    let body =
        html! { p { (refusal.explanation()) "." } p { a href="/" { "Back to the console" } } };
    (status_of(&refusal), standalone_page("That did not work", body)).into_response()
}

pub(super) fn status_of(refusal: &Refusal) -> StatusCode {
    StatusCode::from_u16(refusal.status).unwrap_or(StatusCode::BAD_REQUEST)
}
