//! The types that a tenant stores in its tables. None of them depends on `Tenant`.
//!
//! Rows are saved as JSON in the data folder, and later releases must be able to read them. So the
//! names of their fields and variants must not change.

mod agent;
mod config;
mod connector;
mod consent;
mod credentials;
mod event;
mod execution;
mod fault;
mod mail;
mod mandate;
mod person;
mod session;
mod settings;

pub(crate) use agent::AgentRow;
pub(crate) use config::{TenantConfig, ToolPolicy};
pub(crate) use connector::{ConnectorRow, RequisitionRow};
pub(crate) use consent::ConsentRow;
pub use credentials::FixtureAgent;
pub(crate) use credentials::{Credentials, FixtureSeed};
pub(crate) use event::EventRow;
pub(crate) use execution::{ApprovalRow, Assessment, Dispatch, ExecutionRow, Phase, SettledBy};
pub use fault::{Fault, FaultKind};
pub use mail::Mail;
pub(crate) use person::Person;
pub use person::{Role, SignedIn};
pub(crate) use session::Session;
pub use settings::TenantSettings;
