//! Matches resources against the wildcard patterns in a mandate's scope.

/// Returns whether `pattern` matches the whole of `resource`. Case matters.
///
/// | In the pattern | Matches |
/// |---|---|
/// | `*` | Any text without `/` |
/// | `**`, or more stars | Any text |
/// | `{name}` | Any text without `:` or `/` |
/// | Anything else, including an unclosed `{` | Itself |
///
/// There is no backtracking, so the time taken is at most the product of the two lengths.
pub fn pattern_covers(pattern: &str, resource: &str) -> bool {
    let prefix_length = common_literal_prefix(pattern, resource);
    let resource = &resource.as_bytes()[prefix_length..];
    let mut rest = &pattern.as_bytes()[prefix_length..];
    let bytes_after_last_brace = rest.iter().rev().take_while(|&&byte| byte != b'}').count();

    // `matched[i]` says whether the part of the pattern read so far matches `resource[..i]`.
    let mut matched = vec![false; resource.len() + 1];
    matched[0] = true;

    while let Some(&first) = rest.first() {
        let has_closing_brace = rest.len() > bytes_after_last_brace;
        // The length of the pattern's next token and, for a wildcard, the bytes it cannot match.
        let (token_length, wildcard_excludes): (usize, Option<&[u8]>) = match first {
            b'*' => match rest.iter().take_while(|&&byte| byte == b'*').count() {
                1 => (1, Some(b"/")),
                stars => (stars, Some(b"")),
            },
            b'{' if has_closing_brace => {
                (rest.iter().take_while(|&&byte| byte != b'}').count() + 1, Some(b":/"))
            }
            _ => (1, None),
        };
        rest = &rest[token_length..];
        if let Some(excluded) = wildcard_excludes {
            // A wildcard extends each match over any number of allowed bytes.
            for (i, byte) in resource.iter().enumerate() {
                matched[i + 1] |= matched[i] && !excluded.contains(byte);
            }
        } else {
            // A literal extends each match by exactly one byte. Going backwards reads each old
            // value before it is overwritten.
            for (i, &byte) in resource.iter().enumerate().rev() {
                matched[i + 1] = matched[i] && byte == first;
            }
            matched[0] = false;
        }
    }
    matched[resource.len()]
}

/// Returns how many leading bytes the two have in common, up to the pattern's first wildcard.
fn common_literal_prefix(pattern: &str, resource: &str) -> usize {
    let literal_bytes = pattern.bytes().take_while(|byte| !b"*{".contains(byte));
    literal_bytes.zip(resource.bytes()).take_while(|(expected, found)| expected == found).count()
}

#[cfg(test)]
mod tests {
    use super::pattern_covers;

    #[test]
    fn follows_the_grammar() {
        for (pattern, resource, covers) in [
            ("a/*", "a/b", true),
            ("a/*", "a/b:c", true),
            ("a/*", "a", false),
            ("a/*", "a/b/c", false),
            ("a/**", "a/b/c", true),
            ("a/***c", "a/b/c", true),
            ("plant:1000/*", "plant:10000/x", false),
            ("plant:{id}/r", "plant:10/r", true),
            ("plant:{id}/r", "plant:1:0/r", false),
            ("a{b", "a{b", true),
            ("{a}{b", "x{b", true),
            ("a{b", "axb", false),
            ("A", "a", false),
            ("", "", true),
        ] {
            assert_eq!(pattern_covers(pattern, resource), covers, "{pattern} on {resource}");
        }
    }

    #[test]
    fn a_pattern_that_stalls_backtracking_matchers_ends() {
        assert!(!pattern_covers(&("**a".repeat(60) + "b"), &"a".repeat(300)));
    }
}
