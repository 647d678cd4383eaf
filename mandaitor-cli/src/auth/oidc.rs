//! OpenID Connect's code flow with PKCE, for a native app (RFC 8252).

use std::time::Duration;

use mandaitor_sdk::internal::{http_client, jws};
use mandaitor_sdk::{BaseUrl, ConfigError, reqwest};
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse,
    BasicTokenType,
};
use oauth2::{
    AuthUrl, ClientId, CsrfToken, EndpointNotSet, EndpointSet, ExtraTokenFields, HttpRequest,
    HttpResponse, PkceCodeChallenge, RedirectUrl, RefreshToken, Scope, StandardRevocableToken,
    StandardTokenResponse, TokenResponse, TokenUrl,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::SignIn;
use super::callback::Callback;
use crate::config::{Context, Provider};
use crate::failure::{Exit, Failure, Result, explain};
use crate::ui::{self, prompt};

const DEFAULT_CLIENT_ID: &str = "mandaitor-cli";
const CALL_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, Serialize, Deserialize)]
struct IdToken {
    id_token: Option<String>,
}

impl ExtraTokenFields for IdToken {}

type Tokens = StandardTokenResponse<IdToken, BasicTokenType>;
type Client<HasToken> = oauth2::Client<
    BasicErrorResponse,
    Tokens,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    HasToken,
>;

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    authorization_endpoint: AuthUrl,
    token_endpoint: TokenUrl,
    #[serde(default)]
    scopes_supported: Vec<String>,
}

/// This program, as one provider knows it.
#[derive(Serialize, Deserialize)]
struct Registration {
    issuer: String,
    client_id: ClientId,
    token_endpoint: TokenUrl,
}

#[derive(Serialize, Deserialize)]
pub struct Renewal {
    #[serde(flatten)]
    registration: Registration,
    refresh_token: RefreshToken,
}

pub async fn sign_in(
    context: &Context,
    provider: &Provider,
    open_browser: bool,
    anew: bool,
) -> Result<SignIn> {
    let discovery = discover(context, provider).await?;
    let client_id =
        ClientId::new(provider.client_id.clone().unwrap_or_else(|| DEFAULT_CLIENT_ID.to_owned()));
    let registration = Registration {
        issuer: discovery.issuer,
        client_id,
        token_endpoint: discovery.token_endpoint,
    };
    let callback = Callback::listen(provider.port.unwrap_or(0)).await?;
    let client = registration
        .client()
        .set_auth_uri(discovery.authorization_endpoint)
        .set_redirect_uri(RedirectUrl::from_url(callback.url.clone()));

    let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
    let nonce = CsrfToken::new_random().into_secret();
    let offers = |scope: &str| discovery.scopes_supported.iter().any(|offered| offered == scope);
    let scopes = ["openid", "email", "offline_access"]
        .into_iter()
        .filter(|scope| *scope == "openid" || offers(scope));
    // A refresh token needs `consent` (OpenID Connect Core §11).
    let mut prompts = Vec::new();
    if anew {
        prompts.push("login");
    }
    if offers("offline_access") {
        prompts.push("consent");
    }
    let (mut url, state) = client
        .authorize_url(CsrfToken::new_random)
        .add_scopes(scopes.map(|scope| Scope::new(scope.to_owned())))
        .add_extra_param("nonce", &nonce)
        .set_pkce_challenge(challenge)
        .url();
    if !prompts.is_empty() {
        url.query_pairs_mut().append_pair("prompt", &prompts.join(" "));
    }
    if let (None, Some(tenant)) = (&provider.issuer, context.settings.tenant()) {
        url.query_pairs_mut().append_pair("tenant", tenant);
    }

    ui::to_stderr(&format!("Sign in at this address:\n{url}"));
    if open_browser && (prompt::is_interactive() || std::env::var_os("BROWSER").is_some()) {
        // The address is on the screen if this fails, and a text browser would block.
        std::thread::spawn(move || webbrowser::open(url.as_str()));
    }
    let code = callback.code(state).await?;
    let http = |request| send(context, request);
    let tokens = client.exchange_code(code).set_pkce_verifier(verifier).request_async(&http).await;
    registration.accept(
        tokens.map_err(|error| refused("the sign-in failed", &error))?,
        Some(&nonce),
        None,
    )
}

pub async fn renew(
    context: &Context,
    Renewal { registration, refresh_token }: Renewal,
) -> Result<SignIn> {
    let http = |request| send(context, request);
    let tokens =
        registration.client().exchange_refresh_token(&refresh_token).request_async(&http).await;
    registration.accept(
        tokens.map_err(|error| refused("the sign-in could not be renewed", &error))?,
        None,
        Some(refresh_token),
    )
}

impl Registration {
    fn client(&self) -> Client<EndpointSet> {
        Client::new(self.client_id.clone()).set_token_uri(self.token_endpoint.clone())
    }

    /// The ID token came straight from the token endpoint, so TLS stands in for its signature
    /// (OpenID Connect Core §3.1.3.7). The API checks that signature on every call.
    fn accept(
        self,
        tokens: Tokens,
        nonce: Option<&str>,
        kept: Option<RefreshToken>,
    ) -> Result<SignIn> {
        let token = tokens.extra_fields().id_token.clone().unwrap_or_default();
        let claims: Value = jws::unverified_claims(&token).unwrap_or_default();
        let is_us = |audience: &Value| audience == self.client_id.as_str();
        let is_for_us =
            claims["aud"].as_array().map_or(is_us(&claims["aud"]), |all| all.iter().any(is_us));
        if claims["iss"] != self.issuer
            || !is_for_us
            || nonce.is_some_and(|nonce| claims["nonce"] != nonce)
        {
            return Err(Failure::no_credential(
                "the provider gave no ID token for this sign-in: its issuer, audience or nonce is \
                 another",
            ));
        }
        let refresh_token = tokens.refresh_token().cloned().or(kept);
        Ok(SignIn {
            token,
            renewal: refresh_token
                .map(|refresh_token| Renewal { registration: self, refresh_token }),
        })
    }
}

async fn discover(context: &Context, provider: &Provider) -> Result<Discovery> {
    let ask_for_flags =
        "Pass --issuer and --client-id, which your administrator has, or use --with-token.";
    let issuer = match &provider.issuer {
        Some(issuer) => secure(context, issuer)?,
        None if *context.base_url() == BaseUrl::default() => {
            Err(Failure::usage("no identity provider is set").hint(ask_for_flags))?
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
                explain(error)
            ),
        )
        .hint(ask_for_flags)
    };
    let request = http_client(&context.connection, &url)?.get(url.clone()).timeout(CALL_TIMEOUT);
    let body = async { request.send().await?.error_for_status()?.bytes().await }
        .await
        .map_err(|error| unusable(&error))?;
    let discovery: Discovery = serde_json::from_slice(&body).map_err(|error| unusable(&error))?;
    // OpenID Connect Discovery §4.3.
    if secure(context, &discovery.issuer)?.canonical() != issuer.canonical() {
        return Err(Failure::usage(format!(
            "{issuer} calls itself {}: pass that as --issuer if you trust it",
            discovery.issuer
        )));
    }
    for endpoint in [discovery.authorization_endpoint.url(), discovery.token_endpoint.url()] {
        secure(context, &endpoint[..url::Position::AfterPath])?;
    }
    Ok(discovery)
}

/// A provider's URLs are held to the same rule on plain HTTP as the API's.
fn secure(context: &Context, url: &str) -> Result<BaseUrl> {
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

async fn send(context: &Context, request: HttpRequest) -> std::io::Result<HttpResponse> {
    let exchange = async {
        let mut request = reqwest::Request::try_from(request)?;
        *request.timeout_mut() = Some(CALL_TIMEOUT);
        let url: Url = request.url().clone();
        let answer = http_client(&context.connection, &url)?.execute(request).await?;
        let status = answer.status();
        let headers = answer.headers().clone();
        let mut response = HttpResponse::new(answer.bytes().await?.into());
        *response.status_mut() = status;
        *response.headers_mut() = headers;
        Ok::<_, Box<dyn std::error::Error + Send + Sync>>(response)
    };
    exchange.await.map_err(std::io::Error::other)
}

fn refused(what: &str, error: &dyn std::error::Error) -> Failure {
    Failure::no_credential(format!("{what}: {}", explain(error)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn accepts(claims: &Value) -> bool {
        let registration: Registration = serde_json::from_value(json!({
            "issuer": "https://id.example",
            "client_id": "cli",
            "token_endpoint": "https://id.example/token",
        }))
        .unwrap();
        let id_token = jws::Unsigned::new(&json!({}), claims).unwrap().with_signature(b"x");
        let tokens = json!({ "access_token": "a", "token_type": "bearer", "id_token": id_token });
        registration.accept(serde_json::from_value(tokens).unwrap(), Some("ours"), None).is_ok()
    }

    #[test]
    fn an_id_token_for_another_issuer_client_or_sign_in_is_refused() {
        let sound = json!({ "iss": "https://id.example", "aud": "cli", "nonce": "ours" });
        assert!(accepts(&sound));
        for claim in ["iss", "aud", "nonce"] {
            let mut other = sound.clone();
            other[claim] = "another".into();
            assert!(!accepts(&other), "{claim}");
        }
    }
}
