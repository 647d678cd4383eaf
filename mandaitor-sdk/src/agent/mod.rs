//! The agent's side: its key, its session, and asking exactly once.

mod client;
mod dpop;
mod execute;
mod journal;
mod key;
mod outcome;
mod session;
mod signer;

pub use client::{AgentClient, AgentClientBuilder, Requested};
pub use journal::{Entry, Journal, JournalError};
pub use key::{AgentKey, KeyError};
pub use outcome::{Origin, Outcome, Report};
pub use session::SessionInfo;
pub use signer::{AgentCredentials, Es256Signature, SignFuture, Signer};
