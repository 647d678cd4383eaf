//! The API for a tenant's people and API keys: one file a resource.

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
mod pace;
mod paged;
pub(crate) mod provider;
mod read_back;
mod stated;
mod tools;

pub(crate) use audit::RawEvent;
pub use client::TenantClient;
pub use credential::Credential;
pub use gate_state::TenantStatus;
pub use identity::Identity;
pub use paged::Paged;
