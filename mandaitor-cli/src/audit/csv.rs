//! Writes the report as a CSV file for Excel. The exceptions and the checks that could not be made
//! come first, then the other executions, and last the releases that only SAP's list has.

use std::io::{self, Write};

use mandaitor_sdk::audit::{Audit, Finding, Row, Standing};
use mandaitor_sdk::text::visible;
use serde_json::json;

use super::wording;
use crate::ui::yes_or_no;

const HEADINGS: [&str; 16] = [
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
    "state_reason",
    "released_in_period",
];

/// The delimiter and the decimal mark, both of which Excel takes from the system's regional
/// settings.
#[derive(Clone, Copy)]
pub enum Dialect {
    /// Commas between cells, and a decimal point.
    DecimalPoint,
    /// Semicolons between cells, and a decimal comma, as in most of Europe.
    DecimalComma,
}

pub fn write(mut file: impl Write, audit: &Audit, dialect: Dialect) -> io::Result<()> {
    // Without a byte order mark, Excel reads the file in the system's own code page.
    file.write_all("\u{feff}".as_bytes())?;
    let (delimiter, decimal_mark) = match dialect {
        Dialect::DecimalPoint => (b',', "."),
        Dialect::DecimalComma => (b';', ","),
    };
    let mut csv = csv::WriterBuilder::new()
        .delimiter(delimiter)
        .terminator(csv::Terminator::CRLF)
        .quote_style(csv::QuoteStyle::Always)
        .from_writer(file);
    csv.write_record(HEADINGS)?;
    let mut write = |line: CsvLine<'_>| {
        let cells = line.cells(audit, decimal_mark);
        csv.write_record(
            cells.iter().map(|cell| escape_formulas(cell.as_deref().unwrap_or_default())),
        )
    };
    for exception in audit.exceptions() {
        write(CsvLine::new(
            exception.source,
            Standing::Exception,
            Some(exception.problem),
            exception.row,
        ))?;
    }
    for (check, why) in audit.unchecked.iter().cloned() {
        let finding = Finding::Unrecognized { check, why };
        write(CsvLine::new(check.name(), Standing::Unchecked, Some(&finding), None))?;
    }
    for row in audit.rows.iter().filter(|row| row.standing != Standing::Exception) {
        write(CsvLine::new(&row.execution_id, row.standing, row.problem.as_deref(), Some(row)))?;
    }
    for record in audit.sap.iter().flat_map(|sap| &sap.not_through_mandaitor) {
        let standing = "not_through_mandaitor".to_owned();
        write(CsvLine { source: "SAP", standing, problem: None, row: None, record: Some(record) })?;
    }
    csv.flush()
}

/// One line of the report, which is about an execution, a check or a record in SAP's list.
struct CsvLine<'a> {
    source: &'a str,
    standing: String,
    problem: Option<&'a Finding>,
    row: Option<&'a Row>,
    record: Option<&'a String>,
}

impl<'a> CsvLine<'a> {
    fn new(
        source: &'a str,
        standing: Standing,
        problem: Option<&'a Finding>,
        row: Option<&'a Row>,
    ) -> Self {
        let standing = json!(standing).as_str().unwrap_or_default().to_owned();
        Self { source, standing, problem, row, record: row.and_then(|row| row.record.as_ref()) }
    }

    /// Returns the cells in the order of [`HEADINGS`].
    fn cells(self, audit: &Audit, decimal_mark: &str) -> [Option<String>; HEADINGS.len()] {
        let Self { source, standing, problem, row, record } = self;
        let amount = row.and_then(|row| row.amount.as_ref());
        let value = amount.map(|amount| {
            let decimals = amount.value().scale().max(2) as usize;
            format!("{:.decimals$}", amount.value()).replace('.', decimal_mark)
        });
        [
            Some(source.to_owned()),
            Some(standing),
            problem.map(|problem| problem.code().to_owned()),
            problem.map(ToString::to_string),
            row.and_then(|row| row.at).map(|at| at.strftime("%F %T").to_string()),
            row.and_then(|row| row.state.as_ref()).map(ToString::to_string),
            record.cloned(),
            row.and_then(|row| row.plant.clone()),
            value,
            amount.map(|amount| amount.currency().to_owned()),
            row.and_then(|row| row.agent.clone()),
            row.and_then(|row| row.mandate_id.clone()),
            row.and_then(|row| row.decided_by.clone()),
            Some(audit.digest.clone()),
            row.map(wording::reason),
            row.map(|row| yes_or_no(row.is_released_in(&audit.manifest.period)).to_owned()),
        ]
    }
}

/// Puts an apostrophe before text that a spreadsheet would run as a formula.
///
/// The text after each comma and semicolon is checked too, because a spreadsheet that expects the
/// other dialect begins a new cell there.
fn escape_formulas(cell: &str) -> String {
    const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let guarded = |part: &str| {
        let is_formula = part.trim_start_matches([' ', '"']).starts_with(FORMULA_STARTS);
        if is_formula { format!("'{part}") } else { part.to_owned() }
    };
    visible(cell).split_inclusive([';', ',']).map(guarded).collect()
}

#[cfg(test)]
mod tests {
    use super::escape_formulas;

    #[test]
    fn no_cell_begins_like_a_formula() {
        for (cell, written) in [
            ("=HYPERLINK(\"x\")", "'=HYPERLINK(\"x\")"),
            (" +1", "' +1"),
            ("\t@SUM(A1)", "\\t@SUM(A1)"),
            ("a;-2", "a;'-2"),
            ("a,=2", "a,'=2"),
            ("oidc:entra:a@b", "oidc:entra:a@b"),
        ] {
            assert_eq!(escape_formulas(cell), written);
        }
    }
}
