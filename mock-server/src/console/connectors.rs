use axum::Form;
use axum::response::Response;
use mandaitor_sdk::model::{RELEASE_TOOL, SAP_CONNECTOR};
use maud::html;

use super::extract::{Fields, SignedInVisit};
use super::widgets::{badge, button, form, optional, table, wire_time};
use crate::domain::Refusal;
use crate::domain::connectors::TOOL_VERSION;

const HERE: &str = "/connectors";

pub(super) async fn page(visit: SignedInVisit) -> Response {
    visit.page("Connectors", |tenant| {
        let policy = &tenant.data.state.tool_policy;
        let sandboxes = tenant.connectors().into_iter().map(|connector| html! {
            td { code { (connector.connector_id) } }
            td { (optional(connector.r#type)) }
            td { (badge(connector.status.unwrap_or_default())) }
            td { (wire_time(connector.expires_at.as_ref())) }
            td { .row {
                (button(&visit, HERE, "reset", &connector.connector_id, "Reset records"))
                @if policy.connector_id.as_deref() != Some(connector.connector_id.as_str()) {
                    (button(&visit, HERE, "enable", &connector.connector_id, "Run the tool here"))
                }
            } }
        });
        let tools = tenant.tools().into_iter().map(|tool| html! {
            td { code { (tool.id) } br; span .muted { (optional(tool.description)) } }
            td { code { (optional(tool.business_action)) } }
            td { (badge(if tool.available == Some(true) { "AVAILABLE" } else { "UNAVAILABLE" })) }
            td { code { (optional(policy.connector_id.as_ref())) } }
            td { @if policy.connector_id.is_some() { (button(&visit, HERE, "disable", &tool.id, "Disable")) } }
        });
        Ok(html! {
            h2 { "Sandboxes" }
            (table(&["Connector", "Type", "Status", "Expires", "Change"], sandboxes, "No sandbox yet."))
            (form(&visit, HERE, "create", html! { button { "Create a demo sandbox" } }))
            h2 { "Registered tools" }
            p .muted {
                "The execution policy is at version " (policy.version)
                ". After a change, waiting approvals must be given again."
            }
            (table(&["Tool", "Business action", "Status", "Enabled on", "Change"], tools, ""))
        })
    })
}

pub(super) async fn act(visit: SignedInVisit, Form(form): Form<Fields>) -> Response {
    let result = visit.tenant.run(|tenant| {
        let by = visit.allowed()?;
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
    });
    visit.done(HERE, result)
}
