//! Works out what to ask a provider for: the scopes, the audience and the client's credentials.
//!
//! Both sign-in flows send the same request. The differences between providers come from
//! [`Provider::kind`].

use mandaitor_sdk::internal::{AudienceAs, TokenKind};
use oauth2::{ClientId, ClientSecret, Scope};

use super::discovery::{Discovery, discover};
use super::tokens::Registration;
use crate::config::{Context, Provider};
use crate::failure::{Failure, Result};
use crate::ui::prompt;

const DEFAULT_CLIENT_ID: &str = "mandaitor-cli";
pub const OFFLINE_ACCESS: &str = "offline_access";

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

impl<'a> Request<'a> {
    pub async fn new(context: &'a Context, provider: &'a Provider, anew: bool) -> Result<Self> {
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

    /// One value at most, since Entra ID refuses more.
    pub fn prompt(&self) -> Option<&'static str> {
        let kind = self.provider.kind();
        if self.anew {
            return Some(kind.prompt_again);
        }
        (kind.offline_needs_consent && self.is_for_offline()).then_some("consent")
    }

    pub fn is_for_offline(&self) -> bool {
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
