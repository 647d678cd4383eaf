//! An execution, from the request to the receipt.
//!
//! `request` creates it from a `request_body`, `approval` waits for a person if one is needed, and
//! `write` dispatches it. Each of those steps uses `assessment` to read the record and decide. Then
//! `read_back` or a person's `resolution` settles it. Every change of phase goes through
//! `transitions`, while `lookup`, `view` and `history` find executions and present them.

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
