//! What the journal needs of the place where it keeps its intents.

use std::collections::HashMap;
use std::fmt::Debug;
use std::time::Duration;

use futures_util::future::BoxFuture;
use jiff::Timestamp;

use super::entry::DamagedEntry;
use super::intent::Intent;
use crate::JournalError;

/// Each new request clears out this many intents, which keeps pace with any volume.
pub(super) const PRUNE_BATCH_SIZE: usize = 16;

/// How long a call that has no deadline waits for another process's lock.
pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) type Result<T> = std::result::Result<T, JournalError>;
pub(super) type StoreFuture<'a, T> = BoxFuture<'a, Result<T>>;

/// Read, compare-and-swap and list. `timeout` bounds the wait for anyone else's lock.
pub(super) trait Store: Debug + Send + Sync {
    /// Finds out whether it can be written, and changes nothing.
    fn check(&self) -> StoreFuture<'_, ()>;

    fn read<'a>(&'a self, id: &'a str, timeout: Duration) -> StoreFuture<'a, Option<Intent>>;

    /// Puts `new` in the place of `old`, durably. False if the stored version is not `old`'s.
    fn swap<'a>(
        &'a self,
        id: &'a str,
        old: Option<&'a Intent>,
        new: Option<&'a Intent>,
        timeout: Duration,
    ) -> StoreFuture<'a, bool>;

    fn list(&self, filter: IntentFilter, timeout: Duration) -> StoreFuture<'_, IntentListing>;

    /// The id of each open intent, and perhaps of a few others, with a stamp that differs whenever
    /// the intent does. It reads no intent, and no history.
    fn open_versions(&self, timeout: Duration) -> StoreFuture<'_, HashMap<String, String>>;

    /// Removes what [`IntentListing::damaged`] names. False if `id` is not such an entry.
    fn remove_damaged<'a>(&'a self, id: &'a str, timeout: Duration) -> StoreFuture<'a, bool>;

    /// Keeps the intent's closed attempts for as long as the result lives, for the calls that are
    /// still following them. A durable store keeps them anyway.
    fn hold(&self, _id: &str) -> Option<StoreGuard> {
        None
    }
}

pub(crate) type StoreGuard = Box<dyn Send + Sync>;

#[derive(Clone, Debug)]
pub(super) enum IntentFilter {
    All,
    Open,
    Execution(String),
    /// A few of the intents with an attempt that closed before this time, and others next time.
    ClosedBefore(Timestamp),
}

#[derive(Debug, Default)]
pub(super) struct IntentListing {
    pub intents: Vec<Intent>,
    pub damaged: Vec<DamagedEntry>,
}

pub(super) fn is_same_version(stored: Option<&Intent>, expected: Option<&Intent>) -> bool {
    stored.map(|intent| &intent.version) == expected.map(|intent| &intent.version)
}
