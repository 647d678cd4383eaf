//! Canonical JSON writes each number as the nearest double, so many numbers share one digest. A
//! number counts as signed only if it is an ordinary way to write that double.

use serde_json::Value;

/// Many libraries write every double with this many significant digits.
const DIGITS_OF_A_DOUBLE: usize = 17;
/// From here on, two different integers can be nearest to one double.
const TWO_TO_THE_53: f64 = 9_007_199_254_740_992.0;

pub(crate) fn has_numbers(value: &Value) -> bool {
    match value {
        Value::Number(_) => true,
        Value::Array(items) => items.iter().any(has_numbers),
        Value::Object(fields) => fields.values().any(has_numbers),
        _ => false,
    }
}

pub(super) fn are_exact_in_value(value: &Value) -> bool {
    !has_numbers(value) || are_exact(&value.to_string())
}

/// Whether each number of this valid JSON text stands for the double that is nearest to it.
pub(crate) fn are_exact(json: &str) -> bool {
    let unescaped = json.replace("\\\\", "").replace("\\\"", "");
    let outside_strings = unescaped.split('"').step_by(2);
    let mut words = outside_strings.flat_map(|text| text.split(['[', ']', '{', '}', ':', ',']));
    words.all(|word| match word.trim().parse::<f64>() {
        Ok(nearest) => stands_for(word, nearest),
        Err(_) => true,
    })
}

fn stands_for(number: &str, nearest: f64) -> bool {
    let written = digits(number);
    if written == digits(&serde_jcs::to_string(&nearest).unwrap_or_default()) {
        return true;
    }
    if nearest.abs() < TWO_TO_THE_53 {
        return nearest.is_normal() && written.len() <= DIGITS_OF_A_DOUBLE;
    }
    // Such a number is an integer, and perhaps an id. Only the double's own 17 digits are taken.
    number.contains(['e', 'E']) && written == digits(&format!("{nearest:.16e}"))
}

/// Two spellings that are nearest to one double have one value if these are equal.
fn digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    let digits = String::from_iter(mantissa.chars().filter(char::is_ascii_digit));
    digits.trim_matches('0').to_owned()
}
