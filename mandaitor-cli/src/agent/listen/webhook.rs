//! Posts a delivery to the webhook, signed as Standard Webhooks 1.0 describes.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::prelude::*;
use jiff::Timestamp;
use mandaitor_sdk::internal::{http_client, read_variable};
use mandaitor_sdk::reqwest::Client;
use mandaitor_sdk::reqwest::header::CONTENT_TYPE;
use mandaitor_sdk::{BaseUrl, ConfigError};
use url::Url;

use crate::config::Context;
use crate::failure::{Failure, Result, error_with_root_cause};

const SECRET_VARIABLE: &str = "MANDAITOR_WEBHOOK_SECRET";
/// The shortest secret that Standard Webhooks allows.
const MIN_SECRET_BYTES: usize = 24;
/// The timeout of one post. It is shorter than the 45 s after which the SDK may hand out an
/// unacknowledged delivery again, so two posts of one delivery do not overlap.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct WebhookReceiver {
    url: Url,
    http: Client,
    key: hmac::Key,
}

impl WebhookReceiver {
    /// Checks the address and reads the signing secret. As for the base URL, plain HTTP beyond
    /// loopback needs `--allow-http`, and redirects are not followed.
    pub fn new(address: &str, context: &Context) -> Result<Self> {
        let url = checked_url(address, context.settings.allow_http)?;
        let http = http_client(&context.connection, &url)?.clone();
        Ok(Self { url, http, key: signing_key()? })
    }

    /// Returns the URL without its path and its query, which may contain a secret.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Posts `body`. Unless the receiver answers with a 2xx status, the error says what happened.
    pub async fn post(&self, id: &str, body: Vec<u8>) -> Result<(), String> {
        // The receiver compares this with its own clock, so it is the real time and not the mock's.
        let timestamp = Timestamp::now().as_second();
        let mut signed = hmac::Context::with_key(&self.key);
        signed.update(format!("{id}.{timestamp}.").as_bytes());
        signed.update(&body);
        let request = self
            .http
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signed.sign())))
            .timeout(TIMEOUT)
            .body(body);
        match request.send().await.map(|response| response.status()) {
            Ok(status) if status.is_success() => Ok(()),
            Ok(status) if status.is_redirection() => {
                Err(format!("it answered {status}, and redirects are not followed"))
            }
            Ok(status) => Err(format!("it answered {status}")),
            Err(error) => Err(error_with_root_cause(&error.without_url())),
        }
    }
}

fn checked_url(address: &str, allows_http: bool) -> Result<Url> {
    let url = Url::parse(address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| {
        Failure::usage("--forward-to is not an http or https URL")
            .hint("Write it as in http://127.0.0.1:3000/mandaitor.")
    })?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Failure::usage("--forward-to must not hold a user or a password")
            .hint("Have the receiver check each delivery's signature instead."));
    }
    match BaseUrl::parse(&url.origin().ascii_serialization()) {
        Err(error @ ConfigError::PlainHttp(_)) if !allows_http => Err(error.into()),
        _ => Ok(url),
    }
}

fn signing_key() -> Result<hmac::Key> {
    let secret = read_variable(SECRET_VARIABLE).unwrap_or_default().unwrap_or_default();
    let bytes = secret.trim().strip_prefix("whsec_").and_then(|it| BASE64_STANDARD.decode(it).ok());
    match bytes {
        Some(bytes) if bytes.len() >= MIN_SECRET_BYTES => {
            Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
        }
        _ => Err(Failure::no_credential(format!(
            "{SECRET_VARIABLE} must be `whsec_` and then at least {MIN_SECRET_BYTES} random \
             bytes in base64"
        ))
        .hint("Make one with `echo whsec_$(openssl rand -base64 32)`, and give it to the receiver too.")),
    }
}
