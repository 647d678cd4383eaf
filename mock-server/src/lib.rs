//! A stateful mock of Mandaitor's execution API, with its SAP sandbox, for tests.
//!
//! The mock checks each request against the agent's mandates and signs real receipts, and a test
//! controls its clock and its faults. It follows Mandaitor's published guides, and has not been
//! compared with the hosted service.
//!
//! Start with [`MockServer::start`], or with [`MockServer::builder`] to choose an address or a data
//! folder. The server dereferences to its default [`MockTenant`], which makes SDK clients and has
//! the controls. That tenant starts with a [`Fixture`]: an agent, its mandate, an approver, an
//! administrator and a sandbox with six purchase requisitions.
//!
//! In this example, nobody approves a request within a day, so the request is denied:
//!
//! ```
//! use std::time::Duration;
//!
//! use mandaitor_mock_server::MockServer;
//! use mandaitor_sdk::{Outcome, ToolRequest};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mock = MockServer::start().await?;
//! let agent = mock.agent();
//! let waiting = agent.execute(&ToolRequest::release("10000124")).await?;
//! assert!(matches!(waiting, Outcome::AwaitingApproval(_)));
//!
//! mock.advance(Duration::from_secs(24 * 3600))?;
//! let expired = agent.resume(&waiting.execution().execution_id).await?;
//! assert!(matches!(expired, Outcome::Denied(_)));
//! assert!(mock.writes()?.is_empty());
//! # Ok(()) }
//! ```

#![warn(missing_docs)]

mod api;
mod console;
mod control;
mod device_grants;
mod domain;
mod duration;
mod error;
#[doc(hidden)]
pub mod internal;
mod keys;
mod listener;
mod middleware;
mod openapi;
mod sandbox;
mod server;
mod service;
mod site;
mod store;
mod submissions;
mod sync;
mod token_verifier;

pub use control::MockTenant;
pub use domain::faults::{Fault, FaultKind};
pub use domain::fixture::{Fixture, FixtureAgent};
pub use domain::mail::Mail;
pub use domain::people::{NewPerson, Role, SignedIn};
pub use domain::settings::TenantSettings;
pub use domain::shortcuts::NewAgent;
pub use error::MockError;
pub use sandbox::{Behavior, Requisition, RequisitionEdit, Write};
pub use server::{DEFAULT_PORT, MockServer, MockServerBuilder};
pub use service::LoggedCall;
