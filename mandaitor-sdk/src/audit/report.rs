//! What an audit finds.

use jiff::Timestamp;
use serde::Serialize;

use super::{Manifest, Period, SapComparison};
use crate::evidence::{Finding, MandateHistory};
use crate::model::{ExecutionState, Money, StateReason};
use crate::receipt::Check;

/// The result of verifying an export.
#[derive(Debug)]
#[non_exhaustive]
pub struct Audit {
    /// What the export says of itself.
    pub manifest: Manifest,
    /// The digest of the files that were read.
    pub digest: String,
    /// Whether a digest was given to hold them against.
    pub is_pinned: bool,
    /// How many events it holds.
    pub events: u64,
    /// The period's executions, oldest first.
    pub rows: Vec<Row>,
    /// How many more executions only have events among those. They are not judged.
    pub outside_the_period: usize,
    /// The tenant's mandates, by their ids.
    pub mandates: Vec<MandateHistory>,
    /// What is wrong with the export, apart from its executions: where, and what.
    pub findings: Vec<(String, Finding)>,
    /// The checks that could not be made, each with the first reason.
    pub unchecked: Vec<(Check, String)>,
    /// The checks that may stay unchecked.
    pub allowed: Vec<Check>,
    /// How SAP's own list compares, once [`reconcile`](Self::reconcile) has been called.
    pub sap: Option<SapComparison>,
}

/// One execution. A field is `None` where it has none or that is not known.
///
/// In a verified row, the state, record, plant, agent, mandate and approver are read from the signed
/// receipt and Proof-of-Mandate. In any other row, they are what the export states.
#[derive(Debug)]
#[non_exhaustive]
pub struct Row {
    /// The execution's id.
    pub execution_id: String,
    /// What the audit makes of it.
    pub standing: Standing,
    /// Why it is an exception, or unchecked.
    pub problem: Option<Box<Finding>>,
    /// Its state at the trail's head.
    pub state: Option<ExecutionState>,
    /// Why it was denied, or why its outcome has no receipt.
    pub state_reason: Option<StateReason>,
    /// Why it was denied, in words.
    pub denial: Option<String>,
    /// When it was dispatched, or else when it was asked for.
    pub at: Option<Timestamp>,
    /// When it was dispatched.
    pub dispatched_at: Option<Timestamp>,
    /// The id of its record.
    pub record: Option<String>,
    /// The record's plant.
    pub plant: Option<String>,
    /// The amount at its dispatch, or else at its decision. No amount is signed.
    pub amount: Option<Money>,
    /// The DID of its agent.
    pub agent: Option<String>,
    /// The mandate that its write relied on.
    pub mandate_id: Option<String>,
    /// The person who approved or rejected it.
    pub decided_by: Option<String>,
}

/// What an audit makes of an execution.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Standing {
    /// A verified receipt tells how its write ended, and the write was authorized.
    Verified,
    /// It was denied, or its write was never sent.
    NotWritten,
    /// It had not ended at the trail's head. A later export holds it again.
    Pending,
    /// Nothing is known to be wrong, but a check could not be made.
    Unchecked,
    /// A person must look at it.
    Exception,
}

/// Something that makes an audit fail.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Exception<'a> {
    /// An execution's id, or a file and its line.
    pub source: &'a str,
    /// What is wrong.
    pub problem: &'a Finding,
    /// The execution, if it is about one.
    pub row: Option<&'a Row>,
}

impl Row {
    /// Whether it was dispatched in `period`, and succeeded. An execution can be open in several
    /// periods, and is released in only one. A success whose time is not known counts too.
    pub fn is_released_in(&self, period: &Period) -> bool {
        self.state == Some(ExecutionState::Succeeded)
            && self.dispatched_at.is_none_or(|at| period.contains(at))
    }
}

impl Audit {
    /// Whether it has no exception, and nothing is unchecked that may not be.
    pub fn passes(&self) -> bool {
        self.exceptions().next().is_none() && self.unallowed().next().is_none()
    }

    /// What is wrong: first with the export, and then with its executions.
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

    /// The checks that could not be made, and may not stay so.
    pub fn unallowed(&self) -> impl Iterator<Item = Check> {
        self.unchecked.iter().map(|(check, _)| *check).filter(|check| !self.allowed.contains(check))
    }

    /// How many executions stand like this.
    pub fn count(&self, standing: Standing) -> usize {
        self.rows.iter().filter(|row| row.standing == standing).count()
    }
}
