//! What a spreadsheet does to a number that is an id.

use mandaitor_sdk::internal::plain;
use serde_json::{Map, Value};

use mandaitor_sdk::internal::Schema;

/// A spreadsheet rounds a number that has more.
pub const EXACT_DIGITS: usize = 15;

/// As [`Schema::check`], with the likely cause. A rounded id is refused even if the schema takes it.
pub fn check(arguments: &Map<String, Value>, schema: &Schema) -> Result<(), String> {
    let texts = || arguments.iter().filter_map(|(name, value)| Some((name, value.as_str()?)));
    if let Some((name, text)) = texts().find(|(_, text)| is_in_powers_of_ten(text)) {
        return Err(format!(
            "{name} is {text}, a number that a spreadsheet has rounded: format the column as text, and enter it again"
        ));
    }
    schema.check(arguments).map_err(|cause| {
        if texts().any(|(_, text)| has_number_format(text)) {
            format!("{cause}; if a spreadsheet has added decimals or separators, format the column as text")
        } else {
            cause
        }
    })
}

/// Turns `10000123.0` and `10000123,00` into `10000123`. Three zeros stay, because `1.000` may be
/// a thousand.
pub fn without_zero_decimals(value: &Value) -> Value {
    match plain(value).split_once(['.', ',']) {
        Some((digits, "0" | "00")) if has_only(digits, "") && digits.len() <= EXACT_DIGITS => {
            digits.into()
        }
        _ => value.clone(),
    }
}

/// Such as `1,00E+07`.
fn is_in_powers_of_ten(text: &str) -> bool {
    text.split_once("E+")
        .or(text.split_once("e+"))
        .is_some_and(|(digits, power)| has_only(digits, ".,") && has_only(power, ""))
}

fn has_number_format(text: &str) -> bool {
    has_only(text, ".,' \u{a0}\u{202f}") && !has_only(text, "")
}

fn has_only(text: &str, besides_digits: &str) -> bool {
    text.starts_with(|letter: char| letter.is_ascii_digit())
        && text.chars().all(|letter| letter.is_ascii_digit() || besides_digits.contains(letter))
}
