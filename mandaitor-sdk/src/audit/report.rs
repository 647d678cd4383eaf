//! What an audit finds.

use jiff::Timestamp;
use serde::Serialize;

use super::Manifest;
use crate::ReceiptError;
use crate::model::Money;
use crate::receipt::Check;

/// The changes to an export that no check finds unless its digest is pinned.
pub const ONLY_THE_DIGEST_SHOWS: &[&str] = &[
    "a trail that was rewritten or cut short, with all its hashes and the other files made to match",
    "a changed manifest or issuer.json, and a list of executions that was left out",
    "changed terms or details of a mandate that still cover its releases, and an added or removed mandate that no event here concerns",
    "changed details of an execution that neither its receipt nor the trail repeats, such as its purpose, removed ones that the trail does not repeat, and those that are newer than the trail's head",
];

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
    /// What is wrong with the export, apart from its executions: where, and what.
    pub findings: Vec<(String, ReceiptError)>,
    /// The checks that could not be made, each with the first reason.
    pub unchecked: Vec<(Check, String)>,
    /// The checks that may stay unchecked.
    pub allowed: Vec<Check>,
}

/// One execution. A field is `None` where it has none or that is not known.
#[derive(Debug)]
#[non_exhaustive]
pub struct Row {
    /// The execution's id.
    pub execution_id: String,
    /// What the audit makes of it.
    pub standing: Standing,
    /// Why it is an exception, or unchecked.
    pub problem: Option<Box<ReceiptError>>,
    /// Its state at the trail's head.
    pub state: Option<crate::ExecutionState>,
    /// When it was dispatched, or else when it was asked for.
    pub at: Option<Timestamp>,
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
    pub problem: &'a ReceiptError,
    /// The execution, if it is about one.
    pub row: Option<&'a Row>,
}

/// One thing that an audit holds to be so, apart from its exceptions, and what that rests on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Assurance {
    /// It is a sentence.
    pub fact: &'static str,
    /// What it rests on.
    pub strength: Strength,
}

/// What a fact rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Strength {
    /// The trusted issuer signed it.
    Signed,
    /// It is consistent with the trail, whose chain of hashes nobody signs.
    Consistent,
    /// It was not checked.
    Unchecked,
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

    /// What the audit shows, and how strongly.
    pub fn assurances(&self) -> Vec<Assurance> {
        use Check::{Chain, Events, List, Mandates, Proofs};
        use Strength::{Consistent, Signed, Unchecked};
        let of = |fact, strength, needs: &[Check]| {
            let is_made = self.unchecked.iter().all(|(check, _)| !needs.contains(check));
            Assurance { fact, strength: if is_made { strength } else { Unchecked } }
        };
        let listed = if self.manifest.lists_executions { Consistent } else { Unchecked };
        vec![
            of("Each receipt names its agent, record, outcome, mandate and approver.", Signed, &[]),
            of(
                "Each write of the period was allowed, for that agent, action and record, at its dispatch.",
                Signed,
                &[Proofs],
            ),
            of("The chain of the events' hashes is unbroken.", Consistent, &[Chain]),
            of(
                "Each dispatch of the period has one outcome, and each outcome its receipt.",
                Consistent,
                &[Chain, Events],
            ),
            of(
                "Each write of the period lay within its mandate's resources, time and limit, and had the named person's approval where that was needed. Amounts and mandates are not signed.",
                Consistent,
                &[Chain, Events, Mandates],
            ),
            of(
                "Each execution of the period is in both the tenant's list and the trail, and they agree.",
                listed,
                &[Chain, Events, List],
            ),
            of(
                "An approval that needed MFA was given with it, and no other mandate was stricter.",
                Unchecked,
                &[],
            ),
        ]
    }
}
