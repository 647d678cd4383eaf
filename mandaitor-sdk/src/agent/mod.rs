//! The agent's side: its key, its session, and asking exactly once.

mod client;
mod dpop;
mod execute;
mod key;
mod recorded;
mod session;
mod signer;

pub use client::{AgentClient, AgentClientBuilder, Requested};
pub use key::AgentKey;
pub use session::SessionInfo;
pub use signer::{AgentCredentials, Es256Signature, SignFuture, Signer};
