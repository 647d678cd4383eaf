//! The routes for tools, for the execution policy that enables them, and for connectors.

use axum::extract::Path;
use mandaitor_sdk::model::{Connector, ErrorCode, ExecutionPolicy, Tool};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::auth::AuthorizedCall;
use super::lists::Items;
use super::payload::Payload;
use super::response::{Created, Reply, created};
use crate::domain::Refusal;
use crate::domain::caller::{Anyone, TenantRead, TenantWrite};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(list_tools))
        .routes(routes!(get_execution_policy))
        .routes(routes!(enable_tool, disable_tool))
        .routes(routes!(list_connectors, create_connector))
        .routes(routes!(create_sandbox))
        .routes(routes!(reset_sandbox))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Enablement {
    #[schema(example = 1)]
    version: u32,
    connector_id: String,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewSandbox {
    #[schema(pattern = "^sap-s4hana$", example = "sap-s4hana")]
    r#type: String,
}

/// List the registered tools
#[utoipa::path(
    get, path = "/v1/tools", tag = "tools", responses((status = OK, body = Items<Tool>)),
)]
async fn list_tools(call: AuthorizedCall<Anyone>) -> Reply<Items<Tool>> {
    call.run(|tenant, _| Ok(Items::from_iter(tenant.tools())))
}

/// Get the execution policy
#[utoipa::path(
    get, path = "/v1/tenants/{tenant_id}/tools", tag = "tools",
    responses((status = OK, body = ExecutionPolicy)),
)]
async fn get_execution_policy(call: AuthorizedCall<TenantRead>) -> Reply<ExecutionPolicy> {
    call.run(|tenant, _| Ok(tenant.execution_policy()))
}

/// Enable a tool on a connector
#[utoipa::path(
    put, path = "/v1/tenants/{tenant_id}/tools/{tool}", tag = "tools", request_body = Enablement,
    responses((status = OK, body = ExecutionPolicy)),
)]
async fn enable_tool(
    call: AuthorizedCall<TenantWrite>,
    Path((_, tool)): Path<(String, String)>,
    payload: Payload,
) -> Reply<ExecutionPolicy> {
    let Enablement { version, connector_id } = payload.parse()?;
    call.run(|tenant, by| tenant.enable_tool(by, &tool, version, &connector_id))
}

/// Disable a tool
#[utoipa::path(
    delete, path = "/v1/tenants/{tenant_id}/tools/{tool}", tag = "tools",
    responses((status = OK, body = ExecutionPolicy)),
)]
async fn disable_tool(
    call: AuthorizedCall<TenantWrite>,
    Path((_, tool)): Path<(String, String)>,
) -> Reply<ExecutionPolicy> {
    call.run(|tenant, by| tenant.disable_tool(by, &tool))
}

/// List the connectors
#[utoipa::path(
    get, path = "/v1/tenants/{tenant_id}/connectors", tag = "connectors",
    responses((status = OK, body = Items<Connector>)),
)]
async fn list_connectors(call: AuthorizedCall<TenantRead>) -> Reply<Items<Connector>> {
    call.run(|tenant, _| Ok(Items::from_iter(tenant.connectors())))
}

/// Create a connector to a system of one's own, which the Preview refuses
#[utoipa::path(post, path = "/v1/tenants/{tenant_id}/connectors", tag = "connectors")]
async fn create_connector(_: AuthorizedCall<TenantWrite>) -> Refusal {
    Refusal::new(
        400,
        ErrorCode::ConnectorNotSupported,
        "In the Preview, executions run only against sandboxes",
    )
}

/// Provision a sandbox with its connector
#[utoipa::path(
    post, path = "/v1/tenants/{tenant_id}/connectors/sandbox", tag = "connectors",
    request_body = NewSandbox, responses((status = CREATED, body = Connector)),
)]
async fn create_sandbox(call: AuthorizedCall<TenantWrite>, payload: Payload) -> Created<Connector> {
    let sandbox: NewSandbox = payload.parse()?;
    call.run(|tenant, by| tenant.create_sandbox(by, &sandbox.r#type)).map(created)
}

/// Restore a sandbox's seeded records
#[utoipa::path(
    post, path = "/v1/tenants/{tenant_id}/connectors/{connector_id}/reset", tag = "connectors",
    responses((status = OK, body = Connector)),
)]
async fn reset_sandbox(
    call: AuthorizedCall<TenantWrite>,
    Path((_, id)): Path<(String, String)>,
) -> Reply<Connector> {
    call.run(|tenant, by| tenant.reset_sandbox(by, &id))
}
