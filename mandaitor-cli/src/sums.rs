//! Adds up amounts of money, each currency on its own.

use std::collections::BTreeMap;
use std::fmt;

use mandaitor_sdk::internal::format_money;
use mandaitor_sdk::model::Money;

/// A sum for each currency. It is displayed like `EUR 1,002.50 and USD 20.00, and 1 not counted`.
#[derive(Default)]
pub struct Sums {
    by_currency: BTreeMap<String, Money>,
    /// How many amounts were not counted, because they are not known or would overflow the sum.
    pub left_out: usize,
}

impl Sums {
    pub fn by_currency(&self) -> impl Iterator<Item = &Money> {
        self.by_currency.values()
    }

    pub fn add(&mut self, amount: Option<&Money>) {
        match amount.and_then(|amount| self.sum_with(amount)) {
            Some(sum) => {
                self.by_currency.insert(sum.currency().to_owned(), sum);
            }
            None => self.left_out += 1,
        }
    }

    /// Returns the sum of `amount`'s currency with `amount` added, or `None` if that overflows.
    fn sum_with(&self, amount: &Money) -> Option<Money> {
        let Some(sum) = self.by_currency.get(amount.currency()) else {
            return Some(amount.clone());
        };
        let value = sum.value().checked_add(amount.value())?;
        Money::new(amount.currency(), &value.to_string()).ok()
    }
}

impl fmt::Display for Sums {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sums = Vec::from_iter(self.by_currency.values().map(format_money)).join(" and ");
        match self.left_out {
            0 => f.write_str(&sums),
            count if sums.is_empty() => write!(f, "{count} not counted"),
            count => write!(f, "{sums}, and {count} not counted"),
        }
    }
}
