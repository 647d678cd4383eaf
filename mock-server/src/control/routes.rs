//! The control routes under `/_mock`, for tests that are not written in Rust and for the `mandaitor
//! mock` commands.
//!
//! The doc comments on the handlers and on their bodies' types are the text of the OpenAPI
//! document.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use mandaitor_sdk::internal::ApprovalChoice;
use mandaitor_sdk::model::{ErrorCode, Execution, Time};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use crate::api::{
    Created, CurrentService, Items, Payload, Reply, bearer_token, created, current_site,
};
use crate::domain::{Refusal, Result, Tenant};
use crate::keys::same_secret;
use crate::service::{Service, TenantCell};
use crate::site::Site;
use crate::{
    Fault, Fixture, LoggedCall, Mail, NewAgent, NewPerson, Requisition, RequisitionEdit, SignedIn,
    TenantSettings, Write,
};

pub(crate) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(get_health))
        .routes(routes!(get_default_fixture))
        .routes(routes!(create_tenant))
        .routes(routes!(get_fixture))
        .routes(routes!(reset_tenant))
        .routes(routes!(add_person))
        .routes(routes!(add_agent))
        .routes(routes!(approve_as_approver))
        .routes(routes!(reject_as_approver))
        .routes(routes!(read_clock, advance_clock))
        .routes(routes!(list_requisitions))
        .routes(routes!(edit_requisition))
        .routes(routes!(change_settings))
        .routes(routes!(arm_fault))
        .routes(routes!(list_writes))
        .routes(routes!(list_mail))
        .routes(routes!(list_calls))
}

/// An extractor that checks the control token, if the server has one, and finds the tenant that the
/// path names. If the path names none, the tenant is the default one.
struct ControlCall {
    service: Arc<Service>,
    tenant: Arc<TenantCell>,
    site: Arc<Site>,
}

impl<S: Sync> FromRequestParts<S> for ControlCall {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let CurrentService(service) = CurrentService::from_request_parts(parts, state).await?;
        let given = bearer_token(&parts.headers).unwrap_or_default();
        if service.control_token.as_ref().is_some_and(|token| !same_secret(given, token)) {
            let message = "This needs the mock's control token, from MANDAITOR_MOCK_TOKEN";
            return Err(Refusal::new(401, ErrorCode::Unauthorized, message));
        }
        let tenant_id = parts
            .uri
            .path()
            .strip_prefix("/_mock/tenants/")
            .and_then(|rest| rest.split('/').next());
        let tenant = match tenant_id {
            Some(id) => service.tenant(id)?,
            None => service.default_tenant.clone(),
        };
        Ok(Self { service, tenant, site: current_site(parts)? })
    }
}

impl ControlCall {
    fn run<T>(&self, operation: impl FnOnce(&mut Tenant) -> Result<T>) -> Reply<T> {
        self.tenant.run(operation).map(Json)
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewTenant {
    /// If true, the tenant gets only its people and its API key.
    #[serde(default)]
    empty: bool,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Advance {
    #[schema(minimum = 0, maximum = 3_153_600_000.0)]
    advance_seconds: f64,
}

#[derive(Serialize, ToSchema)]
struct Clock {
    now: Time,
}

#[derive(Serialize, ToSchema)]
struct Health {
    /// Always `ok`.
    status: &'static str,
}

/// Find out whether the mock serves. It needs no token
#[utoipa::path(get, path = "/_mock/health", tag = "control", security(()),
    responses((status = OK, body = Health)))]
async fn get_health() -> Json<Health> {
    Json(Health { status: "ok" })
}

/// Get the default tenant's fixture
#[utoipa::path(
    get, path = "/_mock/fixture", tag = "control", security(()),
    responses((status = OK, body = Fixture)),
)]
async fn get_default_fixture(call: ControlCall) -> Reply<Fixture> {
    get_fixture(call).await
}

/// Create a tenant
#[utoipa::path(
    post, path = "/_mock/tenants", tag = "control", security(()), request_body = Option<NewTenant>,
    responses((status = CREATED, body = Fixture)),
)]
async fn create_tenant(call: ControlCall, payload: Payload) -> Created<Fixture> {
    let NewTenant { empty } = payload.parse()?;
    let tenant = call.service.add_tenant(empty)?;
    let fixture = tenant.read(|tenant| tenant.fixture(&call.site))?;
    Ok(created(Json(fixture)))
}

/// Get a tenant's fixture
#[utoipa::path(
    get, path = "/_mock/tenants/{tenant_id}/fixture", tag = "control", security(()),
    responses((status = OK, body = Fixture)),
)]
async fn get_fixture(call: ControlCall) -> Reply<Fixture> {
    call.run(|tenant| Ok(tenant.fixture(&call.site)))
}

/// Go back to the fixture, keeping the credentials
#[utoipa::path(
    post, path = "/_mock/tenants/{tenant_id}/reset", tag = "control", security(()),
    responses((status = OK, body = Fixture)),
)]
async fn reset_tenant(call: ControlCall) -> Reply<Fixture> {
    call.tenant.reset()?;
    get_fixture(call).await
}

/// Add a person, or sign a known one in again
#[utoipa::path(
    post, path = "/_mock/tenants/{tenant_id}/people", tag = "control", security(()),
    request_body = Option<NewPerson>, responses((status = CREATED, body = SignedIn)),
)]
async fn add_person(call: ControlCall, payload: Payload) -> Created<SignedIn> {
    call.run(|tenant| tenant.add_person(payload.parse()?)).map(created)
}

/// Add an agent with a mandate of its own, and get the fixture with that agent in it
#[utoipa::path(
    post, path = "/_mock/tenants/{tenant_id}/agents", tag = "control", security(()),
    request_body = Option<NewAgent>, responses((status = CREATED, body = Fixture)),
)]
async fn add_agent(call: ControlCall, payload: Payload) -> Created<Fixture> {
    call.run(|tenant| tenant.add_agent(&payload.parse()?, &call.site)).map(created)
}

/// Approve a waiting execution as its approver
#[utoipa::path(
    post, path = "/_mock/tenants/{tenant_id}/executions/{execution_id}/approve", tag = "control",
    security(()), responses((status = OK, body = Execution)),
)]
async fn approve_as_approver(
    call: ControlCall,
    Path((_, execution_id)): Path<(String, String)>,
) -> Reply<Execution> {
    call.run(|tenant| tenant.decide_as_approver(&execution_id, ApprovalChoice::Approve))
}

/// Reject a waiting execution as its approver
#[utoipa::path(
    post, path = "/_mock/tenants/{tenant_id}/executions/{execution_id}/reject", tag = "control",
    security(()), responses((status = OK, body = Execution)),
)]
async fn reject_as_approver(
    call: ControlCall,
    Path((_, execution_id)): Path<(String, String)>,
) -> Reply<Execution> {
    call.run(|tenant| tenant.decide_as_approver(&execution_id, ApprovalChoice::Reject))
}

/// Read the tenant's clock
#[utoipa::path(get, path = "/_mock/tenants/{tenant_id}/clock", tag = "control", security(()),
    responses((status = OK, body = Clock)))]
async fn read_clock(call: ControlCall) -> Reply<Clock> {
    call.run(|tenant| Ok(Clock { now: tenant.now.into() }))
}

/// Move the tenant's clock on, and run all that falls due
#[utoipa::path(
    post, path = "/_mock/tenants/{tenant_id}/clock", tag = "control", security(()),
    request_body = Advance, responses((status = OK, body = Clock)),
)]
async fn advance_clock(call: ControlCall, payload: Payload) -> Reply<Clock> {
    let Advance { advance_seconds } = payload.parse()?;
    let by = Duration::try_from_secs_f64(advance_seconds)
        .map_err(|_| Refusal::bad_request("advance_seconds must be from 0 to 100 years"))?;
    call.run(|tenant| Ok(Clock { now: tenant.advance(by)?.into() }))
}

/// List the sandbox's requisitions
#[utoipa::path(get, path = "/_mock/tenants/{tenant_id}/requisitions", tag = "control", security(()),
    responses((status = OK, body = Items<Requisition>)))]
async fn list_requisitions(call: ControlCall) -> Reply<Items<Requisition>> {
    call.run(|tenant| Ok(tenant.requisitions(&tenant.current_sandbox()?).cloned().collect()))
}

/// Create or edit a requisition, as someone in SAP would
#[utoipa::path(
    put, path = "/_mock/tenants/{tenant_id}/requisitions/{number}", tag = "control", security(()),
    request_body = Option<RequisitionEdit>, responses((status = OK, body = Requisition)),
)]
async fn edit_requisition(
    call: ControlCall,
    Path((_, number)): Path<(String, String)>,
    payload: Payload,
) -> Reply<Requisition> {
    call.run(|tenant| tenant.edit_requisition(&number, payload.parse()?))
}

/// Change the settings that the body names, and keep the others
#[utoipa::path(
    patch, path = "/_mock/tenants/{tenant_id}/settings", tag = "control", security(()),
    request_body = Option<TenantSettings>, responses((status = OK, body = TenantSettings)),
)]
async fn change_settings(call: ControlCall, payload: Payload) -> Reply<TenantSettings> {
    call.run(|tenant| tenant.patch_settings(payload.object()?))
}

/// Arm or clear a fault, and list those that are armed
#[utoipa::path(
    post, path = "/_mock/tenants/{tenant_id}/faults", tag = "control", security(()),
    request_body = Fault, responses((status = OK, body = Items<Fault>)),
)]
async fn arm_fault(call: ControlCall, payload: Payload) -> Reply<Items<Fault>> {
    call.run(|tenant| Ok(Items::from_iter(tenant.arm(payload.parse()?))))
}

/// List every write that the target received
#[utoipa::path(
    get, path = "/_mock/tenants/{tenant_id}/writes", tag = "control", security(()),
    responses((status = OK, body = Items<Write>)),
)]
async fn list_writes(call: ControlCall) -> Reply<Items<Write>> {
    call.run(|tenant| Ok(tenant.data.writes.iter().cloned().collect()))
}

/// List the outbox
#[utoipa::path(
    get, path = "/_mock/tenants/{tenant_id}/mail", tag = "control", security(()),
    responses((status = OK, body = Items<Mail>)),
)]
async fn list_mail(call: ControlCall) -> Reply<Items<Mail>> {
    call.run(|tenant| Ok(tenant.data.mail.iter().cloned().collect()))
}

/// List the last 1,000 calls, oldest first
#[utoipa::path(
    get, path = "/_mock/tenants/{tenant_id}/log", tag = "control", security(()),
    responses((status = OK, body = Items<LoggedCall>)),
)]
async fn list_calls(call: ControlCall) -> Json<Items<LoggedCall>> {
    Json(Items::from_iter(call.tenant.logged_calls()))
}
