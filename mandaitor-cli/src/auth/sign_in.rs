//! The stored sign-in, and its renewal.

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

const RENEW_BEFORE: SignedDuration = SignedDuration::from_secs(60);

/// It has no `Debug`, so that it cannot be logged.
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
    has_warned: AtomicBool,
}

impl SignIn {
    pub fn from_token(token: String) -> Self {
        Self { token, renewal: None }
    }

    pub fn from_provider(token: String, registration: Registration, tokens: &Tokens) -> Self {
        let refresh_token = tokens.refresh_token().cloned();
        let is_of_use = refresh_token.is_some() || registration.client_secret.is_some();
        Self { token, renewal: is_of_use.then_some(Renewal { registration, refresh_token }) }
    }

    pub fn token(&self) -> SecretString {
        self.token.as_str().into()
    }

    pub fn can_renew(&self) -> bool {
        self.renewal.as_ref().is_some_and(|renewal| renewal.refresh_token.is_some())
    }

    /// A secret goes only to the client and the issuer that it was given for.
    pub fn secret_of(self, client: &Registration) -> Option<ClientSecret> {
        let own = self.renewal?.registration;
        own.client_secret
            .filter(|_| own.issuer == client.issuer && own.client_id == client.client_id)
    }

    fn is_ending(&self) -> bool {
        let expiry =
            Credential::person(&self.token()).ok().and_then(|it| it.identity()?.expires_at);
        expiry.is_some_and(|expiry| expiry.duration_since(Timestamp::now()) < RENEW_BEFORE)
    }

    /// Even after an error it may have changed, because the provider has spent its refresh token.
    async fn renew(&mut self, connection: &Connection) -> Result<()> {
        let Some(Renewal { registration, refresh_token }) = &mut self.renewal else {
            return Ok(());
        };
        let Some(to_spend) = refresh_token else { return Ok(()) };
        let tokens = match registration.refresh(connection, to_spend).await {
            Ok(tokens) => tokens,
            Err(stopped) => {
                if stopped.is_refusal_with(&["invalid_grant"]) {
                    *refresh_token = None;
                }
                return Err(Failure::from(stopped));
            }
        };
        if let Some(next) = tokens.refresh_token() {
            *to_spend = next.clone();
        }
        self.token = registration.token_in(&tokens, None)?;
        Ok(())
    }
}

impl Renewer {
    /// If it fails, the API's refusal of the old token ends the command.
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

    async fn renew(&self, in_use: &str) -> Result<Option<SignIn>> {
        // A refresh token may be good only once, so two commands must not both spend it.
        let _lock = self.stored.lock()?;
        let Some(mut sign_in) = self.stored.load()? else { return Ok(None) };
        if sign_in.can_renew() && (sign_in.token == in_use || sign_in.is_ending()) {
            let renewed = sign_in.renew(&self.connection).await;
            self.stored.save(&sign_in)?;
            renewed?;
        }
        Ok(Some(sign_in))
    }
}

/// The stored token as it is, even if it has ended.
pub fn token_on_disk(context: &Context) -> Result<Option<SecretString>> {
    Ok(context.sign_in()?.load()?.map(|sign_in| sign_in.token()))
}

impl Context {
    pub fn sign_in(&self) -> Result<StoredFile<SignIn>> {
        Home::find()?.sign_in(&self.profile_name, self.base_url())
    }

    /// A client for the stored sign-in, whose token is renewed for as long as the command runs.
    pub async fn signed_in(&self) -> Result<Option<TenantClient>> {
        let stored = self.sign_in()?;
        let Some(sign_in) = stored.load()? else { return Ok(None) };
        if !sign_in.can_renew() {
            return self.client_for(&sign_in.token()).map(Some);
        }
        let renewer = Arc::new(Renewer {
            stored,
            connection: self.connection.clone(),
            in_use: Mutex::new(sign_in.token.clone()),
            has_warned: AtomicBool::new(false),
        });
        let renewed = if sign_in.is_ending() { renewer.next_token().await } else { None };
        let credential =
            Credential::person(&renewed.unwrap_or(sign_in.token()))?.renewed_by(move || {
                let renewer = renewer.clone();
                async move { renewer.next_token().await }
            });
        Ok(Some(self.client_with(credential)))
    }
}
