//! `request --from` with the workbooks of tests/workbooks.

use std::io::{Cursor, Read, Write};

use serde_json::json;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::batch_files::{rows_of, world};
use crate::support::*;

const WRITERS: [&str; 2] = ["openpyxl", "libreoffice"];

fn workbook(writer: &str, name: &str) -> Vec<u8> {
    let folder = env!("CARGO_MANIFEST_DIR");
    std::fs::read(format!("{folder}/../tests/workbooks/{writer}/{name}.xlsx")).unwrap()
}

/// A copy of a workbook in which `edit` has changed the XML of the first sheet.
fn with_first_sheet(workbook: &[u8], edit: impl Fn(String) -> String) -> Vec<u8> {
    let mut old = ZipArchive::new(Cursor::new(workbook)).unwrap();
    let mut new = ZipWriter::new(Cursor::new(Vec::new()));
    let name = "xl/worksheets/sheet1.xml";
    let mut xml = String::new();
    old.by_name(name).unwrap().read_to_string(&mut xml).unwrap();
    new.start_file(name, SimpleFileOptions::default().compression_level(Some(1))).unwrap();
    new.write_all(edit(xml).as_bytes()).unwrap();
    let edited = old.index_for_name(name);
    for index in (0..old.len()).filter(|index| Some(*index) != edited) {
        new.raw_copy_file(old.by_index_raw(index).unwrap()).unwrap();
    }
    new.finish().unwrap().into_inner()
}

#[test]
fn the_sheet_with_the_headers_is_read_and_hidden_rows_are_only_counted() {
    let world = world();
    for writer in WRITERS {
        let rows = rows_of(&world, workbook(writer, "filtered"), "");
        let expected = [
            (4, "10000071".to_owned(), json!("Öl, 5\"")),
            (6, "0010000073".to_owned(), json!(null)),
        ];
        assert_eq!(rows, expected, "{writer}");
        world.agent.run(LIST).says("hidden in the workbook: 1 row (5)");
    }
}

#[test]
fn of_several_sheets_one_must_be_named() {
    let world = world();
    for writer in WRITERS {
        assert_eq!(rows_of(&world, workbook(writer, "two_weeks"), "--sheet 'week 2'")[0].1, "72");
        world.agent.run(LIST).exits(2).says("\"Week 1\", \"Week 2\": choose one with --sheet");
        world.agent.run(&format!("{LIST} --sheet Week")).exits(2).says("has no sheet \"Week\"");
        world.agent.write("list", workbook(writer, "filtered"));
        world.agent.run(&format!("{LIST} --sheet Notes")).exits(2).says("--column");
    }
}

#[test]
fn a_formula_counts_only_once_it_has_been_calculated() {
    let world = world();
    assert_eq!(
        rows_of(&world, workbook("libreoffice", "formula"), ""),
        [(2, "71".into(), json!(null))]
    );
    world.agent.write("list", workbook("openpyxl", "formula"));
    world.agent.run(LIST).exits(2).says("line 2: one of its formulas has never been calculated");
}

#[test]
fn a_rounded_number_an_error_and_a_fraction_are_bad_rows() {
    let world = world();
    for writer in WRITERS {
        world.agent.write("list", workbook(writer, "bad_cells"));
        let ran = world.agent.run(LIST).exits(2).says("a spreadsheet has rounded");
        ran.says("line 3: one of its cells shows #N/A").says("line 4: purchase_requisition");
    }
}

#[test]
fn a_workbook_that_is_damaged_or_too_large_sends_nothing() {
    let world = world();
    let whole = workbook("libreoffice", "formula");
    let cut_at_row_3 = |xml: String| xml[..xml.find("<row r=\"3\"").unwrap()].to_owned();
    let damage_in_a_hidden_row = |xml: String| {
        let row = r#"<row r="3" hidden="1"><c r="A3" t="s"><v>9999</v></c></row>"#;
        cut_at_row_3(xml) + row + "</sheetData></worksheet>"
    };
    for (file, cause) in [
        (with_first_sheet(&whole, damage_in_a_hidden_row), "the workbook is damaged from here on"),
        (whole[..whole.len() - 40].to_vec(), "damaged or incomplete"),
        (with_first_sheet(&whole, cut_at_row_3), "line 3: the workbook is damaged from here on"),
        (with_first_sheet(&whole, |xml| xml + &" ".repeat(256 << 20)), "larger than 256 MiB"),
    ] {
        world.agent.write("list", file);
        world.agent.run(LIST).exits(2).says(cause);
    }
    assert!(world.log().iter().all(|call| call.path != "/v1/executions"));
}

#[test]
fn a_cell_in_the_last_corner_of_a_sheet_takes_no_memory_for_those_between() {
    let far = "<row r=\"1048576\"><c r=\"XFD1048576\"><v>1</v></c></row></sheetData>";
    let file = with_first_sheet(&workbook("libreoffice", "formula"), |xml| {
        xml.replace("</sheetData>", far)
    });
    assert_eq!(rows_of(&world(), file, "").len(), 1);
}
