//! States, for reports, what an audit shows, how strong the evidence is, and what no audit can
//! show.

use serde::Serialize;

use super::Audit;
use crate::receipt::Check;

/// Descriptions of the changes to an export that go unnoticed unless its digest is checked with
/// [`Auditor::digest`](super::Auditor::digest).
pub const ONLY_THE_DIGEST_SHOWS: &[&str] = &[
    "a trail that was rewritten or cut short, with all its hashes and the other files made to match",
    "a changed manifest or issuer.json, and a list of executions that was left out",
    "changed terms or details of a mandate that still cover its releases, and an added or removed mandate that no event here concerns",
    "changed details of an execution that neither its receipt nor the trail repeats, such as its purpose, removed ones that the trail does not repeat, and those that are newer than the trail's head",
];

/// Descriptions of what no audit can show, whatever evidence it is given.
pub const NEVER_SEEN: &[&str] = &[
    "Who released a requisition directly in SAP, and whether they were allowed to.",
    "Whether SAP holds the amounts that Mandaitor recorded, and whether a requisition was changed after its release.",
    "Whether a purchase was needed, and whether its approver looked at it before approving.",
    "Whether the export was changed before its digest was taken. A digest proves little unless you took it yourself.",
];

/// A statement that an audit makes, and the strength of the evidence for it. The statement does not
/// apply to the audit's exceptions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Assurance {
    /// The statement, as a full sentence.
    pub fact: &'static str,
    /// The strength of the evidence for the statement.
    pub strength: Strength,
}

/// The kind of evidence that supports an [`Assurance`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Strength {
    /// The trusted issuer signed the fact.
    Signed,
    /// The fact is consistent with the trail, whose chain of hashes is not signed.
    Consistent,
    /// The fact was not checked.
    Unchecked,
    /// SAP's own list of releases confirms the fact.
    Confirmed,
}

impl Audit {
    /// Returns the statements that the audit makes, each with its strength. A statement is
    /// [`Strength::Unchecked`] if a check that it depends on could not be made.
    pub fn assurances(&self) -> Vec<Assurance> {
        use Check::{Chain, Events, List, Mandates, Proofs};
        use Strength::{Confirmed, Consistent, Signed, Unchecked};
        let assurance = |fact, strength, needs: &[Check]| {
            let were_checks_made = self.unchecked.iter().all(|(check, _)| !needs.contains(check));
            Assurance { fact, strength: if were_checks_made { strength } else { Unchecked } }
        };
        let listed = if self.manifest.lists_executions { Consistent } else { Unchecked };
        let by_sap = if self.sap.is_some() { Confirmed } else { Unchecked };
        vec![
            assurance(
                "Each receipt names its agent, record, outcome, mandate and approver.",
                Signed,
                &[],
            ),
            assurance(
                "Each write of the period was allowed, for that agent, action and record, at its dispatch.",
                Signed,
                &[Proofs],
            ),
            assurance("The chain of the events' hashes is unbroken.", Consistent, &[Chain]),
            assurance(
                "Each dispatch of the period has one outcome, and each outcome its receipt.",
                Consistent,
                &[Chain, Events],
            ),
            assurance(
                "Each write of the period lay within its mandate's resources, time and limit, and had the named person's approval where that was needed. Amounts and mandates are not signed.",
                Consistent,
                &[Chain, Events, Mandates],
            ),
            assurance(
                "Each execution of the period is in both the tenant's list and the trail, and they agree.",
                listed,
                &[Chain, Events, List],
            ),
            assurance(
                "An approval that needed MFA was given with it, and no other mandate was stricter.",
                Unchecked,
                &[],
            ),
            assurance(
                "SAP has each release of the period, and released nothing that Mandaitor had refused.",
                by_sap,
                &[Events],
            ),
        ]
    }
}
