//! `mandaitor history`: the requests that a person decided, and those that expired undecided.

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
use crate::ui::{self, or_not_known};

const DEFAULT_PERIOD: SignedDuration = SignedDuration::from_hours(30 * 24);
const RECENT_PERIOD: SignedDuration = SignedDuration::from_hours(7 * 24);
const MAX_CONCURRENT_CALLS: usize = 4;
const FINAL_STATUSES: &[&str] = &["APPROVED", "REJECTED", "EXPIRED"];

/// List what you decided, and what expired before you did
///
/// It lists the newest first, and goes back 30 days unless you give --since or --until.
#[derive(Args)]
#[command(after_help = example("history --since 7d\nhistory --status expired"))]
pub struct History {
    #[command(flatten)]
    period: PeriodFlags,
    /// List only the requests that ended in this way
    #[arg(long, ignore_case = true, value_parser = one_of::<ConsentStatus>(FINAL_STATUSES))]
    status: Option<ConsentStatus>,
}

struct EndedRequest {
    consent: Consent,
    /// The consent's status, except that a pending request past its expiry counts as expired.
    status: Option<ConsentStatus>,
    ended_at: Option<Time>,
}

impl History {
    pub async fn run(self, context: &Context) -> Result<Exit> {
        let client = context.person().await?;
        let now = mock::tenant_time(context, &client).await;
        let period = self.period.period(context, &client).await?.or_since(now - DEFAULT_PERIOD);
        let (ended, filter) = read_ended(context, &client, &period, self.status, now).await?;
        filter.warn_of_uncertain_matches();
        if context.out.is_json() {
            let consents: Vec<_> = ended.iter().map(|request| &request.consent).collect();
            return context.out.list(&consents, &[]);
        }
        if ended.is_empty() {
            let since = period.since.map(|since| format!(" since {}", ui::local_time(since)));
            ui::note(&format!("No such request of yours was found{}.", since.unwrap_or_default()));
            return Ok(Exit::Done);
        }
        let rows = stream::iter(&ended)
            .map(|request| row(&client, request))
            .buffered(MAX_CONCURRENT_CALLS);
        let mut table = ui::table_lines(&["WHEN", "REQUEST", "ENDED"], rows.collect().await);
        let mut lines = vec![table.remove(0)];
        for (row, EndedRequest { consent, .. }) in table.into_iter().zip(&ended) {
            lines.push(row);
            for line in consent.comment.as_deref().unwrap_or_default().lines() {
                lines.extend(ui::wrap(line, "  > ", "  > "));
            }
        }
        context.out.lines(&lines);
        Ok(Exit::Done)
    }
}

/// Reports how many requests expired recently, because they leave the inbox without any notice.
pub async fn mention_expiries(context: &Context, client: &TenantClient, now: Timestamp) {
    let period = Period::default().or_since(now - RECENT_PERIOD);
    match read_ended(context, client, &period, Some(ConsentStatus::Expired), now).await {
        Ok((expired, _)) if expired.is_empty() => {}
        Ok((expired, filter)) if !filter.has_uncertain_matches() => ui::note(&format!(
            "{} expired undecided in the last 7 days: see `mandaitor history --status expired`.",
            expired.len()
        )),
        _ => ui::note("It is not known whether any expired lately; `mandaitor history` says why."),
    }
}

/// Returns the person's requests that ended in `period`, newest first. A request is included if a
/// field that would decide that cannot be read, and the returned [`Filter`] has the number of
/// those.
///
/// The API lists consent requests by mandate, so every mandate that may name the person is read.
async fn read_ended(
    context: &Context,
    client: &TenantClient,
    period: &Period,
    status: Option<ConsentStatus>,
    now: Timestamp,
) -> Result<(Vec<EndedRequest>, Filter)> {
    let subject_id = context.subject_id(client).ok_or_else(|| {
        Failure::usage("your subject id is not known, so your requests cannot be told from others")
            .hint("`mandaitor whoami` shows what is missing.")
    })?;
    let mut mandates = client.mandates().all().await?;
    mandates.retain(|mandate| may_have_asked(mandate, &subject_id));
    let lists = stream::iter(&mandates).map(|mandate| consents_of(client, mandate, period));
    let consents = lists.buffered(MAX_CONCURRENT_CALLS).try_concat().await?;

    let filter = Filter::default();
    let mut ended: Vec<_> =
        consents.into_iter().map(|consent| EndedRequest::new(consent, now)).collect();
    ended.retain(|EndedRequest { consent, status: ending, ended_at }| {
        let person = consent.decided_by.as_deref().or(consent.approver_subject_id.as_deref());
        let ending = ending.as_ref().map(ConsentStatus::as_str);
        filter.passes(&[
            is_wanted(Some(&subject_id), person),
            ending.map(|ending| FINAL_STATUSES.contains(&ending)),
            is_wanted(status.as_ref().map(ConsentStatus::as_str), ending),
            period.contains(ended_at.as_ref()),
        ])
    });
    ended.sort_by_key(|request| {
        std::cmp::Reverse(request.ended_at.as_ref().and_then(Time::timestamp))
    });
    Ok((ended, filter))
}

/// Returns whether the mandate names this person as its principal or its approver, or cannot be
/// read well enough to rule that out.
fn may_have_asked(mandate: &Mandate, subject_id: &str) -> bool {
    let may_be_principal =
        mandate.principal.as_ref().is_none_or(|principal| principal.subject_id == subject_id);
    may_be_principal || !mandate.has_readable_limits() || mandate.limits().approver == subject_id
}

/// Returns a mandate's consent requests.
///
/// The API returns only the newest ones, and has no cursor for more. If that may hide some of
/// `period`, each status is listed separately, which reaches further back.
async fn consents_of(
    client: &TenantClient,
    mandate: &Mandate,
    period: &Period,
) -> Result<Vec<Consent>> {
    let fetch = async |status| {
        let list = client.consent_history(&mandate.mandate_id, status).await?;
        // Older requests that the list leaves out do not matter if even the oldest listed one
        // expired before the period began.
        let oldest_expiry = list.items.last().and_then(lookup::expiry);
        let is_cut = list.may_be_cut && (oldest_expiry.is_none() || oldest_expiry >= period.since);
        Ok::<_, Failure>((list.items, is_cut))
    };
    let (mut consents, is_cut) = fetch(None).await?;
    if !is_cut {
        return Ok(consents);
    }
    consents.clear();
    for status in FINAL_STATUSES.iter().chain(&["PENDING"]) {
        let (items, is_cut) = fetch(Some(ConsentStatus::from(*status))).await?;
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

impl EndedRequest {
    fn new(consent: Consent, now: Timestamp) -> Self {
        let is_overdue = lookup::expiry(&consent).is_some_and(|expiry| expiry <= now);
        let status = match consent.status.clone() {
            Some(ConsentStatus::Pending) if is_overdue => Some(ConsentStatus::Expired),
            status => status,
        };
        let ended_at = match status {
            Some(ConsentStatus::Expired) => consent.expires_at.clone(),
            _ => consent.decided_at.clone(),
        };
        Self { consent, status, ended_at }
    }
}

/// Returns a request's cells. For an approved execution, this reads its state from the API.
async fn row(client: &TenantClient, ended: &EndedRequest) -> Vec<String> {
    let EndedRequest { consent, status, ended_at } = ended;
    let mut ending = or_not_known(status.as_ref()).to_lowercase();
    if let (Some(ConsentStatus::Approved), Some(id)) = (status, lookup::execution_id(consent)) {
        let state = client.execution(id).await.ok().map(|read| read.execution.state);
        ending +=
            &format!(", {}", state.as_ref().map_or("outcome not read", ExecutionState::as_str));
    }
    let when = or_not_known(ended_at.as_ref().and_then(Time::timestamp).map(ui::local_time));
    vec![when, Card::of(consent).stakes, ending]
}
