use std::borrow::Cow;

/// Spells out line breaks, escapes, direction marks and other invisible characters.
pub fn visible(text: &str) -> Cow<'_, str> {
    // Unlike `all`, a fold has no early exit, so it is vectorized.
    let is_plain_ascii = text.bytes().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
    if is_plain_ascii || !text.chars().any(is_invisible) {
        return text.into();
    }
    let letters = Vec::from_iter(text.chars());
    let mut shown = String::with_capacity(text.len());
    for (index, &letter) in letters.iter().enumerate() {
        if is_invisible(letter)
            && !shapes_an_emoji(&letters[..index], letter, letters.get(index + 1))
        {
            shown.extend(letter.escape_default());
        } else {
            shown.push(letter);
        }
    }
    shown.into()
}

/// The same JSON, with each invisible character in its strings as a `\u` escape.
pub fn visible_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for letter in json.chars() {
        // What comes before the space is either escaped already, or the layout between values.
        if letter > ' ' && is_invisible(letter) {
            for unit in letter.encode_utf16(&mut [0; 2]) {
                shown += &format!("\\u{unit:04x}");
            }
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// A selector or a joiner that changes the picture before it, and so hides nothing.
fn shapes_an_emoji(before: &[char], letter: char, after: Option<&char>) -> bool {
    const SELECTOR: char = '\u{fe0f}';
    let is_picture = |it: &char| matches!(it, '©' | '®' | '‼' | '⁉' | '\u{2122}'..='\u{2bff}' | '\u{1f000}'..='\u{1faff}');
    match (before, letter) {
        ([.., '0'..='9' | '#' | '*'], SELECTOR) => after == Some(&'\u{20e3}'),
        ([.., picture], SELECTOR) => is_picture(picture),
        ([.., picture, SELECTOR] | [.., picture], '\u{200d}') => {
            is_picture(picture) && after.is_some_and(is_picture)
        }
        _ => false,
    }
}

fn is_invisible(c: char) -> bool {
    match c {
        ' '..='~' => false,
        // The spaces that group digits.
        '\u{a0}' | '\u{2009}' | '\u{202f}' => false,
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

    #[test]
    fn spaces_and_emoji_stay_and_a_selector_elsewhere_does_not() {
        let ordinary = "38\u{a0}500 ✔\u{fe0f} 👩\u{200d}🔧 ❤\u{fe0f}\u{200d}🔥 1\u{fe0f}\u{20e3}";
        assert_eq!(visible(ordinary), ordinary);
        let hidden = "1\u{fe0f}0 a\u{200d}b ✔\u{fe0f}\u{fe0f}";
        assert_eq!(visible(hidden), "1\\u{fe0f}0 a\\u{200d}b ✔\u{fe0f}\\u{fe0f}");
    }
}
