//! Stricter rules for quotes than the csv crate has.
//!
//! That crate never reports an error for a stray quote, such as the one in `"Alpha" seals`. It
//! drops the quote, or reads the following rows into one cell, where they would be lost unnoticed.

use csv::StringRecord;

use super::cleanup::trimmed;

/// Returns a CSV record's cells, given its `raw` text and the `fields` that the csv crate read from
/// it.
///
/// A cell counts as quoted only if its closing quote ends it. Any other cell is kept as it is
/// written. Fails if such a cell's opening quote has swallowed a separator or a line break.
pub fn cells<'a>(
    raw: &'a str,
    fields: &'a StringRecord,
    separator: u8,
) -> Result<Vec<&'a str>, String> {
    let separator = char::from(separator);
    let mut cells = Vec::new();
    let mut rest = raw;
    for field in fields {
        let after = match after_quoted(rest, field, separator) {
            Some(after) => {
                cells.push(field);
                after
            }
            None if field.contains([separator, '\n']) => {
                return Err(
                    "a quote that opens here is not closed at the end of its cell".to_owned()
                );
            }
            None => {
                let (cell, after) = rest.split_at(rest.find(separator).unwrap_or(rest.len()));
                cells.push(cell);
                after
            }
        };
        rest = after.strip_prefix(separator).unwrap_or(after);
    }
    Ok(cells)
}

/// Returns what follows the first cell of `text`, if that cell is `field` in quotes. Spaces may
/// follow the closing quote, and the csv crate adds those to the field.
fn after_quoted<'a>(text: &'a str, field: &str, separator: char) -> Option<&'a str> {
    let after_opening = text.strip_prefix('"')?;
    let content = field.trim_end_matches(' ').replace('"', "\"\"");
    let after_content = after_opening.strip_prefix(&content)?.trim_start_matches(' ');
    let after = after_content.strip_prefix('"')?.trim_start_matches(' ');
    if after.is_empty() || after.starts_with(separator) { Some(after) } else { None }
}

/// Fails if a CSV record seems to contain other rows, because two stray quotes turn the rows
/// between them into one well-formed cell.
///
/// A line looks like a row if its `key_column` has a number at least as long as the record's own
/// `key`. The record itself accounts for one such line, so the second one is reported.
pub fn check_for_swallowed_rows(
    raw: &str,
    separator: u8,
    key_column: usize,
    key: &str,
) -> Result<(), String> {
    let separator = char::from(separator);
    let looks_like_a_row = |line: &&str| {
        let cell = trimmed(line.split(separator).nth(key_column).unwrap_or_default());
        line.contains(separator) && cell.len() >= key.len() && cell.parse::<u64>().is_ok()
    };
    match raw.lines().filter(looks_like_a_row).nth(1) {
        Some(line) => {
            Err(format!("a quote that opens here takes in {line:?}, which looks like a row"))
        }
        None => Ok(()),
    }
}
