//! Writes the report as one printable HTML page, which loads nothing and runs no script.

use std::io::{self, Write};

use mandaitor_sdk::audit::{Audit, MandateHistory, Row, Standing};
use mandaitor_sdk::internal::format_money;
use mandaitor_sdk::text::visible;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use serde_json::json;

use super::totals::Total;
use super::wording::{self, AuditInputs, AuditVerdict};
use crate::admin::mandates::view;
use crate::ui::{self, or_not_known};

const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// Writes the page. Table rows are written one by one, because there can be a hundred thousand.
pub fn write(mut file: impl Write, audit: &Audit, inputs: &AuditInputs) -> io::Result<()> {
    write!(file, "{}<html lang=\"en\">{}<body>", DOCTYPE.0, head(audit).0)?;
    file.write_all(opening(audit, inputs).0.as_bytes())?;
    if AuditVerdict::from_audit(audit) == AuditVerdict::Invalid {
        let rows = audit.exceptions().map(|exception| {
            html! { tr {
                td .id { (visible(exception.source)) }
                td .whole { (visible(&exception.row.map(wording::amount_and_record).unwrap_or_default())) }
                td .whole { (exception.problem.code()) }
                td { (visible(&exception.problem.to_string())) }
            } }
        });
        let headings =
            html! { th { "Where" } th { "Request" } th { "Reason" } th { "What is wrong" } };
        write_table(&mut file, "Exceptions", &headings, rows)?;
    }
    for section in [totals(audit), other_releases(audit), assurances(audit)] {
        file.write_all(section.0.as_bytes())?;
    }
    let headings = html! { th { "Mandate and agent" } th { "Terms" } th { "Changes" } };
    write_table(
        &mut file,
        "Mandates",
        &headings,
        wording::relevant_mandates(audit).into_iter().map(mandate_row),
    )?;
    let headings = html! {
        th { "Time (UTC)" } th { "Record" } th { "Plant" } th .number { "Amount" } th { "State" }
        th { "Standing" } th { "Decided by" } th { "Execution and mandate" }
    };
    write_table(&mut file, "Executions", &headings, audit.rows.iter().map(execution_row))?;
    file.write_all(b"</body></html>\n")
}

fn write_table(
    file: &mut impl Write,
    title: &str,
    headings: &Markup,
    rows: impl Iterator<Item = Markup>,
) -> io::Result<()> {
    write!(
        file,
        "{}<table><thead><tr>{}</tr></thead><tbody>",
        html! { h2 { (title) } }.0,
        headings.0
    )?;
    for row in rows {
        writeln!(file, "{}", row.0)?;
    }
    file.write_all(b"</tbody></table>")
}

fn head(audit: &Audit) -> Markup {
    html! { head {
        meta charset="utf-8";
        meta name="viewport" content="width=device-width, initial-scale=1";
        meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
        title { "Audit of " (visible(&audit.manifest.tenant_id)) }
        style { (PreEscaped(include_str!("report.css"))) }
    } }
}

/// Renders the title, the verdict, and what was audited.
fn opening(audit: &Audit, inputs: &AuditInputs) -> Markup {
    let verdict = json!(AuditVerdict::from_audit(audit));
    html! {
        h1 { "Audit of releases through Mandaitor" }
        p class={ "verdict " (verdict.as_str().unwrap_or_default()) } { (wording::verdict(audit)) }
        dl { @for (label, value) in wording::scope(audit, inputs) { dt { (label) } dd { (visible(&value)) } } }
    }
}

fn totals(audit: &Audit) -> Markup {
    let approver = |row: &Row| row.decided_by.clone().unwrap_or_else(|| "No approval".to_owned());
    let groups = [
        ("By plant", Total::grouped_by(audit, |row| or_not_known(row.plant.as_ref()))),
        ("By approver", Total::grouped_by(audit, approver)),
    ];
    html! {
        h2 { "Totals" }
        p {
            "These count the writes that were dispatched in the period, so the totals of adjacent "
            "periods add up. Amounts are as the export states them. Mandaitor signs no amount."
        }
        table .totals {
            thead { tr {
                th {} th .number { "Releases" } th .number { "Amount released" }
                th .number { "Failed writes" }
                th .number { "Writes with an exception" } th .number { "Their amount" }
            } }
            tbody .grand { (total_row("Total", &Total::in_period(audit))) }
            @for (heading, totals) in groups {
                tbody {
                    @if !totals.is_empty() { tr { th colspan="6" { (heading) } } }
                    @for (name, total) in &totals { (total_row(name, total)) }
                }
            }
        }
    }
}

fn total_row(name: &str, total: &Total) -> Markup {
    html! { tr {
        td { (visible(name)) } td .number { (total.releases) } td .number { (total.released) }
        td .number { (total.failed_writes) }
        td .number { (total.exceptions) } td .number { (total.in_exceptions) }
    } }
}

/// Renders the records that SAP released and Mandaitor did not, if SAP's list was given.
fn other_releases(audit: &Audit) -> Markup {
    let Some(sap) = &audit.sap else { return html! {} };
    html! {
        h2 { (wording::NOT_THROUGH_MANDAITOR) }
        @if sap.not_through_mandaitor.is_empty() {
            p { "SAP's list has no such record." }
        } @else {
            p { "No mandate, approval or receipt of this audit covers these records." }
            p { (visible(&ui::comma_separated(&sap.not_through_mandaitor))) }
        }
    }
}

fn assurances(audit: &Audit) -> Markup {
    html! {
        h2 { "What this audit shows, and what it does not" }
        @for (heading, sentences) in wording::assurances(audit) {
            h3 { (heading) }
            ul { @for sentence in sentences { li { (visible(&sentence)) } } }
        }
    }
}

fn mandate_row(history: &MandateHistory) -> Markup {
    let mandate = &history.mandate;
    let agent = mandate.delegate.as_ref().map(|agent| &agent.subject_id);
    html! { tr {
        td .id { (visible(&mandate.mandate_id)) br; (visible(&or_not_known(agent))) }
        td { dl { @for (label, value) in view::terms(mandate).0 { dt { (label) } dd { (visible(&value)) } } } }
        td .changes {
            @for change in &history.changes { p { (visible(&wording::change(change))) } }
            @if history.changes.is_empty() { "The export has no event of it." }
        }
    } }
}

fn execution_row(row: &Row) -> Markup {
    let text = |text: &Option<String>| visible(text.as_deref().unwrap_or_default()).into_owned();
    html! { tr .exception[row.standing == Standing::Exception] {
        td .whole { @if let Some(at) = row.at { (at.strftime("%F %H:%M")) } }
        td { (text(&row.record)) }
        td { (text(&row.plant)) }
        td .number { (row.amount.as_ref().map(format_money).unwrap_or_default()) }
        td { (visible(&or_not_known(row.state.as_ref()))) div .reason { (visible(&wording::reason(row))) } }
        td .whole { (wording::standing(row.standing)) }
        td .id { (text(&row.decided_by)) }
        td .id { (visible(&row.execution_id)) br; (text(&row.mandate_id)) }
    } }
}
