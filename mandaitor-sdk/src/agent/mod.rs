//! The agent's client, which makes requests so that a retry does not write twice.
//!
//! - `client` defines [`AgentClient`]. It authenticates through `session` and `dpop`, with a key
//!   from `key` or `signer`.
//! - `driver` takes one request through the journal's rules to a verified outcome, and uses
//!   `sending` for the HTTP request itself.
//! - `execute` (one request), `many` and `outcomes` (a stream of requests) and `deliveries` (a
//!   background worker) all call the driver. Streams and workers run their calls in a `pool`.
//! - `health` serves readiness probes and metrics.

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
