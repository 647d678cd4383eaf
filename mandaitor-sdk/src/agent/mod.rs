//! The agent's side: its key, its session, and asking exactly once.
//!
//! `driver` takes one request through the journal's rules and the read schedule. Every way of
//! asking is a thin caller of it.

mod client;
mod deliveries;
mod dpop;
mod driver;
mod execute;
mod health;
mod key;
mod many;
mod outcomes;
mod pool;
mod sending;
mod session;
mod signer;

pub use client::{AgentClient, AgentClientBuilder, Requested};
pub use deliveries::{Deliveries, Delivery, Enqueued};
pub(crate) use driver::{CheckedProgress, Driver};
pub use health::{Readiness, RequestCounts};
pub use key::AgentKey;
pub use outcomes::Outcomes;
pub(crate) use outcomes::{StopState, StreamJob};
pub use session::SessionInfo;
pub use signer::{AgentCredentials, Es256Signature, SignFuture, Signer};
