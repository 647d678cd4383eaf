//! Judges executions by their evidence. Audit exports and evidence packs share these checks.
//!
//! The checks run in two stages. A [`Ledger`] first sorts events, mandates and tokens into one
//! [`ExecutionEvidence`] for each execution. Then [`judge`] returns a [`Verdict`] for each of
//! those. To check the logic of an audit, start reading at `verdict.rs`.
//!
//! Up to four sources describe an execution: the audit trail (`event.rs`, `history.rs`), the
//! tenant's list of executions (`listed.rs`), and its receipt and Proof-of-Mandate (`signed.rs`).
//! Only the last two are signed. `compare.rs` checks that the sources agree, and `write.rs` and
//! `mandate.rs` check that the write was allowed. The *dispatch* is the moment at which Mandaitor
//! sends the write to SAP.
//!
//! Mandaitor has not published the shape of all this data. Data of an unknown shape is reported as
//! unchecked, and so is a discrepancy that such data could explain.

mod chain;
mod compare;
mod event;
mod execution;
mod facts;
mod finding;
mod finding_log;
mod history;
mod ledger;
mod listed;
mod mandate;
mod pack;
mod signed;
mod tokens;
mod verdict;
mod write;

pub(crate) use chain::MAX_CLOCK_SKEW;
pub(crate) use event::{EventMeaning, TrailEvent};
pub(crate) use execution::ExecutionEvidence;
pub use finding::{Finding, Party};
pub(crate) use finding_log::Location;
pub(crate) use ledger::{EvidenceSource, Ledger};
pub(crate) use listed::ListedExecution;
pub(crate) use mandate::without_repeated_keys;
pub use mandate::{MandateChange, MandateHistory};
pub use pack::Pack;
pub(crate) use pack::{PackParts, ParsedPack};
pub(crate) use signed::{ProofEvidence, SignedReceipt};
pub(crate) use tokens::TokenType;
pub(crate) use verdict::{JudgedExecution, Verdict, VerifiedWrite, judge};
