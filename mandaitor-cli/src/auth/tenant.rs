//! Telling a person which tenant a command acts on, and which profile is for another.

use mandaitor_sdk::{ConfigError, ErrorKind, TenantClient, TenantStatus};

use super::sign_in::token_on_disk;
use crate::args::GlobalFlags;
use crate::config::{Context, Home};
use crate::failure::{Failure, Result};
use crate::ui;

impl Context {
    /// Refuses a client for the wrong tenant before anything is asked or shown, and says so if its
    /// tenant is unconfirmed. The SDK would refuse each of that client's calls in any case.
    pub async fn with_checked_tenant(&self, client: TenantClient) -> Result<TenantClient> {
        match client.confirm_tenant().await {
            Ok(TenantStatus::Unconfirmed { reason }) => ui::warn(&format!(
                "your token names no tenant, and it could not be confirmed that it is for {}: \
                 {reason}",
                client.tenant_id()?
            )),
            Ok(_) => {}
            Err(error) => {
                // The command's first call meets any other error again, and may offer a sign-in.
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

    fn profile_for_tenant(&self, tenant_id: &str) -> Option<String> {
        for other in self.other_profiles() {
            if let Ok(Some(token)) = token_on_disk(&other)
                && let Ok(client) = other.client_for(&token)
                && client.tenant_id().is_ok_and(|own| own == tenant_id)
            {
                return Some(other.profile_name);
            }
        }
        None
    }

    /// The other profiles for this service.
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

/// The client's tenant for a heading or a question, marked if it is not confirmed.
pub async fn tenant_label(client: &TenantClient) -> Option<String> {
    let tenant_id = client.tenant_id().ok()?;
    Some(match client.confirm_tenant().await {
        Ok(TenantStatus::Confirmed) => tenant_id.to_owned(),
        _ => format!("{tenant_id} (not confirmed)"),
    })
}
