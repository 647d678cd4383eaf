//! Decodes a file that is not an .xlsx workbook, and chooses the reader for its format.

use encoding_rs::{Encoding, UTF_8};

use super::columns::ColumnMap;
use super::line::{MAX_ROW_BYTES, ParsedLine, ParsedLines, ROW_TOO_LONG};
use super::{delimited, json, plain};

const MAX_TEXT_BYTES: usize = 64 << 20;
const TOO_LARGE: &str = "is larger than 64 MiB: split it";
pub const ENCODING_HINT: &str = "name the file's encoding, as in --encoding windows-1252 for \
                                     Excel's plain \"CSV\" in Western Europe";
/// The first bytes of workbooks that cannot be read: a compound file (.xls, or a workbook with a
/// password), and the MHTML, XML and HTML that SAP saves under the name .xls.
const OTHER_WORKBOOKS: [&[u8]; 5] =
    [b"\xd0\xcf\x11\xe0", b"MIME-Version:", b"<?xml", b"<html", b"<!DOCTYPE"];

/// Decodes a file into text in which every line ends with a line feed. A byte order mark overrides
/// `encoding`. Fails if the file is a workbook, is too large, or is not text.
///
/// Invalid bytes become replacement characters, because they matter only in a column that is used.
pub fn decode(bytes: Vec<u8>, encoding: Option<&'static Encoding>) -> Result<String, String> {
    let (text, ..) = encoding.unwrap_or(UTF_8).decode(&bytes);
    if is_other_workbook(&bytes) || is_other_workbook(text.as_bytes()) {
        return Err(super::workbook::SAVE_AS_XLSX.to_owned());
    }
    if text.len() > MAX_TEXT_BYTES {
        return Err(TOO_LARGE.to_owned());
    }
    if text.contains('\0') {
        let why = "is not text in UTF-8: save it as \"CSV UTF-8\", or name its encoding, as in --encoding utf-16le";
        return Err(why.to_owned());
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n") + "\n")
}

fn is_other_workbook(content: &[u8]) -> bool {
    let content = content.trim_ascii_start();
    OTHER_WORKBOOKS.iter().any(|signature| {
        content.get(..signature.len()).is_some_and(|start| start.eq_ignore_ascii_case(signature))
    })
}

/// Parses the text as JSON, or else as a table with a header, or else as one value a line.
pub fn lines<'a>(text: &'a str, columns: &'a ColumnMap) -> Result<ParsedLines<'a>, String> {
    if let Some(lines) = json::lines(text, columns) {
        return Ok(lines);
    }
    // The length is checked before any line is split, because cells take far more memory than the
    // line.
    for (number, line) in (1..).zip(text.lines()) {
        if line.len() > MAX_ROW_BYTES {
            let bad = ParsedLine::Bad(ROW_TOO_LONG.to_owned());
            return Ok(Box::new(std::iter::once((number, bad))));
        }
    }
    if let Some(lines) = delimited::lines(text, columns) {
        return lines;
    }
    match plain::lines(text, columns) {
        Err(why) if text.contains(char::REPLACEMENT_CHARACTER) => {
            Err(format!("{why}. It is not in UTF-8, so {ENCODING_HINT}"))
        }
        lines => lines,
    }
}
