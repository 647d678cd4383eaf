//! The gate that every call of a [`TenantClient`] passes through, so that the client acts only on
//! the tenant that it names.
//!
//! Most routes have no tenant in their path, and the API uses the credential's. Without the gate, a
//! client that named one tenant and had a token for another would show and change the wrong one.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::Method;

use super::TenantClient;
use super::gate_state::{TenantCheck, TenantStatus};
use super::stated_tenant::StatedTenant;
use crate::model::ExecutionPolicy;
use crate::sync::lock;
use crate::transport::{Call, CallEffect, Deadline, Response};
use crate::{ConfigError, Result};

/// The timeout of each read that the gate makes. It is short because the read delays the caller's
/// own call, which may be an emergency stop.
const CHECK_TIMEOUT: Duration = Duration::from_secs(5);
/// An unconfirmed tenant is checked again before a change, but not more often than this.
const RECHECK_INTERVAL: Duration = Duration::from_secs(60);
/// The routes whose objects are read and changed under `/{route}/{id}`.
const OBJECT_ROUTES: [&str; 4] = ["agents", "consent-policies", "consents", "mandates"];

impl TenantClient {
    /// Checks that the credential belongs to the tenant that this client names.
    ///
    /// Every call makes this check by itself, so use this method only to find out early, such as
    /// before you show the tenant's name. If the token names no tenant, the check is one read under
    /// `/tenants/{id}`.
    ///
    /// # Errors
    ///
    /// Fails with [`ConfigError::WrongTenant`] if the tenants differ, or with the API's 401 if it
    /// refuses the credential. If the read fails in another way, the result is
    /// [`TenantStatus::Unconfirmed`].
    pub async fn confirm_tenant(&self) -> Result<TenantStatus> {
        self.tenant_status(CallEffect::Read).await
    }

    /// Sends `call`. Fails instead if the credential is known to belong to another tenant, or if
    /// the call is a change to something that is known to belong to one.
    pub(super) async fn send(&self, call: &Call) -> Result<Response> {
        let status = self.tenant_status(call.effect).await?;
        if call.effect == CallEffect::Read {
            return self.read_and_inspect(call, &status).await;
        }
        self.check_change(call, &status).await?;
        self.transport.send(call, self.credential()).await
    }

    /// Compares the named tenant with the credential's. If only the API can tell, its answer is
    /// cached. `next_call` is the effect of the call that is about to be sent, because an
    /// unconfirmed tenant is checked again only before a change.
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
            let is_old = now.saturating_duration_since(*made_at) > RECHECK_INTERVAL;
            let needs_recheck = is_unconfirmed && is_old && next_call != CallEffect::Read;
            if !needs_recheck {
                return Ok(result.clone()?);
            }
        }
        let result = match self.probe_tenant(named).await {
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

    /// Reads the tenant's execution policy, to test the credential. Every role may read its own
    /// tenant's policy, and gets 404 for another's.
    async fn probe_tenant(&self, tenant_id: &str) -> Result<()> {
        let call = self.short_read_call(&["tenants", tenant_id, "tools"])?;
        let response = self.transport.send(&call, self.credential()).await?;
        // A gateway's sign-in page has the status 200 too, so the body must be the API's.
        response.json::<ExecutionPolicy>()?;
        Ok(())
    }

    fn short_read_call(&self, path: &[&str]) -> Result<Call> {
        let deadline = Deadline::new(self.transport.clock(), Some(CHECK_TIMEOUT));
        Ok(Call { deadline, ..self.transport.call(Method::GET, path)? })
    }

    /// Sends a read, and remembers which objects in the response belong to another tenant.
    ///
    /// If the tenant is unconfirmed, and some objects state another tenant while none states the
    /// named one, the credential must belong to that other tenant. This call and all later ones
    /// then fail.
    async fn read_and_inspect(&self, call: &Call, status: &TenantStatus) -> Result<Response> {
        let response = self.transport.send(call, self.credential()).await?;
        let Ok(named) = self.tenant_id() else { return Ok(response) };
        let is_confirmed = *status == TenantStatus::Confirmed;
        if is_confirmed && !OBJECT_ROUTES.contains(&self.route_and_id(call).0.as_str()) {
            return Ok(response);
        }
        let mut other_tenant = None;
        let mut states_named_tenant = false;
        for mut object in StatedTenant::parse_all(&response.body) {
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

    /// Fails if the change's path, its body or the object that it would change names another
    /// tenant.
    async fn check_change(&self, call: &Call, status: &TenantStatus) -> Result<()> {
        let Ok(named) = self.tenant_id() else { return Ok(()) };
        let (route, id) = self.route_and_id(call);
        if *status != TenantStatus::Confirmed {
            self.inspect_before_change(&route, id.as_deref(), status).await?;
        }
        let mut stated_tenants = Vec::new();
        if let Some((_, body)) = &call.body {
            for object in StatedTenant::parse_all(body) {
                stated_tenants.extend(object.tenant_id);
            }
        }
        match id {
            Some(tenant_id) if route == "tenants" => stated_tenants.push(tenant_id),
            Some(id) => stated_tenants.extend(lock(&self.gate.foreign_objects).get(&id).cloned()),
            None => {}
        }
        match stated_tenants.into_iter().find(|stated| stated != named) {
            Some(stated) => Err(ConfigError::ForeignObject { named: named.into(), stated }.into()),
            None => Ok(()),
        }
    }

    /// Reads the objects that a change would touch, to learn their tenant while the client's is
    /// unconfirmed. A read that fails proves nothing, and so does not stop the change.
    async fn inspect_before_change(
        &self,
        route: &str,
        id: Option<&str>,
        status: &TenantStatus,
    ) -> Result<()> {
        let mut paths = Vec::new();
        match id {
            // An approver may not be able to read the execution, but can read its approval.
            Some(_) if route == "executions" => paths.push(vec!["consents", "pending"]),
            Some(id) if OBJECT_ROUTES.contains(&route) => paths.push(vec![route, id]),
            _ => {}
        }
        // Mandates are the objects that are known to state their tenant.
        if route != "mandates" || id.is_none() {
            paths.push(vec!["mandates"]);
        }
        for path in paths {
            self.read_and_inspect(&self.short_read_call(&path)?, status).await.ok();
        }
        // This fails if one of those reads showed that the credential is another tenant's.
        self.confirm_tenant().await?;
        Ok(())
    }

    /// Returns the first two segments of the call's path below the base URL, such as `mandates` and
    /// a mandate's id.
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
