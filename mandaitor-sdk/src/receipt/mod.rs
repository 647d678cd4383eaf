//! Verifies receipts: their signature, their match with an execution, and your own policy.
//!
//! A [`ReceiptVerifier`] checks the signature with the key in the issuer's [`DidDocument`], and
//! returns a [`VerifiedReceipt`]. A [`ReceiptPolicy`] then checks that the receipt is the one that
//! you expect, starting with its tenant. An [`InputReader`] reads receipts, executions and evidence
//! packs from files.
//!
//! ```
//! use mandaitor_sdk::{ReceiptPolicy, ReceiptVerifier, ToolRequest};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let mock = mandaitor_mock_server::MockServer::start().await?;
//! # let outcome = mock.agent().execute(&ToolRequest::release("10000123")).await?;
//! # let (execution, tenant) = (outcome.execution(), mock.fixture().tenant_id.clone());
//! # let saved_document = mock.fixture().did_document.to_string();
//! let document = mandaitor_sdk::receipt::DidDocument::parse(&saved_document)?;
//! let verifier = ReceiptVerifier::builder().pin(document).build()?; // opens no socket
//! let receipt = verifier.verify_execution(execution).await?;
//! ReceiptPolicy::for_tenant(tenant).check(&receipt)?;
//! # Ok(()) }
//! ```

mod binding;
pub(crate) mod claims;
pub(crate) mod did_web;
mod document;
mod issuer;
pub(crate) mod numbers;
mod policy;
pub(crate) mod proof;
mod rsa_key;
mod verifier;

pub use claims::{ReceiptClaims, SignedApproval, SignedAuthorization};
pub use document::DidDocument;
pub use policy::ReceiptPolicy;
pub(crate) use verifier::{MAX_OBJECT_BYTES, MAX_TOKEN_BYTES};
pub use verifier::{ReceiptVerifier, ReceiptVerifierBuilder, VerifiedReceipt};

pub use crate::error::{Check, DidError, ReceiptError};
pub use crate::evidence::Pack;
pub use crate::input::{Evidence, Input, InputReader};
