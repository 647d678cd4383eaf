//! An execution from request to receipt.
//!
//! Its phase changes only through [`Tenant::set_phase`], which keeps its timer and the indexes in step.

mod approval;
mod assessment;
mod history;
mod lookup;
mod read_back;
mod request;
mod request_body;
mod resolution;
mod transitions;
mod view;
mod write;

pub(crate) use approval::ApprovalBody;
pub(crate) use history::{Decision, DecisionPoint, HistoryEntry};
pub(crate) use request::RequestResult;
pub(crate) use request_body::RequestBody;
pub(crate) use resolution::ResolutionBody;

pub(crate) use super::rows::{Dispatch, ExecutionRow, Phase, SettledBy};
