//! An audit on stdout.

use console::style;
use mandaitor_sdk::ExecutionState;
use mandaitor_sdk::audit::{Audit, Exception, NEVER_SEEN, ONLY_THE_DIGEST_SHOWS};
use serde_json::{Map, Value, json};

use super::totals::Total;
use super::words::{self, Given, STANDINGS, Verdict};
use crate::admin::mandates::view;
use crate::ui::{self, Output};

/// The reports and the JSON have them all.
const MOST_EXCEPTIONS: usize = 100;
const MOST_OTHER_RELEASES: usize = 100;
const MOST_MANDATES: usize = 20;

pub fn print(out: Output, audit: &Audit, given: &Given) {
    if out.is_json() {
        return out.json(&as_json(audit));
    }
    let mut lines = ui::rows(&words::scope(audit, given));
    lines.extend(mandate_lines(audit));
    lines.extend(other_release_lines(audit));
    for (heading, sentences) in words::assurances(audit) {
        lines.extend(ui::wrap(&format!("{heading}:"), "", ""));
        lines.extend(sentences.iter().flat_map(|sentence| ui::wrap(sentence, "  - ", "    ")));
    }
    let label = format!("{} ", style("EXCEPTION").red().bold());
    for Exception { source, problem, row, .. } in audit.exceptions().take(MOST_EXCEPTIONS) {
        let stakes = row.map(|row| format!(" ({})", words::stakes(row))).unwrap_or_default();
        lines.extend(ui::wrap(
            &format!("{source}{stakes}  {}: {problem}", problem.code()),
            &label,
            "  ",
        ));
    }
    if audit.exceptions().nth(MOST_EXCEPTIONS).is_some() {
        lines.push(format!("These are the first {MOST_EXCEPTIONS}; --report and --json have all."));
    }
    lines.extend(ui::wrap(&words::verdict(audit), "", ""));
    out.lines(&lines);
    if Verdict::of(audit) == Verdict::Unchecked {
        ui::note("To accept that, name each of them with --allow-unchecked.");
    }
}

fn mandate_lines(audit: &Audit) -> Vec<String> {
    let mandates = words::mandates(audit);
    let mut lines = Vec::new();
    if !mandates.is_empty() {
        lines.push("Mandates:".to_owned());
    }
    for history in mandates.iter().take(MOST_MANDATES) {
        lines.extend(ui::wrap(&view::summary(&history.mandate), "  - ", "    "));
        for change in &history.changes {
            lines.extend(ui::wrap(&words::change(change), "    ", "      "));
        }
    }
    if mandates.len() > MOST_MANDATES {
        lines.push(format!(
            "  These are the first {MOST_MANDATES}; the HTML report has all {}.",
            mandates.len()
        ));
    }
    lines
}

fn other_release_lines(audit: &Audit) -> Vec<String> {
    let records = audit.sap.as_ref().map_or(&[][..], |sap| &sap.not_through_mandaitor);
    if records.is_empty() {
        return Vec::new();
    }
    let shown = &records[..records.len().min(MOST_OTHER_RELEASES)];
    let mut lines = vec![format!("{}:", words::NOT_THROUGH_MANDAITOR)];
    lines.extend(ui::wrap(&ui::listed(shown), "  ", "  "));
    if shown.len() < records.len() {
        lines.push(format!(
            "  These are the first {MOST_OTHER_RELEASES}; --report and --json have all."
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
    let unchecked = audit.unchecked.iter().map(|(check, why)| {
        json!({ "check": check, "allowed": audit.allowed.contains(check), "message": why })
    });
    let counts = STANDINGS
        .map(|it| (json!(it).as_str().unwrap_or_default().to_owned(), audit.count(it).into()));
    json!({
        "verdict": Verdict::of(audit),
        "manifest": audit.manifest,
        "digest": audit.digest,
        "executions": Map::from_iter(counts),
        "verified_writes": {
            "succeeded": words::verified(audit, &ExecutionState::Succeeded),
            "failed": words::verified(audit, &ExecutionState::Failed),
        },
        "released": Vec::from_iter(Total::of(audit).released.by_currency()),
        "sap": audit.sap,
        "never_seen": NEVER_SEEN,
        "outside_the_period": audit.outside_the_period,
        "exceptions": Vec::from_iter(audit.exceptions().map(exception)),
        "unchecked": Vec::from_iter(unchecked),
        "assurances": audit.assurances(),
        "only_the_digest_shows": if audit.is_pinned { &[][..] } else { ONLY_THE_DIGEST_SHOWS },
    })
}
