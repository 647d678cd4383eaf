//! Estimates how the new terms would have decided the last 30 days' requests.
//!
//! It is only an estimate, because it uses the mock's decision function and not the service's, and
//! takes each record's plant and amount as they were at the time.

use std::collections::{BTreeMap, HashSet};

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use mandaitor_mock_server::internal::decide_release;
use mandaitor_sdk::TenantClient;
use mandaitor_sdk::internal::{format_money, format_value, release_resource};
use mandaitor_sdk::model::{DecisionOutcome, Mandate, Money, StateReason, TenantExecution};
use serde::{Deserialize, Serialize};

use super::difference::{AgentDifference, Difference};
use crate::ui;

const PERIOD: SignedDuration = SignedDuration::from_hours(30 * 24);
/// Once an agent has asked for this many approvals on one UTC day, Mandaitor denies its further
/// requests that need one.
const MAX_APPROVALS_PER_DAY: usize = 20;
/// How many records the text names for each kind of change. The JSON names them all.
const MAX_RECORDS_SHOWN: usize = 20;

#[derive(Serialize)]
#[serde(untagged)]
pub enum Estimate {
    /// No agent differs from the file.
    NotNeeded,
    NotMade {
        not_made: String,
    },
    Made(Impact),
}

/// The past requests that the new terms would decide differently, by their new outcome.
#[derive(Default, Serialize)]
pub struct Impact {
    /// How many requests were decided again.
    requests: usize,
    /// How many executions lack the facts that a decision needs.
    unreadable: usize,
    denied: Vec<PastRequest>,
    need_approval: Vec<PastRequest>,
    need_no_approval: Vec<PastRequest>,
    days_over_the_approval_limit: Vec<BusyDay>,
}

#[derive(Serialize)]
struct PastRequest {
    agent: String,
    record: String,
    plant: String,
    amount: Money,
}

/// A day on which an agent would have exceeded [`MAX_APPROVALS_PER_DAY`].
#[derive(Serialize)]
struct BusyDay {
    agent: String,
    day: Date,
    approvals: usize,
}

/// The state of the simulation for one agent whose mandates change.
struct AgentSimulation<'a> {
    agent: &'a AgentDifference,
    /// The agent's mandates once the file has been applied.
    afterwards: Vec<Mandate>,
    approvals_by_day: BTreeMap<Date, usize>,
    /// The records that are in the [`Impact`] already, so that each is reported once.
    reported_records: HashSet<String>,
}

/// Makes the estimate. An error becomes [`Estimate::NotMade`], because the plan does not depend on
/// the estimate.
pub async fn estimate(client: &TenantClient, difference: &Difference, now: Timestamp) -> Estimate {
    let mut agents = BTreeMap::new();
    for agent in difference.agents.iter().filter(|agent| agent.has_changes()) {
        let simulation = AgentSimulation {
            agent,
            afterwards: agent.mandates_afterwards(),
            approvals_by_day: BTreeMap::new(),
            reported_records: HashSet::new(),
        };
        agents.insert(agent.plan.agent.did.as_deref().unwrap_or_default(), simulation);
    }
    if agents.is_empty() {
        return Estimate::NotNeeded;
    }
    if client.credential().identity().is_none() {
        return Estimate::NotMade { not_made: "an API key cannot read the executions".to_owned() };
    }
    let _spinner = ui::spinner("Deciding the last 30 days' requests again");
    match simulate(client, agents, now).await {
        Ok(impact) => Estimate::Made(impact),
        Err(error) => {
            Estimate::NotMade { not_made: format!("the executions cannot be read: {error}") }
        }
    }
}

/// Decides the recent requests of `agents` again. The map's keys are the agents' DIDs.
async fn simulate(
    client: &TenantClient,
    mut agents: BTreeMap<&str, AgentSimulation<'_>>,
    now: Timestamp,
) -> mandaitor_sdk::Result<Impact> {
    let mut impact = Impact::default();
    let mut newest_first = client.executions(None);
    while let Some(past) = newest_first.try_next().await? {
        let did = past.details.agent.as_ref().and_then(|agent| agent.did.as_deref());
        let (Some(at), Some(did)) = (past.execution.created_at.timestamp(), did) else {
            impact.unreadable += 1;
            continue;
        };
        if now.duration_since(at) > PERIOD {
            break;
        }
        if let Some(agent) = agents.get_mut(did) {
            agent.decide_again(&past, at, now, &mut impact);
        }
    }
    for simulation in agents.into_values() {
        for (day, approvals) in simulation.approvals_by_day {
            if approvals > MAX_APPROVALS_PER_DAY {
                let agent = simulation.agent.name.clone();
                impact.days_over_the_approval_limit.push(BusyDay { agent, day, approvals });
            }
        }
    }
    Ok(impact)
}

impl AgentSimulation<'_> {
    fn decide_again(
        &mut self,
        past: &TenantExecution,
        at: Timestamp,
        now: Timestamp,
        impact: &mut Impact,
    ) {
        // These requests were denied because of the record, which no terms would change.
        if matches!(
            past.execution.state_reason,
            StateReason::RecordNotFound | StateReason::PreconditionFailed
        ) {
            return;
        }
        let Some(request) = PastRequest::from_execution(past, &self.agent.name) else {
            impact.unreadable += 1;
            return;
        };
        impact.requests += 1;
        let resource = release_resource(&request.plant, &request.record);
        let decide = |mandates: &[Mandate]| {
            let covering: Vec<_> =
                mandates.iter().filter(|mandate| mandate.covers_resource(&resource)).collect();
            decide_release(&covering, &resource, &request.amount, now)
        };
        let outcome = decide(&self.afterwards);
        if outcome == DecisionOutcome::RequireApproval {
            *self.approvals_by_day.entry(TimeZone::UTC.to_datetime(at).date()).or_default() += 1;
        }
        // If the present terms give the new outcome too, an earlier change caused the difference,
        // and not this one.
        if outcome == past.execution.decision.outcome || outcome == decide(&self.agent.present) {
            return;
        }
        if self.reported_records.insert(request.record.clone()) {
            match outcome {
                DecisionOutcome::Allow => impact.need_no_approval.push(request),
                DecisionOutcome::RequireApproval => impact.need_approval.push(request),
                _ => impact.denied.push(request),
            }
        }
    }
}

impl PastRequest {
    fn from_execution(past: &TenantExecution, agent: &str) -> Option<Self> {
        let facts = past.details.facts.as_ref()?;
        Some(Self {
            agent: agent.to_owned(),
            record: past.details.record.as_ref()?.id.clone()?,
            plant: format_value(facts.get("plant")?),
            amount: Money::deserialize(facts.get("amount")?).ok()?,
        })
    }
}

impl Estimate {
    pub fn lines(&self) -> Vec<String> {
        let impact = match self {
            Self::NotNeeded => return Vec::new(),
            Self::NotMade { not_made } => {
                let text =
                    format!("The effect on recent requests was not estimated, because {not_made}.");
                return ui::wrap(&text, "", "");
            }
            Self::Made(Impact { requests: 0, unreadable: 0, .. }) => {
                let text = "There is no estimate, because these agents made no request in the last 30 days.";
                return ui::wrap(text, "", "");
            }
            Self::Made(impact) => impact,
        };
        let requests = ui::counted(impact.requests as u64, "request");
        let mut sentences = Vec::new();
        for (changed, effect) in [
            (&impact.denied, "would now be denied"),
            (&impact.need_approval, "would now need an approval"),
            (&impact.need_no_approval, "would now be released with no approval"),
        ] {
            if !changed.is_empty() {
                let count = ui::counted(changed.len() as u64, "record");
                sentences.push(format!("{count} {effect}: {}", list_records(changed)));
            }
        }
        if sentences.is_empty() {
            sentences.push("None would be decided otherwise.".to_owned());
        }
        for BusyDay { agent, day, approvals } in &impact.days_over_the_approval_limit {
            sentences.push(format!(
                "Warning: on {day}, {agent} would have needed {approvals} approvals. Mandaitor \
                 denies those after the first {MAX_APPROVALS_PER_DAY} of a day."
            ));
        }
        if impact.unreadable > 0 {
            sentences
                .push(format!("{} more could not be read, and are left out.", impact.unreadable));
        }
        let mut lines =
            ui::wrap(&format!("An estimate from the last 30 days' {requests}:"), "", "");
        lines.extend(sentences.iter().flat_map(|sentence| ui::wrap(sentence, "  - ", "    ")));
        lines
    }
}

fn list_records(requests: &[PastRequest]) -> String {
    let name =
        |request: &PastRequest| format!("{} ({})", request.record, format_money(&request.amount));
    let names: Vec<_> = requests.iter().take(MAX_RECORDS_SHOWN).map(name).collect();
    let mut text = ui::comma_separated(&names);
    if requests.len() > MAX_RECORDS_SHOWN {
        text += ", and more, which --json names";
    }
    text
}
