//! The sentences that describe an audit, which the summary and the reports share.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use mandaitor_sdk::ExecutionState;
use mandaitor_sdk::audit::{
    Audit, MandateChange, MandateHistory, NEVER_SEEN, ONLY_THE_DIGEST_SHOWS, Period, Row, Standing,
    Strength,
};
use mandaitor_sdk::internal::format_money;
use serde::Serialize;

use super::totals::Total;
use crate::failure::Exit;
use crate::ui;

pub const STANDINGS: [Standing; 5] = [
    Standing::Verified,
    Standing::NotWritten,
    Standing::Pending,
    Standing::Unchecked,
    Standing::Exception,
];
pub const NOT_THROUGH_MANDAITOR: &str = "Released in SAP, and not through Mandaitor in this period";
const WITHOUT_A_DIGEST: &str = "No digest was pinned, so these would go unnoticed";

/// What an audit used besides the export, as text for the report.
pub struct AuditInputs {
    /// The issuers that were trusted.
    pub issuers: String,
    /// The files of SAP's list, if there were any.
    pub sap_list: Option<String>,
}

/// The result of a whole audit.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AuditVerdict {
    /// There is no exception, and every check was made or was allowed to stay unmade.
    Verified,
    /// There is at least one exception.
    Invalid,
    /// There is no exception, but a check could not be made.
    Unchecked,
}

impl AuditVerdict {
    pub fn from_audit(audit: &Audit) -> Self {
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

/// Returns the verdict as a sentence.
pub fn verdict(audit: &Audit) -> String {
    let names = |checks: Vec<_>| ui::comma_separated(&checks);
    match AuditVerdict::from_audit(audit) {
        AuditVerdict::Invalid => {
            format!("Failed, with {}.", ui::counted(audit.exceptions().count() as u64, "exception"))
        }
        AuditVerdict::Unchecked => format!(
            "Not passed, because these checks could not be made: {}.",
            names(audit.unallowed().map(|check| check.name()).collect())
        ),
        AuditVerdict::Verified if !audit.unchecked.is_empty() => format!(
            "Passed, apart from these checks, which were allowed to stay unmade: {}.",
            names(audit.unchecked.iter().map(|(check, _)| check.name()).collect())
        ),
        AuditVerdict::Verified if audit.count(Standing::Verified) == 0 => {
            "Passed. The export shows no finished write, so there was no receipt to verify."
                .to_owned()
        }
        AuditVerdict::Verified => "Passed, with no exception.".to_owned(),
    }
}

/// Returns labels and values that say what was audited, and sum up what was found.
pub fn scope(audit: &Audit, inputs: &AuditInputs) -> Vec<(&'static str, String)> {
    let manifest = &audit.manifest;
    let events = ui::counted(audit.events, "event");
    let mut rows = vec![
        ("Tenant", manifest.tenant_id.clone()),
        ("Period", period(&manifest.period)),
        ("Exported", format!("{}, with {events}", time(manifest.exported_at))),
        ("Digest", audit.digest.clone()),
    ];
    if let Some(earlier) = &manifest.after {
        rows.push(("Follows", format!("the export with the digest {earlier}")));
    }
    rows.push(("Issuer", inputs.issuers.clone()));
    rows.push(("Executions", executions(audit)));
    if let Some(reasons) = denials(audit) {
        rows.push(("Denials", reasons));
    }
    rows.push(("Released", released(audit)));
    if let (Some(sap), Some(files)) = (&audit.sap, &inputs.sap_list) {
        let mut comparison = format!(
            "{files} has {}: {} released through Mandaitor, and {} not made through Mandaitor in this period",
            ui::counted(sap.in_sap as u64, "record"),
            sap.through_mandaitor,
            sap.not_through_mandaitor.len()
        );
        let others = sap.in_sap - sap.through_mandaitor - sap.not_through_mandaitor.len();
        if others > 0 {
            comparison += &format!("; for {others} more, Mandaitor's last word is no release");
        }
        rows.push(("SAP's list", comparison));
    }
    rows
}

/// Counts the verified writes that ended in this state.
pub fn count_verified(audit: &Audit, state: &ExecutionState) -> usize {
    let verified = audit.rows.iter().filter(|row| row.standing == Standing::Verified);
    verified.filter(|row| row.state.as_ref() == Some(state)).count()
}

/// Returns the number of executions, and how many of them have each [`Standing`].
fn executions(audit: &Audit) -> String {
    let mut counts = vec![
        ui::counted(count_verified(audit, &ExecutionState::Succeeded) as u64, "verified release"),
        ui::counted(count_verified(audit, &ExecutionState::Failed) as u64, "verified failure"),
    ];
    for other in STANDINGS.into_iter().filter(|it| *it != Standing::Verified) {
        counts.push(format!("{} {}", audit.count(other), standing(other)));
    }
    let outside = match audit.outside_the_period {
        0 => String::new(),
        count => format!(
            "; the trail also has events of {count} from other periods, which are not judged"
        ),
    };
    format!("{}: {}{outside}", audit.rows.len(), ui::comma_separated(&counts))
}

/// Counts the denials by reason, as in `2 APPROVAL_REJECTED, 1 NO_COVERING_MANDATE`. Returns `None`
/// if nothing was denied.
fn denials(audit: &Audit) -> Option<String> {
    let mut counts = BTreeMap::<&str, usize>::new();
    for row in audit.rows.iter().filter(|row| row.state == Some(ExecutionState::Denied)) {
        let reason =
            row.state_reason.as_ref().map_or("with no code in the export", |it| it.as_str());
        *counts.entry(reason).or_default() += 1;
    }
    let counts: Vec<_> = counts.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
    if counts.is_empty() { None } else { Some(ui::comma_separated(&counts)) }
}

/// Returns the amount that was released in the period, and the amounts that this total leaves out.
fn released(audit: &Audit) -> String {
    let total = Total::in_period(audit);
    let mut text = match total.releases {
        0 => "nothing".to_owned(),
        count => format!("{} in {}", total.released, ui::counted(count as u64, "release")),
    };
    if total.exceptions > 0 {
        let writes = ui::counted(total.exceptions as u64, "write");
        text += &format!("; not counted is {} in {writes} with an exception", total.in_exceptions);
    }
    let others = Total::outside_period(audit);
    if others.releases > 0 {
        let releases = ui::counted(others.releases as u64, "release");
        text += &format!(
            "; {} in {releases} was dispatched outside this period, and belongs to that period's total",
            others.released
        );
    }
    text
}

/// Returns the mandates that existed at some time in the period, or that one of the audited
/// executions names.
pub fn relevant_mandates(audit: &Audit) -> Vec<&MandateHistory> {
    let relied_on: HashSet<_> =
        audit.rows.iter().filter_map(|row| row.mandate_id.as_deref()).collect();
    let period = &audit.manifest.period;
    let existed = |history: &MandateHistory| {
        let created_at = history.mandate.created_at.as_ref().and_then(|time| time.timestamp());
        let ended_before =
            matches!((history.ends_at(), period.since), (Some(end), Some(since)) if end < since);
        let began_after =
            matches!((created_at, period.until), (Some(start), Some(until)) if start >= until);
        !ended_before && !began_after
    };
    let is_shown = |history: &&MandateHistory| {
        existed(history) || relied_on.contains(history.mandate.mandate_id.as_str())
    };
    audit.mandates.iter().filter(is_shown).collect()
}

/// Describes a change to a mandate, as in
/// `Revoked by cognito:1f3a at 2027-01-06T09:30:00Z: The plant closed`.
pub fn change(change: &MandateChange) -> String {
    let verb = match change.event_type.as_str() {
        "MANDATE_CREATED" => "Created",
        "MANDATE_APPROVED" => "Approved",
        "MANDATE_SUSPENDED" => "Suspended",
        "MANDATE_REACTIVATED" => "Reactivated",
        "MANDATE_REVOKED" => "Revoked",
        other => other,
    };
    let by = change.by.as_ref().map_or("someone whom the event does not name", |by| &by.subject_id);
    let reason = change.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    format!("{verb} by {by} at {}{reason}", time(change.at))
}

/// Returns why an execution was denied, or why its outcome has no receipt. For any other execution
/// the text is empty.
pub fn reason(row: &Row) -> String {
    let code = row.state_reason.as_ref().map(|reason| reason.as_str());
    let parts: Vec<_> = code.into_iter().chain(row.denial.as_deref()).collect();
    parts.join(": ")
}

/// Returns what the audit shows, on what evidence, and what it does not show. Each section is a
/// heading with its sentences, and empty sections are left out.
pub fn assurances(audit: &Audit) -> Vec<(String, Vec<String>)> {
    let apart = if AuditVerdict::from_audit(audit) == AuditVerdict::Invalid {
        ", apart from the exceptions"
    } else {
        ""
    };
    let all = audit.assurances();
    let facts = |strength| -> Vec<String> {
        let matching = all.iter().filter(|assurance| assurance.strength == strength);
        matching.map(|assurance| assurance.fact.to_owned()).collect()
    };
    let owned =
        |sentences: &[&str]| sentences.iter().map(|&sentence| sentence.to_owned()).collect();
    let unnoticed = if audit.is_pinned { &[] } else { ONLY_THE_DIGEST_SHOWS };
    let mut sections = vec![
        (format!("Signed by the issuer{apart}"), facts(Strength::Signed)),
        (
            format!("Consistent with the trail, which is not signed{apart}"),
            facts(Strength::Consistent),
        ),
        (format!("Confirmed by SAP's own list{apart}"), facts(Strength::Confirmed)),
        ("Not checked, and so not known to be true".to_owned(), facts(Strength::Unchecked)),
        ("Why checks were not made".to_owned(), reasons_for_unmade_checks(audit)),
        ("No audit can see".to_owned(), owned(NEVER_SEEN)),
        (WITHOUT_A_DIGEST.to_owned(), owned(unnoticed)),
    ];
    sections.retain(|(_, sentences)| !sentences.is_empty());
    sections
}

fn reasons_for_unmade_checks(audit: &Audit) -> Vec<String> {
    let mut reasons: Vec<_> =
        audit.unchecked.iter().map(|(check, why)| format!("{}: {why}.", check.name())).collect();
    if !audit.manifest.lists_executions {
        reasons
            .push("The export has no list of executions, which an API key cannot read.".to_owned());
    }
    if audit.sap.is_none() {
        reasons.push(
            "SAP's own list was not given with --reconcile, so all the evidence comes from Mandaitor. \
             Releases that were made directly in SAP are not seen."
                .to_owned(),
        );
    }
    if audit.sap.is_some() && audit.manifest.period.since.is_some() {
        reasons.push(
            "A record that Mandaitor refused before this period, and that SAP released in it, is \
             only listed as not made through Mandaitor."
                .to_owned(),
        );
    }
    if !audit.manifest.has_mandate_history() && audit.manifest.period.since.is_some() {
        reasons.push(
            "The export has format 1, which lacks the changes to mandates from before its first event."
                .to_owned(),
        );
    }
    reasons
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

fn time(time: Timestamp) -> String {
    format!("{time:.0}")
}

/// Returns a text such as `EUR 38,500.00 for 10000124`.
pub fn amount_and_record(row: &Row) -> String {
    let amount = row.amount.as_ref().map_or_else(|| "an unknown amount".to_owned(), format_money);
    format!("{amount} for {}", row.record.as_deref().unwrap_or("an unknown record"))
}
