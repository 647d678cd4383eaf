//! Upgrades a journal's folder from an earlier format.
//!
//! Format 1 had a file for each attempt, and these are converted to a file for each intent. The
//! files of format 2 stay as they are, and the new `format.json` makes release 0.2.0 refuse the
//! folder.
//!
//! Each step can be repeated, and `format.json` is written last, so an upgrade that is killed
//! halfway continues at the next use.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};

use jiff::Timestamp;
use serde::Deserialize;

use super::files::{JournalFiles, io_error_at};
use super::index;
use crate::journal::intent::{
    Acceptance, AcceptedExecution, Attempt, Intent, ReportedOutcome, SendRecord, SentRequest,
    TwoClockTime,
};
use crate::journal::store::Result;
use crate::model::{ExecutionState, ToolRequest};
use crate::random::random_id;
use crate::{JournalError, files};

/// One attempt as format 1 stored it. An intent's current attempt was filed under the intent's id,
/// and replaced ones under other ids.
#[derive(Deserialize)]
struct Format1Entry {
    base_url: String,
    agent_did: String,
    request: ToolRequest,
    asked_at: Timestamp,
    unanswered: u32,
    execution_id: Option<String>,
    state: Option<ExecutionState>,
    ended_at: Option<Timestamp>,
    replaced_at: Option<Timestamp>,
    replaces: Option<String>,
}

/// Brings the folder to the current format. Returns false if the folder does not exist.
pub(super) fn upgrade_if_present(files: &JournalFiles) -> Result<bool> {
    if files.has_current_format()? {
        return Ok(true);
    }
    if !files.folder.is_dir() {
        return Ok(false);
    }
    let _lock = files.lock()?;
    // Another process may have upgraded the folder while this one waited for the lock.
    if !files.has_current_format()? {
        lock_out_release_0_1(files).map_err(io_error_at(&files.folder))?;
        convert_entries(files)?;
        files.write_format()?;
    }
    Ok(true)
}

/// Keeps release 0.1.0 from sending requests with this folder as its journal.
///
/// That release checks the format only in the file of the intent at hand, so it would still send
/// any other intent. But it writes a file named `pruned` before it sends, which fails if `pruned`
/// is a folder.
fn lock_out_release_0_1(files: &JournalFiles) -> io::Result<()> {
    let marker = files.folder.join("pruned");
    match fs::remove_file(&marker) {
        Err(error) if error.kind() != ErrorKind::NotFound && !marker.is_dir() => Err(error),
        _ => files::create_private_dir(&marker),
    }
}

/// Converts every file of format 1. The caller must hold the lock. A damaged file is left as it is,
/// and keeps blocking its intent.
pub(super) fn convert_entries(files: &JournalFiles) -> Result<()> {
    let mut by_intent = BTreeMap::<String, Vec<(String, Format1Entry)>>::new();
    for id in files.ids_outside_history()? {
        match read_entry(files, &id) {
            Ok(Some(entry)) => by_intent.entry(entry.intent().id).or_default().push((id, entry)),
            Ok(None) | Err(JournalError::Damaged { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    for (intent_id, entries) in by_intent {
        match convert_intent(files, &intent_id, entries) {
            Ok(()) | Err(JournalError::Damaged { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

fn read_entry(files: &JournalFiles, id: &str) -> Result<Option<Format1Entry>> {
    match files.open(id)? {
        Some(file) if file.format == 1 => file.parse().map(Some),
        _ => Ok(None),
    }
}

/// Merges one intent's entries, each given with the id of its file, into a single file.
fn convert_intent(
    files: &JournalFiles,
    intent_id: &str,
    mut entries: Vec<(String, Format1Entry)>,
) -> Result<()> {
    // An interrupted upgrade may have written the intent's file already.
    let is_unconverted = entries.iter().any(|(id, _)| id == intent_id);
    let converted = if is_unconverted { None } else { files.read(intent_id)? };
    let mut intent = converted.unwrap_or_else(|| entries[0].1.intent());

    // Each entry is inserted at the front, so going from newest to oldest leaves the oldest first.
    entries
        .sort_by_key(|(_, entry)| std::cmp::Reverse(entry.replaced_at.unwrap_or(Timestamp::MAX)));
    for (_, entry) in &entries {
        if intent.attempt(entry.request.key()).is_none() {
            intent.attempts.insert(0, entry.attempt());
        }
    }
    intent.version = random_id();
    index::add(files, None, &intent)?;
    files.write(&intent)?;
    for (id, _) in entries.iter().filter(|(id, _)| id != intent_id) {
        files.remove(id)?;
    }
    Ok(())
}

impl Format1Entry {
    fn intent(&self) -> Intent {
        Intent::new(&self.base_url, &self.agent_did, &self.request)
    }

    fn attempt(&self) -> Attempt {
        let acceptance = match &self.execution_id {
            Some(execution_id) => Acceptance::Taken(Box::new(AcceptedExecution {
                execution_id: execution_id.clone(),
                state: self.state.clone(),
                execution: None,
                is_verified: false,
                ending: self
                    .ended_at
                    .map(|reported_at| ReportedOutcome { reported_at, is_replayed: true }),
            })),
            None => {
                // Format 1 kept only the first send's time, which decides when the key lapses.
                let send = SendRecord {
                    id: None,
                    at: TwoClockTime { local: self.asked_at, service: None },
                };
                let sends = vec![send; self.unanswered.clamp(1, 16) as usize];
                Acceptance::InDoubt(vec![SentRequest {
                    request: self.request.clone(),
                    sends,
                    conflicts: false,
                }])
            }
        };
        let attempt = Attempt::new(self.request.clone(), self.asked_at, acceptance);
        Attempt { is_override: self.replaces.is_some(), ..attempt }
    }
}
