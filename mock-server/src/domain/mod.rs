//! What Mandaitor does, with no HTTP in it. Each module adds one subject's operations to
//! [`Tenant`], which is only ever reached behind its lock.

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

pub(crate) fn new_id(prefix: &str) -> String {
    format!("{prefix}_{}", ulid::Ulid::generate())
}

/// How an enum is spelled in JSON.
pub(crate) fn wire_name(value: &impl serde::Serialize) -> String {
    match serde_json::json!(value) {
        serde_json::Value::String(name) => name,
        other => other.to_string(),
    }
}
