//! The Lab page, which offers the mock's controls: requests, the clock, faults, requisitions,
//! settings and the call log. Like the control routes, it needs no sign-in.

use axum::Form;
use axum::response::Response;
use maud::{Markup, html};
use serde_json::json;

use super::context::PageContext;
use super::form_data::FormData;
use super::forms::InputRenderer;
use super::widgets::{clock, live, optional, paged_by_count, table, text, time};
use super::{lab_request, requisitions};
use crate::domain::{Refusal, Result, Tenant, wire_name};
use crate::duration::parse_duration;
use crate::{Fault, FaultKind, LoggedCall};

const FORM_PATH: &str = "/lab";
/// The only setting that may be left empty, which means that there is no limit.
const OPTIONAL_SETTING: &str = "rate_limit_per_minute";

pub(super) async fn page(context: PageContext) -> Response {
    let calls = context.tenant.logged_calls();
    context.page("Lab", |tenant| {
        Ok(html! {
            .grid {
                section .card { h2 { "Ask as the fixture's agent" }
                    @if tenant.credentials.setup.is_none() { p { (lab_request::NO_AGENT) "." } } @else {
                        (context.form(FORM_PATH, "request", "", |inputs| html! {
                            (inputs.field("Requisition", "number", "10000124")) (inputs.field("Purpose", "purpose", ""))
                            button { "Send" }
                        }))
                    }
                }
                section .card { h2 { "Clock" }
                    (live("clock", html! { p { "It is " (clock(tenant.now)) "." } }))
                    (context.form(FORM_PATH, "advance", "", |inputs| html! {
                        (inputs.field("Advance by (90s, 15m, 24h, 30d)", "by", "24h")) button { "Advance" }
                    }))
                }
                section .card { h2 { "Faults" }
                    (live("faults", html! { p { "Armed: " (optional(armed_faults(tenant))) "." } }))
                    (context.form(FORM_PATH, "fault", "", |inputs| html! {
                        (inputs.select("Kind", "kind", FaultKind::ALL.iter().map(wire_name), ""))
                        (inputs.field("Times (0 clears)", "times", "1"))
                        button { "Arm" }
                    }))
                }
            }
            (requisitions::section(&context, tenant))
            h2 { "Settings" }
            (live("settings", html! { .card .settings {
                (context.form(FORM_PATH, "settings", "", |inputs| settings_fields(inputs, tenant)))
            } }))
            (call_log(&context, &calls))
            (context.form(FORM_PATH, "reset", "", |inputs| {
                inputs.confirmation("Reset this tenant", "Everything goes back to the fixture. Credentials stay.", "Reset")
            }))
        })
    })
}

pub(super) async fn submit(context: PageContext, Form(form): Form<FormData>) -> Response {
    let action = async {
        match form.text("action") {
            "request" => lab_request::send(&context, &form).await,
            "reset" => context.tenant.reset().map(|()| "The tenant is back at its fixture.".into()),
            _ => context.tenant.run(|tenant| apply_control(tenant, &form)).map(Into::into),
        }
    };
    context.submit_with(&form, action).await
}

/// Applies one of the forms that run under the tenant's lock, and returns the message to show.
fn apply_control(tenant: &mut Tenant, form: &FormData) -> Result<String> {
    match form.text("action") {
        "advance" => {
            let by = parse_duration(form.text("by"));
            let by =
                by.ok_or_else(|| Refusal::bad_request("Write the time as 90s, 15m, 24h or 30d"))?;
            Ok(format!("It is now {:.0}.", tenant.advance(by)?))
        }
        "fault" => {
            tenant.arm(Fault::times(form.choice("kind")?, form.parsed("times")?.unwrap_or(1)));
            Ok("The faults are set.".to_owned())
        }
        "create" => requisitions::create(tenant, form),
        "edit" => requisitions::edit(tenant, form),
        "settings" => save_settings(tenant, form),
        _ => Err(Refusal::not_found("action")),
    }
}

/// Saves only the settings that the user edited, so that a stale page does not undo other changes.
fn save_settings(tenant: &mut Tenant, form: &FormData) -> Result<String> {
    let mut changes = serde_json::Map::new();
    let settings = json!(tenant.settings());
    for (name, current) in settings.as_object().into_iter().flatten() {
        if !form.is_edited(name) {
            continue;
        }
        let value = if current.is_boolean() {
            json!(form.get(name).is_some())
        } else if form.get(name).is_none() && name != OPTIONAL_SETTING {
            return Err(Refusal::bad_request(format!("Write a whole number for {name}")));
        } else {
            json!(form.parsed::<u32>(name)?)
        };
        changes.insert(name.clone(), value);
    }
    tenant.patch_settings(changes).map(|_| "The settings are saved.".to_owned())
}

/// Lists the armed faults as text, or returns `None` if there are none.
fn armed_faults(tenant: &Tenant) -> Option<String> {
    let faults = &tenant.data.config.faults;
    if faults.is_empty() {
        return None;
    }
    let descriptions: Vec<_> = faults
        .iter()
        .map(|fault| format!("{} × {}", wire_name(&fault.kind), fault.times))
        .collect();
    Some(descriptions.join(", "))
}

fn settings_fields(inputs: &InputRenderer, tenant: &Tenant) -> Markup {
    let settings = json!(tenant.settings());
    let (switches, numbers): (Vec<_>, Vec<_>) =
        settings.as_object().into_iter().flatten().partition(|(_, value)| value.is_boolean());
    html! {
        .row { @for (name, value) in numbers {
            (inputs.field(name, name, &value.as_u64().map(|it| it.to_string()).unwrap_or_default()))
        } }
        .row { @for (name, value) in switches { (inputs.checkbox(name, name, *value == true)) } }
        button { "Save settings" }
    }
}

fn call_log(context: &PageContext, calls: &[LoggedCall]) -> Markup {
    let only_refused = context.query.get("refused").is_some();
    let is_shown =
        |call: &&LoggedCall| !only_refused || call.status.is_none_or(|status| status >= 400);
    let (calls, pager) = paged_by_count(context, "calls", calls.iter().rev().filter(is_shown));
    let rows = calls.into_iter().map(|call| {
        html! {
            td { (time(call.at)) }
            td { code { (text(&call.method)) " " (text(&call.path)) } }
            td { @match call.status { Some(status) => (status), None => "dropped" } }
            td {
                @if let Some(error) = &call.error { code { (error) } " " }
                @if let Some(reason) = &call.reason { (text(reason)) }
            }
        }
    });
    html! {
        h2 #log { "Call log" }
        nav .filters aria-label="Filter the calls" {
            a href=(context.link("/lab#log")) aria-current=[(!only_refused).then_some("true")] { "All" }
            a href=(context.link("/lab?refused=1#log")) aria-current=[only_refused.then_some("true")] { "Refused or dropped" }
        }
        (live("calls", html! { (table(&["When", "Call", "Status", "Why"], rows, "There is no such call yet.")) (pager) }))
    }
}
