//! Adds up the writes that were dispatched in an audit's period.
//!
//! An execution can be open in several periods, but is dispatched in only one. Counting by the time
//! of dispatch therefore makes the totals of adjacent periods add up.

use std::collections::BTreeMap;

use mandaitor_sdk::ExecutionState;
use mandaitor_sdk::audit::{Audit, Period, Row, Standing};

use crate::sums::Sums;

/// Counts and amounts of writes. A write with an exception is counted only as an exception.
#[derive(Default)]
pub struct Total {
    pub releases: usize,
    pub released: Sums,
    pub failed_writes: usize,
    pub exceptions: usize,
    /// The amounts of the writes that have an exception.
    pub in_exceptions: Sums,
}

impl Total {
    /// Adds up all of the period's writes.
    pub fn in_period(audit: &Audit) -> Self {
        Self::grouped_by(audit, |_| ()).remove(&()).unwrap_or_default()
    }

    /// Adds up the releases that were open in this period, but were dispatched before or after it.
    pub fn outside_period(audit: &Audit) -> Self {
        let mut total = Self::default();
        for row in &audit.rows {
            if row.state == Some(ExecutionState::Succeeded)
                && !row.is_released_in(&audit.manifest.period)
            {
                total.add(row);
            }
        }
        total
    }

    /// Adds up the period's writes separately for each `key`, such as the plant.
    pub fn grouped_by<K: Ord>(audit: &Audit, key: impl Fn(&Row) -> K) -> BTreeMap<K, Self> {
        let mut totals = BTreeMap::<K, Self>::new();
        for row in audit.rows.iter().filter(|row| counts_in(&audit.manifest.period, row)) {
            totals.entry(key(row)).or_default().add(row);
        }
        totals
    }

    fn add(&mut self, row: &Row) {
        if row.standing == Standing::Exception {
            self.exceptions += 1;
            self.in_exceptions.add(row.amount.as_ref());
        } else if row.state == Some(ExecutionState::Succeeded) {
            self.releases += 1;
            self.released.add(row.amount.as_ref());
        } else {
            self.failed_writes += 1;
        }
    }
}

/// Returns whether the row is a release, a failed write or an exception that belongs to the period.
fn counts_in(period: &Period, row: &Row) -> bool {
    if row.is_released_in(period) {
        return true;
    }
    let is_dispatched_in_period = row.dispatched_at.is_some_and(|at| period.contains(at));
    match row.standing {
        Standing::Exception => is_dispatched_in_period,
        Standing::NotWritten => false,
        _ => is_dispatched_in_period && row.state == Some(ExecutionState::Failed),
    }
}
