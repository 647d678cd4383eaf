//! One value a line, with no header.

use serde_json::Map;

use super::cleanup::{is_blank, trimmed, unwrapped};
use super::columns::ColumnMap;
use super::line::{Line, Lines};

pub fn lines<'a>(text: &'a str, columns: &'a ColumnMap) -> Result<Lines<'a>, String> {
    let lines = (1..).zip(text.lines().map(trimmed)).filter(|(_, line)| !is_blank(line));
    let Some((number, first)) = lines.clone().find(|(_, line)| !is_comment(line)) else {
        return Ok(Box::new(std::iter::empty()));
    };
    let has_columns = first.trim_end_matches([',', ';']).contains(['\t', ';', '|']);
    let is_a_value = !has_columns && first.contains(|letter: char| letter.is_ascii_digit());
    let Some(name) = columns.only_argument().filter(|_| is_a_value) else {
        let shown = String::from_iter(first.chars().take(120));
        return Err(format!(
            "begins with {shown:?} on line {number}, and {}",
            columns.lack_of_header()
        ));
    };
    Ok(Box::new(lines.map(move |(number, line)| {
        if is_comment(line) {
            return (number, Line::PassedOver);
        }
        let value = unwrapped(line.trim_end_matches([',', ';']));
        let value = value.strip_prefix('"').and_then(|it| it.strip_suffix('"')).unwrap_or(value);
        (number, Line::Row(Map::from_iter([(name.to_owned(), trimmed(value).into())])))
    })))
}

/// The space tells a comment from a spreadsheet's error, such as `#N/A`.
fn is_comment(line: &str) -> bool {
    line.starts_with("# ") || line == "#"
}
