//! Chooses the credential with which `doctor` reads the tenant. An agent's own key cannot read its
//! mandates, so this takes a person's token or an API key.

use mandaitor_sdk::TenantClient;

use crate::args::GlobalFlags;
use crate::auth;
use crate::config::Context;
use crate::failure::Result;

/// Returns whether the context has a token, an API key or a stored sign-in.
pub fn has_tenant_credential(context: &Context) -> bool {
    let settings = &context.settings;
    settings.token.is_some()
        || settings.api_key.is_some()
        || auth::token_on_disk(context).is_ok_and(|token| token.is_some())
}

/// Returns the context that would apply without `--profile`, if the named profile has no credential
/// for the tenant, as an agent's profile usually has not.
///
/// The variables or the default profile may have one. They are used only if they are for the same
/// service and name no other tenant.
pub fn operator_context(global: &GlobalFlags, context: &Context) -> Option<Context> {
    if global.profile.is_none() || has_tenant_credential(context) {
        return None;
    }
    let mut operator =
        Context::load(&GlobalFlags { profile: None, ..global.clone() }, context.out).ok()?;
    let tenant = context.settings.tenant()?;
    let is_same_tenant = operator.settings.tenant().is_none_or(|own| own == tenant);
    if operator.base_url() != context.base_url() || !is_same_tenant {
        return None;
    }
    operator.settings.tenant_id = Some(tenant.to_owned());
    Some(operator)
}

/// Returns a client that can read the tenant, or `None` if the context has no credential for that.
///
/// A stored sign-in is used as it is, because renewing it would write to disk.
pub async fn reading_client(context: &Context) -> Result<Option<TenantClient>> {
    let client = if context.settings.token.is_some() || context.settings.api_key.is_some() {
        context.settings.tenant_client()?
    } else if let Some(token) = auth::token_on_disk(context)? {
        context.client_for_token(&token)?
    } else {
        return Ok(None);
    };
    context.with_checked_tenant(client).await.map(Some)
}
