//! The routes for consents and for the policies that decide some of them automatically. An
//! execution's approval is a consent too, but it is decided through `executions`.

use axum::extract::{Path, Query};
use axum::http::StatusCode;
use mandaitor_sdk::model::{
    Consent, ConsentChoice, ConsentPolicy, ConsentStatus, NewConsent, PolicyRules,
};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::auth::AuthorizedCall;
use super::lists::{self, Items};
use super::payload::Payload;
use super::response::{Created, Reply, created};
use crate::domain::caller::{Decide, MandatesRead, MandatesWrite, TenantRead, TenantWrite};
use crate::domain::{Refusal, Result};

pub(super) fn routes() -> OpenApiRouter {
    OpenApiRouter::new()
        .routes(routes!(raise_consent))
        .routes(routes!(list_pending_consents))
        .routes(routes!(get_consent))
        .routes(routes!(resolve_consent))
        .routes(routes!(list_mandate_consents))
        .routes(routes!(list_consent_policies, create_consent_policy))
        .routes(routes!(get_consent_policy, update_consent_policy, delete_consent_policy))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Limit {
    /// 50 unless set. The list has no cursor.
    #[param(minimum = 1, maximum = 200)]
    limit: Option<usize>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct StatusFilter {
    /// Keeps the requests in this status.
    #[param(inline)]
    status: Option<ConsentStatus>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ConsentDecision {
    decision: ConsentChoice,
    #[schema(max_length = 2000)]
    comment: Option<String>,
}

impl Limit {
    fn apply<'a, T: Clone + 'a>(&self, items: impl IntoIterator<Item = &'a T>) -> Result<Items<T>> {
        Ok(items.into_iter().take(lists::limit(self.limit)?).cloned().collect())
    }
}

/// Raise a consent request
#[utoipa::path(
    post, path = "/v1/consents", tag = "consents", request_body = NewConsent,
    responses((status = CREATED, body = Consent)),
)]
async fn raise_consent(call: AuthorizedCall<MandatesWrite>, payload: Payload) -> Created<Consent> {
    let new = payload.parse()?;
    call.run(|tenant, by| tenant.raise_consent(by, new)).map(created)
}

/// List what awaits the caller's decision, newest first
#[utoipa::path(
    get, path = "/v1/consents/pending", tag = "consents", params(Limit),
    responses((status = OK, body = Items<Consent>)),
)]
async fn list_pending_consents(
    call: AuthorizedCall<MandatesRead>,
    Query(limit): Query<Limit>,
) -> Reply<Items<Consent>> {
    call.run(|tenant, by| limit.apply(tenant.pending_consents(by)))
}

/// Get a consent request
#[utoipa::path(
    get, path = "/v1/consents/{consent_id}", tag = "consents",
    responses((status = OK, body = Consent)),
)]
async fn get_consent(call: AuthorizedCall<MandatesRead>, Path(id): Path<String>) -> Reply<Consent> {
    call.run(|tenant, _| tenant.consent(&id).cloned())
}

/// Decide a consent request that is not an execution's approval
#[utoipa::path(
    post, path = "/v1/consents/{consent_id}/resolve", tag = "consents",
    request_body = ConsentDecision, responses((status = OK, body = Consent)),
)]
async fn resolve_consent(
    call: AuthorizedCall<Decide>,
    Path(id): Path<String>,
    payload: Payload,
) -> Reply<Consent> {
    let ConsentDecision { decision, comment } = payload.parse()?;
    call.run(|tenant, by| tenant.resolve_consent(by, &id, &decision, comment))
}

/// List a mandate's consent requests, newest first
#[utoipa::path(
    get, path = "/v1/mandates/{mandate_id}/consents", tag = "consents",
    params(Limit, StatusFilter), responses((status = OK, body = Items<Consent>)),
)]
async fn list_mandate_consents(
    call: AuthorizedCall<MandatesRead>,
    Path(id): Path<String>,
    Query(limit): Query<Limit>,
    Query(StatusFilter { status }): Query<StatusFilter>,
) -> Reply<Items<Consent>> {
    if status.as_ref().is_some_and(|status| !status.is_known()) {
        return Err(Refusal::bad_request(format!(
            "status must be one of {}",
            ConsentStatus::KNOWN.join(", ")
        )));
    }
    call.run(|tenant, _| {
        let history = tenant.consent_history(&id)?;
        limit.apply(history.filter(|consent| status.is_none() || consent.status == status))
    })
}

/// List the consent policies, in the order in which they are tried
#[utoipa::path(get, path = "/v1/consent-policies", tag = "consent policies", params(Limit),
    responses((status = OK, body = Items<ConsentPolicy>)))]
async fn list_consent_policies(
    call: AuthorizedCall<TenantRead>,
    Query(limit): Query<Limit>,
) -> Reply<Items<ConsentPolicy>> {
    call.run(|tenant, _| limit.apply(tenant.consent_policies()))
}

/// Create a consent policy
#[utoipa::path(
    post, path = "/v1/consent-policies", tag = "consent policies", request_body = PolicyRules,
    responses((status = CREATED, body = ConsentPolicy)),
)]
async fn create_consent_policy(
    call: AuthorizedCall<TenantWrite>,
    payload: Payload,
) -> Created<ConsentPolicy> {
    let rules = payload.parse()?;
    call.run(|tenant, by| tenant.create_consent_policy(by, rules)).map(created)
}

/// Get a consent policy
#[utoipa::path(
    get, path = "/v1/consent-policies/{policy_id}", tag = "consent policies",
    responses((status = OK, body = ConsentPolicy)),
)]
async fn get_consent_policy(
    call: AuthorizedCall<TenantRead>,
    Path(id): Path<String>,
) -> Reply<ConsentPolicy> {
    call.run(|tenant, _| tenant.consent_policy(&id).cloned())
}

/// Change the fields that are sent
#[utoipa::path(
    put, path = "/v1/consent-policies/{policy_id}", tag = "consent policies",
    request_body = PolicyRules, responses((status = OK, body = ConsentPolicy)),
)]
async fn update_consent_policy(
    call: AuthorizedCall<TenantWrite>,
    Path(id): Path<String>,
    payload: Payload,
) -> Reply<ConsentPolicy> {
    let changes = payload.object()?;
    call.run(|tenant, by| tenant.update_consent_policy(by, &id, changes))
}

/// Delete a consent policy
#[utoipa::path(
    delete, path = "/v1/consent-policies/{policy_id}", tag = "consent policies",
    responses((status = NO_CONTENT)),
)]
async fn delete_consent_policy(
    call: AuthorizedCall<TenantWrite>,
    Path(id): Path<String>,
) -> Result<StatusCode> {
    call.run(|tenant, by| tenant.delete_consent_policy(by, &id)).map(|_| StatusCode::NO_CONTENT)
}
