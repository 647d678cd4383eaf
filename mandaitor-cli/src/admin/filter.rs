//! Narrowing a list, without dropping what cannot be judged.

use std::cell::Cell;

use clap::Args;
use jiff::Timestamp;
use mandaitor_sdk::model::Time;

use crate::{ui, values};

#[derive(Args)]
pub struct Period {
    /// List only what happened at this time or later: a time, a UTC date, or a length such as 7d
    #[arg(long, value_name = "TIME", value_parser = values::past_time)]
    pub since: Option<Timestamp>,
    /// List only what happened before this time
    #[arg(long, value_name = "TIME", value_parser = values::past_time)]
    until: Option<Timestamp>,
}

impl Period {
    /// `None` if that depends on a time that cannot be read.
    pub fn holds(&self, time: Option<&Time>) -> Option<bool> {
        if self.since.is_none() && self.until.is_none() {
            return Some(true);
        }
        let time = time?.timestamp()?;
        Some(
            self.since.is_none_or(|since| time >= since)
                && self.until.is_none_or(|until| time < until),
        )
    }
}

/// Whether `found` is what a flag asks for. `None` if the flag is given and `found` is not known.
pub fn is_wanted(flag: Option<&str>, found: Option<&str>) -> Option<bool> {
    match flag {
        Some(wanted) => Some(found? == wanted),
        None => Some(true),
    }
}

/// Counts the items that pass only because a field could not be read.
#[derive(Default)]
pub struct Sieve {
    in_doubt: Cell<usize>,
}

impl Sieve {
    pub fn passes(&self, checks: &[Option<bool>]) -> bool {
        let passes = !checks.contains(&Some(false));
        if passes && checks.contains(&None) {
            self.in_doubt.set(self.in_doubt.get() + 1);
        }
        passes
    }

    pub fn warn_of_doubts(&self) {
        let count = self.in_doubt.get();
        if count > 0 {
            ui::warn(&format!(
                "for {count} of them it is not known whether they match, because a field could not be read"
            ));
        }
    }
}
