//! Exporting a period's evidence, and verifying it offline.
//!
//! This answers whether every release was authorized and approved where that was needed, and
//! whether none is missing.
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
pub use reconcile::SapComparison;
pub use report::{Audit, Exception, Row, Standing};

pub use crate::evidence::{Finding, MandateChange, MandateHistory, Party};
