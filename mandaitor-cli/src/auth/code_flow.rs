//! The authorization code flow with PKCE, for a native app (RFC 8252).

use oauth2::{CsrfToken, PkceCodeChallenge};

use super::authorization::AuthorizationRequest;
use super::callback::Callback;
use super::tokens::{ProviderError, ProviderHttp, Tokens};
use crate::ui;

/// Sends the person to the provider, waits for the authorization code, and exchanges it. Returns
/// the tokens, and the nonce that was sent.
pub async fn run(
    request: &AuthorizationRequest<'_>,
    opens_browser: bool,
) -> Result<(Tokens, String), ProviderError> {
    let callback = Callback::listen(request.provider).await?;
    let client = request
        .registration
        .client()
        .set_auth_uri(request.discovery.authorization_endpoint.clone())
        .set_redirect_uri(callback.redirect_uri.clone());
    let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
    let nonce = CsrfToken::new_random().into_secret();
    let (mut url, state) = client
        .authorize_url(CsrfToken::new_random)
        .add_scopes(request.scopes.clone())
        .add_extra_param("nonce", &nonce)
        .set_pkce_challenge(challenge)
        .url();
    url.query_pairs_mut()
        .extend_pairs(&request.parameters)
        .extend_pairs(request.prompt().map(|prompt| ("prompt", prompt)));

    ui::to_stderr(&format!("Sign in at this address:\n{url}"));
    if opens_browser {
        // This gets its own thread because a text browser would block. A failure is ignored,
        // because the address is on the screen.
        std::thread::spawn(move || webbrowser::open(url.as_str()));
    } else {
        ui::note(
            "A browser on another machine ends at a page that does not load. Paste that page's \
             address here, and press Enter. Esc gives up.",
        );
    }
    let code = callback.wait_for_code(state, !opens_browser).await?;
    let mut exchange = client.exchange_code(code).set_pkce_verifier(verifier);
    if let Some(resource) = &request.registration.resource {
        exchange = exchange.add_extra_param("resource", resource);
    }
    Ok((exchange.request_async(&ProviderHttp(&request.context.connection)).await?, nonce))
}
