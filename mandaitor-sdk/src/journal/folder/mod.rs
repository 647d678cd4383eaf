//! A journal in a folder, which any number of processes on one machine may share.

mod files;
mod index;
mod upgrade;

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use self::files::{Files, failed_at};
use super::intent::Intent;
use super::store::{Listed, Pending, Selection, Store};
use crate::JournalError;

#[derive(Debug)]
pub(super) struct Folder(Arc<Path>);

impl Folder {
    pub fn new(path: PathBuf) -> Self {
        Self(path.into())
    }

    /// Once begun, `work` runs to its end, even if the future is dropped.
    fn blocking<T: Send + 'static>(
        &self,
        patience: Duration,
        work: impl FnOnce(&Files) -> Result<T, JournalError> + Send + 'static,
    ) -> Pending<'_, T> {
        let files = Files { folder: self.0.clone(), patience };
        Box::pin(async move {
            match tokio::task::spawn_blocking(move || work(&files)).await {
                Ok(result) => result,
                Err(stopped) => Err(failed_at(&self.0)(io::Error::other(stopped))),
            }
        })
    }
}

impl Store for Folder {
    fn check(&self) -> Pending<'_, ()> {
        self.blocking(Duration::ZERO, Files::check)
    }

    fn read<'a>(&'a self, id: &'a str, patience: Duration) -> Pending<'a, Option<Intent>> {
        let id = id.to_owned();
        self.blocking(patience, move |files| {
            if upgrade::upgrade_if_present(files)? { files.read(&id) } else { Ok(None) }
        })
    }

    fn swap<'a>(
        &'a self,
        id: &'a str,
        old: Option<&'a Intent>,
        new: Option<&'a Intent>,
        patience: Duration,
    ) -> Pending<'a, bool> {
        let id = id.to_owned();
        let old = old.cloned();
        let new = new.cloned();
        self.blocking(patience, move |files| {
            files.create()?;
            upgrade::upgrade_if_present(files)?;
            if let Some(new) = &new {
                index::add(files, old.as_ref(), new)?;
            }
            let is_swapped = files.swap(&id, old.as_ref(), new.as_ref())?;
            if let Some(old) = old.filter(|_| is_swapped) {
                index::remove(files, &old, new.as_ref());
            }
            Ok(is_swapped)
        })
    }

    fn list(&self, selection: Selection, patience: Duration) -> Pending<'_, Listed> {
        self.blocking(patience, move |files| {
            if !upgrade::upgrade_if_present(files)? {
                return Ok(Listed::default());
            }
            let only_open = matches!(selection, Selection::Open);
            let ids = match selection {
                Selection::All => files.ids()?,
                Selection::Open => files.ids_outside_history()?,
                Selection::Execution(id) => Vec::from_iter(index::intent_of(files, &id)),
                Selection::ClosedBefore(time) => index::take_closed_before(files, time),
            };
            let mut listed = files.read_all(&ids);
            if only_open {
                listed.intents.retain(Intent::is_open);
            }
            Ok(listed)
        })
    }

    fn stamps_of_open(&self, patience: Duration) -> Pending<'_, HashMap<String, String>> {
        self.blocking(patience, |files| {
            if upgrade::upgrade_if_present(files)? { files.stamps() } else { Ok(HashMap::new()) }
        })
    }

    fn remove_damaged<'a>(&'a self, id: &'a str, patience: Duration) -> Pending<'a, bool> {
        let id = id.to_owned();
        self.blocking(patience, move |files| {
            if !upgrade::upgrade_if_present(files)? || !files.ids()?.contains(&id) {
                return Ok(false);
            }
            let _lock = files.lock()?;
            if !matches!(files.read(&id), Err(JournalError::Damaged { .. })) {
                return Ok(false);
            }
            files.remove(&id)?;
            // The damaged file may have kept its intent's other entries from being converted.
            upgrade::convert_entries(files).map(|()| true)
        })
    }
}
