//! The section of the Governance page that lists and changes the consent policies.

use axum::Form;
use axum::response::Response;
use mandaitor_sdk::model::{Amount, ConsentPolicy, Money, PolicyAction, PolicyRules};
use maud::{Markup, html};
use serde_json::{Map, Value, json};

use super::context::PageContext;
use super::form_data::FormData;
use super::widgets::{badge, live, optional, paged_by_count, table, value};
use crate::domain::caller::TenantWrite;
use crate::domain::{Refusal, Result, Tenant};
use crate::submissions::Notice;

const FORM_PATH: &str = "/governance/policies";

pub(super) fn section(context: &PageContext, tenant: &Tenant) -> Markup {
    let (policies, pager) = paged_by_count(context, "policies", tenant.consent_policies());
    let rows = policies.into_iter().map(|policy| policy_row(context, policy));
    let add_form = || {
        context.form(FORM_PATH, "create", "", |inputs| {
            html! {
                (inputs.field("Name", "name", ""))
                (inputs.select("Action", "effect", PolicyAction::KNOWN, "REQUIRE_APPROVAL"))
                (inputs.field("Priority (lowest first)", "priority", "100"))
                (inputs.field("Tool patterns", "patterns", ""))
                (inputs.field("Up to amount", "amount", ""))
                (inputs.field("Currency", "currency", ""))
                button { "Add policy" }
            }
        })
    };
    html! {
        h2 { "Consent policies" }
        p .muted { "They settle requests that applications raise, never an execution's approval. The first that matches applies." }
        (live("policies", html! {
            (table(&["Priority", "Name", "Action", "Filters", "Change"], rows, "No policies, so every request waits for a person."))
            (pager)
        }))
        (context.role_hint::<TenantWrite>("change policies"))
        (context.only_for::<TenantWrite>(add_form))
    }
}

pub(super) async fn submit(context: PageContext, Form(form): Form<FormData>) -> Response {
    let action = |tenant: &mut Tenant| {
        let by = context.allowed()?;
        let id = form.text("id");
        let enabled = |enabled: bool| Map::from_iter([("enabled".to_owned(), enabled.into())]);
        let message = match form.text("action") {
            "create" => tenant
                .create_consent_policy(&by, new_policy(&form)?)
                .map(|_| "The policy is added."),
            "enable" => tenant
                .update_consent_policy(&by, id, enabled(true))
                .map(|_| "The policy is enabled."),
            "disable" => tenant
                .update_consent_policy(&by, id, enabled(false))
                .map(|_| "The policy is disabled."),
            "delete" => tenant.delete_consent_policy(&by, id).map(|()| "The policy is deleted."),
            _ => Err(Refusal::not_found("action")),
        };
        message.map(Notice::from)
    };
    context.submit(&form, action).await
}

fn new_policy(form: &FormData) -> Result<PolicyRules> {
    let currency = form.get("currency").map(str::to_uppercase);
    if currency.as_ref().is_some_and(|currency| Money::new(currency, "0").is_err()) {
        return Err(Refusal::bad_request("Write the currency as three letters, such as EUR"));
    }
    let split_patterns =
        |text: &str| text.replace([',', ';'], " ").split_whitespace().map(str::to_owned).collect();
    let patterns: Option<Vec<_>> = form.get("patterns").map(split_patterns);
    if patterns.as_ref().is_some_and(Vec::is_empty) {
        return Err(Refusal::bad_request(
            "Write a tool pattern such as sap.*, or leave the field empty to match every tool",
        ));
    }
    let mut rules = PolicyRules::default();
    rules.name = form.owned("name");
    rules.action = Some(form.choice("effect")?);
    rules.priority = form.parsed("priority")?;
    rules.trusted_tool_patterns = patterns;
    rules.max_auto_amount = form.parsed("amount")?.map(Amount);
    rules.max_auto_currency = currency;
    Ok(rules)
}

fn policy_row(
    context: &PageContext,
    ConsentPolicy { policy_id, rules, .. }: &ConsentPolicy,
) -> Markup {
    let filters = filters_as_json(rules);
    let (action, label) =
        if rules.enabled == Some(true) { ("disable", "Disable") } else { ("enable", "Enable") };
    html! {
        td .number { (optional(rules.priority)) }
        td { (optional(rules.name.as_ref())) @if rules.enabled != Some(true) { " " (badge("DISABLED")) } }
        td { code { (optional(rules.action.as_ref())) } }
        td {
            @for (name, filter) in filters.as_object().into_iter().flatten() {
                code { (name) } " " (value(filter)) br;
            }
        }
        td { (context.only_for::<TenantWrite>(|| html! {
            (context.button(FORM_PATH, action, policy_id, label))
            (context.form(FORM_PATH, "delete", policy_id, |inputs| inputs.confirmation("Delete", "This cannot be undone.", "Delete")))
        })) }
    }
}

/// Returns the rules without the fields that say nothing about which requests the policy matches.
fn filters_as_json(rules: &PolicyRules) -> Value {
    let mut filters = rules.clone();
    filters.name = None;
    filters.description = None;
    filters.action = None;
    filters.enabled = None;
    filters.priority = None;
    json!(filters)
}
