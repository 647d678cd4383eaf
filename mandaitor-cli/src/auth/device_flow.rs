//! Signing in by a code that is entered on another device (RFC 8628).

use mandaitor_sdk::internal::plain;
use mandaitor_sdk::text::visible;
use oauth2::{
    AsyncHttpClient, DeviceAuthorizationUrl, PkceCodeChallenge, PkceCodeVerifier,
    StandardDeviceAuthorizationResponse,
};
use serde_json::{Map, Value};

use super::authorization::Request;
use super::tokens::{Http, Stopped, Tokens};
use crate::ui::{self, prompt};

/// A code that waits to be entered.
pub struct Started {
    response: StandardDeviceAuthorizationResponse,
    /// What proves the PKCE challenge, if the provider demanded one.
    verifier: Option<PkceCodeVerifier>,
}

/// `None` if the provider has no device flow.
pub async fn start(request: &Request<'_>) -> Result<Option<Started>, Stopped> {
    let Some(endpoint) = &request.discovery.device_authorization_endpoint else {
        return Ok(None);
    };
    // PKCE is no part of RFC 8628, so it goes only to a provider that refuses a request without it.
    match ask_for_a_code(request, endpoint, None).await {
        Ok(response) => Ok(Some(Started { response, verifier: None })),
        Err(stopped) if stopped.is_refusal_with(&["invalid_request"]) => {
            let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
            let response = ask_for_a_code(request, endpoint, Some(&challenge)).await?;
            Ok(Some(Started { response, verifier: Some(verifier) }))
        }
        Err(stopped) => Err(stopped),
    }
}

async fn ask_for_a_code(
    request: &Request<'_>,
    endpoint: &DeviceAuthorizationUrl,
    challenge: Option<&PkceCodeChallenge>,
) -> Result<StandardDeviceAuthorizationResponse, Stopped> {
    let client = request.registration.client().set_device_authorization_url(endpoint.clone());
    let mut exchange = client.exchange_device_code().add_scopes(request.scopes.clone());
    for (name, value) in &request.parameters {
        exchange = exchange.add_extra_param(*name, value);
    }
    if let Some(challenge) = challenge {
        exchange = exchange
            .add_extra_param("code_challenge", challenge.as_str())
            .add_extra_param("code_challenge_method", challenge.method().as_str());
    }
    let http = |call| async {
        let mut response = Http(&request.context.connection).call(call).await?;
        if let Ok(fields) = serde_json::from_slice(response.body()) {
            *response.body_mut() = tidied(fields).to_string().into();
        }
        std::io::Result::Ok(response)
    };
    Ok(exchange.request_async(&http).await?)
}

/// Some providers write seconds as text, or the address under two names, which oauth2 refuses.
fn tidied(mut fields: Map<String, Value>) -> Value {
    for (name, most) in [("interval", 60), ("expires_in", 3600)] {
        if let Some(value) = fields.get_mut(name)
            && let Ok(seconds) = plain(value).parse::<u64>()
        {
            *value = seconds.clamp(1, most).into();
        }
    }
    if fields.contains_key("verification_uri") {
        fields.remove("verification_url");
    }
    fields.into()
}

pub async fn finish(request: &Request<'_>, started: &Started) -> Result<Tokens, Stopped> {
    ui::to_stderr(&format!(
        "On any device with a browser, open this address:\n{}\nEnter this code there: {}",
        visible(started.response.verification_uri()),
        visible(started.response.user_code().secret()),
    ));
    let _spinner = ui::spinner("Waiting for you to sign in; Esc gives up");
    let client = request.registration.client();
    let mut exchange = client.exchange_device_access_token(&started.response);
    if let Some(resource) = &request.registration.resource {
        exchange = exchange.add_extra_param("resource", resource);
    }
    if let Some(verifier) = &started.verifier {
        exchange = exchange.add_extra_param("code_verifier", verifier.secret());
    }
    // oauth2 goes on polling after a call that fails, and gives up at an answer that it cannot read.
    let http = |call| async {
        let response = Http(&request.context.connection).call(call).await?;
        if response.status().is_server_error() || response.status() == 429 {
            return Err(std::io::Error::other(response.status().to_string()));
        }
        Ok(response)
    };
    tokio::select! {
        tokens = exchange.request_async(&http, tokio::time::sleep, None) => Ok(tokens?),
        failure = prompt::cancellation() => Err(failure.into()),
    }
}
