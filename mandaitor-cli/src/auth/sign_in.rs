//! The stored sign-in, and its renewal.

use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::Credential;
use mandaitor_sdk::secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::oidc;
use crate::config::{Context, Home, Stored};
use crate::failure::Result;
use crate::ui;

const RENEW_BEFORE: SignedDuration = SignedDuration::from_secs(60);

/// It has no `Debug`, so that it cannot be logged.
#[derive(Serialize, Deserialize)]
pub struct SignIn {
    pub token: String,
    pub renewal: Option<oidc::Renewal>,
}

impl SignIn {
    pub fn token(&self) -> SecretString {
        self.token.as_str().into()
    }

    fn is_ending(&self) -> bool {
        let expiry =
            Credential::person(&self.token()).ok().and_then(|it| it.identity()?.expires_at);
        expiry.is_some_and(|expiry| expiry.duration_since(Timestamp::now()) < RENEW_BEFORE)
    }
}

/// The stored token as it is, even if it has ended.
pub fn token_on_disk(context: &Context) -> Result<Option<SecretString>> {
    Ok(context.sign_in()?.load()?.map(|sign_in| sign_in.token()))
}

/// The stored token, renewed if it is about to end. If that fails, the API's refusal says so.
pub async fn stored_token(context: &Context) -> Result<Option<SecretString>> {
    let stored = context.sign_in()?;
    if stored.load()?.is_some_and(|sign_in| sign_in.renewal.is_some() && sign_in.is_ending()) {
        // A refresh token may be good only once, so two commands must not both spend it.
        let _lock = stored.lock()?;
        if let Some(renewal) =
            stored.load()?.filter(SignIn::is_ending).and_then(|sign_in| sign_in.renewal)
        {
            match oidc::renew(context, renewal).await {
                Ok(renewed) => stored.save(&renewed)?,
                Err(failure) => ui::warn(&failure.message),
            }
        }
    }
    token_on_disk(context)
}

impl Context {
    pub fn sign_in(&self) -> Result<Stored<SignIn>> {
        Home::find()?.sign_in(&self.profile_name, self.base_url())
    }
}
