use std::borrow::Cow;

/// Spells out line breaks, escapes, direction marks and other invisible characters.
pub fn visible(text: &str) -> Cow<'_, str> {
    // Unlike `all`, a fold has no early exit, so it is vectorized.
    let is_plain_ascii = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
    if is_plain_ascii || !text.chars().any(is_invisible) {
        return text.into();
    }
    let shown = |c: char| if is_invisible(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(shown).collect::<String>().into()
}

fn is_invisible(c: char) -> bool {
    match c {
        ' '..='~' => false,
        // Fillers and selectors that Unicode classes as letters and marks.
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}' => true,
        '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}' => true,
        // After a first character, the standard library escapes exactly what is not printable.
        _ => format!("a{c}").escape_debug().nth(1) != Some(c),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cannot_be_seen_is_spelled_out() {
        let hostile = "a\n\u{1b}[2J\u{202e}b\u{200b}\u{9b}\u{2028}\u{3164}";
        assert_eq!(visible(hostile), r"a\n\u{1b}[2J\u{202e}b\u{200b}\u{9b}\u{2028}\u{3164}");
        let ordinary = "Ersatzteile für \"Werk\" C:\\ 部品 नमस्ते e\u{301} €";
        assert_eq!(visible(ordinary), ordinary);
    }
}
