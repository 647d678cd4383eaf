//! Exact amounts of money. They are decimal strings in JSON, so that no comparison with a limit
//! depends on floating-point rounding.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

/// An exact amount in one currency: `{ "currency": "EUR", "value": "10000.00" }`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "WireMoney", into = "WireMoney")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Money {
    #[cfg_attr(feature = "openapi", schema(pattern = "^[A-Z]{3}$"))]
    currency: String,
    #[cfg_attr(
        feature = "openapi",
        schema(value_type = String, pattern = r"^(0|[1-9][0-9]{0,17})(\.[0-9]{1,10})?$")
    )]
    value: Decimal,
}

/// Why a currency and a value are not [`Money`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MoneyError {
    /// The currency is not three capital letters.
    #[error("{0:?} is not a currency: use three capital letters, such as EUR")]
    Currency(String),
    /// The value is not a plain decimal of at most 28 digits.
    #[error("{0:?} is not an amount: use up to 28 digits and one point, such as 10000.00")]
    Value(String),
}

impl Money {
    /// Parses an amount, as in `Money::new("EUR", "10000.00")`.
    ///
    /// # Errors
    ///
    /// Fails unless `currency` is three capital letters and `value` is a plain decimal that fits a
    /// [`Decimal`], as any of up to 28 digits does. The value must have no sign, exponent,
    /// thousands separator or extra leading zero.
    pub fn new(currency: &str, value: &str) -> Result<Self, MoneyError> {
        if currency.len() != 3 || !currency.bytes().all(|byte| byte.is_ascii_uppercase()) {
            return Err(MoneyError::Currency(currency.to_owned()));
        }
        match Decimal::from_str_exact(value) {
            // `Decimal` accepts other forms too, but only the plain one prints as it was written.
            Ok(decimal) if decimal.is_sign_positive() && decimal.to_string() == value => {
                Ok(Self { currency: currency.to_owned(), value: decimal })
            }
            _ => Err(MoneyError::Value(value.to_owned())),
        }
    }

    /// Returns the currency's ISO 4217 code, such as `EUR`.
    pub fn currency(&self) -> &str {
        &self.currency
    }

    /// Returns the amount, with as many decimals as it was written with.
    pub fn value(&self) -> Decimal {
        self.value
    }
}

/// Amounts in different currencies have no order.
impl PartialOrd for Money {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self.currency == other.currency).then(|| self.value.cmp(&other.value))
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.value, self.currency)
    }
}

/// Money as JSON. This is a map because serde would also accept an array for a struct.
type WireMoney = BTreeMap<String, String>;

impl TryFrom<WireMoney> for Money {
    type Error = String;

    fn try_from(wire: WireMoney) -> Result<Self, String> {
        match (wire.get("currency"), wire.get("value"), wire.len()) {
            (Some(currency), Some(value), 2) => {
                Self::new(currency, value).map_err(|error| error.to_string())
            }
            _ => Err("money has exactly a currency and a value".to_owned()),
        }
    }
}

impl From<Money> for WireMoney {
    fn from(Money { currency, value }: Money) -> Self {
        Self::from([("currency".to_owned(), currency), ("value".to_owned(), value.to_string())])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_decimals_are_money() {
        for value in ["0", "0.50", "10000.00", "99999999999999999999999999.99"] {
            assert_eq!(Money::new("EUR", value).unwrap().to_string(), format!("{value} EUR"));
        }
        let too_long = "9".repeat(29);
        for value in ["", "-1", "-0", "+1", "01", "1.", ".5", "1e3", "1_000", "1,0", &too_long] {
            assert_eq!(Money::new("EUR", value), Err(MoneyError::Value(value.into())));
        }
        assert_eq!(Money::new("eur", "1"), Err(MoneyError::Currency("eur".into())));
    }

    #[test]
    fn amounts_compare_exactly_and_only_within_a_currency() {
        let money = |currency, value| Money::new(currency, value).unwrap();
        assert!(money("EUR", "10000") <= money("EUR", "10000.00"));
        assert!(money("EUR", "9007199254740993") > money("EUR", "9007199254740992.99"));
        assert_eq!(money("EUR", "1").partial_cmp(&money("USD", "1")), None);
    }
}
