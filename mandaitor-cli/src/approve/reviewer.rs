//! The state that lasts for one `approve` or `reject` command, and the reads that offer a new
//! sign-in when the API refuses the token.
//!
//! `session`, `review`, `decision` and `outdated` each add the methods for their own step.

use jiff::Timestamp;
use mandaitor_sdk::model::{Consent, ErrorCode, Limited};
use mandaitor_sdk::{Error, TenantClient};

use super::lookup::{self, Found};
use super::recap::Recap;
use crate::config::Context;
use crate::failure::{Failure, Result};
use crate::ui::{self, prompt};
use crate::{auth, mock};

pub struct Reviewer<'a> {
    pub context: &'a Context,
    pub client: TenantClient,
    pub comment: Option<String>,
    pub follow: bool,
    /// Whether there is a list to go back to.
    pub has_list: bool,
    pub recap: Recap,
}

impl<'a> Reviewer<'a> {
    pub async fn open(context: &'a Context, comment: Option<String>, follow: bool) -> Result<Self> {
        let client = context.decider().await?;
        Ok(Self { context, client, comment, follow, has_list: false, recap: Recap::default() })
    }

    pub async fn now(&self) -> Timestamp {
        mock::tenant_time(self.context, &self.client).await
    }

    pub async fn inbox(&mut self) -> Result<Limited<Consent>> {
        self.signed_in(async |client| client.pending_consents().await).await
    }

    pub async fn find(&mut self, name: &str) -> Result<Found> {
        let found = self.signed_in(async |client| lookup::search(client, name).await).await?;
        match lookup::only(found, name)? {
            Some(found) => Ok(found),
            None => Err(lookup::not_found(self.context, name).await),
        }
    }

    /// Turns Ctrl-C into an error, so that the cursor comes back and the recap is printed.
    pub async fn until_interrupted<T>(
        &mut self,
        work: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        tokio::select! {
            biased;
            Ok(()) = tokio::signal::ctrl_c() => Err(Failure::interrupted()),
            ended = work(self) => ended,
        }
    }

    async fn signed_in<T>(
        &mut self,
        read: impl AsyncFn(&TenantClient) -> Result<T, Error>,
    ) -> Result<T> {
        loop {
            match read(&self.client).await {
                Err(error) if self.offer_sign_in(&error).await? => {}
                read => return Ok(read?),
            }
        }
    }

    /// True if the person has signed in anew, so that it is worth trying again.
    pub async fn offer_sign_in(&mut self, error: &Error) -> Result<bool> {
        let why = match error.api() {
            _ if !prompt::is_interactive() => return Ok(false),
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
