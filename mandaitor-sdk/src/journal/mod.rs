//! The journal records each request before it is sent, so that an intent gets one execution despite
//! lost responses, crashes and other processes that ask for the same thing.
//!
//! An outcome is *reported* when a caller is given it, which closes its attempt if it is final. A
//! *subscription* is a key whose outcomes a worker delivers.
//!
//! - `intent` and `subscription` define what is stored, and `entry` is its public form.
//! - `rules` decides whether a request may be sent, `queue` decides what a delivery worker does,
//!   and both build on `updates` and `stage`. None of these does I/O.
//! - A `Store` keeps the intents in `memory`, in a `folder` or in `postgres`.
//! - `view` applies the rules to a stored intent for the length of one call. It writes some changes
//!   in the background, which `pending_reports` tracks.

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

/// The capacity of the `new_work` channel. A worker that falls further behind finds the rest of its
/// work when it next lists the journal.
const MAX_ANNOUNCEMENTS: usize = 256;
/// How long pruning is skipped once no old history is left.
const PRUNE_PAUSE: SignedDuration = SignedDuration::from_mins(1);

/// The agent's own store of its requests, which keeps a retry from writing twice.
///
/// [`AgentClient::execute`](crate::AgentClient::execute) records each request here before sending
/// it, so that asking again resumes the same execution. Create a journal with [`new`](Self::new),
/// and pass it to [`AgentClientBuilder::journal`](crate::AgentClientBuilder::journal).
///
/// Requests are grouped by their *intent*: the base URL, the agent, the tool and the normalized
/// arguments, but not the purpose. An intent stays open, and is never pruned, until its final
/// outcome has been reported or a person has the journal forget it.
///
/// Clones share their entries.
#[derive(Clone, Debug)]
pub struct Journal {
    /// An error if the journal's location is unusable. Every operation then fails with that error.
    store: Result<Arc<dyn Store>>,
    pending_reports: Arc<PendingReports>,
    /// When pruning last found no more old history to remove.
    nothing_to_prune_at: Arc<Mutex<Option<Timestamp>>>,
    /// Sends the id of an intent that has new work to the workers that use a clone of this journal,
    /// so that they need not wait for their next listing.
    pub(crate) new_work: broadcast::Sender<String>,
}

impl Journal {
    /// Returns a durable journal in `folder`, which is created on first use. Any number of
    /// processes on one machine may share the folder.
    ///
    /// The journal replays a success or a person's rejection for 24 hours, and keeps closed entries
    /// with their receipts for 90 days.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self::with_store(Ok(Arc::new(FolderStore::new(folder.into()))))
    }

    /// Returns a durable journal in PostgreSQL, for agents that share no disk.
    ///
    /// It keeps and replays the same entries as a journal in a folder. It connects on first use,
    /// and creates its two tables with the first request.
    ///
    /// The URL is read as psql reads it, and `PGPASSWORD` supplies a password that the URL lacks.
    /// For a server on another machine, the journal requires TLS and verifies the certificate,
    /// unless the URL has `sslmode=disable`. `sslrootcert=FILE` names the root certificates to
    /// trust in place of the system's. With that file, `sslmode=verify-ca` skips the check of the
    /// server's name.
    ///
    /// Fails if the URL cannot be parsed, if it has a parameter that is not supported, or if the
    /// root certificates cannot be loaded. Call [`check`](Self::check) to test the connection.
    ///
    /// ```
    /// let journal = mandaitor_sdk::Journal::postgres("postgres://agent@localhost/agents")?;
    /// # Ok::<_, mandaitor_sdk::JournalError>(())
    /// ```
    #[cfg(feature = "postgres")]
    pub fn postgres(url: &str) -> Result<Self> {
        Ok(Self::with_store(Ok(Arc::new(postgres::PostgresStore::new(url)?))))
    }

    /// Returns the journal at a `postgres://` URL. If the URL is unusable, the error is deferred to
    /// each use of the journal.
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

    /// Returns a journal in memory, which lasts as long as the process. A client from
    /// [`AgentClient::builder`](crate::AgentClient::builder) has one unless it is given another.
    ///
    /// It keeps an entry only until a caller has been given its final outcome, so it does not
    /// replay that outcome to later requests.
    pub fn memory() -> Self {
        Self::with_store(Ok(Arc::new(MemoryStore::default())))
    }

    /// Returns a journal whose every operation fails with `why`. A client that never needs its
    /// journal still works.
    pub(crate) fn unusable(why: &'static str) -> Self {
        Self::with_store(Err(JournalError::Location(why)))
    }

    fn with_store(store: Result<Arc<dyn Store>>) -> Self {
        let new_work = broadcast::Sender::new(MAX_ANNOUNCEMENTS);
        Self {
            store,
            pending_reports: Arc::default(),
            nothing_to_prune_at: Arc::default(),
            new_work,
        }
    }

    /// Checks that a request could be recorded, without changing anything.
    pub async fn check(&self) -> Result<()> {
        self.store()?.check().await
    }

    /// Returns all entries, both open and closed.
    ///
    /// An entry that cannot be read is listed in [`Entries::damaged`], and does not fail the call.
    pub async fn entries(&self) -> Result<Entries> {
        self.list(IntentFilter::All).await
    }

    /// Returns the entries that are [open](Entry::is_open) or have an unacknowledged delivery.
    pub async fn open_entries(&self) -> Result<Entries> {
        let mut entries = self.list(IntentFilter::Open).await?;
        entries.readable.retain(|entry| entry.is_open() || entry.undelivered > 0);
        Ok(entries)
    }

    /// Removes the readable entries for which `chosen` returns true, and returns their number.
    ///
    /// Asking again for a forgotten entry is a new request, which can write a second time.
    ///
    /// A request that is still queued is [withdrawn](Self::withdraw). An enqueued key that still
    /// awaits its outcome is kept, and is delivered as an error.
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

    /// Removes entries as [`forget`](Self::forget) does, but delivers no error for them.
    pub(crate) async fn erase(&self, chosen: impl Fn(&Entry) -> bool) -> Result<usize> {
        let erase = |intent: &mut Intent, entry: &Entry| {
            intent
                .subscriptions
                .retain(|subscription| entry.keys().all(|key| key != subscription.key()));
            intent.attempts.retain(|attempt| attempt.key() != entry.request.key());
        };
        self.change_entries(IntentFilter::All, chosen, erase).await
    }

    /// Stops the queued requests for which `chosen` returns true from ever being sent, and returns
    /// their number.
    ///
    /// Each is delivered as an error. The journal keeps the withdrawal with its key, so enqueuing
    /// that key again does nothing. A request that has already been sent cannot be recalled.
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

    /// Removes a [`DamagedEntry`]. Returns false if no damaged entry has this id.
    pub async fn forget_damaged(&self, id: &str) -> Result<bool> {
        self.store()?.remove_damaged(id, DEFAULT_TIMEOUT).await
    }

    /// Maps the id of each open intent, and perhaps of a few closed ones, to an opaque version that
    /// changes whenever the intent does.
    pub(crate) async fn open_intent_versions(
        &self,
        timeout: Duration,
    ) -> Result<HashMap<String, String>> {
        self.wait_for_pending_reports().await;
        self.store()?.open_versions(timeout).await
    }

    /// Waits until the background writes that this journal and its clones have started are
    /// finished.
    pub(crate) async fn wait_for_pending_reports(&self) {
        self.pending_reports.wait_for(None).await;
    }

    /// Removes one batch of expired history. A failure is only logged, because its only effect is
    /// that the history is kept longer.
    ///
    /// `now` is the time at the service `base_url`. A mock's time can be far ahead of the real one,
    /// so the intents of other services are never judged by a later time than this machine's.
    pub(crate) async fn prune(&self, base_url: &str, now: Timestamp) {
        let Ok(oldest_kept) = now.checked_sub(updates::HISTORY_RETENTION) else { return };
        let pruned_at = *lock(&self.nothing_to_prune_at);
        if pruned_at.is_some_and(|at| now.duration_since(at).abs() < PRUNE_PAUSE) {
            return;
        }
        let prune = async {
            let filter = IntentFilter::ClosedBefore(oldest_kept);
            let due = self.store()?.list(filter, Duration::ZERO).await?.intents;
            if due.len() < PRUNE_BATCH_SIZE {
                *lock(&self.nothing_to_prune_at) = Some(now);
            }
            for intent in due {
                let now = if intent.base_url == base_url { now } else { now.min(Timestamp::now()) };
                self.update(&intent, Duration::from_secs(1), |it| updates::prune(it, now)).await?;
            }
            Ok::<_, JournalError>(())
        };
        if let Err(error) = prune.await {
            tracing::warn!(%error, "the journal keeps its old history for now");
        }
    }

    /// Applies `change` to each entry for which `chosen` returns true, and returns their number.
    async fn change_entries(
        &self,
        filter: IntentFilter,
        chosen: impl Fn(&Entry) -> bool,
        change: impl Fn(&mut Intent, &Entry),
    ) -> Result<usize> {
        self.wait_for_pending_reports().await;
        let change_each = |intent: &mut Intent| {
            let entries: Vec<_> = Entry::all_in(intent).filter(&chosen).collect();
            for entry in &entries {
                change(intent, entry);
            }
            entries.len()
        };
        let mut changed = 0;
        for intent in self.store()?.list(filter, DEFAULT_TIMEOUT).await?.intents {
            if Entry::all_in(&intent).any(|entry| chosen(&entry)) {
                let (_, count) = self.update(&intent, DEFAULT_TIMEOUT, change_each).await?;
                changed += count;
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

    /// Returns the stored version of `known`, or an empty intent if none is stored.
    async fn read(&self, known: &Intent, timeout: Duration) -> Result<Intent> {
        let stored = self.store()?.read(&known.id, timeout).await?;
        Ok(stored.unwrap_or_else(|| Intent::empty(&known.id, &known.base_url, &known.agent_did)))
    }

    /// Applies `change` to the stored version of `known`, and returns the new intent together with
    /// the result of `change`.
    ///
    /// No lock is held while `change` runs. If someone else writes meanwhile, it runs again.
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

    /// Works like [`update`](Self::update), but first assumes that `known` is still the stored
    /// version, which saves a read.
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

    /// Stores `new` under a new version, or deletes the intent if `new` is empty. Returns false if
    /// `old` is no longer the stored version.
    async fn swap(&self, old: &Intent, new: &mut Intent, timeout: Duration) -> Result<bool> {
        new.format = intent::FORMAT;
        new.version = if new.is_empty() { String::new() } else { random_id() };
        let old_stored = if old.version.is_empty() { None } else { Some(old) };
        let new_stored = if new.version.is_empty() { None } else { Some(&*new) };
        self.store()?.swap(&old.id, old_stored, new_stored, timeout).await
    }

    /// Moves into `intent` any of its attempts that format 2 stored under a different intent id.
    ///
    /// Format 2 gave the same id to requests whose integers differ only beyond 2^53.
    async fn move_from_format_2_id(
        &self,
        intent: &Intent,
        request: &ToolRequest,
        timeout: Duration,
    ) -> Result<()> {
        let base_url = &intent.base_url;
        let agent_did = &intent.agent_did;
        let old = Intent::with_format_2_id(base_url, agent_did, request);
        if old.id == intent.id {
            return Ok(());
        }
        let belongs =
            |attempt: &Attempt| Intent::new(base_url, agent_did, &attempt.request).id == intent.id;
        let old = self.read(&old, timeout).await?;
        for attempt in old.attempts.iter().filter(|attempt| belongs(attempt)) {
            self.update(intent, timeout, |new| updates::merge(new, attempt)).await?;
            let remove = |old: &mut Intent| old.attempts.retain(|other| other != attempt);
            self.update(&old, timeout, remove).await?;
        }
        Ok(())
    }
}
