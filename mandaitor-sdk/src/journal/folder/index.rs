//! Small index files that point to an intent, so that no request has to read the whole folder.
//!
//! - `by-execution/<hash>` contains the id of an execution's intent.
//! - `by-end/<date>/<id>` marks an intent that has an attempt or a subscription which closed on
//!   that day.
//!
//! They are not synced, because losing one is harmless. Without the first, reading an execution by
//! its id leaves its attempt open. Without the second, history is kept longer.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use super::files::{JournalFiles, io_error_at};
use crate::journal::intent::Intent;
use crate::journal::store::{PRUNE_BATCH_SIZE, Result};
use crate::{digest, files};

/// A staged file of this age was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// Writes the index files that `new` needs and `old` did not.
pub(super) fn add(files: &JournalFiles, old: Option<&Intent>, new: &Intent) -> Result<()> {
    for execution_id in new.execution_ids() {
        if old.is_none_or(|old| old.attempt_with_execution(execution_id).is_none()) {
            write(&pointer_path(files, execution_id), &new.id)?;
        }
    }
    // Only a closed intent can be pruned, so the marks for all of its closing times are written
    // when the intent itself closes.
    if !new.is_open() && old.is_none_or(Intent::is_open) {
        for closed_at in new.closing_times() {
            write(&files.folder.join("by-end").join(day_of(closed_at)).join(&new.id), "")?;
        }
    }
    Ok(())
}

/// Removes the pointers of the executions that `old` has and `new` lacks.
pub(super) fn remove(files: &JournalFiles, old: &Intent, new: Option<&Intent>) {
    for execution_id in old.execution_ids() {
        let is_gone = new.is_none_or(|new| new.attempt_with_execution(execution_id).is_none());
        // If the attempt has moved to another intent, the pointer names that intent and must stay.
        if is_gone && intent_id_of(files, execution_id).as_ref() == Some(&old.id) {
            fs::remove_file(pointer_path(files, execution_id)).ok();
        }
    }
}

/// Returns the id of the execution's intent. The id becomes part of a path, so anything but hex
/// digits is rejected.
pub(super) fn intent_id_of(files: &JournalFiles, execution_id: &str) -> Option<String> {
    let id = fs::read_to_string(pointer_path(files, execution_id)).ok()?;
    if id.bytes().all(|byte| byte.is_ascii_hexdigit()) { Some(id) } else { None }
}

/// Removes up to [`PRUNE_BATCH_SIZE`] marks from the days before that of `time`, and returns the
/// ids of their intents. It also clears out abandoned staged files.
pub(super) fn take_closed_before(files: &JournalFiles, time: Timestamp) -> Vec<String> {
    remove_abandoned_files(files);
    let first_kept = day_of(time);
    let mut ids = Vec::new();
    for day in children(&files.folder.join("by-end")) {
        if day.file_name().as_encoded_bytes() >= first_kept.as_bytes() {
            continue;
        }
        for mark in children(&day.path()).take(PRUNE_BATCH_SIZE - ids.len()) {
            fs::remove_file(mark.path()).ok();
            ids.extend(mark.file_name().into_string());
        }
        // This fails, harmlessly, while the day still has marks.
        fs::remove_dir(day.path()).ok();
    }
    ids
}

fn remove_abandoned_files(files: &JournalFiles) {
    for file in children(&files.staging_folder()) {
        let modified = file.metadata().and_then(|metadata| metadata.modified());
        if modified.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)) {
            fs::remove_file(file.path()).ok();
        }
    }
}

/// Lists a folder, skipping whatever cannot be read and the operating system's own files.
fn children(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.filter(|child| !files::is_os_metadata_file(&child.file_name()))
}

fn write(path: &Path, content: &str) -> Result<()> {
    let write = || -> io::Result<()> {
        files::create_private_dir(files::folder_of(path))?;
        fs::write(path, content)
    };
    write().map_err(io_error_at(path))
}

fn pointer_path(files: &JournalFiles, execution_id: &str) -> PathBuf {
    files.folder.join("by-execution").join(digest::short_hex(execution_id.as_bytes()))
}

fn day_of(time: Timestamp) -> String {
    time.strftime("%F").to_string()
}
