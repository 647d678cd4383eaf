//! Reads and writes the intents' files, under the folder's lock where needed. Everything here
//! blocks.
//!
//! Each intent is in `<id>.json`. A file is replaced whole by a rename, so reading needs no lock,
//! and a writer holds the lock only to compare versions and rename.
//!
//! A closed intent's file moves to `history/`, so that listing the open intents reads no history.
//! If the intent opens again, its new file hides the one in `history/`. A reader looks in
//! `history/` second, and so never misses a file that is being moved.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::json;

use crate::journal::DamagedEntry;
use crate::journal::intent::{FORMAT, Intent, parse_format};
use crate::journal::store::{IntentListing, Result, is_same_version};
use crate::{JournalError, files};

/// The stem of `format.json`, which states the format of the whole folder.
const FORMAT_ID: &str = "format";
/// Two writes within this long can give a file the same modification time. So the version that
/// [`JournalFiles::versions`] reports changes once more when the file reaches this age.
const FILE_TIME_RESOLUTION: Duration = Duration::from_secs(2);
/// Fewer files than this are read on the calling thread.
const MIN_FILES_FOR_THREADS: usize = 100;
const READER_THREADS: usize = 8;

/// Access to the journal's folder for one operation.
pub(super) struct JournalFiles {
    pub folder: Arc<Path>,
    pub lock_timeout: Duration,
}

/// A file whose format is known, and whose content is still to be parsed.
pub(super) struct UnparsedFile {
    pub format: u32,
    path: PathBuf,
    bytes: Vec<u8>,
}

impl UnparsedFile {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        let parsed = serde_json::from_slice(&self.bytes);
        parsed.map_err(|_| JournalError::Damaged { path: self.path.clone() })
    }
}

impl JournalFiles {
    pub fn create(&self) -> Result<()> {
        files::create_private_dir(&self.folder).map_err(io_error_at(&self.folder))
    }

    /// Checks that the folder can be written and has no newer format, without creating it.
    pub fn check(&self) -> Result<()> {
        let nearest_existing = self.folder.ancestors().find(|path| path.symlink_metadata().is_ok());
        tempfile::tempfile_in(nearest_existing.unwrap_or(Path::new(".")))
            .map_err(io_error_at(&self.folder))?;
        let lock = self.folder.join("lock");
        match File::options().append(true).open(&lock) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(io_error_at(&lock)(error)),
            _ => self.has_current_format().map(drop),
        }
    }

    /// Takes the folder's lock, which is released when the returned file is dropped.
    pub fn lock(&self) -> Result<File> {
        let path = self.folder.join("lock");
        let locked = files::lock(&path, self.lock_timeout).map_err(io_error_at(&path))?;
        locked.ok_or(JournalError::Busy { path })
    }

    /// Whether `format.json` states the current format. Fails if it states a newer one.
    pub fn has_current_format(&self) -> Result<bool> {
        match self.open(FORMAT_ID) {
            Ok(file) => Ok(file.is_some_and(|file| file.format == FORMAT)),
            // The upgrade that follows writes the file again, so nothing is lost.
            Err(JournalError::Damaged { .. }) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Reads `<id>.json` outside the history, and parses only its format.
    pub fn open(&self, id: &str) -> Result<Option<UnparsedFile>> {
        let path = self.path_of(id);
        let Some(bytes) = read_if_present(&path)? else { return Ok(None) };
        Ok(Some(UnparsedFile { format: parse_format(&bytes, &path)?, path, bytes }))
    }

    pub fn read(&self, id: &str) -> Result<Option<Intent>> {
        for path in [self.path_of(id), self.history_path_of(id)] {
            if let Some(bytes) = read_if_present(&path)? {
                return Intent::parse(id, &bytes, &path).map(Some);
            }
        }
        Ok(None)
    }

    /// Reads these intents. Many files are read by several threads, to keep the disk busy.
    pub fn read_all(&self, ids: &[String]) -> IntentListing {
        if ids.len() < MIN_FILES_FOR_THREADS {
            return self.read_each(ids);
        }
        std::thread::scope(|threads| {
            let mut readers = Vec::new();
            for chunk in ids.chunks(ids.len().div_ceil(READER_THREADS)) {
                readers.push(threads.spawn(move || self.read_each(chunk)));
            }
            let mut listing = IntentListing::default();
            for reader in readers {
                let part = reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
                listing.intents.extend(part.intents);
                listing.damaged.extend(part.damaged);
            }
            listing
        })
    }

    fn read_each(&self, ids: &[String]) -> IntentListing {
        let mut listing = IntentListing::default();
        for id in ids {
            match self.read(id) {
                Ok(intent) => listing.intents.extend(intent),
                Err(error) => listing.damaged.push(DamagedEntry { id: id.clone(), error }),
            }
        }
        listing
    }

    /// Returns the ids of all open intents, and of any closed one whose writer was killed before it
    /// could move the file.
    pub fn ids_outside_history(&self) -> Result<Vec<String>> {
        ids_in(&self.folder)
    }

    /// Returns an opaque version for each file outside the history. It is made from the
    /// modification time, so no file is opened.
    pub fn versions(&self) -> Result<HashMap<String, String>> {
        let mut versions = HashMap::new();
        for id in self.ids_outside_history()? {
            // The file may have been moved to the history or removed since it was listed.
            let Ok(written) = self.path_of(&id).metadata().and_then(|it| it.modified()) else {
                continue;
            };
            let is_recent = written.elapsed().is_ok_and(|age| age < FILE_TIME_RESOLUTION);
            versions.insert(id, format!("{written:?} {is_recent}"));
        }
        Ok(versions)
    }

    pub fn ids(&self) -> Result<Vec<String>> {
        let mut ids = self.ids_outside_history()?;
        if self.history_folder().exists() {
            ids.extend(ids_in(&self.history_folder())?);
        }
        ids.sort_unstable();
        ids.dedup();
        Ok(ids)
    }

    /// Implements `Store::swap`. The new file is staged before the lock is taken, and the folders
    /// are synced after it is released, so that other writers do not wait for the disk.
    pub fn swap(&self, id: &str, old: Option<&Intent>, new: Option<&Intent>) -> Result<bool> {
        let staged = match new {
            Some(new) => Some((new, self.stage(new)?)),
            None => None,
        };
        let lock = self.lock()?;
        if !is_same_version(self.read(id)?.as_ref(), old) {
            return Ok(false);
        }
        let changed = match staged {
            Some((new, staged)) => self.put(new, staged)?,
            None => self.unlink(id)?,
        };
        drop(lock);
        sync_folders_of(&changed)?;
        Ok(true)
    }

    /// Stores an intent without comparing versions. The caller must hold the lock.
    pub fn write(&self, intent: &Intent) -> Result<()> {
        let staged = self.stage(intent)?;
        let changed = self.put(intent, staged)?;
        sync_folders_of(&changed)
    }

    /// Marks the folder as having the current format. The caller must hold the lock.
    pub fn write_format(&self) -> Result<()> {
        let path = self.path_of(FORMAT_ID);
        self.stage(&json!({ "format": FORMAT }))?.rename_to(&path).map_err(io_error_at(&path))?;
        sync_folders_of(&[path])
    }

    /// Removes an intent without comparing versions. The caller must hold the lock.
    pub fn remove(&self, id: &str) -> Result<()> {
        sync_folders_of(&self.unlink(id)?)
    }

    /// Renames the staged file into place, and on into the history if the intent is closed. Returns
    /// the paths that changed.
    fn put(&self, intent: &Intent, staged: files::StagedFile) -> Result<Vec<PathBuf>> {
        let path = self.path_of(&intent.id);
        staged.rename_to(&path).map_err(io_error_at(&path))?;
        if intent.is_open() {
            return Ok(vec![path]);
        }
        let in_history = self.history_path_of(&intent.id);
        files::create_private_dir(&self.history_folder()).map_err(io_error_at(&in_history))?;
        files::rename(&path, &in_history).map_err(io_error_at(&in_history))?;
        Ok(vec![in_history, path])
    }

    /// Removes the intent's files, and returns their paths. The older file in the history goes
    /// first, so that no reader can take it for the current one.
    fn unlink(&self, id: &str) -> Result<Vec<PathBuf>> {
        let mut removed = Vec::new();
        for path in [self.history_path_of(id), self.path_of(id)] {
            match fs::remove_file(&path) {
                Ok(()) => removed.push(path),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(io_error_at(&path)(error)),
            }
        }
        Ok(removed)
    }

    pub fn staging_folder(&self) -> PathBuf {
        self.folder.join("staging")
    }

    /// Writes `content` to disk under a temporary name.
    fn stage(&self, content: &impl serde::Serialize) -> Result<files::StagedFile> {
        let json = serde_json::to_vec_pretty(content)
            .map_err(|error| io_error_at(&self.folder)(error.into()))?;
        files::StagedFile::new(&self.staging_folder(), &json).map_err(io_error_at(&self.folder))
    }

    fn history_folder(&self) -> PathBuf {
        self.folder.join("history")
    }

    fn path_of(&self, id: &str) -> PathBuf {
        self.folder.join(format!("{id}.json"))
    }

    fn history_path_of(&self, id: &str) -> PathBuf {
        self.history_folder().join(format!("{id}.json"))
    }
}

fn ids_in(folder: &Path) -> Result<Vec<String>> {
    let mut ids = Vec::new();
    for file in fs::read_dir(folder).map_err(io_error_at(folder))? {
        let name = file.map_err(io_error_at(folder))?.file_name();
        if files::is_os_metadata_file(&name) {
            continue;
        }
        let id = name.to_str().and_then(|name| name.strip_suffix(".json"));
        if let Some(id) = id
            && id != FORMAT_ID
        {
            ids.push(id.to_owned());
        }
    }
    Ok(ids)
}

fn sync_folders_of(paths: &[PathBuf]) -> Result<()> {
    for path in paths {
        files::sync_folder_of(path).map_err(io_error_at(files::folder_of(path)))?;
    }
    Ok(())
}

fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        read => read.map(Some).map_err(io_error_at(path)),
    }
}

pub(super) fn io_error_at(path: &Path) -> impl FnOnce(io::Error) -> JournalError {
    move |error| JournalError::Io { path: path.to_owned(), source: Arc::new(error) }
}
