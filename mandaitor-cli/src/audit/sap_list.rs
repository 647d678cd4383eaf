//! Reads SAP's own list of released requisitions, for `audit verify --reconcile`.

use std::path::PathBuf;

use clap::Args;
use encoding_rs::Encoding;
use mandaitor_sdk::ToolRequest;
use mandaitor_sdk::internal::{Schema, format_value};
use mandaitor_sdk::model::{RELEASE_TOOL, REQUISITION_ARGUMENT};

use crate::failure::Result;
use crate::list::{self, ColumnMap, ListSource};
use crate::ui;

#[derive(Args)]
#[command(next_help_heading = "SAP's own list")]
pub struct SapListFlags {
    /// Compare with the requisitions that SAP lists as released in the period; may be repeated
    ///
    /// It is read as `request --from` reads a list: an .xlsx workbook, CSV, TSV, JSON Lines, a list
    /// that SAP saved as text, or one number a line.
    #[arg(long, value_name = "FILE")]
    reconcile: Vec<PathBuf>,
    /// Take the numbers from the column with this header, as in purchase_requisition=Banf
    #[arg(long, value_name = "NAME=HEADER", requires = "reconcile", value_parser = list::parse_column_flag)]
    column: Vec<(String, String)>,
    /// Read this sheet of the workbook. It is needed only if several have the header
    #[arg(long, value_name = "NAME", requires = "reconcile")]
    sheet: Option<String>,
    /// The encoding of a text file that is not in UTF-8, such as windows-1252
    #[arg(long, value_name = "NAME", requires = "reconcile", value_parser = list::parse_encoding_flag)]
    encoding: Option<&'static Encoding>,
}

pub struct SapList {
    /// The requisitions' numbers, from all of the files.
    pub records: Vec<String>,
    /// Which files were read, and how many lines of each were skipped.
    pub description: String,
}

impl SapListFlags {
    pub fn paths(&self) -> &[PathBuf] {
        &self.reconcile
    }

    /// Reads every file that `--reconcile` names. Returns `None` if the flag was not given.
    pub fn read(&self) -> Result<Option<SapList>> {
        if self.reconcile.is_empty() {
            return Ok(None);
        }
        let template = ToolRequest::new(RELEASE_TOOL);
        let schema = Schema::for_release_tool();
        let columns = ColumnMap::new(&schema, &template, &self.column)?;
        let mut records = Vec::new();
        let mut files = Vec::new();
        for path in &self.reconcile {
            let source = ListSource { path, encoding: self.encoding, sheet: self.sheet.as_deref() };
            let list = list::read(&source, &template, &schema, &columns, "nothing was verified")?;
            for row in &list.rows {
                records.extend(row.request.arguments().get(REQUISITION_ARGUMENT).map(format_value));
            }
            let mut file =
                format!("{} ({}", source.name(), ui::counted(list.rows.len() as u64, "row"));
            for (left_out, noun) in [(list.hidden, "hidden row"), (list.skipped, "other line")] {
                if !left_out.is_empty() {
                    file += &format!("; {} skipped", ui::counted(left_out.len() as u64, noun));
                }
            }
            files.push(file + ")");
        }
        Ok(Some(SapList { records, description: ui::comma_separated(&files) }))
    }
}
