//! One intent, one execution, across lost answers, crashes and processes.
//!
//! `rules` decides and a `Store` keeps. An `IntentView` joins the two for the length of one call.

mod entry;
mod folder;
mod intent;
mod memory;
mod pending_reports;
#[cfg(feature = "postgres")]
mod postgres;
pub(crate) mod queue;
mod rules;
mod stage;
mod store;
#[cfg(test)]
mod store_tests;
mod subscription;
mod updates;
mod view;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::broadcast;

pub use entry::{DamagedEntry, Entries, Entry};
pub(crate) use intent::{Acceptance, Attempt, Intent, TwoClockTime};
pub(crate) use rules::{AttemptEvent, Caller, JournalStep, SendPermit};
pub(crate) use stage::SubscriptionStage;
#[cfg(feature = "llm")]
pub(crate) use store::StoreGuard;
pub(crate) use subscription::{DeliveryOffer, PermanentError};
pub(crate) use view::{IntentCopy, IntentView};

use self::folder::FolderStore;
use self::memory::MemoryStore;
use self::pending_reports::PendingReports;
use self::store::{DEFAULT_TIMEOUT, IntentFilter, PRUNE_BATCH_SIZE, Result, Store};
use crate::JournalError;
use crate::model::ToolRequest;
use crate::random::random_id;
use crate::sync::lock;

/// A worker that falls further behind than this finds the rest when it next lists the journal.
const MAX_ANNOUNCEMENTS: usize = 256;
/// After a look that found no old history, requests do not look again for this long.
const PRUNE_PAUSE: SignedDuration = SignedDuration::from_mins(1);

/// Where [`AgentClient::execute`](crate::AgentClient::execute) records each send before it leaves,
/// so that asking again resumes the same execution.
///
/// An intent is the base URL, the agent, the tool and the normalized arguments; the purpose is no
/// part of it. It stays open, and is never pruned, until a final state has been reported or a
/// person forgets it. Clones share their entries.
#[derive(Clone, Debug)]
pub struct Journal {
    store: Result<Arc<dyn Store>>,
    pending_reports: Arc<PendingReports>,
    /// When there was last no old history left to drop.
    pruned_at: Arc<Mutex<Option<Timestamp>>>,
    /// Tells this process's workers the id of an intent that has new work, before they look for it.
    pub(crate) new_work: broadcast::Sender<String>,
}

impl Journal {
    /// A durable journal in `folder`, which is created on first use. Any number of processes on
    /// one machine may share it.
    ///
    /// It replays a success or a person's rejection for 24 hours, and keeps closed entries with
    /// their receipts for 90 days.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self::with_store(Ok(Arc::new(FolderStore::new(folder.into()))))
    }

    /// A durable journal in PostgreSQL, for agents that share no disk. It keeps and replays what a
    /// folder does. It connects on first use, and creates its two tables with the first request.
    ///
    /// Beyond loopback it demands TLS and verifies the server's name, unless the URL has
    /// `sslmode=disable`. `sslrootcert=FILE` names the roots to trust in place of the system's, and
    /// `PGPASSWORD` supplies a password that the URL lacks. The URL is read as psql reads it, and a
    /// parameter that is not supported is refused by its name.
    ///
    /// ```
    /// let journal = mandaitor_sdk::Journal::postgres("postgres://agent@localhost/agents")?;
    /// # Ok::<_, mandaitor_sdk::JournalError>(())
    /// ```
    #[cfg(feature = "postgres")]
    pub fn postgres(url: &str) -> Result<Self> {
        Ok(Self::with_store(Ok(Arc::new(postgres::PostgresStore::new(url)?))))
    }

    /// The journal at a `postgres://` URL, or one that says at each use why it cannot be had.
    pub(crate) fn at_url(url: &str) -> Self {
        #[cfg(feature = "postgres")]
        return Self::postgres(url).unwrap_or_else(|error| Self::with_store(Err(error)));
        #[cfg(not(feature = "postgres"))]
        {
            _ = url;
            Self::unusable(
                "MANDAITOR_JOURNAL is a URL, and this program lacks the SDK's `postgres` feature",
            )
        }
    }

    /// A journal that lasts as long as the process, which a client has unless it is given another.
    /// It guards the open intents, and forgets each once its final state has been reported.
    pub fn memory() -> Self {
        Self::with_store(Ok(Arc::new(MemoryStore::default())))
    }

    /// A journal that fails at each use. A client that never needs it works all the same.
    pub(crate) fn unusable(why: &'static str) -> Self {
        Self::with_store(Err(JournalError::Location(why)))
    }

    fn with_store(store: Result<Arc<dyn Store>>) -> Self {
        let new_work = broadcast::Sender::new(MAX_ANNOUNCEMENTS);
        Self { store, pending_reports: Arc::default(), pruned_at: Arc::default(), new_work }
    }

    /// Finds out whether a request could be recorded, and changes nothing.
    pub async fn check(&self) -> Result<()> {
        self.store()?.check().await
    }

    /// Everything that it holds.
    pub async fn entries(&self) -> Result<Entries> {
        self.list(IntentFilter::All).await
    }

    /// The entries that are not settled yet, or have a delivery that is not acknowledged.
    pub async fn open_entries(&self) -> Result<Entries> {
        let mut entries = self.list(IntentFilter::Open).await?;
        entries.readable.retain(|entry| entry.is_open() || entry.undelivered > 0);
        Ok(entries)
    }

    /// Removes the readable entries that `chosen` picks, and says how many. Asking again for one
    /// of them is then a new request, which can write a second time.
    ///
    /// A request that is queued is [withdrawn](Self::withdraw). An enqueued key that is still owed an
    /// outcome stays, and is delivered as an error.
    pub async fn forget(&self, chosen: impl Fn(&Entry) -> bool) -> Result<usize> {
        let now = Timestamp::now();
        let forget = |intent: &mut Intent, entry: &Entry| {
            for key in entry.keys() {
                queue::forget(intent, key, now);
            }
            intent.attempts.retain(|attempt| attempt.key() != entry.request.key());
        };
        self.change_entries(IntentFilter::All, chosen, forget).await
    }

    /// As [`forget`](Self::forget), but nothing stays to be delivered.
    pub(crate) async fn erase(&self, chosen: impl Fn(&Entry) -> bool) -> Result<usize> {
        let erase = |intent: &mut Intent, entry: &Entry| {
            intent.subscriptions.retain(|it| entry.keys().all(|key| key != it.key()));
            intent.attempts.retain(|attempt| attempt.key() != entry.request.key());
        };
        self.change_entries(IntentFilter::All, chosen, erase).await
    }

    /// Keeps the queued requests that `chosen` picks from ever being sent, and says how many.
    ///
    /// Each is delivered as an error, and the journal keeps the withdrawal with its key, so that
    /// enqueuing that key again does nothing. A send that has already left cannot be recalled.
    pub async fn withdraw(&self, chosen: impl Fn(&Entry) -> bool) -> Result<usize> {
        let now = Timestamp::now();
        let withdraw = |intent: &mut Intent, entry: &Entry| {
            for key in entry.keys() {
                queue::withdraw(intent, key, now);
            }
        };
        let is_chosen = |entry: &Entry| entry.is_queued && chosen(entry);
        self.change_entries(IntentFilter::Open, is_chosen, withdraw).await
    }

    /// Removes a [`DamagedEntry`]. False if there is none with this id.
    pub async fn forget_damaged(&self, id: &str) -> Result<bool> {
        self.store()?.remove_damaged(id, DEFAULT_TIMEOUT).await
    }

    /// The id of each open intent, with a stamp that differs whenever the intent does.
    pub(crate) async fn open_intents(&self, timeout: Duration) -> Result<HashMap<String, String>> {
        self.wait_for_pending_reports().await;
        self.store()?.open_versions(timeout).await
    }

    pub(crate) async fn wait_for_pending_reports(&self) {
        self.pending_reports.wait_for(None).await;
    }

    /// Drops a little of the history that is past its time. A failure only leaves it for later.
    pub(crate) async fn prune(&self, now: Timestamp) {
        let Ok(oldest_kept) = now.checked_sub(updates::HISTORY_RETENTION) else { return };
        if lock(&self.pruned_at).is_some_and(|at| now.duration_since(at).abs() < PRUNE_PAUSE) {
            return;
        }
        let prune = async {
            let filter = IntentFilter::ClosedBefore(oldest_kept);
            let due = self.store()?.list(filter, Duration::ZERO).await?.intents;
            if due.len() < PRUNE_BATCH_SIZE {
                *lock(&self.pruned_at) = Some(now);
            }
            for intent in due {
                self.update(&intent, Duration::from_secs(1), |it| updates::prune(it, now)).await?;
            }
            Ok::<_, JournalError>(())
        };
        if let Err(error) = prune.await {
            tracing::warn!(%error, "the journal keeps its old history for now");
        }
    }

    /// Applies `change` to each entry that `chosen` picks, and says how many there were.
    async fn change_entries(
        &self,
        filter: IntentFilter,
        chosen: impl Fn(&Entry) -> bool,
        change: impl Fn(&mut Intent, &Entry),
    ) -> Result<usize> {
        self.wait_for_pending_reports().await;
        let change_each = |intent: &mut Intent| {
            let entries = Vec::from_iter(Entry::all_in(intent).filter(&chosen));
            for entry in &entries {
                change(intent, entry);
            }
            entries.len()
        };
        let mut changed = 0;
        for listing in self.store()?.list(filter, DEFAULT_TIMEOUT).await?.intents {
            if Entry::all_in(&listing).any(|entry| chosen(&entry)) {
                changed += self.update(&listing, DEFAULT_TIMEOUT, change_each).await?.1;
            }
        }
        Ok(changed)
    }

    async fn list(&self, filter: IntentFilter) -> Result<Entries> {
        self.wait_for_pending_reports().await;
        let listing = self.store()?.list(filter, DEFAULT_TIMEOUT).await?;
        let mut readable: Vec<_> = listing.intents.iter().flat_map(Entry::all_in).collect();
        readable.sort_by_key(|entry| entry.asked_at);
        Ok(Entries { readable, damaged: listing.damaged })
    }

    fn store(&self) -> Result<&dyn Store> {
        self.store.as_deref().map_err(Clone::clone)
    }

    /// The stored version of `known`, which has no attempts if there is none.
    async fn read(&self, known: &Intent, timeout: Duration) -> Result<Intent> {
        let stored = self.store()?.read(&known.id, timeout).await?;
        Ok(stored.unwrap_or_else(|| Intent::empty(&known.id, &known.base_url, &known.agent_did)))
    }

    /// Applies `change` to the stored version of `known`, again if someone else wrote meanwhile.
    /// No lock is held while it runs.
    async fn update<T>(
        &self,
        known: &Intent,
        timeout: Duration,
        change: impl Fn(&mut Intent) -> T,
    ) -> Result<(Intent, T)> {
        loop {
            let old = self.read(known, timeout).await?;
            let mut new = old.clone();
            let result = change(&mut new);
            if new == old || self.swap(&old, &mut new, timeout).await? {
                return Ok((new, result));
            }
        }
    }

    /// As [`update`](Self::update), but it saves the read if `known` is still the stored version.
    async fn update_optimistically<T>(
        &self,
        known: &Intent,
        timeout: Duration,
        change: impl Fn(&mut Intent) -> T,
    ) -> Result<(Intent, T)> {
        let mut new = known.clone();
        let result = change(&mut new);
        if new != *known && self.swap(known, &mut new, timeout).await? {
            return Ok((new, result));
        }
        self.update(known, timeout, change).await
    }

    /// Gives `new` a version, and stores it. False if `old` is no longer the stored version.
    async fn swap(&self, old: &Intent, new: &mut Intent, timeout: Duration) -> Result<bool> {
        new.format = intent::FORMAT;
        new.version = if new.is_empty() { String::new() } else { random_id() };
        let [old_stored, new_stored] =
            [old, &*new].map(|intent| Some(intent).filter(|it| !it.version.is_empty()));
        self.store()?.swap(&old.id, old_stored, new_stored, timeout).await
    }

    /// Format 2 gave one id to requests whose integers differ only beyond 2^53. This moves the
    /// attempts of `request` from there to `intent`.
    async fn move_from_format_2_id(
        &self,
        intent: &Intent,
        request: &ToolRequest,
        timeout: Duration,
    ) -> Result<()> {
        let (base_url, agent_did) = (&intent.base_url, &intent.agent_did);
        let old = Intent::with_format_2_id(base_url, agent_did, request);
        if old.id == intent.id {
            return Ok(());
        }
        let belongs = |it: &Attempt| Intent::new(base_url, agent_did, &it.request).id == intent.id;
        let old = self.read(&old, timeout).await?;
        for attempt in old.attempts.iter().filter(|attempt| belongs(attempt)) {
            self.update(intent, timeout, |new| updates::merge(new, attempt)).await?;
            let remove = |old: &mut Intent| old.attempts.retain(|other| other != attempt);
            self.update(&old, timeout, remove).await?;
        }
        Ok(())
    }
}
