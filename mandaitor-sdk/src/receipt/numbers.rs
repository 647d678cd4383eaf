//! Checks that the numbers in a result are the ones that were signed.
//!
//! A receipt signs the digest of the result's canonical JSON, which writes each number as the
//! nearest double. So `9007199254740993` has the same digest as `9007199254740992`, and could
//! replace it unnoticed. A number counts as *exact* only if it is an ordinary way to write its
//! nearest double.

use serde_json::Value;

/// Many libraries write every double with this many significant digits.
const DIGITS_OF_A_DOUBLE: usize = 17;
/// From this magnitude on, two different integers can round to the same double.
const TWO_TO_THE_53: f64 = 9_007_199_254_740_992.0;

pub(crate) fn has_numbers(value: &Value) -> bool {
    match value {
        Value::Number(_) => true,
        Value::Array(items) => items.iter().any(has_numbers),
        Value::Object(fields) => fields.values().any(has_numbers),
        _ => false,
    }
}

/// Whether every number in a parsed value is exact.
pub(super) fn are_exact_in_value(value: &Value) -> bool {
    !has_numbers(value) || are_exact(&value.to_string())
}

/// Whether every number in `json` is exact. The text must be valid JSON.
pub(crate) fn are_exact(json: &str) -> bool {
    // Once escaped backslashes and quotes are removed, every remaining quote delimits a string.
    let unescaped = json.replace("\\\\", "").replace("\\\"", "");
    let outside_strings = unescaped.split('"').step_by(2);
    let mut words = outside_strings.flat_map(|text| text.split(['[', ']', '{', '}', ':', ',']));
    words.all(|word| match word.trim().parse::<f64>() {
        Ok(nearest) => is_exact_spelling(word, nearest),
        Err(_) => true,
    })
}

/// Whether the text `number` is an ordinary way to write `nearest`, the double that it parses to.
///
/// The digits of canonical JSON are always accepted. Below 2^53, so is any spelling of a normal
/// double with at most 17 significant digits.
fn is_exact_spelling(number: &str, nearest: f64) -> bool {
    let written = digits(number);
    if written == digits(&serde_jcs::to_string(&nearest).unwrap_or_default()) {
        return true;
    }
    if nearest.abs() < TWO_TO_THE_53 {
        return nearest.is_normal() && written.len() <= DIGITS_OF_A_DOUBLE;
    }
    // A number this large is an integer, and may be an id. The only other spelling that is accepted
    // is the double's own 17 digits with an exponent.
    number.contains(['e', 'E']) && written == digits(&format!("{nearest:.16e}"))
}

/// Returns a number's significant digits. Two numbers that round to the same double have the same
/// value if these digits are equal.
fn digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    let digits: String = mantissa.chars().filter(char::is_ascii_digit).collect();
    digits.trim_matches('0').to_owned()
}
