//! The journal's files, under its lock.
//!
//! `<id>.json` is an entry. `by-execution/<hash>` holds the id of an execution's entry.
//! `pruned` holds the time of the last clear-out.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::entry::{FORMAT, file_stem};
use super::{Entry, JournalError};
use crate::files;

const PRUNE_EVERY: SignedDuration = SignedDuration::from_hours(1);

type Result<T> = std::result::Result<T, JournalError>;

/// The operating system releases the lock when this is dropped or its process dies.
pub(super) struct Locked<'a> {
    folder: &'a Path,
    _lock: File,
}

impl<'a> Locked<'a> {
    pub fn open(folder: &'a Path) -> Result<Self> {
        let open = || {
            files::create_private_dir(&folder.join("by-execution"))?;
            let file =
                File::options().create(true).append(true).read(true).open(folder.join("lock"))?;
            file.lock()?;
            Ok(file)
        };
        Ok(Self { folder, _lock: open().map_err(failed_at(folder))? })
    }

    pub fn read(&self, id: &str) -> Result<Option<Entry>> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let path = self.entry_path(id);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(failed_at(&path))?,
        };
        let damaged = |_| JournalError::Damaged { path: path.clone() };
        match serde_json::from_slice::<Versioned>(&bytes).map_err(damaged)?.format {
            FORMAT => serde_json::from_slice(&bytes).map(Some).map_err(damaged),
            format => Err(JournalError::NewerFormat { path, format }),
        }
    }

    pub fn read_by_execution(&self, execution_id: &str) -> Option<Entry> {
        let id = fs::read_to_string(self.pointer_path(execution_id)).ok()?;
        self.read(&id).ok()?.filter(|entry| entry.execution_id.as_deref() == Some(execution_id))
    }

    pub fn ids(&self) -> Result<Vec<String>> {
        let files = fs::read_dir(self.folder).map_err(failed_at(self.folder))?;
        let id =
            |file: fs::DirEntry| Some(file.file_name().to_str()?.strip_suffix(".json")?.to_owned());
        Ok(files.flatten().filter_map(id).collect())
    }

    pub fn write(&self, entry: &Entry) -> Result<()> {
        let path = self.entry_path(&entry.id);
        let write = || {
            if let Some(execution_id) = &entry.execution_id {
                fs::write(self.pointer_path(execution_id), &entry.id)?;
            }
            files::replace_private(&path, &serde_json::to_vec_pretty(entry)?)
        };
        write().map_err(failed_at(&path))
    }

    pub fn remove(&self, id: &str) -> Result<()> {
        if let Ok(Some(Entry { execution_id: Some(execution_id), .. })) = self.read(id) {
            // A pointer that stays behind leads nowhere, and does no harm.
            let pointer = self.pointer_path(&execution_id);
            if fs::read_to_string(&pointer).is_ok_and(|target| target == id) {
                fs::remove_file(pointer).ok();
            }
        }
        let path = self.entry_path(id);
        fs::remove_file(&path).map_err(failed_at(&path))
    }

    /// Reads every entry, so it runs once an hour at most.
    pub fn prune(&self, now: Timestamp) -> Result<()> {
        let marker = self.folder.join("pruned");
        let last = fs::read_to_string(&marker).ok().and_then(|text| text.parse().ok());
        if last.is_some_and(|last| now.duration_since(last).abs() < PRUNE_EVERY) {
            return Ok(());
        }
        for id in self.ids()? {
            if matches!(self.read(&id), Ok(Some(entry)) if entry.is_obsolete(now)) {
                self.remove(&id)?;
            }
        }
        // Under the lock, a temporary file can only be one that a killed process left.
        for file in fs::read_dir(self.folder).map_err(failed_at(self.folder))?.flatten() {
            if file.file_name().as_encoded_bytes().starts_with(b".tmp") {
                fs::remove_file(file.path()).ok();
            }
        }
        fs::write(&marker, now.to_string()).map_err(failed_at(&marker))
    }

    fn entry_path(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.json"))
    }

    fn pointer_path(&self, execution_id: &str) -> PathBuf {
        self.folder.join("by-execution").join(file_stem(execution_id.as_bytes()))
    }
}

pub(super) fn failed_at(path: &Path) -> impl FnOnce(io::Error) -> JournalError {
    move |error| JournalError::Io { path: path.to_owned(), source: Arc::new(error) }
}
