//! Removes what spreadsheets, SAP and copying leave around a value or between rows.

/// Whether the line is empty, or only draws a rule.
pub fn is_blank(line: &str) -> bool {
    trimmed(line).chars().all(|letter| letter.is_whitespace() || ",;|\"-=:".contains(letter))
}

/// `="0010000123"` is how a file makes Excel keep the zeros.
pub fn unwrapped(cell: &str) -> &str {
    let cell = trimmed(cell);
    cell.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
}

/// Without what copying and pasting leaves around a value.
pub fn trimmed(text: &str) -> &str {
    text.trim_matches(|it: char| {
        it.is_whitespace() || matches!(it, '\u{feff}' | '\u{200b}' | '\u{1a}')
    })
}
