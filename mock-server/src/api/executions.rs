//! The routes for executions: agents request and read them, approvers decide on them, and the
//! tenant's people list and resolve them.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use mandaitor_sdk::model::{ErrorCode, Execution, ExecutionState, TenantExecution};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::auth::{AgentCall, AuthorizedCall};
use super::lists::{self, Items};
use super::payload::Payload;
use super::response::{Created, Reply};
use crate::domain::Refusal;
use crate::domain::caller::{Decide, Resolve, TenantRead};
use crate::domain::execution::{ApprovalBody, RequestBody, RequestResult, ResolutionBody};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(request_execution))
        .routes(routes!(get_execution))
        .routes(routes!(decide_approval))
        .routes(routes!(list_tenant_executions))
        .routes(routes!(get_tenant_execution))
        .routes(routes!(resolve_execution))
}

/// Request an execution
#[utoipa::path(
    post, path = "/v1/executions", tag = "executions", request_body = RequestBody,
    responses(
        (status = CREATED, description = "The request created it, whatever its state", body = Execution),
        (status = OK, description = "The key named this request already", body = Execution),
    ),
)]
async fn request_execution(call: AgentCall, payload: Payload) -> Created<Execution> {
    let body =
        payload.with_error_code(ErrorCode::InvalidRequest).object().and_then(RequestBody::parse);
    let RequestResult { execution, is_new } =
        call.tenant.run(|tenant| tenant.request_execution(&call.session, body))?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(execution)))
}

/// Get one of the agent's own executions
#[utoipa::path(
    get, path = "/v1/executions/{execution_id}", tag = "executions",
    responses((status = OK, body = Execution)),
)]
async fn get_execution(call: AgentCall, Path(id): Path<String>) -> Reply<Execution> {
    call.tenant.run(|tenant| Ok(Json(tenant.own_execution(&call.session, &id)?.view())))
}

/// Approve or reject an execution
#[utoipa::path(post, path = "/v1/executions/{execution_id}/approval", tag = "executions",
    request_body = ApprovalBody, responses((status = OK, body = Execution)))]
async fn decide_approval(
    call: AuthorizedCall<Decide>,
    Path(id): Path<String>,
    payload: Payload,
) -> Reply<Execution> {
    let body = payload.with_error_code(ErrorCode::InvalidRequest).parse()?;
    call.run(|tenant, by| tenant.decide_approval(by, &id, body))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ListQuery {
    /// Applied after the page is read, so a page can be empty and still have a next one.
    #[param(inline)]
    state: Option<ExecutionState>,
    /// 20 unless set.
    #[param(minimum = 1, maximum = 50)]
    limit: Option<usize>,
    /// The `next_cursor` of the page before.
    #[param(pattern = "^c[0-9]{1,18}$")]
    cursor: Option<String>,
}

/// List the tenant's executions, newest first
#[utoipa::path(
    get, path = "/v1/tenants/{tenant_id}/executions", tag = "executions", params(ListQuery),
    responses((status = OK, body = Items<TenantExecution>)),
)]
async fn list_tenant_executions(
    call: AuthorizedCall<TenantRead>,
    Query(query): Query<ListQuery>,
) -> Reply<Items<TenantExecution>> {
    let limit = lists::limit_within(query.limit.unwrap_or(20), 1..=50)?;
    let from = lists::parse_cursor(query.cursor.as_deref())?.unwrap_or(u64::MAX);
    if query.state.as_ref().is_some_and(|state| !state.is_known()) {
        return Err(Refusal::bad_request(format!(
            "state must be one of {}",
            ExecutionState::KNOWN.join(", ")
        )));
    }
    call.run(|tenant, _| {
        let (mut rows, next_cursor) =
            lists::take_page(tenant.data.executions.range(..=from).rev(), limit);
        rows.retain(|row| query.state.as_ref().is_none_or(|state| row.state() == *state));
        Ok(Items::page(rows.into_iter().map(|row| tenant.tenant_view(row)).collect(), next_cursor))
    })
}

/// Get an execution with what it rested on
#[utoipa::path(get, path = "/v1/tenants/{tenant_id}/executions/{execution_id}", tag = "executions",
    responses((status = OK, body = TenantExecution)))]
async fn get_tenant_execution(
    call: AuthorizedCall<TenantRead>,
    Path((_, id)): Path<(String, String)>,
) -> Reply<TenantExecution> {
    call.run(|tenant, _| Ok(tenant.tenant_view(tenant.execution(&id)?)))
}

/// Resolve an UNKNOWN execution
#[utoipa::path(
    post, path = "/v1/tenants/{tenant_id}/executions/{execution_id}/resolution",
    tag = "executions", request_body = ResolutionBody,
    responses((status = OK, body = TenantExecution)),
)]
async fn resolve_execution(
    call: AuthorizedCall<Resolve>,
    Path((_, id)): Path<(String, String)>,
    payload: Payload,
) -> Reply<TenantExecution> {
    let body = payload.with_error_code(ErrorCode::InvalidRequest).parse()?;
    call.run(|tenant, by| tenant.resolve_execution(by, &id, body))
}
