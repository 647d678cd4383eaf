//! `mandaitor mandates replace`: creates a copy of a mandate with some terms changed, and revokes
//! the original once the copy is in force.
//!
//! The copy's metadata names the original, so that a second run finds the copy and resumes.

use clap::Args;
use mandaitor_sdk::TenantClient;
use mandaitor_sdk::model::{Agent, Mandate, MandateStatus, NewMandate};
use serde_json::Value;

use super::late_stop::LateStop;
use super::lookup::delegated_to;
use super::plan::{Grant, Plan, as_mandate, has_same_terms, has_same_terms_but_expiry};
use super::terms::TermFlags;
use super::{events, marks, view, waiting};
use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::ui::prompt::ConfirmFlag;
use crate::{mock, ui};

/// Change a mandate's limits, plants, approver or expiry, with no outage
///
/// It makes a new mandate, which keeps each term that you do not give. The old one is revoked only
/// once the new one is active, bound and backed by a person. Run again, it goes on where it stopped.
#[derive(Args)]
#[command(after_help = example("mandates replace mdt_01J9 --max-amount 250000\nmandates replace mdt_01J9 --plant 1000,2000 --expires 90d"))]
#[command(mut_arg("plant", |arg| arg.help("Every plant that the new mandate covers; may be repeated")))]
#[command(mut_arg("currency", |arg| arg.help("The currency of --approval-above and --max-amount; the old mandate's unless set")))]
#[command(mut_arg("approver", |arg| arg.help("The new approver, as their `whoami` shows them")))]
#[command(mut_arg("expires", |arg| arg.help("When the new mandate ends: a time, a UTC date or a length from now")))]
pub struct Replace {
    /// The id of the mandate to replace
    id: String,
    #[command(flatten)]
    terms: TermFlags,
    /// Stop requiring an approval with MFA for every release
    #[arg(long, conflicts_with = "require_mfa")]
    no_mfa: bool,
    /// The reason for the revocation, which goes on the audit trail
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    confirm: ConfirmFlag,
}

impl Replace {
    pub async fn run(mut self, context: &Context, client: &TenantClient) -> Result<Exit> {
        self.terms.now = mock::tenant_time(context, client).await;
        let old = client.mandate(&self.id).await?;
        let wanted = self.wanted_terms(&old, client)?;
        let others = other_mandates(client, &old, &wanted).await?;
        let grant = self.choose_grant(others.clone(), &old, &wanted)?;
        let id = &old.mandate_id;
        match (&old.status, &grant) {
            // The replacement is complete already, as after an earlier run.
            (Some(MandateStatus::Revoked), Grant::Keep(new)) => {
                return print_success(context, &old, new);
            }
            (Some(MandateStatus::Revoked), Grant::Create(_)) => {
                return Err(nothing_to_replace(&old, &others));
            }
            (Some(MandateStatus::Suspended), _) => {
                return Err(Failure::usage(format!(
                    "{id} is suspended, and a replacement would let the agent act again"
                ))
                .hint(format!(
                    "If that is wanted, run `mandaitor mandates reactivate {id}` first."
                )));
            }
            (Some(MandateStatus::Expired), _) => check_was_not_suspended(client, id).await?,
            _ => {}
        }
        let agent = agent_of(client, &wanted).await?;
        let is_created_now = matches!(grant, Grant::Create(_));
        if is_created_now && has_same_terms(&old, &grant.to_mandate()) {
            return Err(Failure::usage(format!("that changes nothing in {}", view::summary(&old)))
                .hint(
                    "Give the new terms, such as --max-amount, --plant, --approver or --expires. --currency needs both amounts.",
                ));
        }
        self.review_and_confirm(client, &old, &grant.to_mandate()).await?;

        // The question may have stood for an hour.
        if let Some(stop) = LateStop::find_in_status(client, &old).await? {
            return Err(stop.failure().hint("Nothing was changed."));
        }

        let resumable = |error| {
            Failure::from(error).hint(format!(
                "Run the same command again: it goes on from here, and duplicates nothing. {id} is \
                 revoked last."
            ))
        };
        let mut plan = Plan { agent, grants: vec![grant], to_revoke: vec![old.clone()] };
        let new_id = plan.create_and_bind(client).await.map_err(resumable)?.remove(0).mandate_id;
        if let Some(stop) = LateStop::find_in_status(client, &old).await.map_err(resumable)? {
            return Err(stop.revoke_replacement(client, &new_id).await);
        }
        let new = client.mandate(&new_id).await.map_err(resumable)?;
        let is_own = |new: &Mandate| is_created_now || replaces(new, &old);
        let in_force = plan.check_in_force(std::slice::from_ref(&new), is_own)?;
        let mut reason = format!("{}{new_id}", marks::REPLACED_BY);
        if let Some(user_reason) = &self.reason {
            reason += &format!(": {user_reason}");
        }
        let revocation = plan.revoke_old(client, in_force, &reason).await;
        match LateStop::find_in_events(client, &old, revocation.is_ok()).await {
            Ok(Some(stop)) => return Err(stop.suspend_replacement(client, &new_id).await),
            Ok(None) => {}
            Err(error) => ui::warn(&format!(
                "it is not known whether someone stopped {id} at the last moment: {error}. \
                 `mandaitor events --mandate {id}` shows that."
            )),
        }
        revocation.map_err(resumable)?;
        print_success(context, &old, &new)
    }

    /// Returns the replacement: the old mandate with the flags applied, and marked as replacing it.
    fn wanted_terms(&self, old: &Mandate, client: &TenantClient) -> Result<NewMandate> {
        let mut wanted = self.terms.applied_to(old, client)?;
        if self.no_mfa
            && let Some(Value::Object(constraints)) = &mut wanted.constraints
        {
            constraints.remove("require_mfa");
        }
        let mut metadata = marks::foreign_metadata(old.metadata.as_ref());
        metadata.insert(marks::REPLACES.to_owned(), old.mandate_id.as_str().into());
        wanted.metadata = Some(metadata.into());
        Ok(wanted)
    }

    /// Keeps one of the agent's `others` if it has the wanted terms, such as the mandate that an
    /// earlier run created. Otherwise see [`resume_or_create`].
    fn choose_grant(
        &self,
        mut others: Vec<Mandate>,
        old: &Mandate,
        wanted: &NewMandate,
    ) -> Result<Grant> {
        let planned = as_mandate(wanted);
        let has_wanted_terms = |other: &Mandate| {
            // A length such as 90d gives a later time on each run, so it is not compared exactly.
            if self.terms.has_expiry() {
                Ok(self.terms.expiry_matches(other) && has_same_terms_but_expiry(other, &planned))
            } else {
                Ok(has_same_terms(other, &planned))
            }
        };
        Grant::choose(&mut others, has_wanted_terms, |others| {
            resume_or_create(others, old, wanted, &planned)
        })
    }

    /// Shows what the replacement changes, and asks the user to confirm it. Fails first if the new
    /// mandate would have expired already.
    async fn review_and_confirm(
        &self,
        client: &TenantClient,
        old: &Mandate,
        new: &Mandate,
    ) -> Result<()> {
        if let Some(end) = new.limits().expires_at.filter(|&end| end <= self.terms.now) {
            return Err(Failure::usage(format!(
                "the new mandate would have expired at {end:.0}: pass --expires"
            )));
        }
        let left_out: Vec<_> = old.extra.keys().filter(|field| *field != "proof").collect();
        if !left_out.is_empty() {
            ui::warn(&format!(
                "the meaning of these fields is not known, and they are not copied: {}",
                ui::comma_separated(&left_out)
            ));
        }
        waiting::print_list(client, &old.mandate_id, waiting::AFTER_A_REPLACEMENT).await;
        // The terms are printed last, so that they are still on the screen at the prompt.
        ui::note(&format!("{} and its replacement:", old.mandate_id));
        ui::to_stderr(&view::old_beside_new(view::terms(old), view::terms(new)).lines().join("\n"));
        self.confirm
            .confirm(&format!("This revokes {} once its replacement is in force.", old.mandate_id))
    }
}

/// Fails if an expired mandate was suspended when it expired, which its status no longer shows.
async fn check_was_not_suspended(client: &TenantClient, id: &str) -> Result<()> {
    if events::lasting_suspension(&client.mandate_events(id).all().await?).is_none() {
        return Ok(());
    }
    Err(Failure::usage(format!(
        "{id} was suspended when it expired, and a replacement would let the agent act again"
    ))
    .hint("If that is wanted, make a new mandate with `mandaitor mandates create`."))
}

/// Chooses the grant when none of the agent's `others` has the wanted terms. `planned` is the
/// preview of `wanted`.
///
/// If a replacement of `old` was begun with other terms, it is resumed only when the flags change
/// nothing. It is an error to start a second replacement while `old` is not yet revoked.
fn resume_or_create(
    others: &[Mandate],
    old: &Mandate,
    wanted: &NewMandate,
    planned: &Mandate,
) -> Result<Grant> {
    if let Some(begun) = others.iter().find(|other| replaces(other, old)) {
        let is_unfinished = old.status != Some(MandateStatus::Revoked);
        // `tenant apply` can split a mandate into several, so `begun` may be only one of them.
        if is_unfinished && marks::tenant_file_mark(begun).is_some() {
            let message = format!("`tenant apply` has begun to replace {}", old.mandate_id);
            return Err(Failure::usage(message)
                .hint("To finish it, run `mandaitor tenant apply FILE` again."));
        }
        if has_same_terms(old, planned) {
            return Ok(Grant::Keep(begun.clone().into()));
        }
        if is_unfinished {
            return Err(Failure::usage(format!(
                "{} has an unfinished replacement with other terms: {}",
                old.mandate_id,
                view::summary(begun)
            ))
            .hint(format!(
                "To finish it, run this with no terms. To start over, first revoke {}.",
                begun.mandate_id
            )));
        }
    }
    Ok(Grant::Create(wanted.clone().into()))
}

/// Returns the same agent's other mandates that have not ended.
async fn other_mandates(
    client: &TenantClient,
    old: &Mandate,
    wanted: &NewMandate,
) -> Result<Vec<Mandate>> {
    let mut others = delegated_to(client, &wanted.delegate.subject_id).await?;
    others.retain(|other| other.mandate_id != old.mandate_id && !view::has_ended(other));
    Ok(others)
}

fn replaces(new: &Mandate, old: &Mandate) -> bool {
    marks::replaced_mandate_id(new) == Some(&old.mandate_id)
}

/// Returns the registered agent that is the mandate's delegate.
async fn agent_of(client: &TenantClient, mandate: &NewMandate) -> Result<Agent> {
    let did = &mandate.delegate.subject_id;
    let agents = client.agents().all().await?;
    match agents.iter().find(|agent| agent.did.as_deref() == Some(did)) {
        Some(agent) => Ok(agent.clone()),
        None if agents.iter().any(|agent| agent.did.is_none()) => {
            Err(Failure::unreadable_answer("the agents' DIDs"))
        }
        None => {
            Err(Failure::usage(format!("the mandate's delegate, {did}, is not a registered agent"))
                .hint("Use `mandaitor mandates create --file` and `mandaitor mandates revoke`."))
        }
    }
}

/// Returns the failure for an `old` mandate that is revoked. `others` are the agent's mandates
/// that have not ended.
fn nothing_to_replace(old: &Mandate, others: &[Mandate]) -> Failure {
    let id = &old.mandate_id;
    let hint = match others.last() {
        Some(present) => {
            format!("The agent's newest mandate is {}: run this with its id.", present.mandate_id)
        }
        None => "`mandaitor setup` and `mandaitor mandates create` make a new one.".to_owned(),
    };
    Failure::usage(format!("{id} is revoked, so there is nothing to replace")).hint(hint)
}

fn print_success(context: &Context, old: &Mandate, new: &Mandate) -> Result<Exit> {
    context
        .out
        .done(new, &format!("{} replaces {}, which is revoked.", new.mandate_id, old.mandate_id))
}
