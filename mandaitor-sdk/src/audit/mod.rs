//! Exports a period's evidence, and verifies it offline.
//!
//! An audit shows whether every release of a period was authorized, was approved where that was
//! needed, and is accounted for. An [`Exporter`] saves the evidence to a folder. An [`Auditor`]
//! verifies that folder and returns an [`Audit`], with a [`Row`] for each execution.
//! [`Audit::reconcile`] can then compare the result with SAP's own list of releases.
//!
//! The *trail* is the tenant's audit log, and its *head* is the last event in an export. The
//! *dispatch* is the moment at which Mandaitor sends a write to SAP.
//!
//! ```
//! use mandaitor_sdk::audit::{Auditor, Exporter, Period};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let mock = mandaitor_mock_server::MockServer::start().await?;
//! # let _ = mock.agent().execute(&mandaitor_sdk::ToolRequest::release("10000123")).await?;
//! # let (client, verifier, temporary) = (mock.api_key(), mock.verifier(), tempfile::tempdir()?);
//! # let folder = temporary.path().join("export");
//! let export = Exporter::new(client, verifier.clone()).export(Period::default(), &folder).await?;
//!
//! let audit = Auditor::new(verifier).digest(&export.digest).verify(&folder).await?;
//! assert!(audit.passes(), "{:?}", Vec::from_iter(audit.exceptions()));
//! # Ok(()) }
//! ```

mod assurance;
mod auditor;
mod export;
mod files;
mod lines;
mod manifest;
mod reader;
mod reconcile;
mod report;
mod rows;

pub use assurance::{Assurance, NEVER_SEEN, ONLY_THE_DIGEST_SHOWS, Strength};
pub use auditor::Auditor;
pub use export::{Export, ExportError, Exporter};
pub use manifest::{Head, Manifest, Period};
pub use report::{Audit, Exception, Row, SapComparison, Standing};

pub use crate::evidence::{Finding, MandateChange, MandateHistory, Party};
