//! What the new terms would have done to recent requests.
//!
//! It is an estimate. It uses the mock's decision function and not the service's, and takes each
//! record's plant and amount as they were.

use std::collections::{BTreeMap, HashSet};

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use mandaitor_mock_server::internal::decide_release;
use mandaitor_sdk::TenantClient;
use mandaitor_sdk::internal::{grouped, plain, release_resource};
use mandaitor_sdk::model::{DecisionOutcome, Mandate, Money, StateReason, TenantExecution};
use serde::{Deserialize, Serialize};

use super::difference::{AgentDifference, Difference};
use crate::ui;

const PERIOD: SignedDuration = SignedDuration::from_hours(30 * 24);
/// Mandaitor denies an agent's further requests for an approval on that day, in UTC.
const APPROVALS_A_DAY: usize = 20;
/// The JSON has them all.
const MOST_RECORDS_NAMED: usize = 20;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Estimate {
    /// No mandate changes.
    NotNeeded,
    NotMade {
        not_made: String,
    },
    Made(Replay),
}

#[derive(Default, Serialize)]
pub struct Replay {
    /// How many requests were decided again, and how many lack the facts for that.
    requests: usize,
    unreadable: usize,
    denied: Vec<Request>,
    need_approval: Vec<Request>,
    need_no_approval: Vec<Request>,
    days_over_the_approval_limit: Vec<BusyDay>,
}

#[derive(Serialize)]
struct Request {
    agent: String,
    record: String,
    plant: String,
    amount: Money,
}

#[derive(Serialize)]
struct BusyDay {
    agent: String,
    day: Date,
    approvals: usize,
}

/// One agent whose mandates change.
struct Replayed<'a> {
    agent: &'a AgentDifference,
    afterwards: Vec<Mandate>,
    approvals_by_day: BTreeMap<Date, usize>,
    named_records: HashSet<String>,
}

/// A failure here stops nothing, because the plan does not rest on it.
pub async fn make(client: &TenantClient, difference: &Difference, now: Timestamp) -> Estimate {
    let mut agents = BTreeMap::new();
    for agent in difference.agents.iter().filter(|agent| agent.exists()) {
        let replayed = Replayed {
            agent,
            afterwards: agent.mandates_afterwards(),
            approvals_by_day: BTreeMap::new(),
            named_records: HashSet::new(),
        };
        agents.insert(agent.plan.agent.did.as_deref().unwrap_or_default(), replayed);
    }
    if agents.is_empty() {
        return Estimate::NotNeeded;
    }
    if client.credential().identity().is_none() {
        return Estimate::NotMade { not_made: "an API key cannot read the executions".to_owned() };
    }
    let _spinner = ui::spinner("Deciding the last 30 days' requests again");
    match replay(client, agents, now).await {
        Ok(replay) => Estimate::Made(replay),
        Err(error) => {
            Estimate::NotMade { not_made: format!("the executions cannot be read: {error}") }
        }
    }
}

async fn replay(
    client: &TenantClient,
    mut agents: BTreeMap<&str, Replayed<'_>>,
    now: Timestamp,
) -> mandaitor_sdk::Result<Replay> {
    let mut replay = Replay::default();
    let mut newest_first = client.executions(None);
    while let Some(past) = newest_first.try_next().await? {
        let did = past.details.agent.as_ref().and_then(|agent| agent.did.as_deref());
        let (Some(at), Some(did)) = (past.execution.created_at.timestamp(), did) else {
            replay.unreadable += 1;
            continue;
        };
        if now.duration_since(at) > PERIOD {
            break;
        }
        if let Some(agent) = agents.get_mut(did) {
            agent.decide_again(&past, at, now, &mut replay);
        }
    }
    for replayed in agents.into_values() {
        for (day, approvals) in replayed.approvals_by_day {
            if approvals > APPROVALS_A_DAY {
                let agent = replayed.agent.name.clone();
                replay.days_over_the_approval_limit.push(BusyDay { agent, day, approvals });
            }
        }
    }
    Ok(replay)
}

impl Replayed<'_> {
    fn decide_again(
        &mut self,
        past: &TenantExecution,
        at: Timestamp,
        now: Timestamp,
        replay: &mut Replay,
    ) {
        // No terms would have changed these.
        if matches!(
            past.execution.state_reason,
            StateReason::RecordNotFound | StateReason::PreconditionFailed
        ) {
            return;
        }
        let Some(request) = Request::of(past, &self.agent.name) else {
            replay.unreadable += 1;
            return;
        };
        replay.requests += 1;
        let resource = release_resource(&request.plant, &request.record);
        let decide = |mandates: &[Mandate]| {
            let covering =
                Vec::from_iter(mandates.iter().filter(|it| it.covers_resource(&resource)));
            decide_release(&covering, &resource, &request.amount, now)
        };
        let outcome = decide(&self.afterwards);
        if outcome == DecisionOutcome::RequireApproval {
            *self.approvals_by_day.entry(TimeZone::UTC.to_datetime(at).date()).or_default() += 1;
        }
        // If the present terms decide it so too, an earlier change is the cause, and not this one.
        if outcome == past.execution.decision.outcome || outcome == decide(&self.agent.present) {
            return;
        }
        if self.named_records.insert(request.record.clone()) {
            match outcome {
                DecisionOutcome::Allow => replay.need_no_approval.push(request),
                DecisionOutcome::RequireApproval => replay.need_approval.push(request),
                _ => replay.denied.push(request),
            }
        }
    }
}

impl Request {
    fn of(past: &TenantExecution, agent: &str) -> Option<Self> {
        let facts = past.details.facts.as_ref()?;
        Some(Self {
            agent: agent.to_owned(),
            record: past.details.record.as_ref()?.id.clone()?,
            plant: plain(facts.get("plant")?),
            amount: Money::deserialize(facts.get("amount")?).ok()?,
        })
    }
}

impl Estimate {
    pub fn lines(&self) -> Vec<String> {
        let replay = match self {
            Self::NotNeeded => return Vec::new(),
            Self::NotMade { not_made } => {
                let text =
                    format!("The effect on recent requests was not estimated, because {not_made}.");
                return ui::wrap(&text, "", "");
            }
            Self::Made(Replay { requests: 0, unreadable: 0, .. }) => {
                let text = "There is no estimate, because these agents made no request in the last 30 days.";
                return ui::wrap(text, "", "");
            }
            Self::Made(replay) => replay,
        };
        let requests = ui::counted(replay.requests as u64, "request");
        let mut sentences = Vec::new();
        for (changed, fate) in [
            (&replay.denied, "would now be denied"),
            (&replay.need_approval, "would now need an approval"),
            (&replay.need_no_approval, "would now be released with no approval"),
        ] {
            if !changed.is_empty() {
                let count = ui::counted(changed.len() as u64, "record");
                sentences.push(format!("{count} {fate}: {}", named(changed)));
            }
        }
        if sentences.is_empty() {
            sentences.push("None would be decided otherwise.".to_owned());
        }
        for BusyDay { agent, day, approvals } in &replay.days_over_the_approval_limit {
            sentences.push(format!(
                "Warning: on {day}, {agent} would have needed {approvals} approvals. Mandaitor \
                 denies those after the first {APPROVALS_A_DAY} of a day."
            ));
        }
        if replay.unreadable > 0 {
            sentences
                .push(format!("{} more could not be read, and are left out.", replay.unreadable));
        }
        let mut lines =
            ui::wrap(&format!("An estimate from the last 30 days' {requests}:"), "", "");
        lines.extend(sentences.iter().flat_map(|sentence| ui::wrap(sentence, "  - ", "    ")));
        lines
    }
}

fn named(requests: &[Request]) -> String {
    let name = |request: &Request| format!("{} ({})", request.record, grouped(&request.amount));
    let mut text = ui::listed(&Vec::from_iter(requests.iter().take(MOST_RECORDS_NAMED).map(name)));
    if requests.len() > MOST_RECORDS_NAMED {
        text += ", and more, which --json names";
    }
    text
}
