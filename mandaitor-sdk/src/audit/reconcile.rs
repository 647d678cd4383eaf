//! Compares an audit with SAP's own list of released requisitions. An export comes from Mandaitor
//! alone, so only this comparison can show a release that bypassed Mandaitor.

use std::collections::{BTreeMap, BTreeSet};

use super::{Audit, Finding, SapComparison, Standing};
use crate::error::Check;
use crate::model::{ExecutionState, StateReason, normalize_requisition};

/// What Mandaitor's executions, taken together, say about a record in SAP's list.
enum RecordOutcome {
    /// Mandaitor released the record in the period.
    Released,
    /// Mandaitor sent a write whose outcome it does not know yet.
    InFlight,
    /// The row with this index refused the release or reports that it failed. The text says which.
    Refused(usize, String),
    /// The row with this index is a denial whose reason is not known.
    DeniedForUnknownReason(usize),
    /// Nothing that Mandaitor did explains or contradicts the release.
    NotThroughMandaitor,
}

impl Audit {
    /// Compares the audit with the requisitions that SAP itself lists as released in the period.
    ///
    /// A release of the period that SAP's list lacks becomes an exception. So does a record in the
    /// list if Mandaitor's last result for it was a failure, a rejection or a denial. A denial does
    /// not count if its reason is `PRECONDITION_FAILED`, or if it follows Mandaitor's own write in
    /// the period. A denial whose reason is not known is left unchecked.
    ///
    /// The counts, and the records that were not released through Mandaitor, are stored in
    /// [`sap`](Self::sap).
    pub fn reconcile(&mut self, released_in_sap: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut in_sap = BTreeSet::new();
        for record in released_in_sap {
            let record = record.as_ref();
            in_sap.insert(normalize_requisition(record).unwrap_or(record).to_owned());
        }
        let mut rows_by_record = BTreeMap::<String, Vec<usize>>::new();
        for index in 0..self.rows.len() {
            let row = &self.rows[index];
            let is_release = row.is_released_in(&self.manifest.period);
            match row.record.clone() {
                Some(record) if in_sap.contains(&record) => {
                    rows_by_record.entry(record).or_default().push(index);
                }
                Some(_) if is_release => self.add_exception(index, Finding::NotInSap),
                None if is_release => {
                    self.leave_unchecked(index, "the record of a release is not known")
                }
                _ => {}
            }
        }

        let mut comparison = SapComparison { in_sap: in_sap.len(), ..SapComparison::default() };
        for record in in_sap {
            match self.record_outcome(rows_by_record.remove(&record).unwrap_or_default()) {
                RecordOutcome::Released => comparison.through_mandaitor += 1,
                RecordOutcome::InFlight => {}
                RecordOutcome::Refused(index, how) => {
                    self.add_exception(index, Finding::ReleasedAnyway(how))
                }
                RecordOutcome::DeniedForUnknownReason(index) => {
                    let why = "SAP released a record that Mandaitor denied, and the export does not say why it was denied";
                    self.leave_unchecked(index, why);
                }
                RecordOutcome::NotThroughMandaitor => comparison.not_through_mandaitor.push(record),
            }
        }
        self.sap = Some(comparison);
    }

    /// Combines the rows of one record. `indexes` are their positions in `rows`.
    fn record_outcome(&self, mut indexes: Vec<usize>) -> RecordOutcome {
        use ExecutionState::{Denied, Executing, Failed, Succeeded, Unknown};
        // A write counts from its dispatch, which an approval can delay until after later requests.
        indexes.sort_by_key(|index| self.rows[*index].at);
        let mut outcome = RecordOutcome::NotThroughMandaitor;
        for index in indexes {
            let row = &self.rows[index];
            let was_written = matches!(outcome, RecordOutcome::Released | RecordOutcome::InFlight);
            outcome = match (&row.state, &row.state_reason) {
                (Some(Succeeded), _) if row.is_released_in(&self.manifest.period) => {
                    RecordOutcome::Released
                }
                (Some(Succeeded), _) if !was_written => RecordOutcome::NotThroughMandaitor,
                (Some(Executing | Unknown), _) if !was_written => RecordOutcome::InFlight,
                (Some(Failed), _) => {
                    RecordOutcome::Refused(index, "Mandaitor's write failed".to_owned())
                }
                (Some(Denied), Some(StateReason::ApprovalRejected)) => {
                    RecordOutcome::Refused(index, "its approver rejected it".to_owned())
                }
                // Mandaitor checks mandates and limits before it checks whether the record is
                // already released. So a denial that follows its own write does not contradict that
                // write.
                (Some(Denied), _) if was_written => outcome,
                // This denial only says that the record was released by then. An earlier refusal
                // still stands.
                (Some(Denied), Some(StateReason::PreconditionFailed)) => outcome,
                (Some(Denied), Some(reason)) => {
                    RecordOutcome::Refused(index, format!("Mandaitor denied it with {reason}"))
                }
                (Some(Denied), None) => RecordOutcome::DeniedForUnknownReason(index),
                _ => outcome,
            };
        }
        outcome
    }

    /// Makes the row at `index` an exception.
    fn add_exception(&mut self, index: usize, finding: Finding) {
        let row = &mut self.rows[index];
        if row.standing == Standing::Exception {
            // A row keeps only its first problem, so this one goes into the audit's findings.
            let record = row.record.as_deref().unwrap_or_default();
            self.findings.push((format!("record {record}"), finding));
        } else {
            row.standing = Standing::Exception;
            row.problem = Some(Box::new(finding));
        }
    }

    /// Marks the `events` check as unchecked, and the row at `index` too unless it is an exception.
    fn leave_unchecked(&mut self, index: usize, why: &str) {
        let row = &mut self.rows[index];
        if row.standing != Standing::Exception {
            row.standing = Standing::Unchecked;
            row.problem = Some(Box::new(Finding::unrecognized(Check::Events, why)));
        }
        if self.unchecked.iter().all(|(check, _)| *check != Check::Events) {
            self.unchecked.push((Check::Events, why.to_owned()));
        }
    }
}
