//! Detects ids that a spreadsheet has damaged by treating them as numbers, and repairs those that
//! only gained zero decimals.

use mandaitor_sdk::internal::{Schema, format_value};
use serde_json::{Map, Value};

/// A spreadsheet rounds a number that has more digits than this.
pub const EXACT_DIGITS: usize = 15;

/// Runs [`Schema::check`], and adds a hint if a spreadsheet is the likely cause of the error. A
/// number in scientific notation is refused even if the schema accepts it, because it was rounded.
pub fn check(arguments: &Map<String, Value>, schema: &Schema) -> Result<(), String> {
    let texts = || arguments.iter().filter_map(|(name, value)| Some((name, value.as_str()?)));
    if let Some((name, text)) = texts().find(|(_, text)| is_scientific_notation(text)) {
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
    match format_value(value).split_once(['.', ',']) {
        Some((digits, "0" | "00"))
            if is_digits_with(digits, "") && digits.len() <= EXACT_DIGITS =>
        {
            digits.into()
        }
        _ => value.clone(),
    }
}

/// Returns whether the text is a number such as `1,00E+07`.
fn is_scientific_notation(text: &str) -> bool {
    text.split_once("E+")
        .or(text.split_once("e+"))
        .is_some_and(|(digits, power)| is_digits_with(digits, ".,") && is_digits_with(power, ""))
}

/// Returns whether the text is a number with a decimal mark or thousands separators.
fn has_number_format(text: &str) -> bool {
    is_digits_with(text, ".,' \u{a0}\u{202f}") && !is_digits_with(text, "")
}

/// Returns whether the text begins with a digit, and has only digits and `also_allowed` characters.
fn is_digits_with(text: &str, also_allowed: &str) -> bool {
    text.starts_with(|character: char| character.is_ascii_digit())
        && text
            .chars()
            .all(|character| character.is_ascii_digit() || also_allowed.contains(character))
}
