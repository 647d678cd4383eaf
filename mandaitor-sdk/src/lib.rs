//! An independent client for Mandaitor's execution API.
//!
//! An agent asks Mandaitor to perform a business operation. Mandaitor decides against mandates, a
//! person approves where needed, it writes once, and it signs a receipt. The examples below run
//! against `mandaitor-mock-server`.
//!
//! # The agent
//!
//! [`AgentClient::execute`] requests an operation once, waits for it, and verifies its receipt. It
//! gives an [`Outcome`], and a denial is one of those.
//!
//! ```
//! use mandaitor_sdk::{Outcome, ToolRequest};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let mock = mandaitor_mock_server::MockServer::start().await?;
//! let agent = mock.agent(); // in production: AgentClient::from_env()?
//! let request = ToolRequest::release("10000123").purpose("Spare parts");
//! match agent.execute(&request).await? {
//!     Outcome::Succeeded(done) => println!("signed by {}", done.receipt.claims().iss),
//!     other => panic!("not released; next: {:?}", other.next_step()),
//! }
//! # Ok(()) }
//! ```
//!
//! For many requests, there are [`AgentClient::execute_all`] and, with a record in a folder, [`Batch`].
//! A service [enqueues](AgentClient::enqueue) its requests, and gets each outcome from [`Deliveries`].
//!
//! # The tenant
//!
//! People and API keys use a [`TenantClient`] to approve, to administer and to read the audit trail.
//! The [`text`] module lays out the card that a person must see first.
//!
//! ```
//! use mandaitor_sdk::ApprovalDecision;
//! use mandaitor_sdk::text::{Card, visible};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let mock = mandaitor_mock_server::MockServer::start().await?;
//! # let _ = mock.agent().execute(&mandaitor_sdk::ToolRequest::release("10000124")).await?;
//! let approver = mock.approver(); // in production: TenantClient::from_env()?
//! for consent in approver.pending_consents().await?.items {
//!     let card = Card::of(&consent);
//!     println!("{}", visible(&card.stakes)); // here a person reads the card and agrees
//!     if let (Some(execution_id), Some(digest)) = (&card.execution_id, &card.digest) {
//!         approver.decide(execution_id, &ApprovalDecision::approve(digest)).await?;
//!     }
//! }
//! # assert_eq!(mock.writes()?.len(), 1);
//! # Ok(()) }
//! ```
//!
//! # Receipts
//!
//! Anyone can check a receipt with a [`ReceiptVerifier`], and hold it to a [`ReceiptPolicy`]. The
//! [`receipt`] module also reads receipts from files, and verifies them offline.
//!
//! ```
//! use mandaitor_sdk::ReceiptPolicy;
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let mock = mandaitor_mock_server::MockServer::start().await?;
//! # let outcome = mock.agent().execute(&mandaitor_sdk::ToolRequest::release("10000123")).await?;
//! # let (execution, tenant_id) = (outcome.execution(), &mock.fixture().tenant_id);
//! let verifier = mock.verifier(); // in production: ReceiptVerifier::builder().build()?
//! let receipt = verifier.verify_execution(execution).await?;
//! ReceiptPolicy::for_tenant(tenant_id).check(&receipt)?;
//! # Ok(()) }
//! ```
//!
//! # Errors
//!
//! An [`Error`] says what is known of the request, and its [`NextStep`] says what to do.
//!
//! ```
//! use mandaitor_sdk::{NextStep, ToolRequest};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let mock = mandaitor_mock_server::MockServer::start().await?;
//! # let agent = mock.agent();
//! let error = agent.execute(&ToolRequest::release("not a number")).await.unwrap_err();
//! assert!(!error.may_have_been_taken());
//! assert_eq!(error.next_step(), NextStep::Correct);
//! # Ok(()) }
//! ```
//!
//! # Runtime and features
//!
//! Clients are cheap to clone, and clones share their session and connections. Every future is
//! `Send`, needs a Tokio runtime, and may be dropped at any point.
//!
//! The `postgres` feature adds a [`Journal`] in PostgreSQL, `llm` gives the tools to a language model,
//! `testing` builds outcomes for your own
//! unit tests, and `openapi` derives utoipa schemas for the types in [`model`]. All are off by default.

#![warn(missing_docs)]

mod advice;
mod agent;
pub mod audit;
mod batch;
mod clock;
pub mod digest;
mod error;
mod evidence;
mod files;
mod home;
mod input;
#[doc(hidden)]
pub mod internal;
mod journal;
mod jws;
#[cfg(feature = "llm")]
pub mod llm;
pub mod model;
mod next_step;
mod origin;
mod outcome;
mod parallel;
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
    AgentClient, AgentClientBuilder, AgentCredentials, AgentKey, Deliveries, Delivery, Enqueued,
    Es256Signature, Outcomes, Readiness, RequestCounts, Requested, SessionInfo, SignFuture, Signer,
};
pub use batch::Batch;
pub use clock::Clock;
pub use error::{
    ApiError, BatchError, ConfigError, Error, ErrorKind, JournalError, KeyError, ReceiptError,
    Result, TransientSignerError,
};
pub use journal::{DamagedEntry, Entries, Entry, Journal};
pub use model::{ApprovalDecision, Execution, ExecutionState, StateReason, ToolRequest};
pub use next_step::NextStep;
pub use origin::{Asked, Origin};
pub use outcome::{EarlierSuccess, Outcome, Progress, Report};
pub use receipt::{ReceiptPolicy, ReceiptVerifier, VerifiedReceipt};
pub use settings::{Settings, variables};
pub use tenant::{Credential, Identity, Paged, TenantClient, TenantStatus};
pub use transport::{BaseUrl, Connection, DEFAULT_BASE_URL, RetryPolicy};
pub use wait::Wait;

// The crates whose types appear in this one's signatures.
#[doc(no_inline)]
pub use futures_util::Stream;
pub use {jiff, reqwest, rust_decimal, secrecy, serde_json, url};
