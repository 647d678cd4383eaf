//! Adding up amounts.

use std::collections::BTreeMap;
use std::fmt;

use mandaitor_sdk::internal::grouped;
use mandaitor_sdk::model::Money;

/// A sum for each currency. It reads like `EUR 1,002.50 and USD 20.00, and 1 not counted`.
#[derive(Default)]
pub struct Sums {
    by_currency: BTreeMap<String, Money>,
    /// The amounts that are not known, or too large to add.
    pub left_out: usize,
}

impl Sums {
    pub fn by_currency(&self) -> impl Iterator<Item = &Money> {
        self.by_currency.values()
    }

    pub fn add(&mut self, amount: Option<&Money>) {
        let sum = |amount: &Money| match self.by_currency.get(amount.currency()) {
            Some(sum) => {
                Money::new(amount.currency(), &sum.value().checked_add(amount.value())?.to_string())
                    .ok()
            }
            None => Some(amount.clone()),
        };
        match amount.and_then(sum) {
            Some(sum) => drop(self.by_currency.insert(sum.currency().to_owned(), sum)),
            None => self.left_out += 1,
        }
    }
}

impl fmt::Display for Sums {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sums = Vec::from_iter(self.by_currency.values().map(grouped)).join(" and ");
        match self.left_out {
            0 => f.write_str(&sums),
            count if sums.is_empty() => write!(f, "{count} not counted"),
            count => write!(f, "{sums}, and {count} not counted"),
        }
    }
}
