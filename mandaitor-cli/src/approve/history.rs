//! What a person decided, and what expired before they did.

use clap::Args;
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use mandaitor_sdk::model::{Consent, ConsentStatus, Mandate, Time};
use mandaitor_sdk::text::Card;
use mandaitor_sdk::{ExecutionState, TenantClient};

use super::lookup;
use crate::args::{example, one_of};
use crate::config::Context;
use crate::failure::{Exit, Failure, Result};
use crate::filter::{Filter, Period, PeriodFlags, is_wanted};
use crate::mock;
use crate::ui::{self, known};

const DEFAULT_PERIOD: SignedDuration = SignedDuration::from_hours(30 * 24);
const RECENT: SignedDuration = SignedDuration::from_hours(7 * 24);
const CALLS_AT_ONCE: usize = 4;
const ENDINGS: &[&str] = &["APPROVED", "REJECTED", "EXPIRED"];

/// List what you decided, and what expired before you did
///
/// It lists the newest first, and goes back 30 days unless you give --since or --until.
#[derive(Args)]
#[command(after_help = example("history --since 7d\nhistory --status expired"))]
pub struct History {
    #[command(flatten)]
    period: PeriodFlags,
    /// List only the requests that ended in this way
    #[arg(long, ignore_case = true, value_parser = one_of::<ConsentStatus>(ENDINGS))]
    status: Option<ConsentStatus>,
}

struct Ended {
    consent: Consent,
    /// An approval that is past its expiry may still say that it is pending.
    status: Option<ConsentStatus>,
    at: Option<Time>,
}

impl History {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let client = context.person().await?;
        let now = mock::tenant_time(context, &client).await;
        let period = self.period.period(context, &client).await?.or_since(now - DEFAULT_PERIOD);
        let (ended, sieve) = read(context, &client, &period, self.status, now).await?;
        sieve.warn_of_doubts();
        if context.out.is_json() {
            return context.out.list(&Vec::from_iter(ended.iter().map(|it| &it.consent)), &[]);
        }
        if ended.is_empty() {
            let since = period.since.map(|since| format!(" since {}", ui::local_time(since)));
            ui::note(&format!("No such request of yours was found{}.", since.unwrap_or_default()));
            return Ok(Exit::Done);
        }
        let rows = stream::iter(&ended).map(|it| row(&client, it)).buffered(CALLS_AT_ONCE);
        let mut table = ui::table_lines(&["WHEN", "REQUEST", "ENDED"], rows.collect().await);
        let mut lines = vec![table.remove(0)];
        for (row, Ended { consent, .. }) in table.into_iter().zip(&ended) {
            lines.push(row);
            lines.extend(
                consent
                    .comment
                    .iter()
                    .flat_map(|it| it.lines())
                    .flat_map(|it| ui::wrap(it, "  > ", "  > ")),
            );
        }
        context.out.lines(&lines);
        Ok(Exit::Done)
    }
}

/// Tells of requests that expired lately, since they leave the inbox without a word.
pub async fn mention_expiries(context: &Context, client: &TenantClient, now: Timestamp) {
    let period = Period::default().or_since(now - RECENT);
    match read(context, client, &period, Some(ConsentStatus::Expired), now).await {
        Ok((expired, _)) if expired.is_empty() => {}
        Ok((expired, sieve)) if !sieve.has_doubts() => ui::note(&format!(
            "{} expired undecided in the last 7 days: see `mandaitor history --status expired`.",
            expired.len()
        )),
        _ => ui::note("It is not known whether any expired lately; `mandaitor history` says why."),
    }
}

/// The API lists consent requests by mandate, so each mandate that names the person is read.
async fn read(
    context: &Context,
    client: &TenantClient,
    period: &Period,
    status: Option<ConsentStatus>,
    now: Timestamp,
) -> Result<(Vec<Ended>, Filter)> {
    let me = context.subject_id(client).ok_or_else(|| {
        Failure::usage("your subject id is not known, so your requests cannot be told from others")
            .hint("`mandaitor whoami` shows what is missing.")
    })?;
    let mut mandates = client.mandates().all().await?;
    mandates.retain(|mandate| may_ask(mandate, &me));
    let lists = stream::iter(&mandates).map(|mandate| consents_of(client, mandate, period));
    let consents = lists.buffered(CALLS_AT_ONCE).try_concat().await?;

    let sieve = Filter::default();
    let mut ended = Vec::from_iter(consents.into_iter().map(|consent| Ended::of(consent, now)));
    ended.retain(|Ended { consent, status: ending, at }| {
        let person = consent.decided_by.as_deref().or(consent.approver_subject_id.as_deref());
        let ending = ending.as_ref().map(ConsentStatus::as_str);
        sieve.passes(&[
            is_wanted(Some(&me), person),
            ending.map(|ending| ENDINGS.contains(&ending)),
            is_wanted(status.as_ref().map(ConsentStatus::as_str), ending),
            period.holds(at.as_ref()),
        ])
    });
    ended.sort_by_key(|it| std::cmp::Reverse(it.at.as_ref().and_then(Time::timestamp)));
    Ok((ended, sieve))
}

/// Whether the mandate names this person, or cannot be read well enough to tell.
fn may_ask(mandate: &Mandate, me: &str) -> bool {
    let is_anothers = mandate.principal.as_ref().is_some_and(|it| it.subject_id != me);
    !(is_anothers && mandate.has_readable_limits() && mandate.limits().approver != me)
}

/// The list has no cursor. Where it is cut within the period, each status gets a list of its own.
async fn consents_of(
    client: &TenantClient,
    mandate: &Mandate,
    period: &Period,
) -> Result<Vec<Consent>> {
    let reach = async |status| {
        let list = client.consent_history(&mandate.mandate_id, status).await?;
        let oldest_end = list.items.last().and_then(lookup::expiry);
        let is_cut = list.may_be_cut && (oldest_end.is_none() || oldest_end >= period.since);
        Ok::<_, Failure>((list.items, is_cut))
    };
    let (mut consents, is_cut) = reach(None).await?;
    if !is_cut {
        return Ok(consents);
    }
    consents.clear();
    for status in ENDINGS.iter().chain(&["PENDING"]) {
        let (items, is_cut) = reach(Some(ConsentStatus::from(*status))).await?;
        if is_cut {
            ui::warn(&format!(
                "the API lists only the newest {} {status} requests under {}, so older ones may be missing",
                items.len(),
                mandate.mandate_id
            ));
        }
        consents.extend(items);
    }
    Ok(consents)
}

impl Ended {
    fn of(consent: Consent, now: Timestamp) -> Self {
        let is_overdue = lookup::expiry(&consent).is_some_and(|expiry| expiry <= now);
        let status = match consent.status.clone() {
            Some(ConsentStatus::Pending) if is_overdue => Some(ConsentStatus::Expired),
            status => status,
        };
        let at = match status {
            Some(ConsentStatus::Expired) => consent.expires_at.clone(),
            _ => consent.decided_at.clone(),
        };
        Self { consent, status, at }
    }
}

async fn row(client: &TenantClient, ended: &Ended) -> Vec<String> {
    let Ended { consent, status, at } = ended;
    let mut ending = known(status.as_ref()).to_lowercase();
    if let (Some(ConsentStatus::Approved), Some(id)) = (status, lookup::execution_id(consent)) {
        let state = client.execution(id).await.ok().map(|read| read.execution.state);
        ending +=
            &format!(", {}", state.as_ref().map_or("outcome not read", ExecutionState::as_str));
    }
    let when = known(at.as_ref().and_then(Time::timestamp).map(ui::local_time));
    vec![when, Card::of(consent).stakes, ending]
}
