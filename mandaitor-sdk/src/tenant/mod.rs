//! The API for a tenant's people and API keys: one file a resource.

mod agents;
mod audit;
mod client;
mod consents;
mod credential;
mod executions;
mod mandates;
mod paged;
mod read_back;
mod tools;

pub use client::TenantClient;
pub use credential::{Credential, Identity};
pub use paged::Paged;
