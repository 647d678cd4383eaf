//! The routes that register agents, bind them to mandates, suspend them and replace their keys.

use axum::extract::{Path, Query};
use mandaitor_sdk::model::{Agent, PublicJwk};
use serde::Deserialize;
use serde_json::Value;
use utoipa::ToSchema;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::auth::AuthorizedCall;
use super::lists::{Items, Paging};
use super::payload::Payload;
use super::response::{Created, Reply, created};
use crate::domain::agents::AgentRow;
use crate::domain::caller::{MandatesRead, MandatesWrite};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(list_agents, register_agent))
        .routes(routes!(get_agent))
        .routes(routes!(bind_agent))
        .routes(routes!(suspend_agent))
        .routes(routes!(reactivate_agent))
        .routes(routes!(rotate_agent_key))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = NewAgent)]
struct AgentRegistration {
    #[schema(min_length = 1, max_length = 200)]
    name: String,
    #[schema(value_type = PublicJwk)]
    public_key: Value,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewKey {
    #[schema(value_type = PublicJwk)]
    public_key: Value,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Binding {
    mandate_id: String,
}

/// List the agents, oldest first
#[utoipa::path(
    get, path = "/v1/agents", tag = "agents", params(Paging),
    responses((status = OK, body = Items<Agent>)),
)]
async fn list_agents(
    call: AuthorizedCall<MandatesRead>,
    Query(paging): Query<Paging>,
) -> Reply<Items<Agent>> {
    call.run(|tenant, _| {
        let (rows, next_cursor) = paging.page(|from| Ok(tenant.data.agents.range(from..)))?;
        Ok(Items::page(rows.into_iter().map(AgentRow::view).collect(), next_cursor))
    })
}

/// Register an agent
#[utoipa::path(
    post, path = "/v1/agents", tag = "agents", request_body = AgentRegistration,
    responses((status = CREATED, body = Agent)),
)]
async fn register_agent(call: AuthorizedCall<MandatesWrite>, payload: Payload) -> Created<Agent> {
    let AgentRegistration { name, public_key } = payload.parse()?;
    call.run(|tenant, by| tenant.register_agent(by, &name, &public_key)).map(created)
}

/// Get an agent
#[utoipa::path(
    get, path = "/v1/agents/{agent_id}", tag = "agents", responses((status = OK, body = Agent)),
)]
async fn get_agent(call: AuthorizedCall<MandatesRead>, Path(id): Path<String>) -> Reply<Agent> {
    call.run(|tenant, _| tenant.agent(&id).map(AgentRow::view))
}

/// Bind an agent to a mandate delegated to it
#[utoipa::path(
    post, path = "/v1/agents/{agent_id}/bind", tag = "agents", request_body = Binding,
    responses((status = OK, body = Agent)),
)]
async fn bind_agent(
    call: AuthorizedCall<MandatesWrite>,
    Path(id): Path<String>,
    payload: Payload,
) -> Reply<Agent> {
    let Binding { mandate_id } = payload.parse()?;
    call.run(|tenant, by| tenant.bind_agent(by, &id, &mandate_id))
}

/// Suspend an agent, which ends its sessions
#[utoipa::path(
    post, path = "/v1/agents/{agent_id}/suspend", tag = "agents",
    responses((status = OK, body = Agent)),
)]
async fn suspend_agent(
    call: AuthorizedCall<MandatesWrite>,
    Path(id): Path<String>,
) -> Reply<Agent> {
    call.run(|tenant, by| tenant.set_agent_suspended(by, &id, true))
}

/// Reactivate an agent
#[utoipa::path(
    post, path = "/v1/agents/{agent_id}/reactivate", tag = "agents",
    responses((status = OK, body = Agent)),
)]
async fn reactivate_agent(
    call: AuthorizedCall<MandatesWrite>,
    Path(id): Path<String>,
) -> Reply<Agent> {
    call.run(|tenant, by| tenant.set_agent_suspended(by, &id, false))
}

/// Replace an agent's key, which ends its sessions
#[utoipa::path(
    post, path = "/v1/agents/{agent_id}/keys", tag = "agents", request_body = NewKey,
    responses((status = OK, body = Agent)),
)]
async fn rotate_agent_key(
    call: AuthorizedCall<MandatesWrite>,
    Path(id): Path<String>,
    payload: Payload,
) -> Reply<Agent> {
    let NewKey { public_key } = payload.parse()?;
    call.run(|tenant, by| tenant.rotate_agent_key(by, &id, &public_key))
}
