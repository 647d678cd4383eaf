//! `mandaitor whoami`, and the description of the signed-in person that `login` prints too.

use mandaitor_sdk::internal::IdentityProvider;
use mandaitor_sdk::{TenantClient, TenantStatus};
use serde_json::json;

use super::tenant::tenant_label;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result, WRONG_TENANT};
use crate::{ui, values};

pub async fn whoami(context: &Context) -> Result<Exit> {
    let client = context.person().await?;
    // Only the API can say whether it accepts the token.
    match client.pending_consents().await.map_err(Failure::from) {
        Err(refused) if ["UNAUTHORIZED", WRONG_TENANT].contains(&refused.error.as_str()) => {
            return Err(refused);
        }
        Err(other) => ui::warn(&format!(
            "this is what the token says; the API did not confirm it: {}",
            other.message
        )),
        Ok(_) => {}
    }
    show_identity(context, &client).await
}

pub(super) async fn show_identity(context: &Context, client: &TenantClient) -> Result<Exit> {
    let identity = client.credential().identity().cloned().unwrap_or_default();
    let subject_id = context.subject_id(client);
    if context.out.is_json() {
        let is_confirmed = matches!(client.confirm_tenant().await, Ok(TenantStatus::Confirmed));
        context.out.json(&json!({
            "base_url": context.base_url().to_string(),
            "tenant_id": client.tenant_id().ok(),
            "tenant_confirmed": is_confirmed,
            "subject_id": subject_id,
            "email": identity.email,
            "mfa": identity.mfa,
            "expires_at": identity.expires_at,
        }));
        return Ok(Exit::Done);
    }
    let unknown = || "not in the token".to_owned();
    let issuer = identity.issuer.as_deref().and_then(IdentityProvider::from_issuer);
    let prefix = context.profile.as_ref().and_then(|profile| profile.provider.prefix());
    // A subject id is the token's `sub` with a prefix for its provider. If the prefix is not known,
    // the id is shown with a placeholder.
    let unprefixed = match identity.sub {
        Some(sub) if issuer.is_none() && prefix.is_none() => {
            Some(format!("oidc:PREFIX:{sub} (`login --subject-prefix` sets PREFIX)"))
        }
        _ => None,
    };
    context.out.lines(&ui::rows(&[
        ("Service", context.base_url().to_string()),
        ("Tenant", tenant_label(client).await.unwrap_or_else(unknown)),
        ("Subject id", subject_id.or(unprefixed).unwrap_or_else(unknown)),
        ("Email", identity.email.unwrap_or_else(unknown)),
        ("MFA", if identity.mfa { "yes" } else { "not shown in the token" }.to_owned()),
        (
            "Expires",
            identity.expires_at.map_or_else(unknown, |at| {
                format!("{} (time left: {})", ui::local_time(at), values::time_left(at))
            }),
        ),
    ]));
    Ok(Exit::Done)
}
