//! Changing a mandate's terms with no outage. The API cannot edit a mandate, so a new one is made
//! and bound, and only then is the old one revoked. Each step looks for what is there first.

use clap::Args;
use jiff::Timestamp;
use mandaitor_sdk::TenantClient;
use mandaitor_sdk::internal::build;
use mandaitor_sdk::model::{
    Agent, Limits, Mandate, MandateFlaw, MandateStatus, NewMandate, RELEASE_ACTION,
};
use serde_json::Value;

use super::terms::Terms;
use super::{view, waiting};
use crate::args::example;
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::ui::prompt::Confirm;
use crate::{mock, ui};

/// The key in a replacement's `metadata` that names the mandate which it replaces.
pub const REPLACES: &str = "replaces";

/// Change a mandate's limits, plants, approver or expiry, with no outage
///
/// It makes a new mandate, which keeps each term that you do not give. The old one is revoked only
/// once the new one is active, bound and backed by a person. Run again, it goes on where it stopped.
#[derive(Args)]
#[command(after_help = example("mandates replace mdt_01J9 --max-amount 250000\nmandates replace mdt_01J9 --plant 1000,2000 --expires 90d"))]
#[command(mut_arg("plant", |it| it.help("Every plant that the new mandate covers; may be repeated")))]
#[command(mut_arg("currency", |it| it.help("The currency of --approval-above and --max-amount; the old mandate's unless set")))]
#[command(mut_arg("approver", |it| it.help("The new approver, as their `whoami` shows them")))]
#[command(mut_arg("expires", |it| it.help("When the new mandate ends: a time, a UTC date or a length from now")))]
pub struct Replace {
    /// The id of the mandate to replace
    id: String,
    #[command(flatten)]
    terms: Terms,
    /// Stop requiring an approval with MFA for every release
    #[arg(long, conflicts_with = "require_mfa")]
    no_mfa: bool,
    /// The reason for the revocation, which goes on the audit trail
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    #[command(flatten)]
    confirm: Confirm,
}

impl Replace {
    pub async fn run(mut self, context: &Context, client: &TenantClient) -> Result<Exit> {
        self.terms.now = mock::tenant_time(context, client).await;
        let old = client.mandate(&self.id).await?;
        let wanted = self.wanted(&old, client)?;
        let others = other_mandates(client, &old, &wanted).await?;
        let planned = as_mandate(&wanted);
        let earlier = self.made_earlier(&others, &old, &planned)?;
        let id = &old.mandate_id;
        match (&old.status, &earlier) {
            (Some(MandateStatus::Revoked), Some(new)) => return finished(context, &old, new),
            (Some(MandateStatus::Revoked), None) => {
                let hint = match others.last() {
                    Some(present) => format!(
                        "The agent's newest mandate is {}: run this with its id.",
                        present.mandate_id
                    ),
                    None => "`mandaitor setup` and `mandaitor mandates create` make a new one."
                        .to_owned(),
                };
                return Err(Failure::usage(format!(
                    "{id} is revoked, so there is nothing to replace"
                ))
                .hint(hint));
            }
            (Some(MandateStatus::Suspended), _) => {
                return Err(Failure::usage(format!(
                    "{id} is suspended, and a replacement would let the agent act again"
                ))
                .hint(format!(
                    "If that is wanted, run `mandaitor mandates reactivate {id}` first."
                )));
            }
            _ => {}
        }
        let agent = agent_of(client, &wanted).await?;
        if earlier.is_none() && has_same_terms(&old, &planned) {
            return Err(Failure::usage(format!("that changes nothing in {}", view::summary(&old)))
                .hint(
                    "Give the new terms, such as --max-amount, --plant, --approver or --expires. --currency needs both amounts.",
                ));
        }
        self.agree_on(client, &old, earlier.as_ref().unwrap_or(&planned)).await?;

        let resumable = |error| {
            Failure::from(error).hint(format!(
                "Run the same command again: it goes on from here, and duplicates nothing. {id} is \
                 revoked last."
            ))
        };
        let is_made_now = earlier.is_none();
        let new_id = match earlier {
            Some(new) => new.mandate_id,
            None => client.create_mandate(&wanted).await.map_err(resumable)?.mandate_id,
        };
        if !agent.mandate_ids.iter().flatten().any(|bound| *bound == new_id) {
            client.bind_agent(&agent.agent_id, &new_id).await.map_err(resumable)?;
        }
        let new = client.mandate(&new_id).await.map_err(resumable)?;
        check_in_force(&old, &new, is_made_now)?;
        let reason = match &self.reason {
            Some(reason) => format!("Replaced by {new_id}: {reason}"),
            None => format!("Replaced by {new_id}"),
        };
        client.revoke_mandate_with_reason(id, &reason).await.map_err(resumable)?;
        finished(context, &old, &new)
    }

    /// The old mandate's terms, with those that the flags give.
    fn wanted(&self, old: &Mandate, client: &TenantClient) -> Result<NewMandate> {
        let mut wanted = self.terms.applied_to(old, client)?;
        if let Some(Value::Object(constraints)) =
            wanted.constraints.as_mut().filter(|_| self.no_mfa)
        {
            constraints.remove("require_mfa");
        }
        let mut metadata =
            old.metadata.as_ref().and_then(Value::as_object).cloned().unwrap_or_default();
        metadata.insert(REPLACES.to_owned(), old.mandate_id.as_str().into());
        wanted.metadata = Some(metadata.into());
        Ok(wanted)
    }

    /// The mandate that an earlier run made, or any other that already has the wanted terms.
    fn made_earlier(
        &self,
        others: &[Mandate],
        old: &Mandate,
        wanted: &Mandate,
    ) -> Result<Option<Mandate>> {
        for other in others {
            // A length such as 90d gives a later time on each run.
            let ends_alike = if self.terms.names_expiry() {
                self.terms.expiry_is_met_by(other)
            } else {
                other.limits().expires_at == wanted.limits().expires_at
            };
            if ends_alike && has_same_terms_but_expiry(other, wanted) {
                return Ok(Some(other.clone()));
            }
        }
        match others.iter().find(|other| replaces(other, old)) {
            Some(begun) if has_same_terms(old, wanted) => Ok(Some(begun.clone())),
            _ if old.status == Some(MandateStatus::Revoked) => Ok(None),
            Some(other) => Err(Failure::usage(format!(
                "{} has an unfinished replacement with other terms: {}",
                old.mandate_id,
                view::summary(other)
            ))
            .hint(format!(
                "To finish it, run this with no terms. To start over, first revoke {}.",
                other.mandate_id
            ))),
            None => Ok(None),
        }
    }

    async fn agree_on(&self, client: &TenantClient, old: &Mandate, new: &Mandate) -> Result<()> {
        if let Some(end) = new.limits().expires_at.filter(|&end| end <= self.terms.now) {
            return Err(Failure::usage(format!(
                "the new mandate would have expired at {end:.0}: pass --expires"
            )));
        }
        let (old_terms, new_terms) = (view::terms(old), view::terms(new));
        let beside = |((label, was), (_, becomes)): ((String, String), (String, String))| {
            let change = if was == becomes {
                format!("{was} (unchanged)")
            } else {
                format!("{was}  ->  {becomes}")
            };
            (label, change)
        };
        ui::note(&format!("{} and its replacement:", old.mandate_id));
        ui::to_stderr(
            &ui::rows(&Vec::from_iter(old_terms.0.into_iter().zip(new_terms.0).map(beside)))
                .join("\n"),
        );
        let left_out = Vec::from_iter(old.extra.keys().filter(|field| *field != "proof"));
        if !left_out.is_empty() {
            ui::warn(&format!(
                "the meaning of these fields is not known, and they are not copied: {}",
                ui::listed(&left_out)
            ));
        }
        waiting::tell(client, &old.mandate_id, waiting::AFTER_A_REPLACEMENT).await;
        self.confirm
            .that(&format!("This revokes {} once its replacement is in force.", old.mandate_id))
    }
}

/// The same agent's other mandates that have not ended.
async fn other_mandates(
    client: &TenantClient,
    old: &Mandate,
    wanted: &NewMandate,
) -> Result<Vec<Mandate>> {
    let mut others = super::delegated_to(client, &wanted.delegate.subject_id).await?;
    others.retain(|other| other.mandate_id != old.mandate_id && !view::has_ended(other));
    Ok(others)
}

fn as_mandate(new: &NewMandate) -> Mandate {
    let new = new.clone();
    build!(Mandate {
        principal: Some(new.principal),
        delegate: Some(new.delegate),
        scope: Some(new.scope),
        constraints: new.constraints,
        expires_at: new.expires_at,
    })
}

fn has_same_terms(one: &Mandate, other: &Mandate) -> bool {
    has_same_terms_but_expiry(one, other) && one.limits().expires_at == other.limits().expires_at
}

fn has_same_terms_but_expiry(one: &Mandate, other: &Mandate) -> bool {
    let limits = |mandate: &Mandate| build!(Limits { expires_at: None, ..mandate.limits() });
    one.has_readable_limits() && one.scope == other.scope && limits(one) == limits(other)
}

/// The id of the mandate that this command made `new` to replace.
pub fn replaced_by(new: &Mandate) -> Option<&str> {
    new.metadata.as_ref()?.get(REPLACES)?.as_str()
}

fn replaces(new: &Mandate, old: &Mandate) -> bool {
    replaced_by(new) == Some(&old.mandate_id)
}

async fn agent_of(client: &TenantClient, mandate: &NewMandate) -> Result<Agent> {
    let did = &mandate.delegate.subject_id;
    let agents = client.agents().all().await?;
    match agents.iter().find(|agent| agent.did.as_deref() == Some(did)) {
        Some(agent) => Ok(agent.clone()),
        None if agents.iter().any(|agent| agent.did.is_none()) => {
            Err(Failure::unread("the agents' DIDs"))
        }
        None => {
            Err(Failure::usage(format!("the mandate's delegate, {did}, is not a registered agent"))
                .hint("Use `mandaitor mandates create --file` and `mandaitor mandates revoke`."))
        }
    }
}

/// This command creates a mandate as a person or to wait for one, so its own are backed by a person
/// once they are active, whether or not the service says who created them.
fn check_in_force(old: &Mandate, new: &Mandate, is_made_now: bool) -> Result<()> {
    let (old_id, new_id) = (&old.mandate_id, &new.mandate_id);
    let unfinished = |why: String, next_step: String| {
        let message = format!("{old_id} is not revoked, because {why}");
        Err(Failure::new(Exit::NotFinished, "NOT_FINISHED", message).hint(next_step))
    };
    if new.status == Some(MandateStatus::PendingApproval) {
        let next_step = format!(
            "A person must run `mandaitor mandates approve {new_id}`. Then run this again."
        );
        return unfinished(format!("{new_id} waits for a person's approval"), next_step);
    }
    let look = format!(
        "Look at it with `mandaitor mandates show {new_id}`, and revoke one of the two yourself."
    );
    let stops = |flaw: &MandateFlaw| {
        matches!(flaw, MandateFlaw::NotActive(_) | MandateFlaw::NoPerson | MandateFlaw::Expired(_))
    };
    if let Some(flaw) = new.flaws(RELEASE_ACTION, Timestamp::now()).into_iter().find(stops) {
        return unfinished(format!("{new_id} is not in force: {flaw}"), look);
    }
    let is_backed = is_made_now || replaces(new, old) || new.has_person_behind_it();
    if new.status != Some(MandateStatus::Active) || !is_backed {
        return unfinished(
            format!("it is not known whether {new_id} is active and backed by a person"),
            look,
        );
    }
    Ok(())
}

fn finished(context: &Context, old: &Mandate, new: &Mandate) -> Result<Exit> {
    context
        .out
        .done(new, &format!("{} replaces {}, which is revoked.", new.mandate_id, old.mandate_id))
}
