//! Small files that lead to an intent, so that no request has to read the whole folder.
//!
//! `by-execution/<hash>` holds the id of an execution's intent. `by-end/<date>/<id>` marks an
//! intent with an attempt that closed on that day. They are not synced: without the first, reading
//! an execution by its id leaves its attempt open, and without the second, history stays longer.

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

pub(super) fn add(files: &JournalFiles, old: Option<&Intent>, new: &Intent) -> Result<()> {
    for execution_id in new.execution_ids() {
        if old.is_none_or(|old| old.attempt_of(execution_id).is_none()) {
            write(&pointer_path(files, execution_id), &new.id)?;
        }
    }
    // An open intent is not pruned, so all its days are marked when it closes.
    if !new.is_open() && old.is_none_or(Intent::is_open) {
        for closed_at in new.closing_times() {
            write(&files.folder.join("by-end").join(day_of(closed_at)).join(&new.id), "")?;
        }
    }
    Ok(())
}

pub(super) fn remove(files: &JournalFiles, old: &Intent, new: Option<&Intent>) {
    for execution_id in old.execution_ids() {
        let is_gone = new.is_none_or(|new| new.attempt_of(execution_id).is_none());
        // An attempt that has moved to another intent has taken its pointer along.
        if is_gone && intent_id_of(files, execution_id).as_ref() == Some(&old.id) {
            fs::remove_file(pointer_path(files, execution_id)).ok();
        }
    }
}

pub(super) fn intent_id_of(files: &JournalFiles, execution_id: &str) -> Option<String> {
    let id = fs::read_to_string(pointer_path(files, execution_id)).ok()?;
    id.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(id)
}

/// Removes a few of the marks from the days before that of `time`, and gives their intents.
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
        // This fails until the day is empty.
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

fn children(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    let all = fs::read_dir(folder).into_iter().flatten().flatten();
    all.filter(|child| !files::is_made_by_the_system(&child.file_name()))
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
