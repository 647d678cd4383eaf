//! The filters of the commands that list things, such as `--since` and `--agent`.
//!
//! A filter cannot judge an item whose field is missing or unreadable. Such an item is kept and
//! counted, so that a list never silently leaves out something that may match.

use std::cell::Cell;

use clap::Args;
use jiff::Timestamp;
use mandaitor_sdk::TenantClient;
use mandaitor_sdk::model::Time;

use crate::config::Context;
use crate::failure::{Failure, Result};
use crate::values::{self, TypedTime};
use crate::{mock, ui};

#[derive(Args)]
pub struct PeriodFlags {
    /// List only what happened at this time or later: a time, a UTC date, or a length such as 7d
    #[arg(long, value_name = "TIME", value_parser = values::past)]
    since: Option<TypedTime>,
    /// List only what happened before this time
    #[arg(long, value_name = "TIME", value_parser = values::past)]
    until: Option<TypedTime>,
}

#[derive(Default)]
pub struct Period {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl PeriodFlags {
    pub async fn period(&self, context: &Context, client: &TenantClient) -> Result<Period> {
        Period::between(self.since, self.until, context, client).await
    }
}

impl Period {
    /// Resolves the two bounds. A length such as `7d` counts back from now, by the mock's clock if
    /// the service is a local mock.
    pub async fn between(
        since: Option<TypedTime>,
        until: Option<TypedTime>,
        context: &Context,
        client: &TenantClient,
    ) -> Result<Self> {
        if since.is_none() && until.is_none() {
            return Ok(Self::default());
        }
        let now = mock::tenant_time(context, client).await;
        let since = since.map(|time| time.resolve(now));
        let until = until.map(|time| time.resolve(now));
        if let (Some(since), Some(until)) = (since, until)
            && since >= until
        {
            return Err(Failure::usage("--since is not before --until: are they swapped?"));
        }
        Ok(Self { since, until })
    }

    /// Returns this period if it has a bound, and otherwise the period from `since` on.
    pub fn or_since(self, since: Timestamp) -> Self {
        match (self.since, self.until) {
            (None, None) => Self { since: Some(since), until: None },
            _ => self,
        }
    }

    /// Returns whether `time` is in the period, or `None` if the period has a bound and `time`
    /// cannot be read.
    pub fn contains(&self, time: Option<&Time>) -> Option<bool> {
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

/// Returns whether `found` is the value that a flag asks for, or `None` if the flag is given and
/// `found` is not known.
pub fn is_wanted(flag: Option<&str>, found: Option<&str>) -> Option<bool> {
    match flag {
        Some(wanted) => Some(found? == wanted),
        None => Some(true),
    }
}

/// Decides which items to list, and counts those that are kept only because a field was unreadable.
#[derive(Default)]
pub struct Filter {
    uncertain_matches: Cell<usize>,
}

impl Filter {
    /// Whether to list an item. Each check is `None` if it could not be made.
    pub fn passes(&self, checks: &[Option<bool>]) -> bool {
        let passes = !checks.contains(&Some(false));
        if passes && checks.contains(&None) {
            self.uncertain_matches.set(self.uncertain_matches.get() + 1);
        }
        passes
    }

    pub fn has_uncertain_matches(&self) -> bool {
        self.uncertain_matches.get() > 0
    }

    pub fn warn_of_uncertain_matches(&self) {
        let count = self.uncertain_matches.get();
        if count > 0 {
            ui::warn(&format!(
                "for {count} of them it is not known whether they match, because a field could not be read"
            ));
        }
    }
}
