//! Reads a tenant's agents, its mandates and the events that changed their statuses. The API has no
//! transactions, so `apply` compares snapshots to notice what others change meanwhile.

use std::collections::BTreeMap;

use mandaitor_sdk::TenantClient;
use mandaitor_sdk::model::{Agent, Event, Mandate, MandateStatus};

use crate::admin::mandates::events::{REACTIVATED, REVOKED, SUSPENDED, is_by_the_kill_switch};
use crate::admin::mandates::view::has_ended;
use crate::failure::{Failure, Result};

const KILL_SWITCH: &str = "KILL_SWITCH";

pub struct Snapshot {
    pub agents: Vec<Agent>,
    /// The mandates by their delegate's DID, each list in the API's order.
    pub mandates: BTreeMap<String, Vec<Mandate>>,
    /// The revocation, suspension and reactivation events, by the id of their mandate.
    events: BTreeMap<String, Vec<Event>>,
    /// How many events show that the kill switch was used. It grows with each use.
    pub kill_switch_events: usize,
}

impl Snapshot {
    /// Reads the tenant. The events are read last, so that they explain every revocation that the
    /// mandates show.
    ///
    /// Fails if a mandate that may be in force names no agent.
    pub async fn read(client: &TenantClient) -> Result<Self> {
        let agents = client.agents().all().await?;
        let mut mandates = BTreeMap::<String, Vec<Mandate>>::new();
        for mandate in client.mandates().all().await? {
            match &mandate.delegate {
                Some(agent) => mandates.entry(agent.subject_id.clone()).or_default().push(mandate),
                None if has_ended(&mandate) => {}
                None => {
                    return Err(Failure::unreadable_answer(format_args!(
                        "whose mandate {} is",
                        mandate.mandate_id
                    )));
                }
            }
        }
        let mut snapshot =
            Self { agents, mandates, events: BTreeMap::new(), kill_switch_events: 0 };
        for event_type in [REVOKED, SUSPENDED, REACTIVATED, KILL_SWITCH] {
            let events = match client.events_of_type(event_type).all().await {
                // Mandaitor has not published this type, so it may refuse to filter by it.
                Err(error)
                    if event_type == KILL_SWITCH
                        && error.api().is_some_and(|refusal| refusal.status == 400) =>
                {
                    continue;
                }
                events => events?,
            };
            for event in events {
                if event.event_type.as_deref() == Some(event_type) {
                    snapshot.add(event);
                }
            }
        }
        Ok(snapshot)
    }

    fn add(&mut self, event: Event) {
        if event.event_type.as_deref() == Some(KILL_SWITCH) || is_by_the_kill_switch(&event) {
            self.kill_switch_events += 1;
        }
        self.events.entry(event.mandate_id.clone().unwrap_or_default()).or_default().push(event);
    }

    pub fn mandates_of(&self, agent: &Agent) -> &[Mandate] {
        let mandates = agent.did.as_ref().and_then(|did| self.mandates.get(did.as_str()));
        mandates.map_or(&[], Vec::as_slice)
    }

    /// Returns a mandate's revocation, suspension and reactivation events.
    pub fn events_of(&self, mandate: &Mandate) -> &[Event] {
        self.events.get(mandate.mandate_id.as_str()).map_or(&[], Vec::as_slice)
    }

    pub fn agent(&self, agent_id: &str) -> Option<&Agent> {
        self.agents.iter().find(|agent| agent.agent_id.as_str() == agent_id)
    }

    /// Returns the status of each of the agent's mandates, by the mandate's id. A mandate's terms
    /// never change, so comparing these maps detects any change to the agent's mandates.
    pub fn statuses_of(&self, agent: &Agent) -> BTreeMap<String, Option<MandateStatus>> {
        let mandates = self.mandates_of(agent).iter();
        mandates.map(|mandate| (mandate.mandate_id.to_string(), mandate.status.clone())).collect()
    }
}
