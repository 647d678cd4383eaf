//! The section of the Lab page that lists, creates and edits the sandbox's requisitions.

use mandaitor_sdk::internal::normalize_requisition;
use mandaitor_sdk::model::Money;
use maud::{Markup, html};

use super::context::PageContext;
use super::form_data::FormData;
use super::forms::InputRenderer;
use super::widgets::{filter, live, paged_by_count};
use crate::domain::{Refusal, Result, Tenant, wire_name};
use crate::{Behavior, Requisition, RequisitionEdit};

const SANDBOX_EXPIRED: &str = "The sandbox has expired, so no request can reach these records. Create another on the Connectors page, and run the tool there";

pub(super) fn section(context: &PageContext, tenant: &Tenant) -> Markup {
    let sandbox = tenant.current_sandbox().unwrap_or_default();
    let prefix = context.query.text("number").trim_start_matches('0');
    let records = tenant
        .requisitions(&sandbox)
        .filter(|record| record.purchase_requisition.starts_with(prefix));
    let (records, pager) = paged_by_count(context, "records", records);
    html! {
        h2 { "Requisitions" }
        @if sandbox_has_expired(tenant) { p .notice.warn { (SANDBOX_EXPIRED) "." } }
        p .muted { "Saving one changes it as someone in SAP would, and raises its version." }
        (filter(context, "Only numbers that begin with", "number"))
        (live("requisitions", html! {
            @if !records.is_empty() { .card .requisitions { @for record in records {
                (context.form("/lab", "edit", &record.purchase_requisition, |inputs| html! {
                    label { "Number" input value=(record.purchase_requisition) readonly; }
                    (fields(inputs, record))
                    button .quiet { "Save" } span .muted { "version " (record.version) }
                }))
            } } }
            (pager)
        }))
        .card { (context.form("/lab", "create", "", |inputs| html! {
            (inputs.field("New number", "number", "")) (fields(inputs, &Requisition::new(""))) button { "Create" }
        })) }
    }
}

fn fields(inputs: &InputRenderer, record: &Requisition) -> Markup {
    html! {
        (inputs.field("Plant", "plant", &record.plant))
        (inputs.field("Amount", "amount", &record.amount.value().to_string()))
        (inputs.field("Currency", "currency", record.amount.currency()))
        (inputs.select("Behavior", "behavior", Behavior::ALL.iter().map(wire_name), &wire_name(&record.behavior)))
        (inputs.checkbox("Released", "released", record.released))
    }
}

pub(super) fn create(tenant: &mut Tenant, form: &FormData) -> Result<String> {
    let number = form.text("number");
    if let Some(known) = find(tenant, number)? {
        let number = &known.purchase_requisition;
        return Err(Refusal::conflict(format!(
            "{number} exists already. Find it by its number, and edit it there"
        )));
    }
    save(tenant, number, &Requisition::new(number), form)
}

pub(super) fn edit(tenant: &mut Tenant, form: &FormData) -> Result<String> {
    let known =
        find(tenant, form.text("id"))?.ok_or_else(|| Refusal::not_found("requisition any more"))?;
    save(tenant, form.text("id"), &known, form)
}

fn sandbox_has_expired(tenant: &Tenant) -> bool {
    tenant.current_sandbox().is_ok_and(|sandbox| tenant.connector_has_expired(&sandbox))
}

fn find(tenant: &Tenant, number: &str) -> Result<Option<Requisition>> {
    if sandbox_has_expired(tenant) {
        return Err(Refusal::conflict(SANDBOX_EXPIRED));
    }
    let sandbox = tenant.current_sandbox()?;
    Ok(normalize_requisition(number)
        .and_then(|number| tenant.requisition(&sandbox, number))
        .cloned())
}

/// Saves the fields that the user edited. The others keep their `current` values, even if the form
/// showed older ones.
fn save(
    tenant: &mut Tenant,
    number: &str,
    current: &Requisition,
    form: &FormData,
) -> Result<String> {
    let edited = |name| form.is_edited(name).then(|| form.text(name));
    let currency = edited("currency").unwrap_or(current.amount.currency()).to_uppercase();
    let value = edited("amount").map_or_else(|| current.amount.value().to_string(), str::to_owned);
    let amount =
        Money::new(&currency, &value).map_err(|error| Refusal::bad_request(error.to_string()))?;
    let edit = RequisitionEdit {
        plant: edited("plant").map(str::to_owned),
        amount: Some(amount),
        released: edited("released").map(|checked| !checked.is_empty()),
        behavior: edited("behavior").map(|_| form.choice("behavior")).transpose()?,
    };
    let record = tenant.edit_requisition(number, edit)?;
    Ok(format!("{} is now at version {}.", record.purchase_requisition, record.version))
}
