//! Finds out whether a person has stopped an agent, by suspending it or by suspending or revoking
//! one of its mandates.
//!
//! A tenant file knows nothing of such an emergency, and applying it would grant the mandates
//! again. So `apply` leaves a stopped agent as it is, unless `--restore` names it.

use std::fmt;

use jiff::Timestamp;
use mandaitor_sdk::model::{Agent, AgentStatus, Event, Mandate, MandateStatus, Time};

use super::snapshot::Snapshot;
use crate::admin::mandates::events::{
    is_by_the_kill_switch, lasting_suspension, reason_of, revocation,
};
use crate::admin::mandates::marks;

/// How the reason begins when `tenant apply --restore` revokes an old mandate of the agent that it
/// restores. An earlier suspension of that mandate then does not count as a stop.
pub const RESTORED: &str = "mandaitor tenant apply: restored; ";

/// One reason why an agent counts as stopped.
#[derive(Clone, PartialEq)]
pub enum Stop {
    AgentSuspended,
    /// The agent's status cannot be read, so it may be suspended.
    StatusUnknown,
    /// The mandate with this id is suspended.
    MandateSuspended(String),
    /// A mandate was revoked other than by a replacement or an apply, or it ended while it was
    /// suspended. No later mandate has [lifted](lifts) that stop.
    MandateWithdrawn {
        mandate_id: String,
        /// Completes the sentence "its mandate ID …".
        how: String,
        /// True if the kill switch revoked the mandate, or if no event explains the revocation.
        key_may_have_leaked: bool,
    },
}

/// Returns every reason why the agent counts as stopped. The list is empty if it is not stopped.
pub fn stops_of(agent: &Agent, snapshot: &Snapshot) -> Vec<Stop> {
    let mut stops = match agent.status {
        Some(AgentStatus::Active) => Vec::new(),
        Some(AgentStatus::Suspended) => vec![Stop::AgentSuspended],
        _ => vec![Stop::StatusUnknown],
    };
    let mandates = snapshot.mandates_of(agent);
    for mandate in mandates {
        match mandate.status {
            Some(MandateStatus::Suspended) => {
                stops.push(Stop::MandateSuspended(mandate.mandate_id.to_string()));
            }
            Some(MandateStatus::Revoked | MandateStatus::Expired) => {
                stops.extend(withdrawal(mandate, mandates, snapshot));
            }
            _ => {}
        }
    }
    stops
}

/// Returns the stop that a revoked or expired mandate still causes, if any. `all` are the mandates
/// of the same agent.
fn withdrawal(ended: &Mandate, all: &[Mandate], snapshot: &Snapshot) -> Option<Stop> {
    let events = snapshot.events_of(ended);
    let time_of = |event: &Event| event.timestamp.as_ref().and_then(Time::timestamp);
    let (how, at, key_may_have_leaked) = match revocation(events) {
        Some(event) if !is_routine(reason_of(event), all) => {
            (with_reason("was revoked", event), time_of(event), is_by_the_kill_switch(event))
        }
        Some(event) if reason_of(event).starts_with(RESTORED) => return None,
        None if ended.status == Some(MandateStatus::Revoked) => {
            let at = ended.updated_at.as_ref().and_then(Time::timestamp);
            ("was revoked, and it is not known why".to_owned(), at, true)
        }
        // A mandate that was replaced or expired while it was suspended still stops the agent.
        _ => {
            let suspension = lasting_suspension(events)?;
            (with_reason("was suspended", suspension), time_of(suspension), false)
        }
    };
    if all.iter().any(|mandate| lifts(mandate, ended, at)) {
        return None;
    }
    Some(Stop::MandateWithdrawn {
        mandate_id: ended.mandate_id.to_string(),
        how,
        key_may_have_leaked,
    })
}

/// Returns whether `mandates replace` or `tenant apply` gave this reason for a revocation. A person
/// may write "Replaced by" too, so the id of one of the agent's mandates must follow.
fn is_routine(reason: &str, all: &[Mandate]) -> bool {
    match reason.strip_prefix(marks::REPLACED_BY) {
        Some(rest) => all.iter().any(|new| rest.starts_with(new.mandate_id.as_str())),
        None => reason.starts_with(marks::APPLIED),
    }
}

/// Returns whether `mandate` lifts the stop that `withdrawn` caused, because whoever created it
/// chose to let the agent act again.
fn lifts(mandate: &Mandate, withdrawn: &Mandate, withdrawn_at: Option<Timestamp>) -> bool {
    // A running apply can create a mandate just after a stop, without knowing of that stop. So its
    // mandates lift only the stops that they name.
    if let Some(from_file) = marks::tenant_file_mark(mandate) {
        return from_file.restores.iter().any(|id| id == withdrawn.mandate_id.as_str());
    }
    // Neither a mandate that forbids, nor one that nobody has approved, lets the agent act.
    if mandate.forbids() || mandate.status == Some(MandateStatus::PendingApproval) {
        return false;
    }
    match (mandate.created_at.as_ref().and_then(Time::timestamp), withdrawn_at) {
        (Some(created_at), Some(withdrawn_at)) => created_at > withdrawn_at,
        _ => false,
    }
}

fn with_reason(what: &str, event: &Event) -> String {
    match reason_of(event) {
        "" => what.to_owned(),
        reason => format!("{what} ({reason})"),
    }
}

impl Stop {
    pub fn key_may_have_leaked(&self) -> bool {
        matches!(self, Self::MandateWithdrawn { key_may_have_leaked: true, .. })
    }

    /// Returns the mandate's id if this is a [`Stop::MandateWithdrawn`].
    pub fn withdrawn_mandate(&self) -> Option<&str> {
        match self {
            Self::MandateWithdrawn { mandate_id, .. } => Some(mandate_id),
            _ => None,
        }
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AgentSuspended => f.write_str("it is suspended"),
            Self::StatusUnknown => f.write_str("it is not known whether it is suspended"),
            Self::MandateSuspended(id) => write!(f, "its mandate {id} is suspended"),
            Self::MandateWithdrawn { mandate_id, how, .. } => {
                write!(f, "its mandate {mandate_id} {how}")
            }
        }
    }
}
