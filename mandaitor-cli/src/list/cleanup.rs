//! Removes what spreadsheets, SAP and copying leave around a value or between rows.

/// Returns whether the line has nothing but whitespace, separators and the characters of a
/// horizontal rule.
pub fn is_blank(line: &str) -> bool {
    trimmed(line)
        .chars()
        .all(|character| character.is_whitespace() || ",;|\"-=:".contains(character))
}

/// Trims a cell, and unwraps a formula such as `="0010000123"`, with which a file makes Excel keep
/// leading zeros.
pub fn unwrapped(cell: &str) -> &str {
    let cell = trimmed(cell);
    cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

/// Trims whitespace, byte order marks, zero-width spaces and the end-of-file mark of DOS.
pub fn trimmed(text: &str) -> &str {
    text.trim_matches(|character: char| {
        character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}' | '\u{1a}')
    })
}
