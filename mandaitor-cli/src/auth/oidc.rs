//! Signs in at an OpenID Connect provider: chooses the flow, and falls back if the provider refuses
//! the device flow or offline access.

use std::env::var_os;

use mandaitor_sdk::internal::AudienceParameter;

use super::authorization::{AuthorizationRequest, OFFLINE_ACCESS};
use super::sign_in::SignIn;
use super::tokens::{ProviderError, Tokens};
use super::{code_flow, device_flow};
use crate::config::{Context, Provider};
use crate::failure::{Failure, Result};
use crate::ui::{self, prompt};

/// The errors with which a provider refuses a scope. Keycloak sends `not_allowed` for a person who
/// lacks its role for offline access.
const SCOPE_ERROR_CODES: &[&str] = &["invalid_scope", "not_allowed"];
/// The errors with which a provider refuses the device flow to a client.
const FLOW_ERROR_CODES: &[&str] = &[
    "unauthorized_client",
    "invalid_client",
    "unsupported_grant_type",
    "invalid_request",
    "invalid_grant",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    /// Opens the browser, which the provider redirects to a page on this machine.
    Browser,
    /// Prints the address to open. The person pastes the address that they are redirected to,
    /// unless their browser reaches the page on this machine.
    Paste,
    /// Prints a code to enter on another device.
    Device,
}

impl Flow {
    /// Chooses the flow when no flag names one.
    ///
    /// Outside SSH, the device flow is chosen only on a terminal, because a program that runs
    /// `login` expects to read an address.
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

/// Signs in, and returns the result without storing it. `forces_login` makes the provider ask for
/// credentials even if the person has a session there, except in the device flow.
pub async fn sign_in(
    context: &Context,
    provider: &Provider,
    mut flow: Flow,
    forces_login: bool,
) -> Result<SignIn> {
    let mut request = AuthorizationRequest::new(context, provider, forces_login).await?;
    let (tokens, nonce) = loop {
        match run_flow(&request, &mut flow).await {
            Err(error)
                if error.is_refusal_with(SCOPE_ERROR_CODES)
                    && request.asks_for_offline_access() =>
            {
                ui::warn(&format!(
                    "{}. Trying without {OFFLINE_ACCESS}, so this sign-in may not renew itself.",
                    Failure::from(error).message
                ));
                request.scopes.retain(|scope| scope.as_str() != OFFLINE_ACCESS);
            }
            result => break result?,
        }
    };
    let token = request.registration.api_token(&tokens, nonce.as_deref())?;
    // Entra ID takes the audience from the scopes, and refuses a renewal that names none.
    if matches!(provider.kind().audience_parameter, AudienceParameter::DefaultScope) {
        request.registration.renewal_scopes = request.scopes;
    }
    Ok(SignIn::from_provider(token, request.registration, &tokens))
}

/// Returns the tokens, and the nonce that the ID token must contain, if the flow sent one.
///
/// If the provider or the client has no device flow, this falls back to [`Flow::Paste`]. It changes
/// `flow` too, so that a second attempt does not try the device flow again.
async fn run_flow(
    request: &AuthorizationRequest<'_>,
    flow: &mut Flow,
) -> Result<(Tokens, Option<String>), ProviderError> {
    if *flow == Flow::Device {
        match device_flow::start(request).await {
            Ok(Some(device_code)) => {
                return Ok((device_flow::finish(request, &device_code).await?, None));
            }
            Ok(None) => ui::note("This provider offers no sign-in by a code."),
            Err(error) if error.is_refusal_with(FLOW_ERROR_CODES) => ui::note(&format!(
                "This client cannot sign in by a code: {}.",
                Failure::from(error).message
            )),
            Err(error) => return Err(error),
        }
        *flow = Flow::Paste;
    }
    let (tokens, nonce) = code_flow::run(request, *flow == Flow::Browser).await?;
    Ok((tokens, Some(nonce)))
}
