//! The control routes as a page. Like them, it needs no sign-in.

use std::time::Duration;

use axum::Form;
use axum::response::Response;
use mandaitor_sdk::internal::{parse_duration, request_body};
use mandaitor_sdk::model::{Money, ToolRequest};
use maud::{Markup, html};
use serde_json::{Value, json};

use super::extract::{Fields, Visit};
use super::widgets::{
    PAGE_SIZE, field, form, hidden, irreversible, optional, select, table, text, time,
};
use crate::domain::execution::RequestBody;
use crate::domain::{Refusal, Result, Tenant, wire_name};
use crate::{Behavior, Fault, FaultKind, LoggedCall, Requisition, RequisitionEdit};

const HERE: &str = "/lab";

pub(super) async fn page(visit: Visit) -> Response {
    let calls = visit.tenant.logged_calls();
    visit.page("Lab", |tenant| {
        let sandbox = tenant.current_sandbox().unwrap_or_default();
        let form = |action, inner| form(&visit, HERE, action, inner);
        Ok(html! {
            .grid {
                section .card { h2 { "Ask as the fixture's agent" }
                    (form("request", html! {
                        (field("Requisition", "number", "10000124")) (field("Purpose", "purpose", ""))
                        button { "Send" }
                    }))
                }
                section .card { h2 { "Clock" } p { "It is " (time(tenant.now)) "." }
                    (form("advance", html! {
                        (field("Advance by (90s, 15m, 24h, 30d)", "by", "24h")) button { "Advance" }
                    }))
                }
                section .card { h2 { "Faults" }
                    p { "Armed: " (optional(Some(armed(tenant)).filter(|list| !list.is_empty()))) "." }
                    (form("fault", html! {
                        (select("Kind", "kind", FaultKind::ALL.iter().map(wire_name), ""))
                        (field("Times (0 clears)", "times", "1"))
                        button { "Arm" }
                    }))
                }
            }
            h2 { "Requisitions" }
            p .muted {
                "Saving one changes it as someone in SAP would, and raises its version. The first "
                (PAGE_SIZE) " are listed; the last row takes any number."
            }
            .card .requisitions {
                @for record in tenant.requisitions(&sandbox).take(PAGE_SIZE) {
                    (form("edit", requisition_fields(Some(record))))
                }
                (form("edit", requisition_fields(None)))
            }
            h2 { "Settings" }
            .card .settings { (form("settings", settings_fields(tenant))) }
            h2 { "Call log" }
            #live data-live {
                (table(
                    &["When", "Call", "Status", "Why"],
                    calls.iter().rev().take(PAGE_SIZE).map(call_row),
                    "No calls to the API yet.",
                ))
            }
            (irreversible(
                "Reset this tenant",
                "Everything goes back to the fixture. Credentials stay.",
                form("reset", html! { button .danger { "Reset" } }),
            ))
        })
    })
}

pub(super) async fn act(visit: Visit, Form(form): Form<Fields>) -> Response {
    if form.text("action") == "reset" {
        return visit
            .done(HERE, visit.tenant.reset().map(|()| "The tenant is back at its fixture."));
    }
    let result = visit.tenant.run(|tenant| match form.text("action") {
        "request" => request(tenant, &form),
        "advance" => Ok(format!("It is now {:.0}.", tenant.advance(duration(form.text("by"))?)?)),
        "fault" => {
            tenant.arm(Fault::times(form.choice("kind")?, form.parsed("times")?.unwrap_or(1)));
            Ok("The faults are set.".to_owned())
        }
        "edit" => edit(tenant, &form),
        "settings" => save_settings(tenant, &form),
        _ => Err(Refusal::not_found("action")),
    });
    visit.done(HERE, result)
}

fn request(tenant: &mut Tenant, form: &Fields) -> Result<String> {
    let setup = tenant
        .credentials
        .setup
        .as_ref()
        .ok_or_else(|| Refusal::conflict("An empty tenant has no fixture agent"))?;
    let agent = tenant.agent(&setup.agent.agent_id)?.clone();
    let (session, _) = tenant.open_session(&agent, None, None)?;
    let mut request = ToolRequest::release(form.text("number"));
    if let Some(purpose) = form.get("purpose") {
        request = request.purpose(purpose);
    }
    let body = serde_json::from_value(json!(request_body(&request)))
        .map_err(|error| Refusal::bad_request(error.to_string()));
    let id = tenant
        .request_execution(&session, body.and_then(RequestBody::parse))?
        .execution
        .execution_id;
    tenant.catch_up();
    let execution = tenant.execution(&id)?;
    Ok(format!(
        "{} is {} ({}). Its page is under Executions.",
        execution.requisition,
        execution.state(),
        execution.state_reason()
    ))
}

fn edit(tenant: &mut Tenant, form: &Fields) -> Result<String> {
    let amount = Money::new(form.text("currency"), form.text("amount"))
        .map_err(|error| Refusal::bad_request(error.to_string()))?;
    let released = form.get("released").is_some();
    let edit = RequisitionEdit {
        plant: form.owned("plant"),
        amount: Some(amount),
        // Setting it counts as a release by hand, so it is set only when the box was changed.
        released: (released != (form.text("was_released") == "true")).then_some(released),
        behavior: Some(form.choice("behavior")?),
    };
    let record = tenant.edit_requisition(form.text("number"), edit)?;
    Ok(format!("{} is now at version {}.", record.purchase_requisition, record.version))
}

fn save_settings(tenant: &mut Tenant, form: &Fields) -> Result<String> {
    let mut changes = serde_json::Map::new();
    for (name, current) in json!(tenant.settings()).as_object().into_iter().flatten() {
        let value = if current.is_boolean() {
            json!(form.get(name).is_some())
        } else {
            json!(form.parsed::<u32>(name)?)
        };
        changes.insert(name.clone(), value);
    }
    tenant.patch_settings(changes).map(|_| "The settings are saved.".to_owned())
}

fn duration(text: &str) -> Result<Duration> {
    parse_duration(text)
        .ok_or_else(|| Refusal::bad_request("Write the time as 90s, 15m, 24h or 30d"))
}

fn armed(tenant: &Tenant) -> String {
    let each = tenant
        .data
        .state
        .faults
        .iter()
        .map(|fault| format!("{} × {}", wire_name(&fault.kind), fault.times));
    Vec::from_iter(each).join(", ")
}

fn requisition_fields(known: Option<&Requisition>) -> Markup {
    let new = Requisition::new("");
    let record = known.unwrap_or(&new);
    html! {
        label {
            "Number" input name="number" value=(record.purchase_requisition)
            readonly[known.is_some()] required placeholder="new";
        }
        (field("Plant", "plant", &record.plant))
        (field("Amount", "amount", &record.amount.value().to_string()))
        (field("Currency", "currency", record.amount.currency()))
        (select("Behavior", "behavior", Behavior::ALL.iter().map(wire_name), &wire_name(&record.behavior)))
        (hidden("was_released", &record.released.to_string()))
        label .check { input type="checkbox" name="released" checked[record.released]; "Released" }
        @if known.is_some() {
            button .quiet { "Save" } span .muted { "version " (record.version) }
        } @else { button { "Create" } }
    }
}

fn settings_fields(tenant: &Tenant) -> Markup {
    let settings = json!(tenant.settings());
    let (switches, numbers): (Vec<_>, Vec<_>) =
        settings.as_object().into_iter().flatten().partition(|(_, it)| it.is_boolean());
    html! {
        .row {
            @for (name, value) in numbers {
                (field(name, name, &value.as_u64().map(|it| it.to_string()).unwrap_or_default()))
            }
        }
        .row {
            @for (name, value) in switches {
                label .check {
                    input type="checkbox" name=(name) checked[*value == Value::Bool(true)]; (name)
                }
            }
        }
        button { "Save settings" }
    }
}

fn call_row(call: &LoggedCall) -> Markup {
    html! {
        td { (time(call.at)) }
        td { code { (text(&call.method)) " " (text(&call.path)) } }
        td { @match call.status { Some(status) => (status), None => "dropped" } }
        td {
            @if let Some(error) = &call.error { code { (error) } " " }
            @if let Some(reason) = &call.reason { (text(reason)) }
        }
    }
}
