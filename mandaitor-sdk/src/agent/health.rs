//! Readiness checks and request counts, for a service's health probes and metrics.

use serde::Serialize;

use super::AgentClient;
use crate::model::ExecutionState;
use crate::{Error, Result};

/// Whether an agent could make a request now, from [`AgentClient::readiness`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Readiness {
    /// Whether the journal can be written.
    pub journal: Result<()>,
    /// Whether the API responds and accepts the agent's key.
    pub api: Result<()>,
    /// Whether the tool is available. `None` means unknown, for example because the agent may not
    /// list the tools.
    pub is_tool_available: Option<bool>,
}

/// An agent's open requests by state, from [`AgentClient::request_counts`].
///
/// The states are those that the journal last saw.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct RequestCounts {
    /// Enqueued, and not sent yet.
    pub queued: usize,
    /// Sent, but it is not known whether the API accepted them.
    pub in_doubt: usize,
    /// Accepted, not final, and not waiting for a person.
    pub in_flight: usize,
    /// Waiting for a person's decision.
    pub awaiting_approval: usize,
    /// In the state `UNKNOWN`: the write may have happened.
    pub unknown: usize,
    /// Final, but no caller has been given the outcome yet.
    pub unreported: usize,
    /// The deliveries that have not been acknowledged, whatever the state of their requests.
    pub undelivered: usize,
    /// The journal entries that cannot be read. They may belong to any agent.
    pub damaged: usize,
}

impl Readiness {
    /// Whether the journal and the API work, and the tool is not known to be unavailable.
    pub fn is_ready(&self) -> bool {
        self.journal.is_ok() && self.api.is_ok() && self.is_tool_available != Some(false)
    }
}

impl AgentClient {
    /// Checks that the journal can be written, that the API accepts the agent, and that the tool
    /// `tool_id` is available.
    ///
    /// This changes nothing. It makes one call to the API, after opening a session if none is open.
    pub async fn readiness(&self, tool_id: &str) -> Readiness {
        let journal = self.journal().check().await.map_err(Error::from);
        let listed = match self.session().await {
            Ok(_) => self.tools().await,
            Err(error) => return Readiness { journal, api: Err(error), is_tool_available: None },
        };
        let (api, is_tool_available) = match listed {
            Ok(tools) => match tools.iter().find(|tool| tool.id == tool_id) {
                Some(tool) => (Ok(()), tool.available),
                None => (Ok(()), Some(false)),
            },
            Err(error) if error.api().is_some_and(is_403_or_404_from_api) => (Ok(()), None),
            Err(error) => (Err(error), None),
        };
        Readiness { journal, api, is_tool_available }
    }

    /// Counts this agent's open requests in the journal, without calling the API.
    ///
    /// Fails if the journal cannot be read.
    pub async fn request_counts(&self) -> Result<RequestCounts> {
        let entries = self.open_entries().await?;
        let mut counts = RequestCounts { damaged: entries.damaged.len(), ..Default::default() };
        for entry in entries.readable {
            counts.undelivered += entry.undelivered;
            if !entry.is_open() {
                continue;
            }
            if entry.unanswered > 0 {
                counts.in_doubt += 1;
            } else if entry.is_queued {
                counts.queued += 1;
            } else if entry.execution_id.is_some() {
                match &entry.state {
                    Some(ExecutionState::AwaitingApproval) => counts.awaiting_approval += 1,
                    Some(ExecutionState::Unknown) => counts.unknown += 1,
                    Some(state) if state.is_final() => counts.unreported += 1,
                    _ => counts.in_flight += 1,
                }
            }
        }
        Ok(counts)
    }
}

/// A response with an error code comes from the API itself, and not from a gateway in front of it.
fn is_403_or_404_from_api(refusal: &crate::ApiError) -> bool {
    matches!(refusal.status, 403 | 404) && refusal.code.is_some()
}
