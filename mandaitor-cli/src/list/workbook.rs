//! Reads a table from an .xlsx workbook.
//!
//! Cells are read one by one, because calamine's ranges would reserve memory for every empty cell
//! between the first and the last.

use std::collections::HashSet;
use std::fmt::Display;
use std::io::Cursor;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};

use super::archive::Archive;
use super::cleanup::trimmed;
use super::columns::ColumnMap;
use super::line::{MAX_ROW_BYTES, ParsedLines, ROW_TOO_LONG};
use super::spreadsheet::EXACT_DIGITS;
use super::table::{self, Header, SplitLine};
use crate::ui;

pub const SAVE_AS_XLSX: &str = "is a workbook, but not one in the .xlsx format without a \
                                password: open it in Excel, and save it as \"Excel Workbook\"";
const MAX_UNPACKED_BYTES: u64 = 256 << 20;
/// Excel's own limit.
const MAX_COLUMNS: usize = 16_384;

pub struct Workbook<'a> {
    xlsx: Xlsx<Cursor<&'a [u8]>>,
    archive: Archive<'a>,
}

/// A cell that is not empty. Its row and its column count from 0.
struct SheetCell {
    row: u32,
    column: usize,
    text: String,
    /// Why the value must not be sent. It matters only if the column is used.
    problem: Option<String>,
}

impl<'a> Workbook<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, String> {
        let mut archive = Archive::open(bytes).map_err(damaged)?;
        if archive.unpacks_to_more_than(MAX_UNPACKED_BYTES).map_err(damaged)? {
            return Err("is larger than 256 MiB when it is unpacked: split it".to_owned());
        }
        match Xlsx::new(Cursor::new(bytes)) {
            Ok(xlsx) if !xlsx.sheets_metadata().is_empty() => Ok(Self { xlsx, archive }),
            _ => Err(SAVE_AS_XLSX.to_owned()),
        }
    }

    /// Finds the table, in the sheet `sheet_name` if that is given, and returns its lines.
    pub fn lines<'b>(
        &'b mut self,
        sheet_name: Option<&str>,
        columns: &'b ColumnMap,
    ) -> Result<ParsedLines<'b>, String> {
        let (sheet, header) = self.find_table(sheet_name, columns)?;
        let hidden = self.archive.hidden_rows(&sheet).map_err(damaged)?;
        let is_used =
            header.cells.iter().map(|cell| columns.argument_for_header(cell).is_some()).collect();
        table::lines(header, split_lines(self.cells(&sheet)?, is_used, hidden), columns)
    }

    /// Returns the name and the header of the sheet `sheet_name`, or else of the only visible sheet
    /// that has the headers.
    fn find_table(
        &mut self,
        sheet_name: Option<&str>,
        columns: &ColumnMap,
    ) -> Result<(String, Header), String> {
        let mut sheets = self.xlsx.sheets_metadata().to_vec();
        let all_names: Vec<_> = sheets.iter().map(|sheet| format!("{:?}", sheet.name)).collect();
        let all_names = ui::comma_separated(&all_names);
        sheets.retain(|sheet| match sheet_name {
            // Excel does not let two names differ only in their case.
            Some(name) => sheet.name.to_lowercase() == name.to_lowercase(),
            None => sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet,
        });
        if let Some(name) = sheet_name
            && sheets.is_empty()
        {
            return Err(format!("has no sheet {name:?}, only {all_names}"));
        }
        let mut tables = Vec::new();
        for sheet in sheets {
            let split_lines =
                split_lines(self.cells(&sheet.name)?, vec![false; MAX_COLUMNS], HashSet::new());
            if let Some(header) = Header::find(split_lines, columns) {
                tables.push((sheet.name, header));
            }
        }
        if tables.len() > 1 {
            let names: Vec<_> = tables.iter().map(|(name, _)| format!("{name:?}")).collect();
            let names = ui::comma_separated(&names);
            return Err(format!("has the headers in the sheets {names}: choose one with --sheet"));
        }
        let place = sheet_name.map_or("its visible sheets".to_owned(), |name| format!("{name:?}"));
        tables
            .pop()
            .ok_or(format!("has no table in {place}, because {}", columns.missing_header_message()))
    }

    /// Returns the sheet's cells that have a value or a problem. The iterator ends after the first
    /// error.
    fn cells<'b>(
        &'b mut self,
        sheet: &str,
    ) -> Result<Box<dyn Iterator<Item = Result<SheetCell, String>> + 'b>, String> {
        let mut reader = Some(self.xlsx.worksheet_cells_reader(sheet).map_err(damaged)?);
        Ok(Box::new(std::iter::from_fn(move || {
            loop {
                let cell = match reader.as_mut()?.next_cell_with_formula_metadata() {
                    Ok(Some(cell)) => cell,
                    Ok(None) => {
                        reader = None;
                        return None;
                    }
                    Err(error) => {
                        reader = None;
                        return Some(Err(error.to_string()));
                    }
                };
                let problem = match (&cell.value, &cell.formula) {
                    (DataRef::Error(error), _) => Some(format!("one of its cells shows {error}")),
                    (DataRef::Empty, Some(_)) => Some(
                        "one of its formulas has never been calculated: open the workbook, and save \
                         it again"
                            .to_owned(),
                    ),
                    _ => None,
                };
                let text = cell_text(&cell.value);
                if !text.is_empty() || problem.is_some() {
                    let (row, column) = (cell.pos.0, cell.pos.1 as usize);
                    return Some(Ok(SheetCell { row, column, text, problem }));
                }
            }
        })))
    }
}

/// Groups cells into rows, and leaves out the empty rows.
///
/// `is_used` says for each column whether it has an argument or the purpose. Cells to the right of
/// its last entry, such as notes beside the table, are dropped. Damage that ends the sheet is never
/// marked as hidden, so that it is reported even if it begins in one of the `hidden_lines`.
fn split_lines(
    cells: impl Iterator<Item = Result<SheetCell, String>>,
    is_used: Vec<bool>,
    hidden_lines: HashSet<u64>,
) -> impl Iterator<Item = SplitLine> {
    let mut cells = cells.peekable();
    let mut line = 0;
    let all = std::iter::from_fn(move || {
        let row = match cells.peek()? {
            Ok(cell) => cell.row,
            Err(_) => {
                let problem =
                    format!("the workbook is damaged from here on ({})", cells.next()?.err()?);
                return Some(SplitLine {
                    line: line + 1,
                    problem: Some(problem),
                    ..SplitLine::default()
                });
            }
        };
        line = u64::from(row) + 1;
        let is_hidden = hidden_lines.contains(&line);
        let mut split_line = SplitLine { line, is_hidden, ..SplitLine::default() };
        let mut length = 0;
        while let Some(Ok(cell)) = cells.next_if(|next| matches!(next, Ok(cell) if cell.row == row))
        {
            let Some(is_used) = is_used.get(cell.column) else { continue };
            length += cell.text.len();
            if length > MAX_ROW_BYTES {
                split_line.problem = Some(ROW_TOO_LONG.to_owned());
                continue;
            }
            if *is_used && cell.problem.is_some() {
                split_line.problem = cell.problem;
            }
            if !cell.text.is_empty() {
                split_line.cells.resize(split_line.cells.len().max(cell.column + 1), String::new());
                split_line.cells[cell.column] = cell.text;
            }
        }
        Some(split_line)
    });
    all.filter(|split_line| !split_line.cells.is_empty() || split_line.problem.is_some())
}

fn cell_text(value: &DataRef<'_>) -> String {
    match value {
        DataRef::SharedString(text) => trimmed(text).to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            trimmed(text).to_owned()
        }
        // Such a number has lost its last digits. It is written in scientific notation, as Excel
        // shows it, so that `spreadsheet::check` refuses it as rounded.
        DataRef::Float(number) if number.abs() >= 10f64.powi(EXACT_DIGITS as i32) => {
            format!("{number:E}").replace('E', "E+")
        }
        DataRef::Float(number) => number.to_string(),
        DataRef::Int(number) => number.to_string(),
        DataRef::Bool(boolean) => boolean.to_string(),
        DataRef::DateTime(time) => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, 0) => format!("{year:04}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, _) => {
                format!("{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}")
            }
        },
        DataRef::Error(error) => error.to_string(),
        DataRef::Empty => String::new(),
    }
}

fn damaged(error: impl Display) -> String {
    format!("is a workbook that is damaged or incomplete ({error}): save or download it again")
}
