//! Signing in at an OpenID Connect provider: what to ask for, and by which flow.

use std::env::var_os;

use mandaitor_sdk::internal::AudienceAs;

use super::authorization::{OFFLINE_ACCESS, Request};
use super::sign_in::SignIn;
use super::tokens::{Stopped, Tokens};
use super::{code_flow, device_flow};
use crate::config::{Context, Provider};
use crate::failure::{Failure, Result};
use crate::ui::{self, prompt};

/// The second is Keycloak's, for a person without its role for offline access.
const REFUSALS_OF_A_SCOPE: &[&str] = &["invalid_scope", "not_allowed"];
const REFUSALS_OF_A_FLOW: &[&str] = &[
    "unauthorized_client",
    "invalid_client",
    "unsupported_grant_type",
    "invalid_request",
    "invalid_grant",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    /// Opens the browser, which comes back to a loopback page.
    Browser,
    /// Prints the address. The person pastes where it leads, unless their browser gets here.
    Paste,
    /// Prints a code to enter on another device.
    Device,
}

impl Flow {
    /// A program that runs `login` reads the address, so only a person gets the device flow unasked.
    pub fn for_this_machine() -> Self {
        let is_set = |name| var_os(name).is_some_and(|value| !value.is_empty());
        let has_desktop = cfg!(any(windows, target_os = "macos"))
            || ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"].into_iter().any(is_set);
        if is_set("BROWSER") {
            Self::Browser
        } else if is_set("SSH_CONNECTION") || is_set("SSH_TTY") {
            Self::Device
        } else if !prompt::is_interactive() {
            Self::Paste
        } else if has_desktop {
            Self::Browser
        } else {
            Self::Device
        }
    }
}

pub async fn sign_in(
    context: &Context,
    provider: &Provider,
    mut flow: Flow,
    anew: bool,
) -> Result<SignIn> {
    let mut request = Request::new(context, provider, anew).await?;
    let (tokens, nonce) = loop {
        match run_flow(&request, &mut flow).await {
            Err(stopped)
                if stopped.is_refusal_with(REFUSALS_OF_A_SCOPE) && request.is_for_offline() =>
            {
                ui::warn(&format!(
                    "{}. Trying without {OFFLINE_ACCESS}, so this sign-in may not renew itself.",
                    Failure::from(stopped).message
                ));
                request.scopes.retain(|scope| scope.as_str() != OFFLINE_ACCESS);
            }
            ended => break ended?,
        }
    };
    let token = request.registration.token_in(&tokens, nonce.as_deref())?;
    // Entra ID takes the audience from the scopes, and refuses a renewal that names none.
    if matches!(provider.kind().audience_as, AudienceAs::DefaultScope) {
        request.registration.renewal_scopes = request.scopes;
    }
    Ok(SignIn::from_provider(token, request.registration, &tokens))
}

/// Returns the tokens, and the nonce that the ID token must contain, if the flow sent one.
///
/// If the provider or the client has no device flow, this falls back to [`Flow::Paste`]. It changes
/// `flow` too, so that a second attempt does not try the device flow again.
async fn run_flow(
    request: &Request<'_>,
    flow: &mut Flow,
) -> Result<(Tokens, Option<String>), Stopped> {
    if *flow == Flow::Device {
        match device_flow::start(request).await {
            Ok(Some(started)) => return Ok((device_flow::finish(request, &started).await?, None)),
            Ok(None) => ui::note("This provider offers no sign-in by a code."),
            Err(stopped) if stopped.is_refusal_with(REFUSALS_OF_A_FLOW) => ui::note(&format!(
                "This client cannot sign in by a code: {}.",
                Failure::from(stopped).message
            )),
            Err(stopped) => return Err(stopped),
        }
        *flow = Flow::Paste;
    }
    let (tokens, nonce) = code_flow::run(request, *flow == Flow::Browser).await?;
    Ok((tokens, Some(nonce)))
}
