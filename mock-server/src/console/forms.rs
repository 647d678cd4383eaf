//! The one way in which the console's forms are drawn and taken.
//!
//! A repeat does nothing, input survives a refusal, each field carries the value that it showed,
//! and someone who may not act is told so in place of the form.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use axum::response::{IntoResponse, Redirect, Response};
use mandaitor_sdk::internal::jws::sha256_base64url;
use maud::{Markup, html};

use super::context::Visit;
use super::cookies::NOTICE_COOKIE;
use super::form_data::Fields;
use super::urls::local_path;
use super::widgets::{hidden, text};
use crate::domain::caller::{Caller, Right};
use crate::domain::{Refusal, Result, Tenant, new_id, wire_name};
use crate::submissions::{Notice, Submission};

/// The fields in which a person writes more than they would want to write again.
const PROSE: [&str; 4] = ["comment", "evidence", "reason", "transaction_ref"];

/// Draws the fields of one form.
pub(super) struct Inputs {
    /// What was sent, if this very form has just been refused.
    refused: Option<Fields>,
}

impl Visit {
    /// A form that posts `action`, about the object `id`, to `path`.
    pub fn form(
        &self,
        path: &str,
        action: &str,
        id: &str,
        fields: impl FnOnce(&Inputs) -> Markup,
    ) -> Markup {
        let refused = self.submission.as_ref().and_then(|it| it.refused_fields.clone()).map(Fields);
        let refused = refused.filter(|sent| (sent.text("action"), sent.text("id")) == (action, id));
        self.has_refilled.fetch_or(refused.is_some(), Ordering::Relaxed);
        html! { form .row method="post" action=(self.link(path)) data-edited[refused.is_some()] {
            (hidden("action", action)) (hidden("id", id)) (hidden("page", &self.here))
            (hidden("once", &new_id("frm")))
            (fields(&Inputs { refused }))
        } }
    }

    /// A form that is one button.
    pub fn button(&self, path: &str, action: &str, id: &str, label: &str) -> Markup {
        self.form(
            path,
            action,
            id,
            |_| html! { button .quiet aria-label={ (label) " " (id) } { (label) } },
        )
    }

    /// `forms` for someone with the right `R`, and nothing for anyone else.
    pub fn only_for<R: Right>(&self, forms: impl FnOnce() -> Markup) -> Markup {
        if self.allowed::<R>().is_ok() {
            forms()
        } else {
            html! {}
        }
    }

    /// Tells someone who lacks the right `R` who has it.
    pub fn who_may<R: Right>(&self, doing: &str) -> Markup {
        html! { @if self.allowed::<R>().is_err() { p .muted {
            "To " (doing) ", you need the role " (wire_name(&Caller::least_role::<R>())) ". "
            a href=(self.sign_in_link(&self.here)) { "Sign in as someone who has it" }
        } } }
    }

    /// Carries a form out under the tenant's lock.
    pub async fn submit<T: Into<Notice>>(
        &self,
        form: &Fields,
        act: impl FnOnce(&mut Tenant) -> Result<T>,
    ) -> Response {
        self.submit_with(form, async { self.tenant.run(act).map(Into::into) }).await
    }

    /// Carries a form out once, however often it arrives, and leads on to the page that says how it went.
    pub async fn submit_with(
        &self,
        form: &Fields,
        act: impl Future<Output = Result<Notice>>,
    ) -> Response {
        // What a script posts has no mark, and counts each time.
        let once = form.owned("once").unwrap_or_else(|| new_id("frm"));
        let who = self.person.as_ref().map(Caller::subject_id);
        let id = sha256_base64url(format!("{once} {who:?} {:?}", form.0).as_bytes());
        let slot = self.tenant.submissions.slot(&id);
        let carry_out = async || {
            let notice = act.await.unwrap_or_else(|refusal| refusal_notice(&refusal));
            let refused = (notice.tone != "good").then(|| form.0.clone());
            Arc::new(Submission { notice, refused_fields: refused })
        };
        let Submission { notice, .. } = &**slot.get_or_init(carry_out).await;
        let page = notice.page.as_deref().or(form.get("page")).unwrap_or(self.path());
        let next = Redirect::to(&self.link(local_path(page)));
        ([self.set_cookie(NOTICE_COOKIE, &id)], next).into_response()
    }

    /// How the last form went. Call it once the page's forms have been drawn.
    pub fn notice(&self) -> Markup {
        let Some(Submission { notice, refused_fields: refused }) = self.submission.as_deref()
        else {
            return html! {};
        };
        let lost = refused.iter().flatten().filter(|(name, written)| {
            PROSE.contains(&name.as_str())
                && !written.trim().is_empty()
                && !self.has_refilled.load(Ordering::Relaxed)
        });
        html! { .notice .(notice.tone) role=(if refused.is_some() { "alert" } else { "status" }) {
            p { (text(&notice.text)) }
            @for (_, written) in lost { p { "You wrote: " q { (text(written)) } } }
        } }
    }
}

pub(super) fn refusal_notice(refusal: &Refusal) -> Notice {
    let problems = refusal.body.errors.iter().flatten().map(|problem| {
        let field = problem.path.rsplit('/').next().unwrap_or_default().replace('_', " ");
        format!("The {field} {}.", problem.message)
    });
    let sentences = Vec::from_iter(problems).join(" ");
    Notice::new("bad", if sentences.is_empty() { refusal.explanation() + "." } else { sentences })
}

impl Inputs {
    pub fn field(&self, label: &str, name: &str, value: &str) -> Markup {
        html! { label { (label) input name=(name) value=(self.value(name, value)) autocomplete="off"; } (was(name, value)) }
    }

    /// For a sentence or more.
    pub fn prose(&self, label: &str, name: &str, is_required: bool) -> Markup {
        html! { label .wide {
            (label) input name=(name) value=(self.value(name, "")) required[is_required] maxlength="2000" autocomplete="off";
        } }
    }

    /// With no `value`, one must be chosen.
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
        } } (was(name, value)) }
    }

    pub fn checkbox(&self, label: &str, name: &str, is_checked: bool) -> Markup {
        let value = if is_checked { "on" } else { "" };
        html! {
            label .check { input type="checkbox" name=(name) checked[!self.value(name, value).is_empty()]; (label) }
            (was(name, value))
        }
    }

    /// Enter in a field presses a form's first button, so that one does nothing.
    pub fn without_enter(&self) -> Markup {
        html! { button hidden disabled {} }
    }

    /// The button of a form that cannot be undone, behind a second, deliberate step.
    pub fn confirmation(&self, label: &str, warning: &str, button: &str) -> Markup {
        html! { (self.without_enter()) details .confirm {
            summary { (label) "…" } p { (warning) } button .danger { (button) }
        } }
    }

    fn value<'a>(&'a self, name: &str, present: &'a str) -> &'a str {
        self.refused
            .as_ref()
            .filter(|sent| sent.is_edited(name))
            .map_or(present, |sent| sent.text(name))
    }
}

fn was(name: &str, value: &str) -> Markup {
    hidden(&format!("was.{name}"), value)
}
