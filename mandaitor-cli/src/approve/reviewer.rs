//! The state that lasts for one `approve` or `reject` command, and the reads that offer a new
//! sign-in when the API refuses the token.
//!
//! `session`, `review`, `decision` and `outdated` each add the methods for their own step.

use jiff::Timestamp;
use mandaitor_sdk::model::{Consent, ErrorCode, Limited};
use mandaitor_sdk::{Error, TenantClient};

use super::lookup::{self, FoundConsent};
use super::recap::Recap;
use crate::config::Context;
use crate::failure::{Failure, Result};
use crate::ui::{self, prompt};
use crate::{auth, mock};

/// A signed-in person who is deciding requests.
pub struct Reviewer<'a> {
    pub context: &'a Context,
    pub client: TenantClient,
    /// The value of `--comment`.
    pub comment: Option<String>,
    /// Whether to follow an approved execution until its write has ended.
    pub waits_for_outcome: bool,
    /// Whether the card was opened from a list that the person can go back to.
    pub has_list: bool,
    pub recap: Recap,
}

impl<'a> Reviewer<'a> {
    pub async fn open(
        context: &'a Context,
        comment: Option<String>,
        waits_for_outcome: bool,
    ) -> Result<Self> {
        let client = context.decider().await?;
        Ok(Self {
            context,
            client,
            comment,
            waits_for_outcome,
            has_list: false,
            recap: Recap::default(),
        })
    }

    /// Returns the tenant's time. On a mock it can differ from this machine's.
    pub async fn now(&self) -> Timestamp {
        mock::tenant_time(self.context, &self.client).await
    }

    pub async fn inbox(&mut self) -> Result<Limited<Consent>> {
        self.read_or_sign_in(async |client| client.pending_consents().await).await
    }

    /// Finds the request with this id or record number. Fails if there is none, or several.
    pub async fn find(&mut self, name: &str) -> Result<FoundConsent> {
        let found = self.read_or_sign_in(async |client| lookup::search(client, name).await).await?;
        match lookup::at_most_one(found, name)? {
            Some(found) => Ok(found),
            None => Err(lookup::not_found(self.context, name).await),
        }
    }

    /// Runs `work`, and turns Ctrl-C into an error so that the cursor is restored and the recap is
    /// printed.
    pub async fn until_interrupted<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            Ok(()) = tokio::signal::ctrl_c() => Err(Failure::interrupted()),
            result = work(self) => result,
        }
    }

    /// Calls `read`, and calls it again each time that the person signs in again after a refusal.
    async fn read_or_sign_in<T>(
        &mut self,
        read: impl AsyncFn(&TenantClient) -> Result<T, Error>,
    ) -> Result<T> {
        loop {
            match read(&self.client).await {
                Err(error) if self.offer_sign_in(&error).await? => {}
                result => return Ok(result?),
            }
        }
    }

    /// Offers a new sign-in if that could fix `error` and there is a terminal to ask on. Returns
    /// `true` if the person signed in again, so that the call is worth repeating.
    pub async fn offer_sign_in(&mut self, error: &Error) -> Result<bool> {
        if !prompt::is_interactive() {
            return Ok(false);
        }
        let why = match error.api() {
            Some(refusal) if refusal.code == Some(ErrorCode::MfaRequired) => {
                "This needs a sign-in with MFA, so the decision was refused."
            }
            Some(refusal) if refusal.status == 401 => {
                "The API refuses your sign-in, which has probably expired."
            }
            _ => return Ok(false),
        };
        ui::note(why);
        let agrees = prompt::yes_or_no("Sign in again now?")? == Some(true);
        if agrees {
            self.client = auth::sign_in_again(self.context, &self.client).await?;
        }
        Ok(agrees)
    }
}
