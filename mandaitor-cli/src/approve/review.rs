//! Showing one request and asking, until it is decided.

use mandaitor_sdk::internal::build;
use mandaitor_sdk::model::{Consent, ErrorCode, Limited};
use mandaitor_sdk::text::Card;
use mandaitor_sdk::{Error, TenantClient};

use super::decision::no_longer_pending;
use super::{card, lookup, needs_digest};
use crate::auth;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::ui::{self, prompt};

#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    Approve,
    Reject,
}

pub struct Reviewer<'a> {
    pub context: &'a Context,
    pub client: TenantClient,
    comment: Option<String>,
    pub follow: bool,
}

impl<'a> Reviewer<'a> {
    pub async fn open(context: &'a Context, comment: Option<String>, follow: bool) -> Result<Self> {
        Ok(Self { context, client: context.decider().await?, comment, follow })
    }

    pub async fn inbox(&mut self) -> Result<Limited<Consent>> {
        self.signed_in(async |client| client.pending_consents().await).await
    }

    pub async fn find(&mut self, id: &str) -> Result<Consent> {
        let found = self.signed_in(async |client| lookup::consent(client, id).await).await?;
        found.ok_or_else(|| lookup::not_found(id))
    }

    /// Shows the card and asks, until it is decided or skipped (`None`). What is sent is always
    /// the digest and the consent id of the card that was on the screen.
    pub async fn review(
        &mut self,
        mut consent: Consent,
        expected_digest: Option<String>,
        only: Option<Choice>,
    ) -> Result<Option<Exit>> {
        let mut before = None;
        if !lookup::is_pending(&consent) {
            let newer = lookup::replacement(&self.client, &consent)
                .await?
                .ok_or_else(|| no_longer_pending(&consent))?;
            before = Some(std::mem::replace(&mut consent, newer));
        }
        if expected_digest.is_some() && expected_digest != Card::of(&consent).digest {
            ui::warn(
                "the digest that you gave is not this card's. Read the card before you decide.",
            );
        }
        loop {
            let changes =
                before.take().map(|old| card::differences(&old, &consent)).unwrap_or_default();
            let lines =
                [card::heading(self.context, &self.client), card::lines(&consent, false), changes]
                    .concat();
            ui::to_stderr(&lines.join("\n"));
            let card = Card::of(&consent);
            let Some(choice) = ask(&card, only)? else { return Ok(None) };
            let comment = match &self.comment {
                Some(comment) => Some(comment.clone()),
                None => Some(prompt::line("Comment (Enter for none):")?)
                    .filter(|comment| !comment.is_empty()),
            };
            let error = match self.send(&consent, choice, card.digest, comment).await? {
                Ok(taken) => return self.see_through(taken, choice).await.map(Some),
                Err(error) => error,
            };
            if let Some(newer) = self.changed_to(&consent, &error).await? {
                before = Some(std::mem::replace(&mut consent, newer));
            } else if !self.offer_sign_in(&error).await? {
                return Err(error.into());
            }
            ui::to_stderr("");
        }
    }

    /// For a caller who has seen the card elsewhere. The API judges the digest that they give.
    pub async fn decide_unasked(
        &mut self,
        id: &str,
        choice: Choice,
        digest: Option<String>,
    ) -> Result<Exit> {
        let consent =
            lookup::consent(&self.client, id).await?.unwrap_or_else(|| unread_approval(id));
        match (choice, &consent.execution, &digest) {
            (Choice::Approve, Some(_), None) => return Err(needs_digest()),
            (Choice::Approve, None, Some(_)) => {
                return Err(Failure::usage(
                    "this is a plain consent request, which has no digest: pass --yes instead",
                ));
            }
            _ => {}
        }
        let error = match self.send(&consent, choice, digest.clone(), self.comment.clone()).await? {
            Ok(taken) => return self.see_through(taken, choice).await,
            Err(error) => error,
        };
        let Ok(Some(newer)) = self.changed_to(&consent, &error).await else {
            return Err(error.into());
        };
        if prompt::is_interactive() {
            let shown = if newer == consent {
                newer
            } else {
                self.client.consent(&consent.consent_id).await.unwrap_or(newer)
            };
            return self.review(shown, digest, None).await?.ok_or_else(|| error.into());
        }
        let changes =
            if newer == consent { Vec::new() } else { card::differences(&consent, &newer) };
        ui::to_stderr(&[card::lines(&newer, false), changes].concat().join("\n"));
        Err(error.into())
    }

    /// The card as it now is, if `error` says that the one shown is out of date.
    async fn changed_to(&self, shown: &Consent, error: &Error) -> Result<Option<Consent>> {
        match error.code() {
            Some(ErrorCode::DigestMismatch | ErrorCode::ApprovalSuperseded) => {
                Ok(lookup::replacement(&self.client, shown).await?)
            }
            _ => Ok(None),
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
    async fn offer_sign_in(&mut self, error: &Error) -> Result<bool> {
        let why = match error.api() {
            _ if !prompt::is_interactive() => return Ok(false),
            Some(refusal) if refusal.code == Some(ErrorCode::MfaRequired) => {
                "This needs a sign-in with MFA, so nothing was decided."
            }
            Some(refusal) if refusal.status == 401 => {
                "Your sign-in has expired, so nothing was decided."
            }
            _ => return Ok(false),
        };
        // A long sitting can outlast a token that is still renewable.
        let renewed = self.context.person().await?;
        let expiry =
            |client: &TenantClient| client.credential().identity().and_then(|it| it.expires_at);
        if expiry(&renewed) > expiry(&self.client) && self.context.settings.token.is_none() {
            self.client = renewed;
            return Ok(true);
        }
        ui::note(why);
        let agrees = prompt::agrees("Sign in again now?")?;
        if agrees {
            self.client = auth::sign_in_again(self.context).await?;
        }
        Ok(agrees)
    }
}

/// Enter alone skips.
fn ask(card: &Card, only: Option<Choice>) -> Result<Option<Choice>> {
    if only == Some(Choice::Reject) {
        return Ok(prompt::agrees(&format!("Reject {}?", card.stakes))?.then_some(Choice::Reject));
    }
    loop {
        let answer =
            prompt::afresh(&format!("Approve {}? [a]pprove, [r]eject, [s]kip:", card.stakes))?;
        match answer.to_lowercase().as_str() {
            "a" | "approve" | "y" | "yes" if card.is_understood => {
                return Ok(Some(Choice::Approve));
            }
            "a" | "approve" | "y" | "yes" => {
                let typed = prompt::afresh(
                    "If you have read the raw object, type \"approve unrecognized\" to confirm:",
                )?;
                return Ok((typed == "approve unrecognized").then_some(Choice::Approve));
            }
            "r" | "reject" => return Ok(Some(Choice::Reject)),
            "" | "s" | "skip" | "n" | "no" => return Ok(None),
            _ => ui::note("Type a, r or s, then Enter."),
        }
    }
}

/// An approver may be allowed to decide what they cannot read. The API then says what `id` is.
fn unread_approval(id: &str) -> Consent {
    let card = build!(mandaitor_sdk::model::ApprovalCard { execution_id: Some(id.to_owned()) });
    build!(Consent { execution: Some(card) })
}
