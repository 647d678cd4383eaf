//! Checks receipts against several `--record` flags. If the flag is given only once, the
//! `ReceiptPolicy` checks it instead.

use std::collections::BTreeSet;

use mandaitor_sdk::internal::normalize_requisition;
use mandaitor_sdk::{ReceiptError, VerifiedReceipt};

/// Each receipt must be for one of these records, and each of them needs a verified receipt.
#[derive(Clone)]
pub struct RequiredRecords(BTreeSet<String>);

impl RequiredRecords {
    pub fn new(records: &[String]) -> Self {
        Self(records.iter().map(|record| normalized(record)).collect())
    }

    /// Returns the record that the receipt is for, or fails if it is not one of these.
    pub fn check(&self, receipt: &VerifiedReceipt) -> Result<String, ReceiptError> {
        match receipt.claims().record().map(|record| normalized(&record)) {
            Some(record) if self.0.contains(&record) => Ok(record),
            other => Err(ReceiptError::Policy {
                code: "WRONG_RECORD",
                rule: "record",
                wanted: "one of those given with --record".to_owned(),
                found: other.unwrap_or_else(|| "none".to_owned()),
            }),
        }
    }

    pub fn remove(&mut self, record: &str) {
        self.0.remove(record);
    }

    pub fn into_remaining(self) -> BTreeSet<String> {
        self.0
    }
}

fn normalized(record: &str) -> String {
    normalize_requisition(record).unwrap_or(record).to_owned()
}
