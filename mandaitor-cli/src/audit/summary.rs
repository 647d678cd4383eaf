//! Prints an audit's result to stdout, as text or as JSON.

use console::style;
use mandaitor_sdk::ExecutionState;
use mandaitor_sdk::audit::{Audit, Exception, NEVER_SEEN, ONLY_THE_DIGEST_SHOWS};
use serde_json::{Map, Value, json};

use super::totals::Total;
use super::wording::{self, AuditInputs, AuditVerdict, STANDINGS};
use crate::admin::mandates::view;
use crate::ui::{self, Output};

// These limits apply only to the text on stdout.
const MAX_EXCEPTIONS: usize = 100;
const MAX_OTHER_RELEASES: usize = 100;
const MAX_MANDATES: usize = 20;

pub fn print(out: Output, audit: &Audit, inputs: &AuditInputs) {
    if out.is_json() {
        out.json(&as_json(audit));
        return;
    }
    let mut lines = ui::rows(&wording::scope(audit, inputs));
    lines.extend(mandate_lines(audit));
    lines.extend(other_release_lines(audit));
    for (heading, sentences) in wording::assurances(audit) {
        lines.extend(ui::wrap(&format!("{heading}:"), "", ""));
        lines.extend(sentences.iter().flat_map(|sentence| ui::wrap(sentence, "  - ", "    ")));
    }
    lines.extend(exception_lines(audit));
    lines.extend(ui::wrap(&wording::verdict(audit), "", ""));
    out.lines(&lines);
    if AuditVerdict::from_audit(audit) == AuditVerdict::Unchecked {
        ui::note("To accept that, name each of them with --allow-unchecked.");
    }
}

fn exception_lines(audit: &Audit) -> Vec<String> {
    let mut lines = Vec::new();
    let label = format!("{} ", style("EXCEPTION").red().bold());
    for Exception { source, problem, row, .. } in audit.exceptions().take(MAX_EXCEPTIONS) {
        let stakes =
            row.map(|row| format!(" ({})", wording::amount_and_record(row))).unwrap_or_default();
        let text = format!("{source}{stakes}  {}: {problem}", problem.code());
        lines.extend(ui::wrap(&text, &label, "  "));
    }
    if audit.exceptions().nth(MAX_EXCEPTIONS).is_some() {
        lines.push(format!("These are the first {MAX_EXCEPTIONS}; --report and --json have all."));
    }
    lines
}

fn mandate_lines(audit: &Audit) -> Vec<String> {
    let mandates = wording::relevant_mandates(audit);
    let mut lines = Vec::new();
    if !mandates.is_empty() {
        lines.push("Mandates:".to_owned());
    }
    for history in mandates.iter().take(MAX_MANDATES) {
        lines.extend(ui::wrap(&view::summary(&history.mandate), "  - ", "    "));
        for change in &history.changes {
            lines.extend(ui::wrap(&wording::change(change), "    ", "      "));
        }
    }
    if mandates.len() > MAX_MANDATES {
        lines.push(format!(
            "  These are the first {MAX_MANDATES}; the HTML report has all {}.",
            mandates.len()
        ));
    }
    lines
}

/// Lists the records that SAP released in the period, and Mandaitor did not.
fn other_release_lines(audit: &Audit) -> Vec<String> {
    let records = audit.sap.as_ref().map_or(&[][..], |sap| &sap.not_through_mandaitor);
    if records.is_empty() {
        return Vec::new();
    }
    let shown = &records[..records.len().min(MAX_OTHER_RELEASES)];
    let mut lines = vec![format!("{}:", wording::NOT_THROUGH_MANDAITOR)];
    lines.extend(ui::wrap(&ui::comma_separated(shown), "  ", "  "));
    if shown.len() < records.len() {
        lines.push(format!(
            "  These are the first {MAX_OTHER_RELEASES}; --report and --json have all."
        ));
    }
    lines
}

fn as_json(audit: &Audit) -> Value {
    let exception = |Exception { source, problem, row, .. }| {
        json!({
            "source": source,
            "execution_id": row.map(|row| &row.execution_id),
            "reason": problem.code(),
            "message": problem.to_string(),
        })
    };
    let exceptions: Vec<_> = audit.exceptions().map(exception).collect();
    let mut unchecked = Vec::new();
    for (check, why) in &audit.unchecked {
        let is_allowed = audit.allowed.contains(check);
        unchecked.push(json!({ "check": check, "allowed": is_allowed, "message": why }));
    }
    let total = Total::in_period(audit);
    let released: Vec<_> = total.released.by_currency().collect();
    let mut counts = Map::new();
    for standing in STANDINGS {
        let name = json!(standing).as_str().unwrap_or_default().to_owned();
        counts.insert(name, audit.count(standing).into());
    }
    json!({
        "verdict": AuditVerdict::from_audit(audit),
        "manifest": audit.manifest,
        "digest": audit.digest,
        "executions": counts,
        "verified_writes": {
            "succeeded": wording::count_verified(audit, &ExecutionState::Succeeded),
            "failed": wording::count_verified(audit, &ExecutionState::Failed),
        },
        "released": released,
        "sap": audit.sap,
        "never_seen": NEVER_SEEN,
        "outside_the_period": audit.outside_the_period,
        "exceptions": exceptions,
        "unchecked": unchecked,
        "assurances": audit.assurances(),
        "only_the_digest_shows": if audit.is_pinned { &[][..] } else { ONLY_THE_DIGEST_SHOWS },
    })
}
