//! An independent client for Mandaitor's execution API.
//!
//! An agent asks for a business operation with [`AgentClient::execute`], which requests it once,
//! waits, and verifies the signed receipt. People and API keys use [`TenantClient`]. Anyone can
//! check a receipt with [`ReceiptVerifier`].
//!
//! ```
//! use mandaitor_sdk::{Outcome, ToolRequest};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let mock = mandaitor_mock_server::MockServer::start().await?;
//! let agent = mock.agent(); // in production: AgentClient::from_env()?
//! let request = ToolRequest::new("sap.purchase_requisition.release")
//!     .argument("purchase_requisition", "10000123")
//!     .purpose("Spare parts");
//! match agent.execute(&request).await? {
//!     Outcome::Succeeded(done) => println!("signed by {}", done.receipt.claims().iss),
//!     other => panic!("not released: {}", other.execution().state_reason),
//! }
//! # Ok(()) }
//! ```
//!
//! Clients are cheap to clone, and clones share their session and connections. Every future is
//! `Send`, needs a Tokio runtime, and may be dropped at any point.

#![warn(missing_docs)]

mod agent;
mod clock;
pub mod digest;
mod error;
mod files;
mod home;
#[doc(hidden)]
pub mod internal;
mod journal;
mod jws;
pub mod model;
mod next_step;
mod origin;
mod outcome;
mod random;
pub mod receipt;
mod settings;
mod sync;
mod tenant;
#[cfg(feature = "testing")]
pub mod testing;
pub mod text;
mod transport;
mod wait;

pub use agent::{
    AgentClient, AgentClientBuilder, AgentCredentials, AgentKey, Es256Signature, Requested,
    SessionInfo, SignFuture, Signer,
};
pub use clock::Clock;
pub use error::{
    ApiError, ConfigError, Error, ErrorKind, JournalError, KeyError, ReceiptError, Result,
    TransientSignerError,
};
pub use journal::{DamagedEntry, Entries, Entry, Journal};
pub use model::{ApprovalDecision, Execution, ExecutionState, StateReason, ToolRequest};
pub use next_step::NextStep;
pub use origin::{Asked, Origin};
pub use outcome::{EarlierSuccess, Outcome, Progress, Report};
pub use receipt::{ReceiptPolicy, ReceiptVerifier, VerifiedReceipt};
pub use settings::{Settings, variables};
pub use tenant::{Credential, Identity, Paged, TenantClient};
pub use transport::{BaseUrl, Connection, DEFAULT_BASE_URL, RetryPolicy};
pub use wait::Wait;

// The crates whose types appear in this one's signatures.
#[doc(no_inline)]
pub use futures_util::Stream;
pub use {jiff, reqwest, rust_decimal, secrecy, serde_json, url};
