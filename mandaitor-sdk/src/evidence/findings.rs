//! The findings that are about a file or a line, and not about one execution.

use std::collections::BTreeMap;

use super::finding::Finding;
use crate::error::Check;

/// So that memory stays bounded however much is wrong.
const MOST_FINDINGS: usize = 1000;

/// A line of an export's file, or an item of a pack's array.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Place {
    /// The name of the file or the array.
    pub name: &'static str,
    /// The line's number or the item's index. `None` stands for the whole.
    pub number: Option<u64>,
}

#[derive(Debug, Default)]
pub(crate) struct Findings {
    kept: Vec<(Place, Finding)>,
    /// Where the findings that were not kept begin, and how many they are.
    not_kept: Option<(Place, u64)>,
    /// For each check that could not be made, the first reason.
    pub unchecked: BTreeMap<Check, String>,
}

impl Place {
    pub fn whole(name: &'static str) -> Self {
        Self { name, number: None }
    }

    pub fn at(name: &'static str, number: u64) -> Self {
        Self { name, number: Some(number) }
    }

    /// Such as `events.jsonl:7`, where `separator` is a colon.
    pub fn written_with(self, separator: char) -> String {
        match self.number {
            Some(number) => format!("{}{separator}{number}", self.name),
            None => self.name.to_owned(),
        }
    }
}

impl Findings {
    pub fn add(&mut self, place: Place, finding: Finding) {
        if let Finding::Unrecognized { check, why } = finding {
            self.add_unchecked(check, why);
        } else if self.kept.len() < MOST_FINDINGS {
            self.kept.push((place, finding));
        } else {
            let (_, count) = self.not_kept.get_or_insert((place, 0));
            *count += 1;
        }
    }

    pub fn add_unchecked(&mut self, check: Check, why: impl Into<String>) {
        self.unchecked.entry(check).or_insert_with(|| why.into());
    }

    /// Moves the other's findings here, with the count of those that it did not keep.
    pub fn append(&mut self, other: &mut Self) {
        self.kept.extend(other.take());
    }

    pub fn take(&mut self) -> Vec<(Place, Finding)> {
        let mut findings = std::mem::take(&mut self.kept);
        if let Some((place, count)) = self.not_kept.take() {
            findings.push((place, Finding::More(count)));
        }
        findings
    }
}
