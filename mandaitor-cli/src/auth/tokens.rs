//! Calls a provider's token endpoint, checks the tokens that it returns, and converts its errors to
//! failures.

use std::time::Duration;

use mandaitor_sdk::internal::{TokenKind, http_client, jws};
use mandaitor_sdk::{Connection, reqwest};
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse,
    BasicTokenType,
};
use oauth2::{
    AccessToken, AuthType, ClientId, ClientSecret, EndpointNotSet, EndpointSet, ErrorResponseType,
    HttpRequest, HttpResponse, RefreshToken, RequestTokenError, Scope, StandardErrorResponse,
    StandardRevocableToken, TokenResponse, TokenUrl,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use crate::failure::{Exit, Failure, Result, error_with_root_cause};

pub const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// An oauth2 client that has only its token endpoint set.
type OAuthClient = oauth2::Client<
    BasicErrorResponse,
    Tokens,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointSet,
>;

/// A token endpoint's response. Only the tokens are parsed, because providers write `expires_in`,
/// `scope` and `token_type` in many ways.
#[derive(Debug, Serialize, Deserialize)]
pub struct Tokens {
    #[serde(default = "empty_token")]
    access_token: AccessToken,
    id_token: Option<AccessToken>,
    refresh_token: Option<RefreshToken>,
}

/// This program's registration as an OAuth client at one provider. It is stored with the sign-in,
/// for renewals.
#[derive(Serialize, Deserialize)]
pub struct Registration {
    pub issuer: String,
    pub client_id: ClientId,
    pub token_endpoint: TokenUrl,
    pub client_secret: Option<ClientSecret>,
    /// Whether the secret is sent in the request's body, in place of HTTP Basic authentication.
    #[serde(default)]
    pub secret_in_body: bool,
    /// Which of the provider's tokens is sent to the API.
    #[serde(default)]
    pub token_kind: TokenKind,
    /// The `resource` parameter of each token request (RFC 8707).
    pub resource: Option<String>,
    /// The scopes to send with a renewal. Most providers need none, and keep those of the sign-in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub renewal_scopes: Vec<Scope>,
}

/// Why a provider returned no tokens.
pub enum ProviderError {
    /// The provider sent an OAuth error. Callers choose a fallback by its code.
    Refused { code: String, description: Option<String> },
    /// Anything else, such as a network error or a cancelled sign-in.
    Failed(Failure),
}

impl Registration {
    pub fn client(&self) -> OAuthClient {
        let client = oauth2::Client::new(self.client_id.clone())
            .set_token_uri(self.token_endpoint.clone())
            .set_auth_type(if self.secret_in_body {
                AuthType::RequestBody
            } else {
                AuthType::BasicAuth
            });
        match &self.client_secret {
            Some(secret) => client.set_client_secret(secret.clone()),
            None => client,
        }
    }

    pub async fn refresh(
        &self,
        connection: &Connection,
        refresh_token: &RefreshToken,
    ) -> Result<Tokens, ProviderError> {
        let client = self.client();
        let mut request =
            client.exchange_refresh_token(refresh_token).add_scopes(self.renewal_scopes.clone());
        if let Some(resource) = &self.resource {
            request = request.add_extra_param("resource", resource);
        }
        Ok(request.request_async(&ProviderHttp(connection)).await?)
    }

    /// Returns the token to send to the API. Fails if the provider did not return that kind, or
    /// returned an ID token that is not for this sign-in.
    pub fn api_token(&self, tokens: &Tokens, nonce: Option<&str>) -> Result<String> {
        let id_token = tokens.id_token.as_ref().filter(|token| !token.secret().is_empty());
        if let Some(id_token) = id_token {
            self.check_id_token(id_token.secret(), nonce)?;
        }
        let token = match self.token_kind {
            TokenKind::Id => id_token,
            TokenKind::Access => Some(&tokens.access_token).filter(|it| !it.secret().is_empty()),
        };
        let token = token.ok_or_else(|| {
            Failure::no_credential(format!(
                "the provider gave no {}",
                token_kind_name(self.token_kind)
            ))
            .hint("An ID token needs the scope openid, and --token chooses which one is sent.")
        })?;
        Ok(token.secret().clone())
    }

    /// Checks the ID token's issuer, audience and nonce.
    ///
    /// Its signature is not checked: the token came straight from the token endpoint, so TLS
    /// authenticates it (OpenID Connect Core §3.1.3.7). The API checks the signature of the token
    /// that it is sent.
    fn check_id_token(&self, id_token: &str, nonce: Option<&str>) -> Result<()> {
        let claims: Value = jws::unverified_claims(id_token).unwrap_or_default();
        // Google may leave out the scheme.
        let bare_issuer = self.issuer.split_once("://").map(|(_, rest)| rest);
        let has_our_issuer = claims["iss"] == self.issuer || claims["iss"].as_str() == bare_issuer;
        let is_our_client = |audience: &Value| audience == self.client_id.as_str();
        let has_our_audience = match &claims["aud"] {
            Value::Array(audiences) => audiences.iter().any(is_our_client),
            audience => is_our_client(audience),
        };
        let wrong = if !has_our_issuer {
            "issuer"
        } else if !has_our_audience {
            "audience"
        } else if nonce.is_some_and(|nonce| claims["nonce"] != nonce) {
            "nonce"
        } else {
            return Ok(());
        };
        Err(Failure::no_credential(format!(
            "the provider's ID token is not for this sign-in, because its {wrong} is another"
        )))
    }
}

pub fn token_kind_name(kind: TokenKind) -> &'static str {
    match kind {
        TokenKind::Id => "ID token",
        TokenKind::Access => "access token",
    }
}

impl TokenResponse for Tokens {
    type TokenType = BasicTokenType;

    fn access_token(&self) -> &AccessToken {
        &self.access_token
    }

    fn token_type(&self) -> &BasicTokenType {
        &BasicTokenType::Bearer
    }

    fn expires_in(&self) -> Option<Duration> {
        None
    }

    fn refresh_token(&self) -> Option<&RefreshToken> {
        self.refresh_token.as_ref().filter(|token| !token.secret().is_empty())
    }

    fn scopes(&self) -> Option<&Vec<Scope>> {
        None
    }
}

fn empty_token() -> AccessToken {
    AccessToken::new(String::new())
}

impl ProviderError {
    pub fn is_refusal_with(&self, codes: &[&str]) -> bool {
        matches!(self, Self::Refused { code, .. } if codes.contains(&code.as_str()))
    }
}

impl<T> From<RequestTokenError<std::io::Error, StandardErrorResponse<T>>> for ProviderError
where
    T: ErrorResponseType + AsRef<str> + std::fmt::Display + 'static,
{
    fn from(error: RequestTokenError<std::io::Error, StandardErrorResponse<T>>) -> Self {
        Self::Failed(match error {
            RequestTokenError::ServerResponse(refusal) => {
                let description = refusal.error_description().cloned();
                return Self::Refused { code: refusal.error().as_ref().to_owned(), description };
            }
            RequestTokenError::Request(cause) => {
                let message =
                    format!("the provider cannot be reached: {}", error_with_root_cause(&cause));
                Failure::new(Exit::Unreachable, "NO_PROVIDER", message)
            }
            // The parser's own message could quote a token.
            RequestTokenError::Parse(cause, _) => Failure::no_credential(format!(
                "the provider's answer is not the JSON of OAuth 2.0 (at `{}`)",
                cause.path()
            )),
            RequestTokenError::Other(why) => {
                Failure::no_credential(format!("the provider's answer cannot be used: {why}"))
            }
        })
    }
}

impl From<Failure> for ProviderError {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<ProviderError> for Failure {
    fn from(error: ProviderError) -> Self {
        let (code, description) = match error {
            ProviderError::Refused { code, description } => (code, description),
            ProviderError::Failed(failure) => return failure,
        };
        let hint = match code.as_str() {
            "invalid_client" | "unauthorized_client" | "invalid_request" => {
                "Check --client-id, and that this client may sign in this way. If it has a secret, \
                 set MANDAITOR_CLIENT_SECRET."
            }
            "invalid_scope" => "Name the scopes that this client may ask for with --scope.",
            "expired_token" => "The code was not entered in time. Sign in again.",
            _ => {
                "Sign in again. If you did not decline, ask your administrator whether you may use \
                 this client, with its scopes and audience."
            }
        };
        let description = description.map(|text| format!(": {text}")).unwrap_or_default();
        Self::no_credential(format!("the provider refused with {code}{description}")).hint(hint)
    }
}

/// Sends the oauth2 crate's requests over this program's connection, so that they use its proxy and
/// its root certificates.
pub struct ProviderHttp<'a>(pub &'a Connection);

impl<'a> oauth2::AsyncHttpClient<'a> for ProviderHttp<'_> {
    type Error = std::io::Error;
    type Future = futures_util::future::BoxFuture<'a, std::io::Result<HttpResponse>>;

    fn call(&'a self, request: HttpRequest) -> Self::Future {
        Box::pin(send(self.0, request))
    }
}

async fn send(connection: &Connection, request: HttpRequest) -> std::io::Result<HttpResponse> {
    let exchange = async {
        let mut request = reqwest::Request::try_from(request)?;
        *request.timeout_mut() = Some(CALL_TIMEOUT);
        let url: Url = request.url().clone();
        let answer = http_client(connection, &url)?.execute(request).await?;
        let status = answer.status();
        let headers = answer.headers().clone();
        let mut response = HttpResponse::new(answer.bytes().await?.into());
        *response.status_mut() = status;
        *response.headers_mut() = headers;
        Ok::<_, Box<dyn std::error::Error + Send + Sync>>(response)
    };
    exchange.await.map_err(std::io::Error::other)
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
        let id_token = jws::UnsignedToken::new(&json!({}), claims).unwrap().with_signature(b"x");
        let tokens = serde_json::from_value(json!({ "id_token": id_token })).unwrap();
        registration.api_token(&tokens, Some("ours")).is_ok()
    }

    #[test]
    fn an_id_token_for_another_issuer_client_or_sign_in_is_refused() {
        let valid = json!({ "iss": "https://id.example", "aud": "cli", "nonce": "ours" });
        assert!(accepts(&valid));
        for claim in ["iss", "aud", "nonce"] {
            let mut other = valid.clone();
            other[claim] = "another".into();
            assert!(!accepts(&other), "{claim}");
        }
    }
}
