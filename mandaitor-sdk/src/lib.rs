//! An independent client for Mandaitor's execution API.
//!
//! An AI agent asks Mandaitor to perform a business operation, such as releasing a SAP purchase
//! requisition. Mandaitor checks the request against the agent's *mandates*, which say what the
//! agent may do and up to what amount. A person approves where needed, Mandaitor writes to SAP
//! once, and it signs a *receipt*. Mandaitor's record of all this is called an *execution*.
//!
//! **This crate has not been tried against the hosted service.** It follows Mandaitor's published
//! guides, and the examples here run against `mandaitor-mock-server`.
//!
//! | To | Start with |
//! |---|---|
//! | Request an operation, as an agent | [`AgentClient::execute`] |
//! | Approve requests, or manage agents and mandates | [`TenantClient`] |
//! | Verify a receipt | [`ReceiptVerifier`] |
//! | Export and check the evidence for a period | [`audit`] |
//! | Configure a client from environment variables | [`Settings`] |
//!
//! # Making a request
//!
//! [`AgentClient::execute`] sends a [`ToolRequest`], waits for its execution, and verifies the
//! receipt. It returns an [`Outcome`]. A denial is an outcome and not an error, so `Ok` alone does
//! not mean that the operation was applied.
//!
//! ```
//! use mandaitor_sdk::{Outcome, ToolRequest};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let mock = mandaitor_mock_server::MockServer::start().await?;
//! let agent = mock.agent(); // in production: AgentClient::from_env()?
//! let request = ToolRequest::release("10000123").purpose("Spare parts");
//!
//! match agent.execute(&request).await? {
//!     Outcome::Succeeded(report) => println!("signed by {}", report.receipt.claims().iss),
//!     other => panic!("not released; next: {:?}", other.next_step()),
//! }
//! # Ok(()) }
//! ```
//!
//! If a person must approve first, the outcome is [`Outcome::AwaitingApproval`]. Pass the
//! execution's id to [`AgentClient::resume`] later, from any process, or wait for the person with
//! [`AgentClient::execute_with`] and [`Wait::for_approval`].
//!
//! There are other ways to send requests:
//!
//! - [`AgentClient::submit`] and [`AgentClient::poll`] do not wait for the execution.
//! - [`AgentClient::execute_all`] runs many requests together.
//! - [`Batch`] runs a list of requests and records each in a folder, so it survives a restart.
//! - [`AgentClient::enqueue`] queues a request for a service, which gets the outcome from
//!   [`Deliveries`].
//!
//! # Retrying without writing twice
//!
//! Each request carries an idempotency key, and [`AgentClient::execute`] records both in the
//! client's [`Journal`] before it sends the request. If the response is lost, asking for the same
//! operation again finds the first execution instead of making a second.
//!
//! A journal protects only the processes that share it, and only for as long as it exists.
//! [`AgentClient::from_env`] keeps the journal in a folder unless `MANDAITOR_JOURNAL` says
//! otherwise. A client from [`AgentClient::builder`] keeps it in memory unless you pass another,
//! and so is not protected across a restart.
//!
//! # Handling errors
//!
//! An [`Error`] does not always mean that nothing happened: a response can be lost after the API
//! has accepted the request. [`Error::may_have_been_taken`] says whether that is possible, and
//! [`Error::next_step`] says what is safe to do, as a [`NextStep`].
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
//! # Approving and administering
//!
//! A *tenant* is one organization's account. Its people and API keys use a [`TenantClient`] to
//! approve requests, to manage agents and mandates, and to read the audit trail.
//!
//! An approver must first see the request's [`Card`](text::Card). The approval sends back the
//! card's digest, so it covers exactly what the person saw.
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
//! # Verifying receipts
//!
//! Anyone can check a receipt, without credentials. A [`ReceiptVerifier`] checks that a trusted
//! issuer signed it, and a [`ReceiptPolicy`] checks that it says what you require. Use both,
//! because one issuer signs for all tenants. The [`receipt`] module also reads receipts from files,
//! and verifies them offline.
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
//! # Runtime
//!
//! Every future is `Send`, needs a Tokio runtime, and may be dropped at any point. Clients are
//! cheap to clone, and clones share their session and connections, so make one client and clone it
//! for each task.
//!
//! # Crate features
//!
//! All features are off by default.
//!
//! | Feature | Adds |
//! |---|---|
//! | `postgres` | A [`Journal`] in PostgreSQL, which several machines can share |
//! | `llm` | The `llm` module, which offers the agent's tools to a language model |
//! | `testing` | The `testing` module, which builds outcomes for your own unit tests |
//! | `openapi` | utoipa schemas for the types in [`model`] |
//! | `decompression` | Reading responses that a gateway compresses although it was asked not to |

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
