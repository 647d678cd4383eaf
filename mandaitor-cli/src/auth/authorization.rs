//! Works out what to ask a provider for: the scopes, the audience and the client's credentials.
//!
//! The code flow and the device flow share this request, but only the code flow sends the `prompt`
//! parameter. The differences between providers come from [`Provider::kind`].

use mandaitor_sdk::internal::{AudienceParameter, TokenKind};
use oauth2::{ClientId, ClientSecret, Scope};

use super::discovery::{Discovery, discover};
use super::tokens::Registration;
use crate::config::{Context, Provider};
use crate::failure::{Failure, Result};
use crate::ui::prompt;

const DEFAULT_CLIENT_ID: &str = "mandaitor-cli";
pub const OFFLINE_ACCESS: &str = "offline_access";

/// What both flows ask of the provider.
pub struct AuthorizationRequest<'a> {
    pub context: &'a Context,
    pub provider: &'a Provider,
    pub discovery: Discovery,
    pub registration: Registration,
    pub scopes: Vec<Scope>,
    /// Further parameters, such as the audience.
    pub parameters: Vec<(&'static str, String)>,
    /// Whether the provider must ask for credentials even if the person has a session there. It has
    /// no effect on the device flow.
    forces_login: bool,
}

impl<'a> AuthorizationRequest<'a> {
    /// Reads the provider's discovery document, and builds the request. Asks for the client's
    /// secret if one is needed and none is known.
    pub async fn new(
        context: &'a Context,
        provider: &'a Provider,
        forces_login: bool,
    ) -> Result<Self> {
        let kind = provider.kind();
        let discovery = discover(context, provider).await?;
        let token_kind = provider.token.unwrap_or_default();
        let mut scopes = scopes(provider, &discovery);
        let mut parameters = Vec::new();
        let mut resource = None;
        let default_audience = if token_kind == TokenKind::Access { kind.audience } else { None };
        match (provider.audience.as_deref().or(default_audience), kind.audience_parameter) {
            (None, _) => {}
            (Some(audience), AudienceParameter::DefaultScope) => {
                let is_in_scopes = scopes.iter().any(|scope| scope.starts_with(audience));
                if !is_in_scopes {
                    scopes.push(Scope::new(format!("{audience}/.default")));
                }
            }
            (Some(audience), audience_as) => {
                parameters.push(("audience", audience.to_owned()));
                // A resource is an absolute URI (RFC 8707 §2).
                if matches!(audience_as, AudienceParameter::AudienceAndResource)
                    && url::Url::parse(audience).is_ok()
                {
                    parameters.push(("resource", audience.to_owned()));
                    resource = Some(audience.to_owned());
                }
            }
        }
        // With no issuer, the service itself is the provider, as a mock is. A mock has separate
        // people in each tenant, so it must be told the tenant.
        if let (None, Some(tenant)) = (&provider.issuer, context.settings.tenant()) {
            parameters.push(("tenant", tenant.to_owned()));
        }

        let client_id = provider.client_id.as_deref().unwrap_or(DEFAULT_CLIENT_ID);
        let methods = discovery.token_endpoint_auth_methods_supported.as_ref();
        let supports_basic_auth = methods
            .is_none_or(|methods| methods.iter().any(|method| method == "client_secret_basic"));
        let mut registration = Registration {
            issuer: discovery.issuer.clone(),
            client_id: ClientId::new(client_id.to_owned()),
            token_endpoint: discovery.token_endpoint.clone(),
            client_secret: None,
            secret_in_body: kind.has_secret || !supports_basic_auth,
            token_kind,
            resource,
            renewal_scopes: Vec::new(),
        };
        registration.client_secret = client_secret(context, &registration, kind.has_secret)?;
        Ok(Self { context, provider, discovery, registration, scopes, parameters, forces_login })
    }

    /// Returns the `prompt` parameter. It has one value at most, because Entra ID refuses more.
    pub fn prompt(&self) -> Option<&'static str> {
        let kind = self.provider.kind();
        if self.forces_login {
            Some(kind.reauthentication_prompt)
        } else if kind.offline_needs_consent && self.asks_for_offline_access() {
            Some("consent")
        } else {
            None
        }
    }

    pub fn asks_for_offline_access(&self) -> bool {
        self.scopes.iter().any(|scope| scope.as_str() == OFFLINE_ACCESS)
    }
}

/// Returns the configured scopes, or else those for this kind of provider. Failing both, returns
/// `openid` and whichever of `email` and `offline_access` the provider supports.
fn scopes(provider: &Provider, discovery: &Discovery) -> Vec<Scope> {
    let scopes = match provider.scope.as_deref().or(provider.kind().scopes) {
        Some(configured) => configured.split_whitespace().collect(),
        None => {
            let supported = discovery.scopes_supported.as_deref().unwrap_or_default();
            let mut defaults = vec!["openid", "email", OFFLINE_ACCESS];
            defaults
                .retain(|scope| *scope == "openid" || supported.iter().any(|name| name == scope));
            defaults
        }
    };
    scopes.into_iter().map(|scope| Scope::new(scope.to_owned())).collect()
}

/// Returns the client's secret from `MANDAITOR_CLIENT_SECRET`, or else from the last sign-in with
/// the same client. If neither has one and it `is_needed`, asks the person.
fn client_secret(
    context: &Context,
    registration: &Registration,
    is_needed: bool,
) -> Result<Option<ClientSecret>> {
    // An unreadable sign-in is ignored, because it is about to be replaced.
    let last_sign_in = context.sign_in_file()?.load().ok().flatten();
    let stored = last_sign_in.and_then(|sign_in| sign_in.secret_for(registration));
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
