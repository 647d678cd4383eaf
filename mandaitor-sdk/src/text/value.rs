//! Formats JSON values and amounts of money for people to read.

use serde::Deserialize;
use serde_json::Value;

use crate::model::Money;

/// Formats a JSON value for people: a string without its quotes, money as `10000.00 EUR`, and
/// anything else as JSON.
pub fn format_value(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Object(_) => match Money::deserialize(value) {
            Ok(money) => money.to_string(),
            Err(_) => value.to_string(),
        },
        other => other.to_string(),
    }
}

/// Formats money with thousands separators and at least two decimals, such as `EUR 38,500.00`. It
/// never rounds.
pub fn format_money(money: &Money) -> String {
    let digits = money.value().to_string();
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let mut text = format!("{} ", money.currency());
    for (index, digit) in whole.chars().enumerate() {
        if index > 0 && (whole.len() - index) % 3 == 0 {
            text.push(',');
        }
        text.push(digit);
    }
    format!("{text}.{fraction:0<2}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_grouped_and_keep_every_decimal() {
        for (value, shown) in [
            ("0", "EUR 0.00"),
            ("950.5", "EUR 950.50"),
            ("38500.00", "EUR 38,500.00"),
            ("240000", "EUR 240,000.00"),
            ("1000000.125", "EUR 1,000,000.125"),
        ] {
            assert_eq!(format_money(&Money::new("EUR", value).unwrap()), shown);
        }
    }
}
