//! Signing in, and who a command acts as.

mod callback;
mod clients;
mod oidc;
mod sign_in;

use std::io::IsTerminal;

use clap::Args;
use mandaitor_sdk::TenantClient;
use mandaitor_sdk::internal::files;
use serde_json::json;

use self::sign_in::SignIn;
pub use self::sign_in::token_on_disk;
use crate::args::{Global, example};
use crate::config::{Context, Home, Provider};
use crate::failure::{Exit, Failure, Result};
use crate::ui::{self, Out};
use crate::values;

/// Sign in as a person, in the browser
///
/// The provider's settings are kept in the profile, so later sign-ins need no flags.
#[derive(Args)]
#[command(after_help = example("login --issuer https://login.example.com --client-id mandaitor-cli --port 8976\nlogin --with-token < token.txt"))]
pub struct Login {
    /// Read a token from stdin instead
    #[arg(long)]
    with_token: bool,
    /// Only print the address to open
    #[arg(long)]
    no_browser: bool,
    #[command(flatten)]
    provider: Provider,
}

impl Login {
    pub async fn run(self, global: &Global, out: Out) -> Result<Exit> {
        let mut context = Context::load_to_save(global, out)?;
        let provider = self.provider.or(&context.profile.clone().unwrap_or_default().provider);
        let sign_in = if self.with_token {
            token_from_stdin(&context).await?
        } else {
            oidc::sign_in(&context, &provider, !self.no_browser, false).await?
        };
        context.sign_in()?.save(&sign_in)?;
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
        if context.settings.token.is_some() {
            ui::warn("MANDAITOR_TOKEN is set, and goes before this sign-in.");
        }
        ui::note("Signed in.");
        show_identity(&context, &context.client_for(&sign_in.token())?)
    }
}

/// Signs in anew in the middle of another command, and makes the provider ask for credentials.
pub async fn sign_in_again(context: &Context) -> Result<TenantClient> {
    let sign_in =
        oidc::sign_in(context, &context.profile.clone().unwrap_or_default().provider, true, true)
            .await?;
    context.sign_in()?.save(&sign_in)?;
    context.client_for(&sign_in.token())
}

pub fn logout(context: &Context) -> Result<Exit> {
    let was_signed_in = context.sign_in()?.remove()?;
    if context.settings.token.is_some() {
        ui::warn("MANDAITOR_TOKEN is still set.");
    }
    let sentence = if was_signed_in { "Signed out of" } else { "You were not signed in to" };
    context.out.done(
        &json!({ "signed_out": was_signed_in }),
        &format!("{sentence} {}.", context.base_url()),
    )
}

pub async fn whoami(context: &Context) -> Result<Exit> {
    let client = context.person().await?;
    // Only the API can say whether it takes the token.
    match client.pending_consents().await.map_err(Failure::from) {
        Err(refused) if refused.error == "UNAUTHORIZED" => return Err(refused),
        Err(other) => ui::warn(&format!(
            "this is what the token says; the API did not confirm it: {}",
            other.message
        )),
        Ok(_) => {}
    }
    show_identity(context, &client)
}

fn show_identity(context: &Context, client: &TenantClient) -> Result<Exit> {
    let identity = client.credential().identity().cloned().unwrap_or_default();
    let subject_id = context.subject_id(client);
    let tenant_id = client.tenant_id().ok();
    if context.out.is_json() {
        context.out.json(&json!({
            "base_url": context.base_url().to_string(),
            "tenant_id": tenant_id,
            "subject_id": subject_id,
            "email": identity.email,
            "mfa": identity.mfa,
            "expires_at": identity.expires_at,
        }));
        return Ok(Exit::Done);
    }
    let unknown = || "not in the token".to_owned();
    let unprefixed =
        identity.sub.map(|sub| format!("oidc:PREFIX:{sub} (`login --subject-prefix` sets PREFIX)"));
    context.out.lines(&ui::rows(&[
        ("Service", context.base_url().to_string()),
        ("Tenant", tenant_id.map_or_else(unknown, str::to_owned)),
        ("Subject id", subject_id.or(unprefixed).unwrap_or_else(unknown)),
        ("Email", identity.email.unwrap_or_else(unknown)),
        ("MFA", if identity.mfa { "yes" } else { "no" }.to_owned()),
        (
            "Expires",
            identity
                .expires_at
                .map_or_else(unknown, |at| format!("{at} (time left: {})", values::time_left(at))),
        ),
    ]));
    Ok(Exit::Done)
}

async fn token_from_stdin(context: &Context) -> Result<SignIn> {
    let token = if std::io::stdin().is_terminal() {
        ui::note("Paste the token and press Enter. It is not shown.");
        console::Term::stderr().read_secure_line()
    } else {
        files::read_text(std::io::stdin())
    };
    let token =
        token.map_err(|error| Failure::io("cannot read the token", &error))?.trim().to_owned();
    if token.starts_with("mcp_") || token.split(':').any(|part| part.starts_with("mk_")) {
        return Err(Failure::no_credential(
            "that is an API key or an agent's session, not a person's token",
        ));
    }
    let sign_in = SignIn { token, renewal: None };
    match context.client_for(&sign_in.token())?.pending_consents().await {
        Err(error) if error.api().is_some_and(|refusal| refusal.status == 401) => {
            Err(Failure::from(error).hint("Nothing was stored."))
        }
        Err(error) => {
            ui::warn(&format!("the token could not be checked: {error}"));
            Ok(sign_in)
        }
        Ok(_) => Ok(sign_in),
    }
}
