//! The report as a CSV file for Excel: exceptions and unmade checks first, then the other rows.

use std::io::{self, Write};

use mandaitor_sdk::audit::{Audit, Finding, Row, Standing};
use mandaitor_sdk::text::visible;
use serde_json::json;

const HEADINGS: [&str; 14] = [
    "source",
    "standing",
    "reason",
    "message",
    "time_utc",
    "state",
    "record",
    "plant",
    "amount",
    "currency",
    "agent",
    "mandate",
    "decided_by",
    "export_digest",
];

pub fn write(mut file: impl Write, audit: &Audit) -> io::Result<()> {
    // Without the mark, Excel reads the file in the system's own code page.
    file.write_all("\u{feff}".as_bytes())?;
    let mut csv = csv::WriterBuilder::new()
        .terminator(csv::Terminator::CRLF)
        .quote_style(csv::QuoteStyle::Always)
        .from_writer(file);
    csv.write_record(HEADINGS)?;
    let mut write =
        |source: &str, standing: Standing, problem: Option<&Finding>, row: Option<&Row>| {
            let mut cells = vec![
                source.to_owned(),
                json!(standing).as_str().unwrap_or_default().to_owned(),
                problem.map(|problem| problem.code().to_owned()).unwrap_or_default(),
                problem.map(ToString::to_string).unwrap_or_default(),
            ];
            cells.extend(row.map(details).unwrap_or_default().map(Option::unwrap_or_default));
            cells.push(audit.digest.clone());
            csv.write_record(cells.iter().map(|cell| as_text(cell)))
        };
    for exception in audit.exceptions() {
        write(exception.source, Standing::Exception, Some(exception.problem), exception.row)?;
    }
    for (check, why) in audit.unchecked.iter().cloned() {
        write(
            check.name(),
            Standing::Unchecked,
            Some(&Finding::Unrecognized { check, why }),
            None,
        )?;
    }
    for row in audit.rows.iter().filter(|row| row.standing != Standing::Exception) {
        write(&row.execution_id, row.standing, row.problem.as_deref(), Some(row))?;
    }
    csv.flush()
}

fn details(row: &Row) -> [Option<String>; 9] {
    [
        row.at.map(|at| at.strftime("%F %T").to_string()),
        row.state.as_ref().map(ToString::to_string),
        row.record.clone(),
        row.plant.clone(),
        row.amount.as_ref().map(|amount| {
            format!("{:.1$}", amount.value(), amount.value().scale().max(2) as usize)
        }),
        row.amount.as_ref().map(|amount| amount.currency().to_owned()),
        row.agent.clone(),
        row.mandate_id.clone(),
        row.decided_by.clone(),
    ]
}

/// A spreadsheet runs a cell that begins like a formula. Where `;` separates cells, one can begin
/// after that too.
fn as_text(cell: &str) -> String {
    const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let guarded = |part: &str| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(FORMULA_STARTS);
        if is_formula { format!("'{part}") } else { part.to_owned() }
    };
    Vec::from_iter(visible(cell).split(';').map(guarded)).join(";")
}

#[cfg(test)]
mod tests {
    use super::as_text;

    #[test]
    fn no_cell_begins_like_a_formula() {
        for (cell, written) in [
            ("=HYPERLINK(\"x\")", "'=HYPERLINK(\"x\")"),
            (" +1", "' +1"),
            ("\t@SUM(A1)", "\\t@SUM(A1)"),
            ("a;-2", "a;'-2"),
            ("oidc:entra:a@b", "oidc:entra:a@b"),
        ] {
            assert_eq!(as_text(cell), written);
        }
    }
}
