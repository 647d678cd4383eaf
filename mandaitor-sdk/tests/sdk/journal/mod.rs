//! Tests of the journal's rules. Each runs the real client against the mock, through a gateway that
//! can lose or delay calls. This file has the setup that the tests share.

mod batch;
mod corrections;
mod deliveries;
mod doubt;
mod folder;
mod history;
mod in_memory;
mod model;
mod on_postgres;
mod open_intents;
mod own_keys;
mod postgres_connections;
mod postgres_urls;
mod queue;
mod reporting;
mod two_attempts;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use jiff::SignedDuration;
use mandaitor_mock_server::{Behavior, MockServer, MockTenant};
use mandaitor_sdk::*;
use tempfile::TempDir;

use crate::gateway::{Gateway, Mishap, Seen};
use crate::postgres;
use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
/// How many times one call sends its request before it gives up.
const EVERY_ATTEMPT: usize = 5;

/// A mock, a gateway in front of it, and a place for a durable journal.
struct Rig {
    _server: MockServer,
    mock: MockTenant,
    gateway: Arc<Gateway>,
    clock: Clock,
    clock_error: Arc<AtomicI64>,
    home: TempDir,
    place: Place,
}

/// Where a durable journal is stored: in a folder, or in a PostgreSQL schema when the tests run
/// under `.ci/postgres`.
enum Place {
    Folder(TempDir),
    Schema(String),
}

impl Place {
    fn new() -> Self {
        match std::env::var(postgres::VARIABLE) {
            Ok(_) => Self::Schema(postgres::new_schema()),
            Err(_) => Self::Folder(TempDir::new().unwrap()),
        }
    }

    fn journal(&self) -> Journal {
        match self {
            Self::Folder(parent) => Journal::new(parent.path().join("journal")),
            Self::Schema(url) => Journal::postgres(url).unwrap(),
        }
    }

    fn wipe(&self) {
        match self {
            Self::Folder(parent) => drop(std::fs::remove_dir_all(parent.path().join("journal"))),
            Self::Schema(url) => drop(postgres::sql(
                url,
                "DROP TABLE IF EXISTS mandaitor_journal, mandaitor_journal_format",
            )),
        }
    }
}

impl Rig {
    async fn start() -> Self {
        Self::at(Place::new()).await
    }

    async fn in_a_folder() -> Self {
        Self::at(Place::Folder(TempDir::new().unwrap())).await
    }

    async fn at(place: Place) -> Self {
        let (server, mock) = skipping_mock();
        mock.edit_requisition(STAYS_UNKNOWN, Behavior::Inconclusive).unwrap();
        let (clock, clock_error) = clock_that_can_be_wrong(&mock);
        let gateway = Gateway::start(&mock).await;
        Self {
            _server: server,
            mock,
            gateway,
            clock,
            clock_error,
            home: TempDir::new().unwrap(),
            place,
        }
    }

    fn folder(&self) -> PathBuf {
        let Place::Folder(parent) = &self.place else { panic!("its journal is no folder") };
        parent.path().join("journal")
    }

    fn journal(&self) -> Journal {
        self.place.journal()
    }

    /// Returns a new client, as after a restart. It shares only the stored journal with earlier
    /// clients.
    fn agent(&self) -> AgentClient {
        self.gateway.agent(&self.clock).journal(self.journal()).build().unwrap()
    }

    async fn ask(&self, request: ToolRequest) -> Report<Option<VerifiedReceipt>> {
        self.agent().execute(&request).await.unwrap().into_report()
    }

    async fn ask_afresh(&self, request: ToolRequest) -> Result<Outcome> {
        self.agent().execute_afresh(&request, &Wait::default()).await
    }

    /// Executes the request while the gateway applies `mishap` to every retry, and returns the
    /// error.
    async fn fail(&self, request: ToolRequest, mishap: Mishap) -> Error {
        self.script([mishap; EVERY_ATTEMPT]);
        let error = self.agent().execute(&request).await.unwrap_err();
        self.script([]);
        error
    }

    fn script(&self, posts: impl IntoIterator<Item = Mishap>) {
        self.gateway.script().posts = posts.into_iter().collect();
    }

    fn set_clock_error(&self, days: i64) {
        self.clock_error.store(days * DAY.as_secs() as i64, Ordering::Relaxed);
    }

    async fn entries(&self) -> Vec<Entry> {
        self.journal().entries().await.unwrap().readable
    }

    fn posted_keys(&self) -> Vec<String> {
        let key_of = |seen: &Seen| match seen {
            Seen::Received(post) => Some(post.key.clone()),
            _ => None,
        };
        self.gateway.script().seen.iter().filter_map(key_of).collect()
    }

    fn posts(&self) -> usize {
        self.posted_keys().len()
    }

    fn executions(&self) -> usize {
        self.gateway.script().seen.iter().filter(|it| matches!(it, Seen::Created(..))).count()
    }
}

/// Returns a skipping clock that moves the tenant's time, and an offset in seconds. The clock's
/// time of day is ahead of the tenant's by that offset, which a test can change.
fn clock_that_can_be_wrong(mock: &MockTenant) -> (Clock, Arc<AtomicI64>) {
    let seconds_ahead = Arc::new(AtomicI64::new(0));
    let moved = mock.clone();
    let read = mock.clone();
    let error = seconds_ahead.clone();
    let clock = Clock::skipping(move |jump| _ = moved.advance(jump).unwrap());
    let now =
        move || read.now().unwrap() + SignedDuration::from_secs(error.load(Ordering::Relaxed));
    (clock.with_time_of_day(now), seconds_ahead)
}

fn id(report: &Report<Option<VerifiedReceipt>>) -> &str {
    &report.execution.execution_id
}

fn has_lapsed(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Journal(JournalError::KeyLapsed { .. }))
}
