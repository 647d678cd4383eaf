//! One intent, one execution, across crashes and processes.

mod entry;
mod folder;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

pub use entry::Entry;
use folder::{Locked, failed_at};

use super::Origin;
use crate::model::{Execution, ToolRequest};
use crate::{BaseUrl, Clock, Error};

/// A folder in which [`AgentClient::execute`](crate::AgentClient::execute) keeps each request's
/// key before sending it, so that asking again resumes the same execution.
///
/// An intent is the base URL, the agent, the tool and the normalized arguments; the purpose is
/// no part of it. Any number of processes on one machine may share the folder. A success and a
/// person's rejection are replayed for 24 hours. After any other denial or failure has been
/// reported, asking again is a new request.
#[derive(Clone, Debug)]
pub struct Journal {
    folder: Arc<Path>,
}

/// Why the journal stopped a request, or could not be read.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum JournalError {
    /// A file could not be read or written.
    #[error("cannot use the journal at {}", .path.display())]
    Io {
        /// The file or folder.
        path: PathBuf,
        /// Why.
        source: Arc<io::Error>,
    },
    /// An entry is not readable.
    #[error(
        "the journal entry {} is damaged and may stand for a request that was taken: check the \
         tenant's executions, then delete the file",
        .path.display()
    )]
    Damaged {
        /// The file.
        path: PathBuf,
    },
    /// A later release wrote the entry.
    #[error("the journal entry {} has format {format}: use a newer release", .path.display())]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// Its format version.
        format: u32,
    },
    /// The request was never answered, and its key may have lapsed, so sending it could write
    /// twice.
    #[error(
        "this was asked for at {asked_at:.0} and never answered, and its key may have lapsed: \
         check the tenant's executions, then start afresh or forget the journal entry {entry}"
    )]
    KeyLapsed {
        /// The entry's id.
        entry: String,
        /// When it was first sent.
        asked_at: Timestamp,
    },
    /// The API no longer knows the entry's execution.
    #[error(
        "this was asked for as {execution_id}, which the API no longer knows: check the record, \
         then start afresh or forget the journal entry {entry}"
    )]
    ExecutionGone {
        /// The entry's id.
        entry: String,
        /// The execution that is gone.
        execution_id: String,
    },
}

/// What to do for an intent.
pub(super) enum Step {
    /// Send its request, while the key is sure to hold.
    Send { time_left: Duration },
    /// Read its execution.
    Read(String),
}

/// A caller's hold on one entry. It changes the entry only while that has the same key.
pub(super) struct Intent {
    journal: Journal,
    clock: Clock,
    id: String,
    pub request: ToolRequest,
    /// An attempt before this caller's had no answer.
    pub was_unanswered: bool,
}

impl Journal {
    /// A journal in `folder`, which is created on first use.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into().into() }
    }

    /// Every entry, oldest first. This blocks on the disk.
    pub fn entries(&self) -> Result<Vec<Entry>, JournalError> {
        if !self.folder.exists() {
            return Ok(Vec::new());
        }
        let folder = Locked::open(&self.folder)?;
        let read = folder.ids()?.into_iter().filter_map(|id| folder.read(&id).transpose());
        let mut entries = read.collect::<Result<Vec<_>, _>>()?;
        entries.sort_by_key(|entry| entry.asked_at);
        Ok(entries)
    }

    /// Removes the entries that `chosen` picks and says how many. Asking again for one of them is
    /// then a new request, which can write a second time. This blocks on the disk.
    pub fn forget(&self, chosen: impl Fn(&Entry) -> bool) -> Result<usize, JournalError> {
        if !self.folder.exists() {
            return Ok(0);
        }
        let folder = Locked::open(&self.folder)?;
        let mut ids = folder.ids()?;
        ids.retain(|id| matches!(folder.read(id), Ok(Some(entry)) if chosen(&entry)));
        ids.iter().try_for_each(|id| folder.remove(id))?;
        Ok(ids.len())
    }

    /// Finds or makes the intent's entry. If it is to be sent, the attempt is on disk first.
    pub(super) async fn begin(
        &self,
        base_url: &BaseUrl,
        agent_did: &str,
        request: &ToolRequest,
        afresh: bool,
        clock: &Clock,
    ) -> Result<(Intent, Step, Origin), JournalError> {
        let now = clock.now();
        let request = if afresh { request.clone().with_renewed_key() } else { request.clone() };
        let new = Entry::new(base_url, agent_did, &request, now);
        let (entry, step, origin) =
            self.locked(move |folder| next_step(folder, new, afresh)).await?;
        let was_unanswered = matches!(step, Step::Send { .. }) && entry.unanswered > 1;
        Ok((Intent { was_unanswered, ..self.hold(entry, clock) }, step, origin))
    }

    /// Reading an execution works without the journal, so a failure here only finds nothing.
    pub(super) async fn intent_of(&self, execution_id: &str, clock: &Clock) -> Option<Intent> {
        let id = self.folder.exists().then(|| execution_id.to_owned())?;
        let entry = self.locked(move |folder| Ok(folder.read_by_execution(&id))).await.ok()??;
        Some(self.hold(entry, clock))
    }

    fn hold(&self, Entry { id, request, .. }: Entry, clock: &Clock) -> Intent {
        Intent { journal: self.clone(), clock: clock.clone(), id, request, was_unanswered: false }
    }

    /// The lock lasts as long as `work`, which cannot await: it is never held across the network.
    async fn locked<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Locked<'_>) -> Result<T, JournalError> + Send + 'static,
    ) -> Result<T, JournalError> {
        let folder = self.folder.clone();
        let done = tokio::task::spawn_blocking(move || work(&Locked::open(&folder)?)).await;
        done.map_err(|stopped| failed_at(&self.folder)(io::Error::other(stopped)))?
    }
}

fn next_step(
    folder: &Locked<'_>,
    new: Entry,
    afresh: bool,
) -> Result<(Entry, Step, Origin), JournalError> {
    let now = new.asked_at;
    let (mut entry, origin) = match folder.read(&new.id)? {
        Some(old) if old.replay_is_over(now) => {
            folder.remove(&old.id)?;
            (new, Origin::New)
        }
        Some(old) if afresh => {
            let id = entry::file_stem(format!("{} {}", old.id, old.request.key()).as_bytes());
            folder.write(&Entry { id: id.clone(), replaced_at: Some(now), ..old })?;
            (Entry { replaces: Some(id), ..new }, Origin::New)
        }
        Some(old @ Entry { ended_at: Some(ended_at), .. }) => (old, Origin::Replayed { ended_at }),
        Some(old @ Entry { asked_at, .. }) => (old, Origin::Resumed { asked_at }),
        None => (new, Origin::New),
    };
    if let Some(execution_id) = entry.execution_id.clone() {
        return Ok((entry, Step::Read(execution_id), origin));
    }
    let Some(time_left) = entry.key_time_left(now) else {
        return Err(JournalError::KeyLapsed { entry: entry.id, asked_at: entry.asked_at });
    };
    folder.prune(now)?;
    entry.unanswered = entry.unanswered.saturating_add(1);
    folder.write(&entry)?;
    Ok((entry, Step::Send { time_left }, origin))
}

/// A fresh start that was never taken gives the intent back to the entry that it replaced.
fn retire(folder: &Locked<'_>, entry: Entry) -> Result<(), JournalError> {
    let replaced = entry.replaces.as_ref().filter(|_| entry.execution_id.is_none());
    match replaced.map(|id| folder.read(id)).transpose()?.flatten() {
        Some(old) => {
            let restored = Entry { id: entry.id, replaced_at: None, ..old.clone() };
            folder.write(&restored).and_then(|()| folder.remove(&old.id))
        }
        None => folder.remove(&entry.id),
    }
}

impl Intent {
    pub fn id(&self) -> String {
        self.id.clone()
    }

    /// Records how this caller's attempt ended. An attempt with no answer stays counted.
    pub async fn note_answer(&self, answer: Result<&Execution, &Error>) {
        let named = match answer {
            Ok(execution) => Some(execution),
            Err(error) if error.may_have_been_taken() => return,
            Err(error) => error.execution(),
        };
        let named = named.map(|it| (it.execution_id.clone(), it.state.clone()));
        self.update(move |entry| {
            entry.unanswered = entry.unanswered.saturating_sub(1);
            if let Some((execution_id, state)) = named.filter(|_| entry.execution_id.is_none()) {
                (entry.execution_id, entry.state) = (Some(execution_id), Some(state));
            }
            entry.execution_id.is_some() || entry.unanswered > 0
        })
        .await;
    }

    pub async fn note_reported(&self, execution: &Execution) {
        let (execution, now) = (execution.clone(), self.clock.now());
        self.update(move |entry| entry.report(&execution, now)).await;
    }

    /// `change` says whether the entry stays. A failure leaves the entry open under its key,
    /// which is safe, so it must not hide the outcome from the caller.
    async fn update(&self, change: impl FnOnce(&mut Entry) -> bool + Send + 'static) {
        let (id, key) = (self.id(), self.request.key().to_owned());
        let updated = self.journal.locked(move |folder| {
            let Some(before) = folder.read(&id)?.filter(|entry| entry.request.key() == key) else {
                return Ok(());
            };
            let mut after = before.clone();
            match change(&mut after) {
                false => retire(folder, after),
                true if after == before => Ok(()),
                true => folder.write(&after),
            }
        });
        if let Err(error) = updated.await {
            tracing::warn!(%error, "the journal entry stays open");
        }
    }
}
