//! The matcher agrees with the same grammar written as a regular expression.
#![no_main]

use std::sync::LazyLock;

use mandaitor_sdk::internal::fuzzing::pattern_covers;
use regex::{Captures, Regex};

static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)\*+|\{[^}]*\}|.").unwrap());

libfuzzer_sys::fuzz_target!(|input: (&str, &str)| {
    let (pattern, resource) = input;
    let expression = TOKEN.replace_all(pattern, |token: &Captures<'_>| match &token[0] {
        "*" => "[^/]*".to_owned(),
        stars if stars.starts_with('*') => ".*".to_owned(),
        name if name.starts_with('{') && name.len() > 1 => "[^:/]*".to_owned(),
        literal => regex::escape(literal),
    });
    if let Ok(reference) = Regex::new(&format!("(?s)^{expression}$")) {
        assert_eq!(pattern_covers(pattern, resource), reference.is_match(resource));
    }
});
