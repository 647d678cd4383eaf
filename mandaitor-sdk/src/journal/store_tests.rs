//! Tests that every `Store` must pass. `for_each_store!` runs each of them in memory, in a folder
//! and on PostgreSQL.

#[path = "../../../tests/postgres.rs"]
mod server;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::Timestamp;

use super::Journal;
use super::folder::FolderStore;
use super::intent::{Acceptance, AcceptedExecution, Attempt, Intent, ReportedOutcome};
use super::memory::MemoryStore;
use super::postgres::PostgresStore;
use super::store::{DEFAULT_TIMEOUT, IntentFilter, Store};
use crate::model::ToolRequest;
use crate::random::random_id;

macro_rules! for_each_store {
    ($($test:ident),+) => {
        mod in_memory {$(
            #[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                super::$test(super::Arc::new(super::MemoryStore::default())).await;
            }
        )+}

        mod in_a_folder {$(
            #[tokio::test(flavor = "multi_thread")]
            async fn $test() {
                let parent = tempfile::tempdir().unwrap();
                super::$test(super::Arc::new(super::FolderStore::new(parent.path().join("j")))).await;
            }
        )+}

        mod on_postgres {$(
            #[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs PostgreSQL"]
            async fn $test() {
                let store = super::PostgresStore::new(&super::server::new_schema()).unwrap();
                super::$test(super::Arc::new(store)).await;
            }
        )+}
    };
}

for_each_store!(
    an_empty_store_holds_nothing,
    what_is_swapped_in_is_read_and_listed,
    a_swap_from_a_stale_version_changes_nothing,
    a_version_from_before_a_forget_stays_stale,
    an_execution_leads_to_its_intent_until_it_is_forgotten,
    only_an_intent_with_an_open_attempt_is_open,
    any_text_is_kept_as_it_is,
    no_update_is_lost_among_many_writers,
    swaps_that_run_together_each_get_their_own_result
);

fn accepted_attempt(execution_id: &str) -> Attempt {
    let execution_id = execution_id.to_owned();
    let accepted = AcceptedExecution {
        execution_id,
        state: None,
        execution: None,
        is_verified: false,
        ending: None,
    };
    let acceptance = Acceptance::Taken(Box::new(accepted));
    Attempt::new(ToolRequest::release("1"), Timestamp::UNIX_EPOCH, acceptance)
}

fn intent_with(execution_id: &str) -> Intent {
    let empty = Intent::new("https://api.example/v1", "did:a", &ToolRequest::release("1"));
    Intent { version: random_id(), attempts: vec![accepted_attempt(execution_id)], ..empty }
}

async fn swap(store: &dyn Store, old: Option<&Intent>, new: Option<&Intent>) -> bool {
    store.swap(&intent_with("").id, old, new, DEFAULT_TIMEOUT).await.unwrap()
}

async fn read(store: &dyn Store) -> Option<Intent> {
    store.read(&intent_with("").id, DEFAULT_TIMEOUT).await.unwrap()
}

async fn list(store: &dyn Store, filter: IntentFilter) -> Vec<Intent> {
    store.list(filter, DEFAULT_TIMEOUT).await.unwrap().intents
}

async fn an_empty_store_holds_nothing(store: Arc<dyn Store>) {
    store.check().await.unwrap();
    assert_eq!(read(&*store).await, None);
    assert_eq!(list(&*store, IntentFilter::All).await, []);
}

async fn what_is_swapped_in_is_read_and_listed(store: Arc<dyn Store>) {
    let intent = intent_with("exe_1");
    assert!(swap(&*store, None, Some(&intent)).await);
    assert_eq!(read(&*store).await.as_ref(), Some(&intent));
    assert_eq!(list(&*store, IntentFilter::All).await, [intent]);
}

async fn a_swap_from_a_stale_version_changes_nothing(store: Arc<dyn Store>) {
    let [first, second, third] = ["exe_1", "exe_2", "exe_3"].map(intent_with);
    assert!(swap(&*store, None, Some(&first)).await);
    assert!(swap(&*store, Some(&first), Some(&second)).await);
    assert!(!swap(&*store, None, Some(&third)).await);
    assert!(!swap(&*store, Some(&first), Some(&third)).await);
    assert!(!swap(&*store, Some(&first), None).await);
    assert_eq!(read(&*store).await, Some(second));
}

async fn a_version_from_before_a_forget_stays_stale(store: Arc<dyn Store>) {
    let journal = Journal::with_store(Ok(store.clone()));
    let known = intent_with("exe_1");
    let write = async || {
        let fill = |intent: &mut Intent| intent.attempts = known.attempts.clone();
        journal.update(&known, DEFAULT_TIMEOUT, fill).await.unwrap().0
    };
    let before = write().await;
    assert_eq!(journal.forget(|_| true).await.unwrap(), 1);
    assert!(!swap(&*store, Some(&before), Some(&known)).await);
    write().await;
    assert!(!swap(&*store, Some(&before), None).await);
}

async fn an_execution_leads_to_its_intent_until_it_is_forgotten(store: Arc<dyn Store>) {
    let intent = intent_with("exe_1");
    let find = async |id: &str| list(&*store, IntentFilter::Execution(id.to_owned())).await;
    swap(&*store, None, Some(&intent)).await;
    assert_eq!(find("exe_1").await, std::slice::from_ref(&intent));
    assert_eq!(find("exe_2").await, []);
    swap(&*store, Some(&intent), Some(&intent_with("exe_2"))).await;
    assert_eq!(find("exe_1").await, []);
}

async fn only_an_intent_with_an_open_attempt_is_open(store: Arc<dyn Store>) {
    let mut closed = intent_with("exe_1");
    if let Acceptance::Taken(accepted) = &mut closed.attempts[0].acceptance {
        accepted.ending =
            Some(ReportedOutcome { reported_at: Timestamp::UNIX_EPOCH, is_replayed: false });
    }
    swap(&*store, None, Some(&closed)).await;
    assert_eq!(list(&*store, IntentFilter::Open).await, []);
    let mut reopened = Intent { version: random_id(), ..closed.clone() };
    reopened.attempts.push(accepted_attempt("exe_2"));
    swap(&*store, Some(&closed), Some(&reopened)).await;
    assert_eq!(list(&*store, IntentFilter::Open).await, std::slice::from_ref(&reopened));
    assert_eq!(list(&*store, IntentFilter::All).await, std::slice::from_ref(&reopened));
    assert!(!swap(&*store, Some(&closed), None).await);
    assert!(swap(&*store, Some(&reopened), None).await);
    assert_eq!(read(&*store).await, None);
}

async fn any_text_is_kept_as_it_is(store: Arc<dyn Store>) {
    let mut intent = intent_with("exe_'\"{1},");
    intent.attempts[0].request =
        ToolRequest::release("1").purpose("\0'; -- \u{1f600}").argument("n", 1e300);
    swap(&*store, None, Some(&intent)).await;
    assert_eq!(list(&*store, IntentFilter::Execution("exe_'\"{1},".to_owned())).await, [intent]);
}

async fn no_update_is_lost_among_many_writers(store: Arc<dyn Store>) {
    let writers = (0..16).map(|writer| {
        let journal = Journal::with_store(Ok(store.clone()));
        tokio::spawn(async move {
            let add = |intent: &mut Intent| {
                intent.attempts.push(accepted_attempt(&format!("exe_{writer}")))
            };
            journal.update(&intent_with(""), Duration::from_secs(60), add).await.unwrap();
        })
    });
    assert!(join_all(writers).await.iter().all(Result::is_ok));
    assert_eq!(read(&*store).await.unwrap().attempts.len(), 16);
}

async fn swaps_that_run_together_each_get_their_own_result(store: Arc<dyn Store>) {
    let intent = |number: usize| {
        let request = ToolRequest::release((number / 2).to_string());
        let empty = Intent::new("https://api.example/v1", "did:a", &request);
        Intent {
            version: random_id(),
            attempts: vec![accepted_attempt(&format!("exe_{number}"))],
            ..empty
        }
    };
    // In each round, two writers race for each of 150 intents.
    let mut stored = vec![None; 150];
    for _ in 0..2 {
        let written = (0..300).map(intent).collect::<Vec<_>>();
        let swaps = written.iter().enumerate().map(|(number, new)| {
            store.swap(&new.id, stored[number / 2].as_ref(), Some(new), DEFAULT_TIMEOUT)
        });
        let results = join_all(swaps).await;
        let mut winners = Vec::new();
        for (intent, result) in written.iter().zip(results) {
            if result.unwrap() {
                winners.push(Some(intent.clone()));
            }
        }
        let reads = written.iter().step_by(2).map(|it| store.read(&it.id, DEFAULT_TIMEOUT));
        stored = join_all(reads).await.into_iter().map(Result::unwrap).collect();
        assert_eq!(stored, winners);
    }
}
