//! The store of a journal in a folder, which any number of processes on one machine may share.
//!
//! `files` reads and writes one JSON file for each intent, `index` finds intents by execution or by
//! closing date, and `upgrade` converts a folder of an earlier format. All three block, so this
//! file runs them on Tokio's blocking threads.

mod files;
mod index;
mod upgrade;

use std::collections::HashMap;
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use self::files::{JournalFiles, io_error_at};
use super::intent::Intent;
use super::store::{IntentFilter, IntentListing, Store, StoreFuture};
use crate::JournalError;

pub(super) struct FolderStore(Arc<Path>);

impl FolderStore {
    pub fn new(path: PathBuf) -> Self {
        Self(path.into())
    }

    /// Runs `work` on a blocking thread. Once started, it finishes even if the future is dropped.
    fn run_blocking<T: Send + 'static>(
        &self,
        timeout: Duration,
        work: impl FnOnce(&JournalFiles) -> Result<T, JournalError> + Send + 'static,
    ) -> StoreFuture<'_, T> {
        let files = JournalFiles { folder: self.0.clone(), lock_timeout: timeout };
        Box::pin(async move {
            match tokio::task::spawn_blocking(move || work(&files)).await {
                Ok(result) => result,
                Err(join_error) => Err(io_error_at(&self.0)(io::Error::other(join_error))),
            }
        })
    }
}

impl Store for FolderStore {
    fn check(&self) -> StoreFuture<'_, ()> {
        self.run_blocking(Duration::ZERO, JournalFiles::check)
    }

    fn read<'a>(&'a self, id: &'a str, timeout: Duration) -> StoreFuture<'a, Option<Intent>> {
        let id = id.to_owned();
        self.run_blocking(timeout, move |files| {
            if upgrade::upgrade_if_present(files)? { files.read(&id) } else { Ok(None) }
        })
    }

    fn swap<'a>(
        &'a self,
        id: &'a str,
        old: Option<&'a Intent>,
        new: Option<&'a Intent>,
        timeout: Duration,
    ) -> StoreFuture<'a, bool> {
        let id = id.to_owned();
        let old = old.cloned();
        let new = new.cloned();
        self.run_blocking(timeout, move |files| {
            files.create()?;
            upgrade::upgrade_if_present(files)?;
            if let Some(new) = &new {
                index::add(files, old.as_ref(), new)?;
            }
            let is_swapped = files.swap(&id, old.as_ref(), new.as_ref())?;
            if is_swapped && let Some(old) = &old {
                index::remove(files, old, new.as_ref());
            }
            Ok(is_swapped)
        })
    }

    fn list(&self, filter: IntentFilter, timeout: Duration) -> StoreFuture<'_, IntentListing> {
        self.run_blocking(timeout, move |files| {
            if !upgrade::upgrade_if_present(files)? {
                return Ok(IntentListing::default());
            }
            let only_open = matches!(filter, IntentFilter::Open);
            let ids = match filter {
                IntentFilter::All => files.ids()?,
                IntentFilter::Open => files.ids_outside_history()?,
                IntentFilter::Execution(id) => {
                    index::intent_id_of(files, &id).into_iter().collect()
                }
                IntentFilter::ClosedBefore(time) => index::take_closed_before(files, time),
            };
            let mut listing = files.read_all(&ids);
            if only_open {
                listing.intents.retain(Intent::is_open);
            }
            Ok(listing)
        })
    }

    fn open_versions(&self, timeout: Duration) -> StoreFuture<'_, HashMap<String, String>> {
        self.run_blocking(timeout, |files| {
            if upgrade::upgrade_if_present(files)? { files.versions() } else { Ok(HashMap::new()) }
        })
    }

    fn remove_damaged<'a>(&'a self, id: &'a str, timeout: Duration) -> StoreFuture<'a, bool> {
        let id = id.to_owned();
        self.run_blocking(timeout, move |files| {
            if !upgrade::upgrade_if_present(files)? || !files.ids()?.contains(&id) {
                return Ok(false);
            }
            let _lock = files.lock()?;
            if !matches!(files.read(&id), Err(JournalError::Damaged { .. })) {
                return Ok(false);
            }
            files.remove(&id)?;
            // The damaged file may have kept its intent's other entries from being converted.
            upgrade::convert_entries(files)?;
            Ok(true)
        })
    }
}

impl fmt::Debug for FolderStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Folder").field(&self.0).finish()
    }
}
