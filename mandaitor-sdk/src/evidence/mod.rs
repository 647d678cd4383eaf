//! The checks that an audit export and an evidence pack share.
//!
//! They run in two stages. A [`Ledger`] first sorts events, mandates and tokens into one
//! [`ExecutionEvidence`] for each execution. Then [`judge`] gives each of those its [`Verdict`].
//! To check the logic of an audit, start reading at `verdict.rs`.
//!
//! Mandaitor has not published the shape of all this data. Whatever has an unknown shape is
//! reported as unchecked, and nothing is called wrong that such data could explain.

mod chain;
mod compare;
mod event;
mod execution;
mod facts;
mod finding;
mod findings;
mod history;
mod ledger;
mod listed;
mod mandate;
mod pack;
mod signed;
mod tokens;
mod verdict;
mod write;

pub(crate) use chain::LEEWAY;
pub(crate) use event::{Event, Meaning};
pub(crate) use execution::ExecutionEvidence;
pub use finding::{Finding, Party};
pub(crate) use findings::Place;
pub(crate) use ledger::{Kind, Ledger};
pub(crate) use listed::Listed;
pub use mandate::{MandateChange, MandateHistory};
pub use pack::Pack;
pub(crate) use pack::{PackParts, ReadPack};
pub(crate) use signed::{ProofEvidence, SignedReceipt};
pub(crate) use tokens::TokenType;
pub(crate) use verdict::{Judgement, Verdict, VerifiedWrite, judge};
