//! The store of a journal in memory, which lasts as long as its process.
//!
//! It keeps no history: an intent's closed attempts are dropped once no call uses the intent.

use std::collections::HashMap;
use std::fmt;
use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::intent::Intent;
use super::store::{IntentFilter, IntentListing, Store, StoreFuture, StoreGuard, is_same_version};
use crate::sync::lock;

#[derive(Default)]
pub(super) struct MemoryStore(Arc<Mutex<MemoryTables>>);

#[derive(Default)]
struct MemoryTables {
    intents: HashMap<String, Intent>,
    /// The id of each execution's intent, by the execution's id.
    by_execution: HashMap<String, String>,
    /// How many [`HoldGuard`]s exist for each intent, by its id.
    hold_counts: HashMap<String, usize>,
}

/// Keeps the closed attempts of the intent with this id from being dropped.
struct HoldGuard {
    tables: Arc<Mutex<MemoryTables>>,
    id: String,
}

impl Store for MemoryStore {
    fn check(&self) -> StoreFuture<'_, ()> {
        ready_ok(())
    }

    fn read<'a>(&'a self, id: &'a str, _: Duration) -> StoreFuture<'a, Option<Intent>> {
        ready_ok(lock(&self.0).intents.get(id).cloned())
    }

    fn swap<'a>(
        &'a self,
        id: &'a str,
        old: Option<&'a Intent>,
        new: Option<&'a Intent>,
        _: Duration,
    ) -> StoreFuture<'a, bool> {
        let mut tables = lock(&self.0);
        let is_current = is_same_version(tables.intents.get(id), old);
        if is_current {
            tables.remove(id);
            if let Some(new) = new {
                tables.insert(new.clone());
            }
        }
        ready_ok(is_current)
    }

    fn list(&self, filter: IntentFilter, _: Duration) -> StoreFuture<'_, IntentListing> {
        let tables = lock(&self.0);
        let intents = match filter {
            IntentFilter::All => tables.intents.values().cloned().collect(),
            IntentFilter::Open => {
                tables.intents.values().filter(|it| it.is_open()).cloned().collect()
            }
            IntentFilter::Execution(execution_id) => {
                let id = tables.by_execution.get(&execution_id);
                let intent = id.and_then(|id| tables.intents.get(id));
                intent.into_iter().cloned().collect()
            }
            IntentFilter::ClosedBefore(_) => Vec::new(),
        };
        ready_ok(IntentListing { intents, damaged: Vec::new() })
    }

    fn open_versions(&self, _: Duration) -> StoreFuture<'_, HashMap<String, String>> {
        let tables = lock(&self.0);
        let open = tables.intents.values().filter(|intent| intent.is_open());
        ready_ok(open.map(|intent| (intent.id.clone(), intent.version.clone())).collect())
    }

    fn remove_damaged<'a>(&'a self, _: &'a str, _: Duration) -> StoreFuture<'a, bool> {
        ready_ok(false)
    }

    fn hold(&self, id: &str) -> Option<StoreGuard> {
        *lock(&self.0).hold_counts.entry(id.to_owned()).or_default() += 1;
        Some(Box::new(HoldGuard { tables: self.0.clone(), id: id.to_owned() }))
    }
}

impl MemoryTables {
    fn insert(&mut self, intent: Intent) {
        for execution_id in intent.execution_ids() {
            self.by_execution.insert(execution_id.to_owned(), intent.id.clone());
        }
        self.intents.insert(intent.id.clone(), intent);
    }

    fn remove(&mut self, id: &str) -> Option<Intent> {
        let intent = self.intents.remove(id)?;
        for execution_id in intent.execution_ids() {
            self.by_execution.remove(execution_id);
        }
        Some(intent)
    }
}

impl Drop for HoldGuard {
    /// The intent's last guard removes its closed attempts, unless a subscription still needs them.
    /// A superseded attempt is then in doubt again, because the outcome that superseded it can no
    /// longer be replayed.
    fn drop(&mut self) {
        let mut tables = lock(&self.tables);
        if let Some(count) = tables.hold_counts.get_mut(&self.id)
            && *count > 1
        {
            *count -= 1;
            return;
        }
        tables.hold_counts.remove(&self.id);
        let Some(mut intent) = tables.remove(&self.id) else { return };
        if !intent.has_open_subscription() {
            intent.attempts.retain(|attempt| attempt.reported_outcome().is_none());
            for attempt in &mut intent.attempts {
                attempt.superseded = None;
            }
        }
        if intent.is_open() {
            tables.insert(intent);
        }
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Memory")
    }
}

fn ready_ok<'a, T: Send + 'a>(value: T) -> StoreFuture<'a, T> {
    Box::pin(ready(Ok(value)))
}
