//! A table in an .xlsx workbook.
//!
//! Cells are read one by one. calamine's ranges would reserve memory for every empty cell between
//! the first and the last.

use std::fmt::Display;
use std::io::Cursor;

use calamine::{DataRef, Reader, SheetType, SheetVisible, Xlsx};

use super::archive::Archive;
use super::cleanup::trimmed;
use super::columns::ColumnMap;
use super::line::{Lines, MOST_ROW_BYTES, ROW_TOO_LONG};
use super::spreadsheet::EXACT_DIGITS;
use super::table::{self, Header, Record};
use crate::ui;

pub const SAVE_AS_XLSX: &str = "is a workbook, but not one in the .xlsx format without a \
                                password: open it in Excel, and save it as \"Excel Workbook\"";
const MOST_UNPACKED_BYTES: u64 = 256 << 20;
/// As in Excel.
const MOST_COLUMNS: usize = 16_384;

pub struct Workbook<'a> {
    xlsx: Xlsx<Cursor<&'a [u8]>>,
    archive: Archive<'a>,
}

/// A cell that is not empty. Its row and its column count from 0.
struct Cell {
    row: u32,
    column: usize,
    text: String,
    /// Why it must not be sent, if its column is used.
    problem: Option<String>,
}

impl<'a> Workbook<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self, String> {
        let mut archive = Archive::open(bytes).map_err(damaged)?;
        if archive.unpacks_to_more_than(MOST_UNPACKED_BYTES).map_err(damaged)? {
            return Err("is larger than 256 MiB when it is unpacked: split it".to_owned());
        }
        match Xlsx::new(Cursor::new(bytes)) {
            Ok(xlsx) if !xlsx.sheets_metadata().is_empty() => Ok(Self { xlsx, archive }),
            _ => Err(SAVE_AS_XLSX.to_owned()),
        }
    }

    pub fn lines<'b>(
        &'b mut self,
        named: Option<&str>,
        columns: &'b ColumnMap,
    ) -> Result<Lines<'b>, String> {
        let (sheet, header) = self.find_table(named, columns)?;
        let hidden = self.archive.hidden_rows(&sheet).map_err(damaged)?;
        let is_used = header.cells.iter().map(|it| columns.argument_under(it).is_some()).collect();
        let records = records(self.cells(&sheet)?, is_used);
        let records = records.map(move |it| Record { is_hidden: hidden.contains(&it.line), ..it });
        table::lines(header, records, columns)
    }

    /// The sheet that is named, or else the one visible sheet that has the headers.
    fn find_table(
        &mut self,
        named: Option<&str>,
        columns: &ColumnMap,
    ) -> Result<(String, Header), String> {
        let mut sheets = self.xlsx.sheets_metadata().to_vec();
        let all_names =
            ui::listed(&Vec::from_iter(sheets.iter().map(|it| format!("{:?}", it.name))));
        sheets.retain(|sheet| match named {
            // Excel does not let two names differ only in their case.
            Some(name) => sheet.name.to_lowercase() == name.to_lowercase(),
            None => sheet.visible == SheetVisible::Visible && sheet.typ == SheetType::WorkSheet,
        });
        if let (Some(name), true) = (named, sheets.is_empty()) {
            return Err(format!("has no sheet {name:?}, only {all_names}"));
        }
        let mut tables = Vec::new();
        for sheet in sheets {
            let records = records(self.cells(&sheet.name)?, vec![false; MOST_COLUMNS]);
            if let Some(header) = Header::find(records, columns) {
                tables.push((sheet.name, header));
            }
        }
        if tables.len() > 1 {
            let names = Vec::from_iter(tables.iter().map(|(name, _)| format!("{name:?}")));
            let names = ui::listed(&names);
            return Err(format!("has the headers in the sheets {names}: choose one with --sheet"));
        }
        let place = named.map_or("its visible sheets".to_owned(), |name| format!("{name:?}"));
        tables.pop().ok_or(format!("has no table in {place}, because {}", columns.lack_of_header()))
    }

    /// They end with the first error.
    fn cells<'b>(
        &'b mut self,
        sheet: &str,
    ) -> Result<Box<dyn Iterator<Item = Result<Cell, String>> + 'b>, String> {
        let mut reader = Some(self.xlsx.worksheet_cells_reader(sheet).map_err(damaged)?);
        Ok(Box::new(std::iter::from_fn(move || {
            loop {
                let cell = match reader.as_mut()?.next_cell_with_formula_metadata() {
                    Ok(Some(cell)) => cell,
                    ended => {
                        reader = None;
                        return Some(Err(ended.err()?.to_string()));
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
                let text = text_of(&cell.value);
                if !text.is_empty() || problem.is_some() {
                    let (row, column) = (cell.pos.0, cell.pos.1 as usize);
                    return Some(Ok(Cell { row, column, text, problem }));
                }
            }
        })))
    }
}

/// Puts the cells of each row together. `is_used` has an entry for each column that is kept, which
/// says whether it holds an argument or the purpose. Notes to the right of those are left out.
fn records(
    cells: impl Iterator<Item = Result<Cell, String>>,
    is_used: Vec<bool>,
) -> impl Iterator<Item = Record> {
    let mut cells = cells.peekable();
    let mut line = 0;
    let all = std::iter::from_fn(move || {
        let row = match cells.peek()? {
            Ok(cell) => cell.row,
            Err(_) => {
                let problem =
                    format!("the workbook is damaged from here on ({})", cells.next()?.err()?);
                return Some(Record {
                    line: line + 1,
                    problem: Some(problem),
                    ..Record::default()
                });
            }
        };
        line = u64::from(row) + 1;
        let mut record = Record { line, ..Record::default() };
        let mut length = 0;
        while let Some(Ok(cell)) = cells.next_if(|it| it.as_ref().is_ok_and(|it| it.row == row)) {
            let Some(is_used) = is_used.get(cell.column) else { continue };
            length += cell.text.len();
            if length > MOST_ROW_BYTES {
                record.problem = Some(ROW_TOO_LONG.to_owned());
                continue;
            }
            if *is_used && cell.problem.is_some() {
                record.problem = cell.problem;
            }
            if !cell.text.is_empty() {
                record.cells.resize(record.cells.len().max(cell.column + 1), String::new());
                record.cells[cell.column] = cell.text;
            }
        }
        Some(record)
    });
    all.filter(|record| !record.cells.is_empty() || record.problem.is_some())
}

fn text_of(value: &DataRef<'_>) -> String {
    match value {
        DataRef::SharedString(text) => trimmed(text).to_owned(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            trimmed(text).to_owned()
        }
        // Its last digits are lost. Written as Excel shows it, it is refused as rounded.
        DataRef::Float(number) if number.abs() >= 10f64.powi(EXACT_DIGITS as i32) => {
            format!("{number:E}").replace('E', "E+")
        }
        DataRef::Float(number) => number.to_string(),
        DataRef::Int(number) => number.to_string(),
        DataRef::Bool(truth) => truth.to_string(),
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
