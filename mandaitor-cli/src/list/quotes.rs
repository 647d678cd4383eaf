//! The rules for quotes, beyond the csv crate's own reading.
//!
//! That crate never refuses. Given a stray quote, such as that of `"Alpha" seals`, it drops the
//! quote, or takes the following rows into one cell.

use csv::StringRecord;

use super::cleanup::trimmed;

/// The cells of the record that is `written` so, and that the csv crate has read as `fields`.
///
/// A cell is quoted if its closing quote ends it. Any other cell is kept as it is written, unless
/// its opening quote has taken in a separator or a line break.
pub fn cells<'a>(
    written: &'a str,
    fields: &'a StringRecord,
    separator: u8,
) -> Result<Vec<&'a str>, String> {
    let separator = char::from(separator);
    let mut cells = Vec::new();
    let mut rest = written;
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

/// What follows the first cell of `text`, if that cell is `field` in quotes. Spaces may follow the
/// closing quote, and the csv crate adds those to the field.
fn after_quoted<'a>(text: &'a str, field: &str, separator: char) -> Option<&'a str> {
    let content = field.trim_end_matches(' ').replace('"', "\"\"");
    let after_content = text.strip_prefix('"')?.strip_prefix(&content)?.trim_start_matches(' ');
    let after = after_content.strip_prefix('"')?.trim_start_matches(' ');
    (after.is_empty() || after.starts_with(separator)).then_some(after)
}

/// Two stray quotes make a well-formed cell of the rows between them. So a record is refused if more
/// than one of its lines has a number in the key's column that is as long as its own `key`.
pub fn check_for_rows(
    written: &str,
    separator: u8,
    key_column: usize,
    key: &str,
) -> Result<(), String> {
    let separator = char::from(separator);
    let looks_like_a_row = |line: &&str| {
        let cell = trimmed(line.split(separator).nth(key_column).unwrap_or_default());
        line.contains(separator) && cell.len() >= key.len() && cell.parse::<u64>().is_ok()
    };
    match written.lines().filter(looks_like_a_row).nth(1) {
        Some(line) => {
            Err(format!("a quote that opens here takes in {line:?}, which looks like a row"))
        }
        None => Ok(()),
    }
}
