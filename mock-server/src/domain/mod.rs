//! The rules of Mandaitor's API, apart from routing and authentication.
//!
//! The modules form three layers. `rows` has the types that are stored, and `tenant` gathers their
//! tables into a [`Tenant`]. Most other modules each add the operations of one subject to `Tenant`,
//! and re-export the row types that their callers need. `decision`, `caller` and `refusal` need no
//! tenant. A tenant is only used behind its lock, so no operation deals with concurrency.
//!
//! The *target* is the system that an execution writes to, which here is `sandbox`. A *reading* is
//! a copy of a record at one moment, and its *facts* are the plant and the amount. The *taxonomy*
//! is Mandaitor's catalogue of business actions, which the mock reduces to the settings
//! `taxonomy_loaded` and `action_requires_approval`. A row's *position* is its number in its table.

pub(crate) mod agents;
pub(crate) mod audit;
pub(crate) mod authorize;
pub(crate) mod caller;
pub(crate) mod connectors;
pub(crate) mod consent_policies;
pub(crate) mod consents;
pub(crate) mod decision;
pub(crate) mod execution;
pub(crate) mod faults;
pub(crate) mod fixture;
mod indexes;
pub(crate) mod mail;
pub(crate) mod mandates;
pub(crate) mod people;
pub(crate) mod proofs;
pub(crate) mod rate_limit;
pub(crate) mod refusal;
mod rows;
pub(crate) mod sessions;
pub(crate) mod settings;
pub(crate) mod shortcuts;
pub(crate) mod tenant;
mod timers;

pub(crate) use refusal::{Refusal, Result};
pub(crate) use tenant::Tenant;

/// Returns a new unique id, such as `exe_` followed by a ULID.
pub(crate) fn new_id(prefix: &str) -> String {
    format!("{prefix}_{}", ulid::Ulid::generate())
}

/// Returns the name that an enum's variant has in JSON.
pub(crate) fn wire_name(value: &impl serde::Serialize) -> String {
    match serde_json::json!(value) {
        serde_json::Value::String(name) => name,
        other => other.to_string(),
    }
}
