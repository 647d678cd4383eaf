//! Chooses the credential for a person's, an approver's or an administrator's command.

use mandaitor_sdk::TenantClient;

use crate::config::Context;
use crate::failure::{Failure, Result};
use crate::ui::prompt;

impl Context {
    /// Returns a client that acts as a person, with `MANDAITOR_TOKEN` or else the stored sign-in.
    /// It never uses an API key.
    pub async fn person(&self) -> Result<TenantClient> {
        if let Some(token) = &self.settings.token {
            return self.with_checked_tenant(self.client_for_token(token)?).await;
        }
        let not_signed_in = || {
            self.with_credential_hint(
                Failure::no_credential("you are not signed in"),
                "Run `mandaitor login`, with the same --profile if any, or set MANDAITOR_TOKEN \
                 and name no profile.",
            )
        };
        self.with_checked_tenant(self.signed_in().await?.ok_or_else(not_signed_in)?).await
    }

    /// Like [`person`](Self::person), for a command that approves or rejects. Without a terminal
    /// the stored sign-in is refused, so that an agent with a shell does not approve its own
    /// request by accident.
    pub async fn decider(&self) -> Result<TenantClient> {
        if self.settings.token.is_none() && !prompt::is_interactive() {
            let message =
                "with no terminal, deciding takes the approver's token from MANDAITOR_TOKEN alone";
            return Err(Failure::no_credential(message)
                .hint("The stored sign-in counts only where a person can be asked."));
        }
        self.person().await
    }

    /// Returns a client with the first of `MANDAITOR_TOKEN`, `MANDAITOR_API_KEY` and the stored
    /// sign-in that is available.
    pub async fn administrator(&self) -> Result<TenantClient> {
        if self.settings.api_key.is_some() {
            self.with_checked_tenant(self.settings.tenant_client()?).await
        } else {
            self.person().await
        }
    }
}
