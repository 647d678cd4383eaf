//! A list's file as text, and which form that text has.

use encoding_rs::{Encoding, UTF_8};

use super::columns::ColumnMap;
use super::line::{Line, Lines, MOST_ROW_BYTES, ROW_TOO_LONG};
use super::{delimited, json, plain};

const MOST_BYTES: usize = 64 << 20;
pub const TOO_LARGE: &str = "is larger than 64 MiB: split it";
pub const NAME_THE_ENCODING: &str = "name the file's encoding, as in --encoding windows-1252 for \
                                     Excel's plain \"CSV\" in Western Europe";
/// A compound file (.xls, or a workbook with a password), and what SAP saves under the name .xls.
const OTHER_WORKBOOKS: [&[u8]; 5] =
    [b"\xd0\xcf\x11\xe0", b"MIME-Version:", b"<?xml", b"<html", b"<!DOCTYPE"];

/// Every line ends with a line feed. A byte that is not in the encoding matters only in a column that
/// is used, so it is replaced here. A byte order mark counts for more than `encoding`.
pub fn decode(bytes: Vec<u8>, encoding: Option<&'static Encoding>) -> Result<String, String> {
    let (text, ..) = encoding.unwrap_or(UTF_8).decode(&bytes);
    let begins_with = |start: &&[u8]| {
        [&bytes, text.as_bytes()].iter().any(|content| {
            let own_start = content.trim_ascii_start().get(..start.len());
            own_start.is_some_and(|it| it.eq_ignore_ascii_case(start))
        })
    };
    let refusal = if OTHER_WORKBOOKS.iter().any(begins_with) {
        super::workbook::SAVE_AS_XLSX
    } else if text.len() > MOST_BYTES {
        TOO_LARGE
    } else if text.contains('\0') {
        "is not text in UTF-8: save it as \"CSV UTF-8\", or name its encoding, as in --encoding utf-16le"
    } else {
        return Ok(text.replace("\r\n", "\n").replace('\r', "\n") + "\n");
    };
    Err(refusal.to_owned())
}

pub fn lines<'a>(text: &'a str, columns: &'a ColumnMap) -> Result<Lines<'a>, String> {
    if let Some(lines) = json::lines(text, columns) {
        return Ok(lines);
    }
    // This comes before any line is split into cells, which takes far more memory than the line.
    if let Some((number, _)) = (1..).zip(text.lines()).find(|(_, it)| it.len() > MOST_ROW_BYTES) {
        return Ok(Box::new([(number, Line::Bad(ROW_TOO_LONG.to_owned()))].into_iter()));
    }
    if let Some(lines) = delimited::lines(text, columns) {
        return lines;
    }
    match plain::lines(text, columns) {
        Err(why) if text.contains(char::REPLACEMENT_CHARACTER) => {
            Err(format!("{why}. It is not in UTF-8, so {NAME_THE_ENCODING}"))
        }
        lines => lines,
    }
}
