//! `mandaitor login` and `logout`, and a new sign-in in the middle of another command.

use clap::Args;
use mandaitor_sdk::TenantClient;
use mandaitor_sdk::internal::{TokenKind, files};
use serde_json::json;

use super::identity::show_identity;
use super::oidc::{self, Flow};
use super::sign_in::SignIn;
use super::tokens::token_kind_name;
use crate::args::{GlobalFlags, example};
use crate::config::{Context, Home, Provider};
use crate::failure::{Exit, Failure, Result};
use crate::ui::{self, Output, prompt};

/// Sign in as a person, at your company's identity provider
///
/// It opens the browser. On a machine without one, it shows a code to enter on another device, or
/// else takes the address that you paste. The provider's settings are kept in the profile, so later
/// sign-ins need no flags.
#[derive(Args)]
#[command(after_help = example("login --issuer https://acme.okta.com/oauth2/default --client-id 0oa1b2c3 --port 8976\nlogin --device\nlogin --with-token < token.txt"))]
pub struct Login {
    /// Sign in by a code that you enter on another device, if the provider allows that
    #[arg(long, conflicts_with = "with_token")]
    device: bool,
    /// Print the address to open, and take the address that it leads to from stdin too
    #[arg(long)]
    no_browser: bool,
    /// Read a token from stdin instead
    #[arg(long)]
    with_token: bool,
    #[command(flatten)]
    provider: Provider,
}

impl Login {
    pub async fn run(self, global: &GlobalFlags, out: Output) -> Result<Exit> {
        let mut context = Context::load_to_save(global, out)?;
        // The tenant is saved in the profile below, where it also stands for the agent's tenant.
        if let (Some(profile), Some(tenant_id)) = (&context.profile, &global.tenant) {
            profile.check_tenant_of_agent(tenant_id)?;
        }
        let provider = self.provider.with_defaults_from(&stored_provider(&context));
        let client = if self.with_token {
            check_and_store(&context, &token_from_stdin()?, None).await?
        } else {
            let flow = match (self.device, self.no_browser) {
                (true, _) => Flow::Device,
                (false, true) => Flow::Paste,
                (false, false) => Flow::for_this_machine(),
            };
            let sign_in = oidc::sign_in(&context, &provider, flow, false).await?;
            check_and_store(&context, &sign_in, provider.token).await?
        };
        context.profile = context.profile_to_save(&context.profile_name)?;
        match &mut context.profile {
            Some(profile) => {
                profile.provider = provider;
                profile.tenant_id = global.tenant.clone().or(profile.tenant_id.take());
                Home::find()?.profile(&context.profile_name)?.save(profile)?;
            }
            None => ui::note(
                "The profile is for another service, so it stays as it is. To use this sign-in, \
                 pass the same base URL.",
            ),
        }
        if context.settings.token.is_some() && global.profile.is_none() {
            ui::warn("MANDAITOR_TOKEN is set, and goes before this sign-in.");
        }
        ui::note("Signed in.");
        show_identity(&context, &client).await
    }
}

/// Signs in again in the middle of another command, and makes the provider ask for credentials
/// unless the device flow is used. Fails, and stores nothing, if the new sign-in and the client
/// `before` are known to belong to different people.
pub async fn sign_in_again(context: &Context, before: &TenantClient) -> Result<TenantClient> {
    let provider = Provider::default().with_defaults_from(&stored_provider(context));
    let sign_in = oidc::sign_in(context, &provider, Flow::for_this_machine(), true).await?;
    let now = context.subject_id(&context.client_for_token(&sign_in.token())?);
    if let (Some(before), Some(now)) = (context.subject_id(before), now)
        && before != now
    {
        return Err(Failure::no_credential(format!("you signed in as {now}, and not as {before}"))
            .hint("That sign-in was not kept. To be another person, run `mandaitor login`."));
    }
    let client = check_and_store(context, &sign_in, provider.token).await?;
    Ok(context.signed_in().await?.unwrap_or(client))
}

pub fn logout(context: &Context) -> Result<Exit> {
    let stored = context.sign_in_file()?;
    // Another command that is renewing the sign-in would otherwise store it again. Locking fails if
    // the folder does not exist, and there is then nothing to remove.
    let _lock = stored.lock().ok();
    let was_signed_in = stored.remove()?;
    if context.settings.token.is_some() {
        ui::warn("MANDAITOR_TOKEN is still set.");
    }
    let sentence = if was_signed_in { "Signed out of" } else { "You were not signed in to" };
    context.out.done(
        &json!({ "signed_out": was_signed_in }),
        &format!("{sentence} {}.", context.base_url()),
    )
}

fn stored_provider(context: &Context) -> Provider {
    context.profile.as_ref().map(|profile| profile.provider.clone()).unwrap_or_default()
}

/// Stores the sign-in only after the API has accepted its token, so that a bad sign-in never
/// replaces a good one. `kind` is the configured kind of token, if there is one.
async fn check_and_store(
    context: &Context,
    sign_in: &SignIn,
    kind: Option<TokenKind>,
) -> Result<TenantClient> {
    let client = context.with_checked_tenant(context.client_for_token(&sign_in.token())?).await?;
    if let Err(error) = client.pending_consents().await {
        let is_refused = error.api().is_some_and(|refusal| matches!(refusal.status, 401 | 403));
        let failure = Failure::from(error);
        if is_refused {
            return Err(explain_refusal(failure, &client, kind));
        }
        let message = format!("the API could not confirm the sign-in: {}", failure.message);
        let hint = format!("Nothing was stored. {}", failure.hint.as_deref().unwrap_or_default());
        return Err(failure.message(message).hint(hint.trim_end()));
    }
    context.sign_in_file()?.save(sign_in)?;
    Ok(client)
}

/// Adds the token's issuer and audience, and the likely cause, to the API's refusal of it.
fn explain_refusal(failure: Failure, client: &TenantClient, kind: Option<TokenKind>) -> Failure {
    let identity = client.credential().identity().cloned().unwrap_or_default();
    let token = kind.map_or("token", token_kind_name);
    let (sent, cause) = match &identity.issuer {
        Some(issuer) => (
            format!("issuer {issuer} and audience {}", ui::comma_separated(&identity.audience)),
            "The tenant probably trusts another issuer, or expects another audience or kind of \
             token. Ask your administrator for --issuer, --audience and --token.",
        ),
        None if kind.is_some() => (
            "no issuer or audience that can be read".to_owned(),
            "Mandaitor takes only a JWT. Ask for one with --audience, or pass --token id.",
        ),
        None => (
            "no issuer or audience that can be read".to_owned(),
            "Mandaitor takes only a JWT. Copy the whole token again.",
        ),
    };
    let has_expired = identity.expires_at.is_some_and(|at| at < jiff::Timestamp::now());
    let cause = if has_expired { "By this machine's clock, it has expired." } else { cause };
    let message = format!("the API refused the {token}, which has {sent}: {}", failure.message);
    failure.message(message).hint(format!("Nothing was stored. {cause}"))
}

fn token_from_stdin() -> Result<SignIn> {
    let token = if prompt::is_interactive() {
        prompt::secret("Paste the token and press Enter; it is not shown")?
    } else {
        files::read_text(std::io::stdin())
            .map_err(|error| Failure::io("cannot read the token", &error))?
    };
    let token = token.trim().to_owned();
    if token.starts_with("mcp_") || token.split(':').any(|part| part.starts_with("mk_")) {
        return Err(Failure::no_credential(
            "that is an API key or an agent's session, not a person's token",
        ));
    }
    Ok(SignIn::from_token(token))
}
