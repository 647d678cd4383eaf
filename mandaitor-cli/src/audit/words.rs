//! An audit in words, for the terminal and the reports alike.

use jiff::Timestamp;
use mandaitor_sdk::audit::{Audit, Period, Row, Standing, Strength};
use mandaitor_sdk::internal::grouped;
use serde::Serialize;

use crate::failure::Exit;
use crate::ui;

pub const STANDINGS: [Standing; 5] = [
    Standing::Verified,
    Standing::NotWritten,
    Standing::Pending,
    Standing::Unchecked,
    Standing::Exception,
];
const WITHOUT_A_DIGEST: &str = "No digest was pinned, so these would go unnoticed";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Verified,
    Invalid,
    Unchecked,
}

impl Verdict {
    pub fn of(audit: &Audit) -> Self {
        match audit.exceptions().next() {
            Some(_) => Self::Invalid,
            None if audit.passes() => Self::Verified,
            None => Self::Unchecked,
        }
    }

    pub fn exit(self) -> Exit {
        match self {
            Self::Verified => Exit::Done,
            Self::Invalid => Exit::BadReceipt,
            Self::Unchecked => Exit::Unreachable,
        }
    }
}

/// The verdict as a sentence.
pub fn verdict(audit: &Audit) -> String {
    let names = |checks: Vec<_>| ui::listed(&checks);
    match Verdict::of(audit) {
        Verdict::Invalid => {
            format!("Failed, with {}.", ui::counted(audit.exceptions().count() as u64, "exception"))
        }
        Verdict::Unchecked => format!(
            "Not passed, because these checks could not be made: {}.",
            names(audit.unallowed().map(|check| check.name()).collect())
        ),
        Verdict::Verified if !audit.unchecked.is_empty() => format!(
            "Passed, apart from these checks, which were allowed to stay unmade: {}.",
            names(audit.unchecked.iter().map(|(check, _)| check.name()).collect())
        ),
        Verdict::Verified if audit.count(Standing::Verified) == 0 => {
            "Passed. The export shows no finished write, so there was no receipt to verify."
                .to_owned()
        }
        Verdict::Verified => "Passed, with no exception.".to_owned(),
    }
}

/// What was audited, as labels and values.
pub fn scope(audit: &Audit, trusted: &str) -> [(&'static str, String); 6] {
    let manifest = &audit.manifest;
    let counts = STANDINGS.map(|it| format!("{} {}", audit.count(it), standing(it)));
    let outside = match audit.outside_the_period {
        0 => String::new(),
        count => format!("; {count} more on the trail, outside the period and not judged"),
    };
    [
        ("Tenant", manifest.tenant_id.clone()),
        ("Period", period(&manifest.period)),
        (
            "Exported",
            format!("{}, with {}", time(manifest.exported_at), ui::counted(audit.events, "event")),
        ),
        ("Digest", audit.digest.clone()),
        ("Issuer", trusted.to_owned()),
        ("Executions", format!("{}: {}{outside}", audit.rows.len(), ui::listed(&counts))),
    ]
}

/// Headings, each with its sentences: what was shown, how strongly, and what was not.
pub fn assurances(audit: &Audit) -> Vec<(String, Vec<String>)> {
    let apart =
        if Verdict::of(audit) == Verdict::Invalid { ", apart from the exceptions" } else { "" };
    let all = audit.assurances();
    let of = |strength| {
        Vec::from_iter(all.iter().filter(|it| it.strength == strength).map(|it| it.fact.to_owned()))
    };
    let mut reasons = Vec::from_iter(
        audit.unchecked.iter().map(|(check, why)| format!("{}: {why}.", check.name())),
    );
    if !audit.manifest.lists_executions {
        reasons
            .push("The export has no list of executions, which an API key cannot read.".to_owned());
    }
    let unnoticed = mandaitor_sdk::audit::ONLY_THE_DIGEST_SHOWS.iter().filter(|_| !audit.is_pinned);
    let mut sections = vec![
        (format!("Signed by the issuer{apart}"), of(Strength::Signed)),
        (
            format!("Consistent with the trail, which is not signed{apart}"),
            of(Strength::Consistent),
        ),
        ("Not checked, and so not known to be true".to_owned(), of(Strength::Unchecked)),
        ("Why checks were not made".to_owned(), reasons),
        (WITHOUT_A_DIGEST.to_owned(), unnoticed.map(|change| (*change).to_owned()).collect()),
    ];
    sections.retain(|(_, sentences)| !sentences.is_empty());
    sections
}

pub fn standing(standing: Standing) -> &'static str {
    match standing {
        Standing::Verified => "verified",
        Standing::NotWritten => "not written",
        Standing::Pending => "pending",
        Standing::Exception => "with an exception",
        _ => "unchecked",
    }
}

pub fn period(period: &Period) -> String {
    let since = period.since.map_or_else(|| "the beginning".to_owned(), time);
    let until = period.until.map_or_else(|| "the export".to_owned(), time);
    format!("from {since} until {until}")
}

pub fn time(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// Such as `EUR 38,500.00 for 10000124`.
pub fn stakes(row: &Row) -> String {
    let amount = row.amount.as_ref().map_or_else(|| "an unknown amount".to_owned(), grouped);
    format!("{amount} for {}", row.record.as_deref().unwrap_or("an unknown record"))
}
