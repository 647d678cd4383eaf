//! The routes that create mandates and change their status, including the kill switch.

use axum::extract::{Path, Query};
use mandaitor_sdk::model::{KillSwitchReport, Mandate, NewMandate};
use serde::Deserialize;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::auth::AuthorizedCall;
use super::lists::{Items, Paging};
use super::payload::Payload;
use super::response::{Created, Reply, created};
use crate::domain::caller::{ApproveMandate, MandatesRead, MandatesWrite, TenantWrite};
use crate::domain::mandates::MandateChange;

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(list_mandates, create_mandate))
        .routes(routes!(get_mandate))
        .routes(routes!(approve_mandate))
        .routes(routes!(suspend_mandate))
        .routes(routes!(reactivate_mandate))
        .routes(routes!(revoke_mandate))
        .routes(routes!(use_kill_switch))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct KillSwitch {
    #[schema(min_length = 1, max_length = 2000)]
    reason: String,
}

#[derive(Deserialize, ToSchema)]
struct Reason {
    /// Why, for the audit trail.
    #[schema(min_length = 1, max_length = 2000)]
    reason: Option<String>,
}

/// List the mandates, oldest first
#[utoipa::path(
    get, path = "/v1/mandates", tag = "mandates", params(Paging),
    responses((status = OK, body = Items<Mandate>)),
)]
async fn list_mandates(
    call: AuthorizedCall<MandatesRead>,
    Query(paging): Query<Paging>,
) -> Reply<Items<Mandate>> {
    call.run(|tenant, _| {
        let (rows, next_cursor) = paging.page(|from| Ok(tenant.data.mandates.range(from..)))?;
        Ok(Items::page(rows.into_iter().map(|row| tenant.mandate_view(row)).collect(), next_cursor))
    })
}

/// Create a mandate
#[utoipa::path(
    post, path = "/v1/mandates", tag = "mandates", request_body = NewMandate,
    responses((status = CREATED, body = Mandate)),
)]
async fn create_mandate(call: AuthorizedCall<MandatesWrite>, payload: Payload) -> Created<Mandate> {
    let new = payload.parse()?;
    call.run(|tenant, by| tenant.create_mandate(by, new)).map(created)
}

/// Get a mandate
#[utoipa::path(
    get, path = "/v1/mandates/{mandate_id}", tag = "mandates",
    responses((status = OK, body = Mandate)),
)]
async fn get_mandate(call: AuthorizedCall<MandatesRead>, Path(id): Path<String>) -> Reply<Mandate> {
    call.run(|tenant, _| tenant.mandate(&id))
}

/// Approve a mandate that waits for a person
#[utoipa::path(
    post, path = "/v1/mandates/{mandate_id}/approve", tag = "mandates",
    responses((status = OK, body = Mandate)),
)]
async fn approve_mandate(
    call: AuthorizedCall<ApproveMandate>,
    Path(id): Path<String>,
) -> Reply<Mandate> {
    call.run(|tenant, by| tenant.approve_mandate(by, &id))
}

/// Suspend a mandate
#[utoipa::path(
    post, path = "/v1/mandates/{mandate_id}/suspend", tag = "mandates",
    request_body = Option<Reason>,
    responses((status = OK, body = Mandate)),
)]
async fn suspend_mandate(
    call: AuthorizedCall<MandatesWrite>,
    Path(id): Path<String>,
    payload: Payload,
) -> Reply<Mandate> {
    let Reason { reason } = payload.parse()?;
    call.run(|tenant, by| tenant.change_mandate(by, &id, MandateChange::Suspend, reason.as_deref()))
}

/// Reactivate a suspended mandate
#[utoipa::path(
    post, path = "/v1/mandates/{mandate_id}/reactivate", tag = "mandates",
    responses((status = OK, body = Mandate)),
)]
async fn reactivate_mandate(
    call: AuthorizedCall<MandatesWrite>,
    Path(id): Path<String>,
) -> Reply<Mandate> {
    call.run(|tenant, by| tenant.change_mandate(by, &id, MandateChange::Reactivate, None))
}

/// Revoke a mandate for good
#[utoipa::path(
    post, path = "/v1/mandates/{mandate_id}/revoke", tag = "mandates",
    request_body = Option<Reason>,
    responses((status = OK, body = Mandate)),
)]
async fn revoke_mandate(
    call: AuthorizedCall<MandatesWrite>,
    Path(id): Path<String>,
    payload: Payload,
) -> Reply<Mandate> {
    let Reason { reason } = payload.parse()?;
    call.run(|tenant, by| tenant.change_mandate(by, &id, MandateChange::Revoke, reason.as_deref()))
}

/// Revoke every active and suspended mandate
#[utoipa::path(
    post, path = "/v1/tenants/{tenant_id}/kill-switch", tag = "mandates",
    request_body = KillSwitch, responses((status = OK, body = KillSwitchReport)),
)]
async fn use_kill_switch(
    call: AuthorizedCall<TenantWrite>,
    payload: Payload,
) -> Reply<KillSwitchReport> {
    let KillSwitch { reason } = payload.parse()?;
    call.run(|tenant, by| tenant.kill_switch(by, &reason))
}
