//! [`TenantClient`], the client for a tenant's people and API keys.
//!
//! `client` defines the type and its request helpers. `agents`, `audit`, `consents`, `executions`,
//! `mandates` and `tools` each add the methods for one resource. Every call passes through `gate`,
//! which keeps it from acting on the wrong tenant, and is authenticated by `credential`. Lists go
//! through `paged`, and `read_back` confirms a change whose response cannot be parsed.

mod agents;
mod audit;
mod client;
mod consents;
mod credential;
mod executions;
mod gate;
mod gate_state;
mod identity;
mod mandates;
mod paged;
pub(crate) mod provider;
mod read_back;
mod stated_tenant;
mod throttle;
mod tools;

pub(crate) use audit::RawEvent;
pub use client::TenantClient;
pub use credential::Credential;
pub use gate_state::TenantStatus;
pub use identity::Identity;
pub use paged::Paged;
