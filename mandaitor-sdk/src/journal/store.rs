//! The `Store` trait, which is all that the journal needs from the place that keeps its intents.
//!
//! Every write is a compare-and-swap on an intent's version, so no lock is held across a call to
//! the API.

use std::collections::HashMap;
use std::fmt::Debug;
use std::time::Duration;

use futures_util::future::BoxFuture;
use jiff::Timestamp;

use super::entry::DamagedEntry;
use super::intent::Intent;
use crate::JournalError;

/// How many expired intents are pruned at a time. A new request adds at most one intent and can
/// trigger one batch, so pruning keeps up with any volume.
pub(super) const PRUNE_BATCH_SIZE: usize = 16;

/// The timeout of a store operation whose caller has no deadline.
pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) type Result<T> = std::result::Result<T, JournalError>;
pub(super) type StoreFuture<'a, T> = BoxFuture<'a, Result<T>>;

/// Keeps intents by their id.
///
/// Each `timeout` limits the wait for another process's lock, or for a database.
pub(super) trait Store: Debug + Send + Sync {
    /// Checks that the store can be written, without changing anything.
    fn check(&self) -> StoreFuture<'_, ()>;

    fn read<'a>(&'a self, id: &'a str, timeout: Duration) -> StoreFuture<'a, Option<Intent>>;

    /// Replaces `old` with `new`, where `None` means that the intent is not stored. Returns false,
    /// and leaves the intent unchanged, if the stored version is not that of `old`. A durable store
    /// returns only once the change is on disk.
    fn swap<'a>(
        &'a self,
        id: &'a str,
        old: Option<&'a Intent>,
        new: Option<&'a Intent>,
        timeout: Duration,
    ) -> StoreFuture<'a, bool>;

    fn list(&self, filter: IntentFilter, timeout: Duration) -> StoreFuture<'_, IntentListing>;

    /// Maps the id of each open intent, and perhaps of a few closed ones, to an opaque version that
    /// changes whenever the intent does. Workers poll this, so it reads no intent's content and no
    /// history.
    fn open_versions(&self, timeout: Duration) -> StoreFuture<'_, HashMap<String, String>>;

    /// Removes an entry of [`IntentListing::damaged`]. Returns false if `id` is not such an entry.
    fn remove_damaged<'a>(&'a self, id: &'a str, timeout: Duration) -> StoreFuture<'a, bool>;

    /// Keeps the intent's closed attempts until the guard is dropped, for the calls that still
    /// follow them. A durable store keeps them anyway, and returns `None`.
    fn hold(&self, _id: &str) -> Option<StoreGuard> {
        None
    }
}

/// The guard that [`Store::hold`] returns.
pub(crate) type StoreGuard = Box<dyn Send + Sync>;

/// Which intents [`Store::list`] returns.
#[derive(Clone, Debug)]
pub(super) enum IntentFilter {
    All,
    Open,
    /// The intent that has the execution with this id.
    Execution(String),
    /// Up to [`PRUNE_BATCH_SIZE`] closed intents with an attempt or a subscription that closed
    /// before this time. The caller should prune them, because the store may not list them again.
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
