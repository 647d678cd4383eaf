//! The device flow (RFC 8628), in which the person enters a code on another device.

use mandaitor_sdk::internal::format_value;
use mandaitor_sdk::text::visible;
use oauth2::{
    AsyncHttpClient, DeviceAuthorizationUrl, PkceCodeChallenge, PkceCodeVerifier,
    StandardDeviceAuthorizationResponse,
};
use serde_json::{Map, Value};

use super::authorization::AuthorizationRequest;
use super::tokens::{ProviderError, ProviderHttp, Tokens};
use crate::ui::{self, prompt};

/// A code that waits to be entered.
pub struct DeviceCode {
    response: StandardDeviceAuthorizationResponse,
    /// The PKCE verifier, if the provider demanded a challenge.
    verifier: Option<PkceCodeVerifier>,
}

/// Asks the provider for a code, to pass to [`finish`]. Returns `None` if the provider has no
/// device flow.
pub async fn start(
    request: &AuthorizationRequest<'_>,
) -> Result<Option<DeviceCode>, ProviderError> {
    let Some(endpoint) = &request.discovery.device_authorization_endpoint else {
        return Ok(None);
    };
    // RFC 8628 has no PKCE, so a challenge is sent only if the provider refuses a request without
    // one.
    match request_code(request, endpoint, None).await {
        Ok(response) => Ok(Some(DeviceCode { response, verifier: None })),
        Err(error) if error.is_refusal_with(&["invalid_request"]) => {
            let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
            let response = request_code(request, endpoint, Some(&challenge)).await?;
            Ok(Some(DeviceCode { response, verifier: Some(verifier) }))
        }
        Err(error) => Err(error),
    }
}

async fn request_code(
    request: &AuthorizationRequest<'_>,
    endpoint: &DeviceAuthorizationUrl,
    challenge: Option<&PkceCodeChallenge>,
) -> Result<StandardDeviceAuthorizationResponse, ProviderError> {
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
        let mut response = ProviderHttp(&request.context.connection).call(call).await?;
        if let Ok(fields) = serde_json::from_slice(response.body()) {
            *response.body_mut() = normalized(fields).to_string().into();
        }
        std::io::Result::Ok(response)
    };
    Ok(exchange.request_async(&http).await?)
}

/// Repairs a response that the oauth2 crate would refuse: some providers write seconds as strings,
/// or send the address under two names. It also keeps both durations within limits.
fn normalized(mut fields: Map<String, Value>) -> Value {
    for (name, max_seconds) in [("interval", 60), ("expires_in", 3600)] {
        if let Some(value) = fields.get_mut(name)
            && let Ok(seconds) = format_value(value).parse::<u64>()
        {
            *value = seconds.clamp(1, max_seconds).into();
        }
    }
    if fields.contains_key("verification_uri") {
        fields.remove("verification_url");
    }
    fields.into()
}

/// Shows the code, and polls until the person has signed in or presses Esc, or the code expires.
pub async fn finish(
    request: &AuthorizationRequest<'_>,
    device_code: &DeviceCode,
) -> Result<Tokens, ProviderError> {
    ui::to_stderr(&format!(
        "On any device with a browser, open this address:\n{}\nEnter this code there: {}",
        visible(device_code.response.verification_uri()),
        visible(device_code.response.user_code().secret()),
    ));
    let _spinner = ui::spinner("Waiting for you to sign in; Esc gives up");
    let client = request.registration.client();
    let mut exchange = client.exchange_device_access_token(&device_code.response);
    if let Some(resource) = &request.registration.resource {
        exchange = exchange.add_extra_param("resource", resource);
    }
    if let Some(verifier) = &device_code.verifier {
        exchange = exchange.add_extra_param("code_verifier", verifier.secret());
    }
    // The oauth2 crate keeps polling after a failed call, but gives up on a response that it cannot
    // parse. A 5xx or a 429 is therefore turned into a failed call.
    let http = |call| async {
        let response = ProviderHttp(&request.context.connection).call(call).await?;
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
