//! Defines the result of an audit: a row for each execution, and the findings about the export.

use jiff::Timestamp;
use serde::Serialize;

use super::{Manifest, Period};
use crate::evidence::{Finding, MandateHistory};
use crate::model::{ExecutionState, Money, StateReason};
use crate::receipt::Check;

/// The result of verifying an export with an [`Auditor`](super::Auditor).
///
/// Call [`passes`](Self::passes) for the overall result. If it is false,
/// [`exceptions`](Self::exceptions) and [`unallowed`](Self::unallowed) say why.
#[derive(Debug)]
#[non_exhaustive]
pub struct Audit {
    /// The export's manifest.
    pub manifest: Manifest,
    /// The digest of the files that were read.
    pub digest: String,
    /// Whether an expected digest was given with [`Auditor::digest`](super::Auditor::digest). A
    /// mismatch is among the `findings`.
    pub is_pinned: bool,
    /// The number of events in the export's trail.
    pub events: u64,
    /// The period's executions, in the order of their first events. Any that the trail lacks come
    /// last.
    pub rows: Vec<Row>,
    /// The number of executions that have events in the export but belong to other periods. They
    /// are not judged.
    pub outside_the_period: usize,
    /// The tenant's mandates, sorted by id.
    pub mandates: Vec<MandateHistory>,
    /// The problems that are not reported in a row, each with its source, such as `events.jsonl:7`.
    pub findings: Vec<(String, Finding)>,
    /// The checks that could not be made, each with the first reason.
    pub unchecked: Vec<(Check, String)>,
    /// The checks that [`Auditor::allow_unchecked`](super::Auditor::allow_unchecked) allowed to
    /// stay unchecked.
    pub allowed: Vec<Check>,
    /// The comparison with SAP's own list, once [`reconcile`](Self::reconcile) has been called.
    pub sap: Option<SapComparison>,
}

/// One execution in an audit. A field is `None` if it does not apply or is not known.
///
/// In a verified row, the state, record, plant, agent, mandate and approver come from the signed
/// receipt and Proof-of-Mandate. In any other row, they are only what the export states.
#[derive(Debug)]
#[non_exhaustive]
pub struct Row {
    /// The execution's id.
    pub execution_id: String,
    /// The audit's verdict on the execution.
    pub standing: Standing,
    /// Why the execution is an exception or unchecked.
    pub problem: Option<Box<Finding>>,
    /// The execution's state at the export's last event.
    pub state: Option<ExecutionState>,
    /// Why the execution was denied, or why its outcome has no receipt.
    pub state_reason: Option<StateReason>,
    /// Why the execution was denied, as text.
    pub denial: Option<String>,
    /// When the write was dispatched, or else when the execution was requested.
    pub at: Option<Timestamp>,
    /// When the write was dispatched.
    pub dispatched_at: Option<Timestamp>,
    /// The id of the record in SAP.
    pub record: Option<String>,
    /// The record's plant.
    pub plant: Option<String>,
    /// The amount at the dispatch, or else at the decision. Amounts are never signed.
    pub amount: Option<Money>,
    /// The agent's DID.
    pub agent: Option<String>,
    /// The mandate that the write relied on.
    pub mandate_id: Option<String>,
    /// The person who approved or rejected the request.
    pub decided_by: Option<String>,
}

/// An audit's verdict on one execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Standing {
    /// The write was authorized, and a verified receipt states how it ended.
    Verified,
    /// The execution was denied, or its write was never sent.
    NotWritten,
    /// The execution had not ended at the export's last event. A later export includes it again.
    Pending,
    /// Nothing is known to be wrong, but a check could not be made.
    Unchecked,
    /// A check failed, and a person must review the execution.
    Exception,
}

/// A problem that makes an audit fail.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Exception<'a> {
    /// Where the problem is: an execution's id, a file with or without a line, or a record.
    pub source: &'a str,
    /// What is wrong.
    pub problem: &'a Finding,
    /// The row that reports the problem, or `None` if the problem is among [`Audit::findings`].
    pub row: Option<&'a Row>,
}

/// The result of [`Audit::reconcile`]. Mismatches are not here, but among the audit's exceptions.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SapComparison {
    /// The number of distinct records in SAP's list.
    pub in_sap: usize,
    /// The number of those records that Mandaitor released in the period.
    pub through_mandaitor: usize,
    /// The records that SAP released, and that Mandaitor neither wrote in the period nor refused. A
    /// denial with `PRECONDITION_FAILED` does not count as a refusal.
    pub not_through_mandaitor: Vec<String>,
}

impl Row {
    /// Whether the execution succeeded and was dispatched in `period`.
    ///
    /// An execution can be open in several periods, but is released in only one. A success whose
    /// dispatch time is not known counts as released in any period.
    pub fn is_released_in(&self, period: &Period) -> bool {
        self.state == Some(ExecutionState::Succeeded)
            && self.dispatched_at.is_none_or(|at| period.contains(at))
    }
}

impl Audit {
    /// Whether the audit has no exception, and every check was either made or allowed to stay
    /// unchecked.
    pub fn passes(&self) -> bool {
        self.exceptions().next().is_none() && self.unallowed().next().is_none()
    }

    /// Returns the problems that fail the audit: first the `findings`, and then those of the rows.
    pub fn exceptions(&self) -> impl Iterator<Item = Exception<'_>> {
        let of_files =
            self.findings.iter().map(|(source, problem)| Exception { source, problem, row: None });
        let rows = self.rows.iter().filter(|row| row.standing == Standing::Exception);
        of_files.chain(rows.filter_map(|row| {
            Some(Exception {
                source: &row.execution_id,
                problem: row.problem.as_ref()?,
                row: Some(row),
            })
        }))
    }

    /// Returns the checks that could not be made and were not allowed to stay unchecked.
    pub fn unallowed(&self) -> impl Iterator<Item = Check> {
        self.unchecked.iter().map(|(check, _)| *check).filter(|check| !self.allowed.contains(check))
    }

    /// Returns the number of executions with this verdict.
    pub fn count(&self, standing: Standing) -> usize {
        self.rows.iter().filter(|row| row.standing == standing).count()
    }
}
