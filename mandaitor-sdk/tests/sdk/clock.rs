//! Tests the skipping clock, and how the mock's time and settings work with its clients.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use mandaitor_mock_server::MockServer;
use mandaitor_sdk::{Clock, Journal, Origin, Outcome};

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn a_skipping_clock_can_be_read_from_its_own_callback() {
    let shared = Arc::new(OnceLock::<Clock>::new());
    let seen = Arc::new(OnceLock::new());
    let inner = shared.clone();
    let noted = seen.clone();
    let clock = shared.get_or_init(|| {
        Clock::skipping(move |_| noted.set(inner.get().unwrap().skipped()).unwrap())
    });
    clock.sleep(HOUR).await;
    assert_eq!(seen.get(), Some(&Duration::ZERO), "the listener hears of a jump before it shows");
    assert!(clock.skipped() > HOUR - Duration::from_secs(1));
}

#[test]
fn the_mock_can_be_used_from_inside_configure() {
    let (_server, mock) = skipping_mock();
    let settings = mock
        .configure(|outer| {
            mock.now().unwrap();
            mock.configure(|inner| inner.hold_writes = true).unwrap();
            outer.approvals_per_day = 1;
        })
        .unwrap();
    assert!(settings.hold_writes);
    assert_eq!(settings.approvals_per_day, 1);
}

#[tokio::test]
async fn the_journal_of_a_client_from_the_mock_ages_with_the_tenant() {
    let mock = MockServer::start().await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let agent = mock.agent_builder().journal(Journal::new(folder.path())).build().unwrap();
    assert!(matches!(agent.execute(&release("10000123")).await.unwrap(), Outcome::Succeeded(_)));
    mock.advance(HOUR * 72).unwrap();
    assert_eq!(agent.execute(&release("10000123")).await.unwrap().origin(), Origin::New);
}
