//! The gate that every call of a [`TenantClient`] passes, so that it acts only on the tenant that
//! it names.
//!
//! Most routes have no tenant in their path, and the API takes the credential's. A client that
//! named one tenant and held a token for another would therefore show and change the wrong one.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::Method;

use super::TenantClient;
use super::gate_state::{TenantCheck, TenantStatus};
use super::stated::StatedTenant;
use crate::model::ExecutionPolicy;
use crate::sync::lock;
use crate::transport::{Call, CallEffect, Deadline, Response};
use crate::{ConfigError, Result};

/// The check holds up the call that needs it, which may be an emergency stop.
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
/// An unconfirmed tenant is checked again before a change, but not more often than this.
const CHECK_AGAIN_AFTER: Duration = Duration::from_secs(60);
/// The routes whose objects are read and changed under `/{route}/{id}`.
const OBJECT_ROUTES: [&str; 4] = ["agents", "consent-policies", "consents", "mandates"];

impl TenantClient {
    /// Compares the tenant that this client names with its credential. Every call does that by
    /// itself, so use this only to find out beforehand, or before you show the tenant's name.
    ///
    /// A token that names no tenant is confirmed with one read under `/tenants/{id}`. The error is
    /// [`ConfigError::WrongTenant`] if the tenants differ, or the API's refusal of the credential.
    pub async fn confirm_tenant(&self) -> Result<TenantStatus> {
        self.tenant_status(CallEffect::Read).await
    }

    /// Sends `call`, unless it would show or change something of another tenant.
    pub(super) async fn send(&self, call: &Call) -> Result<Response> {
        let status = self.tenant_status(call.effect).await?;
        if call.effect == CallEffect::Read {
            return self.read_and_inspect(call, &status).await;
        }
        self.check_change(call, &status).await?;
        self.transport.send(call, self.credential()).await
    }

    async fn tenant_status(&self, next_call: CallEffect) -> Result<TenantStatus> {
        let Ok(named) = self.tenant_id() else { return Ok(TenantStatus::NotNamed) };
        match self.credential().tenant_id.as_deref() {
            Some(own) if own == named => return Ok(TenantStatus::Confirmed),
            Some(own) => return Err(ConfigError::wrong_tenant(named, Some(own)).into()),
            None => {}
        }
        let mut last_check = self.gate.last_check.lock().await;
        let now = self.transport.clock().instant();
        if let Some(TenantCheck { result, made_at }) = &*last_check {
            let is_unconfirmed = matches!(result, Ok(TenantStatus::Unconfirmed { .. }));
            let is_old = now.saturating_duration_since(*made_at) > CHECK_AGAIN_AFTER;
            if !(is_unconfirmed && is_old && next_call != CallEffect::Read) {
                return Ok(result.clone()?);
            }
        }
        let result = match self.read_under_tenant(named).await {
            Ok(()) => Ok(TenantStatus::Confirmed),
            Err(error) => match error.api().map(|refusal| refusal.status) {
                Some(401) => return Err(error),
                Some(404) => Err(ConfigError::wrong_tenant(named, None)),
                _ => Ok(TenantStatus::Unconfirmed { reason: error.to_string() }),
            },
        };
        *last_check = Some(TenantCheck { result: result.clone(), made_at: now });
        Ok(result?)
    }

    /// Every role may read the execution policy, and another tenant's is 404.
    async fn read_under_tenant(&self, tenant_id: &str) -> Result<()> {
        let call = self.brief_read(&["tenants", tenant_id, "tools"])?;
        // A gateway's sign-in page has the status 200 too, so the body must be the API's.
        self.transport.send(&call, self.credential()).await?.json::<ExecutionPolicy>().map(drop)
    }

    fn brief_read(&self, path: &[&str]) -> Result<Call> {
        let deadline = Deadline::new(self.transport.clock(), Some(CHECK_TIMEOUT));
        Ok(Call { deadline, ..self.transport.call(Method::GET, path)? })
    }

    /// Notes the objects in the response that state another tenant. If the tenant is unconfirmed
    /// and no object states it, they show whose credential this is, and the client is refused.
    async fn read_and_inspect(&self, call: &Call, status: &TenantStatus) -> Result<Response> {
        let response = self.transport.send(call, self.credential()).await?;
        let Ok(named) = self.tenant_id() else { return Ok(response) };
        let is_confirmed = *status == TenantStatus::Confirmed;
        if is_confirmed && !OBJECT_ROUTES.contains(&self.route_and_id(call).0.as_str()) {
            return Ok(response);
        }
        let mut other_tenant = None;
        let mut states_named_tenant = false;
        for mut object in StatedTenant::of_each_in(&response.body) {
            match object.tenant_id.take() {
                Some(stated) if stated == named => states_named_tenant = true,
                Some(stated) => {
                    for id in object.into_ids() {
                        lock(&self.gate.foreign_objects).insert(id, stated.clone());
                    }
                    other_tenant = Some(stated);
                }
                None => {}
            }
        }
        if is_confirmed || states_named_tenant || other_tenant.is_none() {
            return Ok(response);
        }
        let refusal = ConfigError::wrong_tenant(named, other_tenant.as_deref());
        let made_at = self.transport.clock().instant();
        *self.gate.last_check.lock().await =
            Some(TenantCheck { result: Err(refusal.clone()), made_at });
        Err(refusal.into())
    }

    /// Refuses a change whose path, body or object states another tenant.
    async fn check_change(&self, call: &Call, status: &TenantStatus) -> Result<()> {
        let Ok(named) = self.tenant_id() else { return Ok(()) };
        let (route, id) = self.route_and_id(call);
        if *status != TenantStatus::Confirmed {
            self.look_before_changing(&route, id.as_deref(), status).await?;
        }
        let mut stated = Vec::new();
        if let Some((_, body)) = &call.body {
            stated.extend(StatedTenant::of_each_in(body).into_iter().filter_map(|it| it.tenant_id));
        }
        match id {
            Some(tenant_id) if route == "tenants" => stated.push(tenant_id),
            Some(id) => stated.extend(lock(&self.gate.foreign_objects).get(&id).cloned()),
            None => {}
        }
        match stated.into_iter().find(|stated| stated != named) {
            Some(stated) => Err(ConfigError::ForeignObject { named: named.into(), stated }.into()),
            None => Ok(()),
        }
    }

    /// While the tenant is unconfirmed, reads what a change would touch, to see which tenant that
    /// states. A read that fails shows nothing, and so does not stop the change.
    async fn look_before_changing(
        &self,
        route: &str,
        id: Option<&str>,
        status: &TenantStatus,
    ) -> Result<()> {
        let mut calls = Vec::new();
        match id {
            // An approver may not be able to read the execution, but can read its approval.
            Some(_) if route == "executions" => calls.push(["consents", "pending"].to_vec()),
            Some(id) if OBJECT_ROUTES.contains(&route) => calls.push([route, id].to_vec()),
            _ => {}
        }
        // Mandates are the objects that are known to state their tenant.
        if route != "mandates" || id.is_none() {
            calls.push(["mandates"].to_vec());
        }
        for path in calls {
            self.read_and_inspect(&self.brief_read(&path)?, status).await.ok();
        }
        self.confirm_tenant().await.map(drop)
    }

    /// The first two segments of the call's path below the base URL.
    fn route_and_id(&self, call: &Call) -> (String, Option<String>) {
        let base_path = self.transport.connection.base_url().url().path();
        let path = call.url.path().strip_prefix(base_path).unwrap_or_default();
        let mut segments = path
            .split('/')
            .filter(|segment| !segment.is_empty())
            .map(|segment| percent_decode_str(segment).decode_utf8_lossy().into_owned());
        (segments.next().unwrap_or_default(), segments.next())
    }
}
