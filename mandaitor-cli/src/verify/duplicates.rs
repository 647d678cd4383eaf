//! Finds receipts that appear more than once in the input, by keeping a hash of each.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use mandaitor_sdk::receipt::ReceiptClaims;

/// While a hash set grows, its old and new tables are both in memory. Spreading the hashes over
/// several sets keeps that peak small.
const SHARDS: usize = 16;

/// A hash of the claims that identify a receipt.
///
/// The hash has a random key, so nobody can make two receipts collide on purpose. Among a million
/// receipts, two collide by chance once in 30 million runs, and the second is then reported as a
/// duplicate although it verified.
#[derive(Clone, Copy)]
pub struct Fingerprint(u64);

#[derive(Default)]
pub struct SeenReceipts([HashSet<u64>; SHARDS]);

impl Fingerprint {
    pub fn new(claims: &ReceiptClaims) -> Self {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        Self(KEY.hash_one((&claims.iss, &claims.tenant_id, &claims.execution_id, &claims.state)))
    }
}

impl SeenReceipts {
    /// Adds a receipt. Returns false if it was there already.
    pub fn insert(&mut self, Fingerprint(print): Fingerprint) -> bool {
        self.0[print as usize % SHARDS].insert(print)
    }
}
