//! The sign-in that `mandaitor login` stores, and the renewal of its token while a command runs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::secrecy::SecretString;
use mandaitor_sdk::{Connection, Credential, TenantClient};
use oauth2::{ClientSecret, RefreshToken, TokenResponse};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::tokens::{Registration, Tokens};
use crate::config::{Context, Home, StoredFile};
use crate::failure::{Failure, Result};
use crate::ui;

/// How long before its expiry a token is renewed.
const RENEW_BEFORE: SignedDuration = SignedDuration::from_secs(60);

/// A person's token, and what is needed to renew it. The type has no `Debug`, so that it cannot be
/// logged.
#[derive(Serialize, Deserialize)]
pub struct SignIn {
    token: String,
    renewal: Option<Renewal>,
}

#[derive(Serialize, Deserialize)]
struct Renewal {
    #[serde(flatten)]
    registration: Registration,
    refresh_token: Option<RefreshToken>,
}

/// Renews the stored sign-in for one client.
struct Renewer {
    stored: StoredFile<SignIn>,
    connection: Connection,
    /// The token that the client was last given.
    in_use: Mutex<String>,
    /// Set after a failed renewal, so that a run of failures causes only one warning.
    has_warned: AtomicBool,
}

impl SignIn {
    pub fn from_token(token: String) -> Self {
        Self { token, renewal: None }
    }

    pub fn from_provider(token: String, registration: Registration, tokens: &Tokens) -> Self {
        let refresh_token = tokens.refresh_token().cloned();
        // A client's secret is kept even with no refresh token, so that the next login has it.
        let is_worth_keeping = refresh_token.is_some() || registration.client_secret.is_some();
        let renewal =
            if is_worth_keeping { Some(Renewal { registration, refresh_token }) } else { None };
        Self { token, renewal }
    }

    pub fn token(&self) -> SecretString {
        self.token.as_str().into()
    }

    pub fn can_renew(&self) -> bool {
        self.renewal.as_ref().is_some_and(|renewal| renewal.refresh_token.is_some())
    }

    /// Returns the stored client secret, but only for the same issuer and client id, so that it is
    /// never sent to another provider.
    pub fn secret_for(self, client: &Registration) -> Option<ClientSecret> {
        let stored = self.renewal?.registration;
        let is_same_client = stored.issuer == client.issuer && stored.client_id == client.client_id;
        if is_same_client { stored.client_secret } else { None }
    }

    fn expires_soon(&self) -> bool {
        let expiry = Credential::person(&self.token())
            .ok()
            .and_then(|credential| credential.identity()?.expires_at);
        expiry.is_some_and(|expiry| expiry.duration_since(Timestamp::now()) < RENEW_BEFORE)
    }

    /// Exchanges the refresh token for a new token. Save the sign-in even after an error, because
    /// the refresh token may have been replaced or dropped.
    async fn renew(&mut self, connection: &Connection) -> Result<()> {
        let Some(Renewal { registration, refresh_token }) = &mut self.renewal else {
            return Ok(());
        };
        let Some(current) = refresh_token else { return Ok(()) };
        let tokens = match registration.refresh(connection, current).await {
            Ok(tokens) => tokens,
            Err(error) => {
                if error.is_refusal_with(&["invalid_grant"]) {
                    *refresh_token = None;
                }
                return Err(Failure::from(error));
            }
        };
        if let Some(next) = tokens.refresh_token() {
            *current = next.clone();
        }
        self.token = registration.api_token(&tokens, None)?;
        Ok(())
    }
}

impl Renewer {
    /// Returns the token to use from now on. If the renewal fails, this warns and returns `None`,
    /// and the API's refusal of the old token ends the command.
    async fn next_token(&self) -> Option<SecretString> {
        let mut in_use = self.in_use.lock().await;
        match self.renew(&in_use).await {
            Ok(sign_in) => {
                self.has_warned.store(false, Ordering::Relaxed);
                *in_use = sign_in?.token;
                Some(in_use.as_str().into())
            }
            Err(failure) => {
                if !self.has_warned.swap(true, Ordering::Relaxed) {
                    ui::warn(&format!("the sign-in could not be renewed: {}", failure.message));
                }
                None
            }
        }
    }

    /// Loads the stored sign-in, and renews it unless another command has already stored a fresh
    /// token. Returns `None` if the person has signed out.
    async fn renew(&self, in_use: &str) -> Result<Option<SignIn>> {
        // A refresh token may be valid only once, so two commands must not both use it.
        let _lock = self.stored.lock()?;
        let Some(mut sign_in) = self.stored.load()? else { return Ok(None) };
        if sign_in.can_renew() && (sign_in.token == in_use || sign_in.expires_soon()) {
            let renewed = sign_in.renew(&self.connection).await;
            self.stored.save(&sign_in)?;
            renewed?;
        }
        Ok(Some(sign_in))
    }
}

/// Returns the stored token without renewing it, even if it has expired.
pub fn token_on_disk(context: &Context) -> Result<Option<SecretString>> {
    Ok(context.sign_in_file()?.load()?.map(|sign_in| sign_in.token()))
}

impl Context {
    /// Returns the file that stores the sign-in for this profile and service.
    pub fn sign_in_file(&self) -> Result<StoredFile<SignIn>> {
        Home::find()?.sign_in(&self.profile_name, self.base_url())
    }

    /// Returns a client for the stored sign-in, or `None` if there is no sign-in. If the token can
    /// be renewed, the client renews it for as long as the command runs.
    pub async fn signed_in(&self) -> Result<Option<TenantClient>> {
        let stored = self.sign_in_file()?;
        let Some(sign_in) = stored.load()? else { return Ok(None) };
        if !sign_in.can_renew() {
            return self.client_for_token(&sign_in.token()).map(Some);
        }
        let renewer = Arc::new(Renewer {
            stored,
            connection: self.connection.clone(),
            in_use: Mutex::new(sign_in.token.clone()),
            has_warned: AtomicBool::new(false),
        });
        let renewed = if sign_in.expires_soon() { renewer.next_token().await } else { None };
        let credential =
            Credential::person(&renewed.unwrap_or(sign_in.token()))?.renewed_by(move || {
                let renewer = renewer.clone();
                async move { renewer.next_token().await }
            });
        Ok(Some(self.client_for_credential(credential)))
    }
}
