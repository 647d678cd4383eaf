//! Signing in at an OpenID Connect provider: what to ask for, and by which flow.

use std::env::var_os;

use mandaitor_sdk::internal::{AudienceAs, TokenKind};
use oauth2::{ClientId, ClientSecret, Scope};

use super::discovery::{Discovery, discover};
use super::sign_in::SignIn;
use super::tokens::{Registration, Stopped, Tokens};
use super::{code_flow, device_flow};
use crate::config::{Context, Provider};
use crate::failure::{Failure, Result};
use crate::ui::{self, prompt};

const DEFAULT_CLIENT_ID: &str = "mandaitor-cli";
const OFFLINE_ACCESS: &str = "offline_access";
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

/// What both flows ask of the provider.
pub struct Request<'a> {
    pub context: &'a Context,
    pub provider: &'a Provider,
    pub discovery: Discovery,
    pub registration: Registration,
    pub scopes: Vec<Scope>,
    pub parameters: Vec<(&'static str, String)>,
    /// Whether the provider must ask for credentials even if it knows the person.
    anew: bool,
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
        match request.run(&mut flow).await {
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

impl<'a> Request<'a> {
    async fn new(context: &'a Context, provider: &'a Provider, anew: bool) -> Result<Self> {
        let kind = provider.kind();
        let discovery = discover(context, provider).await?;
        let token_kind = provider.token.unwrap_or_default();
        let mut scopes = scopes(provider, &discovery);
        let mut parameters = Vec::new();
        let mut resource = None;
        let usual_audience = kind.audience.filter(|_| token_kind == TokenKind::Access);
        match (provider.audience.as_deref().or(usual_audience), kind.audience_as) {
            (None, _) => {}
            (Some(audience), AudienceAs::DefaultScope) => {
                let is_named = scopes.iter().any(|scope| scope.starts_with(audience));
                if !is_named {
                    scopes.push(Scope::new(format!("{audience}/.default")));
                }
            }
            (Some(audience), way) => {
                parameters.push(("audience", audience.to_owned()));
                // A resource is an absolute URI (RFC 8707 §2).
                if matches!(way, AudienceAs::AudienceAndResource)
                    && url::Url::parse(audience).is_ok()
                {
                    parameters.push(("resource", audience.to_owned()));
                    resource = Some(audience.to_owned());
                }
            }
        }
        // A mock has people in each of its tenants.
        if let (None, Some(tenant)) = (&provider.issuer, context.settings.tenant()) {
            parameters.push(("tenant", tenant.to_owned()));
        }

        let client_id = provider.client_id.as_deref().unwrap_or(DEFAULT_CLIENT_ID);
        let methods = discovery.token_endpoint_auth_methods_supported.as_ref();
        let takes_basic =
            methods.is_none_or(|all| all.iter().any(|it| it == "client_secret_basic"));
        let mut registration = Registration {
            issuer: discovery.issuer.clone(),
            client_id: ClientId::new(client_id.to_owned()),
            token_endpoint: discovery.token_endpoint.clone(),
            client_secret: None,
            secret_in_body: kind.has_secret || !takes_basic,
            token_kind,
            resource,
            renewal_scopes: Vec::new(),
        };
        registration.client_secret = client_secret(context, &registration, kind.has_secret)?;
        Ok(Self { context, provider, discovery, registration, scopes, parameters, anew })
    }

    /// Gives the tokens, and the nonce that they must hold. Where the device flow cannot be had,
    /// `flow` becomes the pasted address.
    async fn run(&self, flow: &mut Flow) -> Result<(Tokens, Option<String>), Stopped> {
        if *flow == Flow::Device {
            match device_flow::start(self).await {
                Ok(Some(started)) => return Ok((device_flow::finish(self, &started).await?, None)),
                Ok(None) => ui::note("This provider offers no sign-in by a code."),
                Err(stopped) if stopped.is_refusal_with(REFUSALS_OF_A_FLOW) => ui::note(&format!(
                    "This client cannot sign in by a code: {}.",
                    Failure::from(stopped).message
                )),
                Err(stopped) => return Err(stopped),
            }
            *flow = Flow::Paste;
        }
        let (tokens, nonce) = code_flow::run(self, *flow == Flow::Browser).await?;
        Ok((tokens, Some(nonce)))
    }

    /// One value at most, since Entra ID refuses more.
    pub fn prompt(&self) -> Option<&'static str> {
        let kind = self.provider.kind();
        if self.anew {
            return Some(kind.prompt_again);
        }
        (kind.offline_needs_consent && self.is_for_offline()).then_some("consent")
    }

    fn is_for_offline(&self) -> bool {
        self.scopes.iter().any(|scope| scope.as_str() == OFFLINE_ACCESS)
    }
}

fn scopes(provider: &Provider, discovery: &Discovery) -> Vec<Scope> {
    let scopes = match provider.scope.as_deref().or(provider.kind().scopes) {
        Some(named) => Vec::from_iter(named.split_whitespace()),
        None => {
            let listed = discovery.scopes_supported.as_deref().unwrap_or_default();
            let mut usual = vec!["openid", "email", OFFLINE_ACCESS];
            usual.retain(|scope| *scope == "openid" || listed.iter().any(|it| it == scope));
            usual
        }
    };
    scopes.into_iter().map(|scope| Scope::new(scope.to_owned())).collect()
}

/// From the variable, from the last sign-in with this very client, or from the person.
fn client_secret(
    context: &Context,
    client: &Registration,
    is_needed: bool,
) -> Result<Option<ClientSecret>> {
    // A damaged sign-in is about to be replaced.
    let stored = context.sign_in()?.load().ok().flatten().and_then(|it| it.secret_of(client));
    match context.client_secret.clone().map(ClientSecret::new).or(stored) {
        None if is_needed && prompt::is_interactive() => {
            let typed = prompt::secret("The client's secret, which your administrator has")?;
            Ok(Some(ClientSecret::new(typed)))
        }
        None if is_needed => Err(Failure::usage("this provider's clients have a secret")
            .hint("Set MANDAITOR_CLIENT_SECRET to it. Your administrator has it.")),
        secret => Ok(secret),
    }
}
