//! Escapes invisible characters in untrusted text. Printed as they are, they could move a
//! terminal's cursor, fake a line, or reorder what an approver reads.

use std::borrow::Cow;

/// Makes untrusted text safe to print, by replacing line breaks, terminal escapes, direction marks
/// and other invisible characters with escapes such as `\n` and `\u{202e}`.
///
/// Visible characters in any script are unchanged, and so are most emoji. Joiners and non-joiners
/// inside words are escaped, even in scripts that need them. This does not escape HTML.
pub fn visible(text: &str) -> Cow<'_, str> {
    // This is the fast path. Unlike `all`, a fold has no early exit, so the compiler vectorizes it.
    let is_plain_ascii = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
    if is_plain_ascii || !text.chars().any(is_invisible) {
        return text.into();
    }
    let characters = Vec::from_iter(text.chars());
    let mut escaped = String::with_capacity(text.len());
    for (index, &character) in characters.iter().enumerate() {
        if is_invisible(character)
            && !is_part_of_emoji(&characters[..index], character, characters.get(index + 1))
        {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

/// Returns equivalent JSON in which each invisible character in a string is a `\u` escape.
pub fn visible_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        // JSON has already escaped the ASCII control characters in strings, so any that remain are
        // whitespace between values.
        if character > ' ' && is_invisible(character) {
            for unit in character.encode_utf16(&mut [0; 2]) {
                escaped += &format!("\\u{unit:04x}");
            }
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Returns whether `character` is a variation selector or a joiner inside an emoji. There it
/// changes the picture, and so hides nothing.
fn is_part_of_emoji(before: &[char], character: char, after: Option<&char>) -> bool {
    const EMOJI_SELECTOR: char = '\u{fe0f}';
    const KEYCAP: char = '\u{20e3}';
    const ZERO_WIDTH_JOINER: char = '\u{200d}';
    match (before, character) {
        ([.., '0'..='9' | '#' | '*'], EMOJI_SELECTOR) => after == Some(&KEYCAP),
        ([.., previous], EMOJI_SELECTOR) => is_pictograph(previous),
        ([.., previous, EMOJI_SELECTOR] | [.., previous], ZERO_WIDTH_JOINER) => {
            is_pictograph(previous) && after.is_some_and(is_pictograph)
        }
        _ => false,
    }
}

fn is_pictograph(c: &char) -> bool {
    matches!(c, '©' | '®' | '‼' | '⁉' | '\u{2122}'..='\u{2bff}' | '\u{1f000}'..='\u{1faff}')
}

fn is_invisible(c: char) -> bool {
    match c {
        ' '..='~' => false,
        // No-break and thin spaces are kept, because amounts use them to group digits.
        '\u{a0}' | '\u{2009}' | '\u{202f}' => false,
        // Fillers and selectors that Unicode classes as letters and marks.
        '\u{34f}' | '\u{115f}' | '\u{1160}' | '\u{3164}' | '\u{ffa0}' => true,
        '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}' => true,
        // `escape_debug` escapes exactly the unprintable characters, except that it also escapes a
        // combining mark at the start of a string. The `a` in front prevents that.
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

    #[test]
    fn spaces_and_emoji_stay_and_a_selector_elsewhere_does_not() {
        let ordinary = "38\u{a0}500 ✔\u{fe0f} 👩\u{200d}🔧 ❤\u{fe0f}\u{200d}🔥 1\u{fe0f}\u{20e3}";
        assert_eq!(visible(ordinary), ordinary);
        let hidden = "1\u{fe0f}0 a\u{200d}b ✔\u{fe0f}\u{fe0f}";
        assert_eq!(visible(hidden), "1\\u{fe0f}0 a\\u{200d}b ✔\u{fe0f}\\u{fe0f}");
    }
}
