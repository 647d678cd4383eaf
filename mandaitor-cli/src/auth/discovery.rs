//! Reads a provider's endpoints and capabilities from its OpenID Connect Discovery document.

use mandaitor_sdk::internal::http_client;
use mandaitor_sdk::{BaseUrl, ConfigError};
use oauth2::{AuthUrl, DeviceAuthorizationUrl, TokenUrl};
use serde::Deserialize;

use super::tokens::CALL_TIMEOUT;
use crate::config::{Context, Provider};
use crate::failure::{Exit, Failure, Result, error_with_root_cause};

#[derive(Deserialize)]
pub struct Discovery {
    pub issuer: String,
    pub authorization_endpoint: AuthUrl,
    pub token_endpoint: TokenUrl,
    pub device_authorization_endpoint: Option<DeviceAuthorizationUrl>,
    pub scopes_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
}

/// Fetches the document of the provider's issuer. With no issuer set, the service itself is asked,
/// which is how a mock signs people in. The hosted service is never asked. Fails if the document
/// names another issuer, or an endpoint with plain HTTP where that is not allowed.
pub async fn discover(context: &Context, provider: &Provider) -> Result<Discovery> {
    let flags_hint =
        "Pass --issuer and --client-id, which your administrator has, or use --with-token.";
    let issuer = match &provider.issuer {
        Some(issuer) => parse_provider_url(context, issuer)?,
        None if *context.base_url() == BaseUrl::default() => {
            return Err(Failure::usage("no identity provider is set").hint(flags_hint));
        }
        None => context.base_url().clone(),
    };
    let url = issuer.join(&[".well-known", "openid-configuration"])?;
    let unusable = |error: &dyn std::error::Error| {
        Failure::new(
            Exit::Unreachable,
            "NO_PROVIDER",
            format!(
                "{issuer} is no OpenID Connect provider that can be reached: {}",
                error_with_root_cause(error)
            ),
        )
        .hint(flags_hint)
    };
    let request = http_client(&context.connection, &url)?.get(url.clone()).timeout(CALL_TIMEOUT);
    let body = async { request.send().await?.error_for_status()?.bytes().await }
        .await
        .map_err(|error| unusable(&error))?;
    let discovery: Discovery = serde_json::from_slice(&body).map_err(|error| unusable(&error))?;
    if discovery.issuer.contains("{tenantid}") {
        return Err(Failure::usage(format!(
            "{issuer} is shared by all Entra ID directories, and issues no token itself"
        ))
        .hint(
            "Use your directory's own issuer: --issuer \
             https://login.microsoftonline.com/DIRECTORY_ID/v2.0. Your administrator has that id.",
        ));
    }
    // The document must name the issuer that it was fetched from (OpenID Connect Discovery §4.3).
    if parse_provider_url(context, &discovery.issuer)?.canonical() != issuer.canonical() {
        return Err(Failure::usage(format!(
            "{issuer} calls itself {}: pass that as --issuer if you trust it",
            discovery.issuer
        )));
    }
    let mut endpoints =
        vec![discovery.authorization_endpoint.url(), discovery.token_endpoint.url()];
    endpoints.extend(discovery.device_authorization_endpoint.as_ref().map(|it| it.url()));
    for endpoint in endpoints {
        parse_provider_url(context, &endpoint[..url::Position::AfterPath])?;
    }
    Ok(discovery)
}

/// Parses a provider's URL. Plain HTTP is allowed only where it is allowed for the API's URL.
fn parse_provider_url(context: &Context, url: &str) -> Result<BaseUrl> {
    let parsed = if context.settings.allow_http {
        BaseUrl::danger_parse_allowing_http(url)
    } else {
        BaseUrl::parse(url)
    };
    parsed.map_err(|error| match error {
        ConfigError::PlainHttp(_) => error.into(),
        _ => Failure::usage(format!(
            "{url:?} is not a provider's URL, such as https://login.example.com"
        )),
    })
}
