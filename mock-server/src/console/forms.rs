//! Renders the console's forms and handles their submissions.
//!
//! A submission redirects to a page that shows its result. Each rendered form has a random `once`
//! field, so a repeated submission, such as a double click, has no second effect. A refused form is
//! filled in again with what the user typed.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::response::{IntoResponse, Redirect, Response};
use mandaitor_sdk::internal::jws::sha256_base64url;
use maud::{Markup, html};

use super::context::PageContext;
use super::cookies::NOTICE_COOKIE;
use super::form_data::FormData;
use super::urls::safe_redirect_path;
use super::widgets::{hidden, text};
use crate::domain::caller::{Caller, Right};
use crate::domain::{Refusal, Result, Tenant, new_id, wire_name};
use crate::submissions::{Notice, Submission};

/// The fields whose text would be tedious to type again. If their form is refused and is no longer
/// on the page, the notice repeats the text.
const FREE_TEXT_FIELDS: [&str; 4] = ["comment", "evidence", "reason", "transaction_ref"];

/// Renders the inputs of one form.
pub(super) struct InputRenderer {
    /// The submitted fields, if this form has just been refused.
    refused: Option<FormData>,
}

impl PageContext {
    /// Renders a form that posts to `path`. Hidden fields name the `action` and the `id` of the
    /// object that it acts on.
    pub fn form(
        &self,
        path: &str,
        action: &str,
        id: &str,
        fields: impl FnOnce(&InputRenderer) -> Markup,
    ) -> Markup {
        let refused =
            self.submission.as_ref().and_then(|last| last.refused_fields.clone()).map(FormData);
        let refused = refused.filter(|sent| sent.text("action") == action && sent.text("id") == id);
        self.has_refilled_form.fetch_or(refused.is_some(), Ordering::Relaxed);
        html! { form .row method="post" action=(self.link(path)) data-edited[refused.is_some()] {
            (hidden("action", action)) (hidden("id", id)) (hidden("page", &self.path_and_query))
            (hidden("once", &new_id("frm")))
            (fields(&InputRenderer { refused }))
        } }
    }

    /// Renders a form that has only a button.
    pub fn button(&self, path: &str, action: &str, id: &str, label: &str) -> Markup {
        self.form(
            path,
            action,
            id,
            |_| html! { button .quiet aria-label={ (label) " " (id) } { (label) } },
        )
    }

    /// Renders `forms` if the user has the right `R`, and otherwise nothing.
    pub fn only_for<R: Right>(&self, forms: impl FnOnce() -> Markup) -> Markup {
        if self.allowed::<R>().is_ok() {
            forms()
        } else {
            html! {}
        }
    }

    /// If the user lacks the right `R`, renders a sentence that names the role which `activity`
    /// needs.
    pub fn role_hint<R: Right>(&self, activity: &str) -> Markup {
        html! { @if self.allowed::<R>().is_err() { p .muted {
            "To " (activity) ", you need the role " (wire_name(&Caller::minimum_role::<R>())) ". "
            a href=(self.sign_in_link(&self.path_and_query)) { "Sign in as someone who has it" }
        } } }
    }

    /// Like [`submit_with`](Self::submit_with), for an action that runs under the tenant's lock.
    pub async fn submit<T: Into<Notice>>(
        &self,
        form: &FormData,
        action: impl FnOnce(&mut Tenant) -> Result<T>,
    ) -> Response {
        self.submit_with(form, async { self.tenant.run(action).map(Into::into) }).await
    }

    /// Runs a form's action, and redirects to the page that shows the result. If the same person
    /// has already submitted the same form, the action does not run again.
    pub async fn submit_with(
        &self,
        form: &FormData,
        action: impl Future<Output = Result<Notice>>,
    ) -> Response {
        // A script may post without a `once` field. Each such post counts as a new submission.
        let once = form.owned("once").unwrap_or_else(|| new_id("frm"));
        let subject_id = self.person.as_ref().map(Caller::subject_id);
        let id = sha256_base64url(format!("{once} {subject_id:?} {:?}", form.0).as_bytes());
        let slot = self.tenant.submissions.slot(&id);
        let run_action = async || {
            let notice = action.await.unwrap_or_else(|refusal| refusal_notice(&refusal));
            let refused = (notice.tone != "good").then(|| form.0.clone());
            Arc::new(Submission { notice, refused_fields: refused })
        };
        let notice = &slot.get_or_init(run_action).await.notice;
        let page = notice.page.as_deref().or(form.get("page")).unwrap_or(self.path());
        let next = Redirect::to(&self.link(safe_redirect_path(page)));
        ([self.set_cookie(NOTICE_COOKIE, &id)], next).into_response()
    }

    /// Renders the result of the last submission. Call this after rendering the page's forms,
    /// because it needs to know whether one of them was filled in again.
    pub fn notice(&self) -> Markup {
        let Some(Submission { notice, refused_fields: refused }) = self.submission.as_deref()
        else {
            return html! {};
        };
        let lost_text = refused.iter().flatten().filter(|(name, written)| {
            FREE_TEXT_FIELDS.contains(&name.as_str())
                && !written.trim().is_empty()
                && !self.has_refilled_form.load(Ordering::Relaxed)
        });
        html! { .notice .(notice.tone) role=(if refused.is_some() { "alert" } else { "status" }) {
            p { (text(&notice.text)) }
            @for (_, written) in lost_text { p { "You wrote: " q { (text(written)) } } }
        } }
    }
}

/// Describes a refusal in sentences, with one for each invalid field.
pub(super) fn refusal_notice(refusal: &Refusal) -> Notice {
    let problems = refusal.body.errors.iter().flatten().map(|problem| {
        let field = problem.path.rsplit('/').next().unwrap_or_default().replace('_', " ");
        format!("The {field} {}.", problem.message)
    });
    let sentences = problems.collect::<Vec<_>>().join(" ");
    Notice::new("bad", if sentences.is_empty() { refusal.explanation() + "." } else { sentences })
}

impl InputRenderer {
    pub fn field(&self, label: &str, name: &str, value: &str) -> Markup {
        html! { label { (label) input name=(name) value=(self.value(name, value)) autocomplete="off"; } (shown_value_field(name, value)) }
    }

    /// Renders a wide input, for a sentence or more.
    pub fn prose(&self, label: &str, name: &str, is_required: bool) -> Markup {
        html! { label .wide {
            (label) input name=(name) value=(self.value(name, "")) required[is_required] maxlength="2000" autocomplete="off";
        } }
    }

    /// Renders a drop-down list. If `value` is empty, the user must choose an option.
    pub fn select(
        &self,
        label: &str,
        name: &str,
        options: impl IntoIterator<Item = impl ToString>,
        value: &str,
    ) -> Markup {
        html! { label { (label) select name=(name) required {
            @if value.is_empty() { option value="" { "Choose…" } }
            @for option in options.into_iter().map(|it| it.to_string()) {
                option selected[option == self.value(name, value)] { (option) }
            }
        } } (shown_value_field(name, value)) }
    }

    pub fn checkbox(&self, label: &str, name: &str, is_checked: bool) -> Markup {
        let value = if is_checked { "on" } else { "" };
        html! {
            label .check { input type="checkbox" name=(name) checked[!self.value(name, value).is_empty()]; (label) }
            (shown_value_field(name, value))
        }
    }

    /// Keeps the Enter key from submitting the form. Enter presses a form's first button, so this
    /// renders a hidden, disabled one. It must come before the other buttons.
    pub fn disable_enter_key(&self) -> Markup {
        html! { button hidden disabled {} }
    }

    /// Renders the button of a form that cannot be undone. The user must first open a warning.
    pub fn confirmation(&self, label: &str, warning: &str, button: &str) -> Markup {
        html! { (self.disable_enter_key()) details .confirm {
            summary { (label) "…" } p { (warning) } button .danger { (button) }
        } }
    }

    /// Returns the value to show: what the user typed into the refused form, or else `current`.
    fn value<'a>(&'a self, name: &str, current: &'a str) -> &'a str {
        match &self.refused {
            Some(sent) if sent.is_edited(name) => sent.text(name),
            _ => current,
        }
    }
}

/// Renders the hidden field with which [`FormData::is_edited`] detects a change.
fn shown_value_field(name: &str, value: &str) -> Markup {
    hidden(&format!("was.{name}"), value)
}
