//! Collects the findings that concern a file or a line rather than one execution, and the checks
//! that could not be made.

use std::collections::BTreeMap;

use super::finding::Finding;
use crate::error::Check;

/// Findings beyond this number are only counted, so that memory stays bounded.
const MAX_FINDINGS: usize = 1000;

/// A line of an export's file, or an item of a pack's array.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Location {
    /// The name of the file or the array.
    pub name: &'static str,
    /// The line's number or the item's index. `None` means the whole file or array.
    pub number: Option<u64>,
}

#[derive(Debug, Default)]
pub(crate) struct FindingLog {
    kept: Vec<(Location, Finding)>,
    /// The location of the first finding beyond the limit, and the number of such findings.
    not_kept: Option<(Location, u64)>,
    /// For each check that could not be made, the first reason.
    pub unchecked: BTreeMap<Check, String>,
}

impl Location {
    pub fn whole(name: &'static str) -> Self {
        Self { name, number: None }
    }

    pub fn at(name: &'static str, number: u64) -> Self {
        Self { name, number: Some(number) }
    }

    /// Formats the location, for example as `events.jsonl:7` if `separator` is a colon.
    pub fn format_with(self, separator: char) -> String {
        match self.number {
            Some(number) => format!("{}{separator}{number}", self.name),
            None => self.name.to_owned(),
        }
    }
}

impl FindingLog {
    /// Adds a finding. A [`Finding::Unrecognized`] is recorded as unchecked instead.
    pub fn add(&mut self, location: Location, finding: Finding) {
        if let Finding::Unrecognized { check, why } = finding {
            self.add_unchecked(check, why);
        } else if self.kept.len() < MAX_FINDINGS {
            self.kept.push((location, finding));
        } else {
            let (_, count) = self.not_kept.get_or_insert((location, 0));
            *count += 1;
        }
    }

    pub fn add_unchecked(&mut self, check: Check, why: impl Into<String>) {
        self.unchecked.entry(check).or_insert_with(|| why.into());
    }

    /// Moves the findings of `other` to this log, even beyond [`MAX_FINDINGS`].
    pub fn append(&mut self, other: &mut Self) {
        self.kept.extend(other.take());
    }

    /// Removes and returns the findings, ending with a [`Finding::More`] if some were only counted.
    /// The `unchecked` field is left as it is.
    pub fn take(&mut self) -> Vec<(Location, Finding)> {
        let mut findings = std::mem::take(&mut self.kept);
        if let Some((location, count)) = self.not_kept.take() {
            findings.push((location, Finding::More(count)));
        }
        findings
    }
}
