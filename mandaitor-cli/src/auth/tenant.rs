//! Checks that a credential is for the configured tenant, and finds the profile for another tenant.

use mandaitor_sdk::{ConfigError, ErrorKind, TenantClient, TenantStatus};

use super::sign_in::token_on_disk;
use crate::args::GlobalFlags;
use crate::config::{Context, Home};
use crate::failure::{Failure, Result};
use crate::ui;

impl Context {
    /// Fails if the client's credential is for another tenant, and warns if its tenant cannot be
    /// confirmed. The SDK would refuse each call for a wrong tenant anyway, but this does so before
    /// anything is asked or shown.
    pub async fn with_checked_tenant(&self, client: TenantClient) -> Result<TenantClient> {
        match client.confirm_tenant().await {
            Ok(TenantStatus::Unconfirmed { reason }) => ui::warn(&format!(
                "your token names no tenant, and it could not be confirmed that it is for {}: \
                 {reason}",
                client.tenant_id()?
            )),
            Ok(_) => {}
            Err(error) => {
                // Any other error is ignored here. The command's first call gets it again, and
                // may then offer a sign-in.
                if let ErrorKind::Config(ConfigError::WrongTenant { named, .. }) = error.kind() {
                    let failure = Failure::from(error.clone());
                    return Err(match self.profile_for_tenant(named) {
                        Some(name) => failure.hint(format!("For {named}, pass --profile {name}.")),
                        None => failure,
                    });
                }
            }
        }
        Ok(client)
    }

    /// Returns the name of another profile whose stored sign-in is for this tenant.
    fn profile_for_tenant(&self, tenant_id: &str) -> Option<String> {
        for other in self.other_profiles() {
            if let Ok(Some(token)) = token_on_disk(&other)
                && let Ok(client) = other.client_for_token(&token)
                && client.tenant_id().is_ok_and(|id| id == tenant_id)
            {
                return Some(other.profile_name);
            }
        }
        None
    }

    /// Loads the other profiles that have the same base URL.
    pub fn other_profiles(&self) -> Vec<Context> {
        let names = Home::find().map(|home| home.profile_names()).unwrap_or_default();
        let mut others = Vec::new();
        for name in names.into_iter().filter(|name| *name != self.profile_name) {
            let global = GlobalFlags { profile: Some(name), ..GlobalFlags::default() };
            if let Ok(other) = Context::load(&global, self.out)
                && other.base_url().canonical() == self.base_url().canonical()
            {
                others.push(other);
            }
        }
        others
    }
}

/// Returns the client's tenant id for a heading or a question, marked if it is not confirmed.
pub async fn tenant_label(client: &TenantClient) -> Option<String> {
    let tenant_id = client.tenant_id().ok()?;
    Some(match client.confirm_tenant().await {
        Ok(TenantStatus::Confirmed) => tenant_id.to_owned(),
        _ => format!("{tenant_id} (not confirmed)"),
    })
}
