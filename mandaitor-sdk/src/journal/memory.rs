//! A journal that lasts as long as its process, and keeps only what is open.

use std::collections::HashMap;
use std::fmt;
use std::future::ready;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::intent::Intent;
use super::store::{Listed, Pending, Selection, Store, StoreGuard, is_same_version};
use crate::sync::lock;

#[derive(Default)]
pub(super) struct Memory(Arc<Mutex<Tables>>);

#[derive(Default)]
struct Tables {
    intents: HashMap<String, Intent>,
    by_execution: HashMap<String, String>,
    holders: HashMap<String, usize>,
}

struct Holder {
    tables: Arc<Mutex<Tables>>,
    id: String,
}

impl Store for Memory {
    fn check(&self) -> Pending<'_, ()> {
        done(())
    }

    fn read<'a>(&'a self, id: &'a str, _: Duration) -> Pending<'a, Option<Intent>> {
        done(lock(&self.0).intents.get(id).cloned())
    }

    fn swap<'a>(
        &'a self,
        id: &'a str,
        old: Option<&'a Intent>,
        new: Option<&'a Intent>,
        _: Duration,
    ) -> Pending<'a, bool> {
        let mut tables = lock(&self.0);
        let is_current = is_same_version(tables.intents.get(id), old);
        if is_current {
            tables.remove(id);
            if let Some(new) = new {
                tables.insert(new.clone());
            }
        }
        done(is_current)
    }

    fn list(&self, selection: Selection, _: Duration) -> Pending<'_, Listed> {
        let tables = lock(&self.0);
        let intents = match selection {
            Selection::All => tables.intents.values().cloned().collect(),
            Selection::Open => tables.intents.values().filter(|it| it.is_open()).cloned().collect(),
            Selection::Execution(execution_id) => {
                let id = tables.by_execution.get(&execution_id);
                Vec::from_iter(id.and_then(|id| tables.intents.get(id)).cloned())
            }
            Selection::ClosedBefore(_) => Vec::new(),
        };
        done(Listed { intents, damaged: Vec::new() })
    }

    fn stamps_of_open(&self, _: Duration) -> Pending<'_, HashMap<String, String>> {
        let tables = lock(&self.0);
        let open = tables.intents.values().filter(|intent| intent.is_open());
        done(open.map(|intent| (intent.id.clone(), intent.version.clone())).collect())
    }

    fn remove_damaged<'a>(&'a self, _: &'a str, _: Duration) -> Pending<'a, bool> {
        done(false)
    }

    fn hold(&self, id: &str) -> Option<StoreGuard> {
        *lock(&self.0).holders.entry(id.to_owned()).or_default() += 1;
        Some(Box::new(Holder { tables: self.0.clone(), id: id.to_owned() }))
    }
}

impl Tables {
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

impl Drop for Holder {
    /// The last call to leave an intent takes its closed attempts with it. A superseded attempt is
    /// then in doubt again, because the outcome that superseded it is no longer replayed.
    fn drop(&mut self) {
        let mut tables = lock(&self.tables);
        if let Some(holders @ 2..) = tables.holders.get_mut(&self.id) {
            *holders -= 1;
            return;
        }
        tables.holders.remove(&self.id);
        let Some(mut intent) = tables.remove(&self.id) else { return };
        if !intent.has_open_subscription() {
            intent.attempts.retain(|attempt| attempt.ending().is_none());
            for attempt in &mut intent.attempts {
                attempt.superseded = None;
            }
        }
        if intent.is_open() {
            tables.insert(intent);
        }
    }
}

impl fmt::Debug for Memory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Memory")
    }
}

fn done<'a, T: Send + 'a>(value: T) -> Pending<'a, T> {
    Box::pin(ready(Ok(value)))
}
