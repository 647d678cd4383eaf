//! The Connectors page, which lists the sandboxes and the tools, and has forms to change them.

use axum::Form;
use axum::response::Response;
use mandaitor_sdk::model::{Connector, RELEASE_TOOL, SAP_CONNECTOR};
use maud::{Markup, html};

use super::context::{PageContext, SignedInContext};
use super::form_data::FormData;
use super::widgets::{badge, live, optional, paged_by_count, table, wire_time};
use crate::domain::caller::TenantWrite;
use crate::domain::connectors::TOOL_VERSION;
use crate::domain::{Refusal, Tenant};

const FORM_PATH: &str = "/connectors";

pub(super) async fn page(context: SignedInContext) -> Response {
    context.page("Connectors", |tenant| {
        let policy = &tenant.data.config.tool_policy;
        let (sandboxes, pager) = paged_by_count(&context, "from", tenant.connectors().into_iter().rev());
        let sandboxes = sandboxes.iter().map(|sandbox| sandbox_row(&context, sandbox, policy.connector_id.as_deref()));
        let tools = tenant.tools().into_iter().map(|tool| html! {
            td { code { (tool.id) } br; span .muted { (optional(tool.description)) } }
            td { code { (optional(tool.business_action)) } }
            td { @if policy.connector_id.as_deref().is_some_and(|id| tenant.connector_has_expired(id)) {
                (badge("UNAVAILABLE")) br; span .muted { "Its sandbox has expired." }
            } @else {
                (badge(if tool.available == Some(true) { "AVAILABLE" } else { "UNAVAILABLE" }))
            } }
            td { code { (optional(policy.connector_id.as_ref())) } }
            td { @if policy.connector_id.is_some() {
                (context.only_for::<TenantWrite>(|| context.button(FORM_PATH, "disable", &tool.id, "Disable")))
            } }
        });
        Ok(live("connectors", html! {
            (context.role_hint::<TenantWrite>("change connectors or tools"))
            h2 { "Sandboxes" }
            (table(&["Connector", "Type", "Status", "Lasts", "Change"], sandboxes, "No sandbox yet."))
            (pager)
            (context.only_for::<TenantWrite>(|| context.form(FORM_PATH, "create", "", |_| html! { button { "Create a demo sandbox" } })))
            h2 { "Registered tools" }
            p .muted {
                "The execution policy is at version " (policy.version)
                ". After a change, waiting approvals must be given again."
            }
            (table(&["Tool", "Business action", "Status", "Enabled on", "Change"], tools, ""))
        }))
    })
}

fn sandbox_row(
    context: &PageContext,
    connector: &Connector,
    enabled_connector_id: Option<&str>,
) -> Markup {
    let id = connector.connector_id.as_str();
    let status = connector.status.as_deref().unwrap_or_default();
    let forms = || {
        html! {
            @if enabled_connector_id != Some(id) { (context.button(FORM_PATH, "enable", id, "Run the tool here")) }
            (context.form(FORM_PATH, "reset", id, |inputs| {
                inputs.confirmation("Reset records", "This discards every change to its records.", "Reset")
            }))
        }
    };
    html! {
        td { code { (id) } }
        td { (optional(connector.r#type.as_ref())) }
        td { (badge(status)) }
        td { "Until " (wire_time(connector.expires_at.as_ref())) }
        td { @if status == "ACTIVE" { (context.only_for::<TenantWrite>(forms)) } }
    }
}

pub(super) async fn submit(context: PageContext, Form(form): Form<FormData>) -> Response {
    let action = |tenant: &mut Tenant| {
        let by = context.allowed()?;
        let id = form.text("id");
        match form.text("action") {
            "create" => tenant.create_sandbox(&by, SAP_CONNECTOR).map(|_| "The sandbox is ready."),
            "reset" => tenant.reset_sandbox(&by, id).map(|_| "The seeded records are restored."),
            "enable" => tenant
                .enable_tool(&by, RELEASE_TOOL, TOOL_VERSION, id)
                .map(|_| "The tool is enabled."),
            "disable" => tenant.disable_tool(&by, id).map(|_| "The tool is disabled."),
            _ => Err(Refusal::not_found("action")),
        }
    };
    context.submit(&form, action).await
}
