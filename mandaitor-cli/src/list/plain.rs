//! Reads a list with one value on each line and no header, for a tool with one required argument.

use serde_json::Map;

use super::cleanup::{is_blank, trimmed, unwrapped};
use super::columns::ColumnMap;
use super::line::{ParsedLine, ParsedLines};

/// Fails unless the first line looks like a single value, with a digit and no columns. Any other
/// file is probably a table whose header was not recognized.
pub fn lines<'a>(text: &'a str, columns: &'a ColumnMap) -> Result<ParsedLines<'a>, String> {
    let lines = (1..).zip(text.lines().map(trimmed)).filter(|(_, line)| !is_blank(line));
    let Some((number, first)) = lines.clone().find(|(_, line)| !is_comment(line)) else {
        return Ok(Box::new(std::iter::empty()));
    };
    let has_columns = first.trim_end_matches([',', ';']).contains(['\t', ';', '|']);
    let is_a_value = !has_columns && first.contains(|character: char| character.is_ascii_digit());
    let name = match columns.only_argument() {
        Some(name) if is_a_value => name,
        _ => {
            let shown: String = first.chars().take(120).collect();
            return Err(format!(
                "begins with {shown:?} on line {number}, and {}",
                columns.missing_header_message()
            ));
        }
    };
    Ok(Box::new(lines.map(move |(number, line)| {
        if is_comment(line) {
            return (number, ParsedLine::Skipped);
        }
        let value = unwrapped(line.trim_end_matches([',', ';']));
        let value =
            value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value);
        (number, ParsedLine::Row(Map::from_iter([(name.to_owned(), trimmed(value).into())])))
    })))
}

/// A comment needs a space after its `#`, so that a spreadsheet's error such as `#N/A` is not one.
fn is_comment(line: &str) -> bool {
    line.starts_with("# ") || line == "#"
}
